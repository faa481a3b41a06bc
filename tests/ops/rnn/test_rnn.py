import itertools

import ml_dtypes
import numpy
import pytest
from hypothesis import given, settings

import pkg
from tests.helpers import LAYOUTS, assert_identical
from tests.ops.rnn import rnn_reference as reference
from tests.ops.rnn.rnn_reference import GATES, assert_close, cases, make_case

ARRAYS = ("data", "parameters", "state", "state_cell")


def assert_all_identical(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_identical(ours, theirs)


def prepared(npx, case):
    """The same call through a plan."""
    runs = {name: case[name] for name in case if name in (*ARRAYS, "sequence_length")}
    fixed = {name: case[name] for name in case if name not in runs}
    return npx.prepare(npx.rnn, parameters=runs.pop("parameters"), **fixed)(**runs)


def one_unit(mode, x, wx, wh=None, dtype="float32", **options):
    """Keywords for a network of one unit with no biases."""
    zeros = [0] * GATES[mode]
    return {
        "data": numpy.array(x, dtype).reshape(-1, 1, 1),
        "parameters": numpy.array([*wx, *(wh or zeros), *zeros, *zeros], dtype),
        "mode": mode,
        "state_size": 1,
        "num_layers": 1,
        **options,
    }


@settings(max_examples=30)
@given(case=cases(dtypes=("float16", "float32", "float64")))
def test_matches_the_reference(npx, isa, case):
    expected, dtype = reference.rnn(**case), case["parameters"].dtype
    results = npx.rnn(**case)
    assert type(results) is tuple
    assert_close(results, expected, dtype)
    assert_close(prepared(npx, case), expected, dtype)
    assert_identical(npx.rnn(**case | {"state_outputs": False}), results[0])


# Several chunks of time, a batch past one chunk, steps shared out by units, sums of several blocks.
@pytest.mark.parametrize(
    ("steps", "batch", "features", "options"),
    [
        (410, 1, 3, {"mode": "gru", "state_size": 9, "bidirectional": True}),
        (70, 3, 5, {"mode": "lstm", "state_size": 50, "num_layers": 2, "bidirectional": True}),
        (3, 201, 5, {"mode": "lstm", "state_size": 20, "num_layers": 2}),
        (30, 14, 8, {"mode": "gru", "state_size": 70, "bidirectional": True}),
        (12, 1, 300, {"mode": "lstm", "state_size": 270, "bidirectional": True}),
        (8, 35, 200, {"mode": "lstm", "state_size": 170, "bidirectional": True}),
        (2, 2, 300, {"mode": "gru", "state_size": 270}),
        (410, 1, 3, {"mode": "gru_reset_before", "state_size": 70, "bidirectional": True}),
        (2, 401, 5, {"mode": "gru_reset_before", "state_size": 20, "num_layers": 2}),
        (2, 2, 9, {"mode": "gru_reset_before", "state_size": 270}),
        (4, 50, 9, {"mode": "gru_reset_before", "state_size": 300}),
        (2, 199, 4, {"mode": "rnn_tanh", "state_size": 330}),
        (5, 7, 4, {"mode": "lstm", "state_size": 290, "projection_size": 130}),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.cpu_only("large, for the CPU's threads")
def test_large_networks_on_any_number_of_threads(isa, dtype, steps, batch, features, options):
    lengths = steps - numpy.arange(batch) % 3
    case = make_case(steps, batch, features, dtype, sequence_length=lengths, **options)
    pkg.set_num_threads(1)
    alone, alone_prepared = pkg.npx.rnn(**case), prepared(pkg.npx, case)
    expected = reference.rnn(**case)
    assert_close(alone, expected, dtype)
    assert_close(alone_prepared, expected, dtype)
    for threads in (2, 5):
        pkg.set_num_threads(threads)
        assert_all_identical(pkg.npx.rnn(**case), alone)
        assert_all_identical(prepared(pkg.npx, case), alone_prepared)


@pytest.mark.parametrize("mode", GATES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.cpu_only("compares two of the CPU's kernels")
def test_tiny_layers_give_the_bits_of_the_general_kernel(isa, mode, dtype):
    """Lengths, even whole ones, keep a layer from the kernel that shares vectors."""
    pkg.set_num_threads(3)
    sizes = [
        (33, 1, 8, 4),
        (1, 33, 8, 8),
        (3, 19, 5, 1),
        (9, 3, 64, 3),
        (200, 1, 0, 16),
        (9, 2, 17, 7),
    ]
    for (steps, batch, features, units), both in itertools.product(
        [*sizes, (10, 700, 2, 2)], (False, True)
    ):
        options = {"mode": mode, "state_size": units, "num_layers": 2, "bidirectional": both}
        case = make_case(steps, batch, features, dtype, **options)
        case["data"][-1, -1] = numpy.nan  # which must stay in its own sequence
        expected = pkg.npx.rnn(**case, sequence_length=[steps] * batch)
        assert_all_identical(pkg.npx.rnn(**case), expected)
        assert_all_identical(prepared(pkg.npx, case), expected)


@pytest.mark.parametrize(
    ("batch", "options"),
    [
        (9, {"mode": "gru", "state_size": 20, "num_layers": 2}),
        (250, {"mode": "lstm", "state_size": 5, "projection_size": 3}),
        (5, {"mode": "lstm", "state_size": 290, "projection_size": 130}),
        (40, {"mode": "gru_reset_before", "state_size": 190}),
    ],
)
@pytest.mark.cpu_only("large, for the CPU's threads")
def test_ragged_sequences_in_any_order(batch, options):
    lengths = numpy.random.default_rng(0).integers(0, 8, batch)
    case = make_case(11, batch, 6, sequence_length=lengths, bidirectional=True, **options)
    expected = reference.rnn(**case)
    for threads in (1, 3):
        pkg.set_num_threads(threads)
        out = tuple(numpy.full(array.shape, numpy.nan, "float32") for array in expected)
        assert_close(pkg.npx.rnn(**case, out=out), expected, "float32")
        assert_all_identical(prepared(pkg.npx, case), out)


def test_the_flat_vector_is_all_weights_and_then_all_biases(npx):
    # Layer 0 is (2x + 3h + 5 + 7) forward and (11x + 13h + 17 + 19) in reverse.
    first, second = [2, 3, 11, 13], [1, 10, 100, 1000, 10000, 100000]
    parameters = numpy.array([*first, *second, 5, 7, 17, 19, 0.5, 0.25, 0.125, 0.0625])
    state = numpy.array([1.0, 2, 3, 4]).reshape(4, 1, 1)
    options = {"mode": "rnn_relu", "state_size": 1, "num_layers": 2, "bidirectional": True}
    _, final = npx.rnn([[[1]]], parameters, state, state_outputs=True, **options)
    assert final.ravel().tolist() == [17, 73, 17 + 730 + 300.75, 17000 + 730000 + 400000.1875]


def test_the_order_of_gates_and_the_place_of_the_projection(npx):
    def sigmoid(x):
        return 1 / (1 + numpy.exp(-x))

    options = {"state_size": 1, "num_layers": 1, "state": [[[0.5]]]}
    lstm = numpy.array([0.1, 0.2, 0.3, 0.4, 0, 0, 0, 0, 7, *[0] * 8])
    cell = sigmoid(0.2) * 3 + sigmoid(0.1) * numpy.tanh(0.3)
    result = npx.rnn([[[1]]], lstm, mode="lstm", state_cell=[[[3]]], projection_size=1, **options)
    assert result.item() == pytest.approx(7 * sigmoid(0.4) * numpy.tanh(cell), rel=1e-14)
    gru = numpy.array([0.1, 0.2, 0.3, 0, 0, 2, 0, 0, 0, 0, 0, 0.7])
    new = numpy.tanh(0.3 + sigmoid(0.1) * (2 * 0.5 + 0.7))
    expected = (1 - sigmoid(0.2)) * new + sigmoid(0.2) * 0.5
    assert npx.rnn([[[1]]], gru, mode="gru", **options).item() == pytest.approx(expected, rel=1e-14)
    new = numpy.tanh(0.3 + 2 * (sigmoid(0.1) * 0.5) + 0.7)
    expected = (1 - sigmoid(0.2)) * new + sigmoid(0.2) * 0.5
    result = npx.rnn([[[1]]], gru, mode="gru_reset_before", **options)
    assert result.item() == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.cpu_only("about the CPU's kernels")
def test_tanh_and_sigmoid_are_within_four_ulp(isa, dtype):
    sizes = numpy.concatenate([numpy.geomspace(1e-30, 80, 20000), numpy.linspace(0, 20, 80000)])
    x = numpy.concatenate([sizes, -sizes]).astype(dtype)
    exact, shape = x.astype(numpy.longdouble), (1, -1, 1)
    tanh = pkg.npx.rnn(**one_unit("rnn_tanh", 0, [1], dtype=dtype) | {"data": x.reshape(shape)})
    # With a candidate of 0 and a state of 1, a GRU's output is its update gate.
    gate = one_unit("gru", 0, [0, 1, 0], dtype=dtype) | {"data": x.reshape(shape)}
    sigmoid = pkg.npx.rnn(**gate, state=numpy.ones_like(x).reshape(shape))
    for result, expected in ((tanh, numpy.tanh(exact)), (sigmoid, 1 / (1 + numpy.exp(-exact)))):
        ulps = abs(result.ravel() - expected) / numpy.spacing(abs(expected).astype(dtype))
        assert ulps.max() <= 4


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_activations_saturate(npx, isa, dtype):
    x = numpy.array([numpy.inf, 1e30, 800, -800, -1e30, -numpy.inf, numpy.nan], dtype)
    options = {"data": x.reshape(1, -1, 1)}
    tanh = npx.rnn(**one_unit("rnn_tanh", 0, [1], dtype=dtype) | options)
    assert_identical(tanh.ravel(), numpy.tanh(x))
    lstm = npx.rnn(**one_unit("lstm", 0, [1, 1, 1, 1], dtype=dtype, state_outputs=True) | options)
    numpy.testing.assert_array_equal(lstm[2].ravel(), [1, 1, 1, 0, 0, 0, numpy.nan])


def test_relu_keeps_nan_and_float64_precision(npx, isa):
    assert numpy.isnan(npx.rnn(**one_unit("rnn_relu", [numpy.nan], [1])).item())
    assert npx.rnn(**one_unit("rnn_relu", [0.1], [2], dtype="float64")).item() == 0.2


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_clipping_and_nan_cells(npx, isa, dtype):
    clip = {"lstm_state_clip_min": -0.25, "lstm_state_clip_max": 0.5, "state_outputs": True}
    case = one_unit("lstm", 0, [0, 0, 0, 0], dtype=dtype, **clip)
    case["data"] = numpy.ones((1, 4, 1), dtype)
    case["state_cell"] = numpy.array([9, -9, 0.5, numpy.nan], dtype).reshape(1, 4, 1)
    numpy.testing.assert_array_equal(npx.rnn(**case)[2].ravel(), [0.5, -0.25, 0.25, numpy.nan])
    output, _, cell = npx.rnn(**case, lstm_state_clip_nan=True)
    assert cell.ravel().tolist() == [0.5, -0.25, 0.25, -0.25]
    assert_close([output], [0.5 * numpy.tanh(cell.astype("float64"))], dtype)


@pytest.mark.parametrize("mode", GATES)
@pytest.mark.cpu_only("only the CPU rounds one step as it does many")
def test_padding_changes_nothing_even_if_it_is_nan(npx, isa, mode):
    case = make_case(2, 1, 3, mode=mode, state_size=4, num_layers=2, bidirectional=True)
    short = npx.rnn(**case | {"data": case["data"][:1]})
    case["data"][1] = numpy.nan
    output, *states = npx.rnn(**case, sequence_length=[1], use_sequence_length=True)
    assert_all_identical([output[:1], *states], short)
    assert_identical(output[1], numpy.zeros((1, 8), "float32"))


def test_an_empty_sequence_keeps_its_state(npx):
    case = make_case(3, 2, 3, mode="lstm", state_size=4, num_layers=2, bidirectional=True)
    initial = case["state"], case["state_cell"]
    output, *states = npx.rnn(**case | {"data": case["data"][:0]})
    assert output.shape == (0, 2, 8)
    assert_all_identical(states, initial)
    _, *states = npx.rnn(**case, sequence_length=[3, 0])
    assert_all_identical([state[:, 1] for state in states], [state[:, 1] for state in initial])
    nobody = make_case(3, 0, 3, mode="gru", state_size=4)
    assert [result.shape for result in npx.rnn(**nobody)] == [(3, 0, 4), (1, 0, 4)]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_dropout_falls_between_layers_in_training_only(npx, isa, dtype):
    # Each layer passes its input on.
    identity = numpy.concatenate([numpy.eye(50).ravel(), numpy.zeros(2500)])
    parameters = numpy.concatenate([*[identity] * 3, numpy.zeros(300)]).astype(dtype)
    x = numpy.ones((20, 8, 50), dtype)
    options = {"mode": "rnn_relu", "state_size": 50, "num_layers": 3, "p": 0.5}
    assert_identical(npx.rnn(x, parameters, **options), x)
    with npx.train_mode():
        dropped = npx.rnn(x, parameters, **options, seed=1)
        assert_identical(npx.rnn(x, parameters, **options, seed=1), dropped)
        assert_identical(npx.rnn(x[3:], parameters, **options, seed=1, offset=1200), dropped[3:])
        assert (npx.rnn(x, parameters, **options) != npx.rnn(x, parameters, **options)).any()
        assert_identical(npx.rnn(x, parameters[10000:15100], **options | {"num_layers": 1}), x)
    assert set(numpy.unique(dropped)) == {0, 4}
    assert abs((dropped == 4).mean() - 0.25) < 0.02


@pytest.mark.cpu_only("a GPU finds a bad element only after it has drawn")
def test_only_a_run_that_drops_advances_the_stream(np, npx):
    case = make_case(2, 1, 3, mode="gru", state_size=4, num_layers=2, p=0.5)
    np.random.seed(3)
    expected = np.random.uniform(size=4)
    np.random.seed(3)
    npx.rnn(**case)
    with npx.train_mode(), pytest.raises(ValueError, match="sequence_length"):
        npx.rnn(**case, sequence_length=[3])
    assert_identical(np.random.uniform(size=4), expected)


@pytest.mark.parametrize("mode", ["lstm", "gru", "gru_reset_before"])
@pytest.mark.cpu_only("only the CPU rounds one step as it does many")
def test_a_stream_updates_its_state_in_place(npx, isa, mode):
    case = make_case(9, 2, 20, mode=mode, state_size=20, num_layers=2)
    data, parameters = case.pop("data"), case.pop("parameters")
    states = [case.pop(name) for name in ARRAYS[2:] if name in case]
    step = npx.prepare(npx.rnn, parameters=parameters, **case)
    expected = step(data, *states)
    parameters[...] = 0  # the plan has its own
    for t in range(9):
        out = (data[t : t + 1], *states)
        assert all(a is b for a, b in zip(step(*out, out=out), out, strict=True))
    assert_all_identical([data, *states], expected)


def test_a_state_may_be_written_over_any_input(npx):
    case = make_case(2, 3, 5, mode="lstm", state_size=5, num_layers=2)
    expected = npx.rnn(**case)
    for order in itertools.permutations(range(3)):
        inputs = {name: case[name].copy() for name in ("data", "state", "state_cell")}
        out = tuple(list(inputs.values())[i] for i in order)
        assert_all_identical(npx.rnn(**case | inputs, out=out), expected)
    shared = case["state"].copy()
    expected = npx.rnn(**case | {"state_cell": shared})
    results = npx.rnn(**case | {"state": shared, "state_cell": shared}, out=(None, shared, None))
    assert_all_identical(results, expected)


def test_weights_updated_in_place_are_seen(npx):
    case = make_case(8, 2, 3, mode="gru", state_size=4)
    npx.rnn(**case)
    case["parameters"] *= 2
    assert_close(npx.rnn(**case), reference.rnn(**case), "float32")


def test_requests(npx):
    case = make_case(3, 2, 3, mode="gru", state_size=4)
    expected = npx.rnn(**case)
    out = tuple(numpy.ones_like(result) for result in expected)
    npx.rnn(**case, out=out, req="add")
    npx.rnn(**case, out=out, req="null")
    assert_all_identical(out, [result + 1 for result in expected])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(npx, layout):
    case = make_case(3, 2, 3, mode="lstm", state_size=4, sequence_length=numpy.array([3, 2]))
    expected = npx.rnn(**case)
    awkward = {name: LAYOUTS[layout](case[name]) for name in (*ARRAYS, "sequence_length")}
    out = tuple(LAYOUTS[layout](numpy.zeros_like(result)) for result in expected)
    assert_all_identical(npx.rnn(**case | awkward, out=out), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_inputs_take_the_dtype_of_the_parameters(npx, dtype):
    wide = make_case(3, 2, 3, "float64", mode="lstm", state_size=4)
    case = wide | {name: wide[name].astype(dtype) for name in ARRAYS}
    mixed = wide | {"parameters": case["parameters"], "data": wide["data"].tolist()}
    assert_all_identical(npx.rnn(**mixed), npx.rnn(**case))


def every_way(npx, case):
    """The output of a plain call, of a plan and of vjp, and the gradient of the data."""
    output, back = npx.vjp(npx.rnn, **case)
    return npx.rnn(**case), prepared(npx, case), output, back(numpy.ones((1, 1, 1)))["data"]


@pytest.mark.parametrize("half", ["float16", ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("name", "wide"),
    [("data", "int32"), *itertools.product(["data", "state"], ["float32", "float64"])],
)
def test_half_weights_narrow_nothing(npx, half, wide, name):
    case = one_unit("rnn_relu", [0], [2**-10], [2**-10], dtype=half)
    case |= {"state": case["data"], name: numpy.full((1, 1, 1), 100_001, wide)}
    *outputs, gradient = every_way(npx, case)
    for output in outputs:
        assert_identical(output, numpy.full((1, 1, 1), 100_001 / 1024, "float32"))
    assert gradient.item() == 2**-10


def test_half_weights_do_not_narrow_the_cell(npx):
    case = one_unit("lstm", [0], [0] * 4, dtype="float16", state_outputs=True)
    results = npx.rnn(**case, state_cell=numpy.full((1, 1, 1), 1e6, "float32"))
    assert_all_identical(results, numpy.array([0.5, 0.5, 5e5], "float32").reshape(3, 1, 1, 1))


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (numpy.full((1, 1, 1), 0.1), "float64"),
        (numpy.full((1, 1, 1), 0.1, "float32"), "float32"),
        (numpy.full((1, 1, 1), 0.1, "float16"), "float16"),
        (numpy.full((1, 1, 1), 3), "float32"),
        pytest.param([[[0.1]]], "float32", marks=pytest.mark.cpu_only("a list is on the CPU")),
    ],
)
def test_integer_weights_take_the_float_dtype_of_the_data(npx, data, dtype):
    *outputs, gradient = every_way(
        npx, one_unit("rnn_relu", 0, [2], dtype="int32") | {"data": data}
    )
    for output in outputs:
        assert_identical(output, 2 * numpy.array(data, dtype))
    assert_identical(gradient, numpy.full((1, 1, 1), 2, dtype))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"parameters": numpy.ones(143)}, ValueError, r"parameters .* \(144,\) .* got \(143,\)"),
        ({"data": numpy.ones((3, 3))}, ValueError, r"data must have shape .* got \(3, 3\)"),
        ({"state": numpy.ones((1, 1, 4))}, ValueError, r"state must have shape \(1, 2, 4\)"),
        ({"state_cell": numpy.ones((2, 4))}, ValueError, r"state_cell must .* \(1, 2, 4\)"),
        ({"sequence_length": [1, 4]}, ValueError, r"sequence_length\[1\] .* 0 to 3, got 4"),
        ({"sequence_length": [-1, 1]}, ValueError, "got -1"),
        ({"sequence_length": [1.5, 1]}, ValueError, "got 1.5"),
        ({"sequence_length": [numpy.nan, 1]}, ValueError, "got nan"),
        ({"sequence_length": [1]}, ValueError, r"sequence_length must have shape \(2,\)"),
        ({"use_sequence_length": True}, ValueError, "needs sequence_length"),
        ({"use_sequence_length": False, "sequence_length": [1, 1]}, ValueError, "is given"),
        ({"mode": None}, TypeError, "mode is required"),
        ({"mode": "elman"}, ValueError, "elman"),
        ({"state_size": None}, TypeError, "state_size is required"),
        ({"state_size": 0}, ValueError, "state_size must be at least 1, got 0"),
        ({"state_size": 2**62}, ValueError, "too many parameters"),
        ({"num_layers": -1}, ValueError, "num_layers must be at least 1, got -1"),
        ({"num_layers": 2**62}, ValueError, "too many parameters"),
        ({"p": 1.0}, ValueError, "p must be"),
        ({"p": numpy.nan}, ValueError, "p must be"),
        ({"projection_size": 5}, ValueError, "projection_size must be from 1 to state_size=4"),
        ({"mode": "gru", "projection_size": 2}, ValueError, "projection_size is only for"),
        ({"mode": "gru", "parameters": numpy.ones(108)}, ValueError, "state_cell is only for"),
        ({"mode": "gru", "lstm_state_clip_min": 0}, ValueError, "clip_min is only for"),
        ({"lstm_state_clip_min": 0}, ValueError, "got 0 and None"),
        ({"lstm_state_clip_min": 1, "lstm_state_clip_max": 0}, ValueError, "got 1 and 0"),
        ({"lstm_state_clip_min": numpy.nan, "lstm_state_clip_max": 0}, ValueError, "got nan"),
        ({"lstm_state_clip_nan": True}, ValueError, "clipping needs"),
    ],
)
def test_bad_arguments_write_nothing(npx, change, error, message):
    case = make_case(3, 2, 3, "float64", mode="lstm", state_size=4)
    out = tuple(numpy.full(shape, 7.0) for shape in ((3, 2, 4), (1, 2, 4), (1, 2, 4)))
    with pytest.raises(error, match=f"rnn.*{message}"):
        npx.rnn(**case | change, out=out)
    assert all((array == 7).all() for array in out)


@pytest.mark.cpu_only("a plan on a GPU packs nothing, so each run checks its weights")
def test_a_plan_checks_its_parameters_and_then_its_data(npx):
    options = {"mode": "lstm", "state_size": 4, "num_layers": 1}
    with pytest.raises(ValueError, match=r"\(96 \+ 16 \* features,\), got \(143,\)"):
        npx.prepare(npx.rnn, parameters=numpy.ones(143), **options)
    step = npx.prepare(npx.rnn, parameters=numpy.ones(144), **options)
    with pytest.raises(ValueError, match=r"\(128,\) for .*2 features"):
        step(numpy.ones((1, 1, 2)))


@pytest.mark.cpu_only("about the CPU's kernels")
def test_subnormal_weights_count_as_zero_and_the_mode_is_restored(binding, isa):
    npx = binding.npx
    case = make_case(50, 8, 64, mode="lstm", state_size=64)
    tiny = case | {"parameters": case["parameters"] * numpy.float32(1e-39)}
    pkg.set_num_threads(1)
    assert npx.rnn(**one_unit("rnn_relu", [1e30], [1e-40])).item() == 0
    # Neither the caller nor a worker is left flushing.
    pkg.set_num_threads(2)
    npx.rnn(**tiny)
    assert npx.copy(numpy.full(1 << 21, 2.0**-140, "float32"), "float64").min() == 2.0**-140
