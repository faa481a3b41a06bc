"""The two tables, the JSON file and the chart of `make bench`."""

import json
import operator
import statistics
from collections.abc import Callable
from pathlib import Path

import numpy

from bench.common import RESULTS, ROOT, describe_machine, format_ratio, format_table, format_time
from pkg._config import get_isa

Rounds = dict[str, list[float]]  # by contender: seconds per call in each round
Group = dict[str, Rounds]  # by case


def _time(rounds: Rounds, name: str) -> str:
    return format_time(statistics.median(rounds[name])) if name in rounds else ""


def _ratio(rounds: Rounds, first: str, second: str) -> str:
    """Within each round, since the machine's speed drifts between them."""
    if first not in rounds:
        return ""
    return format_ratio(statistics.median(map(operator.truediv, rounds[first], rounds[second])))


def _overhead(rounds: Rounds) -> str:
    parts = zip(rounds["pybind11"], rounds["C"], rounds["allocation"], strict=True)
    return f"{statistics.median(whole - c - made for whole, c, made in parts) * 1e9:.0f} ns"


def _operators_table(group: Group) -> str:
    contenders = ["ctypes", "cffi", "pybind11", "NumPy", "C", "allocation"]
    ratios = [("ctypes", "cffi"), ("ctypes", "pybind11"), ("NumPy", "pybind11")]
    rows = [["call", *contenders, "overhead", *(f"{a} / {b}" for a, b in ratios)]]
    for name, rounds in group.items():
        times = (_time(rounds, contender) for contender in contenders)
        rows.append([name, *times, _overhead(rounds), *(_ratio(rounds, *pair) for pair in ratios)])
    title = "Small calls. The overhead is pybind11 less C, less NumPy's allocation of the result."
    return f"{title}\n\n{format_table(rows)}"


def _keywords_table(group: Group) -> str:
    contenders = ["ctypes", "cffi", "stock m.def", "pybind11", "C", "Python def"]
    rows = [["call", *contenders]]
    rows += [[name, *(_time(rounds, c) for c in contenders)] for name, rounds in group.items()]
    return "A call taken apart: an operator that does nothing.\n\n" + format_table(rows)


def _draw_chart(group: Group, path: Path) -> str:
    import matplotlib
    from matplotlib.figure import Figure

    sizes = [int(size) for size in group]
    medians = {
        name: [statistics.median(rounds[name]) for rounds in group.values()]
        for name in next(iter(group.values()))
    }
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, seconds in medians.items():
        axes.loglog(
            sizes,
            numpy.array(seconds) * 1e6,
            marker=".",
            label=name,
            linestyle="--" if name in ("C", "NumPy") else "-",
        )
    axes.set(xlabel="float32 elements", ylabel="µs per call", title="npx.copy(x), one thread")
    axes.grid(alpha=0.3)
    axes.legend()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "twinops"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
    close = [
        size
        for size, slow, fast in zip(sizes, medians["ctypes"], medians["pybind11"], strict=True)
        if slow < 1.1 * fast
    ]
    where = f"from {close[0]:,} elements" if close else "at none of these sizes"
    return f"Copying an array, ctypes is within 10% of pybind11 {where}: {path.relative_to(ROOT)}"


def write(timings: dict[str, Group]) -> str:
    """Saves the files, and returns the text to print."""
    RESULTS.mkdir(parents=True, exist_ok=True)
    machine = f"{describe_machine()}, NumPy {numpy.__version__}, {get_isa()}"
    saved = RESULTS / "conventions.json"
    saved.write_text(json.dumps({"machine": machine, "seconds": timings}))
    sections: dict[str, Callable[[Group], str]] = {
        "operators": _operators_table,
        "keywords": _keywords_table,
        "sizes": lambda group: _draw_chart(group, RESULTS / "sizes.svg"),
    }
    parts = [make(timings[name]) for name, make in sections.items() if name in timings]
    return "\n\n".join([*parts, f"Medians on {machine}. Every round: {saved.relative_to(ROOT)}"])
