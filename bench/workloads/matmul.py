"""batch_dot, and the dense layers whose shapes or dtypes need a path of their own."""

from bench.workloads import Code, Cost, Workload, onnx_ways


def _arrays(batch: int, rows: int, inner: int, columns: int, transposed: bool = False) -> str:
    of_b = (batch, columns, inner) if transposed else (batch, inner, columns)
    return f"a, b = random({batch}, {rows}, {inner}), random{of_b}"


def _batch_dot(*sizes: int, transposed: bool = False, small: bool = False) -> Workload:
    batch, rows, inner, columns = sizes
    call = f"npx.batch_dot(a, b{', transpose_b=True' * transposed})"
    peers: dict[str, Code | str] = {
        "numpy": Code("a @ b", "b = b.swapaxes(1, 2)" * transposed),
        "torch": Code("torch.bmm(a, b)", "b = b.mT" * transposed),
    }
    if not transposed:
        peers |= onnx_ways("session = onnx_session('MatMul', [a, b])")
    return Workload(
        f"batch_dot {batch} of {rows}x{inner}x{columns}{' transposed' * transposed}",
        call,
        _arrays(batch, rows, inner, columns, transposed),
        peers | ({"mxnet": call} if small else {}),
        small=small,
        tolerance=1e-4,
        cost=Cost() if small else Cost(flops=2 * batch * rows * inner * columns),
    )


def _gradients(batch: int, rows: int, inner: int, columns: int) -> Workload:
    torch = Code(
        "torch.autograd.grad(y, (a, b), head, retain_graph=True)",
        "y = torch.bmm(a.requires_grad_(), b.requires_grad_())",
    )
    return Workload(
        f"batch_dot {batch} of {rows}x{inner}x{columns} backward",
        Code("back(head)", "_, back = npx.vjp(npx.batch_dot, a, b)", "list(result.values())"),
        f"{_arrays(batch, rows, inner, columns)}\nhead = random({batch}, {rows}, {columns})",
        {"torch": torch},
        tolerance=1e-4,
        cost=Cost(flops=4 * batch * rows * inner * columns),
    )


def _dense(rows: int, features: int, units: int, label: str = "", more: str = "") -> Workload:
    return Workload(
        f"fully_connected {rows}x{features}x{units} {label}".strip(),
        "npx.fully_connected(x, w)",
        f"x, w = random({rows}, {features}), random({units}, {features}) / {features}**0.5\n{more}",
        {"torch": "F.linear(x, w)", **({} if label == "float16" else {"numpy": "x @ w.T"})},
        tolerance=1e-2 if label == "float16" else 1e-4,
    )


def workloads(scale: int) -> list[Workload]:
    return [
        _batch_dot(4, 1, 16, 16, small=True),
        _batch_dot(4 * scale, 16, 16, 16),
        _batch_dot(1000 * scale, 3, 3, 3),
        _batch_dot(48 * scale, 128, 64, 128, transposed=True),
        _batch_dot(7 * scale, 131, 257, 67),
        _gradients(4 * scale, 16, 16, 16),
        _gradients(48 * scale, 128, 128, 64),
        _dense(1000 * scale, 1000, 8),
        _dense(1, 2048, 2048 * scale, "transposed weight", "w = numpy.asfortranarray(w)"),
        _dense(1, 1024, 1024 * scale, "float16", "x, w = x.astype('e'), w.astype('e')"),
    ]
