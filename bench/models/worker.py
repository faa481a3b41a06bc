"""One model in one library, in a process of its own, so that its load and memory are its alone."""

import functools
import importlib
import re
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy

from bench.peers.process import serve

Function = Callable[..., Any]

_TURN_SECONDS, _LONGEST_TURN_SECONDS = 0.02, 0.9
_MODULES = {
    "program": ["pkg._program"],
    "session": ["pkg.onnx", "onnx"],
    "onnxruntime": ["onnxruntime"],
}


def _peak_bytes() -> int:
    """Unlike ru_maxrss, it leaves out what the parent had when this process began."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[1]) * 1024 if found else 0


def _faster_form(session: Any, feed: dict[str, Any]) -> tuple[str, Function]:
    """Of onnxruntime's two. Twinops is imported only now, when the memory has been read."""
    from pkg.commands._timing import median_seconds, onnxruntime_forms

    forms = onnxruntime_forms(session, feed)
    seconds = median_seconds({name: timeit.Timer(run) for name, run in forms.items()})
    return min(forms.items(), key=lambda item: seconds[item[0]])


class Worker:
    _run: Function

    def __init__(self, contender: str, threads: str) -> None:
        self._contender, self._threads = contender, int(threads)

    def _open(self, library: Any, path: str, feed: dict[str, Any]) -> tuple[Any, Function]:
        """The model, and its plainest run."""
        if self._contender == "program":
            program = library.Program.load(path)
            return program, functools.partial(program, *(feed[i.name] for i in program.inputs))
        options = library.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = self._threads, 3
        session = library.InferenceSession(path, options, ["CPUExecutionProvider"])
        return session, functools.partial(session.run, None, feed)

    def load(self, path: str, names: list[str], feed_file: str, result_file: str) -> dict[str, Any]:
        """Opens the model, saves its first results, and says what that took."""
        feed = dict(zip(names, numpy.load(feed_file).values(), strict=True))
        start = time.perf_counter()
        library, *_ = map(importlib.import_module, _MODULES[self._contender])
        version = sys.modules[library.__name__.partition(".")[0]].__version__
        if self._contender != "onnxruntime":
            sys.modules["pkg"].set_num_threads(self._threads)
        imported = time.perf_counter()
        model, run = self._open(library, path, feed)
        results = run()
        loaded = time.perf_counter()
        for _ in range(3):  # onnxruntime plans its memory after the first run
            run()
        peak = _peak_bytes()
        numpy.savez(result_file, *results)

        form, self._run = "run", run
        if self._contender == "onnxruntime":
            form, self._run = _faster_form(model, feed)
        elif self._contender == "program":
            form, self._run = "out", functools.partial(run, out=results)
        return {
            "version": version,
            "form": form,
            "import_seconds": imported - start,
            "load_seconds": loaded - imported,
            "peak_bytes": peak,
        }

    def time(self, fewest: int) -> list[int]:
        """The nanoseconds of each frame in a turn, which has `fewest` unless they take too long."""
        run, now = self._run, time.perf_counter_ns
        run()  # wakes threads and caches
        marks = [now()]
        soonest, latest = (marks[0] + 1e9 * s for s in (_TURN_SECONDS, _LONGEST_TURN_SECONDS))
        while marks[-1] < (latest if len(marks) <= fewest else soonest):
            run()
            marks.append(now())
        frames: list[int] = numpy.diff(marks).tolist()
        return frames


if __name__ == "__main__":
    serve(lambda: Worker(*sys.argv[1:]))
