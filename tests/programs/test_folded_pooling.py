"""A convolution that has taken in the max pooling after it."""

import numpy
import pytest

import pkg


def maxima_of_pairs(x):
    for axis in range(2, x.ndim):
        starts = numpy.arange(0, x.shape[axis] - 1, 2)
        x = numpy.maximum(x.take(starts, axis), x.take(starts + 1, axis))
    return x


def whole_numbers(rng, shape, dtype="float32"):
    """Their sums are exact in any order."""
    return rng.integers(-4, 5, shape).astype(dtype)


def test_random_layers(npx, isa):
    rng, folded = numpy.random.default_rng(0), 0
    for _ in range(120):
        pick = rng.choice
        dtype, rank, groups = pick(["f4", "f4", "f8"]), pick([1, 2, 2]), pick([1, 1, 2])
        sizes = [pick([11, 12, 37, 70]) for _ in range(rank - 1)]
        sizes += [pick([11, 14, 33, 130, 5000 if rank == 1 else 700])]
        channels, taps = pick([1, 3, 20]), [pick([1, 3, 3, 4]) for _ in sizes]
        x = whole_numbers(rng, (pick([1, 2]), groups * channels, *sizes), dtype)
        x.flat[rng.integers(x.size, size=2)] = numpy.nan
        weight = whole_numbers(rng, (groups * pick([2, 7, 8, 13]), channels, *taps), dtype)
        bias = whole_numbers(rng, len(weight), dtype)
        options = {name: int(pick([1, 1, 2])) for name in ("stride", "dilate")}
        options |= {"pad": int(pick(3)), "num_group": int(groups)}
        activate = pick([npx.relu, lambda y: y])

        def layer(x, weight=weight, bias=bias, options=options, activate=activate):
            return activate(npx.convolution(x, weight, bias, **options))

        pkg.set_num_threads(int(pick([1, 2])))
        program = npx.compile(lambda x, layer=layer: npx.pooling(layer(x), kernel=2, stride=2), x)
        folded += "+pooling" in str(program)
        numpy.testing.assert_array_equal(program(x), maxima_of_pairs(layer(x)), str(program))
    assert folded > 40


@pytest.mark.parametrize(
    "after",
    [
        lambda npx, y: (y, npx.pooling(y, kernel=2, stride=2)),
        lambda npx, y: (npx.pooling(npx.pooling(y, kernel=2, stride=2), kernel=2, stride=2),),
        lambda npx, y: (npx.pooling(y[..., 1:], kernel=2, stride=2),),
        lambda npx, y: (npx.pooling(y.swapaxes(2, 3), kernel=2, stride=2),),
        lambda npx, y: (npx.pooling(y.reshape(1, 8, -1), kernel=2, stride=2),),
        lambda npx, y: (npx.pooling(y, kernel=2),),
        lambda npx, y: (npx.pooling(y, kernel=(1, 2), stride=2),),
        lambda npx, y: (npx.pooling(y, kernel=2, stride=2, pad=(1, 1, 0, 0)),),
        lambda npx, y: (npx.pooling(y, kernel=2, stride=2, dilate=2),),
        lambda npx, y: (npx.pooling(y, kernel=2, stride=2, pooling_convention="full"),),
        lambda npx, y: (npx.pooling(y, kernel=2, stride=2, pool_type="sum"),),
        lambda npx, y: (npx.pooling(y, kernel=2, stride=2, layout="NHWC"),),
    ],
)
def test_what_only_looks_alike(npx, after):
    rng = numpy.random.default_rng(1)
    x, weight = whole_numbers(rng, (1, 3, 41, 41)), whole_numbers(rng, (8, 3, 3, 3))

    def network(x):
        return after(npx, npx.convolution(x, weight, pad=1))

    for got, right in zip(npx.compile(network, x)(x), network(x), strict=True):
        numpy.testing.assert_array_equal(got, right)
