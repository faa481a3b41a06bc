"""`pkg.Program` on every binding: its call, its file and how it shows itself."""

import copy
import errno
import json
import os
import pickle
import stat
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

import pkg
from pkg._arrays.device_array import Fields, wrap
from pkg._library.dtypes import FLOAT32
from pkg._library.program import live_programs
from pkg._recording import record
from tests.helpers import LAYOUTS, assert_identical, python_frames, random_array, run_python

W = random_array((3, 4), seed=9)


def step(x, h, n):
    return numpy.maximum(x @ W, 0) + h, h * 2 + n.astype("float32")


def arrays(seed=0):
    return (
        random_array((2, 3), seed=seed),
        random_array((2, 4), seed=seed + 1),
        numpy.array(3, "i1"),
    )


def make(binding, function=step, **examples):
    examples = examples or dict(zip("xhn", arrays(), strict=True))
    inputs = [(name, array.shape, array.dtype) for name, array in examples.items()]
    return pkg.Program.from_bytes(record(function, inputs), binding=binding)


def assert_close(results, expected):
    for result, reference in zip(results, expected, strict=True):
        assert type(result) is numpy.ndarray
        numpy.testing.assert_allclose(result, reference, 1e-5, 1e-6, strict=True)


@pytest.fixture
def program(binding):
    return make(binding)


def test_inputs_go_by_position_or_by_name(program):
    x, h, n = arrays()
    fresh_name = "".join(["o", "ut"])  # not interned
    for results in [
        program(x, h, n),
        program(x, n=n, h=h),
        program(n=n, x=x, h=h, out=None),
        program(x, h, n, **{fresh_name: (h.copy(), h.copy())}),
    ]:
        assert type(results) is tuple
        assert_close(results, step(x, h, n))


def test_it_describes_its_inputs_and_outputs(program):
    assert program.inputs == (("x", (2, 3), "f4"), ("h", (2, 4), "f4"), ("n", (), "i1"))
    assert [(spec.shape, spec.dtype) for spec in program.outputs] == [((2, 4), "f4")] * 2
    with pytest.raises(AttributeError):
        program.inputs = ()
    with pytest.raises(TypeError, match="npx.compile"):
        pkg.Program()


def test_names_stay_text(binding):
    names = ["input:0", "out", "self", 'a "b"\né']
    examples = [(name, (1,), numpy.dtype("f4")) for name in names]
    file = record(lambda a, b, c, d: a + 2 * b + 4 * c + 8 * d, examples)
    program, one = pkg.Program.from_bytes(file, binding=binding), numpy.ones(1, "f4")
    assert [spec.name for spec in program.inputs] == names
    out = numpy.zeros(1, "f4")
    assert program(one, one, **{names[3]: one * 2, "self": one * 0}, out=out) is out
    assert out == 19
    with pytest.raises(TypeError, match="input 'out' is missing"):
        program(one, **dict.fromkeys(names[1:], one))
    assert repr(names[3]) in str(program)


def test_one_result_is_bare_and_a_tuple_of_one_is_not(binding):
    x, out = numpy.arange(3.0), numpy.zeros(3)
    bare, single = make(binding, lambda x: -x, x=x), make(binding, lambda x: (-x,), x=x)
    assert_close([bare(x), *single(x)], [-x, -x])
    for given in (out, (out,), [out]):
        assert bare(x, out=given) is single(x, out=given)[0] is out


@pytest.mark.parametrize("shape", [(), (0, 3), (1,) * 9])
def test_shapes_at_the_edges(binding, shape):
    x = random_array(shape)
    assert_close([make(binding, lambda x: x * 2, x=x)(x)], [numpy.asarray(x * 2)])


def test_hundreds_of_inputs_and_outputs(binding):
    inputs = {f"x{i}": numpy.full((1, 2), i, "f4") for i in range(200)}
    program = make(binding, lambda *xs: tuple(x + 1 for x in xs), **inputs)
    results = program(**dict(reversed(inputs.items())))
    assert_close(results, [x + 1 for x in inputs.values()])


def test_results_are_the_callers_own(binding):
    x = random_array((3, 4))
    program = make(binding, lambda x: (x, W, x.T, *[x * 2] * 2), x=x)
    first = program(x)
    kept = copy.deepcopy(first)
    second = program(x + 1)
    assert_close(first, kept)
    everything = [x, W, *first, *second]
    for place, result in enumerate(everything[2:], 2):
        assert result.flags.writeable and result.flags.owndata
        assert not any(numpy.shares_memory(result, other) for other in everything[:place])


def test_out_may_hold_the_inputs_or_leave_a_result_new(binding, program):
    x, h, n = arrays()
    expected, y = step(x, h, n), numpy.empty((2, 4), "f4")
    results = program(x, h, n, out=(y, h))
    assert results[0] is y and results[1] is h
    assert_close(results, expected)
    expected = step(x, h, n)
    assert_close(program(x, h, n, out=[None, h]), expected)

    a, b = numpy.zeros(5), numpy.ones(5)
    make(binding, lambda a, b: (a + 2, b), a=a, b=b)(a, b, out=(b, a))
    assert (a.tolist(), b.tolist()) == ([1] * 5, [2] * 5)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_in_and_out(program, layout):
    inputs = arrays()
    expected = program(*inputs)
    odd = [LAYOUTS[layout](array) for array in inputs]
    out = tuple(LAYOUTS[layout](numpy.zeros_like(array)) for array in expected)
    for results in (program(*odd), program(*inputs, out=out), program(*odd, out=(out[0], odd[1]))):
        for result, reference in zip(results, expected, strict=True):
            assert_identical(result, reference)


class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_other_kinds_of_input(program):
    x, h, n = arrays()
    x[1] = x[0]
    expected = step(x, h, n)
    assert_close(program(numpy.broadcast_to(x[0], (2, 3)), h, numpy.int8(3)), expected)
    assert_close(program(x.tolist(), tuple(h), 3), expected)
    assert_close(program(Foreign(x), memoryview(h), numpy.ma.array(n)), expected)
    assert_close(program([[1] * 3] * 2, h, True), step(numpy.ones_like(x), h, n // 3))


X, H, N = arrays()
READ_ONLY = numpy.frombuffer(bytes(32), "f4").reshape(2, 4)


@pytest.mark.parametrize(
    ("inputs", "named", "error", "message"),
    [
        ((X, H), {}, TypeError, r"input 'n' is missing; it takes 3: \['x', 'h', 'n'\]"),
        ((X, H, N, N), {}, TypeError, "got 4 inputs; it takes 3"),
        ((X, H), {"m": N}, TypeError, "no input 'm'"),
        ((X, H), {"h": H}, TypeError, "input 'h' twice"),
        ((X, H[:1], N), {}, ValueError, r"'h'.*\(2, 4\).*\(1, 4\)"),
        ((X, H.ravel(), N), {}, ValueError, r"'h'.*\(2, 4\).*\(8,\)"),
        ((X.astype("f8"), H, N), {}, ValueError, "'x'.*float32.*float64"),
        ((X, H, 1.5), {}, ValueError, "'n'.*int8.*float64"),
        ((X, H, numpy.int64(1)), {}, ValueError, "'n'.*int8.*int64"),
        ((X, H, 300), {}, OverflowError, "'n'.*int8"),
        ((X, None, N), {}, TypeError, "'h'.*None"),
        ((X, [[1], [2, 3]], N), {}, ValueError, "'h'"),
        ((X, numpy.ma.array(H, mask=True), N), {}, ValueError, "'h' has masked"),
    ],
)
def test_a_wrong_input_is_named_and_changes_nothing(program, inputs, named, error, message):
    out = numpy.zeros((2, 2, 4), "f4")
    for extra in ({}, {"out": tuple(out)}):
        with pytest.raises(error, match=message):
            program(*inputs, **named, **extra)
    assert not out.any()


@pytest.mark.parametrize(
    ("rest", "error", "message"),
    [
        ((), ValueError, "out must be 2 arrays, got 1"),
        ((H[:1],), ValueError, r"output.*\(2, 4\).*\(1, 4\)"),
        ((H.astype("f2"),), ValueError, "output.*float32.*float16"),
        ((READ_ONLY,), ValueError, "output.*read-only"),
        ((H.tolist(),), TypeError, "output.*must be an array"),
    ],
)
def test_a_wrong_out_is_named_and_changes_nothing(program, rest, error, message):
    first = numpy.zeros((2, 4), "f4")
    with pytest.raises(error, match=message):
        program(X, H, N, out=(first, *rest))
    assert not first.any()


def test_gpu_arrays_are_refused_by_name(program):
    on_gpu = wrap(Fields(4096, 1, FLOAT32, (2, 4), (4, 1), True), None)  # which nothing may read
    with pytest.raises(ValueError, match="input 'h' is on cuda:1, but programs run on the CPU"):
        program(X, on_gpu, N)
    with pytest.raises(ValueError, match="out is on cuda:1"):
        program(X, H, N, out=(H.copy(), on_gpu))


def test_the_compiled_call_enters_no_python():
    program, (x, h, n) = make("pybind11"), arrays()
    out, strided = (h.copy(), h), numpy.asfortranarray(x)
    assert not python_frames(lambda: program(x, h, n))
    assert not python_frames(lambda: program(strided, n=n[()], h=h, out=out))
    assert type(program).__flags__ & 1 << 11  # Py_TPFLAGS_HAVE_VECTORCALL


def test_threads_share_a_program(binding):
    weight, start = random_array((200, 200)) / 14, threading.Barrier(4)
    inputs = random_array((4, 100, 200))
    program = make(binding, lambda x: numpy.tanh(numpy.tanh(x @ weight) @ weight), x=inputs[0])

    def work(x):
        start.wait()
        return [program(x) for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        for x, results in zip(inputs, pool.map(work, inputs), strict=True):
            assert (numpy.array(results) == program(x)).all()


def test_it_is_freed_when_dropped(binding):
    program = make(binding)
    reference, loaded = weakref.ref(program), weakref.ref(program._loaded)
    program(*(array.tolist() for array in arrays()))
    assert loaded() in live_programs()
    del program
    assert reference() is loaded() is None


def test_saving_loading_and_pickling(program, tmp_path):
    path = tmp_path / "café \udcff.tw"
    program.save(path)
    assert os.listdir(tmp_path) == [path.name]
    assert path.read_bytes() == program.to_bytes()
    for twin in [
        *map(pkg.Program.load, [path, str(path), bytes(path)]),
        pkg.Program.load(path, fuse=False, binding="ctypes"),
        pkg.Program.from_bytes(bytearray(path.read_bytes())),
        pickle.loads(pickle.dumps(program)),
        copy.deepcopy(program),
    ]:
        assert (twin.inputs, twin.outputs) == (program.inputs, program.outputs)
        assert_close(twin(X, H, N), step(X, H, N))
    assert b"_program" not in pickle.dumps(program)  # so that the module may move


def test_a_file_that_cannot_be_loaded(program, tmp_path):
    with pytest.raises(FileNotFoundError):
        pkg.Program.load(tmp_path / "missing.tw")
    with pytest.raises(ValueError):
        pkg.Program.from_bytes(program.to_bytes()[:-1])
    with pytest.raises(TypeError, match="must be bytes, got str"):
        pkg.Program.from_bytes("step.tw")
    with pytest.raises(FileNotFoundError, match="missing/step.tw"):
        program.save(tmp_path / "missing" / "step.tw")


def test_saving_keeps_a_link_a_mode_and_a_pipe(tmp_path):
    program, target, link, pipe = make(None), *(tmp_path / name for name in "abc")
    target.touch(0o600)
    link.symlink_to(target)
    program.save(link)
    assert link.is_symlink() and target.read_bytes() == program.to_bytes()
    assert stat.S_IMODE(target.stat().st_mode) == 0o600
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as pool:
        read = pool.submit(pipe.read_bytes)
        program.save(pipe)
    assert read.result() == program.to_bytes() and pipe.is_fifo()


@pytest.mark.parametrize("handling", ["SIG_IGN", "SIG_DFL"], ids=["disk full", "killed"])
def test_a_failed_save_leaves_the_old_file_whole(tmp_path, handling):
    path = tmp_path / "step.tw"
    make(None).save(path)
    old = path.read_bytes()
    script = f"""
        import resource, signal, pkg
        program = pkg.Program.load({str(path)!r})
        signal.signal(signal.SIGXFSZ, signal.{handling})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        program.save({str(path)!r})
    """
    result = run_python(script, check=False)
    assert path.read_bytes() == old
    if handling == "SIG_DFL":
        assert result.returncode < 0
    else:
        assert f"[Errno {errno.EFBIG}]" in result.stderr
        assert os.listdir(tmp_path) == [path.name]


def test_printing_lists_steps_shapes_and_bytes(program):
    title, *lines = str(program).splitlines()
    assert title.startswith(f"Program of {len(lines) - 5} steps")
    assert "bytes of constants" in title
    assert lines[0].split(None, 1) == ["input", "x: float32 (2, 3), 24 bytes"]
    assert any("fully_connected" in line and "(2, 4)" in line for line in lines[3:-2])
    assert "\n" not in repr(program)


def test_the_profiler_shows_each_step(program, tmp_path):
    steps = [" ".join(line.split(None, 1)) for line in str(program).splitlines()[4:-2]]
    pkg.profiler.dumps(reset=True)
    with pkg.profiler.profile(filename=tmp_path / "trace.json"):
        for _ in range(3):
            program(X, H, N)
    table = pkg.profiler.dumps()
    assert all(step in table for step in steps)
    _, rows = json.loads(pkg.profiler.dumps(reset=True, format="json"))["Time"].values()
    assert {name: row["Count"] for name, row in rows.items()} == dict.fromkeys(steps, 3)
    assert "program" not in pkg.profiler.dumps()
    _, *events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert len(events) == 3 * len(steps)
