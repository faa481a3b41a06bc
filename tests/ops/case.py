"""A `Case` says how to call an operator and what it must give.

Each family lists its own as `CASES` in `tests/ops/<family>/cases.py`. Those files must not import
`pkg`, as the C tests read them without it: their test functions use the `np`, `npx` and `invoke`
fixtures.
"""

import importlib
import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy

STREAM = {"seed": 7, "offset": 3}


def arrays_in(keywords):
    return {name: value for name, value in keywords.items() if isinstance(value, numpy.ndarray)}


def inputs_in(keywords):
    """(name, array) pairs, with one for each item of a variadic input, which is a list."""
    return [
        (name, item)
        for name, value in keywords.items()
        for item in (value if isinstance(value, list) else [value])
        if isinstance(item, numpy.ndarray)
    ]


# ---- Rules for the dtype of a result


def same_dtype(keywords):
    """The `dtype` keyword, or else the dtype of the first array."""
    return keywords.get("dtype") or inputs_in(keywords)[0][1].dtype.name


def float_dtype(keywords):
    """As `same_dtype`, but integers become the default float."""
    return dtype if "float" in (dtype := same_dtype(keywords)) else "float32"


def layer_dtype(data, weights):
    """The rule of a layer whose arrays have these names: no data is narrowed to a half float."""

    def rule(keywords):
        of_data, of_weights = keywords[data].dtype.name, keywords[weights].dtype.name
        if "float" not in of_weights:
            return of_data if "float" in of_data else "float32"
        is_narrowed = of_weights.endswith("16") and of_data != of_weights
        return "float32" if is_narrowed else of_weights

    return rule


class Case(NamedTuple):
    op: str
    # ((rows, width) or (), dtype) -> the keywords of a call of about that size. Either may be 0.
    make: Callable
    # Keywords -> the results, in float64 or exact, by plain NumPy. Its finite differences check the
    # gradient. It also gets `training`, if the operator reads that mode.
    reference: Callable
    label: str = ""  # tells apart the cases of one operator
    result_dtype: Callable = same_dtype  # keywords -> the name of the first result's dtype
    # (Draw, dtype) -> keywords, with the ranks and options that `make` does not reach
    draw: Callable | None = None
    large: tuple[int, int] = (301, 503)  # enough work for several threads
    takes_0d: bool = True
    exact: bool = True  # the same bits on every instruction set and device
    refused: tuple[str, ...] = ()  # dtypes that are a TypeError
    sets_elements: bool = True
    slow_on_gpu: bool = False  # spares the emulator the tests that repeat a call many times

    def __str__(self):
        return f"{self.op} {self.label}".strip()

    @property
    def is_nameless(self):
        """Then it gets the few tests of test_nameless_operators.py, in place of all the others."""
        return self.op.startswith("_")


def nameless(op, make, reference, label="", **fields):
    """The case of an operator with no Python name. Its result has the dtype of the reference's."""

    def quiet(**keywords):
        with numpy.errstate(all="ignore"):
            return reference(**keywords)

    fields.setdefault("result_dtype", lambda keywords: quiet(**keywords).dtype.name)
    return Case(op, make, quiet, label, **fields)


# For an operator that does arithmetic on an array with axes.
LAYER = {"takes_0d": False, "result_dtype": float_dtype, "exact": False}


def all_cases():
    families = sorted(path.parent.name for path in Path(__file__).parent.glob("*/cases.py"))
    modules = (importlib.import_module(f"tests.ops.{family}.cases") for family in families)
    return [case for module in modules for case in module.CASES]


def values(shape, dtype, seed=0):
    """Numbers that every dtype holds, and whose sums do not overflow."""
    rng = numpy.random.default_rng(seed)
    if numpy.dtype(dtype).kind in "biu":
        return numpy.asarray(rng.integers(0, 4, shape, "uint8")).astype(dtype)
    return numpy.asarray(rng.random(shape, "float32") * 4 - 2).astype(dtype)


def as_in_numpy(name):
    """A reference that passes the keywords, but for `copy`, to NumPy's function in their order."""
    return lambda copy=False, **keywords: getattr(numpy, name)(*keywords.values())


class Draw(random.Random):
    """Seeded choices for a call whose arrays have up to about `room` elements."""

    def __init__(self, seed, room):
        super().__init__(seed)
        self.room = room

    def pick(self, *choices):
        return self.choice(choices)

    def one_in(self, times):
        return self.randrange(times) == 0

    def size(self, most):
        return self.randint(1, max(int(most), 1))

    def shape(self, ndim=None, room=None, least_ndim=0):
        """Mostly of similar sizes, and now and then with one long axis."""
        room, shape = max(room or self.room, 1), []
        for left in range(self.randint(least_ndim, 5) if ndim is None else ndim, 0, -1):
            shape.insert(
                0, self.size(room if self.one_in(8) else min(2 * room ** (1 / left), room))
            )
            room = max(room // shape[0], 1)
        return tuple(shape)

    def broadcast_shape(self, shape):
        """One that broadcasts to `shape`."""
        kept = shape[self.randint(0, len(shape)) :]
        return tuple(1 if self.one_in(3) else size for size in kept)

    def values(self, shape, dtype):
        return values(shape, dtype, self.getrandbits(32))

    def integers(self, low, high, shape):
        """From `low` up to but not including `high`, which may be arrays."""
        return numpy.asarray(
            numpy.random.default_rng(self.getrandbits(32)).integers(low, high, shape)
        )
