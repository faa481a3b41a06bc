"""Reads an ONNX file and its tensors, and says what is wrong with a bad one."""

import math
import os
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import NDArray

try:
    import onnx
    from google.protobuf.message import DecodeError
except ImportError as error:
    raise ImportError(
        "reading ONNX files needs the package onnx: pip install 'twinops[onnx]'", name="onnx"
    ) from error

Source = str | os.PathLike[str] | bytes | bytearray | memoryview

_MAX_FILE_BYTES = 2**31  # of protobuf's messages
_MAX_DATA_BYTES = 2**32  # of a program
_LFS_POINTER = b"version https://git-lfs"
_LFS_ADVICE = "is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`"

_TYPE_NAMES = {code: name.lower() for name, code in onnx.TensorProto.DataType.items()}
_SUPPORTED = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float double"
DTYPES: dict[int, numpy.dtype[Any]] = {
    code: onnx.helper.tensor_dtype_to_np_dtype(code)
    for code, name in _TYPE_NAMES.items()
    if name in _SUPPORTED.split()
}
TENSOR_TYPES = {dtype: f"tensor({_TYPE_NAMES[code]})" for code, dtype in DTYPES.items()}


class Unsupported(Exception):
    """The reason why one part of a model cannot run."""


def dtype_of(code: int) -> numpy.dtype[Any]:
    if code not in DTYPES:
        raise Unsupported(f"the dtype {_TYPE_NAMES.get(code, code)} is not supported")
    return DTYPES[code]


class ModelFile:
    def __init__(self, source: Source) -> None:
        self._path = None
        self.name = "the model"
        if isinstance(source, bytes | bytearray | memoryview):
            content = bytes(source)
        elif isinstance(source, str | os.PathLike):
            self._path, self.name = Path(source).absolute(), repr(os.fspath(source))
            if self._path.stat().st_size > _MAX_FILE_BYTES:
                raise ValueError(f"{self.name} is not an ONNX model: it is larger than 2 GiB")
            content = self._path.read_bytes()
        else:
            raise TypeError(f"a model must be a path or bytes, got {type(source).__name__}")
        self.proto = self._parse(content)
        self.size = len(content)  # with the external data read so far
        self._unpacked = 0
        self._external: dict[Path, bytes] = {}

    def _parse(self, content: bytes) -> Any:
        if not content:
            raise ValueError(f"{self.name} is empty")
        if content.startswith(_LFS_POINTER):
            raise ValueError(f"{self.name} {_LFS_ADVICE}")
        if content.startswith(b"\x89TWINOPS"):
            raise ValueError(f"{self.name} is a saved program; open it with pkg.Program.load")
        proto = onnx.ModelProto()
        try:
            proto.ParseFromString(content)
            is_whole = proto.HasField("graph") and proto.opset_import
        except DecodeError:
            is_whole = False
        if is_whole:
            return proto
        if content.startswith(b"\x08"):  # the tag of a model's first field
            raise ValueError(
                f"{self.name} is truncated or damaged: its {len(content)} bytes are not a whole"
                " ONNX model"
            )
        raise ValueError(f"{self.name} is not an ONNX model: it starts with {content[:16]!r}")

    def array(self, tensor: Any) -> NDArray[Any]:
        dtype, shape = dtype_of(tensor.data_type), tuple(tensor.dims)
        subject = f"{self.name} is damaged: tensor {tensor.name!r}"
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) > _MAX_DATA_BYTES:
            raise ValueError(f"{subject} has the impossible or too large shape {shape}")
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            data = self._external_bytes(tensor, math.prod(shape) * dtype.itemsize)
            array = numpy.frombuffer(data, dtype).reshape(shape)
        else:
            try:
                array = onnx.numpy_helper.to_array(tensor)
            except ValueError as error:
                raise ValueError(f"{subject} lacks the data for shape {shape}: {error}") from None
        # Calls of a function, and tensors that overlap, can make much of a small file.
        self._unpacked += array.nbytes
        if self._unpacked > 2**28 + 8 * self.size:
            raise ValueError(f"{self.name} is too large: its tensors are many times its own size")
        return numpy.require(array, requirements="A")

    def _external_bytes(self, tensor: Any, size: int) -> memoryview:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = str(entries.get("location", ""))
        subject = f"{self.name}: the external data {location!r} of tensor {tensor.name!r}"
        content = self._external_file(location, subject)
        numbers = [str(entries.get("offset", 0)), str(entries.get("length", size))]
        if not all(number.isdecimal() for number in numbers) or int(numbers[1]) != size:
            raise ValueError(f"{subject} needs {size} bytes, but has offset and length {numbers}")
        end = int(numbers[0]) + size
        if end > len(content):
            raise ValueError(f"{subject} is truncated: it has {len(content)} bytes of {end}")
        return memoryview(content)[end - size : end]

    def _external_file(self, location: str, subject: str) -> bytes:
        if self._path is None:
            raise ValueError(f"{subject} cannot be found from bytes; open the model by its path")
        path = Path(os.path.realpath(self._path.parent / location))
        # Download caches link both the model and its data into one other folder.
        folders = self._path.parent.resolve(), self._path.resolve().parent
        if os.path.isabs(location) or not any(map(path.is_relative_to, folders)):
            raise ValueError(f"{subject} must be a relative path, not outside the model's folder")
        if path not in self._external:
            if not path.is_file():
                raise ValueError(f"{subject} is missing: there is no file {str(path)!r}")
            if self.size + path.stat().st_size > _MAX_DATA_BYTES:
                raise ValueError(f"{subject} is too large: a program holds at most 4 GiB")
            self._external[path] = path.read_bytes()
            self.size += len(self._external[path])
        if self._external[path].startswith(_LFS_POINTER):
            raise ValueError(f"{subject} {_LFS_ADVICE}")
        return self._external[path]
