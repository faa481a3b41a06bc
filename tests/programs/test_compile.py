"""`npx.compile` gives what the function gives, or raises at the line that is to blame."""

import collections
import copy
import datetime
import functools
import gc
import inspect
import itertools
import logging
import math
import random
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
import scipy.sparse
import scipy.special

import pkg
from pkg._recording import NeedsValue, record, step
from tests.helpers import assert_identical, random_array
from tests.programs.checks import assert_close, assert_compiles, needs_numpy_2

pytestmark = needs_numpy_2

X, Y = random_array((3, 4)), random_array((3, 4), seed=1)
INDICES = numpy.array([2, 0])


def assert_refused(npx, function, words, *examples):
    """The line to blame is the one marked `# here`, or else the function's last."""
    lines, start = inspect.getsourcelines(function)
    marked = [i for i, line in enumerate(lines) if "# here" in line] or [len(lines) - 1]
    with pytest.raises(TypeError, match=words) as raised:
        npx.compile(function, *examples or [X])
    assert f'File "{__file__}", line {start + marked[0]}\n' in str(raised.value)


def assert_line_refused(np, npx, source, words, **names):
    """`source` is the first line of a function of `x` and the integers `k`."""
    names |= {"np": np, "npx": npx, "numpy": numpy, "Y": Y.copy(), "__name__": "model"}
    exec(compile(f"def f(x, k):\n    {source}\n    return x", "model.py", "exec"), names)
    with pytest.raises(TypeError, match=words) as raised:
        npx.compile(names["f"], X, INDICES)
    assert 'File "model.py", line 2' in str(raised.value)


def recorded_steps(function, *examples):
    file = pkg.npx.compile(function, *examples).to_bytes()
    return re.findall(r"\0(_[a-z_]+|copy)\0", file.decode("latin-1"))


# ---- Values that would be frozen

REFUSED = {
    "if x.sum() > 0: x = -x": "depends on 'x'.*np.where",
    "x = x * float(x[0, 0]) * x.item(0)": "np.where",
    "x = x * x.tolist()[0][0]": "np.where",
    "x = x[x > 0]": "np.where",
    "x = x * max(x[0, 0], 0)": "np.maximum",
    "x = x * math.sqrt(x[0, 0])": "math",
    "x = x[: k[0]]": "slice.*'k'",
    "x = np.where(x > 0)[0]": "nonzero",
    "x = x + np.arange(k[0])": "arange's start",
    "x = npx.one_hot(k, k[0])": "one_hot's depth",
    "x = np.split(x, k)[0]": "indices_or_sections",
    "x = x * float(f'{x[0, 0]:.2f}')": "formatting",
    "x = numpy.asarray(x)": "numpy.asarray",
    "x = numpy.array([x[0, 0], 1.0])": "np.stack",
    "x = special.gamma(x)": "gamma cannot be recorded",
    "x = special.softmax(x)": "numpy.asarray",
    "x = np.fft.rfft(x)": "numpy.fft.rfft cannot be recorded",
    "x = np.add.reduceat(x, [0])": "add.reduceat",
    "x = x.view('i4')": r"\.view",
    "x = np.mean(x, where=Y > 0)": "numpy.mean.*'where'",
    "x = np.add(x, 1, where=Y > 0)": "np.where",
    "x = x.ravel('K')": "strides",
    "x = x * 1j": "complex",
    "Y[:] = x": "writing to an ordinary array",
    "Y[0, 0] = x[0, 0]": "needs an array's value",
    "z = Y; z += x": "a = a \\+ x",
    "npx.softmax(x, out=Y)": "ordinary array",
    "x = Y[k]": "npx.embedding",
    "x = Y[k[0]]": "npx.embedding",
    "x = np.take(Y, k)": "npx.embedding",
    "x = npx.vjp(npx.softmax, x)[1](x)['data']": "gradients|needs an array's value",
    "x = np.hstack([0.5] * k[0])": "repeats the list",
    "x[0] = 1": "input 'x'",
    "x += 1": "input 'x'",
    "np.split(x.T, 2)[0][0] *= 2": "input 'x'",
    "npx.softmax(x, out=x)": "input 'x'",
    "z = x * 2; z.reshape(-1)[0] = 1; x = x + z": "depends on the strides",
    "z = x * 2; flat = z.ravel(); z += 1; x = flat * 2": "depends on the strides",
    "x = x * numpy.ma.array(Y, mask=Y > 0)": "MaskedArray",
    "x = numpy.ma.array(Y) + x": "numpy.asarray",
    "x = x * Y.view(numpy.matrix)": "matrix",
    "x = np.concatenate([x, Y.view(Tagged)])": "Tagged",
    "x = x @ sparse.csr_array(Y.T)": "csr_array",
    "x = npx.copy(x, device='cuda')": "cuda:0",
    "x = x + np.random.normal(size=4)": "random draw",
    "x = x + npx.dropout(Y, mode='always')": "random draw",
    "x = x + np.random.randint(1000) // 999": "random draw",
    "x = x + numpy.random.rand()": "random draw",
    "x = x + (numpy.random.rand() < 1e-9)": "random draw",
    "x = x + (generator.random() < 1e-9)": "random draw",
    "x = x + (random.random() < 1e-9)": "random draw",
    "x = x + numpy.random.default_rng().integers(2)": "called again",
    "np.random.seed(1); x = npx.dropout(x, mode='always')": "seed=",
    "x = x + int(time.time()) // 3600": "clock",
    "x = x + datetime.datetime.now().year": "clock",
    "x = x + next(counter)": "called again",
    "x = x + next(counter) % 2": "called again",
    "Y[0] += 1; x = x + Y": "called again",
}


class Tagged(numpy.ndarray):
    pass


@pytest.mark.parametrize("source", REFUSED)
def test_refused(source, np, npx):
    names = {"math": math, "random": random, "time": time, "datetime": datetime, "Tagged": Tagged}
    names |= {"special": scipy.special, "sparse": scipy.sparse}
    names |= {"counter": itertools.count(), "generator": numpy.random.default_rng(0)}
    assert_line_refused(np, npx, source, REFUSED[source], **names)


def test_a_draw_deep_in_a_model(npx):
    class Layer:
        def __init__(self, generator):
            self.options = {"draw": generator.random}

        def skips(self):
            return self.options["draw"]() < 1e-9

        def __call__(self, x):
            return x if self.skips() else x + 1

    for generator in (numpy.random.default_rng(0), numpy.random.RandomState(0), random.Random(0)):
        with pytest.raises(TypeError, match=r'(?s)random draw.*self.options\["draw"\]'):
            npx.compile(Layer(generator), X)


def test_a_swallowed_refusal_still_counts(npx):
    def function(x):
        try:
            scale = float(x.max())  # here
        except TypeError:
            scale = 1.0
        return x / scale

    assert_refused(npx, function, "float")


def test_the_traceback_leads_to_the_line(npx):
    counter = itertools.count()

    def function(x):
        return x + next(counter)

    with pytest.raises(TypeError) as raised:
        npx.compile(function, X)
    assert "x + next(counter)" in str(raised.traceback[-1].statement)


def test_placeholders_that_are_kept(np, npx):
    kept = []
    npx.compile(lambda x: kept.append(x * 2) or x, X)

    def adds(x):
        return x + kept[0]

    assert_refused(npx, adds, "another recording")
    for use in (lambda z: z + 1, npx.softmax, np.zeros_like, lambda z: npx.compile(lambda: z)):
        with pytest.raises(TypeError, match="another recording"):
            use(kept[-1])


def test_state_that_the_function_keeps(npx):
    state = [numpy.zeros_like(X)]

    def function(x):
        previous, state[0] = state[0], x
        return x - previous

    assert_refused(npx, function, "another recording", numpy.zeros_like(X))


def test_a_placeholder_of_an_outer_recording(npx):
    with pytest.raises(TypeError, match="different recordings"):
        npx.compile(lambda x: npx.compile(lambda y: x + y, X)(X), X)


def test_tests_of_type(np, npx):
    def by_isinstance(x, rate):
        is_plain = isinstance(x, np.ndarray) and np.isscalar(x.sum()) and isinstance(rate, float)
        return x * rate if is_plain else x

    def by_type(x):
        return x * 2 if type(x) is np.ndarray else x * 3

    assert_compiles(npx, by_isinstance, X, 0.5)
    assert_refused(npx, by_type, "differs")


def test_rounding_is_not_blamed(npx):
    """These results are all rounding, and differ from NumPy's in every digit."""
    data = random_array((64, 1000)) * 1000
    npx.compile(lambda x: (x - x.mean(1, keepdims=True)).sum(1), data)
    npx.compile(lambda x: numpy.floor(numpy.exp(numpy.log(x))), numpy.arange(1, 999, dtype="f4"))
    npx.compile(lambda x: numpy.floor(numpy.exp(numpy.log(x))), numpy.arange(1, 999, dtype="i2"))


def test_what_only_looks_impure(np, npx, caplog):
    calls, cache = [], {}

    def function(x):
        calls.append(logging.getLogger(__name__).warning("called with %s", x.shape))
        if "weight" not in cache:
            cache["weight"] = numpy.random.rand(4)
        np.random.seed(5)
        noise = np.random.normal(size=4) + numpy.random.RandomState(1).rand()
        return x * cache["weight"] + noise + np.random.uniform(size=4, seed=2)

    program = assert_compiles(npx, function, X)
    count = len(calls)
    program(X)
    assert len(calls) == count


def test_the_garbage_collectors_clock_is_not_blamed(npx):
    gc.callbacks.append(timer := lambda *_: time.perf_counter())
    try:
        assert npx.compile(lambda x: (gc.collect(0), x + 1)[1], numpy.ones(1))(numpy.ones(1)) == 2
    finally:
        gc.callbacks.remove(timer)


@pytest.mark.parametrize(("dtype", "too_far"), [("u1", 300), ("i4", 2**31), ("u8", -1)])
def test_a_python_integer_that_does_not_fit(npx, dtype, too_far):
    x = numpy.ones(2, dtype)
    program = npx.compile(lambda x, n: x + n, x, 1)
    assert_identical(program(x, 7), x + 7)
    with pytest.raises(IndexError):
        program(x, too_far)


def test_tiny_scales_are_not_folded(npx):
    weight, x = numpy.full((2, 2), 0.5, "f4"), numpy.full((1, 2), 1e30, "f4")
    program = npx.compile(lambda x: x @ weight * 1e-30 * 1e-20, x)
    numpy.testing.assert_allclose(program(x), 1e-20, rtol=1e-6)


def test_the_draws_of_another_thread_are_not_blamed():
    stop, generator = threading.Event(), numpy.random.default_rng(0)

    def draw():
        while not stop.wait(1e-5):
            generator.random()

    thread = threading.Thread(target=draw)
    thread.start()
    try:
        assert_compiles(pkg.npx, lambda x: time.sleep(0.002) or x + 1, X)
    finally:
        stop.set()
        thread.join()


def test_recorded_draws_are_fresh_on_each_run(np, npx):
    def function(x):
        ones = np.ones_like(x)
        return npx.dropout(ones), npx.dropout(ones), np.random.normal(x, 2.0)

    with npx.train_mode():
        program = npx.compile(function, X)
        np.random.seed(3)
        expected = [function(X), function(X)]
    np.random.seed(3)
    for results in expected:
        assert_close(program(X), results)


def test_modes_are_those_of_the_recording(npx):
    program = npx.compile(lambda x, k: (npx.dropout(x), npx.softmax(k)), X, INDICES)
    npx.set_np(dtype=True)
    with npx.train_mode():
        dropped, narrow = program(X, INDICES)
    wide = npx.compile(npx.softmax, INDICES)
    npx.set_np()
    assert_identical(dropped, X)
    assert (narrow.dtype, wide(INDICES).dtype) == ("float32", "float64")


def test_running_statistics_cannot_be_updated(npx):
    statistics = [numpy.ones(4, "float32") for _ in range(4)]

    def function(x):
        return npx.batch_norm(x, *statistics)

    with npx.train_mode():
        assert_refused(npx, function, "running statistics")
        assert_compiles(npx, lambda x: npx.batch_norm(x, *statistics, use_global_stats=True), X)
    assert_identical(statistics, numpy.ones((4, 4), "float32"))


def test_constants_are_read_when_they_are_used(npx):
    def function(x):
        scale = numpy.ones((300, 1, 4))
        first = x * scale
        scale *= 3
        return first + x * scale, scale

    assert_compiles(npx, function, X)
    weight = Y.copy()
    program = npx.compile(lambda x: x * weight, X)
    weight[:] = 0
    assert_identical(program(X), X * Y)


# ---- Writes

WRITES = """
v = y[:2]; v += 1
v = y.T[::-1]; y *= 2; y = v
v = y[1]; w = y[:, 2]; v -= 3; y = np.concatenate([v, w])
y[1:, ::2] = x[0, :2]; y[0, -1] = 7; y[2] += y[0]; y[5:] = 0
y[1:] = y[:-1]; y[:, 1:] += y[:, :-1]; y[::-1] = y
y[[0, 2, 0]] = x[::-1]; y[Y > 0] = 4; y[:, [1, 3]] *= 2; y[y < 0] = x.sum()
s = y[0, 0]; t = y.sum(); u = t; y += 1; t += 1; y = np.stack([s, t, u])
s = y.max().T; t = s.reshape(()); u = t; t += 1; s += 2; y = np.stack([s, t, u])
z = y[0, 0, ...]; z += 5; c = y[[0, 1]]; c += 1; c = y.copy(); c.fill(0); c = copy.deepcopy(y); \
c -= 1
a, b = np.split(y, 2, 1); a[...] = b; np.negative(b, out=b); np.add(b, 1, out=b, where=x[:, :2] > 0)
z = np.zeros_like(x, shape=(3, 2, 2)); y.reshape(3, 2, 2)[:, 0] = 1; z[:, 1] = y[:, :2]; y = z
y = y.reshape(-1); y += 1; y @= np.eye(12, dtype="f4"); y **= 2; y /= Y.astype(float).ravel()
z = np.empty_like(y); np.sum(x, 0, out=z[0]); np.maximum.reduce(x, out=z[1]); \
np.copyto(z[2], 2); y = z
npx.softmax(x, out=y, req="add"); npx.copy(Y[0], out=y[0]); np.full(None, 3, out=y[1]); \
np.split(x[:2, :2], 2, out=(y[2:, :2], None))
v = np.broadcast_to(y, (2, 3, 4)); w = y.astype("f4", copy=False); w += 1; y = v
np.add(Y[0], 1, out=y[0]); np.sum(Y, 0, out=y[1]); np.multiply.reduce(Y, out=y[2]); \
np.add(Y, 2, out=y, where=x > 0)
y[1] = 5; y[:, 2] = y[:, 1]; y[2] = y[0] + y[1]; y[0, 1:3] = y[1:, 0]; \
y = np.concatenate([y[:2], y[::2], y[1:]])
y = y.astype("i4"); y[0] = x[0] * 5; y[1, 1] = 2.7; y //= 2; y <<= 1
""".strip().splitlines()


@pytest.mark.parametrize("source", WRITES)
def test_writes(source, np, npx):
    names = {"np": np, "npx": npx, "Y": Y, "copy": copy}
    exec(f"def f(x):\n    y = x * 2; {source}\n    return y", names)
    assert_compiles(npx, names["f"], X)


@pytest.mark.parametrize(
    "source",
    [
        *("x + x[0, :3]", "x @ x", "x.reshape(5)", "x[3]", "x[:, [4]]", "x[0, 0, 0]", "x[1.5]"),
        *("x.sum(2)", "x[:0].max()", "k ** -1", "k.astype('u1') + 300", "x & 1", "x.transpose(0)"),
        *("np.concatenate([x, k])", "np.stack([x, x.T])", "np.split(x, 2)", "np.pad(x, -1)"),
        *(
            "(k * 1).__iadd__(0.5)",
            "np.broadcast_to(x * 1, (3, 4)).fill(0)",
            "x.copy()[0].__iadd__(x)",
        ),
        *("npx.softmax(x, axis=2)", "x.astype(int, casting='safe')", "x.sum(axis=(0, 0))"),
    ],
)
def test_mistakes_raise_as_in_numpy(source, np, npx):
    function = eval(f"lambda x, k: {source}", {"np": np, "npx": npx})
    kinds = (IndexError, OverflowError, ValueError, TypeError)
    with pytest.raises(kinds) as expected:
        function(X, INDICES)
    with pytest.raises(next(kind for kind in kinds if isinstance(expected.value, kind))):
        npx.compile(function, X, INDICES)


# ---- Running


def test_each_result_is_the_callers_own(npx):
    def function(x):
        doubled = x * 2
        return x, Y, x.T, doubled, doubled, doubled[0], numpy.zeros_like(x), 1.5

    program = assert_compiles(npx, function, X)
    arrays = [X, Y, *program(X), *program(X)]
    assert not any(itertools.starmap(numpy.shares_memory, itertools.combinations(arrays, 2)))
    for result in arrays[2:]:
        result[...] = 9
    assert_close(program(X), function(X))


def test_states_swapped_in_place(npx):
    program = npx.compile(lambda a, b: (b, a + b[::-1]), X, Y)
    a, b = X.copy(), Y.copy()
    program(a, b, out=(a, b))
    assert_close((a, b), (Y, X + Y[::-1]))


@pytest.mark.parametrize("fuse", [True, False])
def test_fusion_keeps_the_answer(npx, fuse):
    data = numpy.array([[[1, numpy.nan, numpy.inf, -2]]] * 2, "float32")
    weight, zeros = numpy.ones((3, 1, 1), "float32"), numpy.zeros(3, "float32")

    def function(x):
        product = npx.convolution(x, weight)
        flat = npx.batch_norm(npx.convolution(x, -weight), zeros, zeros + 1, zeros, zeros + 1)
        dense = numpy.maximum(x.mT @ weight[:, 0].T, 0)
        return product, numpy.maximum(product, 0), numpy.maximum(x, 0) * 2, 0 * x, flat, dense

    with numpy.errstate(invalid="ignore"):
        assert_close(npx.compile(function, data, fuse=fuse)(data), function(data))


def test_a_bad_index_leaves_the_program_usable(npx):
    program = npx.compile(lambda x, k: (x[k], x[k, k]), X, INDICES + 100)
    for wrong in ([3, 0], [0, -4]):
        with pytest.raises(IndexError, match="step"):
            program(X, numpy.array(wrong))
    assert_close(program(X, INDICES), (X[INDICES], X[INDICES, INDICES]))


def test_names(npx):
    Result = collections.namedtuple("Result", "speech state")

    def function(frame, *states, gain=2):
        return Result(frame * gain, states[0] + states[1])

    program = npx.compile(functools.partial(function, gain=3), X, Y, Y)
    assert [spec.name for spec in program.inputs] == ["frame", "states0", "states1"]
    assert [spec.name for spec in program.outputs] == ["speech", "state"]
    with pytest.raises(ValueError, match=r"frame.*\(2, 4\)"):
        program(X[:2], Y, Y)
    assert type(npx.compile(numpy.tanh, X)(X)) is numpy.ndarray
    assert type(npx.compile(lambda x: [x], X)(X)) is tuple


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((X, X), "must be a function"),
        ((lambda x: x,), "0 examples"),
        ((lambda x: x, [1, 2]), "example for 'x'.*list"),
        ((lambda x: x, numpy.ma.array(X)), "example for 'x' is a MaskedArray"),
        ((lambda x: x, True), "numpy.bool_"),
        ((lambda x: x, X.astype(complex)), "complex"),
        ((lambda x: None, X), "must return an array"),
        ((lambda x: (x, (x, x)), X), "flat tuple"),
    ],
)
def test_bad_arguments(npx, arguments, words):
    with pytest.raises(TypeError, match=words):
        npx.compile(*arguments)


class OnGpu:
    def __dlpack_device__(self):
        return 2, 1


def test_gpu_arrays_are_refused_by_name(npx):
    def adds(x):
        return x + OnGpu()

    def multiplies(x):
        return npx.fully_connected(x, OnGpu())

    with pytest.raises(TypeError, match="example for 'x' is on the GPU cuda:1"):
        npx.compile(adds, OnGpu())
    assert_refused(npx, adds, "a constant is on the GPU cuda:1")
    assert_refused(npx, multiplies, "weight is on the GPU cuda:1")


def test_threads_compile_at_once(npx):
    def work(scale):
        assert_compiles(npx, lambda x: npx.softmax(x * scale) + npx.softmax([1.0] * 4), X)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(6)))


# ---- What is recorded


def test_lowerings():
    frames = numpy.arange(3)[:, None] * 2 + numpy.arange(4)
    assert recorded_steps(lambda x: x**2, X) == ["_square"]
    assert recorded_steps(lambda x: x[:, [3, 1]], X) == ["_slice"]
    assert "_take" not in recorded_steps(lambda x: x.ravel()[frames], X)
    assert recorded_steps(lambda x: (numpy.exp(x), x.copy() + 1, x + 1)[1:], X) == ["_add"]


def test_a_constant_is_stored_once():
    weight = random_array((64, 64))

    def function(x):
        return x @ weight @ weight @ weight.copy() + numpy.broadcast_to(weight[0], (1000, 64))

    assert len(pkg.npx.compile(function, weight[0]).to_bytes()) < 1.2 * weight.nbytes


@pytest.mark.parametrize("axis", [0, 1])
def test_a_loop_that_fills_an_array_is_one_join(axis):
    def function(x):
        states = numpy.zeros_like(x, shape=(40, 40))
        at = [(slice(None),) * axis + (i,) for i in range(40)]
        for i in range(1, 40):
            states[at[i]] += states[at[i - 1]] * 0.5 + x[0, 0]
        return states

    assert_compiles(pkg.npx, function, X)
    assert recorded_steps(function, X).count("_concatenate") == 1


def test_long_functions_need_no_recursion():
    def function(x):
        view = whole = x * 1
        for _ in range(sys.getrecursionlimit()):
            x, view = x * 0.5 + 1, view.T
        whole += 1
        view += 1
        return x, view, whole

    assert_compiles(pkg.npx, function, X)


def test_record_and_step():
    inputs = [("a:0", (3, 4), "float32"), ('b"\né', (2,), "int64")]
    file = record(lambda x, k: step("_take", step("_erf", x), k, axis=0), inputs, ["y:0"])
    program = pkg.Program.from_bytes(file)
    assert [spec.name for spec in program.inputs + program.outputs] == ["a:0", 'b"\né', "y:0"]
    assert_close(program(X, INDICES), step("_erf", X)[INDICES])
    with pytest.raises(NeedsValue) as raised:
        record(lambda x, k: x.reshape(k + 1), inputs)
    assert raised.value.inputs == ('b"\né',)
