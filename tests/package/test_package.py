"""Importing, configuration and the NumPy names."""

import os
import shutil
import zipfile
from pathlib import Path

import numpy
import pytest

import pkg
from pkg._library.table import OPS
from tests.helpers import ROOT, run_python


def test_other_names_are_numpys_own(np):
    ours = {op.name for op in OPS.values() if op.module == "np"} | {"random"}
    for name in set(vars(numpy)) - ours:
        assert (
            name.startswith("_")
            or not hasattr(np, name)
            or getattr(np, name) is getattr(numpy, name)
        )
    assert {name for name in numpy.__all__ if name[0] != "_"} <= set(dir(np))
    assert "__getattr__" not in vars(np)


def test_import_is_light_and_lazy_submodules_are_the_real_ones():
    run_python(
        """
        import os, sys, numpy
        before, threads = set(sys.modules), len(os.listdir("/proc/self/task"))
        from pkg import np, npx
        added = set(sys.modules) - before
        unwanted = ("numpy.fft", "numpy.random", "numpy.testing", "cffi", "_cffi", "json")
        unwanted += ("pkg.ffi.cffi", "pkg.ffi.ctypes", "pkg.ffi.slow_path", "threadpoolctl")
        assert not [name for name in added if name.startswith(unwanted)], added
        assert len(os.listdir("/proc/self/task")) == threads
        assert np.fft is numpy.fft and np.fft.fft is numpy.fft.fft
        assert np.testing.assert_equal is numpy.testing.assert_equal and np.testing is numpy.testing
        from pkg.np.random import normal
        assert "__getattr__" not in vars(np.random)
        """,
        TWINOPS_FFI="",
    )


@pytest.mark.parametrize("name", pkg.ffi.BINDING_NAMES)
def test_environment_overrides(name):
    script = f"import pkg; assert pkg.np is pkg.bind({name!r}).np; pkg.show_config()"
    shown = run_python(
        script, TWINOPS_FFI=name, TWINOPS_ISA="baseline", TWINOPS_NUM_THREADS="3"
    ).stdout
    rows = dict(line.split()[:2] for line in shown.splitlines())
    assert (rows[name], rows["isa"], rows["threads"]) == ("default", "baseline", "3")


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("TWINOPS_FFI", "swig"),
        ("TWINOPS_ISA", "avx3"),
        ("TWINOPS_NUM_THREADS", "two"),
        ("TWINOPS_NUM_THREADS", "-1"),
    ],
)
def test_a_bad_override_stops_the_import(variable, value):
    assert (
        f"ValueError: {variable}"
        in run_python("import pkg", check=False, **{variable: value}).stderr
    )


@pytest.mark.parametrize(
    ("removed", "default"), [(["_pybind11*"], "cffi"), (["_pybind11*", "_cffi*"], "ctypes")]
)
def test_falling_back_when_a_module_is_missing(tmp_path, removed, default):
    shutil.copytree(ROOT / "pkg", tmp_path / "pkg", ignore=shutil.ignore_patterns(*removed))
    script = f"""
        import sys; sys.path.insert(0, {str(tmp_path)!r})
        import pkg
        assert pkg.np.split(pkg.np.arange(2), 2)[1] == 1
        pkg.show_config()
    """
    rows = dict(line.split()[:2] for line in run_python(script, TWINOPS_FFI="").stdout.splitlines())
    assert (rows["pybind11"], rows[default]) == ("missing", "default")


def test_an_unbuilt_source_tree_hands_over_or_says_how_to_build(tmp_path):
    shutil.copytree(ROOT / "pkg", tmp_path / "pkg", ignore=shutil.ignore_patterns("*.so"))
    script = (
        "import sys; sys.path[:] = [{!r}, *{}]; from pkg import np; print(np.__file__, np.ones(1))"
    )
    assert (
        run_python(script.format(str(tmp_path), "sys.path")).stdout
        == f"{ROOT}/pkg/np/__init__.py [1.]\n"
    )
    assert (
        "pip install ."
        in run_python(script.format(str(tmp_path), "sys.path[2:]"), check=False).stderr
    )


def test_thread_control():
    pkg.set_num_threads(5)
    for count, error in [
        (-1, ValueError),
        (2**32 + 1, ValueError),
        (1000, ValueError),
        (1.5, TypeError),
    ]:
        with pytest.raises(error):
            pkg.set_num_threads(count)
    assert pkg.get_num_threads() == 5
    pkg.set_num_threads(0)
    assert 1 <= pkg.get_num_threads() <= len(os.sched_getaffinity(0))


def test_get_include_holds_the_header():
    assert (Path(pkg.get_include()) / "twinops.h").exists()


def test_asnumpy_gives_the_base_class_without_a_copy(npx):
    x = numpy.ones(2)
    assert npx.asnumpy(x) is x
    assert type(npx.asnumpy(numpy.ma.array(x))) is type(npx.asnumpy([1])) is numpy.ndarray


def test_a_refused_set_np_changes_nothing(np, npx):
    with pytest.raises(ValueError, match="shape=False"):
        npx.set_np(shape=False, dtype=True)
    assert np.ones(1).dtype == "float32"


def test_an_unknown_binding_is_named():
    with pytest.raises(ValueError, match="swig"):
        pkg.bind("swig")


def test_the_public_names(binding):
    def names(thing):
        return " ".join(name for name in dir(thing) if name[0] != "_")

    assert names(pkg) == (
        "DeviceArray Program bind get_include get_num_threads invoke np npx profiler "
        "set_num_threads show_config"
    )
    assert names(binding) == "name np npx"
    # Operators come from the table. Those of the first release must stay in it.
    operators = {op.name for op in OPS.values() if op.module == "npx"}
    released = "copy dropout fully_connected gather_nd one_hot pooling rnn scatter_nd"
    others = (
        "asnumpy compile cpu gpu infer num_gpus prepare rnn_pack rnn_unpack set_np sparse "
        "train_mode vjp waitall"
    )
    assert set(names(binding.npx).split()) == {*operators, *released.split(), *others.split()}
    assert names(binding.npx.sparse) == "RowSparse to_dense zeros"
    assert names(pkg.profiler) == "dump dumps pause profile resume set_config set_state"
    assert names(pkg.DeviceArray) == (
        "asnumpy base copy device dtype flags itemsize nbytes ndim reshape shape size strides "
        "transpose"
    )
    for ours, theirs in [(binding.np, numpy), (binding.np.random, numpy.random)]:
        assert all(name in dir(theirs) or name in vars(theirs) for name in names(ours).split())


@pytest.mark.parametrize("imports", ["pkg, threadpoolctl", "threadpoolctl, pkg"])
def test_threadpoolctl_lists_and_limits_the_pool(imports):
    script = f"""
        import {imports}
        (ours,) = [i for i in threadpoolctl.threadpool_info() if i["user_api"] == "twinops"]
        assert (ours["num_threads"], ours["version"]) == (3, pkg.__version__)
        with threadpoolctl.threadpool_limits(1):
            assert pkg.get_num_threads() == 1
        assert pkg.get_num_threads() == 3
    """
    run_python(script, TWINOPS_NUM_THREADS="3")


def test_threads_may_race_to_load_a_submodule():
    script = """
        import time
        from concurrent.futures import ThreadPoolExecutor
        from pkg import np
        def touch(delay):
            time.sleep(delay / 1000)
            return np.ma.array, np.polynomial.Polynomial
        assert len(set(ThreadPoolExecutor(4).map(touch, range(4)))) == 1
    """
    run_python(script)


def test_a_hooked_module_in_a_zip_file_leaves_its_neighbours_alone(tmp_path):
    with zipfile.ZipFile(tmp_path / "modules.zip", "w") as archive:
        archive.writestr(
            "threadpoolctl.py", "LibController, seen = object, []\nregister = seen.append"
        )
        archive.writestr("neighbour.py", "def register(*_): raise AssertionError")
    script = f"""
        import sys, zipimport, pkg
        sys.path.insert(0, {str(tmp_path / "modules.zip")!r})
        import threadpoolctl, neighbour
        assert len(threadpoolctl.seen) == 1
        assert type(threadpoolctl.__loader__) is zipimport.zipimporter
    """
    run_python(script)
