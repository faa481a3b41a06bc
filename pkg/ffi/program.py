"""Calling a program: the whole of it for cffi and ctypes, and the slow path of pybind11."""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterable
from types import CodeType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy

from pkg._arrays import outputs
from pkg._arrays.convert import as_input, as_writable, is_untyped
from pkg._arrays.device_array import DeviceArray
from pkg._library import check, declare
from pkg._library.program import Field, LoadedProgram
from pkg._library.table import Function
from pkg.ffi.binding import Binding
from pkg.ffi.packed import WORDS, Arrays, addresses_of, layouts_of, row_major_layout

_run_by_ctypes = declare("tw_packed_program_run", ctypes.c_int32, blocks=True)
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


class _SlowPath:
    """Takes any call. `run` is a binding's `tw_packed_program_run`, and C checks the arrays."""

    def __init__(self, program: LoadedProgram, run: Function) -> None:
        self.program, self.run = program, run
        self.head = WORDS[1](program.handle.value)
        self.returns_tuple = bool(program.number(Field.RETURNS_TUPLE))
        self._names = [spec.name for spec in program.inputs]

    def in_order(self, given: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        names, rest = self._names, self._names[len(given) :]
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

    def __call__(self, /, *inputs: Any, out: Any = None, **named: Any) -> Any:
        plain = [
            plain_input("program", spec.name, value, spec.dtype)
            for spec, value in zip(self.program.inputs, self.in_order(inputs, named), strict=True)
        ]
        specs = self.program.outputs
        given = [None] * len(specs) if out is None else outputs.items_of(out)
        results = outputs.completed("program", given, [(s.shape, s.dtype, "cpu") for s in specs])
        for spec, result in zip(specs, results, strict=True):
            subject = f"program: output {spec.name!r}"
            _refuse_gpu(subject, "out", as_writable(subject, result))

        def run_into(targets: Arrays) -> None:
            arrays = (*plain, *targets)
            check(self.run(self.head + layouts_of(arrays), addresses_of(arrays)))

        outputs.write("program", results, ["write"] * len(results), run_into)
        return tuple(results) if self.returns_tuple else results[0]


# As for operators, a flat function takes half the time of loops. Only numbers enter its text.
_HOT_PATH = """
def call(*inputs, out=None, **named):
    if named or len(inputs) != {input_count}:
        inputs = slow_path.in_order(inputs, named)
    {inputs} = inputs
    if not ({inputs_are_plain}):
        return slow_path(*inputs, out=out)
    if out is None:
        {results} = {new_results}
    elif {out_is_plain}:
        {results} = out
    else:
        return slow_path(*inputs, out=out)
    if status := run(layouts, pack({addresses})):
        check(status)
    return {results}
"""


@functools.lru_cache(64)
def _compile_hot_path(input_count: int, output_count: int, returns_tuple: bool) -> CodeType:
    """Array `a0` has `shape0` and `dtype0`. The outputs are numbered after the inputs."""
    ins, outs = range(input_count), range(input_count, input_count + output_count)

    def is_plain(array: str, i: int, flag: str) -> str:
        described = f"{array}.shape == shape{i} and {array}.dtype == dtype{i}"
        return f"type({array}) is ndarray and {described} and {array}.flags.{flag}"

    def listed(item: str, places: Iterable[int], is_tuple: bool = True) -> str:
        return f"({''.join(item.format(i=i) + ',' * is_tuple for i in places)})"

    out_checks = [f"type(out) is tuple and len(out) == {output_count}"] * returns_tuple
    for i in outs:
        out_checks.append(
            is_plain(f"out[{i - input_count}]" if returns_tuple else "out", i, "carray")
        )
    source = _HOT_PATH.format(
        input_count=input_count,
        inputs=listed("a{i}", ins),
        inputs_are_plain=" and ".join(is_plain(f"a{i}", i, "c_contiguous") for i in ins) or True,
        out_is_plain=" and ".join(out_checks),
        results=listed("a{i}", outs, returns_tuple),
        new_results=listed("empty(shape{i}, dtype{i})", outs, returns_tuple),
        addresses=", ".join(f"id(a{i})" for i in (*ins, *outs)),
    )
    return compile(source, f"<{__name__}>", "exec")


def _hot_path(slow: _SlowPath) -> Function:
    """What cffi and ctypes call: it takes row-major ndarrays of the right shapes and dtypes."""
    inputs, specs = slow.program.inputs, (*slow.program.inputs, *slow.program.outputs)
    names: dict[str, Any] = {
        "__name__": __name__,
        "slow_path": slow,
        "run": slow.run,
        "layouts": slow.head + b"".join(row_major_layout(s.shape, s.dtype) for s in specs),
        "pack": WORDS[len(specs)],
        "check": check,
        "ndarray": numpy.ndarray,
        "empty": numpy.empty,
    }
    for i, spec in enumerate(specs):
        names |= {f"shape{i}": spec.shape, f"dtype{i}": spec.dtype}
    exec(_compile_hot_path(len(inputs), len(specs) - len(inputs), slow.returns_tuple), names)
    function: Function = names.pop("call")  # or it and its globals would keep each other alive
    return function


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
    function: Function
    if binding.name == "pybind11":
        from pkg.ffi._pybind11 import inherit_vectorcall

        inherit_vectorcall(kind)
        address, function = program.handle.value or 0, _SlowPath(program, _run_by_ctypes)
    elif binding.name == "cffi":
        from pkg.ffi._cffi import lib

        address, function = 0, _hot_path(_SlowPath(program, lib.tw_packed_program_run))
    else:
        address, function = 0, _hot_path(_SlowPath(program, _run_by_ctypes))
    keywords = ("out", *(sys.intern(spec.name) for spec in program.inputs))
    call: _Call = ProgramCall.__new__(kind, address, keywords, function)
    return call
