"""NumPy's dtypes and device names as the C library numbers them."""

import ctypes
from typing import Any

import numpy

from pkg._library import declare

_dtype_name = declare("tw_dtype_name", ctypes.c_char_p, ctypes.c_uint32)
_DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}

CODES: dict[Any, int] = {}  # from a dtype, its scalar type or its name
DTYPES: dict[int, numpy.dtype[Any]] = {}
NAMES: dict[int, bytes] = {}


def _register(dtype: numpy.dtype[Any], dlpack_code: int) -> None:
    code = 1 << 16 | dtype.itemsize * 8 << 8 | dlpack_code
    NAMES[code] = _dtype_name(code)
    DTYPES[code] = dtype
    CODES.update({dtype: code, dtype.type: code, NAMES[code].decode(): code})


for _dtype in map(
    numpy.dtype, ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
):
    _register(_dtype, _DLPACK_CODES[_dtype.kind])
CODES.update({bool: CODES["bool"], int: CODES["int64"], float: CODES["float64"]})

FLOAT32, FLOAT64 = CODES["float32"], CODES["float64"]

CPU, CUDA = 1, 2
DEVICES = {"cpu": (CPU, 0), "cuda": (CUDA, 0), **{f"cuda:{i}": (CUDA, i) for i in range(64)}}


def is_held(dtype: numpy.dtype[Any]) -> bool:
    """Whether C computes on this dtype as it is, in this byte order."""
    return dtype in CODES
