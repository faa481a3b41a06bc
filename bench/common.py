"""What the benchmarks share. This runs under every peer's NumPy, and without Twinops."""

import math
import operator
import platform
import re
import statistics
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy

from bench.workloads import Code

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "build" / "bench"
C_BUILD = ROOT / "build" / "python" / "bench" / "c"

_MOST_DRAWN = 1_000_003  # larger arrays repeat, with a prime period: drawing them takes too long

Timer = Callable[[int], float]  # from a number of calls to the seconds they took


def make_arrays(source: str) -> dict[str, Any]:
    generator = numpy.random.RandomState(0)  # the one stream that every NumPy release shares

    def random(*shape: int) -> Any:
        count = math.prod(shape)
        drawn = generator.standard_normal(min(count, _MOST_DRAWN)).astype(numpy.float32)
        array = numpy.empty(shape, numpy.float32)
        for start in range(0, count, _MOST_DRAWN):
            array.reshape(-1)[start : start + _MOST_DRAWN] = drawn[: count - start]
        return array

    names: dict[str, Any] = {}
    exec(source, {"random": random, "numpy": numpy, "np": numpy}, names)
    return names


def python_timer(code: Code, names: dict[str, Any]) -> Timer:
    """Runs the setup in `names`. The loop is compiled around the expression, with no call."""
    exec(code.setup, names)
    return timeit.Timer(code.expression, globals=names).timeit


def calls_for(timer: Timer, seconds: float) -> int:
    """How many calls take about that long. Finding out warms the caches."""
    timer(1)
    calls = 1
    while (taken := timer(calls)) < seconds / 4:
        calls *= 4
    return max(round(calls * seconds / taken), 1)


def round_timer(timer: Timer, seconds: float) -> Callable[[], float]:
    """Times a round of about that long, and returns the seconds per call."""
    calls = calls_for(timer, seconds)

    def one_round() -> float:
        first = timer(1)  # wakes threads and caches, unless it is long enough to count
        return first if first > 0.05 else timer(calls) / calls

    return one_round


def median_ratio(first: Sequence[float], second: Sequence[float]) -> float:
    """Within each round, since the machine's speed drifts between them."""
    return float(statistics.median(map(operator.truediv, first, second)))


def format_time(seconds: float) -> str:
    for unit, scale in (("ns", 1e9), ("µs", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def format_ratio(ratio: float) -> str:
    return (
        f"{ratio:.0f}x" if ratio >= 99.5 else f"{ratio:.1f}x" if ratio >= 9.95 else f"{ratio:.2f}x"
    )


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Markdown that also reads well in a terminal. The first row is the heading."""
    widths = [max(len(row[i]) for row in rows) for i in range(len(rows[0]))]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(
        "| " + " | ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) + " |"
        for row in (rows[0], rule, *rows[1:])
    )


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{model[1] if model else platform.machine()}, Python {platform.python_version()}"


def update_page(page: Path, writer: str, sections: dict[str, str]) -> None:
    """Replaces the paragraph after each comment `<!-- writer: name -->`."""
    marked = re.compile(rf"(<!-- {writer}: (\w+) -->\n\n)(?:.+\n)+")
    page.write_text(marked.sub(lambda match: f"{match[1]}{sections[match[2]]}\n", page.read_text()))
