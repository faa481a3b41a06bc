"""`make bench-manual`: the saved results of the other benchmarks, as docs/benchmarks.md's tables,
its charts, and the data file beside it."""

import csv
import json
import shutil
import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

from bench.common import RESULTS, ROOT, format_ratio, format_time, median_ratio, update_page
from bench.peers.report import PEERS

DOCS = ROOT / "docs"
RIVALS = {**PEERS, **{name: name for name in ("NumPy", "jax.jit", "TorchScript")}}

# The rows that a reader decides by.
CALLS = ("split (2,2)", "one_hot (10,)")
OPERATORS = (
    "split (2,2)",
    "one_hot (10,)",
    "layer_norm (1,128)",
    "lstm 1x1x64 prepared",
    "lstm 50x32x256",
    "fully_connected 256x1024x1024 prepared",
    "convolution 1x129x4 to 128 k 3 pad 1 prepared",
    "convolution 1x64x56x56 to 64 k 3 pad 1 prepared",
    "pooling large: max k3 s2 p1 NCHW (32,64,56,56)",
    "softmax (512,1000)",
    "topk 5 of (1,50257)",
    "normal 2^24",
)


class Row(NamedTuple):
    benchmark: str
    work: str
    threads: int
    rounds: dict[str, list[float]]  # by contender
    ours: str

    def time(self, contender: str | None = None) -> str:
        return format_time(statistics.median(self.rounds[contender or self.ours]))

    def ratio(self, contender: str) -> float:
        return median_ratio(self.rounds[contender], self.rounds[self.ours])

    def fastest_peer(self, without: str = "") -> tuple[float, str]:
        peers = {label: RIVALS.get(label.split("/")[0], without) for label in self.rounds}
        ratios = ((self.ratio(label), name) for label, name in peers.items() if name != without)
        return min(ratios, default=(float("inf"), ""))

    def lead(self, without: str = "") -> str:
        ratio, name = self.fastest_peer(without)
        return f"{format_ratio(ratio)} {name}"


def _saved(name: str) -> Any:
    return json.loads((RESULTS / f"{name}.json").read_text())


def _rows() -> Iterator[Row]:
    for model, by_threads in _saved("models")["models"].items():
        for threads, measured in by_threads.items():
            rounds = {name: costs["seconds"] for name, costs in measured.items()}
            yield Row("models", model, int(threads), rounds, "program")
    for work, rounds in _saved("programs")["seconds"].items():
        yield Row("programs", work, 1, rounds, "program")
    for group, works in _saved("conventions")["seconds"].items():
        for work, rounds in works.items():
            yield Row(f"calls: {group}", work, 1, rounds, "pybind11")
    for threads, works in _saved("peers")["seconds"].items():
        for work, rounds in works.items():
            yield Row("peers", work, int(threads), rounds, "twinops")


def _write_data(rows: list[Row]) -> None:
    with open(DOCS / "benchmarks.csv", "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["benchmark", "work", "threads", "contender", "seconds", "over_ours"])
        for row in rows:
            for label, seconds in row.rounds.items():
                figures = f"{statistics.median(seconds):.3g}", f"{row.ratio(label):.3g}"
                writer.writerow([row.benchmark, row.work, row.threads, label, *figures])


def _table(heading: list[str], rows: list[list[str]]) -> str:
    rule = "|---|" + "---:|" * (len(heading) - 1)
    first, *rest = (f"| {' | '.join(row)} |" for row in (heading, *rows))
    return "\n".join([first, rule, *rest])


def _model_costs() -> str:
    shown = {
        "Load and first frame": ("load_seconds", format_time),
        "Peak memory": ("peak_bytes", lambda size: f"{size / 1e6:.0f} MB"),
        "99.9% of frames": ("tail_seconds", format_time),
    }
    names = ("program", "session", "onnxruntime")
    rows = [
        [
            model,
            *(" / ".join(show(costs["1"][n][key]) for n in names) for key, show in shown.values()),
        ]
        for model, costs in _saved("models")["models"].items()
    ]
    return _table(["Model", *shown], rows)


def _tables(rows: list[Row]) -> dict[str, str]:
    found = {(row.benchmark, row.work, row.threads): row for row in rows}

    def of(benchmark: str, works: tuple[str, ...] = ()) -> list[Row]:
        every = [row for row in rows if row.benchmark == benchmark and row.threads == 1]
        return [found[benchmark, work, 1] for work in works] or every

    def on_two(row: Row) -> Row | None:
        return found.get((row.benchmark, row.work, 2))

    def model(row: Row) -> list[str]:
        two = found["models", row.work, 2]
        session = row._replace(ours="session")
        leads = (format_ratio(each.ratio("onnxruntime")) for each in (row, session, two))
        return [row.work, row.time(), two.time(), *leads]

    def operator(row: Row) -> list[str]:
        return [row.work, row.time(), row.lead(), two.lead() if (two := on_two(row)) else ""]

    def is_lost(row: Row | None) -> bool:
        return row is not None and round(row.fastest_peer()[0], 2) < 1

    ways = ("ctypes", "cffi", "pybind11")
    calls = [[row.work, *map(row.time, ways)] for row in of("calls: operators", CALLS)]
    for row in of("calls: whole"):
        calls.append([f"{row.work}, a call at a time", *map(row.time, ways)])
        calls.append([f"{row.work}, as a program", *(row.time(f"once, {way}") for way in ways)])
    beside_peers = ["Work", "Time", "Lead", "Lead on two threads"]
    compared = [*of("models"), *of("programs"), *of("calls: ordinary"), *of("peers")]
    return {
        "models": _table(
            ["Model", "A frame", "On two threads", "Lead", "As a session", "Lead on two threads"],
            [*map(model, of("models"))],
        ),
        "model_costs": _model_costs(),
        "programs": _table(
            ["Function", "Time", "Lead over NumPy", "Over the next fastest"],
            [
                [row.work, row.time(), format_ratio(row.ratio("NumPy")), row.lead(without="NumPy")]
                for row in of("programs")
            ],
        ),
        "calls": _table(["Call", "Text, ctypes", "Typed, cffi", "Typed, pybind11"], calls),
        "operators": _table(beside_peers, [*map(operator, of("peers", OPERATORS))]),
        "lost": _table(
            beside_peers, [operator(r) for r in compared if is_lost(r) or is_lost(on_two(r))]
        ),
    }


def main() -> None:
    rows = list(_rows())
    _write_data(rows)
    update_page(DOCS / "benchmarks.md", "bench-manual", _tables(rows))
    for chart in ("models.svg", "sizes.svg"):
        shutil.copy(RESULTS / chart, DOCS)


if __name__ == "__main__":
    main()
