"""A program in someone else's process: memory, Ctrl-C, forks and a missing binding."""

import shutil

import numpy
import pytest

import pkg
from tests.helpers import ROOT, run_python


@pytest.mark.usual_allocator
def test_calls_leave_no_memory_behind_and_out_takes_none(binding):
    script = """
        import sys, tracemalloc, numpy, pkg
        from pkg import npx
        from tests.helpers import memory_in_use
        x, big = numpy.ones((2, 2), "f4"), numpy.ones((300, 300), "f4")
        program = npx.compile(lambda a, b: (a @ b, b + 1), x, x)
        file = program.to_bytes()
        def fail(*args, **kwargs):
            try: program(*args, **kwargs)
            except (ValueError, TypeError): return
            raise AssertionError
        def work(rounds):
            for i in range(rounds):
                program(x, x); program(x.T, b=x, out=(x.copy(), x.copy()))
                fail(x); fail(x, x[:1]); fail(x, x, out=(x, x[:1]))
                if i % 4 == 0: pkg.Program.from_bytes(file)(x, x.tolist())
        usage = lambda: (*memory_in_use(), *map(sys.getrefcount, (x, x.dtype, pkg.Program)))
        work(100)
        before = usage()
        work(1000)
        heap, blocks, *references = numpy.subtract(usage(), before)
        assert heap < 20_000 and blocks < 100, (heap, blocks)
        assert max(map(abs, references)) < 5, references

        program = npx.compile(lambda a: numpy.tanh(a @ a) @ a, big)
        tracemalloc.start()
        program(big, out=big)
        assert tracemalloc.get_traced_memory()[1] < 2000
    """
    run_python(script, TWINOPS_FFI=binding.name)


def test_ctrl_c_and_fork(binding):
    # Left alone, the long one would run for minutes.
    script = """
        import os, signal, threading, numpy
        from pkg import npx
        def powers(count):
            def function(x):
                for _ in range(count): x = x @ x
                return x
            return function
        huge, eye = numpy.zeros((3000, 3000), "f4"), numpy.eye(200, dtype="f4")
        long, short = npx.compile(powers(500), huge), npx.compile(powers(3), eye)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        try: long(huge)
        except KeyboardInterrupt: print("stopped", flush=True)

        def work():
            while True: short(eye)
        threading.Thread(target=work, daemon=True).start()
        for _ in range(5):
            assert (short(eye) == eye).all()
            if not (child := os.fork()):
                signal.alarm(20)
                os._exit(not (short(eye) == eye).all())
            assert os.waitpid(child, 0)[1] == 0
    """
    settings = {
        "TWINOPS_FFI": binding.name,
        "TWINOPS_NUM_THREADS": "2",
        "OPENBLAS_NUM_THREADS": "1",
    }
    assert run_python(script, timeout=30, **settings).stdout == "stopped\n"


def test_it_is_imported_late_and_needs_no_compiled_binding(tmp_path):
    shutil.copytree(ROOT / "pkg", tmp_path / "pkg", ignore=shutil.ignore_patterns("_*.*.so"))
    pkg.npx.compile(lambda x: x + 1, numpy.zeros(2)).save(tmp_path / "add.tw")
    script = f"""
        import sys; sys.path.insert(0, {str(tmp_path)!r})
        import pkg
        assert pkg.bind().name == "ctypes" and "pkg._program" not in sys.modules
        assert pkg.Program.load({str(tmp_path / "add.tw")!r})(x=[1, 2]).tolist() == [2, 3]
    """
    run_python(script, TWINOPS_FFI="")
