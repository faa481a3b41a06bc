"""Walks a graph, calling each node's operator on arrays and placeholders."""

import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from pkg._recording import NeedsValue
from pkg._recording.operands import read
from pkg.onnx._file import TENSOR_TYPES
from pkg.onnx._graph import Graph, Node, Schema
from pkg.onnx._idioms import simplify
from pkg.onnx._operators import OPERATORS
from pkg.onnx._values import (
    MAX_CONSTANT_ELEMENTS,
    Context,
    Tensor,
    cast,
    check_size,
    context,
    is_known,
    remember,
    widened,
)

_MAX_TENSOR_BYTES = 2**32
_MAX_FOLDED_BYTES = 2**28


class NodeError(ValueError):
    """Its message names the node."""


class Steered(Exception):
    """Recording cannot go on without the values of some inputs."""

    def __init__(self, inputs: Sequence[str], what: str) -> None:
        super().__init__(f"the values of {sorted(inputs)} decide {what}")
        self.inputs = inputs


def check_bytes(shape: Sequence[int], dtype: numpy.dtype[Any]) -> None:
    if math.prod(filter(None, shape)) * dtype.itemsize > _MAX_TENSOR_BYTES:
        raise ValueError(f"shape {tuple(shape)} is too large: the limit for a tensor is 4 GiB")


def _dtypes(schema: Schema, inputs: list[Tensor]) -> dict[str, numpy.dtype[Any]]:
    """Of each type variable. NumPy would promote what ONNX forbids."""
    dtypes: dict[str, numpy.dtype[Any]] = {}
    for i, x in enumerate(inputs):
        if x is not None:
            formal = schema.inputs[min(i, len(schema.inputs) - 1)]
            if TENSOR_TYPES[x.dtype] not in formal.types:
                raise ValueError(f"its input {formal.name} cannot be {x.dtype}")
            if dtypes.setdefault(formal.variable, x.dtype) != x.dtype:
                raise ValueError(f"its inputs mix {dtypes[formal.variable]} and {x.dtype}")
    return dtypes


class _Walk:
    def __init__(self, model_bytes: int, switches: frozenset[str]) -> None:
        self._folded_bytes, self._max_bytes = 0, _MAX_FOLDED_BYTES + 4 * model_bytes
        self._switches = switches

    def graph(self, graph: Graph, values: ChainMap[str, Tensor], taken: Tensor) -> None:
        """Adds the nodes' results to `values`. Unless None, `taken` says if this branch counts."""
        for node in graph.nodes:
            inputs = [values[name] if name else None for name in node.inputs]
            try:
                if node.schema is None:
                    results = self._call(node.attributes["body"], inputs, taken)
                elif node.op_type == "If":
                    results = self._if(node, inputs[0], values, taken)
                else:
                    results = self._operator(node, node.schema, inputs, taken)
            except NeedsValue as need:
                raise Steered(list(need.inputs), f"a shape or option of {node.label}") from None
            except NodeError:
                raise
            except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
                shapes = [None if x is None else x.shape for x in inputs]
                raise NodeError(f"{node.label}, given shapes {shapes}: {error}") from error
            values.update(zip(node.outputs, results, strict=False))

    def _subgraph(self, graph: Graph, values: ChainMap[str, Tensor], taken: Tensor) -> list[Tensor]:
        values = values.new_child(dict(graph.constants))
        self.graph(graph, values, taken)
        return [values[name] for name in graph.outputs]

    def _call(self, body: Graph, inputs: list[Tensor], taken: Tensor) -> list[Tensor]:
        given = dict.fromkeys(body.inputs) | dict(zip(body.inputs, inputs, strict=False))
        return self._subgraph(body, ChainMap(given), taken)

    def _if(
        self, node: Node, condition: Tensor, values: ChainMap[str, Tensor], taken: Tensor
    ) -> list[Tensor]:
        branches = node.attributes["then_branch"], node.attributes["else_branch"]
        condition = condition.reshape(())
        try:
            is_true = bool(condition)
        except NeedsValue as need:
            deciding = list(need.inputs)
        else:
            return self._subgraph(branches[not is_true], values, taken)

        what = f"the branch of {node.label}"
        if self._switches.issuperset(deciding):
            raise Steered(deciding, what)
        try:
            first, second = (
                self._subgraph(branch, values, side if taken is None else side & taken)
                for branch, side in zip(branches, (condition, ~condition), strict=True)
            )
        except NodeError as error:
            raise Steered(deciding, f"{what}, of which one cannot run: {error}") from None
        types = [[(x.shape, x.dtype.name) for x in results] for results in (first, second)]
        if types[0] != types[1]:
            raise Steered(deciding, f"{what}, whose results differ: {types[0]} or {types[1]}")
        return [numpy.where(condition, a, b) for a, b in zip(first, second, strict=True)]

    def _operator(
        self, node: Node, schema: Schema, inputs: list[Tensor], taken: Tensor
    ) -> list[Tensor]:
        operator, dtypes = OPERATORS[node.op_type], _dtypes(schema, inputs)
        if operator.broadcasts and is_known(*inputs):
            check_size(numpy.broadcast_shapes(*(x.shape for x in inputs if x is not None)))
        if taken is not None and operator.checks_indices and not is_known(inputs[1]):
            # The branch that is not taken must not fail on an index that the If guards against.
            inputs[1] = numpy.where(taken, inputs[1], numpy.zeros((), inputs[1].dtype))
        found = operator.run(
            *map(widened, inputs) if operator.widens else inputs, **node.attributes
        )

        results = []
        for i, x in enumerate(found if isinstance(found, tuple | list) else [found]):
            variable = schema.output_variables[min(i, len(schema.output_variables) - 1)]
            x = cast(numpy.asarray(x) if is_known(x) else x, dtypes.get(variable, x.dtype))
            if not any(x is given for given in inputs):
                self._account(x)
            results.append(x)
        if len(results) == 1 and not is_known(results[0]):
            remember(results[0], node.op_type, inputs, **node.attributes)
            results[0] = simplify(results[0])
            remember(results[0], node.op_type, inputs, **node.attributes)
        return results

    def _account(self, result: Tensor) -> None:
        """The program's own constants count too, since tables of indices are among them."""
        check_bytes(result.shape, result.dtype)
        self._folded_bytes += result.nbytes if is_known(result) else 0
        recorded = 0 if is_known(result) else read(result).graph.constant_bytes
        if max(self._folded_bytes, recorded) > self._max_bytes:
            raise ValueError(
                f"the constants that the model computes are too large: the limit for all is"
                f" {self._max_bytes >> 20} MiB"
            )


def evaluate(
    graph: Graph,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    model_bytes: int,
    switches: frozenset[str],
) -> list[Tensor]:
    """An If that only `switches` decide raises Steered, where another would run both branches."""
    values = ChainMap(graph.constants | dict(inputs))
    token = context.set(Context(max(MAX_CONSTANT_ELEMENTS, model_bytes)))
    try:
        with numpy.errstate(all="ignore"):
            _Walk(model_bytes, switches).graph(graph, values, None)
    finally:
        context.reset(token)
    return [values[name] for name in outputs]
