"""Softmax and the normalisations."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy

from pkg import npx
from pkg._recording.operands import axis_of
from pkg.onnx._operators.reductions import l1_norm, l2_norm, mean
from pkg.onnx._operators.shapes import flatten
from pkg.onnx._operators.table import operator
from pkg.onnx._values import Tensor, cast, check_size

_StashType = Literal[1, 11]  # float and double; statistics are at least as exact as float


def _declare_softmax(name: str, npx_name: str) -> None:
    @operator(name, widens=True)
    def run(x: Tensor, *, axis: int, opset: int) -> Tensor:
        softmax = getattr(npx, npx_name)
        if opset >= 13:
            return softmax(x, axis=axis_of(axis, x.ndim))
        return softmax(flatten(x, axis=axis), axis=1).reshape(x.shape)


_declare_softmax("Softmax", "softmax")
_declare_softmax("LogSoftmax", "log_softmax")


def _refuse_statistics(node: Any, constants: Mapping[str, Tensor]) -> str | None:
    return "the outputs of training are not supported" if len(node.outputs) > 1 else None


@operator("BatchNormalization", widens=True, refusal=_refuse_statistics)
def _batch_normalization(
    x: Tensor,
    *statistics: Tensor,
    epsilon: float,
    momentum: float,
    training_mode: Literal[0] = 0,
) -> Tensor:
    channels = x if x.ndim > 1 else x[:, None]
    gamma, beta, centre, variance = (cast(values, x.dtype) for values in statistics)
    y = npx.batch_norm(channels, gamma, beta, centre, variance, eps=epsilon, use_global_stats=True)
    return y.reshape(x.shape)


def normalise(x: Tensor, scale: Tensor, bias: Tensor, axis: int, epsilon: float) -> Tensor:
    """Over the axes from `axis` on. `scale` and `bias` may be None, or broadcast in any way."""
    inner = x.shape[axis:]
    check_size(inner)
    size = math.prod(inner)

    def row(values: Tensor, default: int) -> Tensor:
        """None if the values differ from one row of `x` to another."""
        if values is None:
            return numpy.full(size, default, x.dtype)
        outer = max(values.ndim - len(inner), 0)
        if values.ndim > x.ndim or math.prod(values.shape[:outer]) != 1:
            return None
        values = cast(values, x.dtype).reshape(values.shape[outer:])
        return numpy.broadcast_to(values, inner).reshape(size)

    shapes = [values.shape for values in (scale, bias) if values is not None]
    check_size(whole := numpy.broadcast_shapes(x.shape, *shapes), x, scale, bias)
    gamma, beta = (row(scale, 1), row(bias, 0)) if whole == x.shape else (None, None)
    if gamma is None or beta is None:
        y = normalise(x, None, None, axis, epsilon)
        y = y if scale is None else y * scale
        return y if bias is None else y + bias
    rows = x.reshape((*x.shape[:axis], size))
    return npx.layer_norm(rows, gamma, beta, eps=epsilon).reshape(x.shape)


@operator("LayerNormalization", widens=True)
def _layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: _StashType,
    outputs: int,
) -> Tensor:
    y = normalise(x, scale, bias, axis := axis_of(axis, x.ndim), epsilon)
    if outputs == 1:
        return y
    centre = mean(x, axes := tuple(range(axis, x.ndim)))
    factor = 1 / numpy.sqrt(mean(numpy.square(x - centre), axes) + epsilon)
    dtype = numpy.float32 if stash_type == 1 else numpy.float64
    return y, cast(centre, dtype), cast(factor, dtype)


@operator("InstanceNormalization", widens=True)
def _instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    shape = (x.shape[1],) + (1,) * (x.ndim - 2)
    return normalise(x, scale.reshape(shape), bias.reshape(shape), 2, epsilon)


@operator("GroupNormalization", widens=True)
def _group_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    epsilon: float,
    num_groups: int,
    stash_type: _StashType = 1,
    opset: int,
) -> Tensor:
    groups = x.reshape(len(x), num_groups, x.shape[1] // num_groups, math.prod(x.shape[2:]))
    shape = (num_groups, groups.shape[2] if opset >= 21 else 1, 1)
    return normalise(groups, scale.reshape(shape), bias.reshape(shape), 2, epsilon).reshape(x.shape)


@operator("RMSNormalization", widens=True)
def _rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int, epsilon: float, stash_type: _StashType
) -> Tensor:
    squares = mean(x * x, tuple(range(axis_of(axis, x.ndim), x.ndim)))
    check_size(numpy.broadcast_shapes(x.shape, scale.shape), x, scale)
    return x / numpy.sqrt(squares + epsilon) * scale


@operator("LpNormalization", widens=True)
def _lp_normalization(x: Tensor, *, axis: int, p: Literal[1, 2]) -> Tensor:
    norm = (l1_norm if p == 1 else l2_norm)(x, (axis_of(axis, x.ndim),))
    return x / numpy.where(norm == 0, norm.dtype.type(1), norm)
