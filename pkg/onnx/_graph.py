"""Turns a model's protobuf into graphs of checked nodes, or refuses all that is unsupported."""

import functools
import graphlib
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args, get_origin

from numpy.typing import NDArray

from pkg.onnx._file import ModelFile, Unsupported, dtype_of
from pkg.onnx._operators import OPERATORS, Operator

import onnx  # isort: skip (after _file, whose error says what to install)

_OLDEST_OPSET, _NEWEST_OPSET = 9, 29
_MAX_CALL_DEPTH, _MAX_CALLED_NODES = 32, 2**16
_STANDARD_DOMAINS = ("", "ai.onnx")


class Formal(NamedTuple):
    """An operator's input, as ONNX declares it."""

    name: str
    variable: str  # inputs and outputs with the same one have the same dtype
    types: frozenset[str]
    is_optional: bool


class Schema(NamedTuple):
    """What one opset says of an operator."""

    inputs: list[Formal]
    output_variables: list[str]
    input_counts: range
    output_counts: range
    attribute_types: dict[str, int]
    required: list[str]
    defaults: dict[str, Any]


class Node(NamedTuple):
    label: str  # for messages
    op_type: str
    inputs: Sequence[str]  # "" for one that is left out
    outputs: Sequence[str]  # "" for one that nothing reads
    attributes: dict[str, Any]
    schema: Schema | None  # None for the call of a function, whose graph is the attribute "body"


class Graph(NamedTuple):
    inputs: list[str]
    constants: dict[str, NDArray[Any]]
    nodes: list[Node]
    outputs: list[str]


class _Scope(NamedTuple):
    place: str  # what to say after a node's name
    opset: int
    names: ChainMap[str, NDArray[Any] | None]  # all that are defined, with constants' values
    arguments: Mapping[str, Any]  # the attributes of the function call that we are in
    depth: int = 0


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


@functools.cache
def _schema(op_type: str, opset: int) -> Schema:
    try:
        found: Any = onnx.defs.get_schema(op_type, opset)
    except onnx.defs.SchemaError:
        raise Unsupported(f"opset {opset} does not have this operator") from None
    # An older opset is as good as the newest for an operator that has not changed since.
    if opset < _OLDEST_OPSET and found.since_version < onnx.defs.get_schema(op_type).since_version:
        raise Unsupported(
            f"opset {opset} is older than {_OLDEST_OPSET}; onnx.version_converter can update it"
        )
    if found.since_version > _NEWEST_OPSET:
        raise Unsupported(f"its form of opset {found.since_version} is not supported")
    optional = onnx.defs.OpSchema.FormalParameterOption.Optional
    attributes = found.attributes.items()
    return Schema(
        [
            Formal(i.name, i.type_str, frozenset(i.types), i.option == optional)
            for i in found.inputs
        ],
        [output.type_str for output in found.outputs],
        range(found.min_input, found.max_input + 1),
        range(found.min_output, found.max_output + 1),
        {name: attribute.type.value for name, attribute in attributes},
        [name for name, attribute in attributes if attribute.required],
        {
            name: _plain(onnx.helper.get_attribute_value(attribute.default_value))
            for name, attribute in attributes
            if attribute.default_value.type
        },
    )


def _opset(imports: Sequence[Any], default: int) -> int:
    return max((i.version for i in imports if i.domain in _STANDARD_DOMAINS), default=default)


def _reads(proto: Any) -> Iterator[str]:
    """The names that a node reads, those in its subgraphs included."""
    yield from proto.input
    for attribute in proto.attribute:
        if attribute.HasField("g"):
            yield from (output.name for output in attribute.g.output)
            for inner in attribute.g.node:
                yield from _reads(inner)


def _in_order(protos: Sequence[Any], reads: list[list[str]]) -> Sequence[int]:
    """ONNX asks for sorted nodes, but edited models often are not, and other runtimes take them."""
    makers = {name: i for i, proto in enumerate(protos) for name in proto.output if name}
    needs = {i: {makers[n] for n in names if n in makers} for i, names in enumerate(reads)}
    if any(maker >= i for i in needs for maker in needs[i]):
        try:
            return list(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError:
            pass  # some node will be found to read what is not yet defined
    return range(len(protos))


class _Reader:
    def __init__(self, file: ModelFile) -> None:
        self.problems: list[str] = []
        self._file = file
        self._called_nodes = 0
        self._functions = {(f.domain, f.name, f.overload): f for f in file.proto.functions}

    def graph(self, proto: Any, outer: _Scope) -> Graph:
        inputs, outputs = [i.name for i in proto.input], [o.name for o in proto.output]
        scope = outer._replace(names=outer.names.new_child(dict.fromkeys(inputs)))
        for tensor in proto.initializer:
            scope.names[tensor.name] = None
            try:
                scope.names[tensor.name] = self._file.array(tensor)
            except Unsupported as reason:
                self.problems.append(f"initializer {tensor.name!r}{scope.place}: {reason}")
        for sparse in proto.sparse_initializer:
            scope.names[name := sparse.values.name] = None
            self.problems.append(f"initializer {name!r}{scope.place}: it is sparse")
        return self._body(proto.node, inputs, outputs, scope)

    def _body(
        self, protos: Sequence[Any], inputs: list[str], outputs: list[str], scope: _Scope
    ) -> Graph:
        reads = [list(_reads(proto)) for proto in protos]
        used = set(outputs).union(*reads)
        self._called_nodes += len(protos) + 1 if scope.depth else 0
        if self._called_nodes > _MAX_CALLED_NODES or scope.depth > _MAX_CALL_DEPTH:
            raise ValueError(
                f"{self._file.name} is too large: its functions call themselves, or expand to more"
                f" than {_MAX_CALLED_NODES} nodes"
            )
        nodes = []
        for i in _in_order(protos, reads):
            proto, value = protos[i], None
            name = repr(proto.name) if proto.name else f"{i}, making {list(proto.output)}"
            kind = ".".join(str(part) for part in (proto.domain, proto.op_type) if part)
            label = f"node {name} ({kind if kind.isprintable() else repr(kind)}){scope.place}"
            try:
                node = self._node(proto, label, used, scope)
                if node.schema and node.op_type == "Constant":
                    value = OPERATORS["Constant"].run(**node.attributes)
                else:
                    nodes.append(node)
            except Unsupported as reason:
                self.problems.append(f"{label}: {reason}")
            scope.names.update(dict.fromkeys(proto.output, value))
        for name in outputs:
            if name not in scope.names:
                self.problems.append(f"output {name!r}{scope.place}: nothing defines it")
        constants = {n: value for n, value in scope.names.maps[0].items() if value is not None}
        return Graph(inputs, constants, nodes, outputs)

    def _node(self, proto: Any, label: str, used: set[str], scope: _Scope) -> Node:
        given = {
            a.name: scope.arguments[a.ref_attr_name] if a.ref_attr_name else a
            for a in proto.attribute
            if not a.ref_attr_name or a.ref_attr_name in scope.arguments
        }
        outputs = [name if name in used else "" for name in proto.output]
        # Subgraphs come first, so that their problems are named even if this node has its own.
        graphs = {
            name: self.graph(attribute.g, scope._replace(place=f" in {name!r} of {label}"))
            for name, attribute in given.items()
            if attribute.type == attribute.GRAPH
        }
        node = Node(label, proto.op_type, list(proto.input), outputs, graphs, None)
        if function := self._functions.get((proto.domain, proto.op_type, proto.overload)):
            node = self._call(node, function, given, scope)
        elif proto.domain not in _STANDARD_DOMAINS:
            raise Unsupported(f"the domain {proto.domain!r} is not supported")
        elif proto.op_type not in OPERATORS:
            raise Unsupported("the operator is not supported")
        else:
            node = self._standard(node, OPERATORS[proto.op_type], given, scope)
        if missing := [name for name in node.inputs if name and name not in scope.names]:
            raise Unsupported(f"nothing before it defines {missing}")
        return node

    def _call(self, node: Node, function: Any, given: dict[str, Any], outer: _Scope) -> Node:
        inputs, outputs = list(function.input), list(function.output)
        if len(node.inputs) > len(inputs) or len(node.outputs) > len(outputs):
            raise Unsupported("it has more inputs or outputs than its function")
        scope = _Scope(
            f" in {node.label}",
            _opset(function.opset_import, outer.opset),
            ChainMap(dict.fromkeys(inputs)),
            {attribute.name: attribute for attribute in function.attribute_proto} | given,
            outer.depth + 1,
        )
        return node._replace(attributes={"body": self._body(function.node, inputs, outputs, scope)})

    def _standard(
        self, node: Node, operator: Operator, given: dict[str, Any], scope: _Scope
    ) -> Node:
        schema = _schema(node.op_type, scope.opset)
        left_out = [f for f, name in zip(schema.inputs, node.inputs, strict=False) if not name]
        if len(node.inputs) not in schema.input_counts or not all(f.is_optional for f in left_out):
            raise Unsupported(f"the operator does not take the inputs {node.inputs}")
        if len(node.outputs) not in schema.output_counts:
            raise Unsupported(f"the operator does not have {len(node.outputs)} outputs")

        implied = schema.defaults | {"opset": scope.opset, "outputs": len(node.outputs)}
        attributes = {name: implied[name] for name in implied if name in operator.parameters}
        attributes |= node.attributes
        reasons = [
            f"attribute {name!r} is missing" for name in schema.required if name not in given
        ]
        for name, attribute in given.items():
            try:
                if name not in schema.attribute_types or name not in operator.parameters:
                    raise Unsupported("it is not supported")
                if attribute.type != schema.attribute_types[name]:
                    raise Unsupported("it has the wrong type")
                if attribute.type != attribute.GRAPH:
                    attributes[name] = self._attribute(attribute, operator.parameters[name])
            except Unsupported as reason:
                reasons.append(f"attribute {name!r}: {reason}")
        if reasons:
            raise Unsupported("; ".join(reasons))
        node = node._replace(attributes=attributes, schema=schema)
        if operator.refusal and (refusal := operator.refusal(node, scope.names)):
            raise Unsupported(refusal)
        return node

    def _attribute(self, attribute: Any, annotation: Any) -> Any:
        if attribute.type == attribute.TENSOR:
            return self._file.array(attribute.t)
        value = _plain(onnx.helper.get_attribute_value(attribute))
        if get_origin(annotation) is Literal and value not in get_args(annotation):
            choices = ", ".join(map(repr, get_args(annotation)))
            raise Unsupported(f"{value!r} is not supported, only {choices}")
        return dtype_of(value) if attribute.name == "to" else value


def _value_problems(kind: str, values: Sequence[Any]) -> Iterator[str]:
    for value in values:
        try:
            if not isinstance(value.name, str) or "\0" in value.name:
                raise Unsupported("its name is not text")
            if (form := value.type.WhichOneof("value")) not in ("tensor_type", None):
                raise Unsupported(f"it is a {form.removesuffix('_type')}, not a tensor")
            if kind == "input" or value.type.tensor_type.elem_type:
                dtype_of(value.type.tensor_type.elem_type)
        except Unsupported as reason:
            yield f"{kind} {value.name!r}: {reason}"


def read_graph(file: ModelFile) -> Graph:
    proto, reader = file.proto, _Reader(file)
    newest = onnx.defs.onnx_opset_version()
    opset = _opset(proto.opset_import, newest)
    if opset > newest:
        reader.problems.append(f"opset {opset}: the installed onnx knows none after {newest}")
    reader.problems += _value_problems("input", proto.graph.input)
    reader.problems += _value_problems("output", proto.graph.output)
    if not proto.graph.output:
        reader.problems.append("it has no outputs")
    graph = reader.graph(proto.graph, _Scope("", min(opset, newest), ChainMap(), {}))
    if reader.problems:
        raise ValueError("\n  ".join([f"{file.name} cannot be run:", *reader.problems]))
    return graph
