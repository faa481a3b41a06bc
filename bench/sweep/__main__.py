"""`make bench-sweep`: seeded ordinary calls, on one thread, beside NumPy, PyTorch and our own
narrower instruction set. It lists those where we are furthest behind."""

import argparse
import functools
import re
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy
import torch

import pkg
from bench.common import format_ratio, format_table, format_time, median_ratio, round_timer
from bench.sweep.calls import KINDS, Call, Draw
from pkg import _config, npx

CLIFF = 1.25
WIDEST, NARROWER = _config.get_isa(), "avx2" if _config.get_isa() == "avx512" else None


class Result(NamedTuple):
    slowdown: float
    peer: str
    seconds: float


def _describe(call: Call) -> str:
    arrays = {name: a for name, a in call.arrays.items() if isinstance(a, numpy.ndarray)}
    shapes = (
        f"{name}{a.shape}".replace(" ", "") + ("" if a.flags.c_contiguous else "~")
        for name, a in arrays.items()
        if name != "head"
    )
    text = re.sub(r"^\[\*(.*)\[1\]\(head.*", r"\1", call.ours).replace("npx.", "")
    return f"{text} {next(iter(arrays.values())).dtype} {' '.join(shapes)}"


def _run_as(isa: str, learns: bool, timer: Callable[[int], float], calls: int) -> float:
    _config.set_isa(isa)
    with torch.set_grad_enabled(learns):
        return timer(calls)


def _timers(call: Call) -> dict[str, Callable[[int], float]]:
    """By contender. The peers' results must be ours."""
    ways: dict[str, tuple[str, dict[str, Any]]] = {
        "ours": (call.ours, {"npx": npx, "numpy": numpy, **call.arrays})
    }
    if NARROWER:
        ways[NARROWER] = ways["ours"]
    if call.numpy:
        ways["NumPy"] = call.numpy, dict(call.arrays)
    if call.torch:
        tensors = {
            name: torch.from_numpy(a) if isinstance(a, numpy.ndarray) else a
            for name, a in call.arrays.items()
        }
        ways["PyTorch"] = call.torch, {"torch": torch, "F": torch.nn.functional, **tensors}
    ours = eval(*ways["ours"])
    tolerance = (0.05 if ours.dtype == "float16" else 1e-3) * max(float(abs(ours).max()), 1)
    timers: dict[str, Callable[[int], float]] = {}
    for label, (code, names) in ways.items():
        theirs = eval(code, names)
        theirs = theirs.detach().numpy() if label == "PyTorch" else theirs
        if not numpy.allclose(ours, theirs, 0, tolerance):
            sys.exit(f"{label} disagrees on {_describe(call)}")
        timer = timeit.Timer(code, timer=time.thread_time, globals=names).timeit
        isa = label if label == NARROWER else WIDEST
        timers[label] = functools.partial(_run_as, isa, "head" in call.arrays, timer)
    return timers


def _measure(timers: dict[str, Callable[[int], float]], rounds: int, seconds: float) -> Result:
    turns = {label: round_timer(timer, seconds) for label, timer in timers.items()}
    times = dict(
        zip(
            turns,
            zip(*([turn() for turn in turns.values()] for _ in range(rounds)), strict=True),
            strict=True,
        )
    )
    ours = times.pop("ours")
    return max(
        Result(median_ratio(ours, theirs), peer, min(ours)) for peer, theirs in times.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-sweep", description=__doc__)
    parser.add_argument("-k", default="", help="only the kinds whose name has this")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=60, help="of each kind")
    parser.add_argument("--worst", type=int, default=30, help="how many to list")
    options = parser.parse_args()
    pkg.set_num_threads(1)
    torch.set_num_threads(1)
    results = []
    for kind in (kind for kind in KINDS if re.search(options.k, kind)):
        for index in range(options.draws):
            _config.set_isa(WIDEST)
            call = KINDS[kind](Draw(f"{options.seed} {kind} {index}"))
            timers = _timers(call)
            result = _measure(timers, 3, 0.0005)
            if result.slowdown > CLIFF * 0.9:  # a short timing may have been disturbed
                result = _measure(timers, 9, 0.002)
            results.append((result, _describe(call)))
    results.sort(reverse=True)
    rows = [["Call (~ marks a strided array)", "Time", "Slower by", "Than"]]
    for (slowdown, peer, seconds), text in results[: options.worst]:
        rows.append([text, format_time(seconds), format_ratio(slowdown), peer])
    print(format_table(rows))
    cliffs = sum(result.slowdown > CLIFF for result, _ in results)
    print(f"\n{cliffs} of {len(results)} calls are over {CLIFF}x slower than a peer.")


if __name__ == "__main__":
    main()
