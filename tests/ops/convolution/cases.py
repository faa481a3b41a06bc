import functools

import numpy

from tests.ops.case import LAYER, Case, layer_dtype, values
from tests.ops.convolution import reference


def make_convolution(shape, dtype):
    channels, width = shape
    return {
        "data": values((2, channels, 2, width), dtype),
        "weight": values((7, channels, 2, 3), dtype, 1),
        "bias": values(7, dtype, 2),
        "pad": (1, 2, 0, 1),
    }


def make_deconvolution(shape, dtype):
    channels, width = shape
    return {
        "data": values((2, channels, width), dtype),
        "weight": values((channels, 6, 5), dtype, 1),
        "bias": values(6, dtype, 2),
        "stride": 2,
        "pad": (1, 0),
        "adj": 1,
    }


def draw(rng, dtype, transposed):
    """Many pixels or many filters, since each has its own kernel."""
    rank, groups = rng.pick(1, 2, 2, 3), rng.pick(1, 1, 2, rng.size(20))
    most = 4 if groups > 2 else rng.pick(3, 10, min(70, rng.room // 3))
    channels, filters = (1, 1) if groups > 2 and rng.one_in(2) else (rng.size(most), rng.size(most))
    sizes = rng.shape(rank, rng.pick(4, 30, rng.room, 20 * rng.room) // (1 + groups * most // 8))
    is_pointwise, axes = rng.one_in(5), range(rank)
    kernel = [1 if is_pointwise else rng.pick(1, 2, 3, 3, 7 - rank) for _ in axes]
    stride, dilate = ([rng.pick(1, 1, 1, 2, rng.size(4)) for _ in axes] for _ in range(2))
    pad = [0] * 2 * rank if rng.one_in(3) else [rng.pick(0, 1, 1, 2, 5) for _ in range(2 * rank)]
    options = {"stride": tuple(stride), "dilate": tuple(dilate), "num_group": groups}
    spans = [d * (k - 1) + 1 for k, d in zip(kernel, dilate, strict=True)]
    if transposed:
        full = [(sizes[i] - 1) * stride[i] + spans[i] for i in axes]
        pad = [min(amount, (full[i % rank] - 1) // 2) for i, amount in enumerate(pad)]
        options["adj"] = tuple(rng.randrange(step) for step in stride)
        if rng.one_in(6):
            options["target_shape"] = tuple(map(rng.size, full))
    else:
        pad[:rank] = [max(pad[i], spans[i] - sizes[i] - pad[rank + i]) for i in axes]
    pair = (groups * channels, filters) if transposed else (groups * filters, channels)
    arrays = {
        "data": rng.values((rng.pick(1, 1, 2, 5), groups * channels, *sizes), dtype),
        "weight": rng.values((*pair, *kernel), dtype),
    }
    if rng.one_in(3):
        arrays = {name: numpy.moveaxis(array, 1, -1).copy() for name, array in arrays.items()}
        options["layout"] = reference.CHANNELS_LAST[rank + 2]
    if rng.one_in(2):
        arrays["bias"] = rng.values(groups * filters, dtype)
    return {**arrays, **options, "pad": tuple(pad)}


OPTIONS = LAYER | {"result_dtype": layer_dtype("data", "weight"), "slow_on_gpu": True}
CASES = [
    Case(
        name,
        make,
        getattr(reference, name),
        draw=functools.partial(draw, transposed=name == "deconvolution"),
        large=(24, 2003),
        **OPTIONS,
    )
    for name, make in {"convolution": make_convolution, "deconvolution": make_deconvolution}.items()
]
