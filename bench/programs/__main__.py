"""`make bench-programs`: recorded functions beside NumPy, jax.jit, TorchScript and onnxruntime."""

import argparse
import functools
import gc
import json
import statistics
import timeit
import tracemalloc
from collections.abc import Callable, Mapping
from typing import Any

import numpy

import pkg
from bench.common import (
    RESULTS,
    Timer,
    describe_machine,
    format_ratio,
    format_table,
    format_time,
    median_ratio,
    round_timer,
)
from bench.programs.contenders import CONTENDERS, NUMPY, Way
from bench.programs.functions import FUNCTIONS
from pkg import npx

Rounds = dict[Any, list[float]]  # by contender: seconds per call in each round

ROUNDS, TURN_SECONDS = 11, 0.005
PEERS = ("jax.jit", "TorchScript", "onnxruntime")


def _in_turns(timers: Mapping[Any, Timer]) -> Rounds:
    turns = {name: round_timer(timer, TURN_SECONDS) for name, timer in timers.items()}
    rounds = [{name: turn() for name, turn in turns.items()} for _ in range(ROUNDS)]
    return {name: [each[name] for each in rounds] for name in turns}


def _time(seconds: list[float]) -> str:
    return format_time(statistics.median(seconds))


def _results(way: Way) -> list[Any]:
    returned = way.call()
    results = returned if way.out is None else way.out
    return [*map(numpy.asarray, results if isinstance(results, tuple | list) else [results])]


def _time_function(name: str, contenders: list[str]) -> Rounds:
    ways = {contender: CONTENDERS[contender](FUNCTIONS[name]) for contender in contenders}
    expected, timers = _results(ways["NumPy"][0]), {}
    for contender, forms in ways.items():
        for place, way in enumerate(forms):
            for got, right in zip(_results(way), expected, strict=True):
                if not abs(got - right).max() <= 1e-4 * abs(right).max():
                    raise SystemExit(f"{name}: {contender} does not agree with NumPy")
            timers[contender, place] = timeit.Timer(way.call).timeit
    rounds = _in_turns(timers)
    return {
        contender: min((rounds[contender, i] for i in range(len(forms))), key=statistics.median)
        for contender, forms in ways.items()
    }


def _functions_table(timings: dict[str, Rounds], contenders: list[str]) -> str:
    rows = [["function", *contenders, "NumPy / program", "best peer / program"]]
    for name, rounds in timings.items():
        ratios = {other: median_ratio(rounds[other], rounds["program"]) for other in rounds}
        best = min((ratios[peer] for peer in PEERS if peer in rounds), default=None)
        times = (_time(rounds[contender]) for contender in contenders)
        rows.append(
            [name, *times, format_ratio(ratios["NumPy"]), format_ratio(best) if best else ""]
        )
    return format_table(rows)


def _repeated(count: int, step: Callable[[Any, int], Any]) -> Callable[[Any], Any]:
    return lambda x: functools.reduce(step, range(count), x)


def _fixed_costs() -> str:
    x = numpy.zeros(4, "float32")
    names: dict[str, Any] = {"x": x, "y": x.copy(), "z": x.copy(), "out": (x.copy(), x.copy())}
    names |= {"relu": npx.relu, "program": npx.compile(lambda x, y, z: (x + y, x * z), x, x, x)}
    calls = {
        "npx.relu of 4 elements": "relu(x)",
        "a program of 3 inputs and 2 outputs": "program(x, y, z)",
        "the same with out=": "program(x, y, z, out=out)",
    }
    matrix = numpy.eye(4, dtype="float32")
    steps: dict[str, Callable[[Any, int], Any]] = {
        "an addition, in a fused chain": lambda x, _: x + 1,
        "an addition that cannot fuse": lambda x, _: x[::-1] + names["y"],
        "a sum": lambda x, _: numpy.broadcast_to(x.sum(), 4),
        "a product with a 4 x 4 matrix": lambda x, _: x @ matrix,
    }
    for place, (name, step) in enumerate(steps.items()):
        for count in (20, 220):
            program = npx.compile(_repeated(count, step), x)
            names[f"p{place}_{count}"], calls[f"{name} {count}"] = program, f"p{place}_{count}(x)"
    rounds = _in_turns(
        {name: timeit.Timer(call, globals=names).timeit for name, call in calls.items()}
    )
    rows = [["fixed cost", "time", "/ npx.relu"]]
    for name in [*calls][:3]:
        ratio = median_ratio(rounds[name], rounds["npx.relu of 4 elements"])
        rows.append([name, _time(rounds[name]), format_ratio(ratio)])
    for name in steps:
        pairs = zip(rounds[f"{name} 220"], rounds[f"{name} 20"], strict=True)
        rows.append(
            [f"each step: {name}", _time([(long - short) / 200 for long, short in pairs]), ""]
        )
    return format_table(rows)


def _compile_costs() -> str:
    x, matrix = numpy.ones((4, 8), "float32"), numpy.eye(8, dtype="float32")
    rows = [["compiling", "time", "peak of Python's memory"]]
    for count in (500, 5000):
        function = _repeated(count // 5, lambda x, i: numpy.tanh(x @ matrix * (i + 2) + x)[:, ::-1])
        seconds = timeit.repeat(
            functools.partial(npx.compile, function, x), gc.enable, repeat=3, number=1
        )
        tracemalloc.start()
        npx.compile(function, x)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        rows.append([f"{count} steps", _time(seconds), f"{peak / 1e6:.1f} MB"])
    return format_table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the rows or tables whose names have one")
    parser.add_argument("--no-peers", action="store_true", help="only programs and NumPy")
    parser.add_argument("--steps", action="store_true", help="print each function's program")
    options = parser.parse_args()

    def is_wanted(name: str) -> bool:
        return not options.words or any(word in name for word in options.words)

    pkg.set_num_threads(1)
    print(f"{describe_machine()}, one thread, medians of {ROUNDS} rounds in turn")
    for name, table in (("fixed cost", _fixed_costs), ("compiling", _compile_costs)):
        if is_wanted(name):
            print(f"\n{table()}", flush=True)
    contenders = [name for name in CONTENDERS if not (options.no_peers and name in PEERS)]
    if timings := {name: _time_function(name, contenders) for name in filter(is_wanted, FUNCTIONS)}:
        print(f"\n{_functions_table(timings, contenders)}")
        RESULTS.mkdir(parents=True, exist_ok=True)
        saved = {"machine": describe_machine(), "seconds": timings}
        (RESULTS / "programs.json").write_text(json.dumps(saved))
    for name in timings:
        function, arguments = FUNCTIONS[name](NUMPY)
        listing = str(npx.compile(function, *arguments))
        print(f"{name}: {listing if options.steps else listing.splitlines()[0]}")


if __name__ == "__main__":
    main()
