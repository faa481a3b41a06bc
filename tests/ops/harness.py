"""Running a `Case`, forward and backward, and judging what it gives."""

import numpy
import pytest

from pkg._library.table import OPS
from tests.helpers import assert_identical
from tests.ops.case import all_cases, arrays_in, values

pytest.importorskip("ml_dtypes")  # which gives NumPy the name "bfloat16"

CASES = [case for case in all_cases() if not case.is_nameless]
NAMELESS = [case for case in all_cases() if case.is_nameless]
DEFINED = [case for case in CASES if case.sets_elements]
SMALL = (3, 19)
# Times the largest magnitude in a result, or 1. docs/python.md states these.
TOLERANCES = {"float64": 1e-13, "float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}


def for_each(cases, repeats_calls=False):
    slow = pytest.mark.cpu_only("too many calls of a kernel that is slow to emulate")
    marked = [pytest.param(c, marks=[slow] * (repeats_calls and c.slow_on_gpu)) for c in cases]
    return pytest.mark.parametrize("case", marked, ids=str)


def as_list(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def has_gradient(case):
    return bool(OPS[case.op].backward or OPS[case.op].splits)


def forward(binding, case, keywords):
    return as_list(binding.function(OPS[case.op])(**keywords))


def record(binding, case, keywords):
    """The results in training mode, heads for them, and `back` as a function of a list."""
    results, back = binding.npx.vjp(binding.function(OPS[case.op]), **keywords)
    several = isinstance(results, tuple | list)
    # Quarters, which every float holds.
    heads = [
        numpy.asarray((values(result.shape, "int8", 3 + place) + 1).astype("float32") / 4)
        for place, result in enumerate(as_list(results))
    ]
    return as_list(results), heads, lambda heads, **to: back(heads if several else heads[0], **to)


def everything(binding, case, keywords, arrange=None):
    """The results, and then any that `vjp` and `back` give. `arrange` lays out the heads."""
    results = forward(binding, case, keywords)
    if not has_gradient(case):
        return results
    recorded, heads, back = record(binding, case, keywords)
    return [*results, *recorded, *back([*map(arrange, heads)] if arrange else heads).values()]


def directions(binding, case, keywords):
    """Forward and backward: the arrays that each reads, and `run(arrays, **options)`."""
    yield arrays_in(keywords), lambda arrays, **to: forward(binding, case, keywords | arrays | to)
    if has_gradient(case):
        _, heads, back = record(binding, case, keywords)
        dtypes = [gradient.dtype for gradient in back(heads).values()]
        heads = dict(enumerate(head.astype(dtypes[0]) for head in heads))
        yield heads, lambda arrays, **to: [*back([*arrays.values()], **to).values()]


def expected_results(case, keywords, training=False):
    mode = {"training": training} if OPS[case.op].uses_training else {}
    return [*map(numpy.asarray, as_list(case.reference(**keywords, **mode)))]


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.shape, ours.dtype.name) == (theirs.shape, theirs.dtype.name)
        if ours.astype(theirs.dtype, copy=False).tobytes() != theirs.tobytes():
            assert_identical(ours, theirs)
            pytest.fail("equal values, but other bits")


def _as_integers(array, dtype):
    """Floats are truncated and saturate, and integers wrap."""
    if array.dtype.kind == "f" and dtype.kind in "iu":
        array = array.clip(numpy.iinfo(dtype).min, numpy.iinfo(dtype).max)
    return array.astype(dtype)


def assert_close(actual, expected, precision=None):
    """To the tolerance of `precision`, or else of each result's own dtype. Integers are exact."""
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        if ours.dtype.name not in TOLERANCES:
            assert numpy.array_equal(ours, _as_integers(theirs, ours.dtype))
            continue
        tolerance = max(TOLERANCES.get(name, 0) for name in (ours.dtype.name, precision))
        ours, theirs = ours.astype(float), theirs.astype(float)
        finite = numpy.isfinite(theirs)
        if not finite.all():
            assert_identical(ours[~finite], theirs[~finite])
            ours, theirs = ours[finite], theirs[finite]
        assert abs(ours - theirs).max(initial=0) <= tolerance * abs(theirs).max(initial=1)


def assert_right(case, keywords, results):
    """`results` may go on with the others from `everything`."""
    expected = expected_results(case, keywords)
    assert results[0].dtype.name == case.result_dtype(keywords)
    assert results[0].shape == expected[0].shape
    if case.sets_elements:
        assert_close(results[: len(expected)], expected)


def assert_delivered(req, out, before, results):
    if req == "add":
        assert_close(out, [a + b for a, b in zip(before, results, strict=True)])
    else:
        assert_same(out, before if req == "null" else results)


def overlapping(source, target, shift):
    """A copy of `source`, and an array like `target` that starts `shift` bytes after it."""
    memory = numpy.zeros(8 + max(source.nbytes, target.nbytes + shift), "uint8")
    copy = numpy.ndarray(source.shape, source.dtype, memory, 8)
    copy[...] = source
    return copy, numpy.ndarray(target.shape, target.dtype, memory, 8 + shift)


def assert_gradient_is_right(binding, case, keywords):
    """Along a random direction of each float64 array, by central differences of the reference."""
    results, heads, back = record(binding, case, keywords)
    assert_close(results, expected_results(case, keywords, training=True))
    gradients, step = back(heads), 1e-8

    def moved(name, offset):
        results = expected_results(case, keywords | {name: keywords[name] + offset}, training=True)
        return [numpy.where(numpy.isfinite(result), result, 0) for result in results]

    floats = [name for name, array in arrays_in(keywords).items() if array.dtype == "float64"]
    assert sorted(gradients) == sorted(set(floats).difference(OPS[case.op].updated))
    for name, gradient in gradients.items():
        assert gradient.shape == keywords[name].shape
        direction = values(gradient.shape, "float64", 9)
        sides = zip(moved(name, step * direction), moved(name, -step * direction), strict=True)
        slope = sum(((a - b) * h).sum() for (a, b), h in zip(sides, heads, strict=True)) / step / 2
        error = abs((gradient * direction).sum() - slope)
        assert error <= 1e-5 * max(numpy.linalg.norm(gradient), 1), f"the gradient of {name}"
