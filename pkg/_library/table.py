"""The C library's operator table. Numbers here are those of `twinops.h`."""

import ctypes
import enum
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from pkg._library import check, declare

_op_count = declare("tw_op_count", ctypes.c_int64)
_op_at = declare("tw_op_at", ctypes.c_void_p, ctypes.c_int64)
_op_find = declare("tw_op_find", ctypes.c_void_p, ctypes.c_char_p)
_op_text = declare("tw_op_text", ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int32)
_op_number = declare("tw_op_number", ctypes.c_int64, ctypes.c_void_p, ctypes.c_int32)
_ARG_FIELD = (ctypes.c_void_p, ctypes.c_int64, ctypes.c_int32)
_arg_text = declare("tw_arg_text", ctypes.c_char_p, *_ARG_FIELD)
_arg_number = declare("tw_arg_number", ctypes.c_int64, *_ARG_FIELD)
_error_kind = declare("tw_error_kind", ctypes.c_int32)

OP_NAME, OP_MODULE, OP_HELP, OP_PARAMS_TYPE, OP_OUTPUTS, OP_ALIASES = range(6)
OP_BACKWARD, OP_RECORDING = 6, 7
OP_ARG_COUNT, OP_INPUT_COUNT, OP_PARAMS_SIZE, OP_FLAGS = range(4)
OP_SPLITS, OP_USES_TRAINING, OP_OPTIONAL_OUTPUTS, OP_RESHAPES = 1, 2, 4, 16
ARG_NAME, ARG_HELP, ARG_DEFAULT, ARG_CHOICES, ARG_FIELD = 0, 1, 2, 3, 5
ARG_KIND, ARG_FLAGS, ARG_OFFSET, ARG_INPUT = range(4)
ARG_REQUIRED, ARG_OPTIONAL, ARG_KEYWORD_ONLY, ARG_IN_CONTEXT = 1, 2, 4, 8
ARG_SHAPE_ONLY, ARG_KEEP_DOUBLES = 32, 128
ARG_VARIADIC, ARG_UPDATED = 256, 512

Function = Callable[..., Any]
Values = dict[str, Any]  # arguments by name


class Kind(enum.IntEnum):
    TENSOR = 0
    INT = 1
    FLOAT = 2
    BOOL = 3
    ENUM = 4
    SCALAR = 5
    INTS = 6
    DTYPE = 7
    DEVICE = 8
    OUT = 9
    HOST = 10


class Arg(NamedTuple):
    place: int  # in the operator's table
    name: str
    help: str
    kind: Kind
    default: Any
    choices: tuple[str, ...]
    field: str
    offset: int
    input: int  # its place among the C inputs, or -1
    required: bool
    optional: bool  # may be None
    keyword_only: bool
    in_context: bool
    shape_only: bool
    keeps_doubles: bool

    @property
    def has_field(self) -> bool:
        return self.offset >= 0


_CONSTANTS = {"": None, "None": None, "True": True, "False": False}


def _python_value(text: str) -> Any:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if text[0].isalpha():
        return sys.intern(text)
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _read_arg(op: int, place: int, after_star: bool) -> Arg:
    def text(field: int) -> str:
        return str(_arg_text(op, place, field), "utf-8")

    flags = _arg_number(op, place, ARG_FLAGS)
    return Arg(
        place=place,
        name=sys.intern(text(ARG_NAME)),
        help=text(ARG_HELP),
        kind=Kind(_arg_number(op, place, ARG_KIND)),
        default=_python_value(text(ARG_DEFAULT)),
        choices=tuple(map(sys.intern, text(ARG_CHOICES).split())),
        field=text(ARG_FIELD),
        offset=_arg_number(op, place, ARG_OFFSET),
        input=_arg_number(op, place, ARG_INPUT),
        required=bool(flags & ARG_REQUIRED),
        optional=flags & (ARG_OPTIONAL | ARG_REQUIRED) == ARG_OPTIONAL,
        keyword_only=after_star or bool(flags & ARG_KEYWORD_ONLY),
        in_context=bool(flags & ARG_IN_CONTEXT),
        shape_only=bool(flags & ARG_SHAPE_ONLY),
        keeps_doubles=bool(flags & ARG_KEEP_DOUBLES),
    )


def _text(field: int) -> "functools.cached_property[str]":
    return functools.cached_property(lambda op: _op_text(op.address, field).decode())


def _words(field: int) -> "functools.cached_property[tuple[str, ...]]":
    return functools.cached_property(lambda op: tuple(_op_text(op.address, field).decode().split()))


def _flag(bit: int) -> "functools.cached_property[bool]":
    return functools.cached_property(lambda op: bool(_op_number(op.address, OP_FLAGS) & bit))


class Op:
    """An operator. Its fields are read at first use, so that `import pkg` need not."""

    help, params_type = _text(OP_HELP), _text(OP_PARAMS_TYPE)
    outputs, aliases = _words(OP_OUTPUTS), _words(OP_ALIASES)
    backward, recording = _text(OP_BACKWARD), _text(OP_RECORDING)
    splits, uses_training = _flag(OP_SPLITS), _flag(OP_USES_TRAINING)
    optional_outputs, reshapes = _flag(OP_OPTIONAL_OUTPUTS), _flag(OP_RESHAPES)
    is_plan = False  # a plan's `args` are those that remain, and C takes no parameters for it

    def __init__(self, address: int) -> None:
        self.address = address
        self.name: str = _op_text(address, OP_NAME).decode()
        self.module: str = _op_text(address, OP_MODULE).decode()

    def replace(self, **fields: Any) -> "Op":
        changed = Op(self.address)
        vars(changed).update(vars(self), **fields)
        for name in ("inputs", "updated"):  # they follow from `args`
            vars(changed).pop(name, None)
        return changed

    @functools.cached_property
    def args(self) -> tuple[Arg, ...]:
        args: list[Arg] = []
        for place in range(_op_number(self.address, OP_ARG_COUNT)):
            args.append(_read_arg(self.address, place, bool(args) and args[-1].keyword_only))
        return tuple(args)

    @functools.cached_property
    def inputs(self) -> list[Arg]:
        return [arg for arg in self.args if arg.input >= 0]

    @functools.cached_property
    def has_host_args(self) -> bool:
        return any(arg.kind is Kind.HOST for arg in self.args)

    @functools.cached_property
    def updated(self) -> tuple[str, ...]:
        """The names of the inputs that it may write to, which it does only in training mode."""
        flags = {arg.name: _arg_number(self.address, arg.place, ARG_FLAGS) for arg in self.inputs}
        return tuple(name for name, bits in flags.items() if bits & ARG_UPDATED)

    @functools.cached_property
    def is_variadic(self) -> bool:
        """Whether its last input stands for any number of arrays, which only `invoke` passes."""
        flags = (_arg_number(self.address, arg.place, ARG_FLAGS) for arg in self.inputs)
        return any(bits & ARG_VARIADIC for bits in flags)

    @property
    def input_count(self) -> int:
        return int(_op_number(self.address, OP_INPUT_COUNT))

    @property
    def params_size(self) -> int:
        return int(_op_number(self.address, OP_PARAMS_SIZE))

    def signature(self) -> str:
        """What goes between the parentheses of its `def`."""
        parts = [arg.name if arg.required else f"{arg.name}={arg.default!r}" for arg in self.args]
        positional = sum(not arg.keyword_only for arg in self.args)
        if positional < len(parts):
            parts.insert(positional, "*")
        return ", ".join(parts)


OPS = {op.name: op for op in map(Op, map(_op_at, range(_op_count())))}


def find_op(name: bytes) -> Op:
    """By its name or one of MXNet's."""
    address = _op_find(name)
    if not address:
        check(_error_kind())
    return OPS[_op_text(address, OP_NAME).decode()]
