"""Anything array-like as a NumPy array that C can read or write."""

from typing import Any

import numpy
from numpy.typing import NDArray

from pkg.ffi import plain
from pkg.ffi.device_array import DeviceArray
from pkg.ffi.dlpack import from_dlpack, writable_from_dlpack
from pkg.ffi.dtypes import is_held
from pkg.ffi.modes import default_float

_PYTHON_VALUES = (list, tuple, float, int, range)
_HOST_VALUES = (numpy.ndarray, *_PYTHON_VALUES)


def as_numpy(value: Any) -> NDArray[Any]:
    """Without copying, where the value has memory of its own. Subclasses are kept."""
    if not isinstance(value, numpy.ndarray) and hasattr(value, "__dlpack__"):
        try:
            return from_dlpack(value)
        except (BufferError, RuntimeError, TypeError):
            if not hasattr(value, "__array__"):
                raise
    array: NDArray[Any] = numpy.asanyarray(value)
    return array


def as_device_array(value: Any) -> DeviceArray | None:
    """A view of any library's array that is on a GPU; otherwise None."""
    if type(value) is DeviceArray:
        return value
    if isinstance(value, _HOST_VALUES):
        return None
    from pkg.ffi.exchange import borrow

    return borrow(value)


def as_array(value: Any) -> Any:
    """A DeviceArray for an array on a GPU, and a NumPy array for anything else."""
    on_gpu = as_device_array(value)
    return as_numpy(value) if on_gpu is None else on_gpu


def natural_dtype(value: Any, array: NDArray[Any]) -> numpy.dtype[Any]:
    """The dtype of `array`, made from `value`; the default float if NumPy chose float64 unasked."""
    unasked = isinstance(value, _PYTHON_VALUES) and not isinstance(value, numpy.generic)
    return default_float() if unasked and array.dtype == numpy.float64 else array.dtype


def _native(dtype: numpy.dtype[Any]) -> numpy.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def is_readable(dtype: numpy.dtype[Any]) -> bool:
    """Whether C holds this dtype in either byte order."""
    return is_held(_native(dtype))


def make_plain(array: Any) -> Any:
    """A base-class view, or a copy if the byte order or the strides are odd."""
    if type(array) is DeviceArray:
        return array
    array = numpy.asarray(array)
    return array if plain.is_array(array) else array.astype(_native(array.dtype), order="C")


def _on_gpu(subject: str, name: str, value: Any) -> DeviceArray | None:
    try:
        return as_device_array(value)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{subject}: cannot read {name}: {error}") from None


def as_input(subject: str, name: str, value: Any, keeps_doubles: bool) -> Any:
    if (on_gpu := _on_gpu(subject, name, value)) is not None:
        return on_gpu
    try:
        array = as_numpy(value)
    except ValueError as error:
        raise ValueError(f"{subject}: {name} is not a regular array: {error}") from None
    if not is_readable(array.dtype):
        got = f"dtype {array.dtype}" if array.ndim or array is value else repr(value)
        raise TypeError(f"{subject}: {name} must hold bools, integers or floats, got {got}")
    if not keeps_doubles:
        array = array.astype(natural_dtype(value, array), copy=False)
    return make_plain(array)


def as_writable(subject: str, out: Any) -> Any:
    """The memory of one `out` as a NumPy array or a DeviceArray, never a copy."""
    array: Any
    if isinstance(out, numpy.ndarray):
        array = numpy.asarray(out)
    elif (on_gpu := _on_gpu(subject, "out", out)) is not None:
        array = on_gpu
    elif hasattr(out, "__dlpack__"):
        array = writable_from_dlpack(out)
    else:
        raise TypeError(f"{subject}: out must be an array, got {type(out).__name__}")
    if not array.flags.writeable:
        raise ValueError(f"{subject}: out is read-only")
    return array
