"""Fill and copy."""

from bench.workloads import Code, Cost, Workload, power_name


def workloads(scale: int) -> list[Workload]:
    count, size, rows = scale * 2**24, power_name(24, scale), scale * 4096
    x, y = f"x = random({count})", f"y = random({count})"
    return [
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
            f"fill {size} into out",
            f"np.full({count}, 3.0, out=y)",
            y,
            {"numpy": Code("y.fill(3.0)", compare="y"), "torch": "y.fill_(3.0)"},
            cost=Cost(0, 4 * count),
        ),
        Workload(
            f"copy {size} into out",
            "npx.copy(x, out=y)",
            f"{x}\n{y}",
            {"numpy": Code("np.copyto(y, x)", compare="y"), "torch": "y.copy_(x)"},
            cost=Cost(4 * count, 4 * count),
        ),
        Workload(
            f"copy {size} to new",
            "npx.copy(x)",
            x,
            {"numpy": "x.copy()", "torch": "x.clone()", "mxnet": "x.copy()"},
            cost=Cost(4 * count, 4 * count),
        ),
        Workload(
            f"float16 {size} into out",
            "npx.copy(x, out=y)",
            f"{x}\ny = numpy.ones({count}, 'float16')",
            {"numpy": Code("np.copyto(y, x)", compare="y"), "torch": "y.copy_(x)"},
            cost=Cost(4 * count, 2 * count),
        ),
        Workload(
            f"float16 {size} to new",
            "npx.copy(x, 'float16')",
            x,
            {"numpy": "x.astype('float16')", "torch": "x.half()"},
            cost=Cost(4 * count, 2 * count),
        ),
        Workload(
            f"transpose {rows}x4096",
            "npx.copy(x.T, out=y)",
            f"x = random({rows}, 4096)\ny = random(4096, {rows})",
            {"numpy": Code("np.copyto(y, x.T)", compare="y"), "torch": "y.copy_(x.T)"},
            cost=Cost(4 * count, 4 * count),
        ),
    ]
