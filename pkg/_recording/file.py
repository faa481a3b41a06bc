"""Writes the file of docs/program-format.md."""

import itertools
import struct
import zlib
from collections import Counter
from collections.abc import Sequence

from pkg._library.dtypes import CODES
from pkg._recording.graph import Graph, Step, Tensor, ancestors

_MAGIC, _VERSION, _HEADER_BYTES, _ALIGNMENT, _ABSENT = b"\x89TWINOPS", 1, 44, 64, 0xFFFFFFFF


def _numbers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}I", *values)


def _text(text: bytes) -> bytes:
    return _numbers(len(text)) + text + b"\0"


def _name(name: str) -> bytes:
    if "\0" in name:
        raise ValueError(f"compile: a name must not contain a NUL character, got {name!r}")
    return _text(name.encode())


def _type(tensor: Tensor) -> bytes:
    ndim = len(tensor.shape)
    return struct.pack(f"<II{ndim}q", CODES[tensor.dtype], ndim, *tensor.shape)


def _merged_joins(steps: list[Step], outputs: Sequence[Tensor]) -> list[Step]:
    """A join of joins, as a loop leaves that grows or fills an array, becomes one join."""
    readers = Counter(itertools.chain(outputs, *(step.operands for step in steps)))
    merged, kept = set(), []
    for step in reversed(steps):
        if step.name != "_concatenate":
            kept.append(step)
        elif step.results[0] not in merged:
            pending, pieces = [*step.operands], []
            while pending:
                inner = (piece := pending.pop()) and piece.made_by(step.name)
                if inner and inner.words == step.words and readers[piece] == 1:
                    merged.add(piece)
                    pending += inner.operands
                else:
                    pieces.append(piece)
            kept.append(step._replace(operands=tuple(reversed(pieces))))
    return kept[::-1]


def needed_steps(graph: Graph, outputs: Sequence[Tensor]) -> list[Step]:
    needed = ancestors(outputs)
    return _merged_joins([s for s in graph.steps if not needed.isdisjoint(s.results)], outputs)


def write_file(
    graph: Graph, outputs: Sequence[Tensor], names: Sequence[str], is_tuple: bool
) -> bytes:
    """It leaves out the steps and constants that no output needs."""
    steps = needed_steps(graph, outputs)
    used = dict.fromkeys(itertools.chain(*(step.operands for step in steps), outputs))
    constants = [tensor for tensor in used if tensor and tensor.data is not None]
    tensors = itertools.chain(graph.inputs, constants, *(step.results for step in steps))
    numbers = {None: _ABSENT} | {tensor: number for number, tensor in enumerate(tensors)}

    parts = [_name(tensor.name or "") + _type(tensor) for tensor in graph.inputs]
    parts += map(_type, constants)
    for step in steps:
        parts += _text(step.name.encode()), _numbers(step.modes, len(step.words) // 2)
        parts += map(_text, step.words)
        operands = [numbers[tensor] for tensor in step.operands]
        parts.append(_numbers(len(operands), *operands, len(step.results)))
        parts += map(_type, step.results)
    for name, tensor in zip(names, outputs, strict=True):
        parts += _name(name), _numbers(numbers[tensor])

    parts = [b"".join(parts)]
    size = _HEADER_BYTES + len(parts[0])
    for tensor in constants:
        parts += (gap := bytes(-size % _ALIGNMENT)), (data := tensor.data or b"")
        size += len(gap) + len(data)
    counts = len(graph.inputs), len(constants), len(steps), len(outputs)
    parts.insert(0, struct.pack("<Q", size) + _numbers(is_tuple, *counts))
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([_MAGIC, _numbers(_VERSION, checksum), *parts])
