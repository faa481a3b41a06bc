"""`npx.prepare`: a C plan, behind a function that the binding makes as it does any other."""

import contextlib
import copy
import ctypes
import functools
import math
from ctypes import c_int32, c_int64, c_void_p
from typing import Any

import numpy

from pkg import ffi
from pkg._arrays.convert import as_array, refuse_masked
from pkg._arrays.device_array import DeviceArray, Fields, row_major_steps, wrap
from pkg._arrays.foreign import detached
from pkg._library import MissingArgumentError, check, declare
from pkg._library.dtypes import CUDA, DTYPES
from pkg._library.table import OPS, Arg, Function, Kind, Op, Values
from pkg._library.tensor import Tensor
from pkg._transforms.inference import infer
from pkg.ffi import codegen, packed, slow_path
from pkg.ffi.binding import Binding
from pkg.ffi.call import Call, give_lists_a_dtype
from pkg.ffi.errors import call_as
from pkg.ffi.generator import accepts
from pkg.ffi.packed import ARRAY_TYPES
from pkg.ffi.values import plain_values

PICKLE_VERSION = 1

_prepare = declare("tw_packed_prepare", c_int32, blocks=True)
_free = declare("tw_plan_free", None, c_void_p)
_plan_op = declare("tw_plan_op", c_void_p, c_void_p)
_plan_input = declare("tw_plan_input", Tensor, c_void_p, c_int64)


class Plan(functools.partial[Any]):
    """What `npx.prepare` returns. Its `keywords` are the fixed ones that each run passes to C."""

    __name__: str  # the operator's
    fixed: Values  # the other arguments, with the plan's own copies of the arrays

    def __reduce__(self) -> tuple[Any, ...]:
        return load_plan, (PICKLE_VERSION, self.__name__, self.fixed | self.keywords)


class _PlanInC:
    """Owns a tw_plan."""

    def __init__(self, op: Op, plain: Values) -> None:
        self._handle = c_void_p()
        keywords, fixed = packed.as_text(op, plain)
        call = packed.Caller(packed.CTYPES, op).head(len(fixed)) + packed.layouts_of(fixed)
        check(_prepare(call, keywords, packed.addresses_of(fixed), ctypes.byref(self._handle)))
        self.op_address: int = _plan_op(self._handle)

    def __del__(self, free: Any = _free) -> None:
        free(self._handle)

    def fixed_array(self, index: int) -> Any:
        """A read-only view of the plan's copy, which keeps the plan alive."""
        tensor = _plan_input(self._handle, index)
        shape = tuple((c_int64 * tensor.ndim).from_address(tensor.shape))
        if tensor.device_type == CUDA:
            steps = row_major_steps(shape)
            return wrap(
                Fields(tensor.data or 0, tensor.device_id, tensor.dtype, shape, steps, False), self
            )
        dtype = DTYPES[tensor.dtype]
        if not tensor.data:
            return numpy.broadcast_to(numpy.empty((), dtype), shape)
        memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(tensor.data)
        vars(memory)["plan"] = self
        return numpy.ndarray(shape, dtype, memoryview(memory).toreadonly())


def _is_per_run(arg: Arg) -> bool:
    return arg.in_context or arg.kind is Kind.OUT


def _remaining_args(op: Op, fixed: Values) -> tuple[Arg, ...]:
    """Arrays first. A parameter that was not fixed cannot enter the plan, so it is never plain."""
    rest = [arg for arg in op.args if arg.name not in fixed]
    arrays = [arg._replace(keyword_only=False) for arg in rest if arg.kind is Kind.TENSOR]
    others = [
        arg
        if _is_per_run(arg)
        else arg._replace(kind=Kind.HOST, offset=-1, input=-1, optional=False)
        for arg in rest
        if arg.kind is not Kind.TENSOR
    ]
    return (*arrays, *(arg._replace(keyword_only=True) for arg in others))


def _refuse(*args: Any, **kwargs: Any) -> None:
    raise RuntimeError("a converted argument was not plain")


def _function_of_plan(binding: Binding, op: Op, plain: Values) -> tuple[Function, Values]:
    plan = _PlanInC(op, plain)
    arrays = [arg for arg in op.inputs if type(plain.get(arg.name)) in ARRAY_TYPES]
    kept = plain | {arg.name: plan.fixed_array(arg.input) for arg in arrays}
    planned = op.replace(address=plan.op_address, args=_remaining_args(op, kept), is_plan=True)
    late = [arg for arg in planned.args if arg.kind is Kind.HOST]
    bind = codegen.define_binder(planned)

    @functools.cache  # here, and not in the binding, so that they go when the plan does
    def function_of(entry: Op, infers: bool, plan: _PlanInC = plan) -> Function:
        if entry.is_plan:
            return binding.make_function(entry, __name__, _refuse, infers)
        return binding.function(entry, infers)

    def convert(*args: Any, **kwargs: Any) -> Any:
        values = bind(*args, **kwargs)
        is_recording = bool(slow_path.interceptors)  # a program packs the arrays for itself
        if (
            is_recording
            or op.has_host_args
            or any(values.pop(arg.name) is not arg.default for arg in late)
        ):
            return binding.function(op)(**kept, **bind(*args, **kwargs))
        return call_as(op.name, Call(function_of), planned, values)

    return binding.make_function(planned, __name__, convert, False), kept


def _copy_of(value: Any) -> Any:
    if not hasattr(value, "__dlpack__") and not hasattr(value, "__cuda_array_interface__"):
        return copy.deepcopy(value)
    if type(array := as_array(value)) is DeviceArray:
        return array.copy()
    array = array.copy(order="K")
    array.flags.writeable = False  # a split returns views of it
    return array


def _function_of_copies(binding: Binding, op: Op, fixed: Values) -> tuple[Function, Values]:
    kept = {name: _copy_of(value) for name, value in fixed.items()}
    remaining = op.replace(args=_remaining_args(op, fixed))
    rest = ", ".join(f"{arg.name}={arg.name}" for arg in remaining.args)
    names = {"_function": binding.function(op), "_kept": kept}
    return codegen.define(remaining, __name__, [f"return _function(**_kept, {rest})"], names), kept


def _fits_a_plan_in_c(op: Op, fixed: Values) -> bool:
    """With NumPy's options, what is not plain decides a dtype or a layout anew at each call."""
    if op.reshapes and op.inputs[0].name in fixed:  # the result is a view of that array
        return False
    return not op.has_host_args or all(
        arg.kind not in (Kind.TENSOR, Kind.HOST) and accepts(op, arg, fixed[arg.name])
        for arg in op.args
        if arg.name in fixed
    )


def _function_for(binding: Binding, op: Op, fixed: Values, out: Any) -> tuple[Function, Values]:
    """The function of the remaining arguments, and its own copies of the `fixed` ones."""
    required = [arg for arg in op.args if arg.required or arg.kind is Kind.TENSOR]
    # An option such as `kernel` may be left to each call, and such calls bypass a plan.
    with contextlib.suppress(MissingArgumentError):
        if all(arg.name in fixed for arg in required):
            infer(Call(binding.function), op, slow_path.bind_arguments(op, (), fixed))
        if _fits_a_plan_in_c(op, fixed):
            infer_some = functools.partial(packed.infer_by_text, op)
            plain = give_lists_a_dtype(
                op, {**fixed, "out": out}, plain_values(op, fixed), infer_some
            )
            return _function_of_plan(binding, op, plain)
    for arg in op.inputs:
        if arg.name in fixed and op.module != "np":
            refuse_masked(op.name, arg.name, fixed[arg.name])
    return _function_of_copies(binding, op, fixed)


def make_plan(binding: Binding, op: Op, given: Values) -> Function:
    args = {arg.name: arg for arg in op.args}
    if unknown := [name for name in given if name not in args]:
        raise TypeError(f"{op.name}() got an unexpected keyword argument {unknown[0]!r}")
    per_run = {name: value for name, value in given.items() if _is_per_run(args[name])}
    per_run |= plain_values(op, per_run)
    fixed = {name: detached(value) for name, value in given.items() if name not in per_run}
    function, kept = call_as(op.name, _function_for, binding, op, fixed, given.get("out"))
    if binding.name == "pybind11":
        from pkg.ffi._pybind11 import inherit_vectorcall

        inherit_vectorcall(Plan)
    plan = Plan(function, **per_run)
    plan.__name__, plan.__doc__, plan.fixed = op.name, function.__doc__, kept
    return plan


def load_plan(version: int, *contents: Any) -> Function:
    """Pickles name this function and its module, so neither can change."""
    if version != PICKLE_VERSION:
        raise ValueError(f"this plan is stored in format {version}, which needs a later Twinops")
    name, arguments = contents
    if name not in OPS:
        raise ValueError(f"this plan is of the operator {name!r}, which needs a later Twinops")
    return make_plan(ffi.bind(), OPS[name], arguments)
