import warnings

import numpy
import pytest
from numpy import inf, nan
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from tests.ops.case import nameless, values

TOTALS, EXTREMES, INDICES = ("sum", "mean", "prod"), ("max", "min"), ("argmax", "argmin")


def by_numpy(name, a, **options):
    with warnings.catch_warnings(), numpy.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # about the mean of nothing
        return numpy.asarray(getattr(numpy, name)(a, **options))


def terms(name, array):
    """Factors near 1, whose products stay in range."""
    is_float = "float" in array.dtype.name
    return numpy.asarray(1 + array / 256, array.dtype) if name == "prod" and is_float else array


def case(name, axis):
    def make(shape, dtype):
        if not shape:
            return {"a": values((), dtype)}
        sizes = [*shape]
        sizes[axis] = sizes[axis] or int(name not in TOTALS)  # nothing has no extreme
        return {"a": terms(name, values(sizes, dtype)), "axis": axis}

    def draw(rng, dtype):
        a = terms(name, rng.values(rng.shape(), dtype))
        axes = [i - rng.pick(0, a.ndim) for i in rng.sample(range(a.ndim), rng.randint(0, a.ndim))]
        axis = rng.pick(None, *axes[:1] * 2, *[tuple(axes)] * 3 * (name not in INDICES))
        wide = {"dtype": "float64"} if name in TOTALS and rng.one_in(4) else {}
        return {"a": a, "axis": axis, "keepdims": rng.one_in(2), **wide}

    def reference(a, **options):
        return by_numpy(name, a.astype(float) if "float" in a.dtype.name else a, **options)

    def result_dtype(keywords):
        one = numpy.ones(1, keywords["a"].dtype)
        return keywords.get("dtype") or by_numpy(name, one).dtype.name

    exact = name not in TOTALS
    return nameless(f"_{name}", make, reference, result_dtype=result_dtype, draw=draw, exact=exact)


CASES = [
    case(name, 0 if name in ("mean", "min", "argmin") else -1)
    for name in (*TOTALS, *EXTREMES, *INDICES)
]


@pytest.fixture
def reduce(invoke):
    return lambda name, a, **options: invoke(f"_{name}", a, **options)


def assert_as_numpy(reduce, name, a, **options):
    ours, theirs = reduce(name, a, **options), by_numpy(name, a, **options)
    assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_nans_infinities_and_ties(reduce, isa, dtype):
    lines = [[1, nan, 2, nan], [-inf] * 4, [inf, 1, -inf, inf], [0, 2, 2, -0.0], [-0.0, 0, -1, -1]]
    short = numpy.array(lines, dtype)
    for a in (short, numpy.repeat(short, 23, axis=1)):
        for name in ("sum", *EXTREMES, *INDICES):
            assert_as_numpy(reduce, name, a, axis=1)
            assert_as_numpy(reduce, name, a.T.copy(), axis=0)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint32", "int64", "uint64"])
def test_integers_are_exact_and_wrap(reduce, dtype):
    low, high = numpy.iinfo(dtype).min, numpy.iinfo(dtype).max
    a = numpy.array([[high - 1, high, high], [low + 1, low, low], [low, high, 3]], dtype)
    for name in ("sum", "prod", *EXTREMES, *INDICES):
        for axis in (0, 1, None):
            assert_as_numpy(reduce, name, a, axis=axis)
    assert_as_numpy(reduce, "sum", a, axis=1, dtype="int8")
    assert_allclose(reduce("mean", a[0]), a[0].mean(), rtol=1e-15)


@pytest.mark.parametrize("dtype", ["bool", "int32", "uint8", "float32"])
def test_each_term_is_converted_to_dtype(reduce, dtype):
    for a in (numpy.array([[0.5, 0.75], [1.5, 2.5]]), numpy.array([[1, -1], [2**32, 2**32]])):
        for name in ("sum", "prod"):
            assert_as_numpy(reduce, name, a, axis=1, dtype=dtype)


def test_short_axes(reduce, isa):
    for shape in [(1, 13), (2, 7), (41, 2), (41, 3), (8200, 4), (3, 5, 3), (2, 32, 19)]:
        a = values(shape, "int8").astype("float32")
        assert_as_numpy(reduce, "sum", a, axis=1)
        assert_as_numpy(reduce, "mean", a.astype(float), axis=1)


def test_no_axes_and_empty_axes(reduce):
    for name in (*TOTALS, *EXTREMES):
        assert_as_numpy(reduce, name, values((3, 700), "float32"), axis=())
        assert_as_numpy(reduce, name, values((3, 2), "uint8"), axis=())
        assert_as_numpy(reduce, name, numpy.ones((0, 3)), axis=1)
    for name in TOTALS:
        assert_as_numpy(reduce, name, numpy.ones((2, 0, 3), "float32"), axis=(0, 1), keepdims=True)
    for name in (*EXTREMES, *INDICES):
        assert_as_numpy(reduce, name, numpy.array(2.0), axis=-1)
        with pytest.raises(ValueError, match=rf"{name}: a of shape \(2, 0\) has no elements"):
            reduce(name, numpy.ones((2, 0)), axis=1)


@pytest.mark.cpu_only("large")
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((2**20, 2), 0), ((2**21,), 0), ((2, 65536), 1), ((8192, 8), 0), ((999, 2, 999), (0, 2))],
)
def test_long_sums_do_not_drift(reduce, isa, shape, axis):
    assert_allclose(reduce("mean", numpy.full(shape, 0.1, "float32"), axis=axis), 0.1, rtol=1e-6)


@pytest.mark.cpu_only("large")
def test_an_index_that_float32_cannot_hold(reduce):
    a = numpy.zeros(2**24 + 3, "float32")
    a[[5, -2, -1]] = -0.0, -1, -1
    assert (reduce("argmin", a), reduce("argmax", a)) == (2**24 + 1, 0)


def test_windows_and_slices_give_the_bits_of_their_copies(reduce, isa):
    base = values((5, 70, 40), "float32")
    windows = sliding_window_view(base.ravel()[:400], 33)[::2]
    for a in (windows, base[::-2, 3:, 1:], base[:, 7], base.transpose(1, 0, 2)):
        for name in ("sum", "argmax"):
            for axis in range(a.ndim):
                assert_array_equal(reduce(name, a, axis=axis), reduce(name, a.copy(), axis=axis))
                assert_allclose(reduce(name, a, axis=axis), by_numpy(name, a, axis=axis), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("sum", {"axis": (0, -2)}, ValueError, r"axis must name no axis twice, got \(0, -2\)"),
        ("max", {"axis": (0, 2)}, numpy.exceptions.AxisError, "axis 2 is out of range"),
        ("argmin", {"axis": -3}, numpy.exceptions.AxisError, "axis -3 is out of range"),
        ("mean", {"dtype": "int32"}, TypeError, "dtype must be a float, got int32"),
    ],
)
def test_bad_arguments_are_named(reduce, name, options, error, message):
    with pytest.raises(error, match=f"{name}: {message}"):
        reduce(name, numpy.ones((2, 3)), **options)
