"""Reductions, and the search for the largest."""

import math
from collections.abc import Callable
from typing import Any

import numpy

from pkg import npx
from pkg._recording.operands import axis_of
from pkg.onnx._operators.pieces import cut
from pkg.onnx._operators.table import operator
from pkg.onnx._values import Tensor, cast, check_size, is_float, listed_axes, number

_Axes = tuple[int, ...]
_Reduce = Callable[[Tensor, _Axes], Tensor]  # it keeps the axes


def _extreme(dtype: numpy.dtype[Any], *, highest: bool) -> Any:
    if dtype.kind in "iu":
        return numpy.iinfo(dtype).max if highest else numpy.iinfo(dtype).min
    return highest if dtype.kind == "b" else math.inf if highest else -math.inf


def _folding(function: Callable[..., Tensor], of_nothing: Callable[[Any], Any]) -> _Reduce:
    def reduce(x: Tensor, axes: _Axes) -> Tensor:
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
        if shape == x.shape:
            return x
        if x.size:
            return function(x, axis=axes, keepdims=True)
        check_size(shape)
        return numpy.full(shape, of_nothing(x.dtype), x.dtype)

    return reduce


_sum = _folding(numpy.sum, lambda dtype: 0)
_max = _folding(numpy.max, lambda dtype: _extreme(dtype, highest=False))
mean = _folding(numpy.mean, lambda dtype: math.nan if dtype.kind == "f" else 0)


def _real(x: Tensor) -> Tensor:
    return x if is_float(x) else cast(x, numpy.float64)


def _log_sum_exp(x: Tensor, axes: _Axes) -> Tensor:
    top = _max(x := _real(x), axes)
    top = numpy.where(numpy.isfinite(top), top, top.dtype.type(0))
    return numpy.log(_sum(numpy.exp(x - top), axes)) + top


def l1_norm(x: Tensor, axes: _Axes) -> Tensor:
    return _sum(numpy.absolute(x), axes)


def l2_norm(x: Tensor, axes: _Axes) -> Tensor:
    return numpy.sqrt(_sum(numpy.square(_real(x)), axes))


def _declare(name: str, reduce: _Reduce) -> None:
    @operator(name, widens=True)
    def run(
        x: Tensor, axes: Tensor = None, *, keepdims: int, noop_with_empty_axes: int = 0
    ) -> Tensor:
        every = () if noop_with_empty_axes else range(x.ndim)
        chosen = tuple(listed_axes(axes, x.ndim) or every)
        result = reduce(x, chosen)
        return result if keepdims or not chosen else numpy.squeeze(result, chosen)


_declare("ReduceL1", l1_norm)
_declare("ReduceL2", l2_norm)
_declare("ReduceLogSum", lambda x, axes: numpy.log(_sum(_real(x), axes)))
_declare("ReduceLogSumExp", _log_sum_exp)
_declare("ReduceMax", _max)
_declare("ReduceMean", mean)
_declare("ReduceMin", _folding(numpy.min, lambda dtype: _extreme(dtype, highest=True)))
_declare("ReduceProd", _folding(numpy.prod, lambda dtype: 1))
_declare("ReduceSum", _sum)
_declare("ReduceSumSquare", lambda x, axes: _sum(x * x, axes))

operator("GlobalAveragePool", widens=True)(lambda x: mean(x, tuple(range(2, x.ndim))))
operator("GlobalMaxPool", widens=True)(lambda x: _max(x, tuple(range(2, x.ndim))))


def _declare_search(name: str, search: Callable[..., Tensor]) -> None:
    @operator(name, widens=True)
    def run(x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
        axis = axis_of(axis, x.ndim)
        if select_last_index:
            return x.shape[axis] - 1 - run(numpy.flip(x, axis), axis=axis, keepdims=keepdims)
        return search(x, axis=axis, keepdims=bool(keepdims))


_declare_search("ArgMax", numpy.argmax)
_declare_search("ArgMin", numpy.argmin)


@operator("TopK", widens=True)
def _top_k(x: Tensor, k: Tensor, *, axis: int, largest: int = 1, sorted: int = 1) -> Tensor:
    """The results are always sorted, which `sorted=0` allows."""
    count, axis = number(k), axis_of(axis, x.ndim)
    if not 0 <= count <= x.shape[axis]:
        raise ValueError(f"k is {count} for an axis of {x.shape[axis]}")
    if count == 0:
        values = cut(x, axis, range(0))
        return values, numpy.zeros(values.shape, numpy.int64)
    return npx.topk(x, axis=axis, k=count, ret_typ="both", is_ascend=not largest, dtype="int64")
