"""What the tests of recording share."""

import numpy
import pytest

needs_numpy_2 = pytest.mark.skipif(
    numpy.__version__.startswith("1."), reason="programs follow NumPy 2, which is the reference"
)


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def assert_close(actual, expected):
    """Of one result or a tuple of them."""
    for got, right in zip(as_tuple(actual), as_tuple(expected), strict=True):
        got, right = numpy.asarray(got), numpy.asarray(right)
        assert (got.shape, got.dtype) == (right.shape, right.dtype)
        if right.dtype.kind in "biu":
            numpy.testing.assert_array_equal(got, right)
        else:
            tolerance = {2: 2e-2, 4: 2e-5, 8: 1e-12}[right.itemsize]
            numpy.testing.assert_allclose(
                got.astype(float), right.astype(float), rtol=tolerance, atol=tolerance
            )


def assert_compiles(npx, function, *arguments):
    """The examples are zeros, so that a frozen value shows."""
    examples = [type(x)(0) if numpy.isscalar(x) else numpy.zeros_like(x) for x in arguments]
    program = npx.compile(function, *examples)
    with numpy.errstate(all="ignore"):
        assert_close(program(*arguments), function(*arguments))
    return program
