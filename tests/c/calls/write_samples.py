"""Writes valid calls of every `Case` for samples.c to read: `write_samples FILE COUNT`.

A number is 8 little-endian bytes, and a text ends with a zero byte. Each call is:

    operator, room, is_exact, sets_elements
    a count, and for each keyword: name, value
    a count, and for each array: name, dtype, ndim, sizes, a count, and that many elements

A variadic input has its name once for each array.
"""

import struct
import sys
from pathlib import Path

import numpy

from tests.ops.case import STREAM, Draw, all_cases, inputs_in, same_dtype

# As in chance.h.
SMALL_ROOMS, MEDIUM_ROOM, LARGE_ROOM = (8, 64, 64, 300, 300, 1000, 1000, 5000), 12_000, 300_000
FLOATS = ["float32", "float32", "float64", "float16"]
OTHERS = ["bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
# The reader repeats this many elements. Arrays of int64 may be indices, and are written whole.
PERIOD = 251


def numbers(*values):
    return struct.pack(f"<{len(values)}q", *values)


def texts(*values):
    return "".join(f"{value}\0" for value in values).encode()


def encode(case, room, keywords):
    arrays = inputs_in(keywords)
    # The reader draws a stream of its own.
    others = {*dict(arrays), *STREAM}
    options = {key: value for key, value in keywords.items() if key not in others}
    parts = [texts(case.op), numbers(room, case.exact, case.sets_elements, len(options))]
    parts += [*(texts(*option) for option in options.items()), numbers(len(arrays))]
    for name, array in arrays:
        kept = array.ravel()[: None if array.dtype == "int64" else PERIOD]
        parts += [texts(name, array.dtype), numbers(array.ndim, *array.shape, kept.size)]
        parts.append(kept.tobytes())
    return b"".join(parts)


def draw_dtype(case, rng):
    is_any = rng.one_in(2 if case.result_dtype is same_dtype or case.is_nameless else 8)
    taken = [d for d in (OTHERS if is_any else FLOATS) if d not in case.refused]
    return rng.choice(taken or [d for d in OTHERS + FLOATS if d not in case.refused])


def draw_shape(case, rng):
    """For `make`. At the largest room it is enough for three threads."""
    most = numpy.array(case.large) * numpy.sqrt(2 * rng.room / LARGE_ROOM)
    if rng.room >= MEDIUM_ROOM:
        return tuple(int(size * rng.uniform(0.7, 1)) + 1 for size in most)
    return tuple(0 if rng.one_in(16) else rng.size(size) for size in most)


def samples(case, count):
    """`count` small calls if the case draws its options, fewer that it makes, and some large."""
    count = max(count // 8, 64) if case.is_nameless else count
    medium, large = (2, 1) if case.is_nameless else (12, max(count // 64, 4))
    for seed in range(count // 8):
        rooms = [SMALL_ROOMS[seed % len(SMALL_ROOMS)]]
        rooms += [MEDIUM_ROOM] * (seed < 4) + [LARGE_ROOM] * (seed < 2)
        for rng in (Draw(f"{case} {room} {seed}", room) for room in rooms):
            yield encode(case, rng.room, case.make(draw_shape(case, rng), draw_dtype(case, rng)))
    rooms = SMALL_ROOMS * (count // 8) + (MEDIUM_ROOM,) * medium + (LARGE_ROOM,) * large
    for seed, room in enumerate(rooms if case.draw else ()):
        rng = Draw(f"{case} {seed}", room)
        yield encode(case, room, case.draw(rng, draw_dtype(case, rng)))


if __name__ == "__main__":
    sys.modules["pkg"] = None  # a cases.py that imports it fails here, whether or not it is built
    calls = [call for case in all_cases() for call in samples(case, int(sys.argv[2]))]
    Path(sys.argv[1]).write_bytes(b"".join(calls))
