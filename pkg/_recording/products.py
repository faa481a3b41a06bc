"""The products other than `matmul`, which is a ufunc, in terms of it."""

import math
import string
from typing import Any

import numpy
from numpy.lib.stride_tricks import sliding_window_view

from pkg._recording.errors import refusal
from pkg._recording.operands import as_array, axes_of, read, result
from pkg._recording.placeholder import lowers


@lowers(numpy.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = as_array(a), as_array(b)
    if not numpy.iterable(axes):
        axes = range(-axes, 0), range(axes)
    left, right = axes_of(axes[0], a.ndim), axes_of(axes[1], b.ndim)
    if (summed := [a.shape[i] for i in left]) != [b.shape[i] for i in right]:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not agree along the summed axes")
    a = numpy.moveaxis(a, left, range(-len(left), 0))
    b = numpy.moveaxis(b, right, range(len(right)))
    rows, columns = a.shape[: a.ndim - len(left)], b.shape[len(right) :]
    count = math.prod(summed)
    product = a.reshape(math.prod(rows), count) @ b.reshape(count, math.prod(columns))
    return product.reshape(rows + columns).copy()


@lowers(numpy.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if not a.ndim or not b.ndim:
        return a * b
    return a @ b if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@lowers(numpy.inner)
def inner(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return dot(a, b.T) if b.ndim <= 2 or not a.ndim else tensordot(a, b, (-1, -1))


@lowers(numpy.vdot)
def vdot(a: Any, b: Any) -> Any:
    return as_array(a).ravel() @ as_array(b).ravel()


@lowers(numpy.outer)
def outer(a: Any, b: Any) -> Any:
    return as_array(a).ravel()[:, None] * as_array(b).ravel()


@lowers(numpy.cross)
def cross(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        raise refusal("numpy.cross is recorded only for vectors of 3 elements")
    terms = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return numpy.stack(terms, axis=-1)


@lowers(numpy.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    short, long = sorted((numpy.atleast_1d(as_array(x)) for x in (v, a)), key=len)
    reach = len(short) - 1
    pads: dict[str, Any] = {"valid": 0, "same": ((reach + 1) // 2, reach // 2), "full": reach}
    if mode not in pads or long.ndim > 1 or short.ndim > 1:
        raise ValueError(f"convolve takes two vectors, and a mode among {[*pads]}")
    return sliding_window_view(numpy.pad(long, pads[mode]), len(short)) @ short[::-1]


def _spell_out(subscripts: str, arrays: list[Any]) -> tuple[list[str], str]:
    """A letter for each axis of each operand, and of the result."""
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    hidden = [
        array.ndim - len(t.replace("...", "")) for t, array in zip(terms, arrays, strict=True)
    ]
    if not arrow:
        output = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    terms = [t.replace("...", spare[:n][::-1]) for t, n in zip(terms, hidden, strict=True)]
    return terms, output.replace("...", spare[: max(hidden)][::-1])


def _arranged(array: Any, letters: str, groups: list[list[str]]) -> Any:
    """One axis for each group, after summing over the letters that are in none."""
    kept = [letter for group in groups for letter in group]
    if summed := tuple(i for i, letter in enumerate(letters) if letter not in kept):
        array = as_array(array.sum(summed, array.dtype))
    letters = "".join(letter for letter in letters if letter in kept)
    sizes = dict(zip(letters, array.shape, strict=True))
    shape = [math.prod(sizes[letter] for letter in group) for group in groups]
    return array.transpose([*map(letters.index, kept)]).reshape(shape)


@lowers(numpy.einsum)
def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    """From left to right, each pair as one batched product."""
    if not isinstance(subscripts, str):
        raise refusal("numpy.einsum is recorded only with a string of subscripts")
    arrays = [*map(as_array, operands)]
    numpy.einsum(subscripts, *(numpy.ones((1,) * array.ndim) for array in arrays))  # checks them
    terms, output = _spell_out(subscripts, arrays)
    if any(len(set(term)) < len(term) for term in terms):
        raise refusal("numpy.einsum cannot be recorded with a diagonal: use np.diagonal")
    if len(terms) == 1 and len(output) == len(terms[0]):  # a view, in NumPy too
        return arrays[0].transpose([*map(terms[0].index, output)])
    sizes: dict[str, int] = {}
    for term, array in zip(terms, arrays, strict=True):
        for letter, size in zip(term, array.shape, strict=True):
            sizes[letter] = numpy.broadcast_shapes(sizes.get(letter, 1), size)[0]
    dtype = numpy.result_type(*(array.dtype for array in arrays))
    total, *rest = (
        numpy.broadcast_to(array.astype(dtype, copy=False), [sizes[letter] for letter in term])
        for term, array in zip(terms, arrays, strict=True)
    )
    letters = terms[0]
    for place, (term, array) in enumerate(zip(terms[1:], rest, strict=True), 2):
        later = output + "".join(terms[place:])
        batch = [[c] for c in letters if c in term and c in later]
        summed = [c for c in letters if c in term and c not in later]
        rows = [c for c in letters if c not in term and c in later]
        columns = [c for c in term if c not in letters and c in later]
        left = _arranged(total, letters, [*batch, rows, summed])
        right = _arranged(array, term, [*batch, summed, columns])
        letters = "".join([*(c for [c] in batch), *rows, *columns])
        total = (left @ right if summed else left * right).reshape([sizes[c] for c in letters])
    return result(read(_arranged(total, letters, [[letter] for letter in output])))
