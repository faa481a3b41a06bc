"""Time a GPU's kernels beside PyTorch's and CuPy's: `make bench-gpu`, or with words to narrow it.

Device times come from CUDA events on the default stream, which all three libraries use. A share is
the bytes that the work must move each second, over those of a measured device-to-device copy.
"""

import importlib
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy

import pkg

ROUNDS = 15
LARGE = "x = random(2**27); y = random(2**27)"
FLOAT_BYTES = 4 * 2**27


@dataclass(frozen=True)
class Case:
    """`arrays` makes PyTorch tensors with `random`; each library gets them as its own type."""

    name: str
    arrays: str
    twinops: str
    torch: str
    cupy: str = ""
    moved: int = 0  # bytes read and written
    setup: str = ""  # for PyTorch alone, and may fill `arrays`
    is_random: bool = False
    is_small: bool = False  # then the time is the host's, for each call of a long train


def _dropout(*shape: int) -> list[Case]:
    arrays, moved = f"x = random{shape}; g = random{shape}", 8 * int(numpy.prod(shape))
    label = "x".join(map(str, shape))
    return [
        Case(
            f"dropout {label}",
            arrays,
            "npx.dropout(x, 0.5, 'always')",
            "F.dropout(x, 0.5)",
            moved=moved,
            is_random=True,
        ),
        Case(
            f"dropout {label} and gradient",
            arrays,
            "npx.vjp(npx.dropout, x, 0.5)[1](g)['data']",
            "torch.autograd.grad(F.dropout(leaf, 0.5), leaf, g)[0]",
            setup="leaf = x.clone().requires_grad_()",
            is_random=True,
        ),
    ]


def _pooling(kind: str, kernel: int, pad: int, layout: str) -> Case:
    shape = (256, 64, 112, 112) if layout == "NCHW" else (256, 112, 112, 64)
    peer = f"F.{kind}_pool2d({{}}, {kernel}, 2, {pad})"
    return Case(
        f"{kind} pooling {kernel}x{kernel} {layout}",
        f"x = random{shape}",
        f"npx.pooling(x, {kernel}, 2, {pad}, {kind!r}, layout={layout!r})",
        peer.format("x")
        if layout == "NCHW"
        else peer.format("x.permute(0, 3, 1, 2)") + ".permute(0, 2, 3, 1)",
        moved=5 * int(numpy.prod(shape)),
    )


def _recurrent(mode: str, steps: int, batch: int, size: int) -> Case:
    count = {"lstm": 4, "gru": 3}[mode] * size * (2 * size + 2)
    return Case(
        f"{mode} {steps} steps, batch {batch}, hidden {size}",
        f"x = random({steps}, {batch}, {size}); w = random({count})",
        f"npx.rnn(x, w, mode={mode!r}, state_size={size}, num_layers=1)",
        "net(x)[0]",
        setup=f"net = torch.nn.{mode.upper()}({size}, {size}).cuda().requires_grad_(False).eval()\n"
        "w.copy_(torch.cat([p.flatten() for p in net.parameters()]))",
    )


def _product(rows: int, size: int) -> Case:
    arrays = f"x = random({rows}, {size}); w = random({size}, {size}) / {size} ** 0.5"
    return Case(
        f"fully_connected {rows}x{size}x{size}",
        arrays,
        "npx.fully_connected(x, w)",
        "F.linear(x, w)",
        "x @ w.T",
    )


def _small(name: str, ours: str, torch: str, cupy: str = "", is_random: bool = False) -> Case:
    return Case(
        f"small {name}", "x = random(10, 10)", ours, torch, cupy, is_random=is_random, is_small=True
    )


CASES = [
    Case(
        "fill", LARGE, "np.full(None, 3.0, out=y)", "y.fill_(3.0)", "y.fill(3.0) or y", FLOAT_BYTES
    ),
    Case(
        "copy", LARGE, "npx.copy(x, out=y)", "y.copy_(x)", "cupy.copyto(y, x) or y", 2 * FLOAT_BYTES
    ),
    Case(
        "convert to float16",
        LARGE,
        "npx.copy(x, 'float16')",
        "x.half()",
        "x.astype('float16')",
        6 * 2**27,
    ),
    Case(
        "uniform",
        LARGE,
        "np.random.uniform(out=y)",
        "y.uniform_()",
        "cupy.random.random(2**27, 'float32')",
        FLOAT_BYTES,
        is_random=True,
    ),
    Case(
        "normal",
        LARGE,
        "np.random.normal(out=y)",
        "y.normal_()",
        "cupy.random.standard_normal(2**27, 'float32')",
        FLOAT_BYTES,
        is_random=True,
    ),
    *_dropout(2**13, 2**14),
    *_dropout(1, 1, 28, 28),
    *_dropout(1, 3, 28, 28),
    *_dropout(50, 1, 18, 32),
    *_dropout(50, 3, 18, 32),
    *_dropout(20, 3, 128, 128),
    *(
        _pooling(*window, layout)
        for window in (("max", 3, 1), ("avg", 2, 0))
        for layout in ("NCHW", "NHWC")
    ),
    Case(
        "gather_nd of rows",
        "x = random(2**20, 128); i = torch.randperm(2**20, device='cuda')[None]",
        "npx.gather_nd(x, i)",
        "x[i[0]]",
        "x[i[0]]",
        2 * FLOAT_BYTES,
    ),
    _product(1, 4096),
    _product(4096, 4096),
    _recurrent("lstm", 100, 1, 64),
    _recurrent("gru", 100, 1, 64),
    _recurrent("lstm", 50, 32, 256),
    _small(
        "zeros",
        "np.zeros((2, 2), device='cuda')",
        "torch.zeros((2, 2), device='cuda')",
        "cupy.zeros((2, 2), 'float32')",
    ),
    _small("copy", "npx.copy(x)", "x.clone()", "x.copy()"),
    _small("dropout", "npx.dropout(x, 0.5, 'always')", "F.dropout(x, 0.5)", is_random=True),
    _small("split", "np.split(x, 2)[1]", "x.chunk(2)[1]", "cupy.split(x, 2)[1]"),
]


class Bench:
    def __init__(self, torch: Any, cupy: Any) -> None:
        self.torch, self.cupy = torch, cupy
        # Every library computes float32 in float32.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        self.cache_filler = torch.empty(2**28, dtype=torch.uint8, device="cuda")
        source, target = self.random(2**28), self.random(2**28)
        seconds = statistics.median(
            self.device_time(lambda: target.copy_(source)) for _ in range(ROUNDS)
        )
        self.bandwidth = 8 * 2**28 / seconds

    def random(self, *shape: int) -> Any:
        return self.torch.randn(shape, device="cuda")

    def device_time(self, call: Callable[[], Any]) -> float:
        start, stop = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))
        # This empties the cache, and keeps the GPU busy while the call is being queued.
        for _ in range(4):
            self.cache_filler.zero_()
        start.record()
        call()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop)) / 1e3

    def host_time(self, call: Callable[[], Any], count: int = 200) -> float:
        self.torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            call()
        return (time.perf_counter() - start) / count

    def contenders(self, case: Case) -> dict[str, Callable[[], Any]]:
        torch, cupy = self.torch, self.cupy
        theirs = {"torch": torch, "F": torch.nn.functional, "random": self.random}
        exec(case.arrays, theirs)
        arrays = {name: value for name, value in theirs.items() if torch.is_tensor(value)}
        exec(case.setup, theirs)
        ours = {name: pkg.npx.copy(value) for name, value in arrays.items()}
        calls = {
            "twinops": eval(f"lambda: {case.twinops}", {"np": pkg.np, "npx": pkg.npx, **ours}),
            "torch": eval(f"lambda: {case.torch}", theirs),
        }
        if cupy and case.cupy:
            copies = {name: cupy.from_dlpack(value.clone()) for name, value in arrays.items()}
            calls["cupy"] = eval(f"lambda: {case.cupy}", {"cupy": cupy, **copies})
        return calls

    def check(self, case: Case, calls: dict[str, Callable[[], Any]]) -> None:
        expected = calls["torch"]().float()
        for name, call in calls.items():
            actual = self.torch.from_dlpack(call()).float()
            if case.is_random:
                error = max(
                    abs(actual.mean() - expected.mean()), abs(actual.std() - expected.std())
                )
                allowed = 10 * float(expected.std()) / expected.numel() ** 0.5 + 1e-4
            else:
                error, allowed = (actual - expected).abs().max(), 1e-4
            if actual.shape != expected.shape or not float(error) <= allowed:
                raise ValueError(f"{name} differs from torch by {float(error):.3g}")

    def row(self, case: Case) -> str:
        calls = self.contenders(case)
        self.check(case, calls)
        measure = self.host_time if case.is_small else self.device_time
        rounds = [{name: measure(call) for name, call in calls.items()} for _ in range(ROUNDS)]
        times = {name: statistics.median(each[name] for each in rounds) for name in calls}
        cells = [
            f"{times[name] * 1e6:.1f}" if name in times else ""
            for name in ("twinops", "torch", "cupy")
        ]
        share = f"{case.moved / times['twinops'] / self.bandwidth:.0%}" if case.moved else ""
        return _line(case.name, *cells, f"{times['torch'] / times['twinops']:.2f}", share)


def _line(name: str, *cells: str) -> str:
    return f"{name:44}" + "".join(f"{cell:>12}" for cell in cells)


def _import_or_none(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def main(words: list[str]) -> str | None:
    """Returns what went wrong, if anything did."""
    try:
        pkg.np.zeros(1, device="cuda")
    except RuntimeError as error:
        return f"bench-gpu needs a GPU: {error}"
    torch, cupy = _import_or_none("torch"), _import_or_none("cupy")
    if torch is None or not torch.cuda.is_available():
        return "bench-gpu needs a PyTorch that has CUDA, to compare with and for its events"
    bench = Bench(torch, cupy)
    print(f"{torch.cuda.get_device_name()}, copying at {bench.bandwidth / 1e9:.0f} GB/s")
    print(f"{pkg.ffi.bind()}, PyTorch {torch.__version__}, CuPy {cupy and cupy.__version__}")
    print(
        _line(
            "median µs; small calls are host time",
            "twinops",
            "torch",
            "cupy",
            "torch/ours",
            "of copy",
        )
    )
    failed = []
    for case in CASES:
        if not all(word in case.name for word in words):
            continue
        try:
            print(bench.row(case))
        except Exception:  # the other rows are still worth having
            print(f"{case.name} failed:\n{traceback.format_exc(limit=-1)}")
            failed.append(case.name)
    return f"bench-gpu failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
