"""The activations, and their gradients."""

from bench.workloads import Code, Cost, Workload, onnx_ways

# Our operator and its arguments, PyTorch's call, and ONNX's node.
_WAYS = {
    "relu": ("npx.relu", "x", "torch.relu(x)", "Relu"),
    "sigmoid": ("npx.sigmoid", "x", "torch.sigmoid(x)", "Sigmoid"),
    "tanh": ("npx.activation", "x, 'tanh'", "torch.tanh(x)", "Tanh"),
    "softrelu": ("npx.activation", "x, 'softrelu'", "F.softplus(x)", "Softplus"),
    "gelu": ("npx.leaky_relu", "x, act_type='gelu'", "F.gelu(x)", "Gelu"),
    "prelu": ("npx.leaky_relu", "x, gamma, 'prelu'", "torch.prelu(x, gamma)", "PRelu"),
}


def _arrays(rows: int, columns: int) -> str:
    return (
        f"x = random({rows}, {columns})\ng = random({rows}, {columns})\ngamma = random({columns})"
    )


def _forward(name: str, rows: int, columns: int) -> Workload:
    op, arguments, in_torch, node = _WAYS[name]
    inputs = "[x, constant(gamma)]" if name == "prelu" else "[x]"
    return Workload(
        f"{name} ({rows},{columns})",
        f"{op}({arguments})",
        _arrays(rows, columns),
        {"torch": in_torch, **onnx_ways(f"session = onnx_session('{node}', {inputs})")},
        small=rows == 1,
        cost=Cost() if rows == 1 else Cost(4 * rows * columns, 4 * rows * columns),
    )


def _backward(name: str, rows: int, columns: int) -> Workload:
    op, arguments, in_torch, _ = _WAYS[name]
    inputs = "[x, gamma]" if name == "prelu" else "[x]"
    return Workload(
        f"{name} backward ({rows},{columns})",
        Code("back(g)['data']", f"y, back = npx.vjp({op}, {arguments})"),
        _arrays(rows, columns),
        {
            "torch": Code(
                "torch.autograd.grad(y, inputs, g, retain_graph=True)[0]",
                f"inputs = [tensor.requires_grad_() for tensor in {inputs}]\ny = {in_torch}",
            )
        },
        cost=Cost(8 * rows * columns, 4 * rows * columns),
    )


def workloads(scale: int) -> list[Workload]:
    large = [(512 * scale, 1000), (4096 * scale, 768), (32 * scale, 50257)]
    rows = [*(("gelu", *shape) for shape in large), ("sigmoid", *large[0]), ("prelu", *large[0])]
    return [
        *(_forward(name, 1, 128) for name in _WAYS),
        *(way(*row) for way in (_forward, _backward) for row in rows),
    ]
