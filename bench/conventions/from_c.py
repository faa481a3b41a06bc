"""A workload's call made directly from C: typed parameters, outputs already allocated."""

import functools
import inspect
from types import SimpleNamespace
from typing import Any

import numpy

import pkg
from bench import library
from bench.common import Timer
from bench.workloads import Code
from pkg._library.table import OPS, Op


def _timer(op: Op, /, *args: Any, **kwargs: Any) -> Timer:
    function = pkg.bind().function(op)
    given = inspect.signature(function).bind(*args, **kwargs).arguments
    arrays = {name: x for name, x in given.items() if isinstance(x, numpy.ndarray)}
    keywords = {name: x for name, x in given.items() if name not in arrays and x is not None}
    inputs = [arrays.get(arg.name) for arg in sorted(op.inputs, key=lambda arg: arg.input)]
    result = function(*args, **kwargs)
    if op.splits:
        return library.bounds_timer(op, keywords, numpy.shape(args[0]), len(result))
    results = [*result] if isinstance(result, tuple) else [result] * bool(op.outputs)
    return library.run_timer(op, keywords, inputs, results)


def _recorders(module: str) -> SimpleNamespace:
    return SimpleNamespace(
        **{op.name: functools.partial(_timer, op) for op in OPS.values() if op.module == module}
    )


def c_timer(code: Code, arrays: dict[str, Any]) -> Timer:
    """The expression must be one direct call of an operator."""
    np = _recorders("np")
    np.random = _recorders("np.random")
    names = {**arrays, "np": np, "npx": _recorders("npx"), "noop": _recorders("")._noop}
    timer: Timer = eval(code.expression, names)
    return timer
