import numpy

from tests.ops.case import Case, float_dtype, same_dtype, values
from tests.ops.pooling.pooling_reference import Problem, lowest


def reference(data, layout, **options):
    channels_last = layout.endswith("C")
    x = numpy.moveaxis(data, -1, 1) if channels_last else data
    problem = Problem(x.shape, channels_last=channels_last, **options)
    y = problem.laid_out(problem.solve(x, numpy.zeros(problem.pooled_shape))[0])
    return y.clip(lowest(data.dtype)) if problem.pool_type == "max" else y


def result_dtype(keywords):
    return (same_dtype if keywords["pool_type"] == "max" else float_dtype)(keywords)


def draw(rng, dtype):
    rank, convention = rng.size(3), rng.pick("valid", "full", "same", "ceil")
    channels_last, pool_type = rng.one_in(2), rng.pick("max", "max", "avg", "sum", "lp")
    shape, window = rng.shape(rank + 2), []
    if channels_last:
        shape = (shape[0], shape[-1], *shape[1:-1])
    for size in shape[2:]:
        most = min(size + 2, 40 // rank) if rng.one_in(8) else 3
        pad = 0 if convention == "same" or rng.one_in(2) else rng.size(most)
        end_pad = rng.randint(0, pad) if rng.one_in(4) else pad
        dilate = rng.size(4) if rng.one_in(4) else 1
        kernel = min(rng.size(most), (size + pad - 1) // dilate + 1)
        window.append((kernel, rng.size(most), pad, end_pad, dilate))
    kernel, stride, pad, end_pad, dilate = zip(*window, strict=True)
    problem = Problem(
        shape,
        kernel,
        stride,
        pad + end_pad,
        pool_type,
        convention,
        global_pool=rng.one_in(8),
        p_value=rng.size(3) if pool_type == "lp" else None,
        count_include_pad=rng.one_in(2),
        channels_last=channels_last,
        dilate=dilate,
    )
    data = rng.values(shape, dtype)
    # Cubes that cancel would leave their root with few right digits.
    return {"data": problem.laid_out(abs(data) if problem.p_value else data), **problem.keywords}


def pooling(label, kernel, stride, pool_type, channels_last, **options):
    def make(shape, dtype):
        rows, width = shape
        whole = (rows, width, 4, 5) if channels_last else (rows, 2, 4, width + 1)
        window = (kernel, kernel), (stride, stride), (1, 1)
        problem = Problem(whole, *window, pool_type, channels_last=channels_last, **options)
        return {"data": problem.laid_out(values(whole, dtype)), **problem.keywords}

    label = f"{label} {'NHWC' if channels_last else 'NCHW'}"
    common = {"large": (301, 131), "takes_0d": False, "exact": pool_type == "max"}
    return Case("pooling", make, reference, label, result_dtype, **common)


CASES = [
    pooling("max", 3, 2, "max", False),
    pooling("max", 3, 2, "max", True),
    pooling("avg", 2, 1, "avg", False)._replace(draw=draw),
    pooling("avg", 2, 1, "avg", True)._replace(draw=draw),
    pooling("lp", 3, 2, "lp", False, p_value=2),
    pooling("lp", 3, 2, "lp", True, p_value=2),
    pooling("global", 3, 2, "avg", False, global_pool=True),
    pooling("global", 3, 2, "avg", True, global_pool=True),
]
