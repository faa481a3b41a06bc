"""Reductions and running totals, as functions and as the methods of ufuncs."""

import functools
import math
from typing import Any

import numpy

from pkg._library.dtypes import to_dtype
from pkg._recording import tensors
from pkg._recording.creation import full_like
from pkg._recording.elementwise import call_ufunc, copyto
from pkg._recording.elementwise import where as choose
from pkg._recording.errors import refusal
from pkg._recording.graph import DType, emit
from pkg._recording.operands import as_array, as_tensor, axes_of, axis_of, graph_of, read, result
from pkg._recording.placeholder import LOWERINGS, Placeholder, lowers

# The operator for each ufunc's `reduce`.
_REDUCERS: dict[numpy.ufunc, str] = {
    numpy.add: "_sum",
    numpy.multiply: "_prod",
    numpy.maximum: "_max",
    numpy.minimum: "_min",
    numpy.logical_or: "_max",
    numpy.logical_and: "_min",
}


@functools.lru_cache(maxsize=256)
def _dtype_of(function: Any, given: DType, wanted: Any) -> DType:
    """That of `function(array, dtype=wanted)`."""
    dtype: DType = function(numpy.ones(1, given), dtype=wanted).dtype
    return dtype


def _wanted(dtype: Any) -> Any:
    return None if dtype is None else to_dtype(dtype).type


def _reduce(
    ufunc: numpy.ufunc,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if type(a := as_array(a)) is not Placeholder:
        if type(where) is not Placeholder:  # NumPy came here for `out`
            given = {} if initial is None else {"initial": initial}
            return ufunc.reduce(a, axis, dtype, keepdims=keepdims, where=where, **given)
        a = Placeholder(as_tensor(graph_of([where]), a))
    name, total_type = _REDUCERS[ufunc], _dtype_of(ufunc.reduce, a.dtype, _wanted(dtype))
    axes = [] if not a.ndim and axis in (0, -1) else axes_of(axis, a.ndim)
    start = ufunc.identity if initial is None else initial
    is_empty = not all(a.shape[i] for i in axes)
    if start is None and (is_empty or where is not True):
        raise ValueError(f"{ufunc.__name__} of no elements, or with where=, needs initial=")
    if dtype is not None or name in ("_max", "_min"):
        a = a.astype(total_type)
    if where is not True:
        neutral = as_array(start if ufunc.identity is None else ufunc.identity).astype(a.dtype)
        a = choose(numpy.broadcast_to(where, a.shape), a, neutral)
    if is_empty:
        shape = [1 if i in axes else n for i, n in enumerate(a.shape) if keepdims or i not in axes]
        return result(read(full_like(a, start, total_type, shape=shape)))
    options = {"dtype": total_type.name} if name in ("_sum", "_prod") else {}
    total = result(emit(name, read(a), axis=axes, keepdims=bool(keepdims), **options))
    return total if initial is None else ufunc(total, as_array(initial).astype(total_type))


def _without_dtype(ufunc: numpy.ufunc) -> Any:
    return lambda a, axis=None, **options: _reduce(ufunc, a, axis, **options)


LOWERINGS[numpy.sum] = functools.partial(_reduce, numpy.add)
LOWERINGS[numpy.prod] = functools.partial(_reduce, numpy.multiply)
lowers(numpy.max, numpy.amax)(_without_dtype(numpy.maximum))
lowers(numpy.min, numpy.amin)(_without_dtype(numpy.minimum))
lowers(numpy.any)(_without_dtype(numpy.logical_or))
lowers(numpy.all)(_without_dtype(numpy.logical_and))


def _accumulate(ufunc: numpy.ufunc, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    """In as many passes as the length has bits."""
    a = a.astype(_dtype_of(ufunc.accumulate, a.dtype, _wanted(dtype)))
    if axis is None or not a.ndim:
        a, axis = a.ravel(), 0
    a, reach = numpy.swapaxes(a, 0, axis), 1
    while reach < len(a):
        a = numpy.concatenate([a[:reach], ufunc(a[:-reach], a[reach:])])
        reach *= 2
    return numpy.swapaxes(a, 0, axis)


LOWERINGS[numpy.cumsum] = functools.partial(_accumulate, numpy.add)
LOWERINGS[numpy.cumprod] = functools.partial(_accumulate, numpy.multiply)


@lowers(numpy.ufunc.reduce)
def _call_method(ufunc: numpy.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    if method == "outer" and not ufunc.signature:
        a, b = map(as_array, inputs)
        return call_ufunc(ufunc, "__call__", (a.reshape(a.shape + (1,) * b.ndim), b), options)
    if method not in ("reduce", "accumulate") or ufunc not in _REDUCERS:
        raise refusal(f"{ufunc.__name__}.{method} cannot be recorded")
    options = {"axis": 0, **options}
    out = options.pop("out", [None])[0]
    total = (_reduce if method == "reduce" else _accumulate)(ufunc, *inputs, **options)
    if out is None:
        return total
    if (out.shape, out.dtype) != (total.shape, total.dtype):
        raise refusal(f"out must be {total.dtype} of shape {total.shape}")
    copyto(out, total)
    return out


@lowers(numpy.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    wanted, axes = _dtype_of(numpy.mean, a.dtype, _wanted(dtype)), axes_of(axis, a.ndim)
    if wanted.kind in "biu":
        total = numpy.sum(a, tuple(axes), wanted, keepdims=keepdims)
        return (total / math.prod(a.shape[i] for i in axes)).astype(wanted)
    return result(emit("_mean", read(a), axis=axes, keepdims=bool(keepdims), dtype=wanted.name))


@lowers(numpy.var)
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    correction: Any = 0,
) -> Any:
    squares = numpy.square(a - mean(a, axis, dtype, keepdims=True))
    if not (ddof := ddof or correction):
        return mean(squares, axis, dtype, keepdims=keepdims)
    count = math.prod(a.shape[i] for i in axes_of(axis, a.ndim))
    total = numpy.sum(squares, axis, dtype, keepdims=keepdims)
    return (total / float(max(count - ddof, 0))).astype(total.dtype)


@lowers(numpy.std)
def std(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    variance = numpy.var(a, axis, dtype, **options)
    return numpy.sqrt(variance).astype(variance.dtype)


def _position(name: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if axis is None or not a.ndim:
        found = emit(name, tensors.reshaped(read(a), [a.size]), axis=0)
        return result(tensors.reshaped(found, [1] * a.ndim if keepdims else []))
    return result(emit(name, read(a), axis=axis_of(axis, a.ndim), keepdims=bool(keepdims)))


LOWERINGS[numpy.argmax] = functools.partial(_position, "_argmax")
LOWERINGS[numpy.argmin] = functools.partial(_position, "_argmin")


@lowers(numpy.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return numpy.mean(a, axis, keepdims=keepdims)
    a, weights = as_array(a), as_array(weights)
    if weights.shape != a.shape:
        if axis is None or numpy.ndim(axis) or weights.shape != (a.shape[axis],):
            raise refusal("numpy.average is recorded with weights like the array or like one axis")
        weights = weights.reshape(-1, *[1] * (a.ndim - 1 - axis_of(axis, a.ndim)))
    dtype = numpy.result_type(a.dtype, weights.dtype, float if a.dtype.kind in "biu" else bool)
    weights = numpy.broadcast_to(weights.astype(dtype), a.shape)
    return (a * weights).sum(axis, keepdims=keepdims) / weights.sum(axis, keepdims=keepdims)


@lowers(numpy.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@lowers(numpy.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return a.astype(bool).sum(axis, keepdims=keepdims)


@lowers(numpy.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = x.astype(float) if x.dtype.kind in "biu" else x
    axes = tuple(axes_of(axis, x.ndim))
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return numpy.sqrt(numpy.square(x).sum(axes, keepdims=keepdims))
    if len(axes) != 1 or isinstance(ord, str):
        raise refusal(f"numpy.linalg.norm cannot be recorded with ord={ord!r} over these axes")
    if abs(ord) == math.inf:
        return (numpy.max if ord > 0 else numpy.min)(abs(x), axes, keepdims=keepdims)
    if not ord:
        return (x != 0).sum(axes, x.dtype, keepdims=keepdims)
    return (abs(x) ** float(ord)).sum(axes, keepdims=keepdims) ** (1 / float(ord))


@lowers(numpy.diff)
def diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    before = (slice(None),) * axis_of(axis, a.ndim)
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    for _ in range(n):
        subtract = numpy.not_equal if a.dtype == bool else numpy.subtract
        a = subtract(a[(*before, slice(1, None))], a[(*before, slice(-1))])
    return a
