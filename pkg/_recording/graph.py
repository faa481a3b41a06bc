"""What a recording holds: inputs, constants and steps. Its tensors never change."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from types import TracebackType
from typing import Any, NamedTuple

import numpy

from pkg._arrays.convert import native
from pkg._library import modes
from pkg._library.dtypes import FLOAT64, is_held
from pkg._library.table import OPS, Op
from pkg._recording.errors import refusal, users_line
from pkg.ffi.packed import CTYPES, Caller, join_words

Array = numpy.ndarray[Any, Any]
DType = numpy.dtype[Any]
Shape = tuple[int, ...]

_MAX_STEPS = 262144  # TW_MAX_PROGRAM_STEPS


class Tensor:
    """An input if it has a `name`, a constant if it has `data`, and else a result of `step`."""

    __slots__ = ("data", "dtype", "graph", "is_spliced", "name", "shape", "step")

    def __init__(self, graph: "Graph", shape: Shape, dtype: DType) -> None:
        self.graph, self.shape, self.dtype = graph, shape, dtype
        self.name: str | None = None
        self.data: bytes | None = None
        self.step: Step | None = None
        self.is_spliced = False  # a join that stands for a write into a slice

    def made_by(self, name: str) -> "Step | None":
        return self.step if self.step and self.step.name == name else None


class Step(NamedTuple):
    name: str
    modes: int  # as in the file
    words: tuple[bytes, ...]  # each keyword's key and value in turn
    operands: tuple[Tensor | None, ...]
    results: tuple[Tensor, ...]
    line: TracebackType | None


def stand_in(shape: Shape, dtype: DType) -> Array:
    """An array with no memory to speak of, for NumPy or C to check arguments on."""
    return numpy.ndarray(shape, dtype, bytes(dtype.itemsize), 0, (0,) * len(shape))


def held_dtype(dtype: DType) -> DType:
    if not is_held(dtype := native(dtype)):
        raise refusal(f"a program holds only bools, integers and floats, not {dtype}")
    return dtype


@functools.cache
def _caller(op: Op) -> Caller:
    return Caller(CTYPES, op)


@functools.lru_cache(maxsize=1024)
def _infer(
    op: Op, words: tuple[bytes, ...], types: tuple[tuple[Shape, DType] | None, ...], modes: int
) -> list[Any]:
    """`modes` is only part of the cache's key."""
    arrays = [each and stand_in(*each) for each in types]
    return _caller(op).infer(join_words([*words]), arrays)


class Graph:
    def __init__(self) -> None:
        self.inputs: list[Tensor] = []
        self.steps: list[Step] = []
        self.is_open = True
        self.constant_bytes = 0
        self.draws = False  # whether a step takes from the global random stream
        self.is_arbitrary = False  # whether the function may return uninitialised memory
        self._results: dict[Any, tuple[Tensor, ...]] = {}
        self._by_contents: dict[tuple[Shape, DType, bytes], Tensor] = {}
        self._by_address: dict[Any, Tensor] = {}

    def input(self, name: str, shape: Shape, dtype: DType) -> Tensor:
        self.inputs.append(tensor := Tensor(self, shape, held_dtype(dtype)))
        tensor.name = name
        return tensor

    def release(self) -> None:
        """Frees the constants and the user's frames now: cycles would keep them for long."""
        for tensor in itertools.chain(self.tensors(), self._by_contents.values()):
            tensor.step = tensor.data = None
        for held in (self.inputs, self.steps, self._results, self._by_contents, self._by_address):
            held.clear()

    def tensors(self) -> Iterator[Tensor]:
        """The inputs and the steps' results."""
        return itertools.chain(self.inputs, *(step.results for step in self.steps))

    def constant(self, array: Array) -> Tensor:
        """A copy of the elements as they are now. Equal constants are one tensor."""
        dtype = held_dtype(array.dtype)
        data = array.astype(dtype, copy=False).tobytes()
        # Comparing with what was at this address is many times as quick as hashing.
        place = len(data) > 4096 and (array.ctypes.data, array.strides, array.shape, dtype)
        if place and (tensor := self._by_address.get(place)) and tensor.data == data:
            return tensor
        if not (tensor := self._by_contents.get(key := (array.shape, dtype, data))):
            tensor = self._by_contents[key] = Tensor(self, array.shape, dtype)
            tensor.data = data
            self.constant_bytes += len(data)
        self._by_address[place] = tensor
        return tensor

    def add_step(
        self, op: Op, words: tuple[bytes, ...], operands: tuple[Tensor | None, ...]
    ) -> tuple[Tensor, ...]:
        """The results, which are an earlier step's if that was the same."""
        is_training = op.uses_training and modes.TRAINING.get()
        mode = is_training + 2 * (modes.DEFAULT_FLOAT.value == FLOAT64)
        if known := self._results.get(key := (op, mode, words, operands)):
            return known
        if len(self.steps) == _MAX_STEPS:
            raise refusal(f"a program has at most {_MAX_STEPS} steps")
        specs = _infer(op, words, tuple([t and (t.shape, t.dtype) for t in operands]), mode)
        if specs and (device := specs[0][3]) != "cpu":
            raise refusal(f"{op.name} asks for {device}, and a program runs on the CPU")
        results = tuple([Tensor(self, shape, dtype) for shape, dtype, _, _ in specs])
        self.steps.append(step := Step(op.name, mode, words, operands, results, users_line()))
        for result in results:
            result.step = step
        if any(draws for _, _, draws, _ in specs):
            self.draws |= b"seed" not in words[::2]
        else:
            self._results[key] = results
        return results


def emit(name: str, *operands: Tensor, **keywords: Any) -> Tensor:
    """The one result of an operator. The keywords are plain."""
    words = tuple([str(word).encode() for pair in keywords.items() for word in pair])
    return operands[0].graph.add_step(OPS[name], words, operands)[0]


def ancestors(tensors: Iterable[Tensor]) -> set[Tensor | None]:
    """These tensors and all that they are computed from."""
    found: set[Tensor | None] = set(pending := list[Tensor | None](tensors))
    while pending:
        if (tensor := pending.pop()) and tensor.step:
            pending += (new := set(tensor.step.operands) - found)
            found |= new
    return found
