"""Matrix products."""

import math

import numpy

from pkg import npx
from pkg.onnx._operators.table import operator
from pkg.onnx._values import Tensor, check_size, is_float, is_known


@operator("MatMul", widens=True)
def _mat_mul(a: Tensor, b: Tensor) -> Tensor:
    if is_known(a, b):
        batch = numpy.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        check_size(shape := batch + a.shape[-2:-1] + b.shape[1:][-1:])
        if math.prod(shape + a.shape[-1:]) > 2**32:
            raise ValueError("a product of constants is too large: the limit is 2**32 terms")
    return numpy.matmul(a, b)


@operator("Gemm", widens=True)
def _gemm(
    a: Tensor, b: Tensor, c: Tensor = None, *, alpha: float, beta: float, transA: int, transB: int
) -> Tensor:
    if b.ndim != 2:
        raise ValueError("B must be a matrix")
    a = numpy.swapaxes(a, -1, -2) if transA and a.ndim > 1 else a
    c = None if c is None or beta == 0 else c if beta == 1 else beta * c
    if is_float(a) and a.ndim > 1 and not is_known(a) and is_known(b):
        y = npx.fully_connected(a, b if transB else b.T, flatten=False)
    else:
        y = _mat_mul(a, b.T if transB else b)
    y = y if alpha == 1 else alpha * y
    if c is not None and numpy.broadcast_shapes(c.shape, y.shape) != y.shape:
        raise ValueError(f"C does not broadcast to {y.shape}")
    return y if c is None else y + c
