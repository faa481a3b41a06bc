"""Constants, and operators that only rearrange."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy

from pkg._recording.operands import axis_of
from pkg.onnx._operators.pieces import cut, join
from pkg.onnx._operators.table import operator
from pkg.onnx._values import Tensor, check_size, is_known, listed_axes, number, numbers

operator("Identity")(lambda x: x)
operator("Size")(lambda x: numpy.array(x.size, numpy.int64))


def _refuse_branches(node: Any, constants: Mapping[str, Tensor]) -> str | None:
    if any(g.inputs or len(g.outputs) != len(node.outputs) for g in node.attributes.values()):
        return "its branches must have no inputs, and as many outputs as the node"
    return None


@operator("If", refusal=_refuse_branches)
def _if(condition: Tensor, *, then_branch: Any, else_branch: Any) -> None:
    """Only a declaration: the walk over the graph enters the branches itself."""


def _refuse_values(node: Any, constants: Mapping[str, Tensor]) -> str | None:
    return None if len(node.attributes) == 1 else "it must have exactly one value"


@operator("Constant", refusal=_refuse_values)
def _constant(
    *,
    value: Tensor = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Tensor:
    if value_float is not None or value_floats is not None:
        return numpy.array(value_floats if value_float is None else value_float, numpy.float32)
    if value_int is not None or value_ints is not None:
        return numpy.array(value_ints if value_int is None else value_int, numpy.int64)
    return value


@operator("ConstantOfShape")
def _constant_of_shape(shape: Tensor, *, value: Tensor = None) -> Tensor:
    return _expand(numpy.float32(0) if value is None else value.reshape(()), shape)


@operator("Range", widens=True)
def _range(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: Literal[1] = 1) -> Tensor:
    first, end, stride = map(number, (start, limit, delta))
    if stride == 0:
        raise ValueError("delta is 0")
    count = (
        math.ceil((end - first) / stride) if isinstance(end, float) else -((first - end) // stride)
    )
    check_size([max(count, 0)])
    return numpy.arange(max(count, 0), dtype=numpy.int64) * stride + first


@operator("Shape")
def _shape(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return numpy.array(x.shape[start:end], numpy.int64)


@operator("Reshape")
def _reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes = [x.shape[i] if n == 0 and not allowzero else n for i, n in enumerate(numbers(shape))]
    check_size([1 if size == -1 else size for size in sizes], x)
    return x.reshape(sizes)


@operator("Flatten")
def flatten(x: Tensor, *, axis: int) -> Tensor:
    axis = axis if axis == x.ndim else axis_of(axis, x.ndim)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze")
def _squeeze(x: Tensor, axes: Tensor = None) -> Tensor:
    return numpy.squeeze(x, tuple(listed_axes(axes, x.ndim)) or None)


@operator("Unsqueeze")
def _unsqueeze(x: Tensor, axes: Tensor) -> Tensor:
    return numpy.expand_dims(x, tuple(numbers(axes)))


@operator("Transpose")
def _transpose(x: Tensor, *, perm: list[int] | None = None) -> Tensor:
    return numpy.transpose(x, perm)


@operator("Expand")
def _expand(x: Tensor, shape: Tensor) -> Tensor:
    check_size(sizes := numbers(shape), x)
    # By hand, since NumPy's refuses a huge shape without saying that it is huge.
    pairs = list(itertools.zip_longest(x.shape[::-1], sizes[::-1], fillvalue=1))[::-1]
    if any(1 not in pair and pair[0] != pair[1] for pair in pairs):
        raise ValueError(f"shape {x.shape} does not broadcast with {tuple(sizes)}")
    check_size(whole := tuple(old if new == 1 else new for old, new in pairs), x)
    return x if whole == x.shape else numpy.broadcast_to(x, whole)


@operator("Tile")
def _tile(x: Tensor, repeats: Tensor) -> Tensor:
    if len(counts := numbers(repeats)) != x.ndim or min(counts, default=0) < 0:
        raise ValueError(f"repeats must be a count for each axis, got {counts}")
    check_size([*x.shape, *counts], x)
    return numpy.tile(x, counts)


@operator("Concat")
def _concat(*pieces: Tensor, axis: int) -> Tensor:
    return join(pieces, axis_of(axis, pieces[0].ndim))


@operator("Split")
def _split(
    x: Tensor, split: Tensor = None, *, axis: int, num_outputs: int | None = None, outputs: int
) -> list[Tensor]:
    total = x.shape[axis := axis_of(axis, x.ndim)]
    most = -(-total // outputs)
    sizes = numbers(split) or [max(0, min(most, total - i * most)) for i in range(outputs)]
    is_even = bool(numbers(split) or num_outputs) or total % outputs == 0
    if sum(sizes) != total or min(sizes) < 0 or not is_even:
        raise ValueError(f"an axis of {total} does not split into {numbers(split) or outputs}")
    if len(sizes) != outputs or num_outputs not in (None, outputs):
        raise ValueError(f"it has {outputs} outputs for {num_outputs or len(sizes)} parts")
    ends = itertools.accumulate(sizes, initial=0)
    return [cut(x, axis, range(*part)) for part in itertools.pairwise(ends)]


@operator("Slice")
def _slice(
    x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor = None, steps: Tensor = None
) -> Tensor:
    count = len(numbers(starts))
    chosen = listed_axes(numbers(axes) or range(count), x.ndim)
    columns = chosen, numbers(starts), numbers(ends), numbers(steps) or [1] * count
    if {len(column) for column in columns} != {count} or 0 in columns[3]:
        raise ValueError(f"axes, starts, ends and nonzero steps must pair up, got {columns}")
    for axis, start, end, step in zip(*columns, strict=True):
        size = x.shape[axis]
        start, end = (i + size if i < 0 else i for i in (start, end))
        low, high = (0, size) if step > 0 else (-1, size - 1)
        x = cut(x, axis, range(min(max(start, 0), high), min(max(end, low), high), step))
    return x


def _padded(
    x: Tensor, widths: Sequence[tuple[int, int]], mode: str, value: Tensor = None
) -> Tensor:
    """A negative width crops."""

    def cropped(x: Tensor) -> Tensor:
        for axis, (before, after) in enumerate(widths):
            x = cut(x, axis, range(max(-before, 0), x.shape[axis] + min(after, 0)))
        return x

    check_size([n + sum(pair) for n, pair in zip(x.shape, widths, strict=True)], x)
    added = [(max(before, 0), max(after, 0)) for before, after in widths]
    shape = [n + sum(pair) for n, pair in zip(x.shape, added, strict=True)]
    check_size(shape, x)
    if not numpy.any(added):
        return cropped(x)
    if mode != "constant":
        return numpy.pad(cropped(x), added, mode)  # type: ignore[call-overload]
    if is_known(value):
        return cropped(numpy.pad(x, added, constant_values=0 if value is None else value))
    check_size(shape)
    inside = numpy.pad(numpy.ones(x.shape, bool), added)
    return cropped(numpy.where(inside, numpy.pad(x, added), value))


@operator("Pad")
def _pad(
    x: Tensor,
    pads: Tensor,
    value: Tensor = None,
    axes: Tensor = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"],
) -> Tensor:
    chosen, sizes = listed_axes(range(x.ndim) if axes is None else axes, x.ndim), numbers(pads)
    if len(sizes) != 2 * len(chosen):
        raise ValueError(f"pads must have two entries for each of {len(chosen)} axes, got {sizes}")
    widths = {axis: (sizes[i], sizes[i + len(chosen)]) for i, axis in enumerate(chosen)}
    value = numpy.array(value, x.dtype) if isinstance(value, float) else value
    value = value.reshape(()) if value is not None and value.size else None
    return _padded(x, [widths.get(axis, (0, 0)) for axis in range(x.ndim)], mode, value)


@operator("Trilu")
def _trilu(x: Tensor, k: Tensor = None, *, upper: int) -> Tensor:
    check_size(x.shape[-2:])
    offsets = numpy.arange(x.shape[-1]) - numpy.arange(x.shape[-2])[:, None]
    k = 0 if k is None else k.reshape(())
    return numpy.where(offsets >= k if upper else offsets <= k, x, numpy.zeros((), x.dtype))


@operator("DepthToSpace")
def _depth_to_space(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    (n, c, h, w), b = x.shape, blocksize
    if mode == "DCR":
        x = x.reshape(n, b, b, c // b**2, h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(n, c // b**2, b, b, h, w).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(n, c // b**2, h * b, w * b)


@operator("SpaceToDepth")
def _space_to_depth(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    (n, c, h, w), b = x.shape, blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    x = x.reshape(n, c, h // b, b, w // b, b).transpose(order)
    return x.reshape(n, c * b**2, h // b, w // b)
