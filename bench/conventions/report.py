"""The tables, the chart, the findings and the JSON file of `make bench`."""

import json
import statistics
from collections.abc import Callable

import numpy

from bench.common import (
    RESULTS,
    ROOT,
    describe_machine,
    format_ratio,
    format_table,
    format_time,
    median_ratio,
)
from bench.conventions.findings import Group, Rounds, findings
from bench.library import get_isa


def _time(rounds: Rounds, name: str) -> str:
    return format_time(statistics.median(rounds[name])) if name in rounds else ""


def _ratio(rounds: Rounds, first: str, second: str) -> str:
    return format_ratio(median_ratio(rounds[first], rounds[second])) if first in rounds else ""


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


def _table(title: str, others: list[str], ratio: tuple[str, str]) -> Callable[[Group], str]:
    contenders = ["ctypes", "cffi", "pybind11", *others]

    def make(group: Group) -> str:
        rows = [["call", *contenders, " / ".join(ratio)]]
        for name, rounds in group.items():
            rows.append([name, *(_time(rounds, c) for c in contenders), _ratio(rounds, *ratio)])
        return f"{title}\n\n{format_table(rows)}"

    return make


def _whole_table(group: Group) -> str:
    ways = {"text": "ctypes", "typed, cffi": "cffi", "typed, pybind11": "pybind11"}
    ways |= {f"once, {name}": f"once, {name}" for name in ways.values()}
    rows = [["function", *ways, "text / once", "typed / once"]]
    for name, rounds in group.items():
        ratios = (_ratio(rounds, binding, f"once, {binding}") for binding in ("ctypes", "pybind11"))
        rows.append([name, *(_time(rounds, way) for way in ways.values()), *ratios])
    title = "A function, a call at a time and as a program. The ratios are ctypes's and pybind11's."
    return f"{title}\n\n{format_table(rows)}"


def _draw_chart(group: Group) -> str:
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
    path = RESULTS / "sizes.svg"
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "twinops"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
    return f"Time against an array's size: {path.relative_to(ROOT)}"


_TEXT_OVER_TYPED = ("ctypes", "cffi")
SECTIONS: dict[str, Callable[[Group], str]] = {
    "operators": _operators_table,
    "whole": _whole_table,
    "ordinary": _table(
        "Constructors, with arguments as people write them.", ["NumPy"], ("pybind11", "NumPy")
    ),
    "shapes": _table("Shapes that vary from call to call, all of one size.", [], _TEXT_OVER_TYPED),
    "keywords": _table("An operator that does nothing.", ["C", "Python def"], _TEXT_OVER_TYPED),
    "sizes": _draw_chart,
}


def write(timings: dict[str, Group]) -> str:
    """Saves the files, and returns the text to print."""
    RESULTS.mkdir(parents=True, exist_ok=True)
    machine = f"{describe_machine()}, NumPy {numpy.__version__}, {get_isa()}"
    saved = RESULTS / "conventions.json"
    saved.write_text(json.dumps({"machine": machine, "seconds": timings}))
    parts = [make(timings[name]) for name, make in SECTIONS.items() if name in timings]
    source = f"Medians on {machine}. Every round: {saved.relative_to(ROOT)}"
    return "\n\n".join([*parts, source, "\n".join(findings(timings))])
