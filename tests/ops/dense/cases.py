import math

import numpy

from tests.ops.case import LAYER, Case, layer_dtype, nameless, values


def make(shape, dtype):
    units = shape[1] + 2
    weight, bias = values((units, shape[1]), dtype, 1), values(units, dtype, 2)
    return {"x": values(shape, dtype), "weight": weight, "bias": bias}


def draw(rng, dtype):
    side = 1.5 * math.sqrt(rng.room)
    features, units, flatten = rng.size(side), rng.size(side), rng.one_in(2)
    # Few enough products for a sanitized kernel to take a moment.
    rows = rng.size(rng.pick(4, min(side, 2**23 / (features * units))))
    x = rng.values((rows, features, 1) if flatten else (1, rows, features), dtype)
    bias = {"bias": rng.values(units, dtype)} if rng.one_in(2) else {}
    return {"x": x, "weight": rng.values((units, features), dtype), **bias, "flatten": flatten}


def reference(x, weight, bias=None, flatten=True):
    rows = x.reshape(len(x), weight.shape[1]) if flatten else x
    return rows.astype(float) @ weight.astype(float).T + (0 if bias is None else bias.astype(float))


OPTIONS = LAYER | {"result_dtype": layer_dtype("x", "weight"), "large": (171, 203)}
CASES = [Case("fully_connected", make, reference, draw=draw, **OPTIONS)]


# ---- Stacks of matrices


def make_stacks(shape, dtype):
    rows, inner = shape
    return {"a": values((2, rows, inner), dtype), "b": values((inner, inner + 2), dtype, 1)}


def draw_shapes(rng):
    batch = rng.shape(rng.randint(0, 3), min(rng.room, 24))
    side = 1.5 * math.sqrt(min(rng.room, 40_000) / math.prod(batch))
    rows, inner, columns = (rng.size(rng.pick(4, side, 2 * side)) for _ in range(3))
    return [*rng.broadcast_shape(batch), rows, inner], [*rng.broadcast_shape(batch), inner, columns]


def draw_batch_dot(rng, dtype):
    keywords = {}
    for name, shape in zip("ab", draw_shapes(rng), strict=True):
        keywords[f"transpose_{name}"] = is_transposed = rng.one_in(2)
        shape[-2:] = shape[:-3:-1] if is_transposed else shape[-2:]
        keywords[name] = rng.values(shape, dtype)
    return keywords


def draw_matmul(rng, dtype):
    a, b = draw_shapes(rng)
    a, b = a[-1:] if rng.one_in(4) else a, b[-2:-1] if rng.one_in(4) else b
    return {"a": rng.values(a, dtype), "b": rng.values(b, dtype)}


def batch_dot(a, b, transpose_a=False, transpose_b=False):
    a, b = a.swapaxes(-1, -2) if transpose_a else a, b.swapaxes(-1, -2) if transpose_b else b
    return a.astype(float) @ b.astype(float)


def batch_dot_dtype(keywords):
    names = {keywords[name].dtype.name for name in "ab"}
    if len(names) == 1 and "float" in min(names):
        return min(names)
    return "float64" if "float64" in names else "float32"


def matmul(a, b):
    return (a @ b).astype(a.dtype if a.dtype == b.dtype else numpy.result_type(a, b))


STACKS = LAYER | {"result_dtype": batch_dot_dtype, "large": (131, 101), "slow_on_gpu": True}
CASES += [
    Case("batch_dot", make_stacks, batch_dot, draw=draw_batch_dot, **STACKS),
    nameless(
        "_matmul",
        make_stacks,
        matmul,
        draw=draw_matmul,
        large=(131, 101),
        takes_0d=False,
        exact=False,
    ),
]
