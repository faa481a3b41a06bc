"""Time a few small calls through each binding that is installed, and through NumPy."""

import argparse
import statistics
import timeit
from typing import Any

import numpy

import pkg

_ROUNDS, _TURN_SECONDS = 25, 0.002
_ARRAYS = {
    name: numpy.random.default_rng(0).random(shape, "float32")
    for name, shape in {"x": (2, 2), "grid": (10, 10), "steps": (10, 4, 4), "weights": (7,)}.items()
}
_CALLS = [
    "np.split(x, 2)",
    "np.full((2, 2), 3.0)",
    "np.random.normal(0, 1, (2, 2, 2, 2, 2))",
    "npx.dropout(grid, p=0.5, mode='always')",
    "npx.one_hot(weights, depth=2)",
    "npx.rnn(steps, weights, mode='rnn_tanh', state_size=1, num_layers=1)",
]


def _contenders() -> dict[str, dict[str, Any]]:
    contenders = {}
    for name in reversed(pkg.ffi.BINDING_NAMES):
        try:
            contenders[name] = {"np": pkg.bind(name).np, "npx": pkg.bind(name).npx}
        except ImportError:
            print(f"The {name} binding is not installed.")
    return {**contenders, "NumPy": {"np": numpy}}


def _median_seconds(timers: dict[str, timeit.Timer]) -> dict[str, float]:
    """The contenders take turns, so that a drift in the machine's speed touches all alike."""
    calls = {
        name: int(_TURN_SECONDS * 20 / min(timer.repeat(3, 20))) + 1
        for name, timer in timers.items()
    }
    rounds = [
        {name: timer.timeit(calls[name]) / calls[name] for name, timer in timers.items()}
        for _ in range(_ROUNDS)
    ]
    return {name: statistics.median(times[name] for times in rounds) for name in timers}


def main() -> None:
    argparse.ArgumentParser(prog="twinops-bench", description=__doc__).parse_args()
    contenders = _contenders()
    print(f"{'ns per call':<18}" + "".join(f"{name:>10}" for name in contenders))
    for call in _CALLS:
        seconds = _median_seconds(
            {
                name: timeit.Timer(call, globals={**_ARRAYS, **names})
                for name, names in contenders.items()
                if call.partition(".")[0] in names
            }
        )
        print(
            f"{call.partition('(')[0]:<18}"
            + "".join(f"{time * 1e9:>10,.0f}" for time in seconds.values())
        )


if __name__ == "__main__":
    main()
