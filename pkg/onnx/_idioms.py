"""Finds functions that exporters spell out as several nodes, and records them as one step.

The steps already recorded for those nodes are then dead, unless something else reads them.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy

from pkg import npx
from pkg._recording import step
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

_COMMUTATIVE = ("Add", "Mul", "Equal")
_OPERANDS = ("min", "max", "alpha", "beta")  # attributes that a pattern lists after the inputs


def _matches(pattern: Pattern, x: Tensor, found: Found) -> Iterator[Found]:
    if isinstance(pattern, str):
        if found.get(pattern, x) is x:
            yield found | {pattern: x}
    elif isinstance(pattern, float):
        is_number = isinstance(x, numpy.ndarray) and x.size == 1
        if is_number and math.isclose(x.item(), pattern, rel_tol=5e-7):
            yield found
    elif isinstance(pattern, list):
        for choice in pattern:
            yield from _matches(choice, x, found)
    elif (made := origin(x)) and made.op_type == pattern[0].partition(":")[0]:
        given = (made.attributes.get(name) for name in _OPERANDS)
        inputs = [*made.inputs, *(numpy.array(value) for value in given if value is not None)]
        name = pattern[0].partition(":")[2]
        if len(inputs) >= len(pattern) - 1 and found.get(name, x) is x:
            for order in (inputs, inputs[::-1]) if made.op_type in _COMMUTATIVE else (inputs,):
                yield from _all_match(pattern[1:], order, found | {name: x} if name else found)


def _all_match(patterns: Sequence[Pattern], values: list[Tensor], found: Found) -> Iterator[Found]:
    if not patterns:
        yield found
        return
    for more in _matches(patterns[0], values[0], found):
        yield from _all_match(patterns[1:], values[1:], more)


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


def _scaled_gate(gate: Pattern, divisor: float) -> Pattern:
    """x * gate / divisor, in any order."""

    def scaled(pattern: Pattern) -> Pattern:
        return [("Div", pattern, divisor), ("Mul", pattern, 1 / divisor)]

    return [scaled(("Mul", "x", gate)), ("Mul", scaled("x"), gate), ("Mul", "x", scaled(gate))]


_ERF = ("Erf", [("Div", "x", math.sqrt(2)), ("Mul", "x", math.sqrt(0.5))])
_CUBE = [
    ("Mul", 0.044715, [("Pow", "x", 3.0), ("Mul", "x", ("Mul", "x", "x"))]),
    ("Mul", "x", ("Mul", "x", ("Mul", "x", 0.044715))),
]
_TANH = ("Tanh", ("Mul", math.sqrt(2 / math.pi), ("Add", "x", _CUBE)))
_HARD_SWISH = [
    _scaled_gate(("Clip", ("Add", "x", 3.0), 0.0, 6.0), 6.0),
    ("Mul", "x", ("HardSigmoid", "x", 1 / 6, 0.5)),
]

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
    (_scaled_gate(("Add", 1.0, _ERF), 2.0), lambda x: npx.leaky_relu(x, act_type="gelu")),
    (_scaled_gate(("Add", 1.0, _TANH), 2.0), lambda x: step("_gelu_tanh", x)),
    (_HARD_SWISH, lambda x: step("_hard_swish", x)),
    (("Mul", "x", ("Sigmoid", "x")), lambda x: step("_silu", x)),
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
