"""Ufuncs, Python's operators, and the other functions that work element by element."""

import functools
import math
import operator
import sys
from typing import Any

import numpy

from pkg._library.dtypes import to_dtype
from pkg._library.table import OPS, Function
from pkg._recording import tensors
from pkg._recording.errors import refusal
from pkg._recording.graph import DType, Tensor, emit
from pkg._recording.operands import (
    NUMBERS,
    as_array,
    as_tensor,
    as_tensors,
    graph_of,
    operand,
    promote,
    read,
    result,
    weak_dtype,
)
from pkg._recording.placeholder import (
    LOWERINGS,
    Form,
    Placeholder,
    holds_placeholder,
    lowers,
    unsupported,
)

_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
_BOOL = numpy.dtype(bool)

# Ufuncs that are no operator of their own, on operands that are already cast.
_COMPOSITES: dict[str, Function] = {
    **dict.fromkeys(("positive", "conjugate"), lambda x: x),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    "clip": lambda x, low, high: numpy.minimum(numpy.maximum(x, low), high),
    "fabs": abs,
    "float_power": operator.pow,
    "heaviside": lambda x, at_zero: numpy.where(x == 0, at_zero, numpy.maximum(numpy.sign(x), 0)),
    "logaddexp2": lambda x, y: numpy.logaddexp(x * math.log(2), y * math.log(2)) / math.log(2),
    "vecdot": lambda x, y: (x[..., None, :] @ y[..., None])[..., 0, 0],
    "matvec": lambda x, y: (x @ y[..., None])[..., 0],
    "vecmat": lambda x, y: (x[..., None, :] @ y)[..., 0, :],
}
_FROM_SCIPY = {"erf": "_erf", "expit": "sigmoid"}

_POWERS: dict[float, Function] = {
    1: lambda x: x,
    2: lambda x: emit("_square", x),
    3: lambda x: emit("_multiply", emit("_square", x), x),
    4: lambda x: emit("_square", emit("_square", x)),
    0.5: lambda x: emit("_sqrt", x),
    -1: lambda x: emit("_reciprocal", x),
}


@functools.lru_cache(maxsize=1024, typed=True)
def _loop(ufunc: numpy.ufunc, dtype: DType | None, casting: Any, *kinds: Any) -> tuple[DType, ...]:
    """The dtypes that NumPy would compute in: the operands', and then the result's."""
    if all(isinstance(kind, type) for kind in kinds):
        kinds = tuple(map(numpy.dtype, kinds))
    signature: Any = {} if dtype is None else {"signature": (None,) * ufunc.nin + (dtype,)}
    return ufunc.resolve_dtypes((*kinds, None), casting=casting, **signature)


def _operator_name(ufunc: numpy.ufunc) -> str:
    name = ufunc.__name__
    is_numpys = getattr(numpy, name, None) is ufunc or name == "clip"  # which ndarray.clip calls
    if is_numpys and (name in _COMPOSITES or f"_{name}" in OPS):
        return name if name in _COMPOSITES else f"_{name}"
    if name in _FROM_SCIPY and getattr(sys.modules.get("scipy.special"), name, None) is ufunc:
        return _FROM_SCIPY[name]
    raise unsupported(ufunc)


def _compare_integers(ufunc: numpy.ufunc, operands: list[Any]) -> Tensor | None:
    """Integers compare exactly, whatever fits where. None if the common case covers these."""
    for place, number in enumerate(operands):
        other = operands[1 - place]
        if weak_dtype(number) is not int or type(other) in NUMBERS or other.dtype.kind not in "iu":
            continue
        if type(number) is Placeholder:
            operands[place] = as_array(number)
        elif not numpy.iinfo(other.dtype).min <= number <= numpy.iinfo(other.dtype).max:
            answer = ufunc(*((0, number > 0 or -1) if place else (number > 0 or -1, 0)))
            return as_tensor(graph_of(operands), numpy.broadcast_to(answer, other.shape))
    return None


def _power(base: Any, exponent: Any, dtype: DType) -> Tensor | None:
    if type(exponent) is Placeholder:
        return None
    if dtype.kind in "iu" and numpy.any(numpy.less(exponent, 0)):
        raise ValueError("Integers to negative integer powers are not allowed.")
    if numpy.ndim(exponent) or not (lowering := _POWERS.get(float(exponent))):
        return None
    power: Tensor = lowering(tensors.cast(read(base), dtype))
    return power


def _apply(
    ufunc: numpy.ufunc, inputs: Any, dtype: DType | None = None, casting: str = "same_kind"
) -> Tensor:
    name, operands = _operator_name(ufunc), [*map(operand, inputs)]
    graph = graph_of(operands)
    if name[1:] in _COMPARISONS and (answer := _compare_integers(ufunc, operands)):
        return answer
    *dtypes, wanted = _loop(ufunc, dtype, casting, *map(weak_dtype, operands))
    if name == "_power" and (power := _power(operands[0], operands[1], wanted)):
        return power
    cast = [as_tensor(graph, *pair) for pair in zip(operands, dtypes, strict=True)]
    if name in _COMPOSITES:
        return tensors.cast(read(_COMPOSITES[name](*map(Placeholder, cast))), wanted)
    if name in ("_floor", "_ceil", "_trunc") and wanted.kind in "biu":
        return cast[0]
    return tensors.cast(emit(name, *cast), wanted)


@lowers(operator)
def _python_operator(ufunc: numpy.ufunc, *inputs: Any) -> Any:
    if ufunc is numpy.divmod:
        return inputs[0] // inputs[1], inputs[0] % inputs[1]
    first, last = inputs[0], inputs[-1]
    if not any(type(x) is Placeholder and x._form is Form.ARRAY for x in inputs):
        if ufunc is numpy.multiply and {type(first), type(last)} & {list, tuple}:
            raise refusal("a list times a scalar repeats the list: make it an array")
        if all(type(x) in NUMBERS or getattr(x, "_form", None) is Form.NUMBER for x in inputs):
            if not ufunc.__name__.startswith("bitwise"):
                inputs = tuple(map(_without_bool, inputs))
            return Placeholder(_apply(ufunc, inputs), Form.NUMBER)
    elif ufunc is numpy.power and type(last) is int and last == 2:  # which differs for bools
        ufunc, inputs = numpy.square, inputs[:1]
    return result(_apply(ufunc, inputs))


def _without_bool(number: Any) -> Any:
    """Python's bools count as integers."""
    if type(number) is not Placeholder:
        return +number
    return number.astype("i8") if number.dtype == _BOOL else number


@lowers(numpy.ufunc)
def call_ufunc(ufunc: numpy.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    if ufunc is numpy.divmod and not options:
        return numpy.floor_divide(*inputs), numpy.remainder(*inputs)
    if ufunc.nout > 1:
        raise unsupported(ufunc)
    if unknown := options.keys() - {"out", "where", "dtype", "casting", "order", "subok"}:
        raise refusal(f"{ufunc.__name__} cannot be recorded with {unknown.pop()}=")
    dtype, casting = options.get("dtype"), options.get("casting", "same_kind")
    out, mask = options.get("out", [None])[0], options.get("where", True)
    if holds_placeholder(inputs):
        value = result(_apply(ufunc, inputs, None if dtype is None else to_dtype(dtype), casting))
    else:  # NumPy came here for `out` or `where`
        value = ufunc(*inputs, dtype=dtype, casting=casting)
    if out is not None:
        copyto(out, value, casting, mask)
        return out
    if mask is not True:
        raise refusal(
            f"{ufunc.__name__} with where= and no out= leaves elements unset: use np.where"
        )
    return value


def _writable(target: Any) -> Placeholder:
    if type(target) is not Placeholder:
        raise refusal(
            "this writes a recorded value into an ordinary array: write `a = a + x` for `a += x`, "
            "or make the array with np.zeros_like(x, shape=...)"
        )
    if target._form is not Form.ARRAY:
        raise TypeError("a scalar cannot be written to")
    return target


def assign(target: Any, value: Any) -> None:
    """`target[...] = value`."""
    variable = _writable(target)._variable
    tensor = as_tensor(variable.read().graph, operand(value), target.dtype)
    variable.write(tensors.broadcast(tensor, target.shape))


@lowers(numpy.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    dtype, src = _writable(dst).dtype, operand(src)
    given = promote([dst, src]) if isinstance(weak_dtype(src), type) else src.dtype
    if not numpy.can_cast(given, dtype, casting):
        raise TypeError(f"cannot cast from {given} to {dtype} with casting rule {casting!r}")
    if where is not True:
        src = numpy.where(where, Placeholder(as_tensor(read(dst).graph, src, dtype)), dst)
    assign(dst, src)


@lowers(numpy.ndarray.astype, "astype")
def astype(
    x: Placeholder,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Placeholder:
    if not numpy.can_cast(x.dtype, dtype := to_dtype(dtype), casting):
        raise TypeError(f"cannot cast from {x.dtype} to {dtype} with casting rule {casting!r}")
    if copy or dtype != x.dtype:
        form = Form.ARRAY if x._form is Form.ARRAY else Form.SCALAR
        return Placeholder(tensors.cast(read(x), dtype), form)
    return x if order == "K" else Placeholder(x._variable.view_or_copy(read(x)))


@lowers(numpy.where)
def where(condition: Any, *choices: Any) -> Placeholder:
    condition, *operands = map(operand, (condition, *choices))
    if not operands:
        return _nonzero(condition)
    if len(operands) != 2:
        raise ValueError("either both or neither of x and y should be given")
    graph, dtype = graph_of([condition, *operands]), promote(operands)
    cast = [as_tensor(graph, value, dtype) for value in operands]
    return Placeholder(emit("_where", as_tensor(graph, condition, _BOOL), *cast))


@lowers(numpy.nonzero, numpy.flatnonzero, numpy.argwhere)
def _nonzero(a: Placeholder) -> Placeholder:
    raise a._needs_value("finding the nonzero elements", "use np.where(condition, x, y)")


def _within(limit: Any, dtype: DType, is_lower: bool) -> Any:
    """A Python integer that is too far out to clip anything need not fit the dtype."""
    if weak_dtype(limit) is not int or dtype.kind not in "iu":
        return limit
    info = numpy.iinfo(dtype)
    if type(limit) is int:
        return max(limit, info.min) if is_lower else min(limit, info.max)
    near = clip(limit, min=info.min) if is_lower else clip(limit, max=info.max)
    return Placeholder(read(near), Form.NUMBER)


@lowers(numpy.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    a, limits = as_array(a), []
    for name, *given in (("_maximum", a_min, min), ("_minimum", a_max, max)):
        limit = given[0] if given[0] is not None else given[1]
        if limit is not None:
            limits.append((name, _within(operand(limit), a.dtype, is_lower=name == "_maximum")))
    operands = [a, *(limit for _, limit in limits)]
    clipped, *bounds = as_tensors(operands, promote(operands))
    for (name, _), bound in zip(limits, bounds, strict=True):
        clipped = emit(name, clipped, bound)
    return result(clipped)


@lowers(numpy.round, numpy.around)
def _round(a: Placeholder, decimals: int = 0) -> Any:
    if a.dtype.kind in "iu" and decimals >= 0:
        return result(read(a))
    if not decimals:
        return numpy.rint(a)
    scale = 10.0 ** abs(operator.index(decimals))
    rounded = numpy.rint(a * scale) / scale if decimals > 0 else numpy.rint(a / scale) * scale
    return rounded.astype(a.dtype)


@lowers(numpy.nan_to_num)
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind != "f":
        return result(read(x))
    info, clean = numpy.finfo(x.dtype), x
    for found, value, default in (
        (x != x, nan, 0),
        (x == math.inf, posinf, info.max),
        (x == -math.inf, neginf, info.min),
    ):
        clean = where(found, as_array(default if value is None else value).astype(x.dtype), clean)
    return result(read(clean))


@lowers(numpy.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = operand(a), operand(b) * 1.0
    close = (abs(a - b) <= atol + rtol * abs(b)) & numpy.isfinite(b) | (a == b)
    return close | (a != a) & (b != b) if equal_nan else close


@lowers(numpy.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    choices = [*map(operand, [*choicelist, default])]
    graph, dtype = graph_of([*condlist, *choices]), promote(choices)
    *choices, chosen = (Placeholder(as_tensor(graph, choice, dtype)) for choice in choices)
    for condition, choice in reversed([*zip(condlist, choices, strict=True)]):
        chosen = where(condition, choice, chosen)
    return chosen


LOWERINGS[numpy.real] = lambda val: val
LOWERINGS[numpy.imag] = lambda val: numpy.zeros_like(val)
