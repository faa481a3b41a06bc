"""npx.batch_dot and the product that programs record for `@`."""

import functools
import itertools

import numpy
import pytest

from tests.helpers import DTYPES, assert_identical, random_array
from tests.ops.dense.cases import batch_dot
from tests.ops.harness import assert_close, assert_same


@pytest.fixture
def matmul(invoke):
    return functools.partial(invoke, "_matmul")


def test_matmul_promotes_and_wraps_as_numpy_does(matmul):
    for first, second in itertools.product(DTYPES, repeat=2):
        a, b = random_array((2, 1, 3), first), random_array((3, 2), second, 1)
        with numpy.errstate(all="ignore"):
            expected = a @ b
        assert matmul(a, b).dtype == expected.dtype
        assert_close([matmul(a, b)], [expected])


def test_many_true_terms_stay_true(matmul):
    assert_identical(matmul(numpy.ones(256, bool), numpy.ones(256, bool)), numpy.True_)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_matmul_of_vectors_empty_arrays_and_deep_batches(matmul, dtype):
    shapes = [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 3, 5), (5,)),
        ((2, 1, 1, 5), (5, 3)),
        ((0,), (0,)),
        ((2, 3, 0), (0, 4)),
        ((0, 3, 2), (1, 2, 4)),
        ((2, 1, 2, 1, 2, 1, 2, 3), (2, 1, 2, 1, 2, 3, 2)),
    ]
    for of_a, of_b in shapes:
        a, b = random_array(of_a, dtype), random_array(of_b, dtype, 1)
        assert_close([matmul(a, b)], [numpy.asarray(a @ b)])


@pytest.mark.parametrize(
    "sizes",
    [(3, 3, 3), (16, 16, 16), (1, 70, 37), (2, 33, 130), (37, 70, 1), (33, 8, 9), (40, 9, 2)],
)
@pytest.mark.cpu_only("many calls, for the CPU's kernels")
def test_the_order_of_the_axes_in_memory_changes_no_bit(matmul, isa, sizes):
    rows, inner, columns = sizes
    a, b = random_array((3, rows, inner)), random_array((3, inner, columns), seed=1)

    def stored_as(array, order):
        return array.transpose(order).copy().transpose(numpy.argsort(order))

    for right in (b, b[:1]):
        expected = matmul(a, right)
        assert_close([expected], [batch_dot(a, right)])
        for one, other in itertools.product([(0, 1, 2), (0, 2, 1), (1, 0, 2), (2, 1, 0)], repeat=2):
            assert_same([matmul(stored_as(a, one), stored_as(right, other))], [expected])


def test_rows_that_strides_keep_apart_are_summed_in_the_same_order(matmul):
    a, b = random_array((2, 3, 40)), random_array((40, 5), seed=1)
    assert_same([matmul(a.swapaxes(0, 1).copy().swapaxes(0, 1), b)], [matmul(a, b)])


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
def test_gradients_are_summed_over_broadcast_axes(npx, transpose_a, transpose_b):
    for of_a, of_b in [((2, 1), (3,)), ((), (2,)), ((2,), ()), ((2, 1, 2), (1, 2, 2))]:
        a, b = random_array((*of_a, 2, 3), "float64"), random_array((*of_b, 3, 4), "float64", 1)
        head = random_array((a @ b).shape, "float64", 2)

        def summed(gradient, like):
            gradient = gradient.sum(tuple(range(gradient.ndim - like.ndim)))
            return gradient.sum(tuple(numpy.flatnonzero(numpy.equal(like.shape, 1))), keepdims=True)

        def given(array, is_transposed):
            return array.swapaxes(-1, -2).copy() if is_transposed else array

        arguments = given(a, transpose_a), given(b, transpose_b), transpose_a, transpose_b
        result, back = npx.vjp(npx.batch_dot, *arguments)
        expected = [
            a @ b,
            given(summed(head @ b.swapaxes(-1, -2), a), transpose_a),
            given(summed(a.swapaxes(-1, -2) @ head, b), transpose_b),
        ]
        assert_close([result, *back(head).values()], expected)
        assert_close([back(head, ("b",))["b"]], expected[2:])


@pytest.mark.cpu_only("slow to emulate")
def test_a_gradient_summed_over_a_long_batch_does_not_drift(npx):
    a, b = numpy.ones((2, 2), "float32"), numpy.full((1 << 17, 2, 2), 0.1, "float32")
    result, back = npx.vjp(npx.batch_dot, a, b)
    assert_close([back(numpy.ones_like(result), ("a",))["a"]], [numpy.full((2, 2), 0.1 * 2**18)])


def test_wrong_shapes_are_named(npx, matmul):
    ones = numpy.ones
    for function in (npx.batch_dot, matmul):
        with pytest.raises(ValueError, match=r"a of shape \(2, 3\) has 3 .* \(4, 5\) has 4"):
            function(ones((2, 3)), ones((4, 5)))
        with pytest.raises(ValueError, match=r"\(2, 1, 1\) and b has shape \(3, 1, 1\).*broadcast"):
            function(ones((2, 1, 1)), ones((3, 1, 1)))
    with pytest.raises(ValueError, match=r"b has shape \(3,\), but each needs two axes"):
        npx.batch_dot(ones((2, 3)), ones(3))


def test_forward_stype_has_no_effect(npx):
    assert npx.batch_dot([[[1, 2]]], [[[3], [4]]], forward_stype="csr").tolist() == [[[11]]]
