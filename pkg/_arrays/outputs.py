"""Writing to any `out`: subclasses, other libraries' arrays, odd byte orders."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy

from pkg._arrays.convert import as_writable, is_readable, make_plain, native
from pkg._arrays.device_array import DeviceArray, empty
from pkg._arrays.foreign import mark_written

_Result = TypeVar("_Result")


def items_of(out: Any) -> list[Any]:
    return list(out) if isinstance(out, tuple | list) else [out]


def dtype_of(subject: str, out: Any) -> numpy.dtype[Any] | None:
    """That of the first array in `out`, in native byte order if C holds it."""
    for item in items_of(out):
        if item is not None:
            dtype: numpy.dtype[Any] = as_writable(subject, item).dtype
            return native(dtype) if is_readable(dtype) else dtype
    return None


def check_req(subject: str, out: Any, req: str) -> None:
    if out is None and req != "write":
        raise ValueError(f"{subject}: req={req!r} needs `out`")


def _check_count(subject: str, expected: int, count: int) -> None:
    if count != expected:
        arrays = "array" if expected == 1 else "arrays"
        raise ValueError(f"{subject}: out must be {expected} {arrays}, got {count}")


def completed(subject: str, given: list[Any], specs: list[Any]) -> list[Any]:
    """None in a tuple asks for a new array. Each spec is a shape, a dtype and a device."""
    _check_count(subject, len(specs), len(given))
    return [empty(*spec) if item is None else item for item, spec in zip(given, specs, strict=True)]


def deliver(subject: str, results: list[Any], given: list[Any], reqs: list[str]) -> list[Any]:
    """Writes or adds results that NumPy made, after the checks that C would make."""
    _check_count(subject, len(results), len(given))
    given = [new if item is None else item for item, new in zip(given, results, strict=True)]
    writes = [
        (item, as_writable(subject, item), result, req)
        for item, result, req in zip(given, results, reqs, strict=True)
        if item is not result
    ]
    for _, target, result, _ in writes:
        if isinstance(target, DeviceArray):
            raise ValueError(f"{subject}: out must be on cpu, but is on {target.device}")
        if target.shape != result.shape:
            raise ValueError(f"{subject}: out must have shape {result.shape}, got {target.shape}")
        if not numpy.can_cast(result.dtype, target.dtype, "equiv"):
            raise ValueError(f"{subject}: out must have dtype {result.dtype}, got {target.dtype}")
    for item, target, result, req in writes:
        if req != "null":
            target[...] = target + result if req == "add" else result
            mark_written(item)
    return given


def write(
    subject: str,
    given: list[Any],
    reqs: list[str],
    run: Callable[[tuple[Any, ...]], _Result],
    names: list[str] | None = None,
) -> _Result:
    """Calls `run` with plain arrays in place of the `given` ones, and brings what it wrote back."""
    names = names or ["out"] * len(given)
    targets = [
        None if item is None else as_writable(subject, item, name)
        for item, name in zip(given, names, strict=True)
    ]
    for target, name in zip(targets, names, strict=True):
        if target is not None and not is_readable(target.dtype):
            raise ValueError(
                f"{subject}: {name} must hold bools, integers or floats, got {target.dtype}"
            )
    plain = tuple(None if target is None else make_plain(target) for target in targets)
    written = [place for place, req in enumerate(reqs) if req != "null"]
    try:
        result = run(plain)
        for place in written:
            if (target := targets[place]) is not None and target is not plain[place]:
                target[...] = plain[place]
    except (ValueError, TypeError, IndexError, OverflowError, MemoryError):
        written = []  # a call that is refused writes nothing, unlike one that is interrupted
        raise
    finally:
        for place in written:
            mark_written(given[place])
    return result
