"""Output shapes and dtypes, without running."""

from collections.abc import Callable
from typing import Any

import numpy

from pkg.ffi import binding_of


def infer(
    op: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> list[tuple[tuple[int, ...], numpy.dtype[Any]]]:
    """The `(shape, dtype)` of each output of `op(*args, **kwargs)`. It raises what the call would."""
    from pkg.ffi.unusual import DryCall, bind_arguments

    binding, entry = binding_of(op, "infer")
    result = DryCall(binding).adapt(entry, bind_arguments(entry)(*args, **kwargs))
    arrays = result if isinstance(result, list | tuple) else [result]
    return [(tuple(array.shape), array.dtype) for array in arrays]
