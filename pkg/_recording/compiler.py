"""`npx.compile`."""

import inspect
import itertools
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any, TypeVar

import numpy

from pkg._arrays.convert import as_numpy
from pkg._library.table import Function
from pkg._program import Program
from pkg._recording.comparison import can_compare, compare, runs_on
from pkg._recording.errors import REFUSALS, refusal
from pkg._recording.file import needed_steps
from pkg._recording.graph import Step, Tensor
from pkg._recording.impurity import call_watched
from pkg._recording.operands import NUMBERS, operand, refuse_gpu
from pkg._recording.placeholder import Form
from pkg._recording.recorder import Recording, trace
from pkg.ffi.binding import Binding

_Result = TypeVar("_Result")
_RECORDINGS_OF_A_SUSPECT = 32


def _input_names(function: Function, count: int) -> list[str]:
    try:
        signature = inspect.signature(function)
    except ValueError:
        return [f"input{place}" for place in range(count)]
    try:
        bound = signature.bind(*range(count)).arguments
    except TypeError as error:
        raise TypeError(f"compile: {count} examples do not fit the function: {error}") from None
    names = []
    for name, places in bound.items():
        names += [name] if type(places) is int else [f"{name}{i}" for i in range(len(places))]
    return names if len(set(names)) == count else [f"input{place}" for place in range(count)]


def _example(name: str, value: Any) -> Any:
    """An ndarray, a NumPy scalar or a Python number."""
    subject = f"the example for {name!r}"
    refuse_gpu(subject, value)
    if type(value) is bool:  # no placeholder can pass `flag is True`
        raise TypeError(
            f"compile: {subject} is a bool: give a numpy.bool_, or use functools.partial"
        )
    if type(value) in NUMBERS or isinstance(value, numpy.generic):
        return value
    if not hasattr(value, "__dlpack__"):
        raise TypeError(
            f"compile: {subject} must be an array or a number, not {type(value).__name__}"
        )
    return operand(as_numpy(value), subject)


def _form(example: Any) -> Form:
    if type(example) in NUMBERS:
        return Form.NUMBER
    return Form.ARRAY if type(example) is numpy.ndarray else Form.SCALAR


def _strictly(function: Callable[..., _Result], *args: Any) -> _Result:
    """Raises a refusal even if it was caught, since the function then went another way."""
    refusals: list[TypeError] = []
    token = REFUSALS.set(refusals)
    try:
        result = function(*args)
    except Exception as error:
        if not refusals or error is refusals[-1]:
            raise
        raise refusals[-1].with_traceback(error.__traceback__) from None
    finally:
        REFUSALS.reset(token)
    if refusals:
        raise refusals[0]
    return result


def _summary(tensor: Tensor | None) -> Any:
    return tensor and (tensor.shape, tensor.dtype, tensor.name, tensor.data)


def _first_difference(first: Recording, second: Recording) -> TracebackType | None:
    def summary(step: Step | None) -> Any:
        return step and (step.name, step.modes, step.words, [*map(_summary, step.operands)])

    steps = [needed_steps(each.graph, each.outputs) for each in (first, second)]
    for old, new in itertools.zip_longest(*steps):
        if summary(old) != summary(new):
            return (new or old).line
    return steps[1][-1].line if steps[1] else None


def compile_function(
    function: Function, given: Sequence[Any], fuse: bool, binding: Binding | None
) -> Program:
    if not callable(function):
        raise TypeError(f"compile: the first argument must be a function, got {function!r}")
    names = _input_names(function, len(given))
    examples = [*map(_example, names, given)]
    arrays = map(numpy.asarray, examples)
    inputs = [(name, x.shape, x.dtype) for name, x in zip(names, arrays, strict=True)]
    forms = [*map(_form, examples)]

    first = _strictly(trace, function, inputs, forms)
    changed: list[Recording] = []

    def record_again() -> None:
        again = _strictly(trace, function, inputs, forms)
        if changed or again.file == first.file:
            again.graph.release()
        else:
            changed.append(again)

    def refuse_change() -> None:
        if changed:
            raise refusal(
                "the function did something else when it was called again, as with a random draw, "
                "a clock, a counter or a constant that it changes. Make that an argument",
                _first_difference(first, changed[0]),
            )

    def call_again() -> None:
        """With real arrays if it can, which is far quicker to watch."""
        if not (is_comparable and _strictly(runs_on, function, examples)):
            record_again()

    is_comparable = can_compare(first)
    record_again()
    if call_watched(call_again, first.graph.draws):
        for _ in range(_RECORDINGS_OF_A_SUSPECT):
            refuse_change()
            record_again()
    refuse_change()
    program = Program.from_bytes(first.file, fuse=fuse, binding=binding)
    if is_comparable:
        _strictly(compare, function, program, examples, first)
        record_again()  # which shows any state that the real calls left behind
        refuse_change()
    first.graph.release()
    return program
