"""Calling an operator with arguments of any sort, by making them plain."""

import functools
from collections.abc import Callable
from typing import Any

import numpy

from pkg._arrays import outputs
from pkg._arrays.convert import is_array, is_readable, is_untyped, refuse_masked, shape_only
from pkg._arrays.device_array import device_of, empty_like
from pkg._library import modes
from pkg._library.table import OPS, Function, Kind, Op, Values
from pkg.ffi import indexing
from pkg.ffi.packed import infer_by_text
from pkg.ffi.updates import run_updating
from pkg.ffi.values import plain_reqs, plain_values

Spec = tuple[tuple[int, ...], numpy.dtype[Any], str]  # shape, dtype and device


def give_lists_a_dtype(
    op: Op, values: Values, plain: Values, infer: Callable[[Values], Any]
) -> Values:
    """Python's numbers have no dtype: they take a float `out`'s, or else the default float.

    An input that `keeps_doubles` stays float64, so that C rounds it once, unless that would change
    the result's dtype.
    """
    lists = [
        arg
        for arg in op.inputs
        if type(array := plain.get(arg.name)) is numpy.ndarray and array is not values[arg.name]
    ]
    # The `dtype` of topk is that of its indices, which no list should take.
    has_values = op.name == "topk" and values.get("ret_typ", "indices") != "indices"
    if not lists or (values.get("dtype") is not None and not has_values):
        return plain
    dtype = outputs.dtype_of(op.name, values.get("out"))
    if dtype is not None and "dtype" in values and all(arg.keeps_doubles for arg in lists):
        return plain  # the operator converts to any `out`
    if dtype is not None and is_readable(dtype) and dtype.kind in "fV":
        names = [arg.name for arg in lists if op.splits or not arg.keeps_doubles]
        plain |= {
            name: numpy.array(values[name], dtype) for name in names if is_untyped(values[name])
        }
    else:
        dtype = modes.default_float()
    # The first input decides the result's dtype, with any that stand for numbers.
    names = [arg.name for arg in lists if arg.input == 0 or arg.kind is not Kind.TENSOR]
    doubles = [name for name in names if plain[name].dtype == numpy.float64 != dtype]
    if op.splits or not (doubles := [name for name in doubles if is_untyped(values[name])]):
        return plain
    if infer(plain) == infer(plain | {name: shape_only(plain[name], dtype) for name in doubles}):
        return plain
    return plain | {name: plain[name].astype(dtype) for name in doubles}


def without_copies(op: Op, values: Values) -> Values:
    """For inferring: the shapes alone of the inputs that C could read only from a copy."""
    shapes = {}
    for arg in op.inputs:
        value = values.get(arg.name)
        if isinstance(value, numpy.ndarray) and not is_array(value) and is_readable(value.dtype):
            refuse_masked(op.name, arg.name, value)
            shapes[arg.name] = shape_only(value)
    return shapes


def describe_pieces(op: Op, plain: Values) -> list[Spec]:
    """A split's copies, by a slow call that the profiler does not count as a split."""
    whole = plain["ary"]
    specs = infer_by_text(op, {**plain, "ary": numpy.broadcast_to(False, whole.shape)})
    return [(shape, whole.dtype, device_of(whole)) for shape, *_ in specs]


class Call:
    """Calls through one binding's `function(op, infers)`."""

    def __init__(self, function: Callable[[Op, bool], Function]) -> None:
        self.function = function

    def __call__(self, op: Op, values: Values, writes: bool = True) -> Any:
        """`values` may leave arguments out, and has no option that is NumPy's alone."""
        if op.updated:
            return run_updating(op, values, lambda values: self._call(op, values, writes))
        return self._call(op, values, writes)

    def _call(self, op: Op, values: Values, writes: bool) -> Any:
        if op.name in indexing.TABLES and (narrowed := indexing.narrowed(op, values, writes)):
            small_values, finish = narrowed
            return finish(self(op, small_values, writes))
        plain, out = self.plain(op, values), values.get("out")
        reqs = plain_reqs(op, out, values.get("req", "write"))
        if out is None:
            return self.run(op, plain)
        given = outputs.items_of(out)
        if not op.optional_outputs and any(item is None for item in given):
            given = outputs.completed(op.name, given, self.describe(op, plain))
        reqs = reqs if writes else ["null"] * len(reqs)
        outputs.write(op.name, given, reqs, functools.partial(self._run_into, op, plain, reqs))
        return given if op.splits else tuple(given) if isinstance(out, tuple | list) else out

    def plain(self, op: Op, values: Values) -> Values:
        """All of `values` but `out` and `req`, made plain."""
        infer = functools.partial(self.infer, op)
        return give_lists_a_dtype(op, values, plain_values(op, values), infer)

    def run(self, op: Op, plain: Values) -> Any:
        return self.function(op, False)(**plain)

    def infer(self, op: Op, plain: Values) -> Any:
        """(shape, dtype, draws, device) for each output. Not for a split."""
        return self.function(op, True)(**plain)

    def describe(self, op: Op, plain: Values) -> list[Spec]:
        """What `run` would return; for a split, the copies."""
        if not op.splits:
            return [(shape, dtype, device) for shape, dtype, _, device in self.infer(op, plain)]
        if modes.is_profiling:
            return describe_pieces(op, plain)
        return [(view.shape, view.dtype, device_of(view)) for view in self.run(op, plain)]

    def _run_into(self, op: Op, plain: Values, reqs: list[str], targets: tuple[Any, ...]) -> None:
        in_use = {req for req, item in zip(reqs, targets, strict=True) if item is not None}
        if len(in_use) <= 1:
            self.run(op, {**plain, "out": targets, "req": in_use.pop() if in_use else "write"})
            return
        # C takes one request for all outputs.
        results = [None if item is None else empty_like(item) for item in targets]
        self.run(op, {**plain, "out": tuple(results)})
        for result, target, req in zip(results, targets, reqs, strict=True):
            if target is not None:
                self.run(OPS["copy"], {"data": result, "out": target, "req": req})
