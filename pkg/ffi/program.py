"""Calling a program: the whole of it for cffi and ctypes, and the slow path of pybind11."""

import contextlib
import ctypes
import operator
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy

from pkg._arrays import outputs
from pkg._arrays.convert import as_input, as_writable, is_untyped
from pkg._arrays.device_array import DeviceArray
from pkg._library import check, declare
from pkg._library.program import ArraySpec, Field, LoadedProgram
from pkg._library.table import Function
from pkg.ffi.binding import Binding
from pkg.ffi.packed import WORDS, Arrays, addresses_of, layouts_of, row_major_layout

_run_by_ctypes = declare("tw_packed_program_run", ctypes.c_int32, blocks=True)
_is_writable = operator.attrgetter("flags.writeable")
_Call = TypeVar("_Call", bound="_PythonCall")
_KIND_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "V": 2}  # bfloat16's kind is V


def _refuse_gpu(subject: str, name: str, array: Any) -> None:
    if type(array) is DeviceArray:
        raise ValueError(
            f"{subject}: {name} is on {array.device}, but programs run on the CPU: "
            "copy it with npx.asnumpy"
        )


def plain_input(subject: str, name: str, value: Any, dtype: numpy.dtype[Any]) -> Any:
    """An array that C can read. Python's numbers take the input's `dtype`, if they are its kind."""
    name = f"input {name!r}"
    array = as_input(subject, name, value, keeps_doubles=True)
    _refuse_gpu(subject, name, array)
    is_higher_kind = array.size and _KIND_RANKS[array.dtype.kind] > _KIND_RANKS[dtype.kind]
    if is_higher_kind or not is_untyped(value):
        return array
    converted = array.astype(dtype)
    if dtype.kind in "iu" and not numpy.array_equal(converted, array):
        raise OverflowError(f"{subject}: {name} holds an integer that does not fit {dtype}")
    return converted


def _are_row_major(arrays: Arrays, specs: Sequence[ArraySpec]) -> bool:
    """Whether they are ndarrays that are just as the specs say."""
    for array, (_, shape, dtype) in zip(arrays, specs):  # noqa: B905, since `strict` is slow
        if not (
            type(array) is numpy.ndarray
            and array.shape == shape
            and array.dtype == dtype
            and array.flags.c_contiguous
        ):
            return False
    return True


class PackedCall:
    """Calls a program through `run`, one binding's `tw_packed_program_run`. C checks the arrays."""

    def __init__(self, program: LoadedProgram, run: Function) -> None:
        self._program, self._run = program, run
        self._inputs, self._outputs = program.inputs, program.outputs
        self._returns_tuple = bool(program.number(Field.RETURNS_TUPLE))
        self._head = WORDS[1](program.handle.value)
        specs = (*program.inputs, *program.outputs)
        self._usual_call = self._head + b"".join(row_major_layout(*spec[1:]) for spec in specs)
        self._pack_addresses = WORDS[len(specs)]

    def call(self, /, *inputs: Any, out: Any = None, **named: Any) -> Any:
        if named or len(inputs) != len(self._inputs):
            inputs = self._in_order(inputs, named)
        if out is None:
            results = [numpy.empty(shape, dtype) for _, shape, dtype in self._outputs]
            is_usual = True
        else:
            results = self._completed(out)
            is_usual = _are_row_major(results, self._outputs) and all(map(_is_writable, results))
        if not (is_usual and _are_row_major(inputs, self._inputs)):
            self._convert_and_run(inputs, results)
        elif status := self._run(
            self._usual_call, self._pack_addresses(*map(id, inputs), *map(id, results))
        ):
            check(status)
        return tuple(results) if self._returns_tuple else results[0]

    def _in_order(self, given: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        names = [spec.name for spec in self._inputs]
        rest = names[len(given) :]
        if len(given) + len(named) == len(names) and named.keys() == set(rest):
            return (*given, *map(named.get, rest))
        if len(given) > len(names):
            problem = f"got {len(given)} inputs"
        elif extra := [name for name in named if name not in rest]:
            is_known = extra[0] in names
            problem = f"got input {extra[0]!r} twice" if is_known else f"has no input {extra[0]!r}"
        else:
            problem = f"input {next((n for n in rest if n not in named), rest[-1])!r} is missing"
        raise TypeError(f"program: {problem}; it takes {len(names)}: {names}")

    def _completed(self, out: Any) -> list[Any]:
        given = outputs.items_of(out)
        if len(given) == len(self._outputs) and id(None) not in map(id, given):
            return given
        specs = [(shape, dtype, "cpu") for _, shape, dtype in self._outputs]
        return outputs.completed("program", given, specs)

    def _convert_and_run(self, inputs: Arrays, results: list[Any]) -> None:
        plain = [
            plain_input("program", spec.name, value, spec.dtype)
            for spec, value in zip(self._inputs, inputs, strict=True)
        ]
        for spec, result in zip(self._outputs, results, strict=True):
            subject = f"program: output {spec.name!r}"
            _refuse_gpu(subject, "out", as_writable(subject, result))

        def run_into(targets: Arrays) -> None:
            arrays = (*plain, *targets)
            check(self._run(self._head + layouts_of(arrays), addresses_of(arrays)))

        outputs.write("program", results, ["write"] * len(results), run_into)


class _PythonCall:
    """Stands in for the compiled class of csrc/python/program.h where that is not installed."""

    __slots__ = ("_slow_path",)
    _slow_path: Function

    def __new__(cls, address: int, keywords: tuple[str, ...], slow_path: Function) -> Any:
        self = super().__new__(cls)
        self._slow_path = slow_path
        return self

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Runs it on inputs by position or by name, into `out` or into new arrays."""
        return self._slow_path(*inputs, **named)


ProgramCall = _PythonCall
if not TYPE_CHECKING:
    with contextlib.suppress(ImportError):
        from pkg.ffi._pybind11 import ProgramCall


def make_call(kind: type[_Call], program: LoadedProgram, binding: Binding) -> _Call:
    """An instance of that subclass of `ProgramCall`, which calls through this binding."""
    address, run = 0, _run_by_ctypes
    if binding.name == "pybind11":
        from pkg.ffi._pybind11 import inherit_vectorcall

        inherit_vectorcall(kind)
        address = program.handle.value or 0
    elif binding.name == "cffi":
        from pkg.ffi._cffi import lib

        run = lib.tw_packed_program_run
    keywords = ("out", *(sys.intern(spec.name) for spec in program.inputs))
    call: _Call = ProgramCall.__new__(kind, address, keywords, PackedCall(program, run).call)
    return call
