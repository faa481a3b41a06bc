"""`npx.compile`. Its machinery is imported at first use."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pkg.ffi.binding import Binding

if TYPE_CHECKING:
    from pkg._program import Program


def compile(function: Callable[..., Any], /, *examples: Any, fuse: bool = True) -> "Program":
    """Record `function` as a `pkg.Program` for arguments with the examples' shapes and dtypes.

    The function uses NumPy and `npx`, and returns an array or a tuple of them. Other arrays that it
    reads are copied now. What a program cannot do, such as a branch on data, raises TypeError.
    With `fuse=False` each step runs as it was recorded.
    """
    return _compile(None, function, *examples, fuse=fuse)


def _compile(
    binding: Binding | None, function: Callable[..., Any], /, *examples: Any, fuse: bool = True
) -> "Program":
    from pkg._recording.compiler import compile_function

    return compile_function(function, examples, fuse, binding)


def _through(binding: Binding) -> Callable[..., "Program"]:
    """`compile` as another binding has it."""
    bound = functools.partial(_compile, binding)
    bound.__doc__ = compile.__doc__
    return bound
