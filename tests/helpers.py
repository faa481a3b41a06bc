"""Arrays in awkward layouts, exact comparison, and running a script in a fresh interpreter."""

import ctypes
import gc
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy

ROOT = Path(__file__).parent.parent
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]


def _reversed(array):
    return numpy.flip(numpy.flip(array).copy()) if array.ndim else array.copy()


def _every_other(array):
    wide = numpy.zeros((*array.shape, 2), array.dtype)
    wide[..., 0] = array
    return wide[..., 0]


def _misaligned(array):
    memory = numpy.zeros(array.nbytes + 1, numpy.uint8)
    shifted = numpy.ndarray(array.shape, array.dtype, memory, offset=1)
    shifted[...] = array
    return shifted


def _record_field(array):
    records = numpy.zeros(array.shape, [("pad", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


# Each makes a new, writable array with the same values.
LAYOUTS = {
    "dense": lambda array: array.copy(),
    "fortran": lambda array: array.copy(order="F"),
    "reversed": _reversed,
    "every_other": _every_other,
    "misaligned": _misaligned,
    "swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "record_field": _record_field,
}


def random_array(shape, dtype="float32", seed=0):
    rng, dtype = numpy.random.default_rng(seed), numpy.dtype(dtype)
    if dtype.kind == "f":
        return numpy.asarray(rng.standard_normal(shape)).astype(dtype)
    low, high = (0, 1) if dtype.kind == "b" else (numpy.iinfo(dtype).min, numpy.iinfo(dtype).max)
    return numpy.asarray(rng.integers(low, high, shape, dtype, endpoint=True))


def assert_identical(actual, expected):
    """Same shape, dtype (byte order aside) and values, signs of zeros included."""
    actual, expected = numpy.asarray(actual), numpy.asarray(expected)
    assert actual.shape == expected.shape
    assert numpy.can_cast(actual.dtype, expected.dtype, "equiv"), (actual.dtype, expected.dtype)
    numpy.testing.assert_array_equal(actual, expected)
    if expected.dtype.kind == "f":
        zeros = expected == 0
        numpy.testing.assert_array_equal(
            numpy.signbit(actual[zeros]), numpy.signbit(expected[zeros])
        )


def run_python(script, *, check=True, timeout=120, **environment):
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)],
        env={**os.environ, "PYTHONPATH": str(ROOT), **environment},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    if check:
        assert result.returncode == 0, result.stderr
    return result


def shell(command, folder=None, **environment):
    """The output of a command that must succeed."""
    result = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, f"{command}\n{result.stdout[-3000:]}\n{result.stderr[-3000:]}"
    return result.stdout


class _Heap(ctypes.Structure):
    _fields_ = (("fields", ctypes.c_size_t * 10),)


_libc = ctypes.CDLL(None)


def memory_in_use():
    """The bytes on malloc's heap, and the number of Python's blocks."""
    gc.collect()
    sys._clear_type_cache()  # it holds up to 4096 attribute names
    _libc.mallinfo2.restype = _Heap
    return _libc.mallinfo2().fields[7], sys.getallocatedblocks()


def python_frames(function):
    """The names of the package's Python functions that a second call of `function` enters."""
    function()
    frames = []

    def note(frame, event, _):
        if event == "call" and frame.f_globals.get("__name__", "").partition(".")[0] == "pkg":
            frames.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        function()
    finally:
        sys.setprofile(None)
    return frames
