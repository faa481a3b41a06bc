"""Finds draws and clocks, of which two recordings can agree by chance."""

import contextlib
import gc
import pickle
import random
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType, ModuleType, TracebackType
from typing import Any

from pkg._library import stream
from pkg._recording.errors import is_users, refusal, users_line
from pkg._recording.placeholder import Placeholder

_CLOCKS = {
    *(f"{name}{unit}" for name in ("time", "monotonic", "perf_counter") for unit in ("", "_ns")),
    *("process_time", "clock_gettime", "localtime", "gmtime", "now", "utcnow", "today"),
}
_MOST_OBJECTS, _MOST_REFERENTS = 10_000, 256  # where the search for generators stops
_DRAW = (
    "a random draw would be frozen into the program. Draw outside the function, "
    "and pass the result as an argument"
)


def _global_generators() -> list[Any]:
    """None stands for Twinops's own stream."""
    places = {"random": "_inst", "numpy.random.mtrand": "_rand", "pkg.np._samplers": "_generator"}
    found = (getattr(sys.modules.get(module), name, None) for module, name in places.items())
    return [None, *filter(None, found)]


def _generators_of(frames: list[FrameType]) -> list[Any]:
    """Those of NumPy and `random` that the frames can reach, from the nearest objects outwards."""
    kinds: tuple[type, ...] = (random.Random,)
    if module := sys.modules.get("numpy.random"):
        kinds += (module.RandomState, module.Generator)
    names = {name for code in {frame.f_code for frame in frames} for name in code.co_names}

    def named(namespace: Any) -> list[Any]:
        return [namespace[name] for name in names if name in namespace]

    pending = deque(value for frame in frames for value in frame.f_locals.values())
    for namespace in {id(frame.f_globals): frame.f_globals for frame in frames}.values():
        pending += named(namespace)
    seen, found = dict[int, Any](), []
    while pending and len(seen) < _MOST_OBJECTS:
        if id(value := pending.popleft()) in seen:
            continue
        seen[id(value)] = value
        if (kind := type(value)) in kinds:
            found.append(value)
        elif issubclass(kind, ModuleType | type):
            pending += named(vars(value))
        elif kind not in (Placeholder, FunctionType, FrameType):
            pending += gc.get_referents(value)[:_MOST_REFERENTS]
    return found


def _state(generator: Any) -> Any:
    return stream.reserve(0) if generator is None else pickle.dumps(generator)


def _is_seeding(frame: FrameType) -> bool:
    module, name = frame.f_globals.get("__name__"), frame.f_code.co_name
    return name in ("seed", "set_state") and module == "pkg.np._samplers"


def _line_that_draws(call: Callable[[], Any], generators: list[Any]) -> TracebackType | None:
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
        call()
    finally:
        sys.settrace(previous)
    return lines[1] if len(lines) > 1 else None


def _moved_by(action: Callable[[], Any], generators: list[Any]) -> list[Any]:
    states = [*map(_state, generators)]
    action()
    return [each for each, old in zip(generators, states, strict=True) if _state(each) != old]


@contextlib.contextmanager
def _noting_collections(threads: set[int]) -> Iterator[None]:
    """Keeps in `threads` any that is collecting garbage, whose callbacks and finalisers may read a
    clock in the middle of any function."""

    def first(phase: str, _: Any) -> None:
        threads.add(threading.get_ident())

    def last(phase: str, _: Any) -> None:
        if phase == "stop":
            threads.discard(threading.get_ident())

    gc.callbacks.insert(0, first)
    gc.callbacks.append(last)
    try:
        yield
    finally:
        gc.callbacks.remove(first)
        gc.callbacks.remove(last)


def call_watched(call: Callable[[], Any], draws: bool) -> bool:
    """Refuses a draw or a clock. Returns whether there is a sign of one that it cannot pin down.

    The function has run before, so one that seeds a generator leaves it as it finds it. `draws`
    says that the program itself will draw from Twinops's stream.
    """
    reads_entropy = False  # as NumPy does even for a RandomState that is given a seed
    frames: list[FrameType] = []
    collectors: set[int] = set()

    def on_call(frame: FrameType, event: str, function: Any) -> None:
        nonlocal reads_entropy
        if threading.get_ident() in collectors:
            return
        if event == "c_call":
            if (name := function.__name__) in _CLOCKS and is_users(frame):
                message = f"the clock {name}() would be frozen into the program: pass the time in"
                refusal(message, users_line(frame))  # `call` raises it
            reads_entropy |= name in ("urandom", "getrandom")
        elif event != "call" or frame.f_globals.get("__package__") == __package__:
            return
        elif is_users(frame):
            frames.append(frame)
        elif draws and _is_seeding(frame):
            refusal("a program cannot seed its draws: use seed=", users_line(frame))

    def watched() -> None:
        if may_watch := sys.getprofile() is None:  # cProfile could not be put back
            sys.setprofile(on_call)
        try:
            with _noting_collections(collectors):
                call()
        finally:
            if may_watch:
                sys.setprofile(None)

    start = time.monotonic()
    moved = _moved_by(watched, _global_generators())
    if reachable := _generators_of(frames):
        moved += _moved_by(call, reachable)
    if not moved:
        return reads_entropy
    # What also moves while the function rests is another thread's doing.
    rest = 2 * (time.monotonic() - start) + 0.02 if threading.active_count() > 1 else 0
    restless = _moved_by(lambda: time.sleep(rest), moved)
    ours = [each for each in moved if each not in restless]
    if ours and all(lines := [_line_that_draws(call, ours) for _ in range(3)]):
        raise refusal(_DRAW, lines[0])
    return True
