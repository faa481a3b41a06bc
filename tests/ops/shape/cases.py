import math

import numpy
from numpy.lib.stride_tricks import sliding_window_view

from tests.ops.case import Case, as_in_numpy, nameless, values

# ---- Views


def reshape(shape, dtype):
    return {"a": values(shape, dtype), "shape": (1, *shape[::-1])}


def draw_reshape(rng, dtype):
    a, shape = rng.values(rng.shape(), dtype), []
    left = a.size
    for _ in range(rng.randrange(4)):
        shape.append(math.gcd(left, rng.size(60)))
        left //= shape[-1]
    shape.insert(rng.randint(0, len(shape)), rng.pick(left, -1))
    return {"a": a, "shape": tuple(shape)}


def flatten(shape, dtype):
    """With no view of that shape: the generic tests write to results. See test_shapes.py."""
    rows, width = shape
    return {"data": values((rows, 2, width), dtype).swapaxes(1, 2)}


def flattened(data):
    return data.reshape(len(data), math.prod(data.shape[1:]))


def transpose(shape, dtype):
    return {"a": values(shape, dtype)}


def draw_transpose(rng, dtype):
    a = rng.values(rng.shape(), dtype)
    axes = [axis - rng.pick(0, a.ndim) for axis in rng.sample(range(a.ndim), a.ndim)]
    return {"a": a, "axes": tuple(axes)}


def slice_of(a, slices):
    ranges = [range(length)[part] for length, part in zip(a.shape, slices, strict=True)]
    fields = {"begin": lambda r: r.start, "size": len, "step": lambda r: r.step}
    return {"a": a} | {name: tuple(map(field, ranges)) for name, field in fields.items()}


def slice_(shape, dtype):
    return slice_of(values(shape, dtype), [slice(1, None), slice(None, None, -2)][: len(shape)])


def draw_slice(rng, dtype):
    a = rng.values(rng.shape(), dtype)
    starts = [(rng.randrange(length), rng.pick(1, 1, 2, 3, -1, -2)) for length in a.shape]
    return slice_of(a, [slice(start, None, step) for start, step in starts])


def sliced(a, begin, size, step):
    for axis, (first, count, by) in enumerate(zip(begin, size, step, strict=True)):
        a = a.take(first + by * numpy.arange(count), axis)
    return a


def broadcast(shape, dtype):
    return {"array": values((*shape[:-1], 1)[: len(shape)], dtype), "shape": (2, *shape)}


def draw_broadcast(rng, dtype):
    shape = rng.shape()
    return {"array": rng.values(rng.broadcast_shape(shape), dtype), "shape": shape}


def windows(shape, dtype):
    return {"x": values(shape, dtype), "window_shape": min(shape[1], 2), "axis": -1}


def draw_windows(rng, dtype):
    x = rng.values(rng.shape(room=rng.room // 4 + 1, least_ndim=1), dtype)
    axes = rng.sample(range(x.ndim), rng.size(min(x.ndim, 2)))
    sizes = [rng.size(min(x.shape[axis], 3)) for axis in axes]
    return {"x": x, "window_shape": tuple(sizes), "axis": tuple(axes)}


# ---- Copies


def concatenate(shape, dtype):
    rows, width = shape
    return {"arrays": [values((rows, n), dtype, n) for n in (width, 0, 2)], "axis": -1}


def draw_concatenate(rng, dtype):
    count = rng.size(5)
    shape = [*rng.shape(room=rng.room // count + 1, least_ndim=1)]
    axis, arrays = rng.randrange(-len(shape), len(shape)), []
    for _ in range(count):
        arrays.append(rng.values(shape, rng.pick(dtype, dtype, "int8", "bool")))
        shape[axis] = rng.randint(0, shape[axis] + 1)
    return {"arrays": arrays, "axis": axis}


def pad(shape, dtype):
    mode = {"mode": "reflect"} if all(shape) else {"constant_values": 1}
    return {"array": values(shape, dtype), "pad_width": (1, 3, 0, 2)[: 2 * len(shape)], **mode}


def draw_pad(rng, dtype):
    array = rng.values(rng.shape(rng.randrange(4), rng.room // 8 + 1), dtype)
    return {
        "array": array,
        "pad_width": tuple(rng.pick(0, 0, 0, 1, 2, 5) for _ in range(2 * array.ndim)),
        "mode": rng.pick("constant", "reflect", "edge", "wrap", "symmetric"),
        "constant_values": rng.randrange(2),
    }


def padded(array, pad_width, mode="constant", constant_values=0):
    if not array.ndim:
        return array
    options = {"constant_values": constant_values} if mode == "constant" else {}
    return numpy.pad(array, numpy.reshape(pad_width, (2, -1)).T, mode, **options)


CASES = [
    Case("batch_flatten", flatten, flattened, takes_0d=False),
    nameless("_reshape", reshape, as_in_numpy("reshape"), draw=draw_reshape),
    nameless("_transpose", transpose, numpy.transpose, draw=draw_transpose),
    nameless("_slice", slice_, sliced, draw=draw_slice),
    nameless("_broadcast_to", broadcast, numpy.broadcast_to, draw=draw_broadcast),
    nameless(
        "_sliding_window_view", windows, sliding_window_view, draw=draw_windows, takes_0d=False
    ),
    nameless(
        "_concatenate",
        concatenate,
        as_in_numpy("concatenate"),
        draw=draw_concatenate,
        takes_0d=False,
    ),
    nameless("_pad", pad, padded, draw=draw_pad),
]
