"""The table of operators.

An operator is a function that takes a node's inputs by position and its attributes by name, with
the opset's defaults filled in. Its annotations are its declaration: a model is refused if it has
an attribute that is no parameter, or a value that a `Literal` does not list. Parameters called
`opset` and `outputs` get the opset and the number of outputs. Results are cast to the dtypes that
ONNX gives them.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from pkg.onnx._values import Tensor

# From a node and the values of the constants in scope, a reason to refuse the model, or None.
Refusal = Callable[[Any, Mapping[str, Tensor]], str | None]
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Operator(NamedTuple):
    run: Callable[..., Any]
    parameters: dict[str, Any]  # with their annotations
    widens: bool = False  # it computes, so it gets half floats as float32
    broadcasts: bool = False  # its result has the shape of all inputs broadcast together
    checks_indices: bool = False  # its second input can make a run fail
    refusal: Refusal | None = None


OPERATORS: dict[str, Operator] = {}


def operator(name: str, **traits: Any) -> Callable[[_Function], _Function]:
    def add(run: _Function) -> _Function:
        OPERATORS[name] = Operator(run, getattr(run, "__annotations__", {}), **traits)
        return run

    return add
