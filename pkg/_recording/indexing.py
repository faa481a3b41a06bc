"""`x[key]`, `x[key] = value`, and the functions that pick or sort elements."""

import math
import operator
from typing import Any, NamedTuple

import numpy

from pkg._recording import tensors
from pkg._recording.elementwise import assign
from pkg._recording.errors import refusal
from pkg._recording.graph import Shape, Tensor, emit
from pkg._recording.operands import (
    as_array,
    as_tensor,
    axis_of,
    operand,
    read,
    result,
    view,
)
from pkg._recording.placeholder import Form, Placeholder, lowers


class _Key(NamedTuple):
    """Slices, then a reshape for integers and None, then index arrays along some of those axes."""

    ranges: list[range]
    shape: Shape
    arrays: dict[int, Any]
    is_scattered: bool  # something lies between the index arrays, so their axes come first
    has_ellipsis: bool


def _index_array(item: Any) -> Any:
    array = as_array(item)
    if type(array) is Placeholder and array.dtype == bool:
        raise array._needs_value("the shape that a mask selects", "use np.where(mask, x, 0)")
    if isinstance(item, list | tuple | range) and not array.size:
        return array.astype(int)
    if array.dtype.kind not in "biu":
        raise IndexError(f"arrays used as indices must hold integers or bools, got {array.dtype}")
    return array


def _item(item: Any) -> Any:
    if item is None or item is ... or type(item) in (slice, int):
        return item
    if type(item) is not Placeholder and isinstance(item, numpy.integer):
        return int(item)
    if not (array := _index_array(item)).ndim and array.dtype == bool:
        raise refusal("True or False as an index cannot be recorded: use None")
    return array


def _width(item: Any) -> int:
    """How many axes it indexes."""
    if item is None or item is ...:
        return 0
    return item.ndim if type(item) is numpy.ndarray and item.dtype == bool else 1


def _parse(key: Any, sizes: Shape) -> _Key:
    items = [*map(_item, key if isinstance(key, tuple) else [key])]
    ellipses, spare = sum(item is ... for item in items), len(sizes) - sum(map(_width, items))
    if spare < 0 or ellipses > 1:
        raise IndexError(f"too many indices or ellipses for an array of shape {sizes}")
    ranges: list[range] = []
    shape: list[int] = []
    arrays: dict[int, Any] = {}
    advanced = []  # the places of integers and arrays
    for place, item in enumerate(items if ellipses else [*items, ...]):
        axis = len(ranges)
        if item is None:
            shape.append(1)
        elif type(item) is slice:
            ranges.append(range(sizes[axis])[item])
            shape.append(len(ranges[-1]))
        elif type(item) is int:
            if not -sizes[axis] <= item < sizes[axis]:
                raise IndexError(
                    f"index {item} is out of bounds for axis {axis} with size {sizes[axis]}"
                )
            ranges.append(range(item % sizes[axis], item % sizes[axis] + 1))
            advanced.append(place)
        else:
            covered = sizes[axis : axis + (spare if item is ... else _width(item))]
            if item is not ...:
                if item.dtype == bool and item.shape != covered:
                    raise IndexError(f"a mask of shape {item.shape} does not match {covered}")
                arrays.update(
                    enumerate(item.nonzero() if item.dtype == bool else [item], len(shape))
                )
                advanced.append(place)
            ranges += map(range, covered)
            shape += covered
    is_scattered = bool(advanced) and advanced[-1] - advanced[0] >= len(advanced)
    return _Key(ranges, tuple(shape), arrays, is_scattered, bool(ellipses))


def _basic_view(array: Placeholder, key: _Key) -> Placeholder:
    sizes = [*map(len, key.ranges)]
    return view(
        array,
        lambda whole: tensors.reshaped(tensors.sliced(whole, key.ranges), key.shape),
        lambda whole, part: tensors.spliced(whole, key.ranges, tensors.reshaped(part, sizes)),
    )


def _taken(tensor: Tensor, indices: Any, axis: int) -> Tensor:
    is_recorded = type(indices) is Placeholder
    return tensors.taken(tensor, as_tensor(tensor.graph, indices) if is_recorded else indices, axis)


def _offsets(indices: Any, size: int, stride: int) -> Any:
    """Looked up and not multiplied, which checks each index against its own axis."""
    table = numpy.arange(size) * stride
    if type(indices) is not Placeholder:
        return table[indices]
    return Placeholder(_taken(read(indices).graph.constant(table), indices, 0))


def _arranged(key: _Key) -> tuple[list[int], int]:
    """An order of the axes in which the indexed ones are neighbours, and where those start."""
    first = 0 if key.is_scattered else min(key.arrays)
    rest = [axis for axis in range(len(key.shape)) if axis not in key.arrays]
    return [*rest[:first], *key.arrays, *rest[first:]], first


def _merged(tensor: Tensor, key: _Key) -> tuple[Tensor, Any, int]:
    """The tensor with its indexed axes made one, the indices along that axis, and the axis."""
    order, first = _arranged(key)
    tensor, end = tensors.transposed(tensor, order), first + len(key.arrays)
    if len(sizes := tensor.shape[first:end]) == 1:
        return tensor, key.arrays[order[first]], first
    flat = sum(
        _offsets(indices, sizes[i], math.prod(sizes[i + 1 :]))
        for i, indices in enumerate(key.arrays.values())
    )
    shape = [*tensor.shape[:first], math.prod(sizes), *tensor.shape[end:]]
    return tensors.reshaped(tensor, shape), as_array(flat), first


def _scattered(tensor: Tensor, key: _Key, part: Tensor) -> Tensor:
    merged, flat, axis = _merged(tensor, key)
    part = tensors.broadcast(part, _taken(merged, flat, axis).shape)
    if not math.prod(part.shape):
        return tensor
    part = tensors.reshaped(part, [*merged.shape[:axis], flat.size, *merged.shape[axis + 1 :]])
    places = as_tensor(tensor.graph, flat) if type(flat) is Placeholder else flat.ravel()
    merged, (order, _) = tensors.scattered(merged, places, part, axis), _arranged(key)
    arranged = tensors.reshaped(merged, [key.shape[each] for each in order])
    return tensors.transposed(arranged, numpy.argsort(order).tolist())


def _asks_for_copy(item: Any) -> bool:
    """An array does, even with no axes. A scalar gives a view, whether recorded or not."""
    if type(item) is Placeholder:
        return item._form is Form.ARRAY
    return type(_item(item)) in (Placeholder, numpy.ndarray)


@lowers(operator.getitem)
def _getitem(array: Placeholder, given: Any) -> Placeholder:
    key = _parse(given, array.shape)
    part = _basic_view(array, key)
    if key.arrays:
        part = view(part, lambda t: _taken(*_merged(t, key)), lambda t, p: _scattered(t, key, p))
        if any(map(_asks_for_copy, given if isinstance(given, tuple) else [given])):
            part = part.copy()
    return part if part.ndim or key.has_ellipsis else result(read(part))


@lowers(operator.setitem)
def _setitem(array: Placeholder, given: Any, value: Any) -> None:
    if array._form is not Form.ARRAY:
        raise TypeError("a scalar does not support item assignment")
    whole, value = read(array), operand(value)
    if type(given) is Placeholder and given.dtype == bool and not numpy.ndim(value):
        if given.shape != array.shape[: given.ndim]:
            raise IndexError(f"a mask of shape {given.shape} does not match {array.shape}")
        mask = given.reshape(given.shape + (1,) * (array.ndim - given.ndim))
        fill = Placeholder(as_tensor(whole.graph, value, array.dtype))
        assign(array, numpy.where(mask, fill, array))
    elif not (key := _parse(given, array.shape)).arrays:
        assign(_basic_view(array, key), value)
    else:
        target, part = _basic_view(array, key), as_tensor(whole.graph, value, array.dtype)
        assign(target, Placeholder(_scattered(read(target), key, part)))


@lowers(numpy.take)
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Placeholder:
    if axis is None or not a.ndim:
        a, axis = a.ravel(), 0
    size, given = a.shape[axis := axis_of(axis, a.ndim)], as_array(indices)
    indices = _index_array(given.astype(int) if given.dtype == bool else indices)
    if mode == "wrap":
        indices = as_array(indices.astype(int) % size)
    elif mode == "clip":
        indices = as_array(numpy.clip(indices.astype(int), 0, size - 1))
    elif mode != "raise":
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', got {mode!r}")
    return result(_taken(read(a), indices, axis))


@lowers(numpy.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if type(arr := as_array(arr)) is not Placeholder:
        arr = Placeholder(as_tensor(read(indices).graph, arr))
    if axis is None:
        arr, axis = arr.ravel(), 0
    if indices.ndim != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    key = [*numpy.indices(arr.shape, sparse=True)]
    key[axis_of(axis, arr.ndim)] = indices
    return arr[tuple(key)]


def _sorted(a: Any, axis: Any, returns: str) -> Any:
    return Placeholder(emit("topk", read(a), axis=axis, k=0, ret_typ=returns, is_ascend=True))


@lowers(numpy.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _sorted(a, axis, "value")


@lowers(numpy.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    if not stable and kind not in ("stable", "mergesort"):
        raise refusal("numpy.argsort orders equal elements as it likes: pass kind='stable'")
    return _sorted(a, axis, "indices")


@lowers(numpy.diagonal)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Placeholder:
    a = numpy.moveaxis(a, (axis1, axis2), (-2, -1))
    *batch, rows, columns = a.shape
    start, count = (
        max(offset, -offset * columns),
        min(rows + min(offset, 0), columns - max(offset, 0)),
    )
    span = range(start, start + count * (columns + 1), columns + 1)
    flat = [*batch, rows * columns]
    return view(
        a, lambda t: tensors.sliced_along(tensors.reshaped(t, flat), len(batch), span), None
    )


@lowers(numpy.diag)
def diag(v: Any, k: int = 0) -> Any:
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    if v.ndim == 2:
        return diagonal(v, k)
    return numpy.pad(v, (1, 0))[numpy.diag(numpy.arange(1, len(v) + 1), k)]


@lowers(numpy.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)
