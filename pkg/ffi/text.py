"""The text interface through ctypes: keys and values go to C as strings, on every call."""

import ctypes
from collections.abc import Sequence
from ctypes import addressof, c_char, c_char_p, c_int32, c_int64, c_uint32, c_uint64, c_void_p
from typing import Any

from numpy.typing import NDArray

from pkg._library import check, declare
from pkg.ffi import results
from pkg.ffi.dtypes import CODES, CPU, DTYPES, FLOAT32, FLOAT64
from pkg.ffi.modes import DEFAULT_FLOAT, TRAINING

Arrays = Sequence[NDArray[Any] | None]


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("dtype", c_uint32),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("byte_offset", c_uint64),
    )


class Spec(ctypes.Structure):
    _fields_ = (
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("dtype", c_uint32),
        ("bytes", c_int64),
        ("draws", c_uint64),
        ("flags", c_uint64),
        ("shape", c_int64 * 64),
    )


class Context(ctypes.Structure):
    """The start of tw_context. Its `size` tells C to take defaults for the rest."""

    _fields_ = (
        ("size", c_uint32),
        ("req", c_int32),
        ("training", c_int32),
        ("default_float", c_uint32),
    )


_TEXT = (c_char_p, c_void_p, c_void_p, c_int64)
_LIST = (c_void_p, c_int64)
_invoke = declare("tw_invoke", c_int32, *_TEXT, *_LIST, *_LIST, c_void_p, blocks=True)
_invoke_infer = declare("tw_invoke_infer", c_int32, *_TEXT, *_LIST, *_LIST, c_void_p, c_void_p)
_invoke_bounds = declare("tw_invoke_bounds", c_int32, *_TEXT, c_void_p, c_int32, *_LIST)

_Specs = Spec * results.MAX_OUTPUTS
_Count = c_int64 * 1
_CONTEXTS = {
    (req, training, default_float): bytes(
        Context(ctypes.sizeof(Context), req, training, default_float)
    )
    for req in (results.REQ_NULL, results.REQ_WRITE)
    for training in (False, True)
    for default_float in (FLOAT32, FLOAT64)
}


def context(req: int = results.REQ_WRITE) -> bytes:
    return _CONTEXTS[req, TRAINING.get(), DEFAULT_FLOAT.value]


def text_arguments(name: bytes, keys: list[bytes], values: list[bytes]) -> tuple[Any, ...]:
    strings = c_char_p * len(keys)
    return name, strings(*keys), strings(*values), len(keys)


def tensors(arrays: Arrays, keep: list[Any]) -> tuple[Any, int]:
    """A C array of tensors and its length. They point into objects that are added to `keep`."""
    if not arrays:
        return None, 0
    described: list[tuple[Any, ...]] = []
    for array in arrays:
        if array is None:
            described.append(())
            continue
        ndim, flags = array.ndim, array.flags
        if flags.c_contiguous:
            sizes, strides = (c_int64 * ndim)(*array.shape), None
        else:
            steps = [step // array.itemsize for step in array.strides]
            sizes = (c_int64 * (2 * ndim))(*array.shape, *steps)
            strides = addressof(sizes) + 8 * ndim
        # The buffer protocol is three times as fast as `array.ctypes`, where it applies.
        data = (
            addressof(c_char.from_buffer(array))
            if flags.carray and array.size
            else array.ctypes.data
        )
        keep.append(sizes)
        described.append((data, CPU, 0, ndim, CODES[array.dtype], addressof(sizes), strides))
    return (Tensor * len(arrays))(*described), len(arrays)


def _specs(text: tuple[Any, ...], inputs: tuple[Any, int]) -> list[Spec]:
    specs, count = _Specs(), _Count()
    check(_invoke_infer(*text, *inputs, specs, results.MAX_OUTPUTS, count, context()))
    return specs[: count[0]]


def infer(text: tuple[Any, ...], arrays: Arrays) -> list[tuple[Any, ...]]:
    keep: list[Any] = []
    specs = _specs(text, tensors(arrays, keep))
    return [(tuple(spec.shape[: spec.ndim]), DTYPES[spec.dtype], spec.draws) for spec in specs]


def run(text: tuple[Any, ...], arrays: Arrays, out: Any) -> Any:
    keep: list[Any] = []
    inputs = tensors(arrays, keep)
    if out is not None:
        check(_invoke(*text, *inputs, *tensors(results.as_tuple(out), keep), context()))
        return out
    specs = _specs(text, inputs)
    made = [results.allocate(text[0], spec, spec.shape[: spec.ndim]) for spec in specs]
    flags = specs[0].flags if len(specs) == 1 else 0
    req = results.REQ_NULL if flags & results.LAZY_ZEROS else results.REQ_WRITE
    check(_invoke(*text, *inputs, *tensors(made, keep), context(req)))
    return results.package(made, flags)


def run_without_outputs(text: tuple[Any, ...], arrays: Arrays) -> None:
    keep: list[Any] = []
    check(_invoke(*text, *tensors(arrays, keep), None, 0, context()))


def bounds(text: tuple[Any, ...], whole: NDArray[Any]) -> list[int]:
    shape = (c_int64 * whole.ndim)(*whole.shape)
    capacity = results.FEW_BOUNDS
    while True:
        numbers = (c_int64 * capacity)()
        check(_invoke_bounds(*text, shape, whole.ndim, numbers, capacity))
        needed = 2 + 2 * numbers[1]
        if needed <= capacity:
            return numbers[:needed]
        capacity = needed


def split(text: tuple[Any, ...], whole: NDArray[Any], out: Any) -> list[NDArray[Any]]:
    if out is None:
        return results.views(whole, bounds(text, whole))
    return list(results.as_tuple(run(text, (whole,), out)))
