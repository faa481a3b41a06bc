"""Inputs that an operator writes to in training mode: `batch_norm`'s running statistics.

In that mode the hot paths take only writable arrays for them, and leave the rest to this module.
"""

from collections.abc import Callable
from typing import TypeVar

from pkg._arrays import outputs
from pkg._arrays.convert import as_input
from pkg._library.modes import TRAINING
from pkg._library.table import Op, Values

_Result = TypeVar("_Result")


def updates_in_training(op: Op, values: Values) -> bool:
    # The table cannot say which option turns the update off. `invoke` gives it as text.
    keeps_statistics = str(values.get("use_global_stats")).strip() in ("True", "1")
    return bool(op.updated) and not keeps_statistics


def run_updating(op: Op, values: Values, run: Callable[[Values], _Result]) -> _Result:
    """`run(values)`, with writable arrays for those inputs, whose changes reach the caller's."""
    names = [name for name in op.updated if values.get(name) is not None]
    if not names or not TRAINING.get():
        return run(values)
    if not updates_in_training(op, values):
        return run(values | {n: as_input(op.name, n, values[n], True).copy() for n in names})
    return outputs.write(
        op.name,
        [values[name] for name in names],
        ["write"] * len(names),
        lambda arrays: run(values | dict(zip(names, arrays, strict=True))),
        [f"{name}, which training updates," for name in names],
    )
