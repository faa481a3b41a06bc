"""Random numbers and dropout."""

from bench.workloads import Code, Cost, Workload, power_name

_GENERATOR = "rng = np.random.default_rng(0)"


def _small_sampler(name: str, torch_name: str) -> Workload:
    call = f"np.random.{name}(0, 1, (2, 2, 2, 2, 2))"
    peers: dict[str, Code | str] = {
        "numpy": call,
        "numpy/Generator": Code(f"rng.{name}(0, 1, (2, 2, 2, 2, 2))", _GENERATOR),
        "torch": f"torch.{torch_name}((2, 2, 2, 2, 2))",
        "mxnet": call,
    }
    return Workload(f"{name} (2,2,2,2,2)", call, peers=peers, small=True, is_random=True)


def _mkl(sampler: str, generator: str, method: str) -> Code:
    return Code("draw()", f"draw = mkl.sampler({sampler!r}, {generator!r}, {method!r}, y)", "y")


def _small_dropout(mode: str) -> Workload:
    call = f"npx.dropout(x, p=0.5, mode={mode!r}, axes=None, cudnn_off=True)"
    # Outside training PyTorch returns its input, so it is given the copy to make as well.
    torch = "F.dropout(x, 0.5, True)" if mode == "always" else "F.dropout(x, 0.5, False).clone()"
    return Workload(
        f"dropout (10,10) {mode}",
        call,
        "x = random(10, 10)",
        {"torch": torch, "mxnet": call},
        small=True,
        is_random=mode == "always",
    )


_DROPOUT_SHAPES = ("1x1x28x28", "1x3x28x28", "50x1x18x32", "50x3x18x32", "20x3x128x128")


def workloads(scale: int) -> list[Workload]:
    count, size, batch = scale * 2**24, power_name(24, scale), 20 * scale
    out = f"y = numpy.ones({count}, 'float32')"
    return [
        _small_sampler("normal", "randn"),
        _small_sampler("uniform", "rand"),
        _small_dropout("training"),
        _small_dropout("always"),
        Workload(
            f"normal {size}",
            "np.random.normal(out=y)",
            out,
            {
                "numpy": Code("rng.standard_normal(dtype='float32', out=y)", _GENERATOR),
                "torch": "y.normal_()",
                "mxnet": "np.random.normal(size=y.size, out=y)",
                "mkl/philox icdf": _mkl("Gaussian", "philox", "icdf"),
                "mkl/philox box-muller": _mkl("Gaussian", "philox", "box-muller"),
                "mkl/sfmt icdf": _mkl("Gaussian", "sfmt", "icdf"),
            },
            is_random=True,
            cost=Cost(0, 4 * count),
        ),
        Workload(
            f"uniform {size}",
            "np.random.uniform(out=y)",
            out,
            {
                "numpy": Code("rng.random(dtype='float32', out=y)", _GENERATOR),
                "torch": "y.uniform_()",
                "mxnet": "np.random.uniform(size=y.size, out=y)",
                "mkl/philox": _mkl("Uniform", "philox", "standard"),
                "mkl/sfmt": _mkl("Uniform", "sfmt", "standard"),
            },
            is_random=True,
            cost=Cost(0, 4 * count),
        ),
        Workload(
            f"dropout ({batch},3,128,128)",
            "npx.dropout(x, 0.5, 'always')",
            f"x = random({batch}, 3, 128, 128)",
            {"torch": "F.dropout(x, 0.5, True)", "mxnet": "npx.dropout(x, 0.5, 'always')"},
            is_random=True,
            runner=tuple(f"dropout {shape} mode=always" for shape in _DROPOUT_SHAPES),
            cost=Cost(*[4 * batch * 3 * 128 * 128] * 2),
        ),
    ]
