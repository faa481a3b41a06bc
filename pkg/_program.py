"""`pkg.Program`: a whole function that runs in one call into C."""

import contextlib
import os
import shutil
from typing import Any

from pkg import ffi
from pkg._library.program import ArraySpec, Field, LoadedProgram
from pkg.ffi.binding import Binding
from pkg.ffi.program import ProgramCall, make_call

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class Program(ProgramCall):
    """A function for fixed shapes and dtypes, from `npx.compile`, `pkg.onnx.load` or a file.

    `program(x, h)` takes its inputs by position or by name, and returns new arrays. With
    `out=(y, h)` it writes into those, which may be inputs. It never changes, so threads share it.
    """

    __module__ = "pkg"  # pickles name it so
    __slots__ = ("__weakref__", "_loaded")
    _loaded: LoadedProgram

    def __new__(cls, *args: Any, **kwargs: Any) -> "Program":
        raise TypeError("a Program comes from npx.compile, Program.load or Program.from_bytes")

    @classmethod
    def _of(cls, loaded: LoadedProgram, binding: Binding | str | None = None) -> "Program":
        program = make_call(
            cls, loaded, binding if isinstance(binding, Binding) else ffi.bind(binding)
        )
        program._loaded = loaded
        return program

    @classmethod
    def from_bytes(
        cls,
        file: bytes | bytearray | memoryview,
        *,
        fuse: bool = True,
        binding: Binding | str | None = None,
    ) -> "Program":
        """Loads what `to_bytes` or `save` gave. Without `fuse`, each step runs as recorded."""
        if not isinstance(file, bytes | bytearray | memoryview):
            raise TypeError(f"from_bytes: file must be bytes, got {type(file).__name__}")
        return cls._of(LoadedProgram(bytes(file), fuse), binding)

    @classmethod
    def load(
        cls, path: Path, *, fuse: bool = True, binding: Binding | str | None = None
    ) -> "Program":
        """As `from_bytes`, from a file."""
        path = os.fsdecode(path)
        with open(path, "rb"):  # for Python's own errors, such as FileNotFoundError
            return cls._of(LoadedProgram(path, fuse), binding)

    def to_bytes(self) -> bytes:
        """What `save` writes."""
        return self._loaded.file()

    def save(self, path: Path) -> None:
        """Writes the program's file. If that fails, any old file at `path` stays whole."""
        try:
            _replace_file(os.fsdecode(path), self.to_bytes())
        except OSError as error:  # which may name the temporary file
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None

    @property
    def inputs(self) -> tuple[ArraySpec, ...]:
        """The name, shape and dtype of each."""
        return self._loaded.inputs

    @property
    def outputs(self) -> tuple[ArraySpec, ...]:
        """The name, shape and dtype of each."""
        return self._loaded.outputs

    def __reduce__(self) -> tuple[Any, ...]:
        return Program.from_bytes, (self.to_bytes(),)

    def __copy__(self) -> "Program":
        return self

    def __deepcopy__(self, memo: Any) -> "Program":
        return self

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, specs)) for specs in (self.inputs, self.outputs))
        return f"<pkg.Program ({inputs}) -> ({outputs})>"

    def __str__(self) -> str:
        steps, number = self._loaded.steps(), self._loaded.number
        return "\n".join(
            [
                f"Program of {len(steps):,} step{'s' * (len(steps) != 1)}, "
                f"{number(Field.CONSTANT_BYTES):,} bytes of constants and "
                f"{number(Field.WORKSPACE_BYTES):,} bytes of workspace",
                *(f"{'input':>7}  {spec}, {spec.nbytes:,} bytes" for spec in self.inputs),
                *(f"{place:>7}  {text}" for place, text in enumerate(steps)),
                *(f"{'output':>7}  {spec}, {spec.nbytes:,} bytes" for spec in self.outputs),
            ]
        )


def _replace_file(path: str, contents: bytes) -> None:
    """Writes beside the file, or beside the target of a link, and renames that over it."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must stay one
        with open(path, "wb") as file:
            file.write(contents)
        return
    path = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(path), f".twinops-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            with contextlib.suppress(OSError):  # there is no old file, or there are no modes here
                shutil.copymode(path, temporary)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
