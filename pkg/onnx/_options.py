"""onnxruntime's options. Those that cannot change a result are accepted, and the rest raise."""

import dataclasses
import enum
import operator
from collections.abc import Sequence
from typing import Any

from pkg._library import limit

CPU_PROVIDER = "CPUExecutionProvider"

_HARMLESS_ENTRIES = (
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.inter_op.allow_spinning",
    "session.intra_op.allow_spinning",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
)


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclasses.dataclass(slots=True)
class SessionOptions:
    """`intra_op_num_threads` limits a session's threads. The others have no effect."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    # A session refuses these two unless they are off, since each promises a file.
    enable_profiling: bool = False
    optimized_model_filepath: str = ""
    _entries: dict[str, str] = dataclasses.field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if key not in _HARMLESS_ENTRIES:
            raise ValueError(
                f"SessionOptions: the entry {key!r} is not supported; these are: "
                + ", ".join(_HARMLESS_ENTRIES)
            )
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]


@dataclasses.dataclass(slots=True)
class RunOptions:
    """None of these has an effect."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False


def thread_limit(options: SessionOptions) -> int:
    """Checks a session's options, and returns its most threads, or 0 for the library's."""
    if not isinstance(options, SessionOptions):
        kind = f"{type(options).__module__}.{type(options).__name__}"
        raise TypeError(f"InferenceSession: sess_options must be our SessionOptions, got a {kind}")
    for name, instead in [
        ("enable_profiling", "pkg.profiler"),
        ("optimized_model_filepath", "twinops-convert"),
    ]:
        if getattr(options, name):
            raise ValueError(f"InferenceSession: {name} is not supported: use {instead}")
    try:
        threads = operator.index(options.intra_op_num_threads)
    except TypeError as error:
        raise TypeError(f"InferenceSession: intra_op_num_threads: {error}") from None
    return min(max(threads, 0), int(limit(b"threads")))


def check_providers(providers: Sequence[Any] | None) -> None:
    """They are in order of preference, so any list will do that has the CPU's."""
    if isinstance(providers, str):
        raise TypeError(f"InferenceSession: providers must be a list, got {providers!r}")
    names = [item[0] if isinstance(item, tuple | list) else item for item in providers or ()]
    if names and CPU_PROVIDER not in names:
        raise ValueError(
            f"InferenceSession: models run on the CPU, so providers must include {CPU_PROVIDER!r}; "
            f"got {names}"
        )


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def disable_telemetry_events() -> None:
    """Twinops has no telemetry."""


def set_default_logger_severity(severity: int) -> None:
    """Twinops writes no log."""
