"""Refusals, which point at the user's line."""

import linecache
import sys
from contextvars import ContextVar
from types import FrameType, TracebackType

# Under `npx.compile`, every refusal so far, since the function or NumPy may swallow one.
REFUSALS: ContextVar[list[TypeError] | None] = ContextVar("twinops_refusals", default=None)

_LIBRARIES = frozenset({"pkg", "numpy", "scipy", *sys.stdlib_module_names})


class NeedsValue(TypeError):
    """The function asked for the elements of a placeholder."""

    inputs: tuple[str, ...] = ()  # the names of those that the placeholder depends on


def is_users(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES


def users_line(frame: FrameType | None = None) -> TracebackType | None:
    """The innermost line of the user's code, at `frame` or here. None outside `npx.compile`."""
    if REFUSALS.get() is None:
        return None
    frame = frame or sys._getframe(2)
    while frame and not is_users(frame):
        frame = frame.f_back
    return frame and TracebackType(None, frame, frame.f_lasti, frame.f_lineno)


def describe_line(line: TracebackType | None) -> str:
    """As in a traceback, to follow a message."""
    if line is None:
        return ""
    path = line.tb_frame.f_code.co_filename
    source = linecache.getline(path, line.tb_lineno, line.tb_frame.f_globals).strip()
    return f'\n  File "{path}", line {line.tb_lineno}\n    {source}'.rstrip()


def refusal(
    message: str, line: TracebackType | None = None, kind: type[TypeError] = TypeError
) -> TypeError:
    """The error for something that no program can do, at `line` or else at the one that runs."""
    error = kind(f"compile: {message}{describe_line(line or users_line())}").with_traceback(line)
    if (refusals := REFUSALS.get()) is not None:
        refusals.append(error)
    return error


def withdraw_refusal() -> None:
    """Forgets one that the running line has just caught."""
    if (refusals := REFUSALS.get()) and str(refusals[-1]).endswith(describe_line(users_line())):
        refusals.pop()
