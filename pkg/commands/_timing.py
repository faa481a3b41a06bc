"""Timing contenders in turn, and onnxruntime as one of them."""

import functools
import statistics
import time
import timeit
from collections.abc import Callable, Mapping
from typing import Any

_ROUNDS, _TURN_SECONDS = 25, 0.002


def _calls_in_a_turn(timer: timeit.Timer) -> int:
    trial = 20 if timer.timeit(1) < _TURN_SECONDS / 20 else 1
    return int(_TURN_SECONDS * trial / min(timer.repeat(3, trial))) + 1


def _let_threads_settle() -> None:
    """A library's threads spin for a while after its turn, which would slow the next contender."""
    for _ in range(100):
        busy = time.process_time()
        time.sleep(0.005)
        if time.process_time() - busy < 0.001:
            return


def median_seconds(timers: Mapping[str, timeit.Timer], threads: int = 1) -> dict[str, float]:
    """The contenders take turns, so that a drift in the machine's speed touches all alike."""
    calls = {name: _calls_in_a_turn(timer) for name, timer in timers.items()}
    times: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(_ROUNDS):
        for name, timer in timers.items():
            if threads > 1:
                _let_threads_settle()
            if threads > 1 or calls[name] > 1:
                timer.timeit(calls[name] // 4 + 1)  # wakes threads and caches
            times[name].append(timer.timeit(calls[name]) / calls[name])
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def onnxruntime_forms(session: Any, feed: Mapping[str, Any]) -> dict[str, Callable[[], Any]]:
    """Its two ways to run a model. IOBinding's arrays are bound once, outputs included."""
    from onnxruntime import OrtValue

    binding, names = session.io_binding(), [output.name for output in session.get_outputs()]
    values = {name: OrtValue.ortvalue_from_numpy(array) for name, array in feed.items()}
    for name, value in values.items():
        binding.bind_ortvalue_input(name, value)
    for name, array in zip(names, session.run(names, feed), strict=True):
        values[name] = OrtValue.ortvalue_from_numpy(array)
        binding.bind_ortvalue_output(name, values[name])
    binding.values = values  # which own the memory
    return {
        "run": functools.partial(session.run, names, feed),
        "IOBinding": functools.partial(session.run_with_iobinding, binding),
    }
