import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pkg
from tests.helpers import FLOATS, LAYOUTS, assert_identical, random_array
from tests.ops.rnn.rnn_reference import assert_close

HALVES = [numpy.float16, pytest.importorskip("ml_dtypes").bfloat16]


def make_arrays(rows, features, units, dtype="float32"):
    shapes = (rows, features), (units, features), (units,), (rows, units)
    return [random_array(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def expected_results(*arrays):
    x, weight, bias, head = (array.astype("float64") for array in arrays)
    return x @ weight.T + bias, head @ weight, head.T @ x, head.sum(axis=0)


def all_results(npx, x, weight, bias, head):
    result, back = npx.vjp(npx.fully_connected, x, weight, bias)
    return result, *back(head).values()


@given(
    rows=st.integers(0, 20),
    features=st.integers(0, 40),
    units=st.integers(0, 150),
    dtype=st.sampled_from(FLOATS),
)
def test_matches_numpy(npx, isa, rows, features, units, dtype):
    x, weight, bias, _ = arrays = make_arrays(rows, features, units, dtype)
    expected = expected_results(*arrays)
    assert_close(all_results(npx, *arrays), expected, dtype)
    results = [
        npx.prepare(npx.fully_connected, weight=weight, bias=bias)(x),
        npx.prepare(npx.fully_connected, weight=weight)(x, bias),
        npx.fully_connected(x, weight),
    ]
    assert_close(results, [expected[0], expected[0], expected[0] - bias], dtype)


@pytest.mark.parametrize("dtype", FLOATS[1:])
@pytest.mark.parametrize("sizes", [(1, 900, 1100), (3, 530, 70), (403, 270, 217), (2500, 9, 3)])
@pytest.mark.cpu_only("large, for the CPU's threads")
def test_large_products_on_any_number_of_threads(isa, dtype, sizes):
    x, weight, bias, _ = arrays = make_arrays(*sizes, dtype)
    plan = pkg.npx.prepare(pkg.npx.fully_connected, weight=weight, bias=bias)
    pkg.set_num_threads(1)
    alone, expected = [*all_results(pkg.npx, *arrays), plan(x)], expected_results(*arrays)
    assert_close(alone, [*expected, expected[0]], dtype)
    for threads in (2, 5):
        pkg.set_num_threads(threads)
        for ours, theirs in zip([*all_results(pkg.npx, *arrays), plan(x)], alone, strict=True):
            assert_identical(ours, theirs)


def test_flatten(npx):
    x, weight = random_array((2, 3, 4)), random_array((5, 12))
    assert_close([npx.fully_connected(x, weight)], [x.reshape(2, 12) @ weight.T], "float32")
    for each in (x, x[0, 0]):
        result, back = npx.vjp(npx.fully_connected, each, weight[:, :4], flatten=False)
        expected = each @ weight[:, :4].T, result @ weight[:, :4]
        assert_close([result, back(result)["x"]], expected, "float32")


def test_dtypes_follow_the_weight(npx):
    assert npx.fully_connected([[0.1]], numpy.array([[2.0]]), [0.1]).item() == 0.1 * 2 + 0.1
    assert_identical(npx.fully_connected([[1, 2]], [[3, 4]]), numpy.array([[11]], "float32"))
    ones = numpy.ones((1, 4096), "float16")  # a float16 sum would stop at 2048
    assert_identical(npx.fully_connected(ones, ones), numpy.array([[4096]], "float16"))


def every_way(npx, x, weight, bias=None):
    """The result of a plain call, of a plan and of vjp."""
    plan = npx.prepare(npx.fully_connected, weight=weight, bias=bias)
    recorded, _ = npx.vjp(npx.fully_connected, x, weight, bias)
    return npx.fully_connected(x, weight, bias), plan(x), recorded


@pytest.mark.parametrize("units", [1, 5])
@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("wider", ["float32", "float64", "int32", "other half"])
def test_half_weights_do_not_narrow_the_data(npx, half, wider, units):
    dtype = HALVES[1 - HALVES.index(half)] if wider == "other half" else wider
    # Each half float holds a number that the other one cannot.
    value = {"float16": 1025, "bfloat16": 2**17}.get(numpy.dtype(dtype).name, 100_001)
    x, weight = numpy.full((2, 1), value, dtype), numpy.full((units, 1), 2**-10, half)
    for result in every_way(npx, x, weight):
        assert_identical(result, numpy.full((2, units), value / 1024, "float32"))
    _, back = npx.vjp(npx.fully_connected, x, weight)
    grads = back(numpy.ones((2, units), "float32"))
    assert_identical(grads["x"], numpy.full((2, 1), units / 1024, "float32"))
    assert_identical(grads["weight"], numpy.full((units, 1), 2 * value, "float32"))


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("wider", ["float32", "float64"])
def test_half_weights_do_not_narrow_the_bias(npx, half, wider):
    x, weight = numpy.ones((2, 1), half), numpy.ones((5, 1), half)
    for result in every_way(npx, x, weight, numpy.full(5, 100_001, wider)):
        assert_identical(result, numpy.full((2, 5), 100_002, "float32"))
    for result in every_way(npx, x, weight, numpy.ones(5, half)):
        assert_identical(result, numpy.full((2, 5), 2, half))


@pytest.mark.parametrize("units", [1, 5])
@pytest.mark.parametrize("dtype", [*HALVES, "float32", "float64"])
def test_integer_weights_take_the_dtype_of_the_data(npx, dtype, units):
    # Rounded to the next narrower float, or to a half one, these two weights would cancel.
    large = 2**40 if dtype == "float64" else 2**20
    x, weight = numpy.ones((2, 2), dtype), numpy.tile([large + 1, -large], (units, 1))
    for result in every_way(npx, x, weight):
        assert_identical(result, numpy.ones((2, units), dtype))
    weight = numpy.array([[large + 1], [-large]])
    _, back = npx.vjp(npx.fully_connected, x[:, :1], weight)
    assert_identical(back(x)["x"], numpy.ones((2, 1), dtype))


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.cpu_only("the CPU reads half weights in place for a few rows")
def test_half_weights_give_the_bits_of_their_float32_copy(isa, half):
    pkg.set_num_threads(2)
    for sizes in [(1, 5, 5), (4, 37, 19), (2, 4200, 70)]:
        x, weight, bias, _ = make_arrays(*sizes)
        weight = weight.astype(half)
        for more in ([], [bias]):
            expected = pkg.npx.fully_connected(x, weight.astype("float32"), *more)
            assert_identical(pkg.npx.fully_connected(x, weight, *more), expected)


def test_a_vector_is_told_that_it_has_no_batch_axis(npx):
    x, weight = numpy.ones(3), numpy.ones((5, 3))
    plan = npx.prepare(npx.fully_connected, weight=weight)
    for call in (lambda: npx.fully_connected(x, weight), lambda: plan(x)):
        with pytest.raises(ValueError, match=r"x of shape \(3,\) has no batch axis") as error:
            call()
        assert "weight" not in str(error.value)
    assert_identical(npx.fully_connected(x[None], weight), numpy.full((1, 5), 3.0))
    assert_identical(npx.fully_connected(x, weight, flatten=False), numpy.full(5, 3.0))


@pytest.mark.parametrize("rows", [1, 7])
def test_special_values_stay_in_their_place(npx, isa, rows):
    x, weight = numpy.ones((rows, 3), "float32"), numpy.zeros((3, 3), "float32")
    weight[:, 2] = numpy.inf, numpy.nan, 1e-40
    assert_identical(npx.fully_connected(x, weight), numpy.tile(weight[:, 2], (rows, 1)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_and_in_place(npx, layout):
    arrays = make_arrays(7, 5, 5)[:3]
    x, weight, bias = map(LAYOUTS[layout], arrays)
    assert_identical(npx.fully_connected(x, weight, bias, out=x), npx.fully_connected(*arrays))


VIEWS = {
    "transposed": lambda array: array.T.copy().T,
    "sliced": lambda array: numpy.concatenate([array, array], axis=-1)[..., : array.shape[-1]],
    "reversed": LAYOUTS["reversed"],
    "every_other": LAYOUTS["every_other"],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("sizes", [(1, 70, 19), (3, 5, 4), (19, 70, 2), (19, 3, 9), (13, 20, 67)])
def test_strides_change_no_bit(npx, isa, view, sizes):
    x, weight, bias, head = arrays = make_arrays(*sizes)
    from_dense = all_results(npx, *arrays)
    for strided in (VIEWS[view](x), weight), (x, VIEWS[view](weight)):
        results = all_results(npx, *strided, bias, head)
        for ours, expected in zip(results, from_dense, strict=True):
            assert_identical(ours, expected)


@pytest.mark.parametrize("flatten", [True, False])
def test_leading_and_trailing_axes_of_views(npx, flatten):
    whole = random_array((4, 6, 1, 8))
    broadcast = numpy.broadcast_to(whole[0, 0], whole.shape)
    for x in whole[::2], whole[:, :3], whole[..., ::2], whole[..., :5], whole.T, broadcast:
        weight = random_array((5, x[0].size if flatten else x.shape[-1]))
        expected = npx.fully_connected(x.copy(), weight, flatten=flatten)
        assert_identical(npx.fully_connected(x, weight, flatten=flatten), expected)


@pytest.mark.parametrize("dtype", FLOATS)
def test_results_and_gradients_accumulate(npx, dtype):
    *inputs, head = arrays = make_arrays(7, 5, 9, dtype)
    expected = expected_results(*arrays)
    totals = [numpy.ones(array.shape, dtype) for array in expected]
    _, back = npx.vjp(npx.fully_connected, *inputs, out=totals[0], req="add")
    back(head, out=totals[1:], req="add")
    back(None, out=totals[1:], req="add")
    assert_close(totals, [array + 1 for array in expected], dtype)
    assert_identical(back(None, "weight")["weight"], numpy.zeros((9, 5), dtype))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": numpy.ones((2, 4))}, r"weight must have shape \(5, 4\) .* got \(5, 3\)"),
        ({"x": numpy.ones(3)}, r"x of shape \(3,\) has no batch axis"),
        ({"x": numpy.ones(())}, "x must have an axis"),
        ({"weight": numpy.ones(3)}, r"weight must have shape \(units, features\), got \(3,\)"),
        ({"bias": numpy.ones(4)}, r"bias must have shape \(5,\), got \(4,\)"),
        ({"num_hidden": 4}, "num_hidden=4"),
        ({"no_bias": True}, "no_bias=True"),
        ({"no_bias": False, "bias": None}, "no_bias=False"),
    ],
)
def test_bad_arguments(npx, change, message):
    x, weight, bias, _ = make_arrays(2, 3, 5)
    good = {"x": x, "weight": weight, "bias": bias, "num_hidden": 5, "no_bias": False}
    assert npx.fully_connected(**good).shape == (2, 5)
    with pytest.raises(ValueError, match=f"fully_connected.*{message}"):
        npx.fully_connected(**good | change)
