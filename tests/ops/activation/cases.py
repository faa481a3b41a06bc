import math

import numpy

from tests.ops.case import LAYER, Case, float_dtype, layer_dtype, values


def softrelu(x):
    return numpy.logaddexp(0, x)


def sigmoid(x):
    return numpy.exp(-softrelu(-x))


def elu(x, slope):
    return numpy.where(x > 0, x, slope * numpy.expm1(numpy.minimum(x, 0)))


def normal_cdf(x):
    erfc = numpy.frompyfunc(math.erfc, 1, 1)
    return numpy.asarray(erfc(-x / math.sqrt(2)), float) / 2


ACTIVATIONS = {
    "relu": lambda x: numpy.maximum(x, 0),
    "sigmoid": sigmoid,
    "log_sigmoid": lambda x: -softrelu(-x),
    "tanh": numpy.tanh,
    "softrelu": softrelu,
    "softsign": lambda x: x / (1 + abs(x)),
    "mish": lambda x: x * numpy.tanh(softrelu(x)),
}
LEAKY = {
    "leaky": lambda x, slope: numpy.where(x > 0, x, slope * x),
    "elu": elu,
    "selu": lambda x, slope: 1.0507009873554805 * elu(x, 1.6732632423543772),
    "gelu": lambda x, slope: x * normal_cdf(x),
}


def activation(data, act_type="relu"):
    return ACTIVATIONS[act_type](data.astype(float))


def leaky_relu(data, gamma=None, act_type="leaky", slope=0.25):
    if act_type != "prelu":
        return LEAKY[act_type](data.astype(float), slope)
    if 0 < gamma.ndim < data.ndim:
        gamma = gamma.reshape(gamma.shape + (1,) * (data.ndim - 1 - gamma.ndim))
    return LEAKY["leaky"](data.astype(float), gamma.astype(float))


def plain(**options):
    return lambda shape, dtype: {"data": values(shape, dtype), **options}


def prelu(shape, dtype):
    return plain(act_type="prelu")(shape, dtype) | {"gamma": values(shape[1:], dtype, 1)}


def draw_activation(rng, dtype):
    return {"data": rng.values(rng.shape(), dtype), "act_type": rng.pick(*ACTIVATIONS)}


def draw_leaky(rng, dtype):
    data = rng.values(shape := rng.shape(), dtype)
    if rng.one_in(2):
        return {"data": data, "act_type": rng.pick(*LEAKY), "slope": rng.pick(0, 0.1, 3, -1)}
    of_its_rank = tuple(rng.pick(1, size) for size in shape)
    gamma = rng.values(rng.pick(shape[1:2], shape[1:2], shape[1:3], (), of_its_rank), dtype)
    return {"data": data, "gamma": gamma, "act_type": "prelu"}


def leaky_dtype(keywords):
    return (layer_dtype("data", "gamma") if "gamma" in keywords else float_dtype)(keywords)


FIELDS = LAYER | {"takes_0d": True, "large": (101, 503)}
LEAKY_FIELDS = FIELDS | {"result_dtype": leaky_dtype}
CASES = [
    Case("relu", plain(), activation, slow_on_gpu=True, **FIELDS | {"exact": True}),
    Case("sigmoid", plain(), lambda data: activation(data, "sigmoid"), slow_on_gpu=True, **FIELDS),
    Case("activation", plain(act_type="mish"), activation, draw=draw_activation, **FIELDS),
    Case("leaky_relu", plain(act_type="gelu"), leaky_relu, draw=draw_leaky, **LEAKY_FIELDS),
    Case("leaky_relu", prelu, leaky_relu, "prelu", **LEAKY_FIELDS),
]
