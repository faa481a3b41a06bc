"""Resize, one axis at a time, by tables of indices and weights."""

import math
from typing import Literal

import numpy

from pkg.onnx._operators.indexing import take
from pkg.onnx._operators.table import operator
from pkg.onnx._values import Tensor, cast, check_size, is_float, listed_axes, numbers

_Mode = Literal["nearest", "linear"]
_Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
_Transformation = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
]

# Sizes and coordinates are worked out in float32, so that ties fall as in onnxruntime.
_real = numpy.float32


def _coordinates(
    size: int, count: int, scale: Tensor, how: _Transformation, crop: list[float]
) -> Tensor:
    """Where each of `count` new cells lies among `size` old ones."""
    cells: Tensor = numpy.arange(count, dtype=_real)
    half, last = _real(0.5), _real(size - 1)
    if how == "asymmetric":
        return cells / scale
    if how == "tf_half_pixel_for_nn":
        return (cells + half) / scale
    if how == "align_corners":
        return cells * last / _real(max(count - 1, 1))
    if how == "tf_crop_and_resize":
        start, end = map(_real, crop)
        if count == 1:
            return cells + half * (start + end) * last
        return start * last + cells * (end - start) * last / _real(count - 1)
    if how == "pytorch_half_pixel" and count == 1:
        return cells
    centres = (cells + half) / scale - half
    if how == "half_pixel_symmetric":
        return centres + _real(size / 2 * (1 - count / (float(scale) * size)))
    return centres


def _nearest(x: Tensor, axis: int, places: Tensor, rounding: _Rounding) -> Tensor:
    size = x.shape[axis]
    shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0)
    to_whole = numpy.ceil if rounding in ("round_prefer_floor", "ceil") else numpy.floor
    indices = to_whole(places.astype(numpy.float64) + shift).clip(0, size - 1).astype(numpy.int64)
    if len(indices) % size == 0:  # as a grid, plain repeats are a view
        indices = indices.reshape(size, -1)
    return take(x, indices, axis).reshape((*x.shape[:axis], len(places), *x.shape[axis + 1 :]))


def _linear(x: Tensor, axis: int, places: Tensor, width: float, exclude_outside: int) -> Tensor:
    """By a triangle that reaches `width` cells to either side."""
    size, reach = x.shape[axis], math.ceil(width)
    check_size([2 * reach, len(places)])
    indices = numpy.floor(places).astype(numpy.int64) + numpy.arange(1 - reach, reach + 1)[:, None]
    weights = numpy.maximum(1 - numpy.abs(indices - places) / width, 0)
    if exclude_outside and width > 1:
        weights *= (indices >= 0) & (indices < size)
    weights = (weights / weights.sum(axis=0)).astype(x.dtype)
    weights = weights.reshape(weights.shape + (1,) * (x.ndim - 1 - axis))
    indices = indices.clip(0, size - 1)
    if reach == 1:
        return take(x, indices[0], axis) * weights[0] + take(x, indices[1], axis) * weights[1]
    return numpy.sum(take(x, indices, axis) * weights, axis=axis)


def _targets(
    old: list[int], scales: Tensor, sizes: Tensor, policy: str
) -> tuple[list[int], Tensor]:
    """The new sizes, and their scales."""
    factors: Tensor = numpy.array(numbers(scales), _real)
    new = numbers(sizes)
    if sorted([len(factors), len(new)]) != [0, len(old)] or not (factors > 0).all():
        raise ValueError(f"it needs either {len(old)} sizes or as many positive scales")
    if not new:
        return [int(n) for n in factors * numpy.array(old, _real)], factors
    factors = numpy.array(new, _real) / numpy.array(old, _real)
    if policy != "stretch":
        factors[:] = factors.min() if policy == "not_larger" else factors.max()
        new = [int(n + 0.5) for n in factors * numpy.array(old, _real)]
    return new, factors


@operator("Upsample", widens=True)
@operator("Resize", widens=True)
def _resize(
    x: Tensor,
    roi: Tensor = None,
    scales: Tensor = None,
    sizes: Tensor = None,
    *,
    mode: _Mode,
    opset: int,
    coordinate_transformation_mode: _Transformation = "asymmetric",
    nearest_mode: _Rounding = "floor",
    antialias: int = 0,
    axes: list[int] | None = None,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    cubic_coeff_a: float = -0.75,  # which exporters write for every mode
) -> Tensor:
    scales = roi if opset < 11 else scales
    chosen = listed_axes(axes or range(x.ndim), x.ndim)
    old = [x.shape[axis] for axis in chosen]
    new, factors = _targets(old, scales, sizes, keep_aspect_ratio_policy)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    region = numbers(roi) if crops else []
    rounds = mode == "linear" and not is_float(x)
    x = cast(x, numpy.float64) if rounds else x

    # From the last axis on, since rows are cheap to repeat and single cells are not.
    for i in reversed(range(len(chosen))):
        axis, scale = chosen[i], factors[i]
        if scale == 1 and new[i] == old[i] and not crops:
            continue
        check_size([new[i]])
        check_size([*x.shape[:axis], new[i], *x.shape[axis + 1 :]], x)
        crop = region[i :: len(chosen)] or [0, 1]
        places = _coordinates(old[i], new[i], scale, coordinate_transformation_mode, crop)
        if mode == "linear":
            width = max(1 / float(scale), 1) if antialias else 1
            x = _linear(x, axis, places, width, exclude_outside)
        else:
            x = _nearest(x, axis, places, "ceil" if opset < 11 and scale < 1 else nearest_mode)
        if crops:
            is_outside = (places < 0) | (places > old[i] - 1)
            is_outside = is_outside.reshape((-1,) + (1,) * (x.ndim - 1 - axis))
            x = numpy.where(is_outside, x.dtype.type(extrapolation_value), x)
    return numpy.rint(x) if rounds else x
