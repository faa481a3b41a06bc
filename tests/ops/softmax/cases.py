import numpy
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose

from tests.ops.case import LAYER, Case, values


def logarithm(data, mask=True, axis=-1, temperature=None):
    lines = numpy.atleast_1d(numpy.where(mask, data.astype(float) / (temperature or 1), -inf))
    with numpy.errstate(all="ignore"):
        lines = lines - lines.max(axis, keepdims=True, initial=-inf)
        lines -= numpy.log(numpy.exp(lines).sum(axis, keepdims=True))
    return numpy.where(mask, lines.reshape(data.shape), -inf)


def log_reference(data, length=None, axis=-1, temperature=None, use_length=None, dtype=None):
    if length is None:
        return logarithm(data, True, axis, temperature)
    mask = numpy.arange(data.shape[axis]) < length[..., None]
    return logarithm(data, numpy.moveaxis(mask, -1, axis), axis, temperature)


def reference(*args, **keywords):
    return numpy.exp(log_reference(*args, **keywords))


def plain(axis):
    return lambda shape, dtype: {"data": values(shape, dtype), "axis": axis}


def ragged(axis):
    def make(shape, dtype):
        length = (numpy.arange(shape[1 - axis]) * 7 + 2) % (shape[axis] + 1)
        return plain(axis)(shape, dtype) | {"length": length.astype("int32"), "temperature": 0.5}

    return make


def draw(rng, dtype):
    shape = rng.shape(least_ndim=1)
    axis = rng.randrange(len(shape))
    length = rng.integers(0, shape[axis] + 1, shape[:axis] + shape[axis + 1 :])
    return {
        "data": rng.values(shape, dtype),
        "axis": axis - rng.pick(0, len(shape)),
        "temperature": rng.pick(None, 1, 0.25, 3, -2),
        **rng.pick({}, {"length": length}, {"length": length, "use_length": True}),
        **rng.pick({}, {}, {"dtype": "float64"}),
    }


def masked(axis, mask_rows):
    def make(shape, dtype):
        mask = values(shape and (min(shape[0], mask_rows), shape[1]), "int8", 1) > 0
        return plain(axis)(shape, dtype) | {"mask": numpy.asarray(mask)}

    return make


def draw_masked(rng, dtype):
    shape = rng.shape(least_ndim=1)
    return {
        "data": rng.values(shape, dtype),
        "mask": rng.values(rng.pick(shape, rng.broadcast_shape(shape)), rng.pick("bool", "int32")),
        "axis": rng.randrange(-len(shape), len(shape)),
        "temperature": rng.pick(1.0, 0.25, -2),
    }


ANY_RANK = LAYER | {"takes_0d": True}
CASES = [
    Case("softmax", plain(-1), reference, draw=draw, **ANY_RANK),
    Case("softmax", plain(0), reference, "axis=0", **ANY_RANK),
    Case("softmax", ragged(1), reference, "length", **LAYER),
    Case("softmax", ragged(0), reference, "length, axis=0", **LAYER),
    Case("log_softmax", ragged(1), log_reference, draw=draw, slow_on_gpu=True, **LAYER),
    Case(
        "masked_softmax",
        masked(-1, 1),
        lambda **given: numpy.exp(logarithm(**given)),
        draw=draw_masked,
        **ANY_RANK,
    ),
    Case("masked_log_softmax", masked(0, inf), logarithm, draw=draw_masked, **ANY_RANK),
]

LOW, HIGH = 1 / (1 + numpy.e), numpy.e / (1 + numpy.e)
each_axis = pytest.mark.parametrize("axis", [0, 1])
each_width = pytest.mark.parametrize("dtype", ["float32", "float64"])


def repeated(line, axis, dtype):
    return numpy.stack([numpy.array(line, dtype)] * 3, axis=1 - axis)


@each_axis
@each_width
@pytest.mark.parametrize(
    ("line", "options", "expected"),
    [
        ([-30000, -29999, -inf], {}, [LOW, HIGH, 0]),
        ([1e8, 1e8], {}, [0.5, 0.5]),
        ([3e38, -3e38], {}, [1, 0]),
        ([0, -80], {}, [1, numpy.exp(-80)]),
        ([1, nan, 2], {}, [nan] * 3),
        ([1, inf], {}, [nan] * 2),
        ([-inf, -inf], {}, [nan] * 2),
        ([1, 2, nan], {"length": [2] * 3}, [LOW, HIGH, 0]),
        ([1, nan, 2], {"length": [2] * 3}, [nan, nan, 0]),
        ([inf, nan], {"length": [0] * 3}, [0, 0]),
        ([1000, 1001, -5], {"length": [2] * 3, "temperature": -1}, [HIGH, LOW, 0]),
        ([3e38, 2e38], {"temperature": 0.01}, [1, 0]),
        ([0, 2**16, -inf], {"temperature": 2**16}, [LOW, HIGH, 0]),
        ([0, 2**-19, -1], {"temperature": 2**-19}, [LOW, HIGH, 0]),
        ([1, 2, 2], {"temperature": 1e-50}, [0, 0.5, 0.5]),
        ([1, 2, -inf], {"temperature": 1e50}, [0.5, 0.5, 0]),
    ],
)
def test_extreme_and_masked_values(npx, isa, axis, dtype, line, options, expected):
    result = npx.softmax(repeated(line, axis, dtype), axis=axis, **options)
    assert result.dtype == dtype
    assert_allclose(result, repeated(expected, axis, float), rtol=1e-6)


@each_axis
@each_width
@pytest.mark.parametrize(("length", "slope"), [(0, 0), (2, LOW * HIGH)])
def test_nothing_flows_back_through_a_masked_place(npx, isa, axis, dtype, length, slope):
    _, back = npx.vjp(npx.softmax, repeated([1, 2, nan], axis, dtype), [length] * 3, axis)
    gradient = back(repeated([1, 0, inf], axis, dtype))["data"]
    assert_allclose(gradient, repeated([slope, -slope, 0], axis, float), rtol=1e-6)
    assert not back(None)["data"].any()


@each_axis
def test_logarithms_far_from_zero(npx, isa, axis):
    for line, expected in [
        ([1e8, 1e8], numpy.log([0.5, 0.5])),
        ([-30000, -29999, -inf], [numpy.log(LOW), numpy.log(HIGH), -inf]),
        ([0, -1000], [0, -1000]),
        ([-18, 0, -18], [-18, -2 * numpy.exp(-18), -18]),
        ([1, nan], [nan, nan]),
    ]:
        result = npx.log_softmax(repeated(line, axis, "float32"), axis)
        assert_allclose(result, repeated(expected, axis, float), rtol=1e-6)


@each_axis
@pytest.mark.parametrize("log", [False, True])
def test_masked_places_and_lines_give_nothing_either_way(npx, axis, log):
    data, mask, head = (
        numpy.moveaxis(numpy.array(lines, "float32"), 1, axis)
        for lines in (
            [[1, 2, nan], [inf, nan, 1]],
            [[1, 0.5, 0], [0] * 3],
            [[1, 0, inf], [nan] * 3],
        )
    )
    result, back = npx.vjp(npx.masked_log_softmax if log else npx.masked_softmax, data, mask, axis)
    shares = numpy.exp(result) if log else result
    assert_allclose(numpy.moveaxis(shares, axis, 1), [[LOW, HIGH, 0], [0] * 3], rtol=1e-6)
    slope = HIGH if log else LOW * HIGH
    gradient = numpy.moveaxis(back(head)["data"], axis, 1)
    assert_allclose(gradient, [[slope, -slope, 0], [0] * 3], rtol=1e-6)


@pytest.mark.parametrize("shape", [(2,), (4, 2, 3), (1, 2, 3)])
def test_a_mask_must_broadcast_to_the_data(npx, shape):
    with pytest.raises(ValueError, match=r"masked_softmax: mask of shape .* \(2, 3\)"):
        npx.masked_softmax(numpy.ones((2, 3)), numpy.ones(shape, bool))


@pytest.mark.parametrize(
    ("data", "dtype", "result_dtype"),
    [
        (numpy.array([1e9, 1e9 + 1]), "float16", "float16"),
        (numpy.array([2**30, 2**30 + 1], "int32"), None, "float32"),
        (numpy.array([1, 2], "float16"), "float64", "float64"),
    ],
)
def test_the_data_is_not_rounded_to_the_results_dtype(npx, data, dtype, result_dtype):
    result, back = npx.vjp(npx.softmax, data, dtype=dtype)
    assert result.dtype == result_dtype
    assert_allclose(result, [LOW, HIGH], rtol=4 * numpy.finfo(result_dtype).eps)
    gradient = back([1, 0])["data"]
    assert gradient.dtype == (data.dtype if data.dtype.kind == "f" else "float32")
    assert_allclose(gradient, [LOW * HIGH, -LOW * HIGH], rtol=2e-3)


@each_width
def test_many_short_lines(npx, isa, dtype):
    for length in range(1, 7):
        data, head = values((83, length), dtype), values((83, length), dtype, 1)
        shares, back = npx.vjp(npx.softmax, data)
        assert_allclose(shares, reference(data), rtol=1e-6)
        expected = shares * (head - (head * shares).sum(1, keepdims=True))
        assert_allclose(back(head)["data"], expected, atol=1e-6)


@pytest.mark.parametrize("length", [2, [2], [2.0]])
def test_a_vector_has_one_length(npx, length):
    assert_allclose(npx.softmax(numpy.arange(3.0), length), [LOW, HIGH, 0])


@pytest.mark.cpu_only("large")
@pytest.mark.parametrize(
    ("shape", "axis"), [((2**21,), 0), ((2**19, 2), 0), ((2, 70, 1100), 1), ((1500, 3), 1)]
)
def test_long_lines_and_many_tiles(npx, isa, shape, axis):
    data = values(shape, "float32")
    length = shape[axis] - values(numpy.delete(shape, axis), "int64")
    assert_allclose(npx.softmax(data, length, axis), reference(data, length, axis), rtol=2e-6)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"axis": 2}, numpy.exceptions.AxisError, "axis 2 is out of range"),
        ({"temperature": 0}, ValueError, "temperature"),
        ({"temperature": nan}, ValueError, "temperature"),
        ({"temperature": inf}, ValueError, "temperature"),
        ({"dtype": "int32"}, TypeError, "dtype must be a float, got int32"),
        ({"use_length": True}, ValueError, "use_length=True needs length"),
        ({"length": [1, 1], "use_length": False}, ValueError, "use_length=False, but length"),
        ({"length": [1, 1, 1]}, ValueError, r"length must have shape \(2,\), got \(3,\)"),
    ],
)
def test_bad_arguments_are_named(npx, options, error, message):
    with pytest.raises(error, match=f"softmax: {message}"):
        npx.softmax(numpy.ones((2, 3)), **options)


@pytest.mark.parametrize("bad", [-1, 4, 1.5, nan])
def test_a_bad_length_is_refused(npx, bad):
    with pytest.raises(ValueError, match=rf"softmax: length\[1\] .* from 0 to 3, got {bad}"):
        npx.softmax(numpy.ones((2, 3)), [3, bad])


@pytest.mark.cpu_only("a GPU finds a bad length after it has written")
def test_a_bad_length_changes_nothing(npx):
    out = numpy.full((2, 3), 7.0)
    with pytest.raises(ValueError, match="length"):
        npx.softmax(numpy.ones((2, 3)), [3, 4], out=out)
    assert (out == 7).all()
