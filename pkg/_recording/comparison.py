"""Holds a program to what its function gives for the examples.

This finds a function that treats placeholders unlike arrays. It must not blame rounding, which an
argmax or a cancellation can make as large as it likes.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy

from pkg._library.table import Function
from pkg._recording.errors import refusal
from pkg._recording.graph import Array
from pkg._recording.recorder import Recording

_MOST_ELEMENTS = 1 << 20  # beyond which the function's own temporaries would cost too much
_EPSILONS = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}


def _results(function: Function, examples: Sequence[Any]) -> list[Array]:
    # NumPy leaves open what a cast of NaN gives, and reports it as invalid.
    with numpy.errstate(all="ignore", invalid="raise"):
        returned = function(*(x.copy() if type(x) is numpy.ndarray else x for x in examples))
    return [*map(numpy.array, returned if isinstance(returned, tuple | list) else [returned])]


def runs_on(function: Function, examples: Sequence[Any]) -> bool:
    """The examples need not be valid arguments."""
    try:
        return bool(_results(function, examples))
    except Exception:
        return False


def _gap(first: Array, second: Array | float) -> float:
    with numpy.errstate(all="ignore"):
        gaps = abs(first.astype(float) - numpy.asarray(second, float))
    return float(numpy.max(gaps, initial=0, where=numpy.isfinite(gaps)))


def _nudged(example: Any, by: float) -> Any:
    if (array := numpy.asarray(example)).dtype.name not in _EPSILONS:
        return example
    wobble = numpy.cos(numpy.arange(array.size) ** 2.0).reshape(array.shape)
    nudged = numpy.asarray(array + by * wobble * (_gap(array, 0) or 1)).astype(array.dtype)
    return nudged if type(example) is numpy.ndarray else type(example)(nudged)


def _difference(
    function: Function, program: Function, examples: Sequence[Any], epsilon: float
) -> tuple[int, str] | None:
    """The first result that differs, and how."""
    expected, got = _results(function, examples), _results(program, examples)
    if len(expected) != len(got):
        return 0, f"the function gives {len(expected)} results"
    for place, (right, ours) in enumerate(zip(expected, got, strict=True)):
        if (right.shape, right.dtype.name) != (ours.shape, ours.dtype.name):
            return place, f"the function gives {right.dtype} of shape {right.shape}"
        if (gap := _gap(right, ours)) <= math.sqrt(epsilon) * _gap(right, 0):
            continue
        if _gap(right, _results(function, examples)[place]) > gap / 2:
            return place, "the function gives another result when it is called again"
        for by in (1, -1) if epsilon else ():
            near = [_nudged(example, by * min(1000 * epsilon, 0.1)) for example in examples]
            moved, ours_moved = _results(function, near)[place], _results(program, near)[place]
            is_same = all(map(numpy.array_equal, near, examples))
            if is_same or _gap(right, moved) > gap / 8 or _gap(moved, ours_moved) < gap / 8:
                break
        else:
            return place, f"the function's result differs by {gap:.3g}"
    return None


def can_compare(recording: Recording) -> bool:
    graph = recording.graph
    if graph.draws or graph.is_arbitrary or numpy.__version__.startswith("1."):
        return False
    return all(math.prod(tensor.shape) <= _MOST_ELEMENTS for tensor in graph.tensors())


def compare(
    function: Function, program: Any, examples: Sequence[Any], recording: Recording
) -> None:
    """Leaves a refusal if they disagree."""
    dtypes = {tensor.dtype for tensor in recording.graph.tensors()}
    epsilon = max((_EPSILONS.get(dtype.name, 0) for dtype in dtypes), default=0)
    try:
        difference = _difference(function, program, examples, epsilon)
    except Exception:  # as in `runs_on`
        return
    if difference:
        output, step = program.outputs[difference[0]], recording.outputs[difference[0]].step
        refusal(
            f"the program would give {output}, but for the examples {difference[1]}. "
            "Does it test an array's type, or keep state?",
            step and step.line,
        )
