"""Calls through the packed interface of `twinops.h`, which cffi and ctypes share.

Both pay for each argument and each struct field, so a call crosses as three `bytes`.
"""

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy

from pkg._arrays.device_array import DeviceArray, empty_on_gpu, fields_of
from pkg._library import check, declare, limit
from pkg._library.dtypes import CODES, CPU, CUDA, DTYPES, NAMES
from pkg._library.modes import DEFAULT_FLOAT, TRAINING
from pkg._library.table import Function, Kind, Op, Values

Arrays = Sequence[Any]  # NumPy's that C can address, DeviceArrays, and None for one that is absent

ARRAY_TYPES = (numpy.ndarray, DeviceArray)
REQS = {"null": 0, "write": 1, "inplace": 2, "add": 3}
LAZY_ZEROS, SCALAR = 1, 2  # bits of tw_spec.flags

# A NumPy array's data pointer is the first field of its C struct. C reads it there, given the
# array's id, which is many times as quick as `array.ctypes.data`.
_POINTER_AT = object.__basicsize__

STREAM = struct.Struct("=16sq")  # the start of a tw_packed_call: a seed and an offset
CALL = struct.Struct(f"={STREAM.size}siiIiQii")
NO_STREAM = bytes(STREAM.size)
_LAYOUT = "iiIhBB"
_ABSENT = bytes(struct.calcsize(f"={_LAYOUT}"))
_ROW_MAJOR: list[Callable[..., bytes]] = [
    struct.Struct(f"={_LAYOUT}{ndim}q").pack for ndim in range(limit(b"ndim") + 1)
]
# The start of a tw_spec: device type and id, ndim, dtype, bytes, draws and flags. Then its shape.
_SPEC = struct.Struct("=iiiIqQQ")
_SHAPES = [struct.Struct(f"={_SPEC.size}x{ndim}q").unpack_from for ndim in range(len(_ROW_MAJOR))]
SPEC_BYTES = _SPEC.size + 8 * limit(b"ndim")

_FEW_BOUNDS = 2 + 2 * 8  # room for most splits; the others ask again
_WHOLE_AXIS = (slice(None),)
_MOST_OUTPUTS = limit(b"outputs")
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 256, 1024  # calls of an operator, and bytes of keywords
_SMALL_BYTES = 1 << 20


# A tw_scalar of each kind.
pack_bool = partial(struct.Struct("=i4xq").pack, 1)
pack_int = partial(struct.Struct("=i4xq").pack, 2)
pack_uint = partial(struct.Struct("=i4xQ").pack, 3)
pack_float = partial(struct.Struct("=i4xd").pack, 4)
NO_SCALAR = bytes(16)


class _Packers(dict[int, Callable[..., bytes]]):
    def __missing__(self, count: int) -> Callable[..., bytes]:
        return struct.Struct(f"={count}q").pack


# By their number: what packs that many int64.
WORDS = _Packers({count: _Packers()[count] for count in range(17)})


def _layout(array: Any) -> bytes:
    if array is None:
        return _ABSENT
    if type(array) is DeviceArray:
        _, gpu, code, shape, steps, _ = fields_of(array)
        ndim = len(shape)
        return _ROW_MAJOR[ndim](CUDA, gpu, code, ndim, True, 0, *shape) + WORDS[ndim](*steps)
    ndim, is_strided = array.ndim, not array.flags.c_contiguous
    layout: bytes = _ROW_MAJOR[ndim](
        CPU, 0, CODES[array.dtype], ndim, is_strided, _POINTER_AT, *array.shape
    )
    if is_strided:
        return layout + WORDS[ndim](*[step // array.itemsize for step in array.strides])
    return layout


def row_major_layout(shape: tuple[int, ...], dtype: numpy.dtype[Any]) -> bytes:
    """That of any such NumPy array."""
    return _ROW_MAJOR[len(shape)](CPU, 0, CODES[dtype], len(shape), False, _POINTER_AT, *shape)


def layouts_of(arrays: Arrays) -> bytes:
    return b"".join(map(_layout, arrays))


def addresses_of(arrays: Arrays) -> bytes:
    found = [
        fields_of(array).address if type(array) is DeviceArray else id(array) for array in arrays
    ]
    return WORDS[len(found)](*found)


def _make_each(makers: list[Callable[[], Any]]) -> list[Any]:
    return [make() for make in makers]


def _make_large(make: Callable[[], Any], subject: str, size: int) -> Any:
    try:
        return make()
    except MemoryError:
        raise MemoryError(f"{subject}: cannot allocate {size} bytes for the result") from None


class Convention(NamedTuple):
    """One way across: the three C functions, and how to make an array of int64 for them."""

    is_text: bool
    run: Function
    infer: Function
    bounds: Function
    words_type: Callable[[int], Callable[[], Any]]
    bytes_of: Function  # such an array as a buffer


# With no argument types declared, ctypes passes bytes, small ints and arrays at its quickest.
CTYPES = Convention(
    True,
    declare("tw_packed_run", ctypes.c_int32, blocks=True),
    declare("tw_packed_infer", ctypes.c_int32),
    declare("tw_packed_bounds", ctypes.c_int32),
    lambda count: ctypes.c_int64 * count,
    memoryview,
)


class Caller:
    """Calls one operator with packed keywords and plain arrays.

    A generated function makes the commonest calls by itself, from what is in `remembered`.
    """

    def __init__(self, convention: Convention, op: Op) -> None:
        self._convention, self._op = convention, op
        self._new_specs = convention.words_type(SPEC_BYTES // 8 * _MOST_OUTPUTS)
        self._new_count = convention.words_type(1)
        # Saves the crossing that asks for the results' shapes; C still checks each call. A value is
        # the packed call, a maker of the results, and what runs the call unless that makes just one
        # NumPy array or None.
        self.remembered: dict[Any, tuple[bytes, Callable[[], Any], Function | None]] = {}

    def head(
        self, inputs: int, outputs: int = 0, req: str = "write", stream: bytes = NO_STREAM
    ) -> bytes:
        """A tw_packed_call."""
        is_text, op = self._convention.is_text, self._op.address
        return CALL.pack(
            stream, REQS[req], TRAINING.get(), DEFAULT_FLOAT.value, is_text, op, inputs, outputs
        )

    def _specs(self, call: bytes, keywords: bytes, addresses: bytes) -> tuple[Any, range]:
        """A buffer, and where each tw_spec starts in it."""
        convention, words, count = self._convention, self._new_specs(), self._new_count()
        if status := convention.infer(call, keywords, addresses, words, _MOST_OUTPUTS, count):
            check(status)
        if (found := count[0]) > _MOST_OUTPUTS:  # a split
            words = convention.words_type(SPEC_BYTES // 8 * found)()
            check(convention.infer(call, keywords, addresses, words, found, count))
        return convention.bytes_of(words), range(0, SPEC_BYTES * found, SPEC_BYTES)

    def infer(self, keywords: bytes, inputs: Arrays, stream: bytes = NO_STREAM) -> list[Any]:
        """(shape, dtype, draws, device) for each output."""
        call = self.head(len(inputs), stream=stream) + layouts_of(inputs)
        specs, starts = self._specs(call, keywords, addresses_of(inputs))
        described = []
        for start in starts:
            kind, gpu, ndim, code, _, draws, _ = _SPEC.unpack_from(specs, start)
            device = "cpu" if kind == CPU else f"cuda:{gpu}"
            described.append((_SHAPES[ndim](specs, start), DTYPES[code], draws, device))
        return described

    def run_into(
        self,
        keywords: bytes,
        inputs: Arrays,
        out: Any,
        req: str = "write",
        stream: bytes = NO_STREAM,
    ) -> Any:
        outputs = out if type(out) is tuple else (out,)
        arrays = (*inputs, *outputs)
        call = self.head(len(inputs), len(outputs), req, stream) + layouts_of(arrays)
        if status := self._convention.run(call, keywords, addresses_of(arrays)):
            check(status)
        return list(outputs) if self._op.splits else out

    def run(
        self, keywords: bytes, inputs: Arrays, stream: bytes = NO_STREAM, key: Any = None
    ) -> Any:
        """Into new arrays. A `key` holds all that decides their shapes and dtypes."""
        layouts, addresses = (layouts_of(inputs), addresses_of(inputs)) if inputs else (b"", b"")
        call = self.head(len(inputs), 0, "write", stream) + layouts
        specs, starts = self._specs(call, keywords, addresses)
        makers: list[Callable[[], Any]] = []
        make: Callable[[], Any]
        kind, flags = CPU, 0
        for start in starts:
            kind, gpu, ndim, code, size, _, flags = _SPEC.unpack_from(specs, start)
            shape = _SHAPES[ndim](specs, start)
            layouts += _ROW_MAJOR[ndim](
                kind, gpu, code, ndim, 0, _POINTER_AT * (kind == CPU), *shape
            )
            if kind == CPU:
                make = partial(
                    numpy.zeros if flags & LAZY_ZEROS else numpy.empty, shape, DTYPES[code]
                )
            else:
                make = partial(empty_on_gpu, shape, code, gpu)
            is_small = kind == CPU and size < _SMALL_BYTES
            makers.append(make if is_small else partial(_make_large, make, self._op.name, size))

        req = "null" if flags & LAZY_ZEROS and len(makers) == 1 else "write"
        call = self.head(len(inputs), len(makers), req) + layouts
        if len(makers) <= 1 and kind == CPU and not flags & SCALAR:
            make, finish = makers[0] if makers else type(None), None
        else:
            make, finish = partial(_make_each, makers), partial(self._finish, flags)
        if key is not None and len(keywords) <= _LONGEST_REMEMBERED:
            if len(self.remembered) >= _MOST_REMEMBERED:
                self.remembered.clear()
            self.remembered[key] = call, make, finish

        call = call if stream is NO_STREAM else stream + call[STREAM.size :]
        result: Any = make()
        if finish:
            return finish(call, keywords, addresses, result)
        if status := self._convention.run(call, keywords, addresses + WORDS[1](id(result))):
            check(status)
        return result

    def _finish(
        self, flags: int, call: bytes, keywords: bytes, inputs: bytes, results: Arrays
    ) -> Any:
        """`inputs` holds their addresses."""
        if status := self._convention.run(call, keywords, inputs + addresses_of(results)):
            check(status)
        if len(results) > 1:
            return tuple(results)
        return results[0][()] if flags & SCALAR else results[0]


def make_splitter(convention: Convention, op: Op) -> Callable[[bytes, Any], list[Any]]:
    """A function from keywords and an array, of any dtype, to views. C sees only the shape."""
    head = Caller(convention, op).head(1)
    cross, new_bounds = convention.bounds, convention.words_type(_FEW_BOUNDS)
    spare: list[tuple[Any, Any]] = []  # buffers for bounds that no thread is using

    heads = [
        head + struct.pack(f"={_LAYOUT}", 0, 0, 0, ndim, 0, 0) for ndim in range(len(_ROW_MAJOR))
    ]

    def split(keywords: bytes, whole: Any) -> list[Any]:
        shape = whole.shape
        call = heads[len(shape)] + WORDS[len(shape)](*shape)
        try:
            buffer, bounds = pair = spare.pop()
        except IndexError:
            buffer, bounds = pair = (
                (new := new_bounds()),
                memoryview(convention.bytes_of(new)).cast("B").cast("q"),
            )
        if status := cross(call, keywords, buffer, _FEW_BOUNDS):
            check(status)
        axis, at, end = bounds[0], 2, 2 + 2 * bounds[1]
        if end > _FEW_BOUNDS:
            bounds = convention.words_type(end)()
            check(cross(call, keywords, bounds, end))
        pieces = []
        while at < end:
            start = bounds[at]
            stop = start + bounds[at + 1]
            at += 2
            if axis == 0:
                pieces.append(whole[start:stop])
            elif axis == 1:
                pieces.append(whole[:, start:stop])
            else:
                pieces.append(whole[_WHOLE_AXIS * axis + (slice(start, stop),)])
        spare.append(pair)
        return pieces

    return split


def print_values(op: Op, plain: Values) -> list[bytes]:
    """Plain parameters as a key and its text in turn, for callers that are not in a hurry."""
    words = []
    for arg in op.args:
        value = plain.get(arg.name, arg.default)
        if arg.has_field and value is not arg.default and type(value) not in ARRAY_TYPES:
            is_dtype = arg.kind is Kind.DTYPE and value is not None
            words += [arg.name.encode(), NAMES[CODES[value]] if is_dtype else str(value).encode()]
    return words


def join_words(words: list[bytes]) -> bytes:
    return b"\0".join([*words, b""])


def as_text(op: Op, plain: Values) -> tuple[bytes, Arrays]:
    """The keywords and the inputs that a `Caller` with `CTYPES` takes."""
    values = [plain.get(arg.name) for arg in op.inputs]
    inputs = [value if type(value) in ARRAY_TYPES else None for value in values]
    return join_words(print_values(op, plain)), inputs


def infer_by_text(op: Op, plain: Values) -> list[Any]:
    """As a binding's inferring function, but for splits too. C names an array that is missing."""
    return Caller(CTYPES, op).infer(*as_text(op, plain))
