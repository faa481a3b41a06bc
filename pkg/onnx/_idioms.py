"""Finds functions that exporters spell out as several nodes, and records them as one step.

The steps already recorded for those nodes are then dead, unless something else reads them.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy

from pkg import npx
from pkg.onnx._operators.indexing import hot_indices, take
from pkg.onnx._operators.normalisation import normalise
from pkg.onnx._values import Tensor, cast, is_float, is_known, origin, widened

# A pattern is one of:
#   "name"                       any value, but the same one wherever the name appears
#   0.5                          a constant with that one element
#   ("Op", patterns...)          a node's result, by its first inputs; "Op:name" also names it
#   [patterns...]                any of these
Pattern = Any
Found = dict[str, Tensor]


def _matches(pattern: Pattern, x: Tensor, found: Found) -> Iterator[Found]:
    if isinstance(pattern, str):
        if found.get(pattern, x) is x:
            yield found | {pattern: x}
    elif isinstance(pattern, float):
        if is_known(x) and x.size == 1 and math.isclose(x.item(), pattern, rel_tol=2e-7):
            yield found
    elif isinstance(pattern, list):
        for choice in pattern:
            yield from _matches(choice, x, found)
    elif made := origin(x):
        op_type, _, name = pattern[0].partition(":")
        if made.op_type == op_type:
            patterns, named = (*pattern[1:], *filter(None, [name])), [x] if name else []
            inputs = made.inputs[: len(pattern) - 1]
            for order in (inputs, inputs[::-1]) if op_type in _COMMUTATIVE else (inputs,):
                yield from _all_match(patterns, [*order, *named], found)


def _all_match(patterns: Sequence[Pattern], values: list[Tensor], found: Found) -> Iterator[Found]:
    if not patterns:
        yield found
        return
    for more in _matches(patterns[0], values[0], found):
        yield from _all_match(patterns[1:], values[1:], more)


_COMMUTATIVE = ("Add", "Mul", "Equal")

_CENTRED = ("Sub", "x", ("ReduceMean:mean", "x"))
_VARIANCE = ("ReduceMean:variance", [("Pow", _CENTRED, 2.0), ("Mul", _CENTRED, _CENTRED)])
_NORMALISED = ("Div", _CENTRED, ("Sqrt", ("Add", _VARIANCE, "eps")))
_SCALED = ("Mul", _NORMALISED, "scale")
_LAYER_NORM = [("Add", _SCALED, "bias"), _SCALED, _NORMALISED]


def _layer_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    eps: Tensor,
    scale: Tensor = None,
    bias: Tensor = None,
) -> Tensor:
    if not (is_known(eps, scale, bias) and eps.size == 1 and eps.item() >= 0):
        return None
    for axis in range(x.ndim):
        if mean.shape == variance.shape == x.shape[:axis] + (1,) * (x.ndim - axis):
            return normalise(widened(x), scale, bias, axis, eps.item())
    return None


_ERF = ("Add", 1.0, ("Erf", [("Div", "x", math.sqrt(2)), ("Mul", "x", math.sqrt(0.5))]))
_GELU = [
    ("Mul", ("Mul", "x", _ERF), 0.5),
    ("Mul", ("Mul", "x", 0.5), _ERF),
    ("Mul", ("Mul", _ERF, 0.5), "x"),
]


def _gelu(x: Tensor) -> Tensor:
    return npx.leaky_relu(x, act_type="gelu")


_SHIFTED = ("Sub", "x", ("ReduceMax:top", "x"))
_TOTAL = ("ReduceSum:total", ("Exp", _SHIFTED))


def _softmax(npx_name: str, x: Tensor, top: Tensor, total: Tensor) -> Tensor:
    for axis in reversed(range(x.ndim)):
        if top.shape == total.shape == (*x.shape[:axis], 1, *x.shape[axis + 1 :]):
            return getattr(npx, npx_name)(x, axis=axis)
    return None


def _rows(table: Tensor, indices: Tensor) -> Tensor:
    """A product with one-hot rows. A zero times infinity or NaN in the table would not be zero."""
    if not is_known(table) or table.ndim != 2 or not numpy.isfinite(table).all():
        return None
    count = len(table)
    table = numpy.concatenate([table, numpy.zeros((1, table.shape[1]), table.dtype)])
    return take(table, numpy.where((indices >= 0) & (indices < count), indices, count), 0)


def _lookup_by_one_hot(
    hot: Tensor, indices: Tensor, depth: Tensor, values: Tensor, table: Tensor
) -> Tensor:
    made = origin(hot)
    is_last = made and made.attributes["axis"] in (-1, hot.ndim - 1)
    if not (is_last and is_known(values) and values.tolist() == [0, 1]):
        return None
    return _rows(table, hot_indices(indices, hot.shape[-1]))


def _lookup_by_equal(indices: Tensor, classes: Tensor, table: Tensor) -> Tensor:
    if is_known(indices) or not is_known(classes) or is_float(indices):
        return None
    counts = numpy.arange(classes.size)
    if indices.shape[-1:] != (1,) or not numpy.array_equal(classes.ravel(), counts):
        return None
    if classes.ndim > indices.ndim or classes.shape[-1:] != counts.shape:
        return None
    return _rows(table, cast(indices[..., 0], numpy.int64))


_ONE_HOT = ("OneHot:hot", "indices", "depth", "values")

_IDIOMS: list[tuple[Pattern, Callable[..., Tensor]]] = [
    (_LAYER_NORM, _layer_norm),
    (_GELU, _gelu),
    (("Div", ("Exp", _SHIFTED), _TOTAL), functools.partial(_softmax, "softmax")),
    (("Sub", _SHIFTED, ("Log", _TOTAL)), functools.partial(_softmax, "log_softmax")),
    (("MatMul", [_ONE_HOT, ("Cast", _ONE_HOT)], "table"), _lookup_by_one_hot),
    (("MatMul", ("Cast", ("Equal", "indices", "classes")), "table"), _lookup_by_equal),
]


def simplify(x: Tensor) -> Tensor:
    """The same value as `x`, by fewer steps if it ends an idiom."""
    if x.size and is_float(x):
        for pattern, build in _IDIOMS:
            for found in _matches(pattern, x, {}):
                better = build(**found)
                if better is not None and better.shape == x.shape:
                    return cast(better, x.dtype)
    return x
