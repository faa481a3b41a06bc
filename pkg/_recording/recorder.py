"""Calling a function with placeholders."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from pkg._library.dtypes import to_dtype
from pkg._library.table import Function
from pkg._recording.file import write_file
from pkg._recording.graph import Graph, Tensor
from pkg._recording.operands import as_tensor, operand
from pkg._recording.operators import intercept
from pkg._recording.placeholder import Form, Placeholder
from pkg._recording.variable import Variable
from pkg.ffi import slow_path

Input = tuple[str, Sequence[int], Any]  # a name, a shape and a dtype


class Recording(NamedTuple):
    graph: Graph
    outputs: list[Tensor]
    file: bytes


def _outputs(graph: Graph, returned: Sequence[Any]) -> list[Tensor]:
    if not returned or any(isinstance(item, tuple | list | dict | None) for item in returned):
        raise TypeError(
            "compile: the function must return an array or a flat tuple of arrays, "
            f"got {', '.join(type(item).__name__ for item in returned) or 'none'}"
        )
    return [as_tensor(graph, operand(item, "a result")) for item in returned]


def trace(
    function: Function,
    inputs: Sequence[Input],
    forms: Sequence[Form],
    output_names: Sequence[str] | None = None,
) -> Recording:
    graph, arguments = Graph(), []
    for (name, shape, dtype), form in zip(inputs, forms, strict=True):
        tensor = graph.input(name, tuple(map(operator.index, shape)), to_dtype(dtype))
        arguments.append(Placeholder(Variable.of_input(tensor), form))
    slow_path.interceptors.append(intercept)
    try:
        returned = function(*arguments)
        is_tuple = isinstance(returned, tuple | list)
        outputs = _outputs(graph, returned if is_tuple else [returned])
    finally:
        slow_path.interceptors.pop()
        graph.is_open = False
    if output_names is None:
        numbered = [f"output{i}" for i in range(len(outputs))]
        output_names = getattr(returned, "_fields", numbered) if is_tuple else ["output"]
    return Recording(graph, outputs, write_file(graph, outputs, output_names, is_tuple))


def record(
    function: Function, inputs: Sequence[Input], output_names: Sequence[str] | None = None
) -> bytes:
    """The file of a program, from one call of a function that is known to be pure."""
    recording = trace(function, inputs, [Form.ARRAY] * len(inputs), output_names)
    recording.graph.release()
    return recording.file
