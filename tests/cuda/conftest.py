"""These tests run under `make test-cuda-emulated` or `make test-gpu`, which say which GPU it is."""

import ctypes
import os
import zlib
from importlib.util import find_spec

import pytest
from hypothesis import settings

import pkg

KIND = os.environ.get("TWINOPS_TEST_GPU")
collect_ignore_glob = [] if KIND else ["test_*.py"]
if KIND == "emulated":
    collect_ignore = ["test_other_libraries.py"]
    settings.register_profile("emulated", settings.get_profile("quick"), max_examples=12)
    settings.load_profile("emulated")
elif KIND:
    collect_ignore = ["test_emulator.py"]


@pytest.fixture(scope="session", autouse=True)
def _needs_a_gpu():
    try:
        pkg.np.zeros(1, device="cuda")
    except RuntimeError as error:
        pytest.exit(f"these tests need a GPU: {error}", returncode=1)


@pytest.fixture(scope="session")
def emulator():
    """The functions in emulator/emulator.h."""
    if KIND != "emulated":
        pytest.skip("looks inside the emulator")
    library = ctypes.CDLL(os.environ["TWINOPS_CUDA_LIBRARY"])
    library.tw_emulator_take_waits.restype = ctypes.c_char_p
    return library


def available_bindings():
    """A machine with a GPU may have no cffi."""
    has_cffi = KIND == "emulated" or find_spec("_cffi_backend")
    return [name for name in pkg.ffi.BINDING_NAMES if name != "cffi" or has_cffi]


def use_binding(request, name):
    """Under the emulator, cffi's runs take blocks and threads in the opposite order."""
    if name not in available_bindings():
        pytest.skip("this Python has no cffi")
    if KIND == "emulated":
        request.getfixturevalue("emulator").tw_emulator_run_backwards(name == "cffi")
    return pkg.bind(name)


@pytest.fixture(params=pkg.ffi.BINDING_NAMES)
def binding(request):
    return use_binding(request, request.param)


@pytest.fixture
def any_binding(request):
    """Tests share the bindings out, and so the emulator's two orders."""
    names = available_bindings()
    return use_binding(request, names[zlib.crc32(request.node.name.encode()) % len(names)])


@pytest.fixture(autouse=True)
def _leaves_no_error():
    yield
    pkg.npx.waitall()
