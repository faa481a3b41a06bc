"""DeviceArray, transfers, deferred errors, plans, memory and the profiler."""

import gc
import json
import pickle
import threading

import numpy
import pytest

import pkg
from pkg import DeviceArray
from pkg._library.table import OPS
from tests.helpers import LAYOUTS, ROOT, assert_identical, random_array
from tests.ops.rnn import rnn_reference
from tests.package.test_docs import examples

X = random_array((4, 6, 2))


def gpu(array, device="cuda"):
    return pkg.npx.copy(array, device=device)


def test_the_manuals_example(capsys):
    [example] = examples(ROOT / "docs" / "gpu.md")
    exec(example, {})
    assert 1.3 < float(capsys.readouterr().out) < 1.6  # the largest of nine normals averages 1.49


def test_attributes(np, npx):
    x = np.array(X, device=npx.gpu())
    assert type(x) is DeviceArray
    assert (x.shape, x.strides, x.dtype, x.device) == (X.shape, X.strides, X.dtype, "cuda:0")
    assert (x.ndim, x.size, x.nbytes, len(x), x.base) == (3, 48, 192, 4, None)
    assert repr(x) == "DeviceArray(shape=(4, 6, 2), dtype=float32, device='cuda:0')"
    assert_identical(npx.asnumpy(x), X)
    assert_identical(pickle.loads(pickle.dumps(x)).asnumpy(), X)
    assert b"pkg.ffi.device_array" in pickle.dumps(x)
    assert np.random.normal(ctx="gpu(0)").shape == ()
    assert np.zeros((0, 3), device="cuda").asnumpy().shape == (0, 3)
    for convert in (numpy.asarray, bool):
        with pytest.raises(TypeError, match="on cuda:0: npx.asnumpy"):
            convert(x)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1],
        lambda x: x[-1, 2, 0],
        lambda x: x[::-1, 1:5:3],
        lambda x: x[..., None, 1],
        lambda x: x[9:, ::-1],
        lambda x: x.transpose(),
        lambda x: x.transpose(1, -1, 0)[2:],
        lambda x: x.reshape(-1, 3),
        lambda x: x.transpose().reshape((8, 6)),
    ],
)
def test_views_match_numpys(npx, view):
    assert_identical(npx.copy(view(gpu(X)), device="cpu"), view(X))


@pytest.mark.parametrize(
    ("view", "error"),
    [
        (lambda x: x[4], IndexError),
        (lambda x: x[0, 0, 0, 0], IndexError),
        (lambda x: x[[0]], TypeError),
        (lambda x: x.reshape(5, -1), ValueError),
        (lambda x: x.transpose(0, 0, 1), ValueError),
    ],
)
def test_bad_views(view, error):
    with pytest.raises(error):
        view(gpu(X))


@pytest.mark.parametrize("cuts", [3, [1, 9], [4, 2], [None, 2], [1, None, -1]])
def test_splits_are_views(np, cuts):
    x, expected = gpu(X), X.copy()
    pieces = np.split(x[::-1], cuts, axis=1)
    assert all(piece.base is x for piece in pieces)
    copies = np.split(x[::-1], cuts, axis=1, copy=True)
    np.zeros(None, out=pieces[0])
    numpy.split(expected[::-1], cuts, axis=1)[0][...] = 0
    assert_identical(x.asnumpy(), expected)
    del x
    for arrays, source in ((pieces, expected), (copies, X)):
        for ours, theirs in zip(arrays, numpy.split(source[::-1], cuts, axis=1), strict=True):
            assert_identical(ours.asnumpy(), theirs)


def test_numpys_options(np):
    x = gpu(X).transpose()
    assert np.array(x, copy=False) is x
    assert np.array(x, ndmin=4).shape == (1, 2, 6, 4)
    assert_identical(np.array(x, "float16", "cpu"), X.T.astype("float16"))
    assert_identical(np.array([1.5, 2], device="cuda").asnumpy(), numpy.float32([1.5, 2]))
    assert_identical(np.full_like(x, numpy.int8(2), order="C").asnumpy(), numpy.full_like(X.T, 2))
    assert np.ones_like(x).device == np.ones_like(X.T, device="cuda").device == "cuda:0"
    assert_identical(np.ones_like(x, device="cpu"), numpy.ones_like(X.T))
    assert_identical(pkg.invoke("copy", x, dtype="float64").asnumpy(), X.T.astype("float64"))
    for refused in (
        lambda: np.array(x, "float16", copy=False),
        lambda: np.array(x, order="F"),
        lambda: np.zeros_like(x, order="F"),
        lambda: np.zeros((2, 2), order="F", device="cuda"),
        lambda: np.zeros(2, "complex64", device="cuda"),
    ):
        with pytest.raises(ValueError, match="cuda|copy=False"):
            refused()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("req", ["write", "add"])
def test_transfers_convert_and_add(npx, layout, req):
    expected = X.astype("float64") + (req == "add")
    on_gpu = gpu(numpy.ones(X.shape[::-1])).transpose()
    assert npx.copy(LAYOUTS[layout](X), out=on_gpu, req=req) is on_gpu
    assert_identical(on_gpu.asnumpy(), expected)
    on_host = LAYOUTS[layout](numpy.ones(X.shape))
    npx.copy(gpu(X.T).transpose(), out=on_host, req=req)
    assert_identical(on_host, expected)


def test_a_transfers_gradient_comes_back(npx):
    result, back = npx.vjp(npx.copy, X, "float64", device="cuda")
    assert_identical(back(result)["data"], X)


def test_two_gpus(np, npx):
    if npx.num_gpus() < 2:
        pytest.skip("needs two GPUs")
    second = npx.copy(gpu(X)[::-1], "float64", device="cuda:1")
    result = npx.dropout(second, 0.5, "always", seed=1)
    assert result.device == "cuda:1"
    assert_identical(result.asnumpy(), npx.dropout(second.asnumpy(), 0.5, "always", seed=1))
    with pytest.raises(ValueError, match="x is on cuda:0 but weight is on cuda:1"):
        npx.fully_connected(gpu(X), second[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda np, npx: npx.gather_nd(gpu(X), [[0]]), "data is on cuda:0 but indices is on cpu"),
        (lambda np, npx: npx.dropout(gpu(X), out=X.copy()), "must be on cuda:0, but is on cpu"),
        (lambda np, npx: npx.dropout(X, out=gpu(X)), "must be on cpu, but is on cuda:0"),
        (lambda np, npx: np.split(X, 1, out=(gpu(X),)), "must be on cpu, but is on cuda:0"),
        (lambda np, npx: np.random.normal(X, device="cuda"), "loc is on cpu but device is cuda:0"),
        (lambda np, npx: np.full(X.shape, gpu(X), device="cpu"), "on cuda:0 but device is cpu"),
        (lambda np, npx: npx.vjp(npx.dropout, gpu(X))[1](X), "cuda:0 but head is on cpu"),
        (lambda np, npx: npx.vjp(np.split, gpu(X), 1)[1]([X]), r"cuda:0 but head\[0] is on cpu"),
    ],
)
def test_mixing_devices_names_both(np, npx, call, message):
    with pytest.raises(ValueError, match=message):
        call(np, npx)


def test_a_gpu_that_is_not_there(np, npx):
    with pytest.raises(RuntimeError, match=f"cuda:{npx.num_gpus()}: the last GPU is"):
        np.ones(1, device=npx.gpu(npx.num_gpus()))


@pytest.mark.parametrize("req", ["write", "add"])
def test_a_stray_index_is_raised_once_by_the_next_wait_and_writes_nothing_outside(npx, req):
    whole, data, indices = gpu(numpy.zeros(9)), gpu(numpy.ones(3)), gpu(numpy.array([[3, -4, 1]]))
    for wait in (npx.waitall, whole.asnumpy):
        npx.scatter_nd(data, indices, 3, out=whole[3:6], req=req)
        with pytest.raises(IndexError, match="scatter_nd: indices holds (3|-4), .* of size 3"):
            wait()
        npx.waitall()
    assert numpy.flatnonzero(whole.asnumpy()).tolist() == [4]


def test_bad_parameters_of_a_distribution(np, npx):
    with pytest.raises(ValueError, match="scale must not be negative"):
        np.random.normal(0, -1, device="cuda")
    with pytest.raises(OverflowError, match="not finite"):
        np.random.uniform(0, 1e6, dtype="float16", device="cuda")
    with pytest.raises(ValueError, match="normal: scale must not be negative, got -2"):
        np.random.normal(0, gpu(numpy.array([1, -2]))).asnumpy()
    with pytest.raises(OverflowError, match="uniform: .* not finite for element 1"):
        np.random.uniform(0, gpu(numpy.array([1, numpy.inf]))).asnumpy()


def test_too_much_memory_leaves_the_library_usable(np, npx):
    for size in (2**38, 2**60):
        with pytest.raises(MemoryError, match=f"zeros: cannot allocate {4 * size} bytes"):
            np.zeros(size, device="cuda")
    with pytest.raises(MemoryError, match="pooling: cannot allocate"):
        npx.pooling(gpu(X), 1, pad=2**36)
    assert np.ones(2, device="cuda").asnumpy().tolist() == [1, 1]


def test_plans_keep_their_own_weights(np, npx):
    case = rnn_reference.make_case(4, 2, 3, mode="gru", state_size=5)
    arrays = {name: gpu(case[name]) for name in ("data", "parameters", "state")}
    weights = arrays.pop("parameters")
    step = npx.prepare(npx.rnn, parameters=weights, mode="gru", state_size=5, num_layers=1)
    np.zeros(None, out=weights)
    expected = rnn_reference.rnn(**case)
    rnn_reference.assert_close([step(**arrays).asnumpy()], expected[:1], "float32")
    results = [result.asnumpy() for result in step(**arrays, state_outputs=True)]
    rnn_reference.assert_close(results, expected, "float32")
    with pytest.raises(ValueError, match="data is on cpu but parameters is on cuda:0"):
        step(case["data"])
    assert npx.prepare(np.full, shape=2, fill_value=7, device="cuda")().asnumpy().tolist() == [7, 7]
    assert npx.infer(npx.one_hot, weights[:2], 3) == [((2, 3), numpy.float32)]


def test_no_sequences_take_no_time_however_long(np, npx):
    parameters = np.ones(4, device="cuda")
    data = np.empty((2**40, 0, 1), device="cuda")
    result, back = npx.vjp(npx.rnn, data, parameters, mode="rnn_tanh", state_size=1, num_layers=1)
    assert back(result)["parameters"].asnumpy().tolist() == [0] * 4


def test_a_stream_updates_its_state_in_place(npx):
    case = rnn_reference.make_case(3, 2, 3, mode="lstm", state_size=5)
    expected = rnn_reference.rnn(**case)
    case |= {name: gpu(value) for name, value in case.items() if hasattr(value, "shape")}
    states = case["state"], case["state_cell"]
    for step in case.pop("data"):
        npx.rnn(step[None], **case, out=(None, *states))
    rnn_reference.assert_close([state.asnumpy() for state in states], expected[1:], "float32")


def test_max_pooling_finds_its_maxima_again_without_a_record(binding):
    x = random_array((2, 3, 8))
    backward = binding.function(OPS["_backward_pooling"])
    result = backward(gpu(x), output_grad=gpu(numpy.ones((2, 3, 1), "float32")), kernel=8)
    assert_identical(result.asnumpy() == 1, x == x.max(2, keepdims=True))


def test_threads(np, npx):
    results = {}

    def work(value):
        results[value] = [np.full(99, value, device="cuda").asnumpy() for _ in range(20)]

    threads = [threading.Thread(target=work, args=(value,)) for value in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [numpy.unique(results[value]).tolist() for value in range(4)] == [[0], [1], [2], [3]]


def test_the_profiler_times_kernels(np):
    pkg.profiler.set_config(aggregate_stats=True, continuous_dump=False)
    pkg.profiler.dumps(reset=True)
    pkg.profiler.set_state("run")
    np.random.normal(size=1000, device="cuda")
    pkg.profiler.set_state("stop")
    report = json.loads(pkg.profiler.dumps(reset=True, format="json"))
    row = report["Time"]["operator"]["_npi_normal"]
    assert row["Count"] == 1
    assert 0 < row["Total"] < 5000


def test_memory_returns_with_the_last_view(np, npx, emulator):
    gc.collect()
    before, size = emulator.tw_emulator_bytes_in_use(), 2**21
    piece = np.split(np.empty(size, "uint8", device="cuda"), 2)[1]
    plan = npx.prepare(npx.fully_connected, weight=piece.reshape(1, -1)[:, :0])
    assert emulator.tw_emulator_bytes_in_use() == before + size
    del piece, plan
    gc.collect()
    assert emulator.tw_emulator_bytes_in_use() == before
