"""Finds draws and clocks, of which two recordings can agree by chance."""

import gc
import itertools
import pickle
import random
import sys
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any

from pkg._library import stream
from pkg._recording.errors import is_users, refusal, users_line

_CLOCKS = {
    *(f"{name}{unit}" for name in ("time", "monotonic", "perf_counter") for unit in ("", "_ns")),
    *("process_time", "clock_gettime", "localtime", "gmtime", "now", "utcnow", "today"),
}
_DRAW = (
    "a random draw would be frozen into the program. Draw outside the function, "
    "and pass the result as an argument"
)


def _generators() -> list[Any]:
    """Every one in the process, of NumPy and of `random`. None stands for Twinops's own stream."""
    kinds: set[type] = {random.Random}
    if module := sys.modules.get("numpy.random.mtrand") and sys.modules["numpy.random"]:
        kinds |= {module.RandomState, module.MT19937, module.PCG64, module.PCG64DXSM}
        kinds |= {module.Philox, module.SFC64}
    # No bytecode may run while the list of objects lives, or a thread that is building a tuple fails.
    objects, same = itertools.tee(itertools.chain.from_iterable(map(gc.get_objects, [None])))
    return [None, *itertools.compress(objects, map(kinds.__contains__, map(type, same)))]


def _state(generator: Any) -> Any:
    return stream.reserve(0) if generator is None else pickle.dumps(generator)


def _line_that_draws(record: Callable[[], Any], generators: list[Any]) -> TracebackType | None:
    states = [*map(_state, generators)]
    lines: list[TracebackType | None] = [None]

    def on_line(frame: FrameType, event: str, arg: Any) -> Any:
        if not is_users(frame):
            return None
        if len(lines) == 1 and states != [*map(_state, generators)]:
            lines.append(lines[0])
        lines[0] = users_line(frame.f_back if event == "return" else frame)
        return on_line

    previous = sys.gettrace()
    sys.settrace(on_line)
    try:
        record()
    finally:
        sys.settrace(previous)
    return lines[1] if len(lines) > 1 else None


def _place(line: TracebackType | None) -> Any:
    return line and (line.tb_frame.f_code, line.tb_lineno)


def record_watched(record: Callable[[], Any], draws: bool) -> bool:
    """Refuses a draw or a clock, and returns whether the function read the system's entropy.

    The function has run before, so one that seeds a generator leaves it as it finds it. `draws`
    says that the program itself will draw from Twinops's stream.
    """
    reads_entropy = False

    def on_call(frame: FrameType, event: str, function: Any) -> None:
        nonlocal reads_entropy
        if event == "c_call":
            if (name := function.__name__) in _CLOCKS and is_users(frame):
                message = f"the clock {name}() would be frozen into the program: pass the time in"
                refusal(message, users_line(frame))  # `record` raises it
            reads_entropy |= name in ("urandom", "getrandom")
        elif draws and event == "call" and frame.f_globals.get("__name__") == "pkg.np._samplers":
            refusal("a program cannot seed its draws: use seed=", users_line(frame))

    generators = _generators()
    states = [*map(_state, generators)]
    if may_watch := sys.getprofile() is None:  # cProfile could not be put back
        sys.setprofile(on_call)
    try:
        record()
    finally:
        if may_watch:
            sys.setprofile(None)
    if moved := [each for each, old in zip(generators, states, strict=True) if _state(each) != old]:
        # Another thread's draws do not keep to one line.
        lines = [_line_that_draws(record, moved) for _ in range(3)]
        if lines[0] and len({*map(_place, lines)}) == 1:
            raise refusal(_DRAW, lines[0])
    return reads_entropy
