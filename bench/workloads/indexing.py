"""one_hot, gather and scatter."""

from bench.workloads import Code, Workload

_SMALL_ONE_HOT = "npx.one_hot(x, depth=2, on_value=1.0, off_value=0.0, dtype='float32')"


def _indices(high: int, *shape: int) -> str:
    return f"i = numpy.random.default_rng(0).integers(0, {high}, {shape})"


def _onnx(op_type: str, inputs: str) -> Code:
    return Code("run()", f"run = onnx_session({op_type!r}, [{inputs}])")


def _onnx_one_hot(data: str, depth: int) -> Code:
    return _onnx("OneHot", f"{data}, constant(np.array({depth})), constant(np.float32([0, 1]))")


WORKLOADS = [
    Workload(
        "one_hot (10,)",
        _SMALL_ONE_HOT,
        "x = numpy.zeros(10, 'float32')",
        {
            # PyTorch takes and gives only int64, so the same work needs both conversions.
            "torch": "F.one_hot(x.long(), 2).float()",
            "onnxruntime": _onnx_one_hot("x.astype(np.int64)", 2),
            "mxnet": _SMALL_ONE_HOT,
        },
        small=True,
    ),
    Workload(
        "one_hot (4096,) depth 1000",
        "npx.one_hot(i, 1000)",
        _indices(1000, 4096),
        {
            "torch": "torch.zeros(4096, 1000).scatter_(1, i[:, None], 1.0)",
            "onnxruntime": _onnx_one_hot("i", 1000),
            "mxnet": "npx.one_hot(i, 1000)",
        },
        runner=("one_hot 4096:int64:1000 depth=1000",),
    ),
    Workload(
        "gather_nd 16384 rows of (30000,128)",
        "npx.gather_nd(x, i)",
        f"x = random(30000, 128)\n{_indices(30000, 1, 16384)}",
        {
            "numpy": "x.take(i[0], 0)",
            "torch": "x.index_select(0, i[0])",
            "onnxruntime": _onnx("Gather", "x, i[0]"),
            "mxnet": "npx.gather_nd(x, i)",
        },
        runner=("gather_nd 30000x128 1x16384:int64:30000",),
    ),
    Workload(
        "gather_nd 2^20 elements of (1000,1000)",
        "npx.gather_nd(x, i)",
        f"x = random(1000, 1000)\n{_indices(1000, 2, 2**20)}",
        {
            "numpy": "x[i[0], i[1]]",
            "torch": "x[i[0], i[1]]",
            "onnxruntime": _onnx("GatherND", "x, i.T.copy()"),
            "mxnet": "npx.gather_nd(x, i)",
        },
        runner=("gather_nd 1000x1000 2x1048576:int64:1000",),
    ),
    Workload(
        "scatter_nd 16384 rows into (30000,128)",
        "npx.scatter_nd(x, i, (30000, 128))",
        "x = random(16384, 128)\ni = numpy.random.default_rng(0).permutation(30000)[None, :16384]",
        {
            "torch": "torch.zeros(30000, 128).index_copy_(0, i[0], x)",
            "mxnet": Code(
                "mx.nd.scatter_nd(x, i, (30000, 128))",
                "x, i = x.as_nd_ndarray(), i.as_nd_ndarray()",
            ),
        },
        runner=("scatter_nd 16384x128 1x16384:int64:30000 shape=(30000,128)",),
    ),
]
