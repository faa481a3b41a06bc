"""Results of more than 2^31 elements."""

import numpy

from pkg import npx
from tests.helpers import random_array

ROWS, UNITS = 2**25 + 3, 64


def test_fully_connected():
    x, weight = numpy.ones((ROWS, 1), "float32"), random_array((UNITS, 1))
    x[-1] = 2
    result = npx.fully_connected(x, weight)
    assert result.size > 2**31
    numpy.testing.assert_array_equal(result[[0, -2, -1]], x[[0, -2, -1]] * weight.T)


def test_rnn():
    # Each unit counts the steps so far, times its own number.
    steps, batch, units = 2**19 + 1, 512, 8
    scales = numpy.arange(1, units + 1)
    parameters = numpy.concatenate([scales, numpy.eye(units).ravel(), numpy.zeros(2 * units)])
    data = numpy.broadcast_to(numpy.float32(1), (steps, batch, 1))
    result = npx.rnn(
        data, parameters.astype("float32"), mode="rnn_relu", state_size=units, num_layers=1
    )
    assert result.size > 2**31
    numpy.testing.assert_array_equal(result[[0, -1], -1], numpy.outer([1, steps], scales))
