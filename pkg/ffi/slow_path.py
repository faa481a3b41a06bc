"""Where every binding sends a call whose arguments are not all plain.

It makes them plain and calls the binding again, hands a request that only NumPy can serve to NumPy,
or raises.
"""

import functools
from collections.abc import Callable
from typing import Any

from pkg._arrays import outputs
from pkg._arrays.convert import refuse_masked
from pkg._library.table import Function, Op, Values
from pkg.ffi import codegen
from pkg.ffi.call import Call
from pkg.ffi.errors import call_as
from pkg.ffi.numpy_options import choose
from pkg.ffi.values import plain_reqs

_binder_of = functools.cache(codegen.define_binder)

# One for each function that is being recorded. Any of them takes every call that has a placeholder,
# and gives NotImplemented for the others.
interceptors: list[Callable[[Call, Op, Values], Any]] = []


def bind_arguments(op: Op, args: tuple[Any, ...], kwargs: Values) -> Values:
    """Every argument of the signature by name, but `ctx`, which becomes `device`."""
    values: Values = _binder_of(op)(*args, **kwargs)
    if (ctx := values.pop("ctx", None)) is not None:
        if values["device"] is not None:
            raise TypeError(f"{op.name}: give `device` or its older name `ctx`, not both")
        values["device"] = ctx
    return values


def run(call: Call, op: Op, values: Values) -> Any:
    """`values` is what `bind_arguments` returns, and is settled in place."""
    if isinstance(make := choose(op, values), Op):
        return call(make, values)
    out = values["out"]
    reqs = plain_reqs(op, out, values["req"])
    if out is None:
        return make(call, op, values)
    for arg in op.inputs:
        if not arg.shape_only:  # `out` has no place for a mask
            refuse_masked(op.name, arg.name, values[arg.name])
    result = make(call, op, values)
    reqs = ["null"] * len(reqs) if op.name.startswith("empty") else reqs
    given = outputs.deliver(op.name, result if op.splits else [result], outputs.items_of(out), reqs)
    return given if op.splits else tuple(given) if isinstance(out, tuple | list) else out


def _record_or_run(call: Call, op: Op, values: Values) -> Any:
    for intercept in interceptors[:1]:
        if (recorded := intercept(call, op, values)) is not NotImplemented:
            return recorded
    return run(call, op, values)


def _infer(call: Call, op: Op, values: Values) -> Any:
    return call.infer(op, call.plain(op, values))


def make_handler(call: Call, op: Op, infers: bool) -> Function:
    act = _infer if infers else _record_or_run
    return lambda *args, **kwargs: call_as(op.name, act, call, op, bind_arguments(op, args, kwargs))
