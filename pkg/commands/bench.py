"""Time a model, beside onnxruntime if that is installed, and list its slowest steps.

With no model, time a few small calls through each binding that is installed, and through NumPy.
"""

import argparse
import timeit
from collections.abc import Sequence
from typing import Any

import numpy

import pkg
from pkg.commands._bench_model import bench_model
from pkg.commands._models import add_model_options, reporting_errors
from pkg.commands._timing import median_seconds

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


def _bench_small_calls() -> None:
    contenders = _contenders()
    print(f"{'ns per call':<18}" + "".join(f"{name:>10}" for name in contenders))
    for call in _CALLS:
        seconds = median_seconds(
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


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="twinops-bench", description=__doc__)
    parser.add_argument("model", nargs="?", help="an ONNX file or a saved program")
    add_model_options(parser)
    parser.add_argument("--threads", type=int, default=1, help="for each contender; by default 1")
    parser.add_argument("--steps", type=int, default=10, help="how many to list; by default 10")
    options = parser.parse_args(arguments)
    if options.threads < 1 or options.steps < 0:
        parser.error("--threads must be at least 1, and --steps at least 0")
    if options.model is not None:
        with reporting_errors(parser):
            bench_model(options)
    elif options != parser.parse_args([]):
        parser.error("the options are for a model, so name one")
    else:
        _bench_small_calls()


if __name__ == "__main__":
    main()
