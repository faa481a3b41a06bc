"""Threads, instruction set and build information."""

import ctypes
import itertools
import operator
import os
import platform

import numpy

from pkg import _library, ffi
from pkg._library import check, declare

_set_num_threads = declare("tw_set_num_threads", ctypes.c_int32, ctypes.c_int32)
_get_num_threads = declare("tw_get_num_threads", ctypes.c_int32)
_set_isa = declare("tw_set_isa", ctypes.c_int32, ctypes.c_char_p)
_get_isa = declare("tw_get_isa", ctypes.c_char_p)
_isa_at = declare("tw_isa_at", ctypes.c_char_p, ctypes.c_int32)


def set_num_threads(count: int) -> None:
    """Limit the threads that one call uses. 0 restores the default, the CPUs that we may use."""
    count = operator.index(count)
    if ctypes.c_int32(count).value != count:
        raise ValueError(f"set_num_threads: the count is out of range: {count}")
    check(_set_num_threads(count))


def get_num_threads() -> int:
    """The most threads that one call uses, the calling one included."""
    return int(_get_num_threads())


def set_isa(name: str) -> None:
    check(_set_isa(name.encode()))


def get_isa() -> str:
    return str(_get_isa().decode())


def available_isas() -> list[str]:
    return [name.decode() for name in itertools.takewhile(bool, map(_isa_at, itertools.count()))]


def get_include() -> str:
    """The folder that holds `twinops.h`."""
    return os.path.join(os.path.dirname(os.path.dirname(_library.PATH)), "include")


def _binding_state(name: str) -> str:
    try:
        return "default" if ffi.bind(name) is ffi.bind() else "available"
    except ImportError as error:
        return f"missing ({error})"


def show_config() -> None:
    """Print the version, the bindings, the instruction set and the thread count."""
    rows = {
        "twinops": _library.VERSION,
        "library": _library.PATH,
        "python": f"{platform.python_version()}, numpy {numpy.__version__}",
        **{name: _binding_state(name) for name in ffi.BINDING_NAMES},
        "isa": f"{get_isa()} (this processor runs {', '.join(available_isas())})",
        "threads": get_num_threads(),
    }
    for label, value in rows.items():
        print(f"{label:10}{value}")
