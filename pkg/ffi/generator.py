"""Writes the functions of the cffi and ctypes bindings: one flat body for each operator.

A body tests that each argument is plain, encodes the keywords as text or as a struct, and crosses.
A value that is not plain sends the call to the slow path. `source_of` shows one.
"""

import ctypes
import struct
from typing import Any, NamedTuple

import numpy

from pkg._arrays.convert import is_array
from pkg._arrays.device_array import DeviceArray
from pkg._library import check, declare
from pkg._library.dtypes import CODES, DEVICES, NAMES
from pkg._library.modes import DEFAULT_FLOAT, TRAINING
from pkg._library.table import Arg, Function, Kind, Op
from pkg.ffi import codegen, errors, packed
from pkg.ffi.values import INT_LIMIT

_init_params = declare("tw_params_init", None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t)


def _is_out(value: Any, may_be_none: bool) -> bool:
    for item in value if type(value) is tuple else (value,):
        if item is None:
            if not may_be_none:
                return False
        elif not ((is_array(item) or type(item) is DeviceArray) and item.flags.writeable):
            return False
    return True


class _NotPlain(Exception):
    pass


# What a body may name, with an underscore in front.
_NAMES = {
    "check": check,
    "with_cause": errors.with_cause,
    "is_array": is_array,
    "is_out": _is_out,
    "NotPlain": _NotPlain,
    "ndarray": numpy.ndarray,
    "dtype": numpy.dtype,
    "DeviceArray": DeviceArray,
    "CODES": CODES,
    "DEVICES": DEVICES,
    "NAMES": NAMES,
    "DEFAULT_FLOAT": DEFAULT_FLOAT,
    "TRAINING": TRAINING,
    **vars(packed),
}


class _Field(NamedTuple):
    """A kind of parameter. In the expressions, {0} is its value and {1} its choices."""

    format: str  # in the struct
    none: str  # the struct's values for None
    forms: dict[str, str]  # from a test for a plain value to the struct's values
    text: str = "{0}"


# Python compares ints of one digit several times as fast as others.
_INT = f"type({{0}}) is int and (0 <= {{0}} < {2**30 - 1} or {-INT_LIMIT} < {{0}} < {INT_LIMIT})"
_DTYPE = "(type({0}) is str or type({0}) is type or isinstance({0}, _dtype)) and {0} in _CODES"
_LIST = "type({0}) is tuple or type({0}) is list"  # whose `_items` _encode tests
_SCALAR_FORMS = {
    "type({0}) is float": "_pack_float({0})",
    f"{_INT} or type({{0}}) is int and {{0}} == {-INT_LIMIT}": "_pack_int({0})",
    "type({0}) is bool": "_pack_bool({0})",
    f"type({{0}}) is int and 0 < {{0}} < {2 * INT_LIMIT}": "_pack_uint({0})",
}
_FIELDS = {
    Kind.INT: _Field("q", str(-INT_LIMIT), {_INT: "{0}"}),
    Kind.FLOAT: _Field("d", "0", {f"type({{0}}) is float or {_INT}": "{0}"}),
    Kind.BOOL: _Field("i", "-1", {"type({0}) is bool": "{0}"}),
    Kind.ENUM: _Field("i", "-1", {"type({0}) is str and {0} in {1}": "{1}.index({0})"}),
    Kind.DTYPE: _Field("I", "0", {_DTYPE: "_CODES[{0}]"}, "_NAMES[_CODES[{0}]].decode()"),
    Kind.DEVICE: _Field("ii", "0, 0", {"type({0}) is str and {0} in _DEVICES": "_DEVICES[{0}]"}),
    Kind.INTS: _Field("q8xq", "-1, 0", {_INT: "-2, {0}", _LIST: "len(_items), 0"}),
    Kind.SCALAR: _Field("16s", "_NO_SCALAR", _SCALAR_FORMS),
}


def _forms(arg: Arg) -> dict[str, str]:
    forms = _FIELDS[arg.kind].forms.items()
    return {
        test.format(arg.name, arg.choices): v.format(arg.name, arg.choices) for test, v in forms
    }


def _is_plain(op: Op, arg: Arg) -> str:
    """An expression. csrc/python accepts all of these values, and more."""
    name = arg.name
    tests = [] if arg.required else [f"{name} is _default_{name}"]
    if arg.optional and arg.default is not None:
        tests.append(f"{name} is None")
    if name == "req":
        tests.append("type(req) is str and (req == 'write' or out is not None and req in _REQS)")
    elif arg.kind in _FIELDS:
        tests += _forms(arg)
    elif arg.kind is Kind.OUT:
        tests.append(f"_is_out(out, {op.optional_outputs})")
    if arg.input >= 0:
        # With order="K" the result has the first input's layout, and C makes only row-major ones.
        sets_layout = not arg.place and any(other.default == "K" for other in op.args)
        tests.append(f"_is_array({name})" + f" and {name}.flags.c_contiguous" * sets_layout)
        tests.append(f"type({name}) is _DeviceArray")
    return f"({' or '.join(tests)})"


def accepts(op: Op, arg: Arg, value: Any) -> bool:
    """Whether one value is plain."""
    if arg.kind is Kind.INTS and type(value) in (tuple, list):
        return all(type(item) is int and abs(item) < INT_LIMIT for item in value)
    names = {arg.name: value, f"_default_{arg.name}": arg.default, "out": None}
    return bool(eval(_is_plain(op, arg), {**_globals(), **names}))


def _globals() -> dict[str, Any]:
    return {f"_{name}": value for name, value in _NAMES.items() if name[0] != "_"}


def _require(tests: list[str]) -> str:
    return f"if not ({' and '.join(tests)}): raise _NotPlain" if tests else "pass"


# ---- Keywords


def _encode(arg: Arg, if_default: str, if_none: str, if_plain: dict[str, str]) -> list[str]:
    """The statement for each form that a parameter may have. An array leaves it at its default."""
    name = arg.name
    cases = {} if arg.required else {f"{name} is _default_{name}": if_default}
    cases |= if_plain
    if arg.optional and arg.default is not None:
        cases[f"{name} is None"] = if_none
    if arg.input >= 0:
        cases[f"type({name}) in _ARRAY_TYPES"] = if_default
    lines: list[str] = []
    for test, statement in cases.items():
        lines.append(f"{'elif' if lines else 'if'} {test}:")
        if test == _LIST.format(name):
            # A list is read once, since another thread may change it.
            lines.append(f"    for _item in (_items := tuple({name})):")
            lines.append(f"        {_require([_INT.format('_item')])}")
        lines.append(f"    {statement}")
    return [*lines, "else: raise _NotPlain"]


def _as_text(parameters: list[Arg]) -> list[str]:
    def send(arg: Arg, expression: str, around: str = "{}") -> str:
        value = around.format("{" + expression + "}")
        return f'_text += f"{arg.name}\\x00{value}\\x00"'

    lines = ["_text = ''"]
    for arg in parameters:
        name = arg.name
        forms = dict.fromkeys(_forms(arg), send(arg, _FIELDS[arg.kind].text.format(name)))
        if arg.kind is Kind.INTS:  # half the time of str()
            forms[_LIST.format(name)] = send(arg, "'%d,' * len(_items) % _items", "[{}]")
        lines += _encode(arg, "pass", send(arg, "None"), forms)
    return [*lines, "_keywords = _text.encode()"]


def _as_struct(op: Op, parameters: list[Arg], names: dict[str, Any]) -> list[str]:
    defaults = ctypes.create_string_buffer(op.params_size)
    _init_params(op.address, defaults, op.params_size)
    has_lists = any(arg.kind is Kind.INTS for arg in parameters)
    lines, values = ["_lists = b''"] * has_lists, {}
    for arg in parameters:
        field = _FIELDS[arg.kind]
        default = struct.unpack_from(f"={field.format}", defaults, arg.offset)
        targets = values[arg] = ", ".join(f"_{arg.name}_{i}" for i in range(len(default)))
        forms = {test: f"{targets} = {value}" for test, value in _forms(arg).items()}
        if arg.kind is Kind.INTS:
            forms[_LIST.format(arg.name)] += f"; _lists += _WORDS[_{arg.name}_0](*_items)"
        if_default = f"{targets} = {', '.join(map(repr, default))}"
        lines += _encode(arg, if_default, f"{targets} = {field.none}", forms)

    # What lies between the parameters keeps its default: the size, and fields of other operators.
    layout, operands = "=", []
    fields = sorted((arg.offset, _FIELDS[arg.kind].format, values[arg]) for arg in parameters)
    for offset, format_, targets in [*fields, (op.params_size, "", "")]:
        gap = defaults.raw[struct.calcsize(layout) : offset]
        layout += f"{len(gap)}{'s' if any(gap) else 'x'}{format_}"
        operands += [repr(gap)] * any(gap) + [targets] * bool(targets)
    names["_pack_struct"] = struct.Struct(layout).pack
    return [*lines, f"_keywords = _pack_struct({', '.join(operands)})" + " + _lists" * has_lists]


# ---- Arrays


def _inputs(op: Op) -> str:
    """The tuple of input arrays, with None for one that is absent."""
    items = ["None"] * op.input_count
    for arg in op.inputs:
        may_be_number = f" if type({arg.name}) in _ARRAY_TYPES else None"
        items[arg.input] = arg.name + ("" if arg.kind is Kind.TENSOR else may_be_number)
    return f"({''.join(f'{item}, ' for item in items)})"


def _remembered_call(op: Op, has_stream: bool) -> list[str]:
    """Sets `_key` to all that decides the new results of NumPy arrays, and runs a known call."""
    on_host = ["out is None"] * any(arg.kind is Kind.OUT for arg in op.args)
    key = ["_keywords", "_DEFAULT_FLOAT.value", *["_TRAINING.get()"] * op.uses_training]
    addresses = ["0"] * op.input_count
    for arg in op.inputs:
        name, is_ndarray = arg.name, f"type({arg.name}) is _ndarray"
        layout = f"{name}.shape, {name}.strides, {name}.dtype"
        if arg.kind is not Kind.TENSOR:
            on_host.append(f"type({name}) is not _DeviceArray")
        else:
            on_host.append(is_ndarray if arg.required else f"({name} is None or {is_ndarray})")
        is_always_there = arg.kind is Kind.TENSOR and arg.required
        key.append(layout if is_always_there else f"{is_ndarray} and ({layout})")
        addresses[arg.input] = f"id({name})"
    inputs = "".join(f"{address}, " for address in addresses)
    return [
        "_key = None",
        f"if {' and '.join(on_host) or True}:",
        f"    if _known := _remembered(_key := ({', '.join(key)})):",
        "        _call, _make, _finish = _known",
        *[f"        if _stream is not _NO_STREAM: _call = _stream + _call[{packed.STREAM.size}:]"]
        * has_stream,
        "        _result = _make()",
        f"        if _finish: return _finish(_call, _keywords, _pack_inputs({inputs}), _result)",
        f"        if _status := _run(_call, _keywords, _pack_addresses({inputs}id(_result))):",
        "            _check(_status)",
        "        return _result",
    ]


def _call(op: Op, infers: bool) -> list[str]:
    names = {arg.name for arg in op.args}
    lines, stream = [], "_NO_STREAM"
    if "seed" in names:
        stream = "_stream"
        seed = next(arg for arg in op.args if arg.name == "seed")
        forms = {test: f"_stream = _STREAM.pack({v}, offset)" for test, v in _forms(seed).items()}
        unseeded = "_stream = _STREAM.pack(_NO_SCALAR, offset) if offset else _NO_STREAM"
        lines += _encode(seed, unseeded, unseeded, forms)
    if op.splits:
        whole = op.inputs[0].name
        lines += [
            f"if out is None and type({whole}) in _ARRAY_TYPES: return _split(_keywords, {whole})"
        ]
    elif not infers and not op.reshapes:
        lines += _remembered_call(op, "seed" in names)
    arrays = [_is_plain(op, arg) for arg in op.args if arg.input >= 0 or arg.kind is Kind.OUT]
    lines.append(_require(arrays))
    operands = f"_keywords, {_inputs(op)}"
    if infers:
        return [*lines, f"return _caller.infer({operands}, {stream})"]
    if "out" in names:
        lines.append(f"if out is not None: return _caller.run_into({operands}, out, req, {stream})")
    if op.reshapes:
        return [*lines, f"return {op.inputs[0].name}.reshape(_caller.infer({operands})[0][0])"]
    return lines if op.splits else [*lines, f"return _caller.run({operands}, {stream}, _key)"]


def source_of(op: Op, is_text: bool, infers: bool, names: dict[str, Any]) -> list[str]:
    """The body's lines. It adds to `names` what they need."""
    parameters = [arg for arg in op.args if arg.has_field and not arg.in_context]
    others = [_is_plain(op, arg) for arg in op.args if arg.in_context or arg.kind is Kind.HOST]
    for name in () if infers else op.updated:
        is_writable = f"type({name}) in _ARRAY_TYPES and {name}.flags.writeable"
        others.append(f"(not _TRAINING.get() or {name} is None or {is_writable})")
    if op.is_plan:
        keywords = ["_keywords = b''"]
    else:
        keywords = _as_text(parameters) if is_text else _as_struct(op, parameters, names)
    return [
        "try:",
        *(f"    {line}" for line in [_require(others), *keywords, *_call(op, infers)]),
        "except _NotPlain:",
        "    pass",
        "except MemoryError as _error:",
        f"    raise _with_cause({op.name!r}, _error) from None",
        f"return _slow_path({', '.join(f'{arg.name}={arg.name}' for arg in op.args)})",
    ]


def make_function(
    convention: packed.Convention, op: Op, module: str, slow_path: Function, infers: bool
) -> Function:
    caller = packed.Caller(convention, op)
    names = _globals() | {
        "_slow_path": slow_path,
        "_caller": caller,
        "_remembered": caller.remembered.get,
        "_split": op.splits and packed.make_splitter(convention, op),
        "_run": convention.run,
        "_pack_inputs": packed.WORDS[op.input_count],
        "_pack_addresses": packed.WORDS[op.input_count + 1],
    }
    return codegen.define(op, module, source_of(op, convention.is_text, infers, names), names)
