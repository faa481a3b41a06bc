"""The rows of `make bench`, each with a timer for every contender."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy

import pkg
from bench.common import Timer, make_arrays, python_timer
from bench.conventions.from_c import c_timer
from bench.library import allocation_timer
from bench.workloads import Code, all_workloads, as_code
from pkg._library.table import OPS

BINDINGS = ("ctypes", "cffi", "pybind11")
SIZES = [4**power for power in range(12)]


def _shapes_of(size: int, ndim: int) -> list[tuple[int, ...]]:
    if ndim == 1:
        return [(size,)]
    sides = (side for side in range(1, size + 1) if size % side == 0)
    return [(side, *rest) for side in sides for rest in _shapes_of(size // side, ndim - 1)]


SHAPES = _shapes_of(120, 6)  # 2016 of them, all the same work


@dataclass
class Case:
    group: str  # a key of `SECTIONS` in report.py
    name: str
    code: Code
    arrays: str = ""
    others: dict[str, tuple[Code, dict[str, Any]]] = field(default_factory=dict)

    @functools.cached_property
    def timers(self) -> dict[str, Timer]:
        arrays = {**make_arrays(self.arrays), "numpy": numpy}
        timers = {}
        for name in BINDINGS:
            binding = pkg.bind(name)
            names = {"np": binding.np, "npx": binding.npx, "noop": binding.function(OPS["_noop"])}
            timers[name] = python_timer(self.code, {**arrays, **names})
        if self.group in ("operators", "keywords", "sizes"):
            timers["C"] = c_timer(self.code, arrays)
        if self.group == "operators":
            result = eval(self.code.expression, {**arrays, "np": pkg.np, "npx": pkg.npx})
            timers["allocation"] = allocation_timer(result)
        for name, (code, names) in self.others.items():
            timers[name] = python_timer(code, {**arrays, **names})
        return timers


def _operator_cases() -> list[Case]:
    cases = []
    for workload in all_workloads():
        code = as_code(workload.twinops)
        if not workload.small or (workload.ordinary and "numpy" not in workload.peers):
            continue
        if code.setup or "npx.vjp" in code.expression:  # C's timer takes one plain call
            continue
        group = "ordinary" if workload.ordinary else "operators"
        case = Case(group, workload.name, code, workload.arrays)
        if "numpy" in workload.peers:
            case.others["NumPy"] = as_code(workload.peers["numpy"]), {"np": numpy}
        cases.append(case)
    return cases


def _keyword_case(count: int) -> Case:
    code = Code(f"noop({', '.join(f'k{i}={i + 1}' for i in range(count))})")
    python: dict[str, Any] = {}
    exec(f"def noop({OPS['_noop'].signature()}): pass", python)
    name = f"{count} keyword{'s' * (count > 1)}" if count else "empty call"
    return Case("keywords", name, code, others={"Python def": (code, python)})


def _shape_cases() -> list[Case]:
    """The same work on shapes that take turns, since a binding may remember a result's shape."""
    calls = {
        "one_hot": ("npx.one_hot(next(given), depth=2)", "[numpy.zeros(s, 'f4') for s in shapes]"),
        "full": ("np.full(next(given), 3.0)", "shapes"),
    }
    return [
        Case(
            "shapes",
            f"{name}, {count} shape{'s' * (count > 1)}",
            # A cycle for each binding: one that they shared could give each the same few shapes.
            Code(call, "import itertools\ngiven = itertools.cycle(items)"),
            f"shapes = {SHAPES[:count]}\nitems = {items}",
        )
        for name, (call, items) in calls.items()
        for count in (1, 2, len(SHAPES))
    ]


def _size_case(size: int) -> Case:
    numpy_copy = Code("x.copy()"), dict[str, Any]()
    return Case(
        "sizes", str(size), Code("npx.copy(x)"), f"x = random({size})", {"NumPy": numpy_copy}
    )


_TWENTY = """
def twenty(npx, x):
    for weight, bias in layers:
        x = npx.fully_connected(x, weight, bias, flatten=False)
        x = npx.leaky_relu(x, act_type="elu", slope=1.0)
        x = npx.pooling(x, kernel=(3,), pad=(1,), pool_type="avg")
        x = npx.softmax(x, axis=-1, temperature=0.5)
    return x
"""
_LAYERS = "layers = [(random(8, 8), random(8)) for _ in range(5)]; x = random(1, 1, 8)"


class _WholeFunction(Case):
    """A call at a time on each binding, and then as a program on each."""

    @functools.cached_property
    def timers(self) -> dict[str, Timer]:
        names = make_arrays(self.arrays)
        exec(self.code.setup, names)
        timers = {}
        for binding in map(pkg.bind, BINDINGS):
            function, x = functools.partial(names["twenty"], binding.npx), names["x"]
            program = binding.npx.compile(function, x)
            numpy.testing.assert_allclose(program(x), function(x), rtol=1e-4)
            for name, each in ((binding.name, function), (f"once, {binding.name}", program)):
                timers[name] = python_timer(Code(self.code.expression), {"f": each, "x": x})
        return timers


CASES = [
    *_operator_cases(),
    _WholeFunction("whole", "twenty operators", Code("f(x)", _TWENTY), _LAYERS),
    *_shape_cases(),
    *map(_keyword_case, (0, 1, 2, 4, 8, 14)),
    *map(_size_case, SIZES),
]
