"""New arrays that a recorded function can write to: copies, `_like`s, and those with `like=`."""

from typing import Any

import numpy

from pkg._library.dtypes import to_dtype
from pkg._recording import tensors
from pkg._recording.errors import refusal
from pkg._recording.operands import as_array, as_tensor, operand, read
from pkg._recording.placeholder import Placeholder, lowers, lowers_each


@lowers(numpy.copy)
def copy(a: Placeholder, order: str = "K", subok: bool = False) -> Placeholder:
    return Placeholder(read(a))


@lowers(numpy.full_like)
def full_like(
    a: Placeholder,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Placeholder:
    if device not in (None, "cpu"):
        raise refusal(f"this asks for {device}, and a program runs on the CPU")
    dtype = a.dtype if dtype is None else to_dtype(dtype)
    shape = a.shape if shape is None else numpy.broadcast_to(False, shape).shape
    fill = as_tensor(read(a).graph, operand(fill_value), dtype)
    return Placeholder(tensors.broadcast(fill, shape))


@lowers(numpy.empty_like)
def empty_like(prototype: Placeholder, *args: Any, **kwargs: Any) -> Any:
    read(prototype).graph.is_arbitrary = True
    return numpy.full_like(prototype, 0, *args, **kwargs)


lowers(numpy.zeros_like)(lambda a, *args, **kwargs: numpy.full_like(a, 0, *args, **kwargs))
lowers(numpy.ones_like)(lambda a, *args, **kwargs: numpy.full_like(a, 1, *args, **kwargs))


@lowers(numpy.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", **options: Any) -> Any:
    dtype = as_array(fill_value).dtype if dtype is None else dtype
    return numpy.full_like(options.pop("like"), fill_value, dtype, shape=shape, **options)


@lowers_each(numpy.empty, numpy.zeros, numpy.ones)
def _fill(function: Any, shape: Any, dtype: Any = None, order: str = "C", **options: Any) -> Any:
    function_like = getattr(numpy, f"{function.__name__}_like")
    return function_like(options.pop("like"), numpy.dtype(dtype), shape=shape, **options)


@lowers(numpy.array)
def array(object: Any, dtype: Any = None, *, like: Placeholder) -> Placeholder:
    dtype = None if dtype is None else to_dtype(dtype)
    return Placeholder(as_tensor(read(like).graph, operand(object), dtype))
