"""ONNX's operators as short functions over NumPy and npx. Importing a family fills the table."""

from pkg.onnx._operators import (  # noqa: F401
    elementwise,
    indexing,
    normalisation,
    products,
    recurrent,
    reductions,
    resize,
    shapes,
    windows,
)
from pkg.onnx._operators.table import OPERATORS, Operator

__all__ = ["OPERATORS", "Operator"]
