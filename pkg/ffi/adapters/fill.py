"""`empty`, `zeros`, `ones`, `full` and their `_like` forms."""

from typing import Any

import numpy

from pkg.ffi.adapters._numpy_side import (
    first_out,
    from_numpy,
    is_for_cpu,
    overrides_numpy,
    pop_order,
    wanted_dtype,
)
from pkg.ffi.arrays import as_array, is_readable, natural_dtype
from pkg.ffi.device_array import DeviceArray
from pkg.ffi.dtypes import is_held
from pkg.ffi.modes import default_float
from pkg.ffi.plain import INT_LIMIT
from pkg.ffi.table import OPS, Op
from pkg.ffi.unusual import Call, Values, plain_values
from pkg.ffi.values import describe


def _settle_fill_value(
    call: Call, op: Op, values: Values, dtype: Any
) -> tuple[numpy.dtype[Any], bool]:
    """The result's dtype, and whether C can read the value."""
    if "fill_value" not in values:
        return default_float() if dtype is None else dtype, True
    value = values["fill_value"]
    if isinstance(value, int) and not -INT_LIMIT <= value < 2 * INT_LIMIT and dtype is not None:
        if dtype.kind in "iu":
            raise OverflowError(f"{op.name}: fill_value={describe(value)} does not fit {dtype}")
        if is_held(dtype):
            value = values["fill_value"] = float(value)
    array = as_array(value)
    if (
        dtype is not None
        and dtype.kind in "iu"
        and numpy.isscalar(value)
        and is_readable(array.dtype)
    ):
        # C's check that it fits, which must also hold where NumPy goes on to make the array.
        call.infer(OPS["full"], {"shape": (), "fill_value": array.item(), "dtype": dtype.name})
    return natural_dtype(value, array) if dtype is None else dtype, is_readable(array.dtype)


def _fill_value(values: Values) -> list[Any]:
    return [values["fill_value"]] if "fill_value" in values else []


def _create(call: Call, op: Op, values: Values) -> Any:
    order, like = pop_order(op, values, "CF"), values.pop("like")
    if values["shape"] is None and (out := first_out(op, values)) is not None:
        values["shape"] = out.shape
    dtype, readable = _settle_fill_value(call, op, values, wanted_dtype(op, values))
    values["dtype"] = dtype
    in_c = readable and is_held(dtype) and like is None
    if in_c and order == "C":
        return call(op, values)
    shape = plain_values(op, {"shape": values["shape"]})["shape"]
    if in_c and op.name == "full":
        target = from_numpy(call, op, values, numpy.empty(shape, dtype, order))  # type: ignore[call-overload]
        return call(op, {**values, "out": target})
    make = getattr(numpy, op.name if call.runs else "empty")
    fill = _fill_value(values) if call.runs else []
    return from_numpy(call, op, values, make(shape, *fill, dtype=dtype, order=order, like=like))


def _create_like(call: Call, op: Op, values: Values) -> Any:
    order, subok = pop_order(op, values, "KACF"), values.pop("subok")
    if overrides_numpy(values["a"]) and values["out"] is None:
        given = {name: values[name] for name in ("dtype", "shape") if values[name] is not None}
        given |= {"order": order} if order != "K" else {}
        given |= {} if subok else {"subok": False}
        result = getattr(numpy, op.name)(values["a"], *_fill_value(values), **given)
        return from_numpy(call, op, values, result)
    prototype = as_array(values["a"])
    dtype = wanted_dtype(op, values)
    dtype = natural_dtype(values["a"], prototype) if dtype is None else dtype
    dtype, readable = _settle_fill_value(call, op, values, dtype)
    shape = plain_values(op, {"shape": values["shape"]})["shape"]
    layout: dict[str, Any] = {"dtype": dtype, "order": order, "subok": subok, "shape": shape}
    if type(prototype) is DeviceArray:
        if order == "F" or not (readable and is_held(dtype)):
            raise ValueError(
                f"{op.name}: only the CPU has this dtype or layout, not {prototype.device}"
            )
        return call(op, {**values, "a": prototype, "dtype": dtype})
    if not (readable and is_held(dtype)):
        result = getattr(numpy, op.name)(prototype, *_fill_value(values), **layout)
        return from_numpy(call, op, values, result)
    # C needs only the prototype's shape, so a stand-in serves for any dtype or layout.
    values.update(
        a=numpy.empty((), dtype), dtype=dtype, shape=prototype.shape if shape is None else shape
    )
    if values["out"] is None and (order == "F" or is_for_cpu(op, values)):
        call.infer(op, plain_values(op, values))
        values["out"] = from_numpy(call, op, values, numpy.empty_like(prototype, **layout))
    return call(op, values)


_NAMES = ("empty", "zeros", "ones", "full")
ADAPTERS = {
    **dict.fromkeys(_NAMES, _create),
    **{f"{name}_like": _create_like for name in _NAMES},
}
