"""`pkg.invoke`: the text interface with nothing in front of it."""

import functools
from typing import Any

import numpy

from pkg._arrays import outputs
from pkg._arrays.convert import as_array, as_input
from pkg._library.table import Op, find_op
from pkg.ffi.call import give_lists_a_dtype
from pkg.ffi.packed import CTYPES, Caller, join_words, make_splitter
from pkg.ffi.updates import run_updating


def _encode(value: Any) -> bytes:
    encoded = str(value).encode()
    if b"\0" in encoded:
        raise ValueError(f"invoke: text must not contain a NUL character, got {value!r}")
    return encoded


def _as_text(op: Op, keywords: dict[str, Any]) -> bytes:
    if "" in keywords:  # which would end the text
        raise TypeError(f"{op.name}: there is no text keyword ''")
    return join_words([_encode(word) for pair in keywords.items() for word in pair])


def _check_count(op: Op, inputs: tuple[Any, ...]) -> None:
    if (len(inputs) > len(op.inputs) and not op.is_variadic) or (op.splits and not inputs):
        raise TypeError(f"{op.name}: takes {len(op.inputs)} input arrays, got {len(inputs)}")


def _as_arrays(op: Op, inputs: tuple[Any, ...], text: bytes, out: Any) -> list[Any]:
    if op.is_variadic and len(inputs) > len(op.inputs):
        last = op.inputs[-1]
        more = [_as_arrays(op, (*inputs[: last.input], x), text, out) for x in inputs[last.input :]]
        return more[0][:-1] + [arrays[-1] for arrays in more]
    values, plain = {"out": out}, dict[str, Any]()
    for arg, value in zip(op.inputs, inputs, strict=False):
        values[arg.name], plain[arg.name] = value, None
        if value is not None:
            plain[arg.name] = as_input(op.name, arg.name, value, arg.keeps_doubles)
    if any(arg.name == "dtype" for arg in op.args):
        values["dtype"] = None
    plain = give_lists_a_dtype(
        op, values, plain, lambda some: Caller(CTYPES, op).infer(text, [*some.values()])
    )
    return [*plain.values()]


def infer_text(
    name: str, inputs: tuple[Any, ...], keywords: dict[str, Any]
) -> list[tuple[tuple[int, ...], numpy.dtype[Any]]]:
    """The shape and dtype of each result of `invoke_text`. It reads no element."""
    op = find_op(_encode(name))
    text = _as_text(op, keywords)
    _check_count(op, inputs)
    return [spec[:2] for spec in Caller(CTYPES, op).infer(text, _as_arrays(op, inputs, text, None))]


def invoke_text(name: str, inputs: tuple[Any, ...], out: Any, keywords: dict[str, Any]) -> Any:
    op = find_op(_encode(name))
    if not op.updated:
        return _invoke(op, inputs, out, keywords)
    _check_count(op, inputs)
    names = [arg.name for arg in op.inputs][: len(inputs)]
    values = keywords | dict(zip(names, inputs, strict=True))
    return run_updating(op, values, lambda v: _invoke(op, (*map(v.get, names),), out, keywords))


def _invoke(op: Op, inputs: tuple[Any, ...], out: Any, keywords: dict[str, Any]) -> Any:
    given = outputs.items_of(out)
    req = str(keywords.get("req", "write")).strip()
    lacks_outputs = any(item is None for item in given) and (out is None or not op.optional_outputs)
    if lacks_outputs:
        outputs.check_req(op.name, None, req)
    caller, text = Caller(CTYPES, op), _as_text(op, keywords)
    _check_count(op, inputs)
    if op.splits and out is None:
        return make_splitter(CTYPES, op)(text, as_array(inputs[0]))
    arrays = _as_arrays(op, inputs, text, out)
    if out is None:
        return caller.run(text, arrays)
    if lacks_outputs:
        specs = [(shape, dtype, device) for shape, dtype, _, device in caller.infer(text, arrays)]
        out = tuple(given := outputs.completed(op.name, given, specs))
    outputs.write(
        op.name, given, [req] * len(given), functools.partial(caller.run_into, text, arrays)
    )
    return out
