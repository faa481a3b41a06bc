"""What the timings of `make bench` say, in sentences. A group that was not timed says nothing."""

import statistics
import textwrap
from collections.abc import Iterator

from bench.common import format_ratio, format_time, median_ratio

Rounds = dict[str, list[float]]  # by contender: seconds per call in each round
Group = dict[str, Rounds]  # by case

_BINDINGS = ("pybind11", "cffi", "ctypes")


def _ratios(group: Group, first: str, second: str) -> dict[str, float]:
    return {
        name: median_ratio(rounds[first], rounds[second])
        for name, rounds in group.items()
        if first in rounds and second in rounds
    }


def _span(ratios: dict[str, float]) -> str:
    return f"{format_ratio(min(ratios.values()))} to {format_ratio(max(ratios.values()))}"


def _by_binding(figures: dict[str, str]) -> str:
    first, second, third = (f"{figures[name]} through {name}" for name in _BINDINGS)
    return f"{first}, {second} and {third}"


def _small_calls(group: Group) -> Iterator[str]:
    typical = {
        name: format_time(statistics.median(statistics.median(r[name]) for r in group.values()))
        for name in _BINDINGS
    }
    yield f"The median small call takes {_by_binding(typical)}."
    yield (
        f"Text through ctypes takes {_span(_ratios(group, 'ctypes', 'cffi'))} the time of a struct"
        f" through cffi, and that takes {_span(_ratios(group, 'cffi', 'pybind11'))} the time of"
        " pybind11, which runs no Python."
    )


def _whole(group: Group) -> Iterator[str]:
    for name, rounds in group.items():
        text, typed, once = (
            format_time(statistics.median(rounds[way]))
            for way in ("ctypes", "pybind11", "once, pybind11")
        )
        yield f"The same {name} take {text} by text, {typed} typed, and {once} as one program."


def _ordinary(group: Group) -> Iterator[str]:
    ratios = _ratios(group, "pybind11", "NumPy")
    yield (
        f"Constructors through pybind11 take {_span(ratios)} the time of NumPy's own. The worst is"
        f" {max(ratios, key=ratios.__getitem__)}."
    )


def _shapes(group: Group) -> Iterator[str]:
    by_call: dict[str, list[Rounds]] = {}
    for name, rounds in group.items():
        by_call.setdefault(name.partition(",")[0], []).append(rounds)
    pairs = [(cases[0], cases[-1]) for cases in by_call.values() if len(cases) > 1]

    def slowdown(name: str) -> str:
        """The cases ran at different times, so pybind11, which remembers nothing, is the clock."""
        return format_ratio(
            max(
                median_ratio(many[name], many["pybind11"])
                / median_ratio(one[name], one["pybind11"])
                for one, many in pairs
            )
        )

    if pairs:
        yield (
            f"When shapes keep changing, a call takes up to {slowdown('cffi')} as long through cffi"
            f" and {slowdown('ctypes')} through ctypes."
        )


def _keywords(group: Group) -> Iterator[str]:
    if {"empty call", "14 keywords"} <= group.keys():
        none, many = group["empty call"], group["14 keywords"]
        # C does the same for both, so it cancels a change in the machine's speed between them.
        unit, each = statistics.median(none["C"]), {}
        for name in _BINDINGS:
            added = median_ratio(many[name], many["C"]) - median_ratio(none[name], none["C"])
            each[name] = format_time(added * unit / 14)
        yield f"Each keyword adds {_by_binding(each)}."


def _sizes(group: Group) -> Iterator[str]:
    close = [size for size, ratio in _ratios(group, "ctypes", "pybind11").items() if ratio < 1.1]
    if close:
        work = format_time(statistics.median(group[close[0]]["pybind11"]))
        yield (
            f"The binding stops mattering at about {work} of work: copying {int(close[0]):,}"
            " elements, ctypes is within 10% of pybind11."
        )


def findings(timings: dict[str, Group]) -> Iterator[str]:
    writers = {
        "operators": _small_calls,
        "whole": _whole,
        "keywords": _keywords,
        "shapes": _shapes,
        "ordinary": _ordinary,
        "sizes": _sizes,
    }
    for name, write in writers.items():
        for sentence in write(timings[name]) if name in timings else ():
            yield textwrap.fill(sentence, 100, initial_indent="- ", subsequent_indent="  ")
