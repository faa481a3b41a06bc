"""`make bench-rivals`: the same three C calls, bound in each technology and timed in turns."""

import argparse
import importlib.metadata
import json
import statistics

import pkg
from bench.common import RESULTS, ROOT, Timer, calls_for, describe_machine, update_page
from bench.rivals import parts, report
from bench.rivals.build import RIVALS, build_all
from bench.rivals.contenders import CALLS, all_contenders, c_timer, call_timer, check

TURN_SECONDS = 0.001


def measure(timers: dict[str, dict[str, Timer]], rounds: int) -> report.Times:
    """Median seconds a call. Every timer has a turn in each round."""
    turns = [
        (label, name, timer, calls_for(timer, TURN_SECONDS))
        for label, row in timers.items()
        for name, timer in row.items()
    ]
    seconds = [[timer(calls) / calls for _, _, timer, calls in turns] for _ in range(rounds)]
    times: report.Times = {label: {} for label in timers}
    for (label, name, _, _), column in zip(turns, zip(*seconds, strict=True), strict=True):
        times[label][name] = statistics.median(column)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-rivals", description=__doc__)
    parser.add_argument("--rounds", type=int, default=101)
    parser.add_argument("--reuse", action="store_true", help="keep the last run's builds")
    parser.add_argument(
        "--docs", action="store_true", help="put the results in docs/conventions.md"
    )
    options = parser.parse_args()

    costs = build_all(options.reuse)
    pkg.set_num_threads(1)
    contenders = all_contenders()
    timers = {}
    for contender in contenders:
        check(contender)
        calls = {call: call_timer(function, call) for call, function in contender.functions.items()}
        timers[contender.label] = calls | parts.variants(contender)
    for label, is_text in (("C alone: typed", False), ("C alone: text", True)):
        timers[label] = {call: c_timer(call, is_text) for call in CALLS}
    times = measure(timers, options.rounds)
    divided = {c.label: parts.divide(c, times[c.label]) for c in contenders}

    packages = dict.fromkeys(["numpy", *(rival.package for rival in RIVALS if rival.package)])
    versions = (f"{name} {importlib.metadata.version(name)}" for name in packages)
    sections = {
        "calls": report.calls_table(times),
        "costs": report.costs_table(costs),
        "parts": report.parts_table(divided),
        "machine": f"Medians on {', '.join([describe_machine(), *versions])}.",
    }
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / "rivals.json").write_text(json.dumps({"seconds": times, "costs": costs}))
    chart = (ROOT / "docs" if options.docs else RESULTS) / "parts.svg"
    chart.write_text(report.chart(contenders, divided))
    print(*sections.values(), f"The parts as a chart: {chart.relative_to(ROOT)}", sep="\n\n")
    if options.docs:
        update_page(ROOT / "docs" / "conventions.md", "bench-rivals", sections)


if __name__ == "__main__":
    main()
