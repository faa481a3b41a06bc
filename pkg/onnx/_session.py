"""onnxruntime's `InferenceSession`, over a bounded set of programs."""

import copy
import itertools
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from pkg import ffi
from pkg._arrays.convert import is_array
from pkg._library.program import Field, LoadedProgram
from pkg._program import Program
from pkg.ffi.program import plain_input
from pkg.onnx._model import Declared, Metadata, Model
from pkg.onnx._options import (
    CPU_PROVIDER,
    RunOptions,
    SessionOptions,
    check_providers,
    thread_limit,
)

MOST_PROGRAMS = 64
MOST_WORKSPACE_BYTES = 256 << 20  # of all programs together; the newest stays whatever its size
# With more programs than this for the same shapes, a steering input is more like a frame counter
# than a mode, and an If on it runs both branches.
_MOST_FROZEN_BRANCHES = 8
_MOST_RECENT = 4  # that the compiled binding tries before Python looks one up

Feed = Mapping[str, Any]
Arrays = dict[str, NDArray[Any]]

_run_recent: Callable[..., list[NDArray[Any]] | None] = lambda *_: None  # noqa: E731
if ffi.bind().name == "pybind11":
    from pkg.ffi._pybind11 import run_recent

    _run_recent = run_recent


class NodeArg(NamedTuple):
    """A model's input or output. An open dimension is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


class _Key(NamedTuple):
    """All that a program depends on."""

    layout: Hashable  # the outputs asked for, and each input's name, shape and dtype
    steering: tuple[tuple[str, bytes], ...]  # the inputs that decided a shape or a branch


class _Variant(NamedTuple):
    """One of a session's programs. csrc/python/program.cpp reads the first three fields."""

    program: Program
    outputs: tuple[str, ...]  # as they were asked for, so empty for all
    steering: tuple[tuple[str, NDArray[Any]], ...]
    workspace_bytes: int
    last_used: list[int]  # one number, which changes


def _key(layout: Hashable, steering: Sequence[str], arrays: Arrays) -> _Key:
    return _Key(layout, tuple([(n, arrays[n].tobytes()) for n in steering if n in arrays]))


def _describe(declared: Sequence[Declared]) -> list[NodeArg]:
    return [NodeArg(item.name, item.type, list(item.shape or ())) for item in declared]


class InferenceSession:
    """Runs an ONNX model, given as a path or as bytes. Threads may share it.

    The first run with new shapes, or with new values of an input that decides a shape or a branch,
    records a program. The programs share their weights, and the least recently used are dropped.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        options = SessionOptions() if sess_options is None else sess_options
        self._threads = thread_limit(options)
        check_providers(providers)
        self._options = copy.deepcopy(options)
        self._model = model = Model(path_or_bytes)
        self._dtypes = {item.name: item.dtype for item in (*model.inputs, *model.overridable)}
        # These three are replaced and never changed, so that neither threads nor forks need a lock.
        self._variants: dict[_Key, _Variant] = {}
        self._steering_names: frozenset[tuple[str, ...]] = frozenset()
        self._recent: tuple[_Variant, ...] = ()  # the last used first
        self._clock = itertools.count(1)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feed,
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """New arrays for those outputs, or for all of them if there are no names."""
        if run_options is not None and not isinstance(run_options, RunOptions):
            raise TypeError(f"run: run_options must be our RunOptions, got {run_options!r}")
        return _run_recent(self._recent, output_names, input_feed) or self._find_and_run(
            output_names, input_feed
        )

    def _find_and_run(self, output_names: Sequence[str] | None, feed: Feed) -> list[NDArray[Any]]:
        if isinstance(output_names, str):
            raise TypeError(f"run: output_names must be a list or None, got {output_names!r}")
        arrays, outputs = self._as_arrays(feed), () if output_names is None else (*output_names,)
        layout = outputs, frozenset([(name, a.shape, a.dtype) for name, a in arrays.items()])
        variant = self._find(layout, arrays) or self._record(layout, arrays, outputs)
        variant.last_used[0] = next(self._clock)
        if not self._recent or self._recent[0] is not variant:
            others = [other for other in self._recent if other is not variant]
            self._recent = (variant, *others[: _MOST_RECENT - 1])
        return [*variant.program(*[arrays[spec.name] for spec in variant.program.inputs])]

    def _as_arrays(self, feed: Feed) -> Arrays:
        if not isinstance(feed, Mapping):
            raise TypeError(f"run: input_feed must map names to arrays, got {type(feed).__name__}")
        arrays = dict(feed)
        for name, value in arrays.items():
            if name not in self._dtypes:
                known = [item.name for item in self._model.inputs]
                raise ValueError(f"run: the model has no input {name!r}; it takes {known}")
            if not is_array(value):
                arrays[name] = plain_input("run", name, value, self._dtypes[name])
        return arrays

    def _find(self, layout: Hashable, arrays: Arrays) -> _Variant | None:
        for steering in self._steering_names:
            if variant := self._variants.get(_key(layout, steering, arrays)):
                return variant
        return None

    def _record(self, layout: Hashable, arrays: Arrays, outputs: tuple[str, ...]) -> _Variant:
        select = sum(key.layout == layout for key in self._variants) >= _MOST_FROZEN_BRANCHES
        recording = self._model.record(arrays, outputs or None, select=select)
        loaded = LoadedProgram(recording.file, threads=self._threads)
        steering = tuple((name, arrays[name].copy()) for name in recording.steering)
        size = loaded.number(Field.WORKSPACE_BYTES)
        variant = _Variant(Program._of(loaded), outputs, steering, size, [0])
        self._steering_names |= {recording.steering}
        self._keep(_key(layout, recording.steering, arrays), variant)
        return variant

    def _keep(self, key: _Key, variant: _Variant) -> None:
        """Adds one, and as many of the most recently used as the limits allow."""
        kept, room = {key: variant}, MOST_WORKSPACE_BYTES - variant.workspace_bytes
        for old_key, old in sorted(self._variants.items(), key=lambda item: -item[1].last_used[0]):
            if len(kept) < MOST_PROGRAMS and old.workspace_bytes <= room and old_key != key:
                kept[old_key] = old
                room -= old.workspace_bytes
        self._variants, self._recent = kept, ()

    def get_inputs(self) -> list[NodeArg]:
        return _describe(self._model.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return _describe(self._model.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The weights that a feed may replace."""
        return _describe(self._model.overridable)

    def get_modelmeta(self) -> Metadata:
        return copy.deepcopy(self._model.metadata)

    def get_session_options(self) -> SessionOptions:
        return copy.deepcopy(self._options)

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        check_providers(providers)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back on."""
