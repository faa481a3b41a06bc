"""Fill and copy."""

from bench.workloads import Code, Workload

_LARGE = "x = random(2**24)\ny = random(2**24)\nhalves = numpy.zeros(2**24, 'float16')"

WORKLOADS = [
    Workload(
        "full (2,2)",
        "np.full((2, 2), 3.0)",
        peers={
            "numpy": "np.full((2, 2), 3.0)",
            "torch": "torch.full((2, 2), 3.0)",
            "mxnet": "np.full((2, 2), 3.0)",
        },
        small=True,
    ),
    Workload(
        "zeros (2,2)",
        "np.zeros((2, 2))",
        peers={
            "numpy": "np.zeros((2, 2))",
            "torch": "torch.zeros((2, 2))",
            "mxnet": "np.zeros((2, 2))",
        },
        small=True,
    ),
    Workload(
        "fill 2^24 into out",
        "np.full(2**24, 3.0, out=y)",
        _LARGE,
        {"numpy": Code("y.fill(3.0)", compare="y"), "torch": "y.fill_(3.0)"},
    ),
    Workload(
        "copy 2^24 into out",
        "npx.copy(x, out=y)",
        _LARGE,
        {"numpy": Code("np.copyto(y, x)", compare="y"), "torch": "y.copy_(x)"},
    ),
    Workload(
        "copy 2^24 to new",
        "npx.copy(x)",
        _LARGE,
        {"numpy": "x.copy()", "torch": "x.clone()", "mxnet": "x.copy()"},
    ),
    Workload(
        "float16 2^24 into out",
        "npx.copy(x, out=halves)",
        _LARGE,
        {"numpy": Code("np.copyto(halves, x)", compare="halves"), "torch": "halves.copy_(x)"},
    ),
    Workload(
        "float16 2^24 to new",
        "npx.copy(x, 'float16')",
        _LARGE,
        {"numpy": "x.astype('float16')", "torch": "x.half()"},
    ),
    Workload(
        "transpose 4096x4096",
        "npx.copy(x.T, out=y)",
        "x = random(4096, 4096)\ny = random(4096, 4096)",
        {"numpy": Code("np.copyto(y, x.T)", compare="y"), "torch": "y.copy_(x.T)"},
    ),
]
