"""`InferenceSession`: onnxruntime's interface, and the programs that it keeps."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import onnx.parser
import pytest

import pkg
import pkg.onnx as ort
from pkg._library.program import live_programs
from pkg.onnx import _session
from pkg.onnx._model import Model
from tests.helpers import memory_in_use, python_frames, random_array, run_python

STEERED = """
    <ir_version: 9, opset_import: ["": 18], producer_name: "me", metadata_props: ["key": "value"]>
    steered (float[batch, 2] x, int64 rate) => (float[batch, 2] y, float[batch, 2] negated)
    <float[2, 2] w = {1, 2, 3, 4}, int64 usual = {16000}> {
        is_usual = Equal(rate, usual)
        y = If(is_usual) <
            then_branch = product () => (float[batch, 2] p) { p = MatMul(x, w) },
            else_branch = twice () => (float[batch, 2] d) { d = Add(x, x) }>
        negated = Neg(x)
    }
"""
W, USUAL = numpy.float32([[1, 2], [3, 4]]), numpy.array(16000)


def model_bytes(text=STEERED):
    return onnx.parser.parse_model(text).SerializeToString()


def check_run(session, batch=1, rate=USUAL):
    x = random_array((batch, 2), seed=batch)
    results = session.run(None, {"x": x, "rate": rate})
    assert type(results) is list
    expected = [x @ W if rate == 16000 else x + x, -x]
    numpy.testing.assert_allclose(results, expected, 1e-5, 1e-6, strict=True)


@pytest.fixture
def session():
    return ort.InferenceSession(model_bytes())


@pytest.fixture
def recordings(monkeypatch):
    """Grows by one whenever a session records."""
    made, record = [], Model.record
    monkeypatch.setattr(Model, "record", lambda *a, **k: made.append(k) or record(*a, **k))
    return made


def test_it_describes_the_model(tmp_path):
    (tmp_path / "model.onnx").write_bytes(model_bytes())
    session = ort.InferenceSession(tmp_path / "model.onnx", providers=ort.get_available_providers())
    assert [(arg.name, arg.type, arg.shape) for arg in session.get_inputs()] == [
        ("x", "tensor(float)", ["batch", 2]),
        ("rate", "tensor(int64)", []),
    ]
    assert [arg.name for arg in session.get_outputs()] == ["y", "negated"]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.custom_metadata_map) == ("me", {"key": "value"})
    assert session.get_providers() == ["CPUExecutionProvider"]


def test_each_shape_and_branch_is_recorded_once(session, recordings):
    rate = numpy.array(0)  # one array, changed in place
    for batch, value in [(1, 16000), (1, 8000), (3, 8000), (3, 16000), (0, 16000)] * 2:
        rate[()] = value
        check_run(session, batch, rate)
        check_run(session, batch, rate)
    assert len(recordings) == 5


@pytest.mark.skipif(pkg.bind().name != "pybind11", reason="only that binding is compiled")
def test_a_repeated_run_enters_no_other_python(session):
    feed = {"rate": USUAL, "x": random_array((1, 2))}
    other = {"x": random_array((2, 2)), "rate": numpy.int64(8000)}
    runs = [(["y"], feed), (None, feed), (("y",), other)]
    session.run(*runs[1]), session.run(*runs[2]), session.run(*runs[0])
    assert python_frames(lambda: [session.run(*run) for run in runs]) == ["run"] * 3


def test_outputs_come_as_they_are_asked_for(session):
    feed, names = {"x": numpy.float32([[1, 0]]), "rate": USUAL}, ["y"]
    y, negated = [[1, 2]], [[-1, 0]]
    assert numpy.array_equal(session.run(names, feed), [y])
    names[0] = "negated"
    assert numpy.array_equal(session.run(names, feed), [negated])
    assert numpy.array_equal(session.run(("negated", "y", "y"), feed), [negated, y, y])
    assert numpy.array_equal(session.run(output_names=[], input_feed=feed), [y, negated])


def test_a_feed_may_hold_lists_scalars_and_odd_layouts(session):
    x = numpy.float32([[1, 0], [0, 2]])
    for given in (x.tolist(), x.astype(int).tolist(), x.T, x.astype(">f4")):
        for rate in (16000, numpy.int64(16000), USUAL.astype(">i8")):
            assert numpy.array_equal(session.run(["y"], {"x": given, "rate": rate})[0], x @ W)


def test_an_input_may_decide_a_shape_and_a_weight_may_be_fed():
    text = """
        <ir_version: 9, opset_import: ["": 18]>
        g (float[6] x, int64[2] shape, float[1] w) => (float[?, ?] y) <float[1] w = {2}> {
            scaled = Mul(x, w)
            y = Reshape(scaled, shape)
        }
    """
    session, x = ort.InferenceSession(model_bytes(text)), numpy.arange(6, dtype="f4")
    assert [arg.name for arg in session.get_overridable_initializers()] == ["w"]
    for shape, weights in [((2, 3), {}), ((3, 2), {}), ((3, 2), {"w": [5]}), ((3, 2), {})]:
        (y,) = session.run(None, {"x": x, "shape": numpy.array(shape), **weights})
        assert numpy.array_equal(y, x.reshape(shape) * weights.get("w", 2))


X = random_array((1, 2))


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {"x": X}, "rate"),
        (None, {"x": X, "sr": USUAL}, r"no input 'sr'; it takes \['x', 'rate'\]"),
        (None, {"x": X, "rate": USUAL, "more": X}, "no input 'more'"),
        (None, {"x": X.astype("f8"), "rate": USUAL}, "'x'.*float32.*float64"),
        (None, {"x": X, "rate": USUAL.astype("u8")}, "'rate'.*int64.*uint64"),
        (None, {"x": X, "rate": 16000.0}, "'rate'.*int64.*float64"),
        (None, {"x": X.T, "rate": USUAL}, r"'x'.*\(2, 1\)"),
        (None, {"x": None, "rate": USUAL}, "'x'.*None"),
        (None, [X, USUAL], "input_feed must map names"),
        (["z"], {"x": X, "rate": USUAL}, "'z'"),
        ("y", {"x": X, "rate": USUAL}, "output_names must be a list"),
    ],
)
def test_a_wrong_feed_is_explained(session, has_run, names, feed, message):
    if has_run:
        check_run(session)
    with pytest.raises((ValueError, TypeError), match=message):
        session.run(names, feed)
    check_run(session)


def test_the_least_recently_used_programs_go(session, recordings, monkeypatch):
    monkeypatch.setattr(_session, "MOST_PROGRAMS", 4)
    others = len(live_programs())
    for batch in range(2, 20):
        check_run(session, 1)
        check_run(session, batch)
    assert len(recordings) == 19
    assert len(live_programs()) <= others + 4


def test_workspaces_are_bounded_too(monkeypatch):
    monkeypatch.setattr(_session, "MOST_WORKSPACE_BYTES", 10**6)
    text = """
        <ir_version: 9, opset_import: ["": 18]>
        g (float[n, n] x) => (float[n, n] y) { square = MatMul(x, x)  y = MatMul(square, x) }
    """
    session = ort.InferenceSession(model_bytes(text))
    for size in (*range(200, 210), 600):
        session.run(None, {"x": numpy.ones((size, size), "f4")})
        sizes = [variant.workspace_bytes for variant in session._variants.values()]
        assert sum(sizes) <= 10**6 if size < 600 else len(sizes) == 1


def test_a_counter_that_steers_a_branch_stops_being_recorded(session, recordings):
    for count in range(15950, 16050):
        check_run(session, 1, numpy.array(count))
    assert len(recordings) < 12


def test_threads_share_a_session(session, monkeypatch):
    monkeypatch.setattr(_session, "MOST_PROGRAMS", 5)
    start = threading.Barrier(4)

    def work(number):
        start.wait()
        for turn in range(60):
            check_run(session, 1 + (number + turn // 10) % 3, USUAL // (1 + number % 2))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_options_that_change_no_result_are_accepted():
    options = ort.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_mode, options.enable_cpu_mem_arena = ort.ExecutionMode.ORT_PARALLEL, False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
    session = ort.InferenceSession(model_bytes(), options, providers)
    check_run(session)
    assert session.get_session_options() == options
    assert session.run(None, {"x": X, "rate": USUAL}, ort.RunOptions())


def test_other_options_raise():
    for name, value in [("enable_profiling", True), ("optimized_model_filepath", "fast.onnx")]:
        with pytest.raises(ValueError, match=name):
            ort.InferenceSession(model_bytes(), ort.SessionOptions(**{name: value}))
    with pytest.raises(ValueError, match="set_denormal_as_zero"):
        ort.SessionOptions().add_session_config_entry("session.set_denormal_as_zero", "1")
    with pytest.raises(AttributeError, match="intra_op_threads"):
        ort.SessionOptions().intra_op_threads = 1
    with pytest.raises(ValueError, match="CUDAExecutionProvider"):
        ort.InferenceSession(model_bytes(), providers=["CUDAExecutionProvider"])
    with pytest.raises(TypeError, match="sess_options"):
        ort.InferenceSession(model_bytes(), ["CPUExecutionProvider"])


def test_a_session_keeps_to_its_threads_and_needs_no_compiled_call():
    script = f"""
        import os, numpy, pkg.onnx as ort
        def threads_started(limit):
            session = ort.InferenceSession({model_bytes()!r}, ort.SessionOptions(limit))
            before = len(os.listdir("/proc/self/task"))
            for _ in range(2):
                (y,) = session.run(["y"], {{"x": numpy.ones((10**6, 2), "f4"), "rate": 1}})
                assert (y == 2).all()
            return len(os.listdir("/proc/self/task")) - before
        assert [*map(threads_started, (1, 2, 0))] == [0, 1, 1]
    """
    run_python(script, TWINOPS_NUM_THREADS="3", TWINOPS_FFI="cffi")


@pytest.mark.usual_allocator
def test_frames_and_shapes_grow_no_memory(session, monkeypatch):
    monkeypatch.setattr(_session, "MOST_PROGRAMS", 4)

    def work(rounds, frames):
        for batch in [*range(1, 11)] * rounds:  # too many to keep, so each is recorded anew
            check_run(session, batch)
        for _ in range(frames):
            session.run(None, {"x": X.copy(), "rate": USUAL.copy()})
        return memory_in_use()

    before = work(2, 100)
    heap, blocks = numpy.subtract(work(10, 50_000), before)
    assert heap < 50_000 and blocks < 100
