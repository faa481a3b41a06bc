"""A program that the C library has loaded, and what C says of it."""

import ctypes
import enum
import itertools
import math
import os
import struct
import weakref
from ctypes import c_char_p, c_int32, c_int64, c_void_p
from typing import Any, NamedTuple

import numpy

from pkg._library import check, declare
from pkg._library.dtypes import DTYPES
from pkg._library.tensor import Tensor

_load = declare("tw_program_load", c_int32, c_char_p, c_char_p, c_void_p, blocks=True)
_load_memory = declare(
    "tw_program_load_memory", c_int32, c_char_p, c_int64, c_char_p, c_void_p, blocks=True
)
_free = declare("tw_program_free", None, c_void_p)
_number = declare("tw_program_number", c_int64, c_void_p, c_int32)
_write = declare("tw_program_write", c_int32, c_void_p, c_void_p, c_int64, blocks=True)
_step_text = declare("tw_program_step_text", c_char_p, c_void_p, c_int64)
_DESCRIBERS = {
    side: (
        declare(f"tw_program_{side}_name", c_char_p, c_void_p, c_int64),
        declare(f"tw_program_{side}", Tensor, c_void_p, c_int64),
    )
    for side in ("input", "output")
}

_OPTIONS = struct.Struct("=Iii4x")  # a tw_program_options
_serial_numbers = itertools.count(1)
_live: dict[int, "weakref.ref[LoadedProgram]"] = {}  # by serial number


class Field(enum.IntEnum):
    """Of `tw_program_number`."""

    INPUT_COUNT = 0
    OUTPUT_COUNT = 1
    STEP_COUNT = 2
    RETURNS_TUPLE = 3
    WORKSPACE_BYTES = 4
    CONSTANT_BYTES = 5
    FILE_BYTES = 6


class ArraySpec(NamedTuple):
    """One input or output of a program."""

    name: str
    shape: tuple[int, ...]
    dtype: numpy.dtype[Any]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __str__(self) -> str:
        name = self.name if self.name.isprintable() else repr(self.name)
        return f"{name}: {self.dtype} {self.shape}"


class LoadedProgram:
    """Owns a tw_program. `source` is a file's bytes, or its path as a str."""

    def __init__(self, source: bytes | str, fuse: bool = True, threads: int = 0) -> None:
        self.handle, self.serial_number = c_void_p(), next(_serial_numbers)
        options = _OPTIONS.pack(_OPTIONS.size, bool(fuse), threads)
        if isinstance(source, str):
            check(_load(os.fsencode(source), options, ctypes.byref(self.handle)))
        else:
            check(_load_memory(source, len(source), options, ctypes.byref(self.handle)))
        self.inputs = self._describe("input", Field.INPUT_COUNT)
        self.outputs = self._describe("output", Field.OUTPUT_COUNT)
        _live[self.serial_number] = weakref.ref(self)

    def __del__(self, free: Any = _free, live: dict[int, Any] = _live) -> None:
        live.pop(self.serial_number, None)
        free(self.handle)

    def _describe(self, side: str, count: Field) -> tuple[ArraySpec, ...]:
        name_of, tensor_of = _DESCRIBERS[side]
        specs = []
        for index in range(self.number(count)):
            tensor = tensor_of(self.handle, index)
            shape = tuple((c_int64 * tensor.ndim).from_address(tensor.shape or 0))
            name = name_of(self.handle, index).decode(errors="replace")
            specs.append(ArraySpec(name, shape, DTYPES[tensor.dtype]))
        return tuple(specs)

    def number(self, field: Field) -> int:
        return int(_number(self.handle, field))

    def steps(self) -> list[str]:
        """A line on each."""
        places = range(self.number(Field.STEP_COUNT))
        return [_step_text(self.handle, place).decode(errors="replace") for place in places]

    def file(self) -> bytes:
        buffer = numpy.empty(self.number(Field.FILE_BYTES), numpy.uint8)
        check(_write(self.handle, buffer.ctypes.data, buffer.size))
        return buffer.tobytes()


def live_programs() -> list[LoadedProgram]:
    """Oldest first."""
    return [program for reference in _live.copy().values() if (program := reference())]
