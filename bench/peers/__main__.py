"""`make bench-peers`: the same work by Twinops and by each peer, in turns, on equal threads."""

import argparse
import dataclasses
import json
import re
import signal
import statistics
import sys
import tempfile
from typing import Any

import numpy

import pkg
from bench.common import RESULTS, describe_machine, format_ratio, format_table, format_time
from bench.peers.environments import python_for
from bench.peers.process import WorkerError, WorkerProcess
from bench.workloads import Code, Workload, all_workloads, as_code
from pkg._config import get_isa

ROUND_SECONDS = 0.01


class Workers:
    """Started at first need. A library that is missing is reported once, and is then None."""

    def __init__(self, threads: int, versions: dict[str, str]) -> None:
        self._threads, self._versions = threads, versions
        self._started: dict[str, WorkerProcess | None] = {}

    def get(self, library: str) -> WorkerProcess | None:
        if library not in self._started:
            self._started[library] = self._start(library)
        return self._started[library]

    def _start(self, library: str) -> WorkerProcess | None:
        if not (python := python_for(library)):
            return None
        worker = WorkerProcess(python, library, self._threads)
        try:
            self._versions[library] = worker.ask("version")
        except WorkerError as error:
            print(f"Skipping {library}, which does not load: {str(error).splitlines()[-1]}")
            worker.close()
            return None
        return worker

    def close(self) -> None:
        for worker in filter(None, self._started.values()):
            worker.close()


def check_agreement(workload: Workload, ours: list[Any], theirs: list[Any]) -> None:
    if [x.shape for x in ours] != [x.shape for x in theirs]:
        raise WorkerError(f"shapes {[x.shape for x in theirs]}, not {[x.shape for x in ours]}")
    for mine, other in zip(ours, theirs, strict=True):
        mine, other = mine.astype("float64"), other.astype("float64")
        if workload.is_random:
            noise = 8 * mine.std() / mine.size**0.5
            agree = (
                abs(mine.mean() - other.mean()) <= noise and abs(mine.std() - other.std()) <= noise
            )
        else:
            agree = numpy.allclose(mine, other, workload.tolerance, workload.tolerance)
        if not agree:
            raise WorkerError("its result differs from Twinops's")


def contenders(workload: Workload, only: list[str] | None) -> dict[str, Code]:
    bindings = ["twinops", "cffi", "ctypes"] if workload.small else ["twinops"]
    every = {**dict.fromkeys(bindings, workload.twinops), **workload.peers}
    return {
        label: as_code(code)
        for label, code in every.items()
        if label == "twinops" or not only or label.split("/")[0] in only
    }


def measure(
    workload: Workload, workers: Workers, options: argparse.Namespace, failures: list[str]
) -> dict[str, list[float]]:
    """Each contender's seconds per call in each round."""
    ready: dict[str, WorkerProcess] = {}
    ours: list[Any] = []
    for label, code in contenders(workload, options.peers).items():
        if not (worker := workers.get(label.split("/")[0])):
            continue
        try:
            with tempfile.NamedTemporaryFile(suffix=".npz") as file:
                worker.ask(
                    "prepare",
                    label,
                    workload.arrays,
                    dataclasses.astuple(code),
                    ROUND_SECONDS,
                    file.name,
                )
                result = list(numpy.load(file.name).values())
            ours = ours or result
            check_agreement(workload, ours, result)
            ready[label] = worker
        except WorkerError as error:
            failures.append(f"{workload.name}, {label}: {error}")
            if label == "twinops":
                return {}
    times: dict[str, list[float]] = {label: [] for label in ready}
    for _ in range(options.rounds):
        for label, worker in ready.items():
            times[label].append(worker.ask("time", label))
    for worker in ready.values():
        worker.ask("clear")
    return times


def table(results: dict[str, dict[str, list[float]]]) -> str:
    """A library that was tried in several ways is shown at its fastest."""
    libraries = dict.fromkeys(label.split("/")[0] for times in results.values() for label in times)
    rows = [["workload", *libraries]]
    for name, times in results.items():
        rows.append([name, format_time(statistics.median(times["twinops"]))])
        for library in list(libraries)[1:]:
            ways = [rounds for label, rounds in times.items() if label.split("/")[0] == library]
            if not ways:
                rows[-1].append("")
                continue
            rounds = min(ways, key=statistics.median)
            ratio = statistics.median(a / b for a, b in zip(rounds, times["twinops"], strict=True))
            rows[-1].append(f"{format_time(statistics.median(rounds))}, {format_ratio(ratio)}")
    return format_table(rows)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench-peers", description=__doc__)
    parser.add_argument(
        "-k", default="", help="only workloads whose name has this regular expression"
    )
    parser.add_argument("--peers", nargs="+", help="only these libraries")
    parser.add_argument(
        "--threads", nargs="+", type=int, default=sorted({1, pkg.get_num_threads()})
    )
    parser.add_argument("--rounds", type=int, default=11)
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    signal.signal(
        signal.SIGTERM, lambda *_: sys.exit(1)
    )  # so that no stopped worker is left behind
    workloads = [w for w in all_workloads() if re.search(options.k, w.name)]
    versions: dict[str, str] = {}
    failures: list[str] = []
    results: dict[int, dict[str, dict[str, list[float]]]] = {}
    for threads in options.threads:
        workers = Workers(threads, versions)
        try:
            for workload in (w for w in workloads if threads == 1 or not w.small):
                print(f"{threads} thread(s): {workload.name}", file=sys.stderr, flush=True)
                if times := measure(workload, workers, options, failures):
                    results.setdefault(threads, {})[workload.name] = times
        finally:
            workers.close()
        if threads in results:
            print(
                f"\n{threads} thread(s): median time, and median ratio to Twinops within a round\n"
            )
            print(table(results[threads]), end="\n\n", flush=True)
    machine = f"{describe_machine()}, {get_isa()}"
    print(
        machine,
        *(
            f"{name} {version}"
            for name, version in versions.items()
            if name not in pkg.ffi.BINDING_NAMES
        ),
        sep="; ",
    )
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / "peers.json").write_text(
        json.dumps({"machine": machine, "versions": versions, "seconds": results})
    )
    for failure in failures:
        print(f"Not timed: {failure}")
    return bool(failures) or not workloads


if __name__ == "__main__":
    sys.exit(main())
