"""What a forward run keeps for its gradient, in `npx.vjp` and in `pkg.torch` alike."""

import functools
from typing import Any

import numpy

from pkg._library.dtypes import to_dtype
from pkg._library.table import OPS, Op, Values

_DATA, _OUTPUT = frozenset({"data"}), frozenset({"output"})


@functools.cache
def _inputs_with_data(op: Op) -> frozenset[str]:
    return frozenset(arg.name for arg in OPS[op.backward].inputs if not arg.shape_only)


def _is_among(value: Any, choices: tuple[str, ...]) -> bool:
    return isinstance(value, str) and value in choices


def read_by_backward(op: Op, options: Values) -> frozenset[str]:
    """The names of the forward arrays whose elements the gradient depends on."""
    # The table cannot say that it depends on an option.
    if op.name == "pooling" and not _is_among(options.get("pool_type"), ("lp",)):
        return frozenset()
    if op.name == "activation":
        return _OUTPUT if _is_among(options.get("act_type"), ("sigmoid", "tanh")) else _DATA
    return _inputs_with_data(op)


@functools.lru_cache(256)
def stand_in(shape: tuple[int, ...], dtype: numpy.dtype[Any] | str) -> Any:
    """For an array of which only the shape and the dtype are needed."""
    return numpy.broadcast_to(numpy.zeros((), to_dtype(dtype)), shape)
