"""embedding, pick, topk, sequence_mask and batch_flatten, and their gradients."""

from bench.workloads import Code, Cost, Workload, onnx_ways


def _integers(high: int, count: int) -> str:
    return f"i = numpy.random.default_rng(0).integers(0, {high}, {count})"


def _onnx(op_type: str, inputs: str, more: str = "") -> dict[str, Code | str]:
    return onnx_ways(f"session = onnx_session({op_type!r}, [{inputs}]{more})")


def _backward(name: str, arrays: str, call: str, torch_call: str, setup: str = "") -> Workload:
    """Both sides have run forward. `x` has the gradient, and `g` is the head."""
    function, arguments = call.removesuffix(")").split("(", 1)
    theirs = Code(
        "torch.autograd.grad(y, x, g, retain_graph=True)[0]",
        f"{setup}x.requires_grad_()\ny = {torch_call}",
    )
    ours = Code("back(g)", f"y, back = npx.vjp({function}, {arguments})")
    return Workload(f"{name} backward", ours, arrays, {"torch": theirs})


def _embedding(count: int, rows: int, width: int, small: bool = False) -> list[Workload]:
    name, call = f"embedding {count} rows of ({rows},{width})", "npx.embedding(i, x)"
    arrays = f"x = random({rows}, {width})\ng = random({count}, {width})\n{_integers(rows, count)}"
    peers = {"torch": "F.embedding(i, x)", **_onnx("Gather", "constant(x), i")}
    cost = Cost() if small else Cost(4 * count * width, 4 * count * width)
    forward = Workload(name, call, arrays, peers, small=small, cost=cost)
    return [forward] if small else [forward, _backward(name, arrays, call, "F.embedding(i, x)")]


def _pick(rows: int, width: int, small: bool = False) -> list[Workload]:
    name, call = f"pick ({rows},{width})", "npx.pick(x, i, keepdims=True)"
    arrays = (
        f"x = random({rows}, {width})\ng = random({rows}, 1)\n{_integers(width, rows)}[:, None]"
    )
    peers = {"torch": "x.gather(1, i)", **_onnx("GatherElements", "x, i", ", axis=1")}
    forward = Workload(name, call, arrays, peers, small=small)
    return [forward] if small else [forward, _backward(name, arrays, call, "x.gather(1, i)")]


def _topk(k: int, rows: int, width: int, small: bool = False) -> list[Workload]:
    name, theirs = f"topk {k} of ({rows},{width})", f"x.topk({k})"
    arrays = f"x = random({rows}, {width})\ng = random({rows}, {k})"
    peers = {
        "torch": Code(theirs, compare="tuple(result)"),
        **_onnx("TopK", f"x, constant(np.array([{k}]))", ", 2"),
    }
    cost = Cost() if small else Cost(4 * rows * width, 12 * rows * k)
    forward = Workload(
        name, f"npx.topk(x, k={k}, ret_typ='both')", arrays, peers, small=small, cost=cost
    )
    values = f"npx.topk(x, k={k}, ret_typ='value')"
    return [forward] if small else [forward, _backward(name, arrays, values, f"{theirs}[0]")]


def _sequence_mask(shape: tuple[int, int, int], small: bool = False) -> list[Workload]:
    """PyTorch has its mask ready."""
    name, call = f"sequence_mask {shape}".replace(", ", ","), "npx.sequence_mask(x, i)"
    arrays = f"x = random{shape}\ng = random{shape}\n{_integers(shape[0] + 1, shape[1])}"
    mask = f"past = (torch.arange({shape[0]})[:, None] >= i)[..., None]\n"
    theirs = "x.masked_fill(past, 0)"
    forward = Workload(name, call, arrays, {"torch": Code(theirs, mask)}, small=small)
    return [forward] if small else [forward, _backward(name, arrays, call, theirs, mask)]


def workloads(scale: int) -> list[Workload]:
    return [
        *_embedding(1, 1000, 64, small=True),
        *_pick(1, 10, small=True),
        *_topk(3, 1, 10, small=True),
        *_sequence_mask((4, 2, 8), small=True),
        Workload(
            "batch_flatten (1,8,4,4)",
            "npx.batch_flatten(x)",
            "x = random(1, 8, 4, 4)",
            {"torch": "x.flatten(1)", **_onnx("Flatten", "x")},
            small=True,
        ),
        *_embedding(4096 * scale, 8000, 256),
        *_pick(512 * scale, 1000),
        *_topk(5, scale, 50257),
        *_topk(50, 64 * scale, 1000),
        *_sequence_mask((100, 32 * scale, 256)),
    ]
