"""Ordinary calls of random sizes, dtypes and layouts, each with its peers' way to do the same."""

import math
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy
import torch

from pkg import npx

Array = Any


class Call(NamedTuple):
    """Expressions over `arrays`. PyTorch's gets them as tensors, and has `F`."""

    arrays: dict[str, Any]
    ours: str
    torch: str | None = None
    numpy: str | None = None


class Draw(random.Random):
    """All arrays of one call have one float dtype."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.dtype = self.choice(["float32"] * 6 + ["float64", "float16"])
        self.generator = numpy.random.default_rng(self.getrandbits(32))

    def size(self, least: int, most: int) -> int:
        """As likely to be small as large, and often round."""
        size = round(math.exp(self.uniform(math.log(least), math.log(most))))
        return size if self.random() < 0.6 else max(1 << size.bit_length() - 1, least)

    def shape(self, *limits: int, room: int = 1 << 21) -> tuple[int, ...]:
        while math.prod(shape := tuple(self.size(1, most) for most in limits)) > room:
            pass
        return shape

    def dense(self, *shape: int) -> Array:
        return (self.generator.random(shape, "float32") - 0.5).astype(self.dtype)

    def floats(self, *shape: int) -> Array:
        """Now and then with its second axis innermost, or cut from a wider array."""
        layout = self.choice(["dense"] * 6 + ["turned", "cut"]) if len(shape) > 1 else "dense"
        if layout == "cut":
            return self.dense(*shape[:-1], shape[-1] + 3)[..., :-3]
        if layout == "turned":
            axis = min(len(shape) - 2, 1)
            return numpy.moveaxis(numpy.moveaxis(self.dense(*shape), axis, -1).copy(), -1, axis)
        return self.dense(*shape)


KINDS: dict[str, Callable[[Draw], Call]] = {}


def _kind(function: Callable[[Draw], Call]) -> Callable[[Draw], Call]:
    KINDS[function.__name__] = function
    return function


def _gradient(arrays: dict[str, Any], ours: str, theirs: str) -> Call:
    """Forward and backward, for every array. `ours` is the arguments of `npx.vjp`."""
    arrays["head"] = numpy.ones_like(eval(f"npx.vjp({ours})[0]", {"npx": npx, **arrays}))
    names = [name for name in arrays if name != "head"]
    leaves = ", ".join(f"{name}.requires_grad_()" for name in names)
    return Call(
        arrays,
        f"[*npx.vjp({ours})[1](head).values()][0]",
        f"(leaves := [{leaves}]) and torch.autograd.grad({theirs}, leaves, head)[0]",
    )


def _layer(d: Draw, arrays: dict[str, Any], op: str, arguments: str, theirs: str) -> Call:
    if d.random() < 0.3:
        return _gradient(arrays, f"npx.{op}, {arguments}", theirs)
    return Call(arrays, f"npx.{op}({arguments})", theirs)


@_kind
def copy(d: Draw) -> Call:
    x = abs(d.floats(*d.shape(2048, 2048)) * 100)
    dtype = d.choice([d.dtype, "float32", "float16", "int32", "uint8", "float64"])
    return Call(
        {"x": x[::-1] if d.random() < 0.1 else x},
        f"npx.copy(x, dtype='{dtype}')",
        numpy=f"x.astype('{dtype}', order='C')",
    )


@_kind
def fully_connected(d: Draw) -> Call:
    rows, features, units = d.shape(10000, 2048, 2048, room=1 << 26)
    arrays = {"x": d.floats(rows, features), "w": d.floats(units, features), "b": d.dense(units)}
    call = _layer(d, arrays, "fully_connected", "x, w, b", "F.linear(x, w, b)")
    return call if "head" in arrays or d.dtype == "float16" else call._replace(numpy="x @ w.T + b")


@_kind
def batch_dot(d: Draw) -> Call:
    batch, rows, inner, columns = d.shape(256, 512, 512, 512, room=1 << 25)
    arrays = {"a": d.floats(batch, rows, inner), "b": d.floats(batch, inner, columns)}
    return _layer(d, arrays, "batch_dot", "a, b", "torch.bmm(a, b)")


@_kind
def convolution(d: Draw) -> Call:
    rank, kernel, stride = d.choice([1, 2, 2]), d.choice([1, 3, 3, 5]), d.choice([1, 1, 2])
    most = (4000,) if rank == 1 else (128, 128)
    batch, channels, filters, *sides = d.shape(16, 256, 256, *most, room=(1 << 26) // kernel**rank)
    groups, filters = (channels, channels) if d.random() < 0.3 else (1, filters)
    transposes = d.random() < 0.2
    ends = (channels, filters // groups) if transposes else (filters, channels // groups)
    arrays = {"x": d.floats(batch, channels, *sides), "w": d.dense(*ends, *[kernel] * rank)}
    return _layer(
        d,
        arrays,
        "deconvolution" if transposes else "convolution",
        f"x, w, stride={stride}, pad={kernel // 2}, num_group={groups}",
        f"F.conv{'_transpose' * transposes}{rank}d(x, w, None, {stride}, {kernel // 2}, "
        f"groups={groups})",
    )


@_kind
def pooling(d: Draw) -> Call:
    rank, how = d.choice([1, 2, 2]), d.choice(["max", "avg"])
    shape = d.shape(32, 256, *((4000,) if rank == 1 else (128, 128)))
    kernel = min(d.choice([2, 2, 3, 3, 5, 10000]), *shape[2:])
    stride = d.choice([1, 2, kernel])
    return _layer(
        d,
        {"x": d.floats(*shape)},
        "pooling",
        f"x, kernel={kernel}, stride={stride}, pool_type='{how}'",
        f"F.{how}_pool{rank}d(x, {kernel}, {stride})",
    )


@_kind
def softmax(d: Draw) -> Call:
    op, axis = d.choice(["softmax", "log_softmax"]), d.choice([-1, -1, 0, 1])
    x = d.floats(*d.shape(256, 512, 8192))
    return _layer(d, {"x": x}, op, f"x, axis={axis}", f"torch.{op}(x, {axis})")


@_kind
def normalisation(d: Draw) -> Call:
    x = d.floats(*d.shape(256, 512, 4096))
    if d.random() < 0.5:
        arrays = {"x": x, "g": d.dense(x.shape[-1]), "b": d.dense(x.shape[-1])}
        return _layer(d, arrays, "layer_norm", "x, g, b", "F.layer_norm(x, g.shape, g, b)")
    arrays = {"x": x, **{name: d.dense(x.shape[1]) + 1 for name in "gbmv"}}
    return Call(arrays, "npx.batch_norm(x, g, b, m, v)", "F.batch_norm(x, m, v, g, b, eps=1e-3)")


@_kind
def activation(d: Draw) -> Call:
    op, kind, theirs = d.choice(
        [
            ("activation", "relu", "F.relu(x)"),
            ("activation", "sigmoid", "torch.sigmoid(x)"),
            ("activation", "tanh", "torch.tanh(x)"),
            ("activation", "softrelu", "F.softplus(x)"),
            ("leaky_relu", "leaky", "F.leaky_relu(x, 0.25)"),
            ("leaky_relu", "gelu", "F.gelu(x)"),
        ]
    )
    return _layer(d, {"x": d.floats(*d.shape(2048, 2048))}, op, f"x, act_type='{kind}'", theirs)


@_kind
def indexing(d: Draw) -> Call:
    rows, width = d.shape(50000, 1024)
    count = d.size(1, (1 << 20) // width)
    arrays = {"t": d.floats(rows, width), "i": d.generator.integers(0, rows, count)}
    if d.random() < 0.5:
        return Call(arrays, "npx.embedding(i, t)", "F.embedding(i, t)", "t.take(i, 0)")
    arrays["v"] = d.dense(count, width)
    return Call(
        arrays,
        f"npx.scatter_nd(v, i[None], out=numpy.zeros(t.shape, '{d.dtype}'), req='add')",
        "torch.zeros(t.shape, dtype=t.dtype).index_add_(0, i, v)",
    )


@_kind
def topk(d: Draw) -> Call:
    x, axis = d.floats(*d.shape(1024, 60000)), d.choice([-1, -1, -1, 0])
    k = d.size(1, min(x.shape[axis], 256))
    return Call(
        {"x": x},
        f"npx.topk(x, axis={axis}, k={k}, ret_typ='value')",
        f"torch.topk(x, {k}, {axis})[0]",
    )


@_kind
def rnn(d: Draw) -> Call:
    mode = d.choice(["lstm", "gru"])
    steps, batch, features, hidden = d.shape(200, 256, 256, 256, room=1 << 21)
    layer = getattr(torch.nn, mode.upper())(features, hidden, dtype=getattr(torch, d.dtype))
    return Call(
        {"x": d.dense(steps, batch, features), "p": npx.rnn_pack(layer, mode), "layer": layer},
        f"npx.rnn(x, p, mode='{mode}', state_size={hidden}, num_layers=1)",
        "layer(x)[0]",
    )
