"""Gathers and scatters. Constant indices that form a grid become views and concatenations."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy
from numpy.lib.stride_tricks import sliding_window_view

from pkg import npx
from pkg._recording import step
from pkg._recording.operands import axis_of
from pkg.onnx._operators.pieces import cut, join, replace_box
from pkg.onnx._operators.table import operator
from pkg.onnx._values import Tensor, cast, check_size, is_float, is_known, number, widened

_MAX_RUNS = 4  # of constant indices, for a concatenation to beat a take

_Reduction = Literal["none", "add", "mul", "max", "min", "mean"]
_COMBINERS: dict[str, numpy.ufunc] = {
    "add": numpy.add,
    "mean": numpy.add,
    "mul": numpy.multiply,
    "max": numpy.maximum,
    "min": numpy.minimum,
}


def _wrapped(indices: Tensor, sizes: Any) -> Tensor:
    """Constant indices, checked and counted from the start."""
    indices, sizes = indices.astype(numpy.int64), numpy.asarray(sizes, numpy.int64)
    if (is_bad := (indices < -sizes) | (indices >= sizes)).any():
        raise ValueError(f"index {indices[is_bad][0]} is out of range for size {sizes}")
    return numpy.where(indices < 0, indices + sizes, indices)


def _grid_steps(indices: Tensor) -> list[int] | None:
    """What a move along each axis adds to the index, if that is the same everywhere."""
    steps = []
    for axis in range(indices.ndim):
        moves = numpy.diff(indices, axis=axis)
        steps.append(int(moves.flat[0]) if moves.size else 0)
        if (moves != steps[-1]).any():
            return None
    return steps


def _grid_view(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """A take as a view, or None: a slice, sliding windows, or repeats of those."""
    if (steps := _grid_steps(indices)) is None:
        return None
    moving = [(count, by) for count, by in zip(indices.shape, steps, strict=True) if by]
    before, after, first = x.shape[:axis], x.shape[axis + 1 :], int(indices.flat[0])
    if len(moving) <= 1:
        count, by = moving[0] if moving else (1, 1)
        x = cut(x, axis, range(first, first + count * by, by))
    elif len(moving) == 2 and min(steps) >= 0:
        (rows, row_step), (columns, column_step) = moving
        x = sliding_window_view(x, (columns - 1) * column_step + 1, axis)
        x = cut(x, axis, range(first, first + rows * row_step, row_step))
        x = numpy.moveaxis(x[..., ::column_step], -1, axis + 1)
    else:
        return None
    sizes = [count if by else 1 for count, by in zip(indices.shape, steps, strict=True)]
    x, shape = x.reshape((*before, *sizes, *after)), before + indices.shape + after
    return x if x.shape == shape else numpy.broadcast_to(x, shape)


def take(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    shape = x.shape[:axis] + indices.shape + x.shape[axis + 1 :]
    check_size(shape, x, indices)
    if is_known(indices) and indices.size:
        indices = _wrapped(indices, x.shape[axis])
        if is_known(x):
            return numpy.take(x, indices, axis)
        if (view := _grid_view(x, indices, axis)) is not None:
            return view
        flat = indices.ravel()
        if len(breaks := numpy.flatnonzero(numpy.diff(flat) != 1) + 1) < _MAX_RUNS:
            ends = itertools.pairwise([0, *breaks, len(flat)])
            runs = [cut(x, axis, range(flat[start], flat[end - 1] + 1)) for start, end in ends]
            return join(runs, axis).reshape(shape)
    return step("_take", x, indices, axis=axis)


@operator("Gather", checks_indices=True)
def _gather(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return take(x, indices, axis_of(axis, x.ndim))


def _places(sizes: Sequence[int], coordinates: Sequence[Tensor]) -> Tensor:
    """Row-major positions. Each coordinate is wrapped and checked, by a take if it is not known."""
    places: Tensor = numpy.zeros((), numpy.int64)
    for axis, coordinate in enumerate(coordinates):
        if is_known(coordinate):
            coordinate = _wrapped(coordinate, sizes[axis])
        else:
            check_size([sizes[axis]])
            coordinate = take(numpy.arange(sizes[axis]), coordinate, 0)
        places = places + coordinate * math.prod(sizes[axis + 1 :])
    return places


def _counters(shape: Sequence[int]) -> list[Tensor]:
    check_size([sum(shape)])
    return list(numpy.indices(shape, sparse=True))


def _as_rows(x: Tensor, axes: int) -> Tensor:
    if axes > x.ndim:
        raise ValueError(f"indices address {axes} axes of {x.ndim}")
    return x.reshape((math.prod(x.shape[:axes]), *x.shape[axes:]))


def _element_places(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    if indices.ndim != x.ndim:
        raise ValueError("indices must have as many axes as the data")
    coordinates = _counters(indices.shape)
    coordinates[axis_of(axis, x.ndim)] = indices
    return _places(x.shape, coordinates)


@operator("GatherElements", checks_indices=True)
def _gather_elements(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return take(x.reshape(x.size), _element_places(x, indices, axis), 0)


@operator("GatherND", checks_indices=True)
def _gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    *outer, count = indices.shape
    if not 0 <= batch_dims < indices.ndim or indices.shape[:batch_dims] != x.shape[:batch_dims]:
        raise ValueError(f"the data and the indices do not share {batch_dims} batch axes")
    rows = _as_rows(x, batch_dims + count)
    coordinates = _counters(outer)[:batch_dims] + [indices[..., i] for i in range(count)]
    return take(rows, _places(x.shape[: batch_dims + count], coordinates), 0)


def _running(combine: numpy.ufunc, places: Tensor, values: Tensor) -> Tensor:
    """Running totals within each run of equal places. Each pass reaches twice as far back."""
    reach = 1
    while reach < len(places):
        is_same = (places[:-reach] == places[reach:]).reshape((-1,) + (1,) * (values.ndim - 1))
        if is_known(is_same) and not is_same.any():
            break
        totals = numpy.where(is_same, combine(values[:-reach], values[reach:]), values[reach:])
        values, reach = numpy.concatenate([values[:reach], totals]), 2 * reach
    return values


def _reduced(
    rows: Tensor, places: Tensor, updates: Tensor, reduction: _Reduction
) -> tuple[Tensor, Tensor]:
    """The places, perhaps reordered, and new rows for them. Of equal places, the last is right."""
    counts: Tensor = numpy.ones((), numpy.int64)
    combine = _COMBINERS[reduction]
    if not is_known(places) or len(numpy.unique(places)) < len(places):
        order = numpy.argsort(places, kind="stable")
        places, updates = take(places, order, 0), take(updates, order, 0)
        updates = _running(combine, places, updates)
        if reduction == "mean":
            ones = numpy.ones((len(places),) + (1,) * (rows.ndim - 1), numpy.int64)
            counts = _running(combine, places, ones)
    new = combine(widened(take(rows, places, 0)), updates)
    if reduction == "mean":
        new = new / (counts + 1) if is_float(rows) else new // (counts + 1)
    return places, cast(new, rows.dtype)


def _box(places: Tensor, shape: Sequence[int]) -> tuple[list[int], list[int]] | None:
    """The corner and sizes of the box that `places` go through in row-major order, if they do."""
    corner, last = ([*map(int, numpy.unravel_index(places[i], shape))] for i in (0, -1))
    sizes = [end - start + 1 for start, end in zip(corner, last, strict=True)]
    if min(sizes, default=1) < 1 or math.prod(sizes) != len(places):
        return None
    coordinates = [start + i for start, i in zip(corner, _counters(sizes), strict=True)]
    return (corner, sizes) if (_places(shape, coordinates).ravel() == places).all() else None


def _scatter(
    x: Tensor, axes: int, places: Tensor, updates: Tensor, reduction: _Reduction
) -> Tensor:
    """`places` are positions among the first `axes` axes."""
    rows = _as_rows(x, axes)
    if updates.shape != places.shape + rows.shape[1:]:
        raise ValueError(f"updates must have shape {places.shape + rows.shape[1:]}")
    if not updates.size:
        return x
    places, updates = places.reshape(-1), _as_rows(updates, places.ndim)
    if reduction != "none":
        places, updates = _reduced(rows, places, widened(updates), reduction)
    check_size([len(rows)], places)
    if is_known(places):
        if box := _box(places, x.shape[:axes]):
            corner, sizes = box
            return replace_box(x, corner, updates.reshape((*sizes, *x.shape[axes:])))
        sources = numpy.arange(len(rows))
        sources[places] = len(rows) + numpy.arange(len(places))
        return take(join([rows, updates], 0), sources, 0).reshape(x.shape)
    check_size(places.shape)
    is_new = npx.scatter_nd(numpy.ones(places.shape, bool), places[None], rows.shape[:1])
    new = npx.scatter_nd(updates, places[None], rows.shape)
    return numpy.where(is_new.reshape((-1,) + (1,) * (rows.ndim - 1)), new, rows).reshape(x.shape)


@operator("ScatterND", checks_indices=True)
def _scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, *, reduction: _Reduction = "none"
) -> Tensor:
    *outer, count = indices.shape
    places = _places(x.shape[:count], [indices[..., i] for i in range(count)])
    return _scatter(x, count, numpy.broadcast_to(places, outer), updates, reduction)


@operator("ScatterElements", checks_indices=True)
def _scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: _Reduction = "none"
) -> Tensor:
    return _scatter(x, x.ndim, _element_places(x, indices, axis), updates, reduction)


def hot_indices(indices: Tensor, depth: int) -> Tensor:
    indices = cast(indices, numpy.int64)
    return numpy.where(indices < 0, indices + depth, indices)


@operator("OneHot")
def _one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int) -> Tensor:
    count, axis = int(number(depth)), axis_of(axis, indices.ndim + 1)
    if values.shape != (2,):
        raise ValueError("values must hold an off and an on value")
    check_size([count])
    check_size([*indices.shape, count], indices)
    classes = numpy.arange(count).reshape((count,) + (1,) * (indices.ndim - axis))
    is_on = numpy.expand_dims(hot_indices(indices, count), axis) == classes
    return numpy.where(is_on, values[1], values[0])
