"""The arguments of a recorded call, as tensors or as views of variables."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy

from pkg._arrays.dlpack import CUDA_MANAGED
from pkg._library.dtypes import CUDA
from pkg._recording import tensors
from pkg._recording.errors import refusal
from pkg._recording.graph import DType, Graph, Tensor, emit, held_dtype, stand_in
from pkg._recording.placeholder import Form, Placeholder, holds_placeholder
from pkg._recording.variable import Backward, Forward, Variable

NUMBERS = (bool, int, float)


def refuse_gpu(subject: str, value: Any) -> None:
    """It asks the array, and not CUDA, which may be absent."""
    if type(value) is Placeholder or isinstance(value, numpy.ndarray):
        return
    if hasattr(value, "__dlpack_device__"):
        kind, gpu = value.__dlpack_device__()
        if kind in (CUDA, CUDA_MANAGED):
            raise refusal(f"{subject} is on the GPU cuda:{gpu}, and a program runs on the CPU")
    elif hasattr(value, "__cuda_array_interface__"):
        raise refusal(f"{subject} is on a GPU, and a program runs on the CPU")


def operand(value: Any, subject: str = "a constant") -> Any:
    """A placeholder, a plain ndarray or a Python number. Others have rules of their own."""
    kind = type(value)
    if kind is Placeholder or kind is numpy.ndarray or kind in NUMBERS:
        return value
    if holds_placeholder(value):
        return numpy.stack([*map(as_array, value)])
    if kind is numpy.memmap or isinstance(value, numpy.generic | list | tuple | range | complex):
        return numpy.asarray(value)
    if isinstance(value, NUMBERS):  # an enum, say
        return numpy.asarray(value)
    refuse_gpu(subject, value)
    raise refusal(
        f"{subject} is a {kind.__name__}, whose arithmetic may not be an array's: "
        "use a plain numpy.ndarray"
    )


def as_array(value: Any) -> Any:
    """As `numpy.asarray`: a placeholder of an array, or an ndarray."""
    value = operand(value)
    if type(value) is not Placeholder:
        return numpy.asarray(value)
    return value if value._form is Form.ARRAY else Placeholder(read(value))


def read(value: Placeholder) -> Tensor:
    return value._variable.read()


def graph_of(operands: Iterable[Any]) -> Graph:
    graphs = {read(value).graph for value in operands if type(value) is Placeholder}
    if len(graphs) > 1:
        raise refusal("these placeholders come from different recordings")
    return graphs.pop()


def as_tensor(graph: Graph, value: Any, dtype: DType | None = None) -> Tensor:
    """Of what `operand` gives, cast to `dtype`."""
    if type(value) is not Placeholder:
        return tensors.constant(graph, numpy.asarray(value, dtype))
    if (tensor := read(value)).graph is not graph:
        raise refusal("this placeholder comes from another recording")
    if dtype is None or dtype == tensor.dtype:
        return tensor
    cast = tensors.cast(tensor, dtype)
    if weak_dtype(value) is not int or dtype.kind not in "iu":
        return cast
    # NumPy refuses a Python integer that does not fit, and an index is all that a run can refuse.
    return tensors.taken(tensors.reshaped(cast, (1,)), emit("_not_equal", cast, tensor), 0)


def as_tensors(operands: list[Any], dtype: DType | None = None) -> list[Tensor]:
    graph = graph_of(operands)
    return [as_tensor(graph, value, dtype) for value in operands]


def result(tensor: Tensor) -> Placeholder:
    """With no axes it is a scalar, as the result of a ufunc or a reduction is."""
    return Placeholder(tensor, Form.SCALAR)


def _variable_of(array: Placeholder) -> Variable:
    variable: Variable = as_array(array)._variable
    return variable


def view(array: Placeholder, forward: Forward, backward: Backward | None) -> Placeholder:
    return Placeholder(_variable_of(array).view(forward, backward))


def view_or_copy(array: Placeholder, tensor: Tensor) -> Placeholder:
    return Placeholder(_variable_of(array).view_or_copy(tensor))


def like(value: Any) -> Any:
    """An array for NumPy to check a call's other arguments on."""
    return stand_in(value.shape, value.dtype) if type(value) is Placeholder else value


def weak_dtype(value: Any) -> Any:
    """An operand's dtype, or `int` or `float` for a Python number."""
    if type(value) in NUMBERS:
        return numpy.dtype(bool) if type(value) is bool else type(value)
    if type(value) is Placeholder and value._form is Form.NUMBER:
        return {"i": int, "f": float}.get(value.dtype.kind, value.dtype)
    return held_dtype(value.dtype)


def promote(operands: Iterable[Any]) -> DType:
    """NumPy 2's `result_type`, on any version."""
    kinds = [*map(weak_dtype, operands)]
    dtype = numpy.result_type(bool, *(kind for kind in kinds if not isinstance(kind, type)))
    if any(kind is float for kind in kinds) and dtype.kind in "biu":
        return numpy.dtype(float)
    return numpy.dtype("i8") if dtype.kind == "b" and any(kind is int for kind in kinds) else dtype


def axis_of(axis: Any, ndim: int) -> int:
    if not -ndim <= (axis := operator.index(axis)) < ndim:
        raise numpy.exceptions.AxisError(axis, ndim)
    return int(axis % ndim)


def axes_of(axis: Any, ndim: int) -> list[int]:
    """None stands for all."""
    if axis is None:
        return [*range(ndim)]
    axes = [axis_of(each, ndim) for each in (axis if numpy.ndim(axis) else [axis])]
    if len(set(axes)) < len(axes):
        raise ValueError(f"an axis is repeated in {axis}")
    return axes
