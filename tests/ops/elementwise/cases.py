"""NumPy's own functions are the reference."""

import math

import numpy

from tests.ops.activation.cases import sigmoid
from tests.ops.case import nameless, values

ONE_INPUT = """negative absolute sign square sqrt cbrt reciprocal exp exp2 expm1 log log2 log10
log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh erf floor ceil rint
trunc isnan isinf isfinite signbit logical_not invert silu hard_swish gelu_tanh"""
TWO_INPUTS = """add subtract multiply divide floor_divide remainder fmod power maximum minimum fmax
fmin arctan2 hypot copysign logaddexp equal not_equal less less_equal greater greater_equal
logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor left_shift right_shift"""
INPUTS = {
    **dict.fromkeys(ONE_INPUT.split(), ("x",)),
    **dict.fromkeys(TWO_INPUTS.split(), ("x1", "x2")),
    "where": ("condition", "x", "y"),
}
# Their last bits depend on whether multiplying and adding are fused.
ROUNDED = """cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh
tanh arcsinh arccosh arctanh erf power arctan2 hypot logaddexp silu hard_swish gelu_tanh"""


NOT_IN_NUMPY = {
    "erf": numpy.vectorize(math.erf, otypes=[float]),
    "silu": lambda x: x * sigmoid(x),
    "hard_swish": lambda x: x * numpy.clip((x + 3) / 6, 0, 1),
    "gelu_tanh": lambda x: x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
}


def reciprocal(x):
    """NumPy leaves it to the processor what the reciprocal of an integer 0 is."""
    result = numpy.reciprocal(x)
    return result if "float" in x.dtype.name else numpy.where(x == 0, x, result)


def in_numpy(name):
    if name in NOT_IN_NUMPY:
        return lambda x: NOT_IN_NUMPY[name](x.astype(float)).astype(numpy.sqrt(x).dtype)
    return reciprocal if name == "reciprocal" else getattr(numpy, name)


def refused_by(name):
    if name == "invert" or "bitwise" in name or "shift" in name:
        return ("float16", "float32", "float64", "bfloat16")
    return ("bool",) if name in ("negative", "sign", "subtract") else ()


def case_of(name):
    def make(shape, dtype):
        return {key: values(shape, dtype, seed) for seed, key in enumerate(INPUTS[name])}

    def draw(rng, dtype):
        shape = rng.shape()
        return {key: rng.values(rng.broadcast_shape(shape), dtype) for key in INPUTS[name]}

    # One of each kind of loop has the tests that are about broadcasting and the GPU's layouts.
    stands_for_others = name in ("subtract", "less", "logical_xor", "remainder", "power", "where")
    return nameless(
        f"_{name}",
        make,
        lambda **arrays: in_numpy(name)(*arrays.values()),
        draw=draw if stands_for_others else None,
        large=(101, 503),
        exact=name not in ROUNDED.split(),
        refused=refused_by(name),
        slow_on_gpu=not stands_for_others,
    )


CASES = [case_of(name) for name in INPUTS]
