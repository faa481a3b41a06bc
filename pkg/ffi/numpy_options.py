"""What NumPy's signatures offer beyond C: other dtypes, memory orders, subclasses, `like=`.

A chooser settles an operator's `values`. If C can then serve the call, it drops the options that
are NumPy's alone and returns the operator. Otherwise it returns a function that makes the result.
"""

import numbers
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy

from pkg._arrays import outputs
from pkg._arrays.convert import (
    as_array,
    as_device_array,
    as_numpy,
    as_writable,
    is_readable,
    is_untyped,
    native,
    natural_dtype,
    refuse_masked,
)
from pkg._arrays.device_array import DeviceArray, empty
from pkg._arrays.foreign import detached
from pkg._library import MissingArgumentError
from pkg._library.dtypes import is_held, to_dtype
from pkg._library.modes import default_float
from pkg._library.table import OPS, Kind, Op, Values
from pkg.ffi.call import Call
from pkg.ffi.values import INT_LIMIT, MAX_PIECES, describe, plain_values

Maker = Callable[[Call, Op, Values], Any]
_LIMITS = ("start", "stop", "step")
_NO_COPY = "array: copy=False, but a copy cannot be avoided"


def _wanted_dtype(op: Op, values: Values) -> numpy.dtype[Any] | None:
    """`dtype`, else that of `out`, else None. It may be any that NumPy has."""
    if values["dtype"] is None:
        return outputs.dtype_of(op.name, values["out"])
    try:
        return to_dtype(values["dtype"])
    except (TypeError, SyntaxError):
        raise TypeError(f"{op.name}: dtype {describe(values['dtype'])} is not understood") from None


def _order(op: Op, values: Values, allowed: str) -> str:
    """`allowed` starts with the default, which is all that makes sense beside `out`."""
    given = allowed[0] if values["order"] is None else values["order"]
    if not isinstance(given, str):
        raise TypeError(f"{op.name}: order must be a string, got {describe(given)}")
    if given.upper() not in tuple(allowed):
        raise ValueError(f"{op.name}: order must be one of {tuple(allowed)}, got {describe(given)}")
    if given.upper() != allowed[0] and values["out"] is not None:
        raise ValueError(f"{op.name}: `out` has its own layout, so order={given!r} cannot apply")
    return given.upper()


def _flag(op: Op, values: Values, name: str) -> bool:
    if not isinstance(values[name], int | numpy.bool_) or values[name] not in (True, False):
        raise TypeError(f"{op.name}: {name} must be True or False, got {describe(values[name])}")
    return bool(values[name])


def _device(op: Op, values: Values) -> Any:
    return plain_values(op, {"device": values["device"]})["device"]


def _overrides_numpy(value: Any) -> bool:
    """Whether it is another library's host array, to which NumPy's functions hand themselves."""
    foreign = hasattr(value, "__array_function__") and not isinstance(value, numpy.ndarray)
    return foreign and as_device_array(value) is None


def _for_c(op: Op, values: Values) -> Op | Maker:
    for arg in op.args:
        if arg.kind is Kind.HOST:
            values.pop(arg.name, None)
    return op


def _for_numpy(op: Op, values: Values, make: Maker) -> Maker:
    if (device := _device(op, values)) not in (None, "cpu"):
        raise ValueError(f"{op.name}: only the CPU has this dtype or layout, not {device}")
    return make


def _call_numpy(call: Call, op: Op, values: Values) -> Any:
    """NumPy's function of the same name, with the arguments that were given."""
    args, kwargs = list[Any](), {}
    for arg in op.args:
        if arg.name in ("device", "ctx", "out", "req") or (op.splits and arg.name == "copy"):
            continue
        if arg.required or values[arg.name] is not arg.default:
            if len(args) == arg.place and arg.name != "dtype":
                args.append(values[arg.name])
            else:
                kwargs[arg.name] = values[arg.name]
    return getattr(numpy, op.name)(*args, **kwargs)


# ---- empty, zeros, ones, full and their _like forms


def _fill_with_numpy(call: Call, op: Op, values: Values) -> Any:
    """C converts a fill value that it can, so that our rules for what fits hold here too."""
    dtype, value = values["dtype"], values.get("fill_value")
    if value is not None and is_readable(dtype) and is_readable((array := as_numpy(value)).dtype):
        full = {"shape": array.shape, "fill_value": value, "dtype": native(dtype)}
        values["fill_value"] = call(OPS["full"], full)
    return _call_numpy(call, op, values)


def _settle_fill(op: Op, values: Values, dtype: numpy.dtype[Any] | None) -> bool:
    """Sets the dtype and a plain shape. Returns whether C can take the dtype and the value."""
    values["shape"] = plain_values(op, {"shape": values["shape"]})["shape"]
    if "fill_value" not in values:
        values["dtype"] = default_float() if dtype is None else dtype
        return is_held(values["dtype"])
    value = values["fill_value"]
    refuse_masked(op.name, "fill_value", value)
    if isinstance(value, int) and not -INT_LIMIT <= value < 2 * INT_LIMIT and dtype is not None:
        if dtype.kind in "iu":
            raise OverflowError(f"{op.name}: fill_value={describe(value)} does not fit {dtype}")
        if is_held(dtype):
            value = values["fill_value"] = float(value)
    array = as_array(value)
    values["dtype"] = natural_dtype(value, array) if dtype is None else dtype
    return is_held(values["dtype"]) and is_readable(array.dtype)


def _choose_fill(op: Op, values: Values) -> Op | Maker:
    order, outs = _order(op, values, "CF"), outputs.items_of(values["out"])
    if values["shape"] is None and outs and outs[0] is not None:
        values["shape"] = as_writable(op.name, outs[0]).shape
    in_c = _settle_fill(op, values, _wanted_dtype(op, values))
    if in_c and order == "C" and values["like"] is None:
        return _for_c(op, values)
    if values["shape"] is None:
        raise MissingArgumentError(f"{op.name}: shape is required")
    return _for_numpy(op, values, _fill_with_numpy)


def _choose_like(op: Op, values: Values) -> Op | Maker:
    order, name = _order(op, values, "KACF"), op.args[0].name
    values["subok"] = _flag(op, values, "subok")
    if _overrides_numpy(values[name]) and values["out"] is None:
        return _for_numpy(op, values, _call_numpy)
    prototype, dtype = as_array(detached(values[name])), _wanted_dtype(op, values)
    dtype = natural_dtype(values[name], prototype) if dtype is None else dtype
    in_c, values[name] = _settle_fill(op, values, dtype) and order != "F", prototype
    if type(prototype) is DeviceArray:
        if in_c:
            return _for_c(op, values)
        values["device"] = prototype.device
    elif in_c:
        # C makes only row-major arrays of the base class.
        is_row_major = type(prototype) is numpy.ndarray and prototype.flags.c_contiguous
        if is_row_major or values["out"] is not None or _device(op, values) not in (None, "cpu"):
            shape = prototype.shape if values["shape"] is None else values["shape"]
            values.update({name: numpy.empty((), dtype), "shape": shape})
            return _for_c(op, values)
    return _for_numpy(op, values, _fill_with_numpy)


# ---- arange, normal and uniform, whose numbers may come with a dtype


def _own_float(given: list[Any]) -> numpy.dtype[Any] | None:
    """The dtype in which the floats among NumPy's scalars and any library's arrays combine."""
    dtypes = [as_array(value).dtype for value in given if not is_untyped(value)]
    floats = {native(dtype) for dtype in dtypes if is_readable(dtype) and dtype.kind in "fV"}
    if len(floats) > 1:  # the two half floats have only float32 in common
        return numpy.dtype(f"f{max(4, *(dtype.itemsize for dtype in floats))}")
    return floats.pop() if floats else None


def _choose_sampler(op: Op, values: Values) -> Op | Maker:
    given = [values[arg.name] for arg in op.inputs]
    if values["dtype"] is None and any(isinstance(value, numpy.generic) for value in given):
        values["dtype"] = _wanted_dtype(op, values) or _own_float(given)
    return op


def _refuse_repeats(limits: Values, dtype: numpy.dtype[Any]) -> None:
    start, stop, step = (float(limits.get(name, name == "step")) for name in _LIMITS)
    if step and (stop - start) / step > 1:
        with numpy.errstate(all="ignore"):
            last = stop - ((stop - start) % step or step)
            largest = dtype.type(max(abs(start), abs(last)))
            if not largest - numpy.nextafter(largest, dtype.type(0)) <= abs(step):
                raise ValueError(
                    f"arange: {dtype} cannot tell values near {largest} apart by {step}: "
                    "give a wider dtype="
                )


def _choose_range(op: Op, values: Values) -> Op | Maker:
    if values["stop"] is None:
        values["start"], values["stop"] = None, values["start"]
    limits = {name: values[name] for name in _LIMITS if values[name] is not None}
    for name, value in limits.items():
        refuse_masked(op.name, name, value)
    dtype = values["dtype"] = _wanted_dtype(op, values)
    kinds = [as_numpy(value).dtype for value in limits.values()]
    # Strings are dates only where the dtype says so; otherwise they are refused on the way to C.
    in_c = all(is_readable(kind) or kind.kind in "SU" for kind in kinds)
    if not in_c or values["like"] is not None or not (dtype is None or is_held(dtype)):
        return _for_numpy(op, values, _call_numpy)
    if dtype is None and "stop" in limits and any(kind.kind in "fV" for kind in kinds):
        own = _own_float([*limits.values()])
        # C makes the same check where it falls back on the default float.
        if own is not None and own.itemsize < 8:
            _refuse_repeats(plain_values(op, limits), own)
        values["dtype"] = own
    return _for_c(op, values)


# ---- array


def _array_with_numpy(call: Any, op: Op, values: Values) -> Any:
    source, dtype, copy = values["object"], values["dtype"], values["copy"]
    options = {name: values[name] for name in ("order", "subok", "ndmin")}
    options |= {name: values[name] for name in ("ndmax", "like") if values[name] is not None}
    in_c = isinstance(source, numpy.ndarray) and is_readable(source.dtype) and copy is not False
    if in_c and dtype is not None and is_held(dtype) and dtype != source.dtype:
        converted = numpy.empty_like(source, dtype, values["order"], bool(values["subok"]))
        call(OPS["copy"], {"data": numpy.asarray(source), "out": numpy.asarray(converted)})
        source, copy = converted, None
    if numpy.__version__.startswith("1."):  # where copy=False means what None now does
        result = numpy.array(source, dtype, copy=bool(copy), **options)
        if copy is False and result.size and not numpy.may_share_memory(result, source):
            raise ValueError(_NO_COPY)
    else:
        result = numpy.array(source, dtype, copy=copy, **options)
    if dtype is None and (natural := natural_dtype(source, result)) != result.dtype:
        return result.astype(natural)
    return result


def _array_of_list(call: Call, op: Op, values: Values) -> Any:
    array = numpy.array(values["object"])
    return array.astype(natural_dtype(values["object"], array), copy=False)


def _choose_gpu_array(op: Op, values: Values, source: DeviceArray) -> Op | Maker:
    if values["order"] == "F" or values["like"] is not None or values["ndmax"] is not None:
        raise ValueError(f"array: order='F', like and ndmax are not for arrays on {source.device}")
    if (missing := operator.index(values["ndmin"]) - source.ndim) > 0:
        source = source[(None,) * missing]
    if (
        not values["copy"]
        and values["out"] is None
        and (values["dtype"] is None or values["dtype"] == source.dtype)
        and _device(op, values) in (None, source.device)
        and (values["order"] != "C" or source.flags.c_contiguous)
    ):
        return lambda *_: source
    if values["copy"] is False:
        raise ValueError(_NO_COPY)
    values["data"] = source
    return OPS["copy"]


def _choose_array(op: Op, values: Values) -> Op | Maker:
    source = values["object"]
    # The commonest call by far, so it skips the options.
    if type(source) in (list, tuple) and all(
        values[arg.name] is arg.default for arg in op.args[1:-1]
    ):
        return _array_of_list
    dtype = _wanted_dtype(op, values)
    values.update(dtype=dtype, order=_order(op, values, "KACF"))
    if (on_gpu := as_device_array(source)) is not None:
        return _choose_gpu_array(op, values, on_gpu)
    if hasattr(source, "__dlpack__"):
        source = values["object"] = as_numpy(source)
    if values["out"] is None and _device(op, values) in (None, "cpu"):
        return _array_with_numpy
    if values["copy"] is not None and not values["copy"]:
        raise ValueError(_NO_COPY)
    if dtype is None or is_held(dtype):
        # NumPy applies its options, and C converts an array on its way to `out` or the GPU.
        refuse_masked(op.name, "object", source)
        as_it_is = {"copy": None, "dtype": None if isinstance(source, numpy.ndarray) else dtype}
        values["data"] = _array_with_numpy(None, op, values | as_it_is)
        if is_readable(values["data"].dtype):
            return OPS["copy"]
    return _for_numpy(op, values, _array_with_numpy)


# ---- The splits


def _plain_point(point: Any) -> int | None:
    """Past either end, all cut points mean the same."""
    if point is None:
        return None
    return min(max(int(operator.index(point)), 1 - INT_LIMIT), INT_LIMIT - 1)


def _plain_cuts(op: Op, cuts: Any) -> int | list[int | None]:
    """Plain, but for any None among the cut points, which is an open end as in a slice."""
    if type(cuts) is int and 0 < cuts <= MAX_PIECES:
        return cuts
    subject = f"{op.name}: indices_or_sections must"
    refuse_masked(op.name, "indices_or_sections", cuts)
    try:
        if hasattr(cuts, "__len__") and getattr(cuts, "ndim", 1) > 0 and not isinstance(cuts, str):
            if len(cuts) < MAX_PIECES:  # a range can be longer than memory
                return [*map(_plain_point, cuts.tolist() if hasattr(cuts, "tolist") else cuts)]
        else:
            count: Any = cuts.item() if hasattr(cuts, "item") else cuts
            count = count if isinstance(count, numbers.Real) else operator.index(count)
            if 1 <= count <= MAX_PIECES and (op.name == "array_split" or not count % 1):
                return int(count)
    except OverflowError:
        pass
    except TypeError:
        raise TypeError(
            f"{subject} be an integer or a sequence of integers, got {describe(cuts)}"
        ) from None
    raise ValueError(f"{subject} give 1 to {MAX_PIECES} pieces, got {describe(cuts)}")


def cuts_and_axis(op: Op, values: Values) -> Values:
    axis = plain_values(op, {"axis": values.get("axis")})
    return {"indices_or_sections": values["indices_or_sections"], **axis}


def has_open_end(cuts: Any) -> bool:
    return isinstance(cuts, list) and None in cuts


def _cut_at_open_ends(call: Call, op: Op, values: Values) -> Any:
    """A cut point of None is the end to the piece before it, and the start to the one after."""
    whole, cuts = values["ary"], values["indices_or_sections"]
    if type(whole) is not DeviceArray:
        return _call_numpy(call, op, values)
    pieces = []
    for start, stop in zip([None, *cuts], [*cuts, None], strict=True):
        ends = [start or 0, sys.maxsize if stop is None else stop]
        plain = plain_values(op, cuts_and_axis(op, {**values, "indices_or_sections": ends}))
        pieces.append(call.run(op, {**plain, "ary": whole})[1])
    return pieces


def _split(call: Call, op: Op, values: Values) -> Any:
    whole, copies = values["ary"], values["copy"] or values["out"] is not None
    if has_open_end(values["indices_or_sections"]):
        views = _cut_at_open_ends(call, op, values)
    else:
        plain = plain_values(op, cuts_and_axis(op, values))
        plain["ary"] = numpy.asarray(whole) if isinstance(whole, numpy.ndarray) else whole
        if copies and plain["ary"] is whole and is_held(whole.dtype):
            pieces = tuple([empty(*spec) for spec in call.describe(op, plain)])
            return call.run(op, {**plain, "out": pieces})
        views = call.run(op, plain)  # for a subclass, only to check the cuts as we do
        if plain["ary"] is not whole:
            views = _call_numpy(call, op, values)
    if not copies:
        return views
    return [view.copy() if type(view) is DeviceArray else view.copy(order="C") for view in views]


def _choose_split(op: Op, values: Values) -> Op | Maker:
    copy, out = _flag(op, values, "copy"), values["out"]
    cuts = values["indices_or_sections"] = _plain_cuts(op, values["indices_or_sections"])
    if _overrides_numpy(values["ary"]) and not copy and out is None:
        return _call_numpy
    whole = as_array(values["ary"])
    if out is not None and is_held(whole.dtype) and not has_open_end(cuts):
        return _for_c(op, values)
    values["ary"] = whole
    return _split


_FILLS = ("empty", "zeros", "ones", "full")
_CHOOSERS = {
    **dict.fromkeys(_FILLS, _choose_fill),
    **{f"{name}_like": _choose_like for name in _FILLS},
    **dict.fromkeys(("normal", "uniform"), _choose_sampler),
    "arange": _choose_range,
    "array": _choose_array,
}


def choose(op: Op, values: Values) -> Op | Maker:
    chooser = _choose_split if op.splits else _CHOOSERS.get(op.name)
    return chooser(op, values) if chooser else op
