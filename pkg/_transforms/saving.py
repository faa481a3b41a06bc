"""What a forward run keeps for its gradient, in `npx.vjp` and in `pkg.torch` alike."""

import functools
from typing import Any

import numpy

from pkg._library.dtypes import to_dtype
from pkg._library.table import OPS, Op


@functools.cache
def _inputs_with_data(op: Op) -> frozenset[str]:
    return frozenset(arg.name for arg in OPS[op.backward].inputs if not arg.shape_only)


def read_by_backward(op: Op, pool_type: Any) -> frozenset[str]:
    """The names of the forward arrays whose elements the gradient depends on."""
    # The table cannot say that of the pooling types only 'lp' reads the data and the result.
    if op.name == "pooling" and not (isinstance(pool_type, str) and pool_type == "lp"):
        return frozenset()
    return _inputs_with_data(op)


@functools.lru_cache(256)
def stand_in(shape: tuple[int, ...], dtype: numpy.dtype[Any] | str) -> Any:
    """For an array of which only the shape and the dtype are needed."""
    return numpy.broadcast_to(numpy.zeros((), to_dtype(dtype)), shape)
