"""The kinds of softmax, layer_norm and batch_norm, and their gradients."""

import math

from bench.workloads import Code, Cost, Workload, onnx_ways

Shape = tuple[int, ...]


def _name(op: str, shape: Shape, axis: int = -1) -> str:
    return f"{op} ({','.join(map(str, shape))})" + ("" if axis == -1 else f" axis {axis}")


def _cost(shape: Shape, small: bool = False, reads: int = 1) -> Cost:
    return Cost() if small else Cost(4 * reads * math.prod(shape), 4 * math.prod(shape))


def _softmax(shape: Shape, axis: int = -1, small: bool = False, op: str = "softmax") -> Workload:
    call = f"npx.{op}(x)" if axis == -1 else f"npx.{op}(x, axis={axis})"
    node = op.title().replace("_", "")
    return Workload(
        _name(op, shape, axis),
        call,
        f"x = random{shape}",
        {
            "torch": f"torch.{op}(x, {axis})",
            **onnx_ways(f"session = onnx_session({node!r}, [x], axis={axis})"),
            "mxnet": call,
        },
        small=small,
        runner=() if small else (f"{op} {shape[0]}x{shape[1]} axis={axis}",),
        cost=_cost(shape, small),
    )


def _masked_softmax(shape: Shape, small: bool = False) -> Workload:
    """With a causal mask."""
    return Workload(
        _name("masked_softmax", shape),
        "npx.masked_softmax(x, mask)",
        f"import numpy\nx = random{shape}\nmask = numpy.tri(*x.shape[-2:], 3, bool)\nrest = ~mask",
        {"torch": "torch.softmax(x.masked_fill(rest, -torch.inf), -1)"},
        small=small,
        cost=_cost(shape, small),
    )


def _layer_arrays(shape: Shape) -> str:
    return f"x, gamma, beta = random{shape}, random({shape[-1]}), random({shape[-1]})"


def _layer_norm(shape: Shape, small: bool = False) -> Workload:
    node = "onnx_session('LayerNormalization', [x, constant(gamma), constant(beta)])"
    return Workload(
        _name("layer_norm", shape),
        "npx.layer_norm(x, gamma, beta)",
        _layer_arrays(shape),
        {
            "torch": f"torch.layer_norm(x, {shape[-1:]}, gamma, beta)",
            **onnx_ways(f"session = {node}"),
            "mxnet": "npx.layer_norm(x, gamma, beta)",
        },
        small=small,
        tolerance=1e-4,
        cost=_cost(shape, small),
    )


def _batch_arrays(shape: Shape) -> str:
    return f"x = random{shape}\ngamma, beta, mean, var = abs(random(4, {shape[1]})) + 1"


def _batch_norm(shape: Shape, small: bool = False) -> Workload:
    inputs = "[x, *map(constant, (gamma, beta, mean, var))]"
    return Workload(
        _name("batch_norm", shape),
        "npx.batch_norm(x, gamma, beta, mean, var, 1e-5)",
        _batch_arrays(shape),
        {
            "torch": "torch.batch_norm(x, gamma, beta, mean, var, False, 0.1, 1e-5, False)",
            **onnx_ways(f"session = onnx_session('BatchNormalization', {inputs})"),
        },
        small=small,
        cost=_cost(shape, small),
    )


def _gradient(name: str, shape: Shape, arrays: str, ours: str, theirs: str, of: str) -> Workload:
    """The backward run alone, of the call `ours` to `npx.vjp` and the expression `theirs`."""
    return Workload(
        f"{name} backward",
        Code("back(head)", f"_, back = npx.vjp({ours})"),
        f"{arrays}\nhead = random{shape}",
        {
            "torch": Code(
                "torch.autograd.grad(y, wanted, head, retain_graph=True)",
                f"wanted = [a.requires_grad_() for a in [{of}]]\ny = {theirs}",
            )
        },
        tolerance=1e-3,
        cost=_cost(shape, reads=2),
    )


def _softmax_gradient(shape: Shape, axis: int = -1, op: str = "softmax") -> Workload:
    ours, theirs = f"npx.{op}, x, axis={axis}", f"torch.{op}(x, {axis})"
    return _gradient(_name(op, shape, axis), shape, f"x = random{shape}", ours, theirs, "x")


def _layer_norm_gradient(shape: Shape) -> Workload:
    name, of = _name("layer_norm", shape), "x, gamma, beta"
    theirs = f"torch.layer_norm(x, {shape[-1:]}, gamma, beta)"
    return _gradient(name, shape, _layer_arrays(shape), f"npx.layer_norm, {of}", theirs, of)


def _batch_norm_gradient(shape: Shape) -> Workload:
    name, of = _name("batch_norm", shape), "x, gamma, beta"
    ours = f"npx.batch_norm, {of}, mean, var, 1e-5"
    theirs = "F.batch_norm(x, mean, var, gamma, beta, training=True)"
    return _gradient(name, shape, _batch_arrays(shape), ours, theirs, of)


def workloads(scale: int) -> list[Workload]:
    rows = [(512 * scale, 1000), (4096 * scale, 768), (32 * scale, 50257), (8192 * scale, 33)]
    columns, images = (512, 1000 * scale), (32 * scale, 64, 28, 28)
    return [
        _softmax((1, 10), small=True),
        _softmax((1, 10), small=True, op="log_softmax"),
        _masked_softmax((4, 1, 16), small=True),
        _layer_norm((1, 128), small=True),
        _batch_norm((1, 16, 1, 33), small=True),
        *map(_softmax, rows),
        _softmax(columns, 0),
        _softmax(rows[0], op="log_softmax"),
        _masked_softmax((8 * scale, 256, 256)),
        *map(_layer_norm, rows),
        _batch_norm(images),
        *map(_softmax_gradient, rows[:3]),
        _softmax_gradient(columns, 0),
        _softmax_gradient(rows[0], op="log_softmax"),
        *map(_layer_norm_gradient, rows[:3]),
        _batch_norm_gradient(images),
        _batch_norm_gradient((256 * scale, 512)),
    ]
