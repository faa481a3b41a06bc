"""Installing as a user would, in clean environments outside the checkout."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from bench.wheels import model_path
from tests.helpers import ROOT, shell

SMOKE = """
from pkg import np, npx
assert np.split(np.arange(4), 2)[1].tolist() == [2, 3]
y = npx.rnn(np.ones((2, 1, 1)), np.ones(4), mode="rnn_relu", state_size=1, num_layers=1)
assert y.ravel().tolist() == [3, 6]
import importlib.util, pkg
assert not importlib.util.find_spec("onnx")
speech, state = pkg.Program.load("silero.tw")(np.zeros((1, 576)), np.zeros((2, 1, 128)))
assert 0 < speech < 0.1 and state.any()
pkg.show_config()
"""


def find_pythons(*versions):
    """Those that are on PATH or under pyenv."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for name in (f"python{version}" for version in versions):
        for python in [*pyenv.glob(f"versions/*/bin/{name}"), shutil.which(name)]:
            if (
                python
                and not subprocess.run(
                    [python, "-c", "import ensurepip"], capture_output=True
                ).returncode
            ):
                yield python
                break


PYTHONS = list(find_pythons("3.10", "3.11", "3.12", "3.13", "3.14")) or [sys.executable]
FREE_THREADED = next(find_pythons("3.14t"), None)


def hiding_nvcc(folder):
    """An environment in which every program but nvcc is still on PATH."""
    folder.mkdir()
    for entry in filter(Path.is_dir, map(Path, os.environ["PATH"].split(os.pathsep))):
        for program in entry.iterdir():
            if program.name != "nvcc" and not (folder / program.name).is_symlink():
                (folder / program.name).symlink_to(program.absolute())
    return {"PATH": str(folder), "CUDACXX": "", "CUDA_PATH": "", "CUDAToolkit_ROOT": ""}


def check_installation(venv, folder):
    """Of the package with its extra `onnx`, which is removed once a model has been converted."""
    convert = f"{venv}/bin/twinops-convert {model_path('silero')} silero.tw --fix sr=16000"
    shell(f"{convert} --shape input=1,576 --shape state=2,1,128", folder)
    shell(f"{venv}/bin/pip uninstall --yes onnx")
    assert "twinops[onnx]" in shell(f"! {convert} 2>&1", folder)
    (folder / "smoke.py").write_text(SMOKE)
    shown = shell(f"{venv}/bin/python smoke.py", folder, PYTHONPATH="")
    rows = dict(line.split()[:2] for line in shown.splitlines())
    assert (rows["pybind11"], rows["cffi"], rows["ctypes"]) == ("default", "available", "available")
    assert rows["library"].startswith(str(venv))
    heading, split, *others = shell(f"{venv}/bin/twinops-bench", folder).splitlines()
    assert heading.split()[-4:] == ["ctypes", "cffi", "pybind11", "NumPy"]
    assert (len(split.split()), len(others)) == (5, 5)
    assert "The slowest steps" in shell(f"{venv}/bin/twinops-bench silero.tw", folder)
    flags = f"$({venv}/bin/twinops-config --cflags --libs)"
    assert (
        shell(f"cc {ROOT}/examples/c/first_call.c {flags} && ./a.out", folder)
        == "last element: 3.5\n"
    )


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    shell(f"{sys.executable} -m build --sdist --outdir {folder} {ROOT}")
    return next(folder.glob("*.tar.gz"))


def test_the_sdist_has_only_sources(sdist):
    with tarfile.open(sdist) as archive:
        names = archive.getnames()
    assert any(name.endswith("csrc/include/twinops.h") for name in names)
    assert not [
        name for name in names if name.endswith(".so") or "/.venv" in name or "/.peers" in name
    ]


def test_make_wheel_from_the_sdist_on_the_oldest_python_and_numpy(sdist, tmp_path):
    venv, source = tmp_path / "venv", tmp_path / "source"
    shell(f"{PYTHONS[0]} -m venv {venv}")
    shell(f"mkdir {source} && tar -xf {sdist} -C {source} --strip-components=1")
    shell(f"make wheel PYTHON={PYTHONS[0]}", source, MAKEFLAGS="")
    wheel = Path(shutil.move(*source.glob("dist/*.whl"), tmp_path))
    shutil.rmtree(source)
    assert "manylinux" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        assert sum(item.file_size for item in archive.infolist()) <= 5_000_000
        assert {"pkg/py.typed", "pkg/np/__init__.pyi"} <= set(archive.namelist())
    audit = " ".join(shell(f"{sys.executable} -m auditwheel show {wheel}").split())
    assert 'is consistent with the following platform tag: "manylinux' in audit

    shell(
        f"{venv}/bin/pip install '{wheel}[sparse,bfloat16,onnx]' 'numpy==1.26.*' pytest hypothesis"
    )
    check_installation(venv, tmp_path)
    for folder in ("tests", "examples", "docs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    families = ["split", "creation", "random", "dropout", "pooling", "indexing", "dense", "rnn"]
    files = " ".join(f"tests/ops/{family}" for family in families)
    files += (
        " tests/ops/test_bfloat16.py tests/transforms tests/bindings/test_ordinary_arguments.py"
    )
    shell(f"{venv}/bin/python -m pytest -q -x {files}", tmp_path, PYTHONPATH="")


def test_from_git_on_the_newest_python(tmp_path):
    venv = tmp_path / "venv"
    shell(f"{PYTHONS[-1]} -m venv {venv}")
    shell(f"{venv}/bin/pip install --no-cache-dir 'twinops[onnx] @ git+file://{ROOT}'")
    check_installation(venv, tmp_path)
    # Started in a clone, Python finds the unbuilt source first.
    shell(f"git clone --quiet {ROOT} clone", tmp_path)
    found = shell(
        f"{venv}/bin/python -c 'import pkg.np; print(pkg.__file__)'",
        tmp_path / "clone",
        PYTHONPATH="",
    )
    assert found.startswith(str(venv))


@pytest.fixture(scope="module")
def free_threaded(sdist, tmp_path_factory):
    if not FREE_THREADED:
        pytest.skip("needs python3.14t")
    venv = tmp_path_factory.mktemp("free-threaded") / "venv"
    shell(f"{FREE_THREADED} -m venv {venv}")
    without_nvcc = hiding_nvcc(venv.parent / "path")
    shell(f"{venv}/bin/pip install --no-cache-dir '{sdist}[bfloat16]'", **without_nvcc)
    return venv / "bin" / "python"


@pytest.mark.parametrize("binding", ["pybind11", "cffi", "ctypes"])
def test_many_threads_without_the_gil(free_threaded, binding, tmp_path):
    script = Path(__file__).with_name("many_threads.py")
    shell(
        f"{free_threaded} -W error {script} {binding}", tmp_path, PYTHONPATH="", TWINOPS_FFI=binding
    )
