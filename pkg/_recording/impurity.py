"""Finds draws and clocks, of which two recordings can agree by chance."""

import gc
import itertools
import pickle
import random
import sys
import threading
import time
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
    # No other thread may run while this list lives, since it has their unfinished tuples.
    objects, same = itertools.tee(itertools.chain.from_iterable(map(gc.get_objects, [None])))
    return [None, *itertools.compress(objects, map(kinds.__contains__, map(type, same)))]


def _state(generator: Any) -> Any:
    return stream.reserve(0) if generator is None else pickle.dumps(generator)


def _is_seeding(frame: FrameType) -> bool:
    module, name = frame.f_globals.get("__name__"), frame.f_code.co_name
    return name in ("seed", "set_state") and module == "pkg.np._samplers"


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


def _moved_by(action: Callable[[], Any], generators: list[Any]) -> list[Any]:
    states = [*map(_state, generators)]
    action()
    return [each for each, old in zip(generators, states, strict=True) if _state(each) != old]


def record_watched(record: Callable[[], Any], draws: bool) -> bool:
    """Refuses a draw or a clock. Returns whether there is a sign of one that it cannot pin down.

    The function has run before, so one that seeds a generator leaves it as it finds it. `draws`
    says that the program itself will draw from Twinops's stream.
    """
    reads_entropy = False  # as NumPy does even for a RandomState that is given a seed

    def on_call(frame: FrameType, event: str, function: Any) -> None:
        nonlocal reads_entropy
        if event == "c_call":
            if (name := function.__name__) in _CLOCKS and is_users(frame):
                message = f"the clock {name}() would be frozen into the program: pass the time in"
                refusal(message, users_line(frame))  # `record` raises it
            reads_entropy |= name in ("urandom", "getrandom")
        elif draws and event == "call" and _is_seeding(frame):
            refusal("a program cannot seed its draws: use seed=", users_line(frame))

    def watched() -> None:
        if may_watch := sys.getprofile() is None:  # cProfile could not be put back
            sys.setprofile(on_call)
        try:
            record()
        finally:
            if may_watch:
                sys.setprofile(None)

    generators, start = _generators(), time.monotonic()
    if not (moved := _moved_by(watched, generators)):
        return reads_entropy
    # What also moves while the function rests is another thread's doing.
    rest = 2 * (time.monotonic() - start) + 0.02 if threading.active_count() > 1 else 0
    restless = _moved_by(lambda: time.sleep(rest), moved)
    ours = [each for each in moved if each not in restless]
    if ours and all(lines := [_line_that_draws(record, ours) for _ in range(3)]):
        raise refusal(_DRAW, lines[0])
    return True
