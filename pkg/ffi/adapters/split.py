"""The splits: subclasses, dtypes that C does not hold, NumPy's odd cut points, and `copy=True`."""

import numbers
import operator
from typing import Any

import numpy

from pkg.ffi import results
from pkg.ffi.adapters._numpy_side import from_numpy, overrides_numpy
from pkg.ffi.arrays import as_array, make_plain
from pkg.ffi.device_array import DeviceArray, empty_like
from pkg.ffi.dtypes import is_held
from pkg.ffi.plain import INT_LIMIT
from pkg.ffi.table import OPS, Op
from pkg.ffi.unusual import Call, Values, plain_values
from pkg.ffi.values import describe


def plain_cuts(op: Op, cuts: Any) -> int | list[int]:
    if type(cuts) is int and abs(cuts) < INT_LIMIT:
        return cuts
    if hasattr(cuts, "tolist"):
        cuts = cuts.tolist()
    try:
        if hasattr(cuts, "__len__") and not isinstance(cuts, str):
            # Past either end, all cut points mean the same.
            return [
                min(max(int(operator.index(cut)), 1 - INT_LIMIT), INT_LIMIT - 1) for cut in cuts
            ]
        if not isinstance(cuts, numbers.Real):
            return operator.index(cuts)
    except TypeError:
        raise TypeError(
            f"{op.name}: indices_or_sections must be an integer or a sequence of integers, "
            f"got {describe(cuts)}"
        ) from None
    if not abs(cuts) < INT_LIMIT or (cuts % 1 and op.name != "array_split"):  # type: ignore[operator]
        raise ValueError(f"{op.name}: cannot cut into indices_or_sections={describe(cuts)} pieces")
    return int(cuts)  # type: ignore[call-overload, no-any-return]


def _split(call: Call, op: Op, values: Values) -> Any:
    if overrides_numpy(values["ary"]) and values["copy"] is False and values["out"] is None:
        axis = [values["axis"]] if "axis" in values else []
        pieces = getattr(numpy, op.name)(values["ary"], values["indices_or_sections"], *axis)
        return from_numpy(call, op, values, pieces)
    copy, whole = values.pop("copy"), as_array(values.pop("ary"))
    if not isinstance(copy, int | numpy.bool_) or copy not in (True, False):
        raise TypeError(f"{op.name}: copy must be True or False, got {describe(copy)}")
    values["indices_or_sections"] = plain_cuts(op, values["indices_or_sections"])
    out = values["out"]
    if out is not None and is_held(whole.dtype):
        return call(op, {**values, "ary": whole})
    if type(whole) is DeviceArray:
        values["ary"] = whole
        views = call(op, values)
        return (
            call(op, {**values, "out": [*map(empty_like, views)]}) if copy and call.runs else views
        )
    plain = {**plain_values(op, values), "ary": numpy.asarray(whole)}
    if type(whole) is numpy.ndarray:
        views = call.run(op, plain)
    else:
        views = results.views(whole, call.infer(op, plain))
    if (copy or out is not None) and call.runs:
        if type(whole) is numpy.ndarray and is_held(whole.dtype):
            pieces = tuple([numpy.empty(view.shape, view.dtype) for view in views])
            views = call.run(op, {**plain, "ary": make_plain(whole), "out": pieces})
        else:
            views = [view.copy(order="C") for view in views]
    return from_numpy(call, op, values, views)


ADAPTERS = {op.name: _split for op in OPS.values() if op.splits}
