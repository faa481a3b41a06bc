from dataclasses import replace

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, nan

import pkg
from tests.helpers import FLOATS, INTEGERS, LAYOUTS, assert_identical, random_array
from tests.ops.pooling.pooling_reference import (
    Problem,
    assert_close,
    lowest,
    problems,
    random_problem,
)

POOL_TYPES = [
    {"pool_type": "max"},
    {"pool_type": "avg"},
    {"pool_type": "avg", "count_include_pad": False},
    {"pool_type": "sum"},
    *({"pool_type": "lp", "p_value": power} for power in (1, 2, 3)),
]


def row(*values, dtype="float32"):
    return numpy.array([[values]], dtype)


def data_for(problem, dtype):
    x = random_array(problem.shape, dtype)
    if problem.pool_type == "max":
        x = numpy.round(x * 2)  # so that maxima tie
        x[x == 5], x[x < -1] = nan, -inf
    # Where cubes cancel, the root magnifies rounding without limit.
    return abs(x) if problem.p_value == 3 else x


def check(npx, problem, dtype):
    x, head = data_for(problem, dtype), random_array(problem.pooled_shape, dtype, seed=1)
    y, gradient = map(problem.laid_out, problem.solve(x, head))
    x, head = problem.laid_out(x), problem.laid_out(head)
    assert_close(npx.pooling(x, **problem.keywords), y, dtype)
    result, back = npx.vjp(npx.pooling, x, **problem.keywords)
    assert_close(result, y, dtype)
    assert_close(back(head)["data"], gradient, dtype)


@given(problem=problems, dtype=st.sampled_from(FLOATS))
def test_matches_the_definition(npx, isa, problem, dtype):
    check(npx, problem, dtype)


@pytest.mark.parametrize("first_seed", range(0, 300, 100))
@pytest.mark.cpu_only("many calls on what test_every_kernel covers in a few")
def test_matches_the_definition_on_more_shapes(isa, first_seed):
    for seed in range(first_seed, first_seed + 100):
        check(pkg.npx, random_problem(seed), FLOATS[seed % 3])


@pytest.mark.parametrize("options", POOL_TYPES, ids=str)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_gradient_matches_finite_differences(npx, options, layout):
    options = {"kernel": (3, 2), "stride": (2, 1), "pad": 1, "layout": layout, **options}
    x = abs(random_array((1, 4, 5, 3), "float64")) + 0.1
    y, back = npx.vjp(npx.pooling, x, pooling_convention="full", **options)
    head = random_array(y.shape, "float64", seed=1)
    steps = 1e-6 * numpy.eye(x.size).reshape(-1, *x.shape[1:])
    up, down = (npx.pooling(x + s, pooling_convention="full", **options) for s in (steps, -steps))
    slopes = ((up - down) * head).sum((1, 2, 3)).reshape(x.shape) / 2e-6
    numpy.testing.assert_allclose(back(head)["data"], slopes, atol=1e-7)


@given(problem=problems, layout=st.sampled_from(sorted(LAYOUTS)), dtype=st.sampled_from(FLOATS))
def test_out_and_req_on_any_strides(npx, problem, layout, dtype):
    arrange = LAYOUTS[layout]
    x = problem.laid_out(abs(random_array(problem.shape, dtype)))
    y, back = npx.vjp(npx.pooling, x, **problem.keywords)
    head = random_array(y.shape, dtype, seed=1)
    runs = [
        (y, lambda **to: npx.pooling(arrange(x), **problem.keywords, **to)),
        (back(head)["data"], lambda **to: back(arrange(head), **to)["data"]),
    ]
    for fresh, run in runs:
        before = random_array(fresh.shape, dtype, seed=2)
        for req, expected in (("write", fresh), ("add", before + fresh), ("null", before)):
            out = arrange(before)
            assert run(out=out, req=req) is out
            assert_close(out.astype(dtype), expected, dtype)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((7, 30, 50, 51), {"kernel": 3, "stride": 2, "pad": 1}),
        ((9, 20, 1, 3001), {"kernel": (1, 5), "pool_type": "avg"}),
        ((9, 1201, 7, 7), {"global_pool": True, "pool_type": "avg"}),
        ((900, 13, 7, 7), {"kernel": 3, "pad": 1, "pool_type": "avg"}),
    ],
)
@pytest.mark.cpu_only("about the CPU's blocks")
def test_large_data_with_its_channels_last_in_memory(isa, shape, options):
    x = numpy.moveaxis(random_array((shape[0], *shape[2:], shape[1])), -1, 1)
    pkg.set_num_threads(2)
    (y, back), (expected, dense_back) = (
        pkg.npx.vjp(pkg.npx.pooling, data, **options) for data in (x, x.copy())
    )
    assert y.tobytes() == expected.tobytes() == pkg.npx.pooling(x, **options).tobytes()
    assert back(y)["data"].tobytes() == dense_back(y)["data"].tobytes()


def test_out_may_be_the_input(npx):
    x = random_array((2, 3, 9, 40))
    expected = npx.pooling(x, 3, pad=1)
    npx.pooling(x, 3, pad=1, out=x)
    assert_identical(x, expected)


@pytest.mark.parametrize(
    "problem",
    [
        Problem((4, 24, 60, 60), (3, 3), (2, 2), (1, 1)),
        Problem((2, 48, 60, 60), (3, 3), (2, 2), (1, 1), "avg", channels_last=True),
        Problem((1, 1, 400_000), (5,), (3,), (2,), "avg"),
        Problem((1, 3, 700, 700), (1, 1), (1, 1), (0, 0), "sum", global_pool=True),
        Problem((1, 3, 700, 700), (1, 1), (1, 1), (0, 0), global_pool=True, channels_last=True),
    ],
)
@pytest.mark.cpu_only("large, for the CPU's threads")
def test_results_do_not_depend_on_the_thread_count(isa, problem):
    x, results = problem.laid_out(random_array(problem.shape)), []
    for threads in (1, 3):
        pkg.set_num_threads(threads)
        y, back = pkg.npx.vjp(pkg.npx.pooling, x, **problem.keywords)
        results.append((pkg.npx.pooling(x, **problem.keywords), y, back(y)["data"]))
    for alone, shared in zip(*results, strict=True):
        assert_identical(shared, alone)


@pytest.mark.parametrize(
    ("values", "options", "expected", "gradient"),
    [
        ([1, nan], {"kernel": 2}, [nan], [0, 1]),
        ([nan, 1, nan], {"kernel": 3}, [nan], [1, 0, 0]),
        ([-inf, -inf], {"kernel": 2}, [-inf], [1, 0]),
        ([-inf, -inf], {"kernel": 2, "pad": 1}, [-inf] * 3, [2, 1]),
        (
            [1, 2, 3, 4, 5],
            {"kernel": 3, "pooling_convention": "same"},
            [3, 4, 5, 5, 5],
            [0, 0, 1, 1, 3],
        ),
        (
            [1, 2, 3],
            {"kernel": 2, "stride": 2, "pool_type": "avg", "pooling_convention": "full"},
            [1.5, 3],
            [0.5, 0.5, 1],
        ),
        ([1, 3, 2], {"kernel": 5, "pooling_convention": "same"}, [3, 3, 2], [0, 2, 1]),
        ([1, 3, 2], {"kernel": 2**63 - 1, "pooling_convention": "full"}, [3], [0, 1, 0]),
        (
            [1, 3],
            {"kernel": 9, "pad": 1, "pool_type": "avg", "pooling_convention": "full"},
            [1],
            [0.25, 0.25],
        ),
        ([1, 5, 2, 4, 3], {"kernel": 2, "dilate": 2}, [2, 5, 3], [0, 1, 1, 0, 1]),
        ([1], {"kernel": 2, "dilate": 2, "pad": 1}, [-inf], [0]),
        ([1, 2], {"kernel": 2, "dilate": 2**63 - 1, "pooling_convention": "same"}, [1, 2], [1, 1]),
        ([2, 4], {"kernel": 2, "pad": (0, 1), "pool_type": "avg"}, [3, 2], [0.5, 1]),
        (
            [1, 2, 3, 4],
            {"kernel": 1, "stride": 2, "pooling_convention": "ceil"},
            [1, 3],
            [1, 0, 1, 0],
        ),
        (
            [2, 4, 6],
            {"kernel": 2, "stride": 2, "pad": 1, "pool_type": "avg", "pooling_convention": "ceil"},
            [1, 5],
            [0.5, 0.5, 0.5],
        ),
        ([-1, -2], {"kernel": 2, "pool_type": "lp", "p_value": 1}, [-3], [1, 1]),
        ([-3, -4], {"kernel": 2, "pool_type": "lp", "p_value": 2}, [5], [-0.6, -0.8]),
        ([-2, 0], {"kernel": 2, "pool_type": "lp", "p_value": 3}, [-2], [1, 0]),
        ([2, -2], {"kernel": 2, "pool_type": "lp", "p_value": 3}, [0], [0, 0]),
        ([0, 0, nan], {"kernel": 2, "stride": 2, "pool_type": "lp", "p_value": 2}, [0], [0, 0, 0]),
        ([1, 2, 3], {"kernel": 2, "stride": 2**32 + 1}, [2], [0, 1, 0]),
        (
            [1, 2, 3],
            {"kernel": 2, "stride": 2**63 - 1, "pooling_convention": "full"},
            [2, -inf],
            [0, 1, 0],
        ),
        ([1, 2], {"kernel": 2**41, "stride": 2, "pad": 2**40, "pool_type": "sum"}, [3, 3], [2, 2]),
    ],
)
@pytest.mark.parametrize("dtype", FLOATS)
def test_worked_examples(npx, values, options, expected, gradient, dtype):
    x = row(*values, dtype=dtype)
    y, back = npx.vjp(npx.pooling, x, **options)
    assert_close(npx.pooling(x, **options), row(*expected, dtype="float64"), dtype)
    assert_close(y, row(*expected, dtype="float64"), dtype)
    assert_close(back(numpy.ones_like(y))["data"], row(*gradient, dtype="float64"), dtype)


@pytest.mark.cpu_only("about the CPU's kernels")
def test_padding_is_not_walked_over(isa):
    """The array is large enough to be prefetched, and the kernel far too tall to count through."""
    x = random_array((1, 100, 2, 500))
    y = pkg.npx.pooling(x, (2**41 + 2, 2), (1, 2), (2**40, 0))
    assert_identical(y, x.reshape(1, 100, 2, 250, 2).max((2, 4))[:, :, None])


def test_padding_counts_in_an_average_but_overhang_does_not(npx):
    options = {"kernel": 3, "stride": 2, "pad": 1, "pool_type": "avg", "pooling_convention": "full"}
    assert_identical(npx.pooling(row(1, 2, 3, 4), **options), row(1, 3, 2))
    assert_identical(
        npx.pooling(row(1, 2, 3, 4), count_include_pad=False, **options), row(1.5, 3, 4)
    )


@pytest.mark.parametrize("options", POOL_TYPES, ids=str)
def test_a_window_with_no_cell(npx, isa, options):
    nothing = -inf if options["pool_type"] == "max" else 0
    y, back = npx.vjp(npx.pooling, row(1, 2, 3, 4), 1, 2, pooling_convention="full", **options)
    assert_close(y, row(1, 3, nothing), "float32")
    assert_close(back(row(1, 1, nan))["data"], row(1, 0, 1, 0), "float32")
    empty = numpy.ones((1, 1, 0), "float32")
    assert_identical(npx.pooling(empty, global_pool=True, **options), row(nothing))
    assert_identical(npx.pooling(empty, 1, pad=1, **options), row(nothing, nothing))


@pytest.mark.parametrize("options", POOL_TYPES, ids=str)
@pytest.mark.parametrize("layout", ["NCW", "NWC"])
def test_nan_reaches_only_its_own_windows(isa, options, layout):
    x = numpy.ones((40, 40, 40), "float32")
    x[range(40), range(40), range(40)] = nan
    y = pkg.npx.pooling(x, 3, layout=layout, **options)
    windows = numpy.lib.stride_tricks.sliding_window_view(x, 3, layout.index("W"))
    assert_identical(numpy.isnan(y), numpy.isnan(windows).any(-1))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_accumulators_are_wide_enough(npx, isa, layout):
    def average(value, side, channels, dtype):
        shape = (1, channels, side, side) if layout == "NCHW" else (1, side, side, channels)
        x = numpy.full(shape, value, dtype)
        return npx.pooling(x, pool_type="avg", global_pool=True, layout=layout).ravel()

    assert_identical(average(1, 64, 2, "float16"), numpy.ones(2, "float16"))
    numpy.testing.assert_allclose(average(0.1, 1000, 3, "float32"), 0.1, rtol=2e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_cube_roots_are_accurate_over_the_whole_range(isa, dtype):
    info = numpy.finfo(dtype)
    x = numpy.geomspace(numpy.cbrt(info.smallest_subnormal), numpy.cbrt(info.max) * 0.999, 5000)
    x = numpy.concatenate([x, -x, [0, inf, -inf, nan]]).astype(dtype)
    y = pkg.npx.pooling(x[None, None], 1, pool_type="lp", p_value=3)
    numpy.testing.assert_allclose(y[0, 0], numpy.cbrt(x * x * x), rtol=4 * info.eps)


def test_needless_refusals_are_gone(npx):
    x = random_array((1, 2, 5, 6))
    assert npx.pooling(x, (3, 3), (2, 2), pooling_convention="same").shape == (1, 2, 3, 3)
    assert npx.pooling(x[None], 2, pooling_convention="same").shape == (1, 1, 2, 5, 6)
    assert_identical(npx.pooling(x, 2, 2), npx.pooling(x, (2, 2), (2, 2)))
    assert_identical(npx.pooling(x, 2, (), (), cudnn_off=True), npx.pooling(x, 2))
    assert_identical(npx.pooling(x, (numpy.int64(2), numpy.int8(2))), npx.pooling(x, 2))
    for ignored in ({}, {"kernel": ()}, {"kernel": (99,), "stride": 0}):
        assert_identical(npx.pooling(x, global_pool=True, **ignored), x.max((2, 3), keepdims=True))


def test_sums_of_integers_and_their_gradients_are_the_default_float(npx):
    assert_identical(npx.pooling([[[1, 2]]], 2, pool_type="avg"), row(1.5))
    npx.set_np(dtype=True)
    assert_identical(npx.pooling(row(1, 2, dtype="int8"), 2, pool_type="sum"), [[[3.0]]])
    y, back = npx.vjp(npx.pooling, row(1, 2, dtype="int8"), 2)
    assert_identical(y, row(2, dtype="int8"))
    assert_identical(back([[[0.1]]])["data"], row(0, 0.1, dtype="float64"))


@given(problem=problems, dtype=st.sampled_from(["bool", *INTEGERS]))
def test_max_of_integers_is_exact(npx, isa, problem, dtype):
    """The reference pools the ranks of values that lie side by side at both ends of the range."""
    problem = replace(problem, pool_type="max", p_value=None)
    low, high = int(lowest(dtype)), 1 if dtype == "bool" else int(numpy.iinfo(dtype).max)
    values = numpy.array(sorted({low, low + 1, high // 2, high // 2 + 1, high - 1, high}), dtype)
    ranks = random_array(problem.shape, "uint8") % len(values)
    head = random_array(problem.pooled_shape)
    y, gradient = map(problem.laid_out, problem.solve(ranks, head))
    x, y = problem.laid_out(values[ranks]), values[y.clip(0).astype(int)]
    assert_identical(npx.pooling(x, **problem.keywords), y)
    result, back = npx.vjp(npx.pooling, x, **problem.keywords)
    assert_identical(result, y)
    assert_close(back(problem.laid_out(head))["data"], gradient, "float32")
    before = random_array(y.shape, dtype)
    out = npx.pooling(x, **problem.keywords, out=before.copy(), req="add")
    assert_identical(out, before + y)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_max_of_no_integer_is_the_lowest(npx, dtype):
    expected = row(lowest(dtype), 1, lowest(dtype), dtype=dtype)
    assert_identical(npx.pooling(row(1, dtype=dtype), 1, pad=1), expected)


@pytest.mark.parametrize("pool_type", ["max", "sum"])
def test_a_cell_that_thousands_of_windows_read_gets_an_accurate_gradient(npx, isa, pool_type):
    y, back = npx.vjp(npx.pooling, row(1), 4000, pad=3999, pool_type=pool_type)
    gradient = back(numpy.full_like(y, 0.1))["data"]
    numpy.testing.assert_allclose(gradient, row(400), rtol=1e-6)


@pytest.mark.parametrize(
    ("shape", "kernel"),
    [
        ((1, 1, 4000, 17), (4000, 1)),
        ((1, 1, 2, 4100), (1, 4000)),
        ((1, 16, 1, 1020), (1, 1000)),
        ((1, 2, 32, 32), (32, 32)),
    ],
)
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_long_windows_of_any_shape_are_accurate(isa, shape, kernel, layout):
    x = numpy.full(shape if layout == "NCHW" else (1, *shape[2:], shape[1]), 0.1, "float32")
    y = pkg.npx.pooling(x, kernel, pool_type="avg", layout=layout)
    numpy.testing.assert_allclose(y, 0.1, rtol=4e-6)


@pytest.mark.parametrize(
    "problem",
    [
        Problem((1, 2, 1300), (800,), (1,), (3, 900), "avg", count_include_pad=False),
        Problem((1, 9, 1100), (700,), (1,), (9,), "lp", p_value=3, channels_last=True),
        Problem((1, 1, 1500), (900,), (1,), (0, 950), "max"),
        Problem((1, 1, 4, 900), (2, 700), (2, 1), (1, 0), "max", channels_last=True),
        Problem((1, 1, 1200, 2), (900, 2), (1, 1), (0, 0), "avg"),
    ],
)
@pytest.mark.cpu_only("about the CPU's kernels")
def test_long_windows_that_overlap(problem):
    check(pkg.npx, problem, "float32")


@pytest.mark.cpu_only("about the CPU's kernels")
def test_a_moving_average_forgets_what_has_left_it(isa):
    x = numpy.full((1, 1, 200_000), 0.1, "float32")
    x[0, 0, [5, 50_000, 100_000]] = 1e30, nan, inf
    expected = numpy.full(190_001, 0.1)
    expected[:6], expected[40_001:50_001], expected[90_001:100_001] = 1e26, nan, inf
    y = pkg.npx.pooling(x, 10_000, pool_type="avg")
    numpy.testing.assert_allclose(y[0, 0], expected, rtol=2e-7)


@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 0, 4)])
def test_empty_batches_and_channels(npx, shape):
    y, back = npx.vjp(npx.pooling, numpy.ones(shape), 2)
    assert y.shape == (*shape[:2], 3)
    assert back(y)["data"].shape == shape


def test_no_head_means_zeros_and_a_wrong_one_is_refused(npx):
    _, back = npx.vjp(npx.pooling, row(1, 2, 3), 2)
    assert_identical(back(None)["data"], row(0, 0, 0))
    with pytest.raises(ValueError, match=r"must have shape \(1, 1, 2\)"):
        back(row(1, 2, 3))


@pytest.mark.cpu_only("compares with the CPU's own rounding")
def test_plans_and_text(npx):
    x = random_array((2, 3, 6, 6))
    expected = npx.pooling(x, 2, 2, pool_type="avg")
    assert_identical(
        npx.prepare(npx.pooling, kernel=2, stride=2, pool_type="avg")(data=x), expected
    )
    assert npx.infer(npx.pooling, x, 2, 2) == [((2, 3, 3, 3), numpy.float32)]
    keys = {"kernel": "(2, 2)", "stride": "[2, 2]", "pool_type": "avg", "layout": "None"}
    for name in ("Pooling", "_npx_pooling"):
        assert_identical(pkg.invoke(name, x, **keys), expected)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"strides": (2,)}, TypeError, "strides"),
        ({"kernel": (2.7,)}, TypeError, "kernel.*2.7"),
        ({"kernel": None}, TypeError, "kernel is required"),
        ({"kernel": (0,)}, ValueError, r"kernel must be positive, got \(0,\)"),
        ({"kernel": ()}, ValueError, "kernel must have 1 entry"),
        ({"kernel": (2, 2)}, ValueError, r"kernel must have 1 entry.*\(2, 2\)"),
        ({"kernel": 7, "pad": 1}, ValueError, "kernel=7 does not fit.*size 6"),
        ({"stride": (0,)}, ValueError, r"stride must be positive, got \(0,\)"),
        ({"stride": (1, 1)}, ValueError, "stride must have 1 entry"),
        ({"dilate": 0}, ValueError, "dilate must be positive, got 0"),
        ({"dilate": (1, 1)}, ValueError, "dilate must have 1 entry"),
        ({"dilate": 4}, ValueError, "kernel=2 with dilate=4 does not fit"),
        ({"dilate": 70_000, "pad": 70_000}, ValueError, "dilate=70000 multiply to more than 65536"),
        ({"kernel": 6, "stride": 2, "pooling_convention": "ceil"}, ValueError, "does not fit"),
        ({"pad": (1, 1, 1)}, ValueError, "pad must have 1 entry"),
        ({"pad": (-1,)}, ValueError, r"pad must not be negative, got \(-1,\)"),
        ({"pad": 2**62}, ValueError, "pad=4611686018427387904 is too long"),
        ({"pad": 1, "pooling_convention": "same"}, ValueError, "pad must be 0.*got 1"),
        ({"pool_type": "mean"}, ValueError, "pool_type.*mean"),
        ({"pool_type": "lp"}, ValueError, "p_value.*None"),
        ({"pool_type": "lp", "p_value": 4}, ValueError, "p_value.*4"),
        ({"layout": "NHWC"}, ValueError, "layout='NHWC'"),
        ({"data": numpy.ones((4, 4))}, ValueError, r"data must have.*\(4, 4\)"),
        ({"data": numpy.ones((1, 1, 1, 1)), "pad": 2**40}, ValueError, "too big"),
        ({"kernel": 3}, ValueError, r"out must have shape \(1, 1, 2\)"),
    ],
)
def test_errors_name_the_argument_and_write_nothing(npx, options, error, message):
    out = row(7, 7, 7)
    with pytest.raises(error, match=f"pooling.*{message}"):
        npx.pooling(**{"data": row(1, 2, 3, 4), "kernel": 2, **options}, out=out)
    assert_identical(out, row(7, 7, 7))
