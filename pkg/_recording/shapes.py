"""Functions that move elements about. NumPy checks their arguments, on a stand-in."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy
from numpy.lib.stride_tricks import sliding_window_view

from pkg._library.dtypes import to_dtype
from pkg._library.table import Function
from pkg._recording import tensors
from pkg._recording.errors import refusal
from pkg._recording.graph import Shape, emit
from pkg._recording.operands import (
    as_array,
    as_tensors,
    axes_of,
    axis_of,
    like,
    promote,
    read,
    view,
    view_or_copy,
)
from pkg._recording.placeholder import Form, Placeholder, lowers, lowers_each


@lowers_each(numpy.shape, numpy.ndim, numpy.size, numpy.iscomplexobj, numpy.isrealobj)
def _describe(function: Function, a: Any, *args: Any, **kwargs: Any) -> Any:
    return function(like(a), *args, **kwargs)


@lowers(numpy.result_type)
def _result_type(*given: Any) -> Any:
    arrays = (Placeholder, numpy.ndarray, bool, int, float)
    return promote(x if type(x) in arrays else numpy.empty(0, numpy.result_type(x)) for x in given)


# ---- Views


def _with_shape(a: Placeholder, shape: Shape) -> Placeholder:
    if not (old := a.shape) and not shape and a._form is Form.SCALAR:
        return a
    old_bounds, new_bounds = ({1, *itertools.accumulate(s, operator.mul)} for s in (old, shape))
    if old_bounds - new_bounds:  # it merges axes
        return view_or_copy(a, tensors.reshaped(read(a), shape))
    return view(a, lambda t: tensors.reshaped(t, shape), lambda _, t: tensors.reshaped(t, old))


@lowers(numpy.reshape)
def reshape(
    a: Any, shape: Any = None, order: Any = "C", *, newshape: Any = None, copy: Any = None
) -> Any:
    shape = like(a).reshape(newshape if shape is None else shape).shape
    if order not in ("C", "F", None):
        raise refusal(f"order={order!r} depends on the strides, which are unknown: use 'C' or 'F'")
    reshaped = _with_shape(a.T, shape[::-1]).T if order == "F" else _with_shape(a, shape)
    return reshaped.copy() if copy else reshaped


@lowers(numpy.ravel)
def ravel(a: Placeholder, order: Any = "C") -> Placeholder:
    return view_or_copy(a, read(reshape(a, a.size, order)))


@lowers_each(numpy.squeeze, numpy.expand_dims)
def _reshape_as(function: Function, a: Any, *args: Any, **kwargs: Any) -> Placeholder:
    return _with_shape(a, function(like(a), *args, **kwargs).shape)


@lowers_each(numpy.atleast_1d, numpy.atleast_2d, numpy.atleast_3d)
def _at_least(function: Function, *arys: Any) -> Any:
    results = tuple(array.reshape(function(like(array)).shape) for array in map(as_array, arys))
    return results[0] if len(results) == 1 else results


@lowers_each(numpy.transpose, numpy.swapaxes, numpy.moveaxis, numpy.rollaxis)
def _permute_as(function: Function, a: Any, *args: Any, **kwargs: Any) -> Placeholder:
    # Each axis has its own number as its stride.
    probe = numpy.ndarray((1,) * a.ndim, "u1", bytes(1), 0, tuple(range(a.ndim)))
    if not (axes := function(probe, *args, **kwargs).strides):
        return _with_shape(a, ())
    back = sorted(range(a.ndim), key=axes.__getitem__)
    return view(a, lambda t: tensors.transposed(t, axes), lambda _, t: tensors.transposed(t, back))


lowers("matrix_transpose", "linalg.matrix_transpose")(lambda x: x.mT)


@lowers(numpy.flip)
def flip(m: Any, axis: Any = None) -> Any:
    axes = axes_of(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


lowers(numpy.flipud)(lambda m: flip(m, 0))
lowers(numpy.fliplr)(lambda m: flip(m, 1))


@lowers(numpy.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Placeholder:
    shape = numpy.broadcast_to(like(array), shape).shape
    return view(array, lambda tensor: tensors.broadcast(tensor, shape), None)


@lowers(numpy.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Any, ...]:
    arrays = [*map(as_array, args)]
    shape = numpy.broadcast_shapes(*(array.shape for array in arrays))
    return tuple(a if a.shape == shape else numpy.broadcast_to(a, shape) for a in arrays)


@lowers(sliding_window_view)
def _windows(x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False) -> Placeholder:
    shape = sliding_window_view(like(x), window_shape, axis).shape[x.ndim :]
    axes = range(x.ndim) if axis is None else numpy.ravel(axis)
    keywords = {"window_shape": [*shape], "axis": [axis_of(each, x.ndim) for each in axes]}
    return view(x, lambda tensor: emit("_sliding_window_view", tensor, **keywords), None)


# ---- Splits


def pieces_of(whole: Any, name: str, cuts: Any, axis: Any, shapes: Sequence[Shape]) -> list[Any]:
    """The views that the split of this name gives, which have these shapes."""
    axis = {"vsplit": 0, "hsplit": min(whole.ndim - 1, 1), "dsplit": 2}.get(name, axis)
    before = (slice(None),) * (axis := axis_of(axis, whole.ndim))
    if not numpy.iterable(cuts):
        cuts = itertools.accumulate(shape[axis] for shape in shapes[:-1])
    return [whole[(*before, slice(*ends))] for ends in itertools.pairwise([0, *cuts, None])]


@lowers_each(numpy.split, numpy.array_split, numpy.vsplit, numpy.hsplit, numpy.dsplit)
def _split(function: Function, ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    if type(cuts := indices_or_sections) is Placeholder:
        raise cuts._needs_value("a split's indices_or_sections", "give it a constant")
    shapes = [piece.shape for piece in function(like(ary), cuts, *[axis] * bool(axis))]
    return pieces_of(ary, function.__name__, cuts, axis, shapes)


lowers("unstack")(lambda x, *, axis=0: tuple(numpy.moveaxis(x, axis, 0)))


# ---- Joins


@lowers(numpy.concatenate)
def concatenate(
    arrays: Any, axis: Any = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> Placeholder:
    arrays = [*map(as_array, arrays)]
    if axis is None:
        arrays, axis = [array.ravel() for array in arrays], 0
    given = {array.dtype for array in arrays}
    dtype = numpy.result_type(*given) if dtype is None else to_dtype(dtype)
    if wrong := [each for each in given if not numpy.can_cast(each, dtype, casting)]:
        raise TypeError(f"cannot cast from {wrong[0]} to {dtype} with casting rule {casting!r}")
    if not arrays[0].ndim:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    return Placeholder(tensors.joined(as_tensors(arrays, dtype), axis_of(axis, arrays[0].ndim)))


@lowers(numpy.stack)
def stack(arrays: Any, axis: int = 0, **options: Any) -> Any:
    expanded = [numpy.expand_dims(as_array(array), axis) for array in arrays]
    if len({array.shape for array in expanded}) > 1:
        raise ValueError("all input arrays must have the same shape")
    return numpy.concatenate(expanded, axis, **options)


@lowers(numpy.hstack)
def hstack(tup: Any, **options: Any) -> Any:
    arrays = [numpy.atleast_1d(as_array(array)) for array in tup]
    return numpy.concatenate(arrays, min(arrays[0].ndim - 1, 1), **options)


@lowers(numpy.vstack)
def vstack(tup: Any, **options: Any) -> Any:
    return numpy.concatenate([numpy.atleast_2d(as_array(array)) for array in tup], **options)


@lowers(numpy.dstack)
def dstack(tup: Any) -> Any:
    return concatenate([numpy.atleast_3d(as_array(array)) for array in tup], 2)


@lowers(numpy.column_stack)
def column_stack(tup: Any) -> Any:
    return concatenate([a.reshape(a.size, 1) if a.ndim < 2 else a for a in map(as_array, tup)], 1)


@lowers(numpy.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate([arr, values], axis)


@lowers(numpy.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    rolled = read(a)
    for by, along in numpy.broadcast(shift, axis):
        size = a.shape[along := axis_of(along, a.ndim)]
        if size and (cut := -operator.index(by) % size):
            spans = range(cut, size), range(cut)
            rolled = tensors.joined([tensors.sliced_along(rolled, along, s) for s in spans], along)
    return Placeholder(rolled)


# ---- Repeats and padding


def _spread(a: Placeholder, small: list[int], large: list[int], shape: list[int]) -> Placeholder:
    spread = tensors.broadcast(tensors.reshaped(read(a), small), tuple(large))
    return Placeholder(tensors.reshaped(spread, shape))


@lowers(numpy.tile)
def tile(A: Any, reps: Any) -> Placeholder:
    reps = [*map(operator.index, reps if numpy.ndim(reps) else [reps])]
    pairs = [*itertools.zip_longest(reps[::-1], A.shape[::-1], fillvalue=1)][::-1]
    small = [size for _, each in pairs for size in (1, each)]
    return _spread(A, small, [*itertools.chain(*pairs)], [*map(math.prod, pairs)])


@lowers(numpy.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if axis is None or not a.ndim:
        a, axis = a.ravel(), 0
    if numpy.ndim(repeats):
        return numpy.take(a, numpy.arange(a.shape[axis]).repeat(repeats), axis)
    count, end = operator.index(repeats), axis_of(axis, a.ndim) + 1
    head, tail = [*a.shape[:end]], [*a.shape[end:]]
    shape = [*head[:-1], head[-1] * count, *tail]
    return _spread(a, [*head, 1, *tail], [*head, count, *tail], shape)


def _pad_sides(array: Any, widths: Any, values: Any) -> Any:
    """Each side has a value of its own, and those of later axes fill the corners."""
    values = numpy.broadcast_to(values, (array.ndim, 2))
    for axis, pair in enumerate(widths):
        shapes = [(*array.shape[:axis], width, *array.shape[axis + 1 :]) for width in pair]
        start, end = (numpy.broadcast_to(values[axis, i], shapes[i]) for i in (0, 1))
        array = concatenate([start, array, end], axis)
    return array


@lowers(numpy.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    if isinstance(pad_width, dict):
        by_axis = {axis_of(axis, array.ndim): width for axis, width in pad_width.items()}
        pad_width = [numpy.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(array.ndim)]
    if (widths := numpy.asarray(pad_width)).dtype.kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    if (widths < 0).any():
        raise ValueError("index can't contain negative values")
    widths = numpy.broadcast_to(widths, (array.ndim, 2))
    values = as_array(options.pop("constant_values", 0) if mode == "constant" else 0)
    if options.get("reflect_type") == "even":
        del options["reflect_type"]
    if options or mode not in ("constant", "reflect", "edge", "wrap", "symmetric"):
        raise refusal(f"numpy.pad cannot be recorded with mode={mode!r} and options {options}")
    if not widths.any():
        return as_array(array).copy()
    if type(values := values.astype(array.dtype)) is Placeholder or values.size > 1:
        return _pad_sides(array, widths.tolist(), values)
    fill = {"constant_values": values.item()} if mode == "constant" else {}
    flat = widths.T.ravel().tolist()
    return Placeholder(emit("_pad", read(array), pad_width=flat, mode=mode, **fill))


@lowers_each(numpy.tril, numpy.triu)
def _triangle(function: Function, m: Any, k: int = 0) -> Any:
    return numpy.where(function(numpy.ones(m.shape[-2:], bool), k), m, numpy.zeros((), m.dtype))
