"""Recording Twinops's own operators. Every binding's slow path brings a placeholder here."""

from typing import Any

import numpy

from pkg import ffi
from pkg._arrays import outputs
from pkg._arrays.convert import as_input
from pkg._library import modes
from pkg._library.dtypes import to_dtype
from pkg._library.table import OPS, Kind, Op, Values, find_op
from pkg._recording import tensors
from pkg._recording.elementwise import assign
from pkg._recording.errors import refusal, withdraw_refusal
from pkg._recording.graph import DType, Graph, Tensor, emit
from pkg._recording.operands import (
    as_array,
    as_tensor,
    graph_of,
    like,
    operand,
    read,
    refuse_gpu,
    view_or_copy,
)
from pkg._recording.placeholder import Form, Placeholder, holds_placeholder
from pkg._recording.shapes import pieces_of
from pkg.ffi import slow_path
from pkg.ffi.call import Call
from pkg.ffi.numpy_options import choose
from pkg.ffi.packed import print_values
from pkg.ffi.values import plain_reqs, plain_values


def _is_per_channel(data: Any, gamma: Any = None) -> bool:
    return gamma is not None and data.ndim > 2 and gamma.shape == data.shape[1:2]


def _add(graph: Graph, op: Op, words: list[bytes], operands: list[Any]) -> list[Placeholder]:
    """The operands are placeholders, plain arrays or None."""
    keywords = dict(zip(words[::2], words[1::2], strict=True))
    uses_batch = keywords.get(b"use_global_stats", b"False").lower() in (b"false", b"0")
    if op.name == "batch_norm" and modes.TRAINING.get() and uses_batch:
        raise refusal(
            "batch_norm in training mode updates its running statistics, which a program cannot: "
            "leave train_mode, or pass use_global_stats=True"
        )
    if keywords.get(b"act_type") == b"prelu" and _is_per_channel(*operands[:2]):
        # With the data's rank it broadcasts as in NumPy, and so joins a fused chain.
        operands = [operands[0], operands[1].reshape(1, -1, *[1] * (operands[0].ndim - 2))]
    inputs = tuple(None if value is None else as_tensor(graph, value) for value in operands)
    results = graph.add_step(op, tuple(words), inputs)
    if op.reshapes and type(operands[0]) is Placeholder:
        return [view_or_copy(operands[0], tensor) for tensor in results]
    return [*map(Placeholder, results)]


def step(name: str, /, *operands: Any, **keywords: Any) -> Any:
    """As `pkg.invoke`, but it records the operator if an operand is a placeholder."""
    if not any(type(value) is Placeholder for value in operands):
        return ffi.invoke(name, *operands, **keywords)
    op, inputs = find_op(name.encode()), [*operands]
    for place, value in enumerate(operands):
        if value is not None and type(value) is not Placeholder:
            arg = op.inputs[min(place, len(op.inputs) - 1)]
            refuse_gpu(f"{op.name}'s {arg.name}", value)
            inputs[place] = as_input(op.name, arg.name, value, arg.keeps_doubles)
    for key, value in keywords.items():
        if type(value) is Placeholder:
            raise value._needs_value(f"{op.name}'s {key}", "give it a constant")
    words = [str(word).encode() for pair in keywords.items() for word in pair]
    results = _add(graph_of(operands), op, words, inputs)
    return results if op.splits else results[0] if len(results) == 1 else tuple(results)


def _is_untyped(value: Any) -> bool:
    """As the function of that name for constants: whether no float64 in it was asked for."""
    if type(value) is Placeholder:
        return value._form is Form.NUMBER or value.dtype != numpy.float64
    if isinstance(value, list | tuple):
        return all(map(_is_untyped, value))
    return bool(getattr(value, "dtype", None) != numpy.float64)


def _converted(value: Any, dtype: DType | None = None) -> Tensor:
    """By default, Python's floats become the default float."""
    tensor = read(operand(value))
    if dtype is None and tensor.dtype == numpy.float64 and _is_untyped(value):
        dtype = modes.default_float()
    return tensor if dtype is None else tensors.converted(tensor, dtype)


def _operator(call: Call, op: Op, values: Values, graph: Graph) -> list[Placeholder]:
    if not op.module:
        raise refusal(f"a program has no gradients or sparse arrays, which {op.name} is for")
    recorded, inputs = {}, [values[arg.name] for arg in op.inputs]
    has_doubles = values.get("dtype") is not None or not all(map(_is_untyped, inputs))
    for arg, value in zip(op.inputs, inputs, strict=True):
        if type(value) is Placeholder and value._form is not Form.NUMBER:
            recorded[arg.name] = value
        elif holds_placeholder(value):
            keeps_dtype = arg.keeps_doubles and has_doubles
            recorded[arg.name] = operand(value) if keeps_dtype else Placeholder(_converted(value))
    values |= {name: like(value) for name, value in recorded.items()}
    choose(op, values)
    plain = call.plain(op, values) | recorded
    arrays = [plain.get(arg.name) for arg in op.inputs]
    operands = [value if type(value) in (Placeholder, numpy.ndarray) else None for value in arrays]
    words = print_values(op, {name: like(value) for name, value in plain.items()})
    return _add(graph, op, words, operands)


def _split(call: Call, op: Op, values: Values, graph: Graph) -> list[Placeholder]:
    whole = as_array(values["ary"])
    if type(whole) is not Placeholder:
        whole = Placeholder(as_tensor(graph, whole))
    copies, values["copy"], values["ary"] = values["copy"], False, like(whole)
    shapes = [piece.shape for piece in slow_path.run(call, op, values)]
    pieces = pieces_of(whole, op.name, values["indices_or_sections"], values.get("axis"), shapes)
    return [piece.copy() for piece in pieces] if copies else pieces


def _array(call: Call, op: Op, values: Values, graph: Graph) -> list[Placeholder]:
    source = values["object"]
    if not holds_placeholder(source):
        return _constant(call, op, values, graph)
    tensor = _converted(source, None if values["dtype"] is None else to_dtype(values["dtype"]))
    may_share = not values["copy"] and type(source) is Placeholder and tensor is read(source)
    tensor = tensors.reshaped(tensor, (1,) * (values["ndmin"] - len(tensor.shape)) + tensor.shape)
    return [view_or_copy(source, tensor) if may_share else Placeholder(tensor)]


def _fill(call: Call, op: Op, values: Values, graph: Graph) -> list[Placeholder]:
    """`empty`, `zeros`, `ones`, `full` and their `_like`s."""
    dtype, shape = values["dtype"], values["shape"]
    if op.name.endswith("_like"):
        given = values[op.args[0].name]
        prototype = _converted(given) if holds_placeholder(given) else ffi.bind().np.array(given)
        dtype = prototype.dtype if dtype is None else dtype
        shape = prototype.shape if shape is None else shape
    fill = values.get("fill_value", int(op.name.startswith("ones")))
    if holds_placeholder(fill):
        tensor = _converted(fill, None if dtype is None else to_dtype(dtype))
    else:
        dtype = modes.default_float() if dtype is None and "fill_value" not in values else dtype
        small = call.function(OPS["full"], False)(numpy.shape(fill), fill, dtype)
        tensor = as_tensor(graph, small)
    graph.is_arbitrary |= op.name.startswith("empty")
    shape = plain_values(op, {"shape": shape})["shape"]
    return [Placeholder(tensors.broadcast(tensor, numpy.broadcast_to(False, shape).shape))]


def _constant(call: Call, op: Op, values: Values, graph: Graph) -> list[Placeholder]:
    """For a call whose only placeholder is `out` or `like`."""
    return [Placeholder(as_tensor(graph, slow_path.run(call, op, values)))]


def _deliver(op: Op, results: list[Placeholder], given: list[Any], reqs: list[str]) -> list[Any]:
    if len(given) != len(results):
        raise ValueError(f"{op.name}: out must be {len(results)} arrays, got {len(given)}")
    # A result may be a view of what is about to be written.
    for target, tensor, req in zip(given, [*map(read, results)], reqs, strict=True):
        if target is not None and req != "null":
            if (target.shape, target.dtype) != (tensor.shape, tensor.dtype):
                raise refusal(f"{op.name}'s out must be {tensor.dtype} of shape {tensor.shape}")
            if req == "add" and type(target) is Placeholder:
                tensor = emit("_add", as_tensor(tensor.graph, target), tensor)
            assign(target, Placeholder(tensor))
    return [new if target is None else target for target, new in zip(given, results, strict=True)]


def _placeholders_in(value: Any) -> list[Placeholder]:
    if isinstance(value, list | tuple):
        return [found for item in value for found in _placeholders_in(item)]
    return [value] if type(value) is Placeholder else []


def intercept(call: Call, op: Op, values: Values) -> Any:
    """NotImplemented for a call that has no placeholder."""
    if not (found := _placeholders_in([*values.values()])):
        return NotImplemented
    if op.name == "array":  # the compiled binding has tried NumPy's first
        withdraw_refusal()
    graph, out = graph_of(found), values["out"]
    reqs, given = plain_reqs(op, out, values["req"]), outputs.items_of(out)
    for arg in op.args:
        if arg.input >= 0:
            refuse_gpu(f"{op.name}'s {arg.name}", values[arg.name])
        elif arg.kind is not Kind.OUT and arg.name != "like":
            for value in _placeholders_in(values.get(arg.name)):
                raise value._needs_value(f"{op.name}'s {arg.name}", "give it a constant")
    device = plain_values(op, {"device": values.get("device")}).get("device")
    if device not in (None, "cpu"):
        raise refusal(f"{op.name} asks for {device}, and a program runs on the CPU")
    values = values | {"out": None, "req": "write"} | ({"like": None} if "like" in values else {})
    if given and given[0] is not None:  # as in C, `out` supplies what is not given
        for name in {"dtype", "shape"} & values.keys():
            values[name] = getattr(given[0], name) if values[name] is None else values[name]
    if op.module == "np" and not op.splits:
        results = {"array": _array, "arange": _constant}.get(op.name, _fill)(
            call, op, values, graph
        )
    else:
        results = (_split if op.splits else _operator)(call, op, values, graph)
    if out is not None:
        results = _deliver(op, results, given, reqs)
    if op.splits:
        return results
    return results[0] if len(results) == 1 and not isinstance(out, tuple | list) else tuple(results)
