"""What the generic tests leave out: each kind of layer, edge cases, errors and memory."""

import json
from itertools import product

import numpy
import pytest

import pkg
from tests.ops.case import Draw, arrays_in, values
from tests.ops.convolution import reference
from tests.ops.convolution.cases import CASES
from tests.ops.harness import assert_close, assert_gradient_is_right, assert_same, directions

CASE_OF = {case.op: case for case in CASES}
ON_THE_CPU = pytest.mark.cpu_only("about the CPU's kernels, and slow to emulate")

# The shapes of the data and of the weight, channels first, and the options.
KINDS = {
    "few pixels": ((1, 129, 4), (40, 129, 3), {"pad": 1}),
    "one pixel, most taps in padding": ((2, 64, 1, 2), (33, 64, 3, 3), {"pad": 1, "stride": 2}),
    "frames of one channel": ((1, 1, 640), (34, 1, 256), {"stride": 128}),
    "padded frames": ((2, 1, 300), (50, 1, 200), {"stride": 100, "pad": 100}),
    "patches": ((2, 3, 20, 30), (70, 3, 10, 10), {"stride": 10}),
    "uneven frames": ((2, 1, 3, 503), (9, 1, 2, 53), {"stride": (1, 20), "pad": (0, 7)}),
    "small planes": ((5, 40, 5, 5), (130, 20, 3, 3), {"pad": 1, "num_group": 2}),
    "pointwise": ((2, 24, 3, 33), (17, 24, 1, 1), {}),
    "first layer": ((1, 3, 70, 150), (9, 3, 3, 3), {"pad": 1, "stride": 2}),
    "many bands": ((1, 33, 41, 57), (13, 33, 3, 3), {"pad": 1}),
    "wide rows": ((1, 2, 4, 2100), (3, 2, 2, 3), {"pad": (0, 1, 1, 2)}),
    "many filters": ((1, 40, 16, 32), (150, 40, 3, 3), {"pad": 1}),
    "column": ((1, 40, 100, 1), (8, 40, 5, 1), {}),
    "depthwise": ((2, 37, 6, 50), (37, 1, 5, 5), {"pad": 2, "stride": (2, 1), "num_group": 37}),
    "wide depthwise": ((1, 16, 40, 131), (16, 1, 3, 3), {"pad": 1, "num_group": 16}),
    "one row": ((1, 16, 11, 33), (32, 1, 3, 3), {"dilate": (5, 1), "pad": (0, 1), "num_group": 16}),
    "long filter": ((1, 1, 4113), (1, 1, 259), {"pad": 150}),
    "far taps": ((1, 2, 40, 40), (3, 2, 3, 3), {"dilate": 290, "pad": 290}),
    "volume": ((1, 3, 5, 6, 20), (5, 3, 3, 2, 3), {"pad": 1, "stride": (2, 1, 3), "dilate": 2}),
}


def call_of(op, kind, dtype):
    """A deconvolution takes what the convolution gives."""
    data, weight, options = KINDS[kind]
    filters = weight[0]
    if op == "deconvolution":
        arrays = map(numpy.zeros, (data, weight))
        [(shape, _)] = pkg.npx.infer(pkg.npx.convolution, *arrays, **options)
        data, filters = shape, data[1]
    arrays = {"data": values(data, dtype), "weight": values(weight, dtype, 1)}
    return {**arrays, "bias": values(filters, dtype, 2), **options}


def channels_last(array):
    return numpy.moveaxis(array, 1, -1).copy() if array.ndim > 1 else array


def check_every_way(npx, op, keywords, expected):
    function, data = getattr(npx, op), keywords["data"]
    plan = npx.prepare(function, **{k: v for k, v in keywords.items() if k != "data"})
    added = plan(data, out=numpy.ones(expected.shape, data.dtype), req="add")
    assert_close([function(**keywords), plan(data), added], [expected, expected, expected + 1])


@ON_THE_CPU
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("op", CASE_OF)
def test_each_kind_of_layer(op, kind):
    function, keywords = getattr(pkg.npx, op), call_of(op, kind, "float32")
    # The reference vouches for float64, and that for float32 in each layout and instruction set.
    wide = call_of(op, kind, "float64")
    assert_gradient_is_right(pkg.bind(), CASE_OF[op], wide)
    y, back = pkg.npx.vjp(function, **wide)
    head = values(y.shape, "float32", 3)
    expected = [y, head, *back(head).values()]
    moved = {name: channels_last(array) for name, array in arrays_in(keywords).items()}
    moved["layout"] = reference.CHANNELS_LAST[y.ndim]
    calls = [(keywords, expected), (keywords | moved, [*map(channels_last, expected)])]
    previous = pkg._config.get_isa()
    try:
        for isa, (call, (y, head, *gradients)) in product(pkg._config.available_isas(), calls):
            pkg._config.set_isa(isa)
            check_every_way(pkg.npx, op, call, y)
            assert_close(pkg.npx.vjp(function, **call)[1](head).values(), gradients)
    finally:
        pkg._config.set_isa(previous)


@pytest.mark.parametrize("kind", [(4, 1, 1), (2, 5, 6)], ids=["depthwise", "grouped"])
@pytest.mark.parametrize("op", CASE_OF)
def test_every_option_at_once(binding, op, kind):
    """Small enough for the emulator, which leaves out the drawn calls."""
    groups, channels, filters = kind
    pair = (groups * filters, channels) if op == "convolution" else (groups * channels, filters)
    options = {"stride": (2, 1, 3), "dilate": (1, 2, 2), "pad": (1, 0, 2, 0, 1, 1)}
    keywords = {
        "data": values((2, 2, 3, 4, groups * channels), "float64"),
        "weight": values((pair[0], 2, 2, 2, pair[1]), "float64", 1),
        "bias": values(groups * filters, "float64", 2),
        **options,
        "num_group": groups,
        "layout": "NDHWC",
    }
    assert_gradient_is_right(binding, CASE_OF[op], keywords)
    for arrays, run in directions(binding, CASE_OF[op], keywords):
        results = run(arrays)
        added = run(arrays, out=tuple(map(numpy.ones_like, results)), req="add")
        assert_close(added, [result + 1 for result in results])


@ON_THE_CPU
@pytest.mark.parametrize("op", CASE_OF)
def test_drawn_layers_with_packed_weights(isa, op):
    for seed in range(15):
        keywords = CASE_OF[op].draw(Draw(f"packed {isa} {seed}", room=200), "float32")
        check_every_way(pkg.npx, op, keywords, CASE_OF[op].reference(**keywords))


@ON_THE_CPU
@pytest.mark.parametrize("kind", ["small planes", "many bands", "many filters", "depthwise"])
def test_threads_change_no_bit(kind):
    keywords, results = call_of("convolution", kind, "float32"), []
    keywords["data"] = numpy.concatenate([keywords["data"]] * 3)
    for threads in (1, 3):
        pkg.set_num_threads(threads)
        y, back = pkg.npx.vjp(pkg.npx.convolution, **keywords)
        results.append([y, *back(y).values()])
    assert_same(*results)


@ON_THE_CPU
@pytest.mark.parametrize("kind", ["few pixels", "frames of one channel", "pointwise", "depthwise"])
@pytest.mark.parametrize("name", ["relu", "sigmoid", "tanh"])
def test_a_program_folds_in_the_activation(kind, name):
    keywords = call_of("convolution", kind, "float32")
    x = keywords.pop("data") / 16

    def layer(x):
        return pkg.npx.activation(pkg.npx.convolution(x, **keywords), name)

    program = pkg.npx.compile(layer, x)
    assert f"convolution+{name}" in str(program)
    assert_close([program(x)], [layer(x)])


@ON_THE_CPU
@pytest.mark.parametrize("kind", ["small planes", "first layer", "depthwise"])
@pytest.mark.parametrize("op", CASE_OF)
def test_scratch_does_not_grow_with_the_batch(op, kind):
    keywords, peaks = call_of(op, kind, "float32"), []
    for samples in (1, 9):
        keywords["data"] = keywords["data"][[0] * samples]
        with pkg.profiler.profile(aggregate_stats=True):
            y, back = pkg.npx.vjp(getattr(pkg.npx, op), **keywords)
            back(y)
        report = json.loads(pkg.profiler.dumps(reset=True, format="json"))
        peaks.append(report["Memory"]["workspace"])
    assert peaks[0] == peaks[1] != {}


def signal(*numbers):
    return numpy.float32([[numbers]])


def test_adj_keeps_what_the_padding_would_cut(npx):
    y = npx.deconvolution(signal(1, 2), signal(1, 10, 100), stride=2, pad=1, adj=1)
    assert y.tolist() == [[[10, 102, 20, 200]]]


def test_groups_are_not_interleaved(npx):
    weight = numpy.float32([[1, 2], [3, 4]])[..., None]
    y = npx.deconvolution(numpy.float32([[[1], [10]]]), weight, num_group=2)
    assert y.ravel().tolist() == [1, 2, 30, 40]


def test_target_shape_cuts_more_from_the_start(npx):
    def spread(**options):
        return npx.deconvolution(signal(1, 2), signal(1, 10, 100), stride=2, **options).ravel()

    assert spread(target_shape=(4,), pad=2, adj=1).tolist() == [10, 102, 20, 200]
    assert spread(target_shape=(0,)).tolist() == [1, 10, 102, 20, 200]


def test_uneven_padding(npx):
    x, ones = signal(1, 2, 3, 4), signal(1, 1, 1)
    assert npx.convolution(x, ones, stride=2, pad=(0, 1)).tolist() == [[[6, 7]]]
    assert npx.convolution(x, ones, stride=2, pad=(1, 0)).tolist() == [[[3, 9]]]


def test_a_kernel_that_sees_only_padding_has_no_gradient(npx):
    x, weight = numpy.ones((1, 17, 1, 5, 5), "f"), numpy.ones((17, 1, 1, 3, 3), "f")
    y, back = npx.vjp(npx.convolution, x, weight, stride=(4, 1, 1), pad=(1, 0, 0), num_group=17)
    assert not any(array.any() for array in (y, *back(numpy.ones_like(y)).values()))


def test_mxnets_keywords(npx):
    options = {"workspace": 1024, "cudnn_tune": "fastest", "cudnn_off": True, "layout": "NCW"}
    y = npx.convolution(signal(1, 2, 3), signal(1, 10), None, (2,), (), (), (), 1, 1, **options)
    assert y.tolist() == [[[21, 32]]]


def test_strides_and_padding_may_be_enormous(npx):
    far = 2**50
    y = npx.convolution(signal(3, 4), signal(1, 10), [7], stride=far, pad=far)
    assert y.tolist() == [[[7, 50, 7]]]
    y = npx.deconvolution(signal(3, 4), signal(1, 10), stride=far, pad=(far, 0))
    assert y.tolist() == [[[4, 40]]]


@pytest.mark.parametrize("op", CASE_OF)
def test_a_nan_reaches_only_what_depends_on_it(npx, op):
    x, weight = values((1, 2, 5, 9), "float32"), values((2, 1, 3, 3), "float32", 1)
    x[0, 1, 2, -1] = numpy.nan
    options = {"pad": 1, "num_group": 2}
    y, back = npx.vjp(getattr(npx, op), x, weight, **options)
    assert_close([y], [CASE_OF[op].reference(x, weight, **options)])
    assert numpy.isnan(y).sum() == 6
    assert numpy.isfinite(back(numpy.ones_like(y))["weight"][0]).all()


@ON_THE_CPU
@pytest.mark.parametrize(("channels", "width"), [(5000, 70), (100_000, 3)])
def test_a_long_sum_does_not_drift(isa, channels, width):
    x, ones = numpy.full((1, channels, width), 0.1, "f"), numpy.ones((6, channels, 3), "f")
    assert abs(pkg.npx.convolution(x, ones) / (0.3 * channels) - 1).max() < 1e-5


@ON_THE_CPU
@pytest.mark.parametrize("filters", [1, 5])
def test_a_gradient_over_many_pixels_does_not_drift(isa, filters):
    x = numpy.full((4, 1, 300, 300), 0.1, "f")
    y, back = pkg.npx.vjp(pkg.npx.convolution, x, numpy.ones((filters, 1, 1, 2), "f"))
    assert abs(back(numpy.ones_like(y))["weight"] / (0.1 * y.size / filters) - 1).max() < 1e-5


ERRORS = [
    ("convolution", {"data": (4, 9)}, "data must have 3, 4 or 5 dimensions"),
    ("convolution", {"weight": (6, 4)}, "weight must have 3, 4 or 5 dimensions"),
    ("convolution", {"weight": (6, 4, 3, 3)}, "weight of shape .* takes data of 4 dimensions"),
    ("convolution", {"weight": (6, 3, 3)}, "weight of shape .* with 3 channels"),
    ("convolution", {"weight": (6, 4, 0)}, "weight of shape .* has an empty kernel"),
    ("convolution", {"bias": (5,)}, r"bias must have shape \(6,\)"),
    ("convolution", {"num_group": 0}, "num_group must be positive"),
    ("convolution", {"num_group": 4}, "num_group=4 does not fit weight"),
    ("convolution", {"num_filter": 5}, "num_filter=5 does not fit weight"),
    ("convolution", {"kernel": (2,)}, "kernel=.* does not fit weight"),
    ("convolution", {"kernel": (3, 3)}, "kernel=.* does not fit weight"),
    ("convolution", {"no_bias": False}, "no_bias=False needs a bias"),
    ("convolution", {"stride": 0}, "stride must be positive"),
    ("convolution", {"stride": (1, 1)}, "stride must have 1 entry"),
    ("convolution", {"dilate": 0}, "dilate must be positive"),
    ("convolution", {"dilate": 5}, "the kernel of weight spans 11 positions"),
    ("convolution", {"dilate": 2**62}, "stride, dilate and pad make spatial axis 0 too long"),
    ("convolution", {"pad": -1}, "pad must not be negative"),
    ("convolution", {"pad": (1, 1, 1)}, "pad must have 1 entry"),
    ("convolution", {"pad": 2**58}, "a result of shape .* is too big"),
    ("convolution", {"layout": "NHWC"}, "layout='NHWC' does not fit data"),
    ("deconvolution", {"num_filter": 4}, "num_filter=4 does not fit weight"),
    ("deconvolution", {"pad": 6}, "pad and adj leave spatial axis 0"),
    ("deconvolution", {"adj": -1}, "adj must not be negative"),
    ("deconvolution", {"adj": 2**63 - 2}, "pad and adj leave spatial axis 0"),
    ("deconvolution", {"stride": 2**62}, "stride, dilate and pad make spatial axis 0 too long"),
    ("deconvolution", {"target_shape": (12,)}, "target_shape must be from 1 to 11"),
    ("deconvolution", {"target_shape": (5, 5)}, "target_shape must have 1 entry"),
]


@pytest.mark.parametrize(("op", "wrong", "message"), ERRORS)
def test_errors_name_the_argument(npx, op, wrong, message):
    keywords = {
        "data": (1, 4, 9),
        "weight": (6, 4, 3) if op == "convolution" else (4, 6, 3),
    } | wrong
    for name in keywords.keys() & {"data", "weight", "bias"}:
        keywords[name] = numpy.ones(keywords[name], "f")
    with pytest.raises(ValueError, match=f"^{op}: {message}"):
        getattr(npx, op)(**keywords)
