"""Functions that take an operator. Their machinery is imported at first use."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy

from pkg.ffi import binding_of

if TYPE_CHECKING:
    from pkg._transforms.back import Back
    from pkg._transforms.gradients import Forward

_forward_of: "dict[Callable[..., Any], Forward]" = {}


def infer(
    op: Callable[..., Any] | str, /, *args: Any, **kwargs: Any
) -> list[tuple[tuple[int, ...], numpy.dtype[Any]]]:
    """The `(shape, dtype)` of each output of `op(*args, **kwargs)`, with nothing run.

    An operator's name stands for the call `pkg.invoke(op, *args, **kwargs)`, with no `out`.
    """
    if isinstance(op, str):
        from pkg.ffi.invoke_text import infer_text

        return infer_text(op, args, kwargs)
    from pkg._transforms.inference import infer
    from pkg.ffi.call import Call
    from pkg.ffi.errors import call_as
    from pkg.ffi.slow_path import bind_arguments

    binding, entry = binding_of(op, "infer")
    values = bind_arguments(entry, args, kwargs)
    return call_as(entry.name, infer, Call(binding.function), entry, values)


def vjp(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "tuple[Any, Back]":
    """Run `op(*args, **kwargs)` in training mode, and return its result and `back`.

    `back(head, wrt=None, out=None, req="write")` returns `{argument name: gradient}`. `head` is
    shaped like the result, with None for zeros. `back` has its own copies of the arrays that it
    needs.
    """
    try:
        forward = _forward_of[op]
    except (KeyError, TypeError):
        from pkg._transforms.gradients import make_forward
        from pkg.ffi.call import Call

        binding, entry = binding_of(op, "vjp")
        forward = _forward_of[op] = make_forward(Call(binding.function), entry)
    return forward(args, kwargs)


def prepare(op: Callable[..., Any], /, **fixed: Any) -> Callable[..., Any]:
    """`op` with some arguments checked, and their arrays copied and packed, once.

    The result takes the remaining arrays by position or keyword, at any batch size and length, and
    any other remaining argument by keyword. Threads may share it, and it pickles.
    """
    from pkg._transforms.plans import make_plan

    return make_plan(*binding_of(op, "prepare"), fixed)
