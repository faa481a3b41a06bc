import numpy
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from tests.ops.case import LAYER, Case, layer_dtype, values


def along(vector, axis, ndim):
    return numpy.moveaxis(vector.astype(float).reshape(-1, *[1] * (ndim - 1)), 0, axis)


def moments(x, axes):
    """NaN where there are no elements."""
    with numpy.errstate(invalid="ignore"):
        count = numpy.prod(numpy.array(x.shape)[[*axes]])
        mean = x.sum(axes, keepdims=True) / count
        return mean, numpy.square(x - mean).sum(axes, keepdims=True) / count


def layer_norm(data, gamma, beta, axis=-1, eps=1e-5, output_mean_var=False):
    x, ndim = data.astype(float), data.ndim
    mean, variance = moments(x, (axis,))
    deviation = numpy.sqrt(variance + eps)
    y = (x - mean) / deviation * along(gamma, axis, ndim) + along(beta, axis, ndim)
    return (y, mean, deviation) if output_mean_var else y


def batch_norm(x, gamma, beta, running_mean, running_var, training, eps=1e-3, axis=1, **options):
    x, ndim = x.astype(float), x.ndim
    mean, variance = along(running_mean, axis, ndim), along(running_var, axis, ndim)
    if training and not options.get("use_global_stats"):
        mean, variance = moments(x, tuple(i for i in range(ndim) if i != axis % ndim))
    inverse = 1 / numpy.sqrt(variance + eps)
    scale = 1 if options.get("fix_gamma") else along(gamma, axis, ndim)
    y = (x - mean) * inverse * scale + along(beta, axis, ndim)
    return (y, mean.ravel(), inverse.ravel()) if options.get("output_mean_var") else y


def parameters(size, dtype):
    return {"gamma": values(size, dtype, 1), "beta": values(size, dtype, 2)}


def running(size, dtype="float64"):
    return {"running_mean": values(size, dtype, 3), "running_var": values(size, dtype, 4) + 2.5}


def layer(axis, **options):
    def make(shape, dtype):
        return {
            "data": values(shape, dtype),
            **parameters(shape[axis], dtype),
            "axis": axis,
            **options,
        }

    return make


def batch(axis, **options):
    """With a momentum of 1, one call leaves the same running statistics for the next."""

    def make(shape, dtype):
        arrays = {"x": values(shape, dtype), **parameters(shape[axis], dtype)}
        return {**arrays, **running(shape[axis]), "axis": axis, "momentum": 1.0, **options}

    return make


def draw_layer(rng, dtype):
    shape = rng.shape(least_ndim=1)
    axis = rng.randrange(-len(shape), len(shape))
    return layer(axis, eps=rng.pick(0.01, 0.5), output_mean_var=rng.one_in(2))(shape, dtype)


def draw_batch(rng, dtype):
    shape = rng.shape(least_ndim=1)
    flags = {name: rng.one_in(3) for name in ("fix_gamma", "use_global_stats", "output_mean_var")}
    axis = rng.randrange(-len(shape), len(shape))
    keywords = batch(axis, eps=rng.pick(0.01, 0.5), momentum=0.75, **flags)(shape, dtype)
    return keywords | running(shape[axis], rng.pick("float32", "float64"))


OF_LAYER = LAYER | {"result_dtype": layer_dtype("data", "gamma")}
OF_BATCH = LAYER | {"result_dtype": layer_dtype("x", "gamma")}
CASES = [
    Case("layer_norm", layer(-1), layer_norm, draw=draw_layer, **OF_LAYER),
    Case(
        "layer_norm",
        layer(0, eps=0.5, output_mean_var=True),
        layer_norm,
        "axis=0",
        slow_on_gpu=True,
        **OF_LAYER,
    ),
    Case("batch_norm", batch(1, eps=0.5), batch_norm, draw=draw_batch, **OF_BATCH),
    Case(
        "batch_norm",
        batch(0, eps=0.5, output_mean_var=True),
        batch_norm,
        "axis=0",
        slow_on_gpu=True,
        **OF_BATCH,
    ),
]


def plain_parameters(size):
    return numpy.ones(size, "float32"), numpy.zeros(size, "float32")


@pytest.mark.parametrize("axis", [0, 1])
def test_the_variance_does_not_cancel(npx, isa, axis):
    def normalised(line, eps=1e-5):
        x = numpy.stack([numpy.float32(line)] * 3, 1 - axis)
        by_layer = npx.layer_norm(x, *plain_parameters(len(line)), axis, eps)
        with npx.train_mode():
            by_batch = npx.batch_norm(x, *plain_parameters(3), **running(3), eps=eps, axis=1 - axis)
        assert_allclose(by_batch, by_layer, rtol=1e-6, atol=1e-6)
        return numpy.moveaxis(by_layer, axis, 0)[:, 0]

    assert_allclose(normalised([50000, 50002, 50004]), [-1.22474, 0, 1.22474], atol=1e-5)
    assert_allclose(normalised([9000, 9001]), [-1, 1], atol=5e-5)
    assert_allclose(normalised([2**23, 2**23 + 1], 0), [-1, 1], rtol=1e-6)  # no float is the mean
    assert_allclose(normalised([1e6 / 3] * 700), 0, atol=1e-5)
    assert numpy.isnan([normalised([1, nan]), normalised([1, inf])]).all()
    # The start of a line may be far from the rest.
    skewed = numpy.float32([1e4] * 128 + [0] * 896) + values(1024, "float32")
    assert_allclose(normalised(skewed), layer_norm(skewed, *plain_parameters(1024)), atol=1e-5)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize(
    ("dtype", "huge"),
    [
        ("float32", 2.0**62),
        ("float32", 2.0**100),
        pytest.param("float64", 2.0**800, marks=pytest.mark.cpu_only("no wider float on a GPU")),
    ],
)
def test_squares_that_overflow(npx, isa, axis, dtype, huge):
    """Without eps, scaling a line leaves its result as it is, and divides its gradient."""
    x, head = values((5, 19, 37), dtype), values((5, 19, 37), dtype, 3)
    for function, more, across in [
        (npx.layer_norm, {}, axis - 1),
        (npx.batch_norm, running(x.shape[axis]), axis),
    ]:
        given = parameters(x.shape[axis], dtype) | {"axis": axis, "eps": 0} | more
        # Every other line stays small.
        scale = along(numpy.resize([huge, 1], x.shape[across]), across, 3).astype(dtype)
        small, small_back = npx.vjp(function, x, **given)
        large, large_back = npx.vjp(function, x * scale, **given)
        assert_allclose(large, small, rtol=1e-5, atol=1e-5)
        of_x, *others = large_back(head).values()
        for got, right in zip([of_x * scale, *others], small_back(head).values(), strict=True):
            assert_allclose(got, right, atol=1e-5 * abs(right).max())


@pytest.mark.cpu_only("large")
@pytest.mark.parametrize("shape", [(2**18, 2), (2**13, 2, 33), (3, 70, 1100), (40, 2, 9000)])
def test_long_sums_and_many_tiles(npx, shape):
    x, head = values(shape, "float32") + 100, values(shape, "float32", 5) + 1
    for function, axis in [(npx.batch_norm, 1), (npx.layer_norm, 1), (npx.layer_norm, -1)]:
        given = parameters(shape[axis], "float32") | {"axis": axis, "eps": 0.5}
        if function is npx.batch_norm:
            given |= running(shape[axis])
            assert_allclose(function(x, **given), batch_norm(x, **given, training=False), rtol=1e-5)
            expected = batch_norm(x, **given, training=True)
        else:
            expected = layer_norm(x, **given)
        y, back = npx.vjp(function, x, **given)
        assert abs(y - expected).max() < 1e-5
        others = tuple(i for i in range(x.ndim) if i != axis % x.ndim)
        normal = (expected - along(given["beta"], axis, x.ndim)) / along(
            given["gamma"], axis, x.ndim
        )
        gradients, size = back(head, wrt=("gamma", "beta")), x.size / shape[axis]
        assert_allclose(gradients["beta"], head.sum(others, float), atol=1e-6 * size)
        assert_allclose(gradients["gamma"], (head * normal).sum(others), atol=1e-6 * size)


def test_heads_for_the_statistics_alone(npx):
    x = values((4, 5), "float64")
    for function, more in [(npx.layer_norm, {"axis": 0}), (npx.batch_norm, running(5))]:
        given = parameters(5 if "running_mean" in more else 4, "float64") | more
        (_, mean, _), back = npx.vjp(function, x, **given, output_mean_var=True)
        of_x, of_gamma, of_beta = back((None, numpy.ones_like(mean), None)).values()
        assert_allclose(of_x, 0.25)
        assert not of_gamma.any()
        assert not of_beta.any()


# ---- Running statistics

X = numpy.float32([[1, 10], [3, 30]])
UPDATED = [0.2, 2], [1, 10.9]  # from means of 0 and variances of 1


def fresh(dtype="float32"):
    return numpy.zeros(2, dtype), numpy.ones(2, dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", ">f4"])
def test_training_updates_the_running_statistics_once(npx, invoke, dtype):
    def by_plan(*arrays):
        return npx.prepare(npx.batch_norm, gamma=arrays[1], beta=arrays[2])(X, *arrays[3:])

    for call in [
        npx.batch_norm,
        by_plan,
        lambda *arrays: npx.batch_norm(*arrays, out=numpy.empty_like(X)),
        lambda *arrays: invoke("BatchNorm", *arrays),
        lambda *arrays: npx.vjp(npx.batch_norm, *arrays)[1](X),
        lambda *arrays: npx.vjp(npx.batch_norm, *arrays, out=numpy.empty_like(X)),
    ]:
        mean, variance = columns = numpy.stack(fresh(), 1).astype(dtype).T
        with npx.train_mode():
            call(X, *plain_parameters(2), mean, variance)
        assert_allclose(columns, UPDATED, rtol=1e-3 if dtype == "float16" else 1e-6)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def test_other_calls_leave_them_alone(npx):
    arrays = X, *plain_parameters(2), *fresh()
    out = npx.batch_norm(*arrays)
    assert_allclose(out, X / numpy.sqrt(1.001), rtol=1e-6)
    with npx.train_mode():
        assert_array_equal(npx.batch_norm(*arrays, use_global_stats=True), out)
        npx.infer(npx.batch_norm, *arrays)
        npx.batch_norm(*arrays, out=out, req="null")
        assert numpy.isnan(npx.batch_norm(X[:0], *arrays[1:], output_mean_var=True)[1:]).all()
        with pytest.raises(ValueError, match="batch_norm: out must have shape"):
            npx.batch_norm(*arrays, out=out[:1])
        with pytest.raises(ValueError, match="batch_norm: running_var, which training updates, is"):
            npx.batch_norm(*arrays[:4], read_only(arrays[4]))
    assert_array_equal(arrays[3:], fresh())


@pytest.mark.cpu_only("the GPU suite would make an array of the list")
@pytest.mark.parametrize(
    ("variance", "error"),
    [
        ([1.0, 1.0], TypeError),
        (read_only(numpy.ones(2)), ValueError),
        (numpy.ones(2, "int32"), TypeError),
        (numpy.lib.stride_tricks.as_strided(numpy.ones(1), (2,), (0,)), ValueError),
    ],
)
def test_what_cannot_be_updated_is_refused_only_then(npx, invoke, variance, error):
    arrays = X, *plain_parameters(2), numpy.zeros(2), variance
    expected = npx.batch_norm(*arrays)
    assert_allclose(expected, X / numpy.sqrt(1.001), rtol=1e-6)
    for call in [
        npx.batch_norm,
        lambda *arrays, **options: invoke("batch_norm", *arrays, **options),
        lambda *arrays, **options: npx.vjp(npx.batch_norm, *arrays, **options)[0],
    ]:
        with npx.train_mode():
            assert_array_equal(call(*arrays, use_global_stats=True), expected)
            with pytest.raises(error, match=r"batch_norm: .*running_var"):
                call(*arrays)
    assert not arrays[3].any()


def test_a_plan_cannot_update_its_own_copies(npx):
    plan = npx.prepare(npx.batch_norm, **parameters(2, "float32"), **running(2))
    with npx.train_mode(), pytest.raises(ValueError, match="running_mean is fixed in the plan"):
        plan(X)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"axis": 2}, numpy.exceptions.AxisError, "axis 2 is out of range"),
        ({"eps": -1}, ValueError, "eps must be finite and not negative"),
        ({"eps": nan}, ValueError, "eps must"),
        ({"gamma": numpy.ones(3)}, ValueError, r"gamma must have shape \(2,\), got \(3,\)"),
        ({"beta": numpy.ones((1, 2))}, ValueError, "beta must have shape"),
        ({"momentum": 1.5}, ValueError, "momentum must be from 0 to 1"),
        ({"running_var": numpy.ones(1)}, ValueError, "running_var must have shape"),
    ],
)
def test_bad_arguments_are_named(npx, options, error, message):
    given = parameters(2, "float32") | options
    with pytest.raises(error, match=f"batch_norm: {message}"):
        npx.batch_norm(X, **running(2) | given)
    if not {"momentum", "running_var"} & options.keys():
        with pytest.raises(error, match=f"layer_norm: {message}"):
            npx.layer_norm(X, **given)
