"""Living in someone else's process: memory, forks, signals, exit and foreign arrays."""

import gc
import sys
import tracemalloc

import numpy
import pytest

import pkg
from pkg._arrays import dlpack
from pkg._library.tensor import Tensor
from tests.helpers import assert_identical, run_python


def in_process(binding, script, **options):
    return run_python(script, TWINOPS_FFI=binding.name, TWINOPS_NUM_THREADS="2", **options)


@pytest.mark.usual_allocator
def test_no_growth_over_a_million_calls(binding):
    # The slower bindings make fewer, and their leaks would be of whole Python objects.
    rounds = 125_000 if binding.name == "pybind11" else 4_000
    script = f"""
        import sys, numpy
        from pkg import np, npx
        from tests.helpers import memory_in_use
        x, out, cuts = numpy.ones((2, 2)), numpy.ones((2, 2)), list(range(500))
        def fail(function, *args):
            try: function(*args)
            except (ValueError, OverflowError, TypeError): return
            raise AssertionError
        def work(rounds):
            for i in range(rounds):
                np.split(x, 2); np.full((2, 2), 3.0, "float64"); npx.copy(x.T, out=out, req="add")
                np.random.normal(); npx.dropout(x, mode="always")
                fail(np.split, x, 3); fail(np.full, 2, 300, "int8"); fail(np.zeros, (-1,))
                if i % 200 == 0:
                    np.split(x, cuts, copy=True); fail(np.split, x, cuts, 5); fail(np.zeros, 2.5)
                    npx.prepare(np.full, shape=(2, 2), fill_value=x)(); npx.infer(np.ones, 2)
                    npx.vjp(npx.dropout, x)[1](x)
        usage = lambda: (*memory_in_use(), sys.getrefcount(x), sys.getrefcount(x.dtype))
        work(1000)
        before = usage()
        work({rounds})
        heap, blocks, *references = numpy.subtract(usage(), before)
        assert heap < 60_000 and blocks < 100, (heap, blocks)
        assert max(map(abs, references)) < 5, references
    """
    in_process(binding, script)


def test_no_memory_beyond_the_result(np, npx):
    x = numpy.ones(2**21)
    calls = [
        lambda: npx.copy(x[::-1], "float16"),
        lambda: npx.copy(x, out=x, req="add")[:0],
        lambda: np.full(2**21, 2.0),
        lambda: np.arange(2**21),
        lambda: np.random.normal(size=2**21, dtype="float16"),
        lambda: npx.dropout(x, mode="always"),
    ]
    with pkg.profiler.profile():
        for call in calls:
            tracemalloc.start()
            size = call().nbytes
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < size + 2**20
    assert "workspace" not in pkg.profiler.dumps(reset=True)


def test_a_forked_child_can_use_threads(binding):
    script = """
        import os, signal, threading
        from pkg import np
        def work():
            while True: np.ones(10**6)
        threading.Thread(target=work, daemon=True).start()
        for _ in range(10):
            assert np.ones(10**6).all()
            if not (child := os.fork()):
                signal.alarm(20)
                os._exit(not (np.ones(10**6).all() and len(os.listdir("/proc/self/task")) > 1))
            assert os.waitpid(child, 0)[1] == 0
    """
    in_process(binding, script, OPENBLAS_NUM_THREADS="1")


@pytest.mark.parametrize(
    ("start", "distinct"), [("pass", 3), ("np.random.seed(None)", 3), ("np.random.seed(1)", 1)]
)
def test_forked_children_continue_only_a_seeded_stream(binding, start, distinct):
    script = f"""
        import os
        from pkg import np
        {start}
        draw = lambda: print(np.random.uniform(dtype="f8"), np.random.rand(), flush=True)
        draw()
        for _ in range(2):
            if not os.fork():
                draw()
                os._exit(0)
            os.wait()
        draw()
    """
    rows = [line.split() for line in in_process(binding, script).stdout.splitlines()[1:]]
    assert [len(set(column)) for column in zip(*rows, strict=True)] == [distinct, distinct]


def test_exit_with_daemon_threads_inside_calls(binding):
    script = """
        import threading, time
        from pkg import np
        def work(size):
            while True: np.random.normal(size=size)
        for size in (20_000, 10**5, 10**6):
            threading.Thread(target=work, args=(size,), daemon=True).start()
        time.sleep(0.1)
    """
    assert in_process(binding, script).stderr == ""


@pytest.mark.parametrize(
    "importer", ["load()", "thread = threading.Thread(target=load); thread.start(); thread.join()"]
)
def test_ctrl_c_stops_a_long_call(binding, importer):
    # The call takes several seconds, and the last element shows whether it was cut short.
    script = f"""
        import os, signal, threading, time, numpy
        def load(): import pkg
        {importer}
        from pkg import np
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def custom(*_): raise TimeoutError
        signal.signal(signal.SIGALRM, custom)
        huge = numpy.zeros(2**31, "int8")
        def send_once_running(number):
            while not huge[0]: time.sleep(0.001)
            os.kill(os.getpid(), number)
        for number, error in [(signal.SIGINT, KeyboardInterrupt), (signal.SIGALRM, TimeoutError)]:
            huge[0] = 0
            threading.Thread(target=send_once_running, args=(number,)).start()
            try: np.random.normal(1, 0, out=huge)
            except error: print("stopped", huge[0], huge[-1])
        assert np.ones(10**6).all()
    """
    assert in_process(binding, script, timeout=60).stdout == "stopped 1 0\n" * 2


def test_ctrl_c_stops_every_kind_of_long_work(binding):
    # Left alone, each of these would run for minutes, or would fill its `out`.
    script = """
        import signal, numpy
        from pkg import invoke, npx
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        def interrupted(function, *args, **options):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            try: function(*args, **options)
            except KeyboardInterrupt: return numpy.float32(1e-40) * 2 > 0
        zeros = lambda *shape: numpy.zeros(shape, "float32")
        for steps, size, layers in [(10**6, 1000, 1), (10**7, 1, 5000)]:
            parameters = zeros(4 * size * layers * (size + 3))
            options = dict(mode="lstm", state_size=size, num_layers=layers)
            assert interrupted(npx.rnn, zeros(steps, 1, 1), parameters, **options)
        assert interrupted(npx.pooling, zeros(1, 1, 10**7), 5 * 10**6, pool_type="lp", p_value=3)
        for results in (6, 5000):
            repeated = numpy.broadcast_to(numpy.uint8(1), (2**40, results))
            assert interrupted(invoke, "_min", repeated, axis=0)
        x, out = zeros(2**14, 2**13), zeros(2**14, 2**13)
        assert interrupted(npx.fully_connected, x, x[: 2**13], zeros(2**13) + 1, out=out)
        assert not out[:: 2**6, :: 2**6].all()
        assert npx.pooling([[[1, 2]]], 2).item() == 2
    """
    in_process(binding, script)


def test_threads_follow_affinity_and_sleep_when_idle(binding):
    script = """
        import os, time
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        import pkg
        assert pkg.get_num_threads() == 1
        pkg.set_num_threads(3)
        pkg.np.ones(10**7)
        workers = [task for task in os.listdir("/proc/self/task") if int(task) != os.getpid()]
        assert len(workers) == 2
        state = lambda task: open(f"/proc/self/task/{task}/stat").read().split()[2]
        while set(map(state, workers)) != {"S"}:
            time.sleep(0.01)
    """
    environment = {"OPENBLAS_NUM_THREADS": "1", "TWINOPS_NUM_THREADS": ""}
    run_python(script, timeout=30, TWINOPS_FFI=binding.name, **environment)


@pytest.mark.usual_allocator
def test_absurd_counts_are_refused_before_they_fill_memory(binding):
    script = """
        import resource, numpy
        from pkg import np, npx
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        class Duck:
            def __array_function__(self, *_): raise AssertionError("NumPy would loop here")
        x = numpy.ones((2, 2, 2))
        arrays = [x, x.astype(object), x.astype(">f4"), numpy.ma.array(x), x.tolist(), Duck()]
        counts = [10**12, 1e12, numpy.int64(10**12), range(10**12), numpy.broadcast_to(1, 10**12)]
        def refused(function, *args, **options):
            try: function(*args, **options)
            except ValueError as error: return str(error)
        for split in (np.array_split, np.split, np.vsplit, np.hsplit, np.dsplit):
            for count in counts:
                errors = [refused(split, array, count) for array in arrays]
                errors += [refused(split, x, count, copy=True)]
                errors += [refused(through, split, x, count) for through in (npx.infer, npx.vjp)]
                assert all(" pieces, got " in error for error in errors), errors
        assert "shape" in refused(np.zeros, range(10**12))
        assert "kernel" in refused(npx.pooling, x, range(10**12))
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 20_000  # KB
    """
    in_process(binding, script, OPENBLAS_NUM_THREADS="1")


class Foreign:
    """An array of some other library, which offers only DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def test_dlpack_inputs_are_not_copied(np, npx):
    x = numpy.arange(12.0).reshape(3, 4)[::-1, 1::2]
    assert_identical(npx.copy(Foreign(x)), x)
    assert_identical(np.array(Foreign(x)), x)
    assert numpy.shares_memory(np.split(Foreign(x), 3)[0], x)
    assert numpy.shares_memory(npx.asnumpy(Foreign(x)), x)


class WithByteOffset(Foreign):
    """Says where its data starts as a pointer and an offset from it."""

    def __dlpack__(self, **options):
        capsule = super().__dlpack__(**options)
        name = dlpack.capsule_name(capsule)
        start = dlpack.capsule_pointer(capsule, name) + 32 * name.endswith(b"versioned")
        tensor = Tensor.from_address(start)
        tensor.data, tensor.byte_offset = tensor.data - 24, 24
        return capsule


def test_a_dlpack_byte_offset_is_followed(npx):
    x = numpy.arange(12.0)[5:]
    assert_identical(npx.copy(WithByteOffset(x)), x)
    assert_identical(npx.copy(WithByteOffset(x[::-2])), x[::-2])


@pytest.mark.skipif(numpy.lib.NumpyVersion(numpy.__version__) < "2.1.0", reason="needs DLPack 1.0")
def test_dlpack_outputs_are_written_unless_read_only(np, npx):
    x = numpy.zeros(4)
    out = Foreign(x[::-2])
    assert np.ones(2, out=out) is out
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        np.zeros(4, out=Foreign(x))
    assert npx.copy(Foreign(x)).tolist() == x.tolist() == [0, 1, 0, 1]


def test_temporaries_live_until_the_call_returns(npx):
    thresholds = gc.get_threshold()
    gc.set_threshold(1)
    try:
        for _ in range(5):
            # Large enough to be unmapped at once if it were freed.
            assert npx.copy(numpy.ones((2**21, 2), ">f8")[::-1, 0], "int8").all()
    finally:
        gc.set_threshold(*thresholds)


def test_references_are_balanced(np):
    x = numpy.ones(4)
    before = sys.getrefcount(x)
    np.split(x, 2), np.zeros(4, out=x), np.split(x, 1, out=x)
    assert sys.getrefcount(x) == before
