"""Arithmetic, logic, casts and activations."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy

from pkg import npx
from pkg._recording import step
from pkg.onnx._operators.table import operator
from pkg.onnx._values import Tensor, cast, is_float, is_known, number

elementwise = functools.partial(operator, widens=True, broadcasts=True)

_PLAIN: dict[str, Callable[..., Tensor]] = {
    "Abs": numpy.absolute,
    "Acos": numpy.arccos,
    "Acosh": numpy.arccosh,
    "Add": numpy.add,
    "And": numpy.logical_and,
    "Asin": numpy.arcsin,
    "Asinh": numpy.arcsinh,
    "Atan": numpy.arctan,
    "Atanh": numpy.arctanh,
    "BitwiseAnd": numpy.bitwise_and,
    "BitwiseNot": numpy.invert,
    "BitwiseOr": numpy.bitwise_or,
    "BitwiseXor": numpy.bitwise_xor,
    "Ceil": numpy.ceil,
    "Cos": numpy.cos,
    "Cosh": numpy.cosh,
    "Equal": numpy.equal,
    "Erf": lambda x: step("_erf", x),
    "Exp": numpy.exp,
    "Expm1": numpy.expm1,
    "Floor": numpy.floor,
    "Greater": numpy.greater,
    "GreaterOrEqual": numpy.greater_equal,
    "HardSwish": lambda x: step("_hard_swish", x),
    "IsNaN": numpy.isnan,
    "Less": numpy.less,
    "LessOrEqual": numpy.less_equal,
    "Log": numpy.log,
    "Log1p": numpy.log1p,
    "Max": lambda *xs: functools.reduce(numpy.maximum, xs),
    "Mean": lambda *xs: functools.reduce(numpy.add, xs) / len(xs),
    "Min": lambda *xs: functools.reduce(numpy.minimum, xs),
    "Mish": lambda x: npx.activation(x, act_type="mish"),
    "Mul": numpy.multiply,
    "Neg": numpy.negative,
    "Not": numpy.logical_not,
    "Or": numpy.logical_or,
    "Reciprocal": numpy.reciprocal,
    "Relu": lambda x: npx.relu(x) if is_float(x) else numpy.maximum(x, 0),
    "Round": numpy.rint,
    "Sigmoid": lambda x: npx.sigmoid(x),
    "Sign": numpy.sign,
    "Sin": numpy.sin,
    "Sinh": numpy.sinh,
    "Softplus": lambda x: npx.activation(x, act_type="softrelu"),
    "Softsign": lambda x: npx.activation(x, act_type="softsign"),
    "Sqrt": numpy.sqrt,
    "Sub": numpy.subtract,
    "Sum": lambda *xs: functools.reduce(numpy.add, xs),
    "Tan": numpy.tan,
    "Tanh": numpy.tanh,
    "Where": numpy.where,
    "Xor": numpy.logical_xor,
}
for _name, _function in _PLAIN.items():
    elementwise(_name)(_function)


@elementwise("Div")
def _div(a: Tensor, b: Tensor) -> Tensor:
    """Integers round toward zero."""
    return a / b if is_float(a) else (a - numpy.fmod(a, b)) // b


@elementwise("Mod")
def _mod(a: Tensor, b: Tensor, *, fmod: Literal[0, 1]) -> Tensor:
    return numpy.fmod(a, b) if fmod else numpy.remainder(a, b)


@elementwise("Pow")
def _pow(x: Tensor, y: Tensor) -> Tensor:
    if is_known(y) and y.size == 1 and y.ndim <= x.ndim and y.item() in (1, 2, 3):
        return functools.reduce(numpy.multiply, [x] * int(y.item()))
    if is_float(x):
        return numpy.power(x, cast(y, x.dtype))
    if is_float(y):
        return numpy.power(cast(x, numpy.float64), y)
    # A negative power rounds toward zero, and so leaves only 1 and -1.
    power = numpy.power(x, cast(numpy.absolute(y), x.dtype))
    return numpy.where((y < 0) & (numpy.absolute(x) != 1), x.dtype.type(0), power)


@elementwise("IsInf")
def _is_inf(x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    return numpy.isinf(x) & numpy.where(x < 0, bool(detect_negative), bool(detect_positive))


@elementwise("Clip")
def _clip(x: Tensor, min: Tensor = None, max: Tensor = None) -> Tensor:
    x = x if min is None else numpy.maximum(x, min)
    return x if max is None else numpy.minimum(x, max)


@operator("Cast")
def _cast(x: Tensor, *, to: Any, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """The other attributes concern only 8-bit floats."""
    return cast(x, to)


@operator("CastLike")
def _cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return cast(x, like.dtype)


_RANDOM = "training_mode is not supported: it drops values at random"


def _refuse_training(node: Any, constants: Mapping[str, Tensor]) -> str | None:
    _, ratio, training = (*node.inputs, "", "")[:3]
    if not training or constants.get(training) is None or not constants[training].any():
        return None
    return _RANDOM if not ratio or numpy.any(constants.get(ratio)) else None


@operator("Dropout", refusal=_refuse_training)
def _dropout(
    x: Tensor, ratio: Tensor = None, training_mode: Tensor = None, *, seed: int = 0, outputs: int
) -> Tensor:
    if training_mode is not None and number(training_mode) and (ratio is None or number(ratio)):
        raise ValueError(_RANDOM)
    return (x, numpy.broadcast_to(True, x.shape)) if outputs > 1 else x


@elementwise("LeakyRelu")
def _leaky_relu(x: Tensor, *, alpha: float) -> Tensor:
    return npx.leaky_relu(x, act_type="leaky", slope=alpha)


@elementwise("PRelu")
def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    if not is_float(x) or slope.ndim > x.ndim:
        return numpy.where(x < 0, x * slope, x)
    if is_known(slope) and slope.size == 1 and numpy.isfinite(slope).all():
        return _leaky_relu(x, alpha=slope.item())
    slope = slope.reshape((1,) * (x.ndim - slope.ndim) + slope.shape)
    return npx.leaky_relu(x, slope, act_type="prelu")


@elementwise("Elu")
def _elu(x: Tensor, *, alpha: float) -> Tensor:
    return npx.leaky_relu(x, act_type="elu", slope=alpha)


@elementwise("Selu")
def _selu(x: Tensor, *, alpha: float, gamma: float) -> Tensor:
    return gamma * _elu(x, alpha=alpha)


@elementwise("Celu")
def _celu(x: Tensor, *, alpha: float) -> Tensor:
    return numpy.where(x > 0, x, alpha * numpy.expm1(x / alpha))


@elementwise("ThresholdedRelu")
def _thresholded_relu(x: Tensor, *, alpha: float) -> Tensor:
    return numpy.where(x > alpha, x, x.dtype.type(0))


@elementwise("HardSigmoid")
def _hard_sigmoid(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return _clip(alpha * x + beta, 0, 1)


@elementwise("Swish")
def _swish(x: Tensor, *, alpha: float) -> Tensor:
    return step("_silu", x) if alpha == 1 else x * npx.sigmoid(alpha * x)


@elementwise("Gelu")
def _gelu(x: Tensor, *, approximate: Literal["none", "tanh"]) -> Tensor:
    if approximate == "none":
        return npx.leaky_relu(x, act_type="gelu")
    return step("_gelu_tanh", x)
