"""Timers for calls that C makes by itself, in the loops of bench/c."""

import ctypes
from collections.abc import Mapping, Sequence
from ctypes import c_char_p, c_double, c_int32, c_int64, c_uint32, c_uint64, c_void_p
from typing import Any

from bench.common import C_BUILD, Timer
from pkg._library import check, declare
from pkg._library.dtypes import CODES
from pkg._library.table import Op

Keywords = Mapping[str, Any]

_CPU = 1
_get_isa = declare("tw_get_isa", c_char_p)
_parse = declare("tw_parse", c_int32, c_void_p, c_void_p, c_void_p, c_int64, c_void_p, c_void_p)
_parsed_params = declare("tw_parsed_params", c_void_p, c_void_p)
_parsed_context = declare("tw_parsed_context", c_void_p, c_void_p)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("dtype", c_uint32),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", c_void_p),
        ("byte_offset", c_uint64),
    )


def get_isa() -> str:
    return str(_get_isa(), "ascii")


def _tensors(arrays: Sequence[Any]) -> tuple[Any, c_int64]:
    """Row-major arrays, or None for absent ones, as a C array and its length."""
    result = (_Tensor * len(arrays))()
    for i, array in enumerate(arrays):
        if array is not None:
            assert array.flags.c_contiguous
            shape = (c_int64 * array.ndim)(*array.shape)
            result[i] = _Tensor(array.ctypes.data, (_CPU, 0), array.ndim, CODES[array.dtype], shape)
    vars(result)["arrays"] = arrays  # they must outlive their addresses
    return result, c_int64(len(arrays))


def _text(keywords: Keywords) -> tuple[Any, Any, c_int64]:
    """The keys, the values and their count, as the text interface takes them."""
    strings = c_char_p * len(keywords)
    keys, values = map(str.encode, keywords), (str(value).encode() for value in keywords.values())
    return strings(*keys), strings(*values), c_int64(len(keywords))


def _typed(op: Op, keywords: Keywords) -> tuple[c_void_p, c_void_p]:
    """The parameters and the context, which last until the process ends."""
    parsed = c_void_p()
    check(_parse(op.address, *_text(keywords), None, ctypes.byref(parsed)))
    return c_void_p(_parsed_params(parsed)), c_void_p(_parsed_context(parsed))


def _timer(name: str, *arguments: Any, module: str = "libc_loop.so") -> Timer:
    loop = ctypes.PyDLL(str(C_BUILD / module))[name]
    loop.restype = c_double

    def timer(calls: int) -> float:
        if (seconds := float(loop(*arguments, c_int64(calls)))) < 0:
            raise RuntimeError(f"the call failed in {name}")
        return seconds

    return timer


def run_timer(op: Op, keywords: Keywords, inputs: Sequence[Any], outputs: Sequence[Any]) -> Timer:
    params, context = _typed(op, keywords)
    tensors = *_tensors(inputs), *_tensors(outputs)
    return _timer("time_run", c_void_p(op.address), params, *tensors, context)


def bounds_timer(op: Op, keywords: Keywords, shape: Sequence[int], pieces: int) -> Timer:
    sizes, bounds = (c_int64 * len(shape))(*shape), (c_int64 * (2 + 2 * pieces))()
    arguments = _typed(op, keywords)[0], sizes, len(shape), bounds, c_int64(len(bounds))
    return _timer("time_bounds", c_void_p(op.address), *arguments)


def invoke_timer(
    op: Op, keywords: Keywords, inputs: Sequence[Any], outputs: Sequence[Any]
) -> Timer:
    tensors = *_tensors(inputs), *_tensors(outputs)
    return _timer("time_invoke", op.name.encode(), *_text(keywords), *tensors)


def packed_timer(call: bytes, keywords: bytes, addresses: bytes) -> Timer:
    return _timer("time_packed", call, keywords, addresses)


def allocation_timer(result: Any) -> Timer:
    """Of making an array, or a list of arrays or views, like `result` through NumPy's C API."""
    model = [*result] if isinstance(result, tuple) else result
    return _timer("time_allocation", ctypes.py_object(model), module="allocation.so")
