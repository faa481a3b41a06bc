"""`arange` of dates, complex numbers and whatever else NumPy can count in."""

from typing import Any

import numpy

from pkg.ffi.adapters._numpy_side import from_numpy, wanted_dtype
from pkg.ffi.arrays import as_numpy, is_readable
from pkg.ffi.dtypes import is_held
from pkg.ffi.table import Op
from pkg.ffi.unusual import Call, Values


def _arange(call: Call, op: Op, values: Values) -> Any:
    like, dtype = values.pop("like"), wanted_dtype(op, values)
    limits = {name: values[name] for name in ("start", "stop", "step") if values[name] is not None}
    kinds = [as_numpy(value).dtype for value in limits.values()]
    # Strings are dates only where the dtype says so; otherwise C's caller gets to refuse them.
    counted_in_c = all(is_readable(kind) or kind.kind in "SU" for kind in kinds)
    if like is None and counted_in_c and (dtype is None or is_held(dtype)):
        return call(op, values)
    if "stop" not in limits and "start" in limits:
        limits["stop"] = limits.pop("start")
    ends = [limits.pop(name) for name in ("start", "stop") if name in limits]
    return from_numpy(call, op, values, numpy.arange(*ends, **limits, dtype=dtype, like=like))


ADAPTERS = {"arange": _arange}
