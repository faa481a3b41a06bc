"""Casts and changes of shape on tensors. Each records nothing if it would change nothing."""

import math
from collections.abc import Sequence

import numpy

from pkg._recording.graph import Array, DType, Graph, Shape, Tensor, emit, held_dtype


def constant(graph: Graph, array: Array) -> Tensor:
    """A broadcast array is stored without its repeats."""
    if 0 not in array.strides or not array.size:
        return graph.constant(array)
    once = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    return broadcast(graph.constant(once), array.shape)


def converted(tensor: Tensor, dtype: DType) -> Tensor:
    """As by `npx.copy`, which saturates."""
    dtype = held_dtype(dtype)
    return tensor if tensor.dtype == dtype else emit("copy", tensor, dtype=dtype.name)


def cast(tensor: Tensor, dtype: DType) -> Tensor:
    """As by NumPy, where a float wraps around a small integer type."""
    if tensor.dtype == dtype:
        return tensor
    if tensor.dtype.kind in "fV" and dtype.kind in "iu" and dtype.itemsize < 8:
        tensor = converted(tensor, numpy.dtype("i8" if dtype == numpy.uint32 else "i4"))
    return converted(tensor, dtype)


def reshaped(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    if tensor.shape != tuple(shape) and (step := tensor.made_by("_reshape")):
        tensor = step.operands[0] or tensor
    return tensor if tensor.shape == tuple(shape) else emit("_reshape", tensor, shape=[*shape])


def transposed(tensor: Tensor, axes: Sequence[int]) -> Tensor:
    return tensor if [*axes] == sorted(axes) else emit("_transpose", tensor, axes=[*axes])


def broadcast(tensor: Tensor, shape: Shape) -> Tensor:
    """Like an assignment, it drops leading axes of size 1."""
    if (extra := len(tensor.shape) - len(shape)) > 0 and math.prod(tensor.shape[:extra]) == 1:
        tensor = reshaped(tensor, tensor.shape[extra:])
    return tensor if tensor.shape == shape else emit("_broadcast_to", tensor, shape=[*shape])


def joined(tensors: Sequence[Tensor], axis: int) -> Tensor:
    return tensors[0] if len(tensors) == 1 else emit("_concatenate", *tensors, axis=axis)


def _slice(tensor: Tensor, ranges: Sequence[range]) -> Tensor:
    if all(span == range(size) for span, size in zip(ranges, tensor.shape, strict=True)):
        return tensor
    return emit(
        "_slice",
        tensor,
        begin=[span.start if span else 0 for span in ranges],
        size=[len(span) for span in ranges],
        step=[span.step if len(span) > 1 else 1 for span in ranges],
    )


def sliced(tensor: Tensor, ranges: Sequence[range]) -> Tensor:
    """It looks through a splice, so that a loop that fills an array does not copy it each turn."""
    if not (tensor.is_spliced and tensor.step and all(ranges)):
        return _slice(tensor, ranges)
    span, start, parts = ranges[axis := int(tensor.step.words[1])], 0, []
    if span.step != 1 or len(span) == tensor.shape[axis]:
        return _slice(tensor, ranges)
    for piece in filter(None, tensor.step.operands):
        if part := range(max(span.start - start, 0), min(span.stop - start, piece.shape[axis])):
            parts.append(_slice(piece, [*ranges[:axis], part, *ranges[axis + 1 :]]))
        start += piece.shape[axis]
    return joined(parts, axis)


def sliced_along(tensor: Tensor, axis: int, span: range) -> Tensor:
    return sliced(tensor, [span if i == axis else range(n) for i, n in enumerate(tensor.shape)])


def _taken_as_view(tensor: Tensor, indices: Array, axis: int) -> Tensor | None:
    """For indices that step evenly along each of their one or two axes, as those of frames do."""
    grid = indices.squeeze()
    if not 0 < grid.ndim <= 2 or not grid.size:
        return None if grid.ndim else sliced_along(tensor, axis, range(int(grid), int(grid) + 1))
    first = int(grid.flat[0])
    steps = [int(grid.take(1, i).flat[0]) - first for i in range(grid.ndim)]
    if 0 in steps or any((numpy.diff(grid, axis=i) != step).any() for i, step in enumerate(steps)):
        return None
    starts = range(first, first + len(grid) * steps[0], steps[0])
    if grid.ndim == 1:
        return sliced_along(tensor, axis, starts)
    if steps[1] < 0:
        return None
    ndim, width = len(tensor.shape), (grid.shape[1] - 1) * steps[1] + 1
    windows = emit("_sliding_window_view", tensor, window_shape=[width], axis=[axis])
    windows = sliced_along(sliced_along(windows, axis, starts), ndim, range(0, width, steps[1]))
    return transposed(windows, [*range(axis + 1), ndim, *range(axis + 1, ndim)])


def taken(tensor: Tensor, indices: Tensor | Array, axis: int) -> Tensor:
    if not isinstance(indices, Tensor):
        size = tensor.shape[axis]
        if (wrong := indices[(indices < -size) | (indices >= size)]).size:
            raise IndexError(f"index {wrong[0]} is out of bounds for axis {axis} with size {size}")
        indices = numpy.asarray(indices.astype(numpy.int64) % max(size, 1))
        if view := _taken_as_view(tensor, indices, axis):
            return reshaped(view, tensor.shape[:axis] + indices.shape + tensor.shape[axis + 1 :])
        indices = tensor.graph.constant(indices)
    return emit("_take", tensor, indices, axis=axis)


def scattered(whole: Tensor, places: Tensor | Array, part: Tensor, axis: int) -> Tensor:
    """`whole` with `part` at these places along an axis. Of equal places, the last wins."""
    size, count = whole.shape[axis], part.shape[axis]
    old, new = numpy.arange(size), numpy.arange(size, size + count)
    sources: Tensor | Array = old
    if isinstance(places, Tensor):
        graph = whole.graph
        written = emit(
            "scatter_nd", graph.constant(new), reshaped(places, [1, count]), shape=[size]
        )
        sources = emit("_maximum", written, graph.constant(old))
    else:
        old[places] = new
    return taken(joined([whole, part], axis), sources, axis)


def spliced(whole: Tensor, ranges: Sequence[range], part: Tensor) -> Tensor:
    """`whole` with `part` in place of `sliced(whole, ranges)`."""
    if not all(ranges):
        return whole
    for axis, span in reversed([*enumerate(ranges)]):
        band = sliced(whole, [*ranges[:axis], *map(range, whole.shape[axis:])])
        if span.step != 1 and len(span) > 1:
            part = scattered(band, numpy.arange(span.start, span.stop, span.step), part, axis)
            continue
        before, after = range(span[0]), range(span[-1] + 1, whole.shape[axis])
        pieces = [sliced_along(band, axis, before)] if before else []
        pieces += [part, sliced_along(band, axis, after)] if after else [part]
        part = joined(pieces, axis)
        part.is_spliced |= len(pieces) > 1
    return part
