"""Making results in Python, for the bindings that cannot use NumPy's C API."""

from collections.abc import Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from pkg.ffi.dtypes import DTYPES

MAX_OUTPUTS = 4
FEW_BOUNDS = 2 + 2 * 8  # room for most splits; the others ask again
LAZY_ZEROS, SCALAR = 1, 2  # bits of tw_spec.flags
REQ_NULL, REQ_WRITE = 0, 1

_ALL = slice(None)


def allocate(name: bytes, spec: Any, shape: Sequence[int]) -> NDArray[Any]:
    """`spec` is a tw_spec of either ctypes or cffi."""
    try:
        return (numpy.zeros if spec.flags & LAZY_ZEROS else numpy.empty)(shape, DTYPES[spec.dtype])
    except MemoryError:
        message = f"{name.decode()}: cannot allocate {spec.bytes} bytes for the result"
        raise MemoryError(message) from None


def package(arrays: list[NDArray[Any]], flags: int) -> Any:
    if len(arrays) == 1:
        return arrays[0][()] if flags & SCALAR else arrays[0]
    return tuple(arrays) or None


def views(whole: NDArray[Any], bounds: list[int]) -> list[NDArray[Any]]:
    """The slices that tw_bounds describes. Indexing makes them, so subclasses are kept."""
    leading = (_ALL,) * bounds[0]
    pieces = []
    for i in range(2, 2 + 2 * bounds[1], 2):
        start = bounds[i]
        if leading:
            pieces.append(whole[(*leading, slice(start, start + bounds[i + 1]))])
        else:
            pieces.append(whole[start : start + bounds[i + 1]])
    return pieces


def as_tuple(out: Any) -> tuple[Any, ...]:
    return out if type(out) is tuple else (out,)
