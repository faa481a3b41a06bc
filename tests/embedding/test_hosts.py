"""Hosts built against an installed copy of the library, after it has been moved."""

import io
import os
import shutil
import sys

import numpy
import pytest

import pkg
from tests.helpers import ROOT, shell

EXAMPLES = ROOT / "examples"
CFLAGS, LIBS = "$(pkg-config --cflags twinops)", "$(pkg-config --libs twinops)"
SANITIZED = "cc -Wall -Wextra -Wpedantic -Werror -fsanitize=address"
STRICT = "-Wall -Wextra -Wpedantic -Werror"
RUSTC = "rustc --edition 2021 -D warnings"

needs_rustc = pytest.mark.skipif(
    not shutil.which("rustc") and not os.environ.get("CI"), reason="needs rustc"
)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedding")
    shell(f"make install PREFIX={folder}/first CMAKE_ARGS=-DTWINOPS_CUDA=OFF", ROOT, MAKEFLAGS="")
    return shutil.move(folder / "first", folder / "moved")


@pytest.fixture
def host(prefix, tmp_path):
    paths = {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    return lambda command: shell(command, tmp_path, PYTHONPATH=str(ROOT), **paths)


def test_the_header_is_c99_and_cpp17(host):
    for compiler in ("cc -x c -std=c99", "c++ -x c++ -std=c++17"):
        host(f"{compiler} {STRICT} -Wpadded {CFLAGS} -fsyntax-only -include twinops.h /dev/null")
    assert host("pkg-config --modversion twinops").strip() == pkg.__version__


def test_it_needs_only_the_c_runtime(host, prefix):
    needed = host(f"objdump -p {prefix}/lib/libtwinops.so | awk '/NEEDED/ {{print $2}}'").split()
    assert needed
    assert all(
        name.startswith(("libc.", "libm.", "libdl.", "libpthread.", "ld-")) for name in needed
    )


@pytest.mark.parametrize(
    "link",
    [
        f"{CFLAGS} {LIBS}",
        "-static $(pkg-config --static --cflags --libs twinops)",
        f"$({sys.executable} -m pkg.commands.config --cflags --libs)",
    ],
    ids=["shared", "static", "package"],
)
def test_text_and_typed_calls_from_c(host, link):
    host(f"cc -std=c99 {STRICT} {EXAMPLES}/c/first_call.c {link} -o first_call")
    assert host("./first_call") == "last element: 3.5\n"


def test_streaming_in_c_matches_python(host):
    host(f"{SANITIZED} -std=c99 {EXAMPLES}/c/stream_gru.c {CFLAGS} {LIBS} -o stream")
    expected = numpy.loadtxt(io.StringIO(host(f"{sys.executable} {EXAMPLES}/export_gru.py model")))
    assert expected.shape == (8, 2)
    numpy.testing.assert_allclose(
        numpy.loadtxt(io.StringIO(host("./stream model"))), expected, atol=5e-6
    )


def test_cpp_through_cmake(host, prefix):
    host(f"CXXFLAGS='{STRICT}' cmake -S {EXAMPLES}/cpp -B . -DCMAKE_PREFIX_PATH={prefix} && make")
    assert host("./max_pool") == host("./max_pool_static") == "5 7 13 15 \n"


@needs_rustc
def test_rust(host, prefix):
    host(f"{RUSTC} {EXAMPLES}/rust/one_hot.rs -L {prefix}/lib")
    good, bad = host("./one_hot").splitlines()
    assert good == "Ok([0.0, 0.0, 0.5, 0.5, 0.0, 0.0])"
    assert bad == "Err(\"one_hot: on_value must be a number; got 'half'\")"


@pytest.mark.parametrize(
    "build",
    [
        f"{SANITIZED} -std=c99 {EXAMPLES}/c/stream_program.c {CFLAGS} {LIBS} -o stream_program",
        f"sed -n '/^```c$/,/^```$/{{/```/!p}}' {ROOT}/docs/embedding.md > manual.c && "
        f"{SANITIZED} -std=c99 manual.c {CFLAGS} {LIBS} -o stream_program",
        pytest.param(
            f"{RUSTC} {EXAMPLES}/rust/stream_program.rs -L $LD_LIBRARY_PATH", marks=needs_rustc
        ),
    ],
    ids=["c", "manual", "rust"],
)
def test_a_saved_program_streams_as_its_function_does(host, build):
    host(build)
    expected = host(f"{sys.executable} {EXAMPLES}/export_program.py step.tw frames")
    got, expected = (
        numpy.loadtxt(io.StringIO(text))
        for text in (host("./stream_program step.tw < frames"), expected)
    )
    assert expected.shape == (8, 3)
    numpy.testing.assert_allclose(got, expected, atol=5e-6)
    assert "not a Twinops program" in host("! ./stream_program frames 2>&1")


def test_allocator_shutdown_and_unloading(host, prefix):
    host(f"{SANITIZED} {ROOT}/tests/embedding/plugin_host.c {CFLAGS} -ldl -o plugin_host")
    assert host(f"./plugin_host {prefix}/lib/libtwinops.so") == "unloaded cleanly 3 times\n"
