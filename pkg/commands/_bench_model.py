"""`twinops-bench MODEL`."""

import argparse
import functools
import timeit
from collections.abc import Callable
from typing import Any

import pkg
from pkg._config import get_isa
from pkg._program import Program
from pkg.commands import _models
from pkg.commands._timing import median_seconds, onnxruntime_forms
from pkg.profiler._report import step_totals

_MAGIC = b"\x89TWINOPS"
_PROFILE_SECONDS, _PROFILE_ROUNDS = 0.1, 9
_BEST = "program, with out="

Contenders = dict[str, Callable[[], Any]]


def _is_saved_program(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def _open(options: argparse.Namespace, is_saved: bool) -> Program:
    if not is_saved:
        from pkg.onnx import load

        return load(options.model, dict(options.shape), dict(options.fix))
    if options.shape or options.fix:
        raise ValueError("a saved program has its shapes and values: leave out --shape and --fix")
    return Program.load(options.model)


def _onnxruntime(path: str, feed: _models.Arrays, results: Any, threads: int) -> Contenders:
    try:
        import onnxruntime
    except ImportError:
        print("onnxruntime is not installed, so it is not timed.")
        return {}
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 3
    try:
        session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
        forms = onnxruntime_forms(session, feed)
    except Exception as error:  # its own classes have no other base
        print(f"onnxruntime cannot run this model: {error}")
        return {}
    found = _models.difference(results, forms["run"]())
    verdict = "agree with" if found <= _models.TOLERANCE else "DIFFER from"
    print(f"Results {verdict} onnxruntime {onnxruntime.__version__}: {found:.1e} of their scale.")
    return {f"onnxruntime, {form}": call for form, call in forms.items()}


def _print_times(seconds: dict[str, float]) -> None:
    theirs = min((s for name, s in seconds.items() if name.startswith("onnxruntime")), default=0)
    print(f"\n{'':<24}{'us a run':>12}" + "  times as fast as onnxruntime's best" * bool(theirs))
    for name, taken in seconds.items():
        print(f"{name:<24}{taken * 1e6:>12,.2f}" + f"{theirs / taken:>8.2f}" * bool(theirs))


def _print_slowest_steps(
    program: Program, run: Callable[[], Any], seconds: float, most: int
) -> None:
    """A step's time is the median of its means in a few rounds, which leaves out interruptions."""
    loaded, rounds = program._loaded, []
    with pkg.profiler.profile():
        for _ in range(_PROFILE_ROUNDS):
            timeit.timeit(
                run, number=min(int(_PROFILE_SECONDS / _PROFILE_ROUNDS / seconds), 200) + 1
            )
            rounds.append([t.total / max(t.count, 1) for t in step_totals(loaded, reset=True)])
    means = [sorted(times)[len(times) // 2] for times in zip(*rounds, strict=True)]
    steps, total = loaded.steps(), sum(means) or 1
    print(f"\nThe slowest steps, under the profiler\n{'us':>10}{'share':>7}{'step':>6}")
    for place in sorted(range(len(steps)), key=lambda place: -means[place])[:most]:
        print(f"{means[place] / 1e3:>10,.2f}{means[place] / total:>7.1%}{place:>6}  {steps[place]}")


def bench_model(options: argparse.Namespace) -> None:
    pkg.set_num_threads(options.threads)
    threads, is_saved = pkg.get_num_threads(), _is_saved_program(options.model)
    program = _open(options, is_saved)
    print(f"{str(program).splitlines()[0]}; {get_isa()}, {threads} thread{'s' * (threads > 1)}.")
    inputs = _models.sample_inputs(program)
    results = program(*inputs.values())
    contenders: Contenders = {
        _BEST: functools.partial(program, *inputs.values(), out=program(*inputs.values())),
        "program": functools.partial(program, *inputs.values()),
    }
    if not is_saved:
        from pkg.onnx import InferenceSession

        feed = inputs | _models.fixed_inputs(options.model, dict(options.fix))
        session = InferenceSession(options.model)
        contenders["InferenceSession.run"] = functools.partial(session.run, None, feed)
        contenders["InferenceSession.run"]()
        contenders |= _onnxruntime(options.model, feed, results, threads)
    seconds = median_seconds({name: timeit.Timer(c) for name, c in contenders.items()}, threads)
    _print_times(seconds)
    if options.steps:
        _print_slowest_steps(program, contenders[_BEST], seconds[_BEST], options.steps)
