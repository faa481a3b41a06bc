import functools

import numpy
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose

import pkg
from tests.helpers import assert_identical, random_array
from tests.ops.activation.cases import ACTIVATIONS, LEAKY, leaky_relu

each_type = pytest.mark.parametrize("act_type", [*ACTIVATIONS, *LEAKY])
each_width = pytest.mark.parametrize("dtype", ["float32", "float64"])


def result_and_gradient(npx, act_type, x):
    function = npx.activation if act_type in ACTIVATIONS else npx.leaky_relu
    result, back = npx.vjp(function, x, act_type=act_type)
    return result, back(numpy.ones_like(x))["data"]


@each_type
@each_width
def test_values_and_gradients_of_every_size(isa, act_type, dtype):
    sizes = numpy.append(numpy.linspace(0.01, 12, 400), numpy.geomspace(1e-30, 80, 101))
    x = numpy.append(sizes, -sizes).astype(dtype)
    exact = ACTIVATIONS.get(act_type) or functools.partial(LEAKY[act_type], slope=0.25)
    result, gradient = result_and_gradient(pkg.npx, act_type, x)
    x, eps = x.astype(float), numpy.finfo(dtype).eps
    # The reference's own error grows with x. gelu's is relative to x, as it is by erf.
    room = 4 * eps * abs(exact(x)) + 2e-16 * abs(x * exact(x)) + (act_type == "gelu") * eps * abs(x)
    assert (abs(result - exact(x)) <= room).all()
    away = abs(x) > 1e-3
    slopes = (exact(x + 1e-5) - exact(x - 1e-5)) / 2e-5
    assert_allclose(gradient[away], slopes[away], rtol=4 * eps, atol=max(4 * eps, 2e-9))


SELU = 1.0507009873554805 * numpy.array([-1.6732632423543772, 1])


# At -inf, -2^100, 0, 2^100 and inf.
@pytest.mark.parametrize(
    ("act_type", "results", "gradients"),
    [
        ("relu", [0, 0, 0, 2**100, inf], [0, 0, 0, 1, 1]),
        ("sigmoid", [0, 0, 0.5, 1, 1], [0, 0, 0.25, 0, 0]),
        ("log_sigmoid", [-inf, -(2**100), -numpy.log(2), 0, 0], [1, 1, 0.5, 0, 0]),
        ("tanh", [-1, -1, 0, 1, 1], [0, 0, 1, 0, 0]),
        ("softrelu", [0, 0, numpy.log(2), 2**100, inf], [0, 0, 0.5, 1, 1]),
        ("softsign", [-1, -1, 0, 1, 1], [0, 0, 1, 0, 0]),
        ("mish", [0, 0, 0, 2**100, inf], [0, 0, 0.6, 1, 1]),
        ("leaky", [-inf, -(2**98), 0, 2**100, inf], [0.25, 0.25, 0.25, 1, 1]),
        ("elu", [-0.25, -0.25, 0, 2**100, inf], [0, 0, 0.25, 1, 1]),
        ("selu", [SELU[0], SELU[0], 0, SELU[1] * 2.0**100, inf], [0, 0, -SELU[0], *SELU[[1, 1]]]),
        ("gelu", [0, 0, 0, 2**100, inf], [0, 0, 0.5, 1, 1]),
    ],
)
@each_width
def test_nothing_overflows_and_nan_stays(isa, dtype, act_type, results, gradients):
    x = numpy.array([-inf, -(2.0**100), 0, 2.0**100, inf, nan], dtype)
    result, gradient = result_and_gradient(pkg.npx, act_type, x)
    assert_allclose(result, numpy.array([*results, nan], float), rtol=3e-7)
    assert_allclose(gradient[:-1], gradients, rtol=3e-7, atol=1e-30)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    ("act_type", "x"), [("softrelu", 95), ("log_sigmoid", -200), ("mish", inf)]
)
def test_far_from_zero_it_is_the_identity(npx, dtype, act_type, x):
    assert result_and_gradient(npx, act_type, numpy.array([x], dtype)) == ([x], [1])


def test_relu_stops_an_infinite_head(npx):
    _, back = npx.vjp(npx.relu, [-1.0, 0, 1])
    assert back([inf, nan, 2])["data"].tolist() == [0, 0, 2]


@pytest.mark.parametrize("shape", [(3,), (1,), (), (3, 3), (1, 1, 3), (3, 1, 1), (3, 3, 3)])
def test_gamma_starts_at_the_channels_unless_it_has_every_axis(npx, shape):
    x, gamma = random_array((3, 3, 3), "float64"), random_array(shape, "float64", 1)
    result, back = npx.vjp(npx.leaky_relu, x, gamma, "prelu")
    assert_identical(result, leaky_relu(x, gamma, "prelu"))
    # The result is linear in gamma.
    units = numpy.eye(gamma.size).reshape(gamma.size, *shape)
    sums = [(leaky_relu(x.clip(max=0), numpy.asarray(unit), "prelu") * x).sum() for unit in units]
    assert_allclose(back(x, "gamma")["gamma"], numpy.reshape(sums, shape), rtol=1e-14)
    assert_identical(back(x, "data")["data"], result)
    assert not any(gradient.any() for gradient in back(None).values())


@pytest.mark.cpu_only("large")
def test_the_gradient_of_gamma_does_not_drift():
    x = numpy.full((2**20, 2), -0.1, "float32")
    _, back = pkg.npx.vjp(pkg.npx.leaky_relu, x, numpy.ones(2, "float32"), "prelu")
    assert_allclose(back(numpy.ones_like(x))["gamma"], -0.1 * 2**20, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"act_type": "rrelu"}, "act_type .*rrelu"),
        ({"act_type": "prelu"}, "act_type='prelu' needs gamma"),
        ({"gamma": [1, 1, 1]}, "only act_type='prelu' takes gamma"),
        ({"gamma": [1] * 4, "act_type": "prelu"}, r"gamma of shape \(4,\) .* \(2, 3, 4\)"),
        ({"gamma": [[[[1]]]], "act_type": "prelu"}, r"gamma of shape \(1, 1, 1, 1\)"),
    ],
)
def test_bad_arguments_are_named(npx, options, message):
    with pytest.raises(ValueError, match=f"leaky_relu: {message}"):
        npx.leaky_relu(numpy.ones((2, 3, 4)), **options)
