"""What the benchmarks time. Each module here has a list, `WORKLOADS`.

Workloads are source text, since each peer runs in a process of its own, MXNet under an old NumPy.
"""

import importlib
import pkgutil
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Code:
    """One library's way to do the work. `expression` is timed, and its value is the result.

    Both parts see the workload's arrays and their own library: `np` and `npx` (Twinops's, NumPy's
    or MXNet's), `torch` and `F`, or what bench/peers/libraries.py offers for onnxruntime and MKL.
    For PyTorch and MXNet the arrays have
    been converted to that library's type. Setup statements are separated by newlines.
    """

    expression: str
    setup: str = ""
    # Brings the result to Twinops's layout, outside the timing: an expression in `result`.
    compare: str = "result"


@dataclass(frozen=True)
class Workload:
    name: str
    twinops: Code | str
    # Statements that make NumPy arrays; `random(*shape)` gives seeded float32 normals.
    arrays: str = ""
    # By peer: "numpy", "torch", "onnxruntime", "mkl" or "mxnet". A suffix names a second way to use
    # the same library, as in "torch/channels_last".
    peers: dict[str, Code | str] = field(default_factory=dict)
    # A small one joins `make bench`, and is timed at one thread only.
    small: bool = False
    # Results agree to this tolerance before they are timed; random ones, in mean and spread.
    tolerance: float = 1e-5
    is_random: bool = False
    # The command lines with which it joins `make bench-ops`; see bench/c/runner.c.
    runner: tuple[str, ...] = ()


def as_code(code: Code | str) -> Code:
    return code if isinstance(code, Code) else Code(code)


def all_workloads() -> list[Workload]:
    modules = sorted(module.name for module in pkgutil.iter_modules(__path__))
    return [w for name in modules for w in importlib.import_module(f"{__name__}.{name}").WORKLOADS]
