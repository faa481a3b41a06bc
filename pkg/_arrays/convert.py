"""Anything array-like as a NumPy array or a DeviceArray that C can read or write."""

import sys
from typing import Any

import numpy
from numpy.typing import NDArray

from pkg._arrays import foreign
from pkg._arrays.device_array import DeviceArray, shape_only_like
from pkg._library.dtypes import CODES, is_held
from pkg._library.modes import default_float

_PYTHON_VALUES = (list, tuple, float, int, range)
_HOST_VALUES = (numpy.ndarray, numpy.generic, *_PYTHON_VALUES)
_NUMBERS = {float, int, bool}


def as_numpy(value: Any) -> NDArray[Any]:
    """Without copying, where the value has memory of its own. Subclasses are kept."""
    if not isinstance(value, numpy.ndarray) and hasattr(value, "__dlpack__"):
        try:
            return foreign.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError):
            if not hasattr(value, "__array__"):
                raise
    array: NDArray[Any] = numpy.asanyarray(value)
    return array


def as_device_array(value: Any) -> DeviceArray | None:
    """A view of any library's array that is on a GPU; otherwise None."""
    if type(value) is DeviceArray:
        return value
    return None if isinstance(value, _HOST_VALUES) else foreign.borrow(value)


def as_array(value: Any) -> Any:
    """A DeviceArray for an array on a GPU, and a NumPy array for anything else."""
    on_gpu = as_device_array(value)
    return as_numpy(value) if on_gpu is None else on_gpu


def _has_masked_elements(value: Any, masked_type: Any) -> bool:
    if isinstance(value, list | tuple) and not set(map(type, value)) <= _NUMBERS:
        return any(_has_masked_elements(item, masked_type) for item in value)
    return isinstance(value, masked_type) and bool(numpy.count_nonzero(numpy.ma.getmask(value)))


def refuse_masked(subject: str, name: str, value: Any) -> None:
    """Nothing is masked unless `numpy.ma` is loaded, and loading it here would be slow."""
    masked_type = getattr(sys.modules.get("numpy.ma"), "MaskedArray", None)
    try:
        if masked_type and _has_masked_elements(value, masked_type):
            raise ValueError(f"{subject}: {name} has masked elements: use its filled()")
    except RecursionError:
        raise ValueError(f"{subject}: {name} is nested too deeply") from None


def _has_no_float64(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return set(map(type, value)) <= _NUMBERS or all(map(_has_no_float64, value))
    if isinstance(value, numpy.ndarray | numpy.generic):
        return bool(value.dtype != numpy.float64)
    return isinstance(value, _PYTHON_VALUES)


def is_untyped(value: Any) -> bool:
    """Whether it is a Python number or list, and nothing in it is a float64 array or scalar."""
    return isinstance(value, _PYTHON_VALUES) and _has_no_float64(value)


def natural_dtype(value: Any, array: NDArray[Any]) -> numpy.dtype[Any]:
    """The dtype of `array`, made from `value`; the default float if NumPy chose float64 unasked."""
    return default_float() if array.dtype == numpy.float64 and is_untyped(value) else array.dtype


def _exact(value: Any, array: NDArray[Any]) -> NDArray[Any]:
    """NumPy makes floats of a list of integers that lie on both sides of 2**63."""
    if isinstance(value, list | tuple) and array.dtype == float and (array >= 2.0**63).any():
        items = numpy.array(value, object)
        if all(type(item) is int and item >= 0 for item in items.flat):
            return items.astype(numpy.uint64)
    return array


def native(dtype: numpy.dtype[Any]) -> numpy.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def is_readable(dtype: numpy.dtype[Any]) -> bool:
    """Whether C holds this dtype in either byte order."""
    return is_held(native(dtype))


def is_array(value: Any) -> bool:
    """Whether it is a NumPy array that C can take as it is."""
    if type(value) is not numpy.ndarray or value.dtype not in CODES:
        return False
    return value.flags.c_contiguous or not any(step % value.itemsize for step in value.strides)


def make_plain(array: Any) -> Any:
    """A base-class view, or a copy if the byte order or the strides are odd."""
    if type(array) is DeviceArray:
        return array
    array = numpy.asarray(array)
    return array if is_array(array) else array.astype(native(array.dtype), order="C")


def shape_only(array: Any, host_dtype: numpy.dtype[Any] | None = None) -> Any:
    """An array like this one, of `host_dtype` if that is given, that keeps none of its memory."""
    if type(array) is DeviceArray:
        return shape_only_like(array)
    cell = numpy.zeros((), native(array.dtype) if host_dtype is None else host_dtype)
    return numpy.ndarray(array.shape, cell.dtype, cell, 0, (0,) * array.ndim)


def as_input(subject: str, name: str, value: Any, keeps_doubles: bool) -> Any:
    """A plain array. Python's floats become the default float, unless it `keeps_doubles`."""
    refuse_masked(subject, name, value)
    try:
        array: Any = _exact(value, as_array(value))
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{subject}: cannot read {name} as an array: {error}") from None
    if type(array) is DeviceArray:
        return array
    if array is not value:
        refuse_masked(subject, name, array)
    if not is_readable(array.dtype):
        got = f"dtype {array.dtype}" if array.ndim or array is value else repr(value)
        raise TypeError(f"{subject}: {name} must hold bools, integers or floats, got {got}")
    if not keeps_doubles:
        array = array.astype(natural_dtype(value, array), copy=False)
    return make_plain(array)


def as_writable(subject: str, out: Any, name: str = "out") -> Any:
    """The memory of one `out` as a NumPy array or a DeviceArray, never a copy."""
    refuse_masked(subject, name, out)
    try:
        array: Any = numpy.asarray(out) if isinstance(out, numpy.ndarray) else as_device_array(out)
        if array is None and hasattr(out, "__dlpack__"):
            array = foreign.writable_from_dlpack(out)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{subject}: cannot write to {name.rstrip(',')}: {error}") from None
    if array is None:
        raise TypeError(f"{subject}: {name} must be an array, got {type(out).__name__}")
    if not array.flags.writeable:
        raise ValueError(f"{subject}: {name} is read-only")
    return array
