"""Twinops: fast array operators with MXNet 2.0's `np` and `npx` names."""

import importlib as _importlib
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from pkg import _locate

if _TYPE_CHECKING:
    from pkg._program import Program

if _locate.find_library(__path__) is None:
    _locate.hand_over_to_installed_copy(__name__, __path__)
else:
    from pkg import _threadpoolctl, np, npx, profiler
    from pkg._arrays.device_array import DeviceArray
    from pkg._config import get_include, get_num_threads, set_num_threads, show_config
    from pkg._library import VERSION as __version__
    from pkg.ffi import bind, invoke

    _threadpoolctl.install()

__all__ = [
    "DeviceArray",
    "Program",
    "__version__",
    "bind",
    "get_include",
    "get_num_threads",
    "invoke",
    "np",
    "npx",
    "profiler",
    "set_num_threads",
    "show_config",
]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> _Any:
    """These are imported at first use, to keep `import pkg` quick and PyTorch and onnx optional."""
    if name == "Program":
        from pkg._program import Program

        return Program
    if name not in ("onnx", "torch"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _importlib.import_module(f"{__name__}.{name}")
