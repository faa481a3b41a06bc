"""The values in a graph that is being recorded: NumPy arrays if known, and else placeholders."""

import math
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy

from pkg._recording.operands import axes_of

Tensor: TypeAlias = Any

MAX_CONSTANT_ELEMENTS = 2**24


class Origin(NamedTuple):
    """The node that made a placeholder."""

    result: Tensor  # held so that its id is not used again
    op_type: str
    inputs: Sequence[Tensor]
    attributes: dict[str, Any]


@dataclass
class Context:
    """What one recording remembers. Origins are by the id of their result."""

    max_elements: int
    origins: dict[int, Origin] = field(default_factory=dict)


context: ContextVar[Context] = ContextVar("context")


def is_known(*values: Tensor) -> bool:
    return all(isinstance(value, numpy.ndarray | numpy.generic | None) for value in values)


def is_float(x: Tensor) -> bool:
    return x.dtype.kind not in "biu"


def cast(x: Tensor, dtype: Any) -> Tensor:
    return x if x.dtype == dtype else x.astype(dtype)


def widened(x: Tensor) -> Tensor:
    """Half floats are computed in float32, and rounded once a node."""
    is_half = x is not None and is_float(x) and x.dtype.itemsize == 2
    return cast(x, numpy.float32) if is_half else x


def numbers(value: Tensor | Sequence[Any] | None) -> list[Any]:
    """An attribute or input as a flat list. For a placeholder this raises NeedsValue."""
    if value is None:
        return []
    array = numpy.asarray(value)
    if array.size > 2**16:
        raise ValueError(f"{array.size} values are too many for a list of sizes or axes")
    return list(array.ravel().tolist())


def number(value: Tensor | float) -> Any:
    if len(values := numbers(value)) != 1:
        raise ValueError(f"expected one number, got {len(values)}")
    return values[0]


def listed_axes(axes: Tensor | Sequence[int] | None, ndim: int) -> list[int]:
    return axes_of(numbers(axes), ndim)


def check_size(shape: Sequence[int], *operands: Tensor) -> None:
    """To be called before an array is made of `operands`. Of placeholders, none is made."""
    if min(shape, default=0) < 0:
        raise ValueError(f"shape {tuple(shape)} has a negative size")
    limit = context.get().max_elements
    # An empty axis does not count, since a reduction can take it away.
    if is_known(*operands) and math.prod(filter(None, shape)) > limit:
        raise ValueError(
            f"a constant of shape {tuple(shape)} is too large: the limit is {limit} elements"
        )


def origin(x: Tensor) -> Origin | None:
    return context.get().origins.get(id(x))


def remember(result: Tensor, op_type: str, inputs: Sequence[Tensor], **attributes: Any) -> None:
    """The first origin stays, so that nodes which change nothing do not hide it."""
    if not is_known(result):
        context.get().origins.setdefault(id(result), Origin(result, op_type, inputs, attributes))
