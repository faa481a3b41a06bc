"""`make bench-models`: real models in Twinops and in onnxruntime, in turns, on equal threads."""

import argparse
import contextlib
import re
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy

import pkg
from bench.common import describe_machine
from bench.library import get_isa
from bench.models import report
from bench.peers.environments import python_for
from bench.peers.process import WorkerError, WorkerProcess
from bench.wheels import model_path
from pkg.commands import _models
from pkg.onnx._model import Model

ROUNDS = 20
TAIL_FRAMES = 1000  # the fewest that have a 99.9th percentile


class Work(NamedTuple):
    source: str | Path  # a name in bench.wheels, or a file
    shapes: dict[str, tuple[int, ...]]
    fixed: dict[str, Any]


WHEELS = {
    "Silero VAD": Work("silero", {"input": (1, 576), "state": (2, 1, 128)}, {"sr": 16000}),
    "text direction": Work("text_direction", {"x": (1, 3, 48, 192)}, {}),
    "Magika": Work("magika", {"bytes": (1, 2048)}, {}),
    "DNSMOS": Work("dnsmos", {"input_1": (1, 900, 120)}, {}),
}


def prepare(work: Work, folder: Path) -> dict[str, list[Any]]:
    """Saves the program and a feed. Returns each contender's arguments for `Worker.load`."""
    path = str(work.source if isinstance(work.source, Path) else model_path(work.source))
    names = {declared.name for declared in Model(path).inputs}
    shapes = {name: shape for name, shape in work.shapes.items() if name in names}
    fixed = {name: value for name, value in work.fixed.items() if name in names}
    program = pkg.onnx.load(path, shapes, fixed)
    program.save(folder / "model.tw")
    feed = _models.sample_inputs(program) | _models.fixed_inputs(path, fixed)
    numpy.savez(folder / "feed.npz", *feed.values())
    files = {"onnxruntime": path, "program": str(folder / "model.tw"), "session": path}
    rest = [list(feed), str(folder / "feed.npz"), str(folder / "results.npz")]
    return {contender: [file, *rest] for contender, file in files.items()}


def measure(loads: dict[str, list[Any]], peer: Path, threads: int, tail: bool) -> report.Measured:
    measured: report.Measured = {}
    frames: dict[str, list[list[int]]] = {name: [] for name in loads}
    workers, reference = {}, None
    with contextlib.ExitStack() as stack:
        for name, arguments in loads.items():
            python = peer if name == "onnxruntime" else Path(sys.executable)
            workers[name] = WorkerProcess(python, name, threads, module="bench.models.worker")
            stack.callback(workers[name].close)
            measured[name] = workers[name].ask("load", *arguments)
            results = list(numpy.load(arguments[-1]).values())
            reference = reference or results
            if (found := _models.difference(results, reference)) > _models.TOLERANCE:
                raise WorkerError(f"the {name}'s results differ from onnxruntime's by {found:.1e}")
        for _ in range(ROUNDS):
            for name, rounds in frames.items():
                rounds.append(workers[name].ask("time", TAIL_FRAMES // ROUNDS if tail else 5))
    for name, rounds in frames.items():
        every = numpy.concatenate(rounds) / 1e9
        measured[name] |= {
            "seconds": [numpy.median(times) / 1e9 for times in rounds],
            "frames": every.size,
            "tail_seconds": numpy.percentile(every, 99.9) if every.size >= TAIL_FRAMES else None,
        }
    return measured


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench-models", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="further ONNX files")
    _models.add_model_options(parser)
    parser.add_argument("-k", default="", help="only models whose name has this regular expression")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that no stopped worker is left
    if not (peer := python_for("onnxruntime")):
        return 1
    shapes, fixed = dict(options.shape), dict(options.fix)
    works = WHEELS | {path.stem: Work(path.absolute(), shapes, fixed) for path in options.files}
    results: report.Results = {}
    failures = []
    for name in (name for name in works if re.search(options.k, name)):
        print(f"Timing {name}", file=sys.stderr, flush=True)
        try:
            with tempfile.TemporaryDirectory() as folder:
                loads = prepare(works[name], Path(folder))
                results[name] = {
                    threads: measure(loads, peer, threads, tail=threads == min(options.threads))
                    for threads in options.threads
                }
        except (WorkerError, OSError, ValueError, TypeError) as error:
            failures.append(f"Not timed: {name}: {error}")
    if results:
        measured = next(iter(results.values()))[options.threads[0]]
        versions = f"twinops {pkg.__version__}; onnxruntime {measured['onnxruntime']['version']}"
        print(report.write(results, f"{describe_machine()}, {get_isa()}; {versions}"))
    for failure in failures:
        print(failure)
    return bool(failures) or not results


if __name__ == "__main__":
    sys.exit(main())
