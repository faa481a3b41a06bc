"""Settings that change what operators compute."""

from collections.abc import Iterator
from contextlib import contextmanager

from pkg._library import modes
from pkg._library.dtypes import FLOAT32, FLOAT64


def set_np(shape: bool = True, array: bool = True, dtype: bool = False) -> None:
    """Choose the default float for the whole process: float64 if `dtype`, else float32.

    Shapes and arrays always follow NumPy, so `shape` and `array` must stay true.
    """
    for name, flag in (("shape", shape), ("array", array), ("dtype", dtype)):
        if flag not in (True, False):
            raise TypeError(f"set_np: {name} must be True or False, got {flag!r}")
    if not (shape and array):
        raise ValueError(
            f"set_np: only NumPy's shapes and arrays exist, got shape={shape}, array={array}"
        )
    modes.DEFAULT_FLOAT.value = FLOAT64 if dtype else FLOAT32


@contextmanager
def train_mode() -> Iterator[None]:
    """Turn on dropout, and `batch_norm`'s use of the batch, in this thread or asyncio task."""
    token = modes.TRAINING.set(True)
    try:
        yield
    finally:
        modes.TRAINING.reset(token)
