"""`npx.vjp`'s forward call. docs/architecture.md says how it finds a backward operator's inputs."""

import functools
from collections.abc import Callable
from typing import Any

from numpy import ndarray

from pkg._arrays import outputs
from pkg._arrays.convert import as_array, is_readable, native, natural_dtype, shape_only
from pkg._arrays.device_array import device_of
from pkg._library import stream
from pkg._library.modes import default_float
from pkg._library.table import OPS, Op, Values
from pkg._transforms.back import Back, Gradient, SplitBack, TableBack, in_training
from pkg._transforms.saving import read_by_backward, stand_in
from pkg.ffi import slow_path
from pkg.ffi.call import Call, without_copies
from pkg.ffi.errors import call_as
from pkg.ffi.numpy_options import cuts_and_axis
from pkg.ffi.updates import run_updating
from pkg.ffi.values import plain_reqs

Forward = Callable[[tuple[Any, ...], Values], tuple[Any, Back]]

_CONSTANTS = frozenset({int, float, bool, str, type, type(None)})
_INTS = frozenset({int})


def _run_split(call: Call, op: Op, values: Values) -> tuple[Any, Back]:
    whole = as_array(values["ary"])
    if not is_readable(whole.dtype):
        raise TypeError(f"ary must hold bools, integers or floats, got {whole.dtype}")
    dtype = native(whole.dtype) if whole.dtype.kind in "fV" else default_float()
    shape, device = whole.shape, device_of(whole)
    pieces = slow_path.run(call, op, values)
    cuts = cuts_and_axis(op, values)  # which that run has made plain
    return pieces, SplitBack(call, op, len(pieces), (shape, dtype, device), cuts)


def _run_and_save(gradient: Gradient, values: Values) -> tuple[Any, Back]:
    """`back` keeps copies of what it reads, and only the shapes of the other arrays."""
    call, op = gradient.call, gradient.op
    out, req, read = values["out"], values["req"], read_by_backward(op, values)
    reqs = plain_reqs(op, out, req)
    shapes = {name: array for name, array in without_copies(op, values).items() if name not in read}
    forward = call.plain(op, values | shapes)
    specs = call.infer(op, forward)
    saved = dict(forward, forward_req=reqs[0] if reqs else "write")
    for arg in op.inputs:
        if (array := forward[arg.name]) is None:
            continue
        if arg.name in op.updated:
            saved[arg.name] = array.copy()
        elif arg.name in read:
            saved[arg.name] = forward[arg.name] = array.copy()
        else:
            # A list's gradient is in the default float, though the forward run may read doubles.
            dtype = natural_dtype(values[arg.name], array) if arg.keeps_doubles else array.dtype
            saved[arg.name] = shape_only(array, dtype)
    forward |= {name: values[name] for name in shapes}
    if out is not None:
        # An `out` that is wrong must be refused before the stream moves.
        call(op, {**forward, "out": out, "req": req}, writes=False)
    if (draws := specs[0][2]) and forward["seed"] is None:
        place = dict(zip(("seed", "offset"), stream.reserve(draws), strict=True))
        forward, saved = forward | place, saved | place

    if op.recording or read & set(op.outputs):
        made = outputs.items_of(call.run(OPS[op.recording or op.name], forward))
        if op.recording:
            saved["record"] = made.pop()
        for name, array in zip(op.outputs, made, strict=False):
            if name in read:
                saved[name] = array.copy()
        result = _hand_over(call, made, out, reqs)
    else:
        result = call.run(op, {**forward, "out": out, "req": req})
    given = [name for name in gradient.places if forward.get(name) is not None]
    known = {name: value for name, value in saved.items() if name in gradient.takes}
    return result, TableBack(gradient, len(specs), given, known)


def _hand_over(call: Call, made: list[Any], out: Any, reqs: list[str]) -> Any:
    """The backward run needs the results themselves, which `out` may have been added to."""
    if out is None:
        return tuple(made) if len(made) > 1 else made[0]
    delivered = tuple(
        result if target is None else call(OPS["copy"], {"data": result, "out": target, "req": req})
        for result, target, req in zip(made, outputs.items_of(out), reqs, strict=True)
    )
    return delivered if isinstance(out, tuple | list) else out


def _specialise(gradient: Gradient, general: Forward) -> Forward:
    """`_run_and_save` for ndarrays and constants with no `out`, which need no conversion."""
    call, op, takes = gradient.call, gradient.op, gradient.takes
    recording = OPS[op.recording or op.name]
    run, infer = call.function(recording, False), call.function(op, True)
    positional = [arg.name for arg in op.args if not arg.keyword_only]
    inputs = frozenset(arg.name for arg in op.inputs)
    parameters = {arg.name for arg in op.args if arg.has_field} - {"req"}
    theirs = {arg.name: arg for arg in gradient.entry.args if arg.name in parameters}
    defaults = {
        arg.name: arg.default
        for arg in op.args
        if (twin := theirs.get(arg.name)) and (twin.required or twin.default != arg.default)
    }
    may_draw, has_record = "seed" in parameters, bool(op.recording)
    if op.uses_training:
        run, infer = functools.partial(in_training, run), functools.partial(in_training, infer)

    def forward(args: tuple[Any, ...], kwargs: Values) -> tuple[Any, Back]:
        values = dict(zip(positional, args), **kwargs)  # noqa: B905 (strict=False is slower)
        known, arrays = dict(defaults), []
        for name, value in values.items():
            kind = type(value)
            if name in inputs:
                if kind is ndarray:
                    arrays.append(name)
                elif value is not None:
                    return general(args, kwargs)
            elif name not in parameters or not (
                kind in _CONSTANTS or (kind is tuple and _INTS.issuperset(map(type, value)))
            ):
                return general(args, kwargs)
            elif name in takes:
                known[name] = value
        place = None
        try:
            if may_draw and values.get("seed") is None and (draws := infer(*args, **kwargs)[0][2]):
                place = dict(zip(("seed", "offset"), stream.reserve(draws), strict=True))
                known |= place
            result = run(*args, **kwargs | place) if place else run(*args, **kwargs)
        except (TypeError, ValueError, IndexError, OverflowError, MemoryError):
            return general(args, kwargs | place if place else kwargs)  # which words the error
        made = result if type(result) is tuple else (result,)
        if has_record:
            known["record"], made = made[-1], made[:-1]
        read = read_by_backward(op, values)
        for name in takes.intersection(arrays):
            array = values[name]
            known[name] = array.copy() if name in read else stand_in(array.shape, array.dtype)
        if read:
            known |= {
                name: a.copy() for name, a in zip(op.outputs, made, strict=False) if name in read
            }
        given = [name for name in gradient.places if name in arrays]
        return made if len(made) > 1 else made[0], TableBack(gradient, len(made), given, known)

    return forward


def make_forward(call: Call, op: Op) -> Forward:
    if op.splits:
        run = functools.partial(_run_split, call, op)
    elif op.backward:
        run = functools.partial(_run_and_save, gradient := Gradient(call, op))
    else:
        raise TypeError(f"vjp: {op.name} has no gradient")

    def general(args: tuple[Any, ...], kwargs: Values) -> tuple[Any, Back]:
        values = slow_path.bind_arguments(op, args, kwargs)
        return call_as(op.name, lambda: in_training(lambda: run_updating(op, values, run)))

    return general if op.splits else _specialise(gradient, general)
