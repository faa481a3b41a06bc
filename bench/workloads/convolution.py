"""Convolutions and their transposes: small calls, the usual kinds of layer, and the gradients."""

import math
from dataclasses import dataclass, replace

from bench.workloads import Code, Cost, Workload, onnx_ways


@dataclass(frozen=True)
class _Layer:
    data: tuple[int, ...]
    filters: int
    kernel: int
    stride: int = 1
    pad: int = 0
    dilate: int = 1
    groups: int = 1
    transposed: bool = False

    @property
    def op(self) -> str:
        return "deconvolution" if self.transposed else "convolution"

    @property
    def rank(self) -> int:
        return len(self.data) - 2

    @property
    def weight(self) -> tuple[int, ...]:
        first, second = (self.data[1], self.filters)[:: 1 if self.transposed else -1]
        return (first, second // self.groups, *[self.kernel] * self.rank)

    @property
    def result(self) -> tuple[int, ...]:
        lost = self.dilate * (self.kernel - 1) + 1 - 2 * self.pad
        sides = [
            (n - 1) * self.stride + lost if self.transposed else (n - lost) // self.stride + 1
            for n in self.data[2:]
        ]
        return (self.data[0], self.filters, *sides)

    @property
    def options(self) -> dict[str, int]:
        """Those that differ from the defaults."""
        given = {"stride": self.stride, "dilate": self.dilate, "num_group": self.groups}
        options = {name: value for name, value in given.items() if value != 1}
        return options | ({"pad": self.pad} if self.pad else {})

    @property
    def name(self) -> str:
        options = "".join(f" {name} {value}" for name, value in self.options.items())
        return (
            f"{self.op} {'x'.join(map(str, self.data))} to {self.filters} k {self.kernel}{options}"
        )

    @property
    def keywords(self) -> str:
        return "".join(f", {name}={value}" for name, value in self.options.items())

    @property
    def arrays(self) -> str:
        scale = (math.prod(self.weight) / self.filters) ** -0.5
        return f"x, w, b = random{self.data}, {scale} * random{self.weight}, random({self.filters})"

    @property
    def in_torch(self) -> str:
        function = f"torch.conv{'_transpose' * self.transposed}{self.rank}d"
        rest = (0, self.groups, self.dilate) if self.transposed else (self.dilate, self.groups)
        return f"{function}(x, w, b, {self.stride}, {self.pad}, {', '.join(map(str, rest))})"

    def cost(self, passes: int = 1) -> Cost:
        """A depthwise layer waits for memory, and the others for arithmetic."""
        if self.groups > 1:
            return Cost(4 * passes * math.prod(self.data), 4 * passes * math.prod(self.result))
        pixels = self.data[0] * math.prod((self.data if self.transposed else self.result)[2:])
        return Cost(flops=2 * passes * pixels * math.prod(self.weight))


def _inference(layer: _Layer, small: bool = False, prepared: bool = True) -> Workload:
    plan = Code("run(x)", f"run = npx.prepare(npx.{layer.op}, weight=w, bias=b{layer.keywords})")
    session = (
        f"session = onnx_session('Conv{'Transpose' * layer.transposed}', "
        f"[x, constant(w), constant(b)], strides={[layer.stride] * layer.rank}, "
        f"pads={[layer.pad] * 2 * layer.rank}, dilations={[layer.dilate] * layer.rank}, "
        f"group={layer.groups})"
    )
    return Workload(
        layer.name + " prepared" * prepared,
        plan if prepared else f"npx.{layer.op}(x, w, b{layer.keywords})",
        layer.arrays,
        {"torch": layer.in_torch, **onnx_ways(session)},
        small=small,
        cost=Cost() if small else layer.cost(),
    )


def _training(layer: _Layer, small: bool = False) -> Workload:
    pixels = math.prod(layer.result) // layer.filters
    autograd = Code(
        f"torch.autograd.grad({layer.in_torch}, (x, w, b), head)",
        "x, w, b = (array.requires_grad_() for array in (x, w, b))",
    )
    return Workload(
        f"{layer.name} forward and backward",
        Code(
            f"npx.vjp(npx.{layer.op}, x, w, b{layer.keywords})[1](head)", "", "[*result.values()]"
        ),
        # Scaled so that the weight's gradient, a sum over the pixels, is about 1.
        f"{layer.arrays}\nhead = random{layer.result} / {pixels}**0.5",
        {"torch": autograd},
        small=small,
        tolerance=1e-4,
        cost=Cost() if small else layer.cost(passes=3),
    )


_FRAME = _Layer((1, 8, 16), 8, 3, pad=1)
_FEW_PIXELS = [_Layer((1, 129, 4), 128, 3, pad=1), _Layer((1, 1, 640), 258, 256, stride=128)]
_LARGE = [
    _Layer((1, 64, 1000), 64, 5, dilate=2),
    _Layer((1, 64, 56, 56), 64, 3, pad=1),
    _Layer((1, 3, 224, 224), 32, 3, stride=2, pad=1),
    _Layer((1, 64, 56, 56), 256, 1),
    _Layer((1, 512, 14, 14), 128, 1),
    _Layer((1, 32, 112, 112), 32, 3, pad=1, groups=32),
    _Layer((1, 240, 28, 28), 240, 5, pad=2, groups=240),
    _Layer((1, 96, 57, 57), 96, 3, stride=2, pad=1, groups=96),
    _Layer((1, 256, 7, 7), 256, 3, pad=1),
    _Layer((3, 19, 37, 41), 23, 3),
    _Layer((1, 8, 9, 17, 19), 16, 3, pad=1),
    _Layer((1, 64, 28, 28), 32, 4, stride=2, pad=1, transposed=True),
]


def workloads(scale: int) -> list[Workload]:
    large = [replace(one, data=(one.data[0] * scale, *one.data[1:])) for one in _LARGE]
    return [
        _inference(_FRAME, small=True, prepared=False),
        _inference(_FRAME, small=True),
        _inference(replace(_FRAME, transposed=True), small=True),
        *(_inference(layer, small=True) for layer in _FEW_PIXELS),
        *map(_inference, large),
        *(_training(layer, small=True) for layer in _FEW_PIXELS),
        *map(_training, large),
    ]
