"""onnxruntime's `InferenceSession`, over a bounded set of programs."""

import copy
import dataclasses
import itertools
import operator
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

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

Feed = Mapping[str, Any]
Arrays = dict[str, NDArray[Any]]


class NodeArg(NamedTuple):
    """A model's input or output. An open dimension is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


class _Key(NamedTuple):
    """All that a program depends on."""

    layout: Hashable  # the outputs asked for, and each input's name, shape and dtype
    steering: tuple[tuple[str, bytes], ...]  # the inputs that decided a shape or a branch


@dataclasses.dataclass(slots=True)
class _Variant:
    program: Program
    pick_inputs: Callable[[Feed], Sequence[Any]]
    workspace_bytes: int
    last_used: int = 0


def _picker(names: Sequence[str]) -> Callable[[Feed], Sequence[Any]]:
    if len(names) > 1:
        return operator.itemgetter(*names)
    if not names:
        return lambda feed: ()
    (name,) = names
    return lambda feed: (feed[name],)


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
        self._last_run: tuple[Any, ...] = (None, None, None, -1, ())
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
        # Most runs are like the last, and that program checks shapes and dtypes faster than we can.
        program, pick_inputs, names, count, steering = self._last_run
        try:
            if len(input_feed) == count and output_names == names:
                for name, data, dtype, shape in steering:
                    value = input_feed[name]
                    if value.tobytes() != data or value.dtype != dtype or value.shape != shape:
                        break
                else:
                    return [*program(*pick_inputs(input_feed))]
        except (AttributeError, KeyError, TypeError, ValueError):
            pass
        return self._find_and_run(output_names, input_feed)

    def _find_and_run(self, output_names: Sequence[str] | None, feed: Feed) -> list[NDArray[Any]]:
        if isinstance(output_names, str):
            raise TypeError(f"run: output_names must be a list or None, got {output_names!r}")
        arrays, outputs = self._as_arrays(feed), () if output_names is None else (*output_names,)
        layout = outputs, frozenset([(name, a.shape, a.dtype) for name, a in arrays.items()])
        key, variant = self._find(layout, arrays) or self._record(layout, arrays, outputs)
        variant.last_used = next(self._clock)
        steering = [(n, data, arrays[n].dtype, arrays[n].shape) for n, data in key.steering]
        names = copy.copy(output_names)
        self._last_run = variant.program, variant.pick_inputs, names, len(arrays), steering
        return [*variant.program(*variant.pick_inputs(arrays))]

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

    @staticmethod
    def _key(layout: Hashable, steering: Sequence[str], arrays: Arrays) -> _Key:
        return _Key(layout, tuple([(n, arrays[n].tobytes()) for n in steering if n in arrays]))

    def _find(self, layout: Hashable, arrays: Arrays) -> tuple[_Key, _Variant] | None:
        for steering in self._steering_names:
            if variant := self._variants.get(key := self._key(layout, steering, arrays)):
                return key, variant
        return None

    def _record(
        self, layout: Hashable, arrays: Arrays, outputs: Sequence[str]
    ) -> tuple[_Key, _Variant]:
        frozen = sum(key.layout == layout for key in self._variants)
        recording = self._model.record(
            arrays, outputs or None, select=frozen >= _MOST_FROZEN_BRANCHES
        )
        loaded = LoadedProgram(recording.file, threads=self._threads)
        variant = _Variant(
            Program._of(loaded), _picker(recording.inputs), loaded.number(Field.WORKSPACE_BYTES)
        )
        key = self._key(layout, recording.steering, arrays)
        self._steering_names |= {recording.steering}
        self._keep(key, variant)
        return key, variant

    def _keep(self, key: _Key, variant: _Variant) -> None:
        """Adds one, and as many of the most recently used as the limits allow."""
        kept, room = {key: variant}, MOST_WORKSPACE_BYTES - variant.workspace_bytes
        for old_key, old in sorted(self._variants.items(), key=lambda item: -item[1].last_used):
            if len(kept) < MOST_PROGRAMS and old.workspace_bytes <= room and old_key != key:
                kept[old_key] = old
                room -= old.workspace_bytes
        self._variants = kept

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
