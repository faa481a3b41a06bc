"""Convolutions and pooling."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy

from pkg import npx
from pkg.onnx._operators.table import operator
from pkg.onnx._values import Tensor, check_size, is_known

_AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""]
_Sizes = list[int] | None


class _Window(NamedTuple):
    """Along one spatial axis."""

    size: int  # of the data
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def padded(self, total: int, auto_pad: str) -> "_Window":
        """The odd cell goes last for SAME_UPPER, and else first. A shortfall goes last."""
        before = (max(total, 0) + (auto_pad != "SAME_UPPER")) // 2
        return self._replace(before=before, after=total - before)


def _windows(
    x: Tensor, kernel: _Sizes, strides: _Sizes, dilations: _Sizes, pads: _Sizes, auto_pad: str
) -> list[_Window]:
    rank = x.ndim - 2
    if not 1 <= rank <= 3:
        raise ValueError("the data must have 1 to 3 spatial axes")
    if auto_pad not in ("NOTSET", "") and any(pads or ()):
        raise ValueError(f"it has both pads and auto_pad={auto_pad}")
    pads = pads or [0] * 2 * rank
    columns = [kernel or [], strides or [1] * rank, dilations or [1] * rank]
    if any(len(column) != rank or min(column) < 1 for column in columns):
        raise ValueError(f"kernel, strides and dilations need {rank} positive sizes, got {columns}")
    if len(pads) != 2 * rank or min(pads) < 0:
        raise ValueError(f"pads must be {2 * rank} sizes, got {pads}")
    return list(map(_Window, x.shape[2:], *columns, pads[:rank], pads[rank:]))


def _with_auto_pad(windows: list[_Window], auto_pad: str) -> list[_Window]:
    if not auto_pad.startswith("SAME"):
        return windows
    totals = [(w.size - 1) // w.stride * w.stride + w.span - w.size for w in windows]
    return [w.padded(max(total, 0), auto_pad) for w, total in zip(windows, totals, strict=True)]


def _options(x: Tensor, channels: int, windows: list[_Window]) -> dict[str, Any]:
    """The keywords that convolution and pooling share."""
    sizes = [max(w.size + w.before + w.after - w.span, 0) // w.stride + 1 for w in windows]
    check_size([len(x), channels, *sizes], x)
    return {
        "kernel": [w.kernel for w in windows],
        "stride": [w.stride for w in windows],
        "dilate": [w.dilation for w in windows],
        "pad": [w.before for w in windows] + [w.after for w in windows],
    }


def _kernel(weight: Tensor, kernel_shape: _Sizes) -> list[int]:
    if kernel_shape and tuple(kernel_shape) != weight.shape[2:]:
        raise ValueError(f"kernel_shape is {kernel_shape}, which the weights do not have")
    return list(weight.shape[2:])


def _refuse_rank(node: Any, constants: Mapping[str, Tensor]) -> str | None:
    weight = constants.get(node.inputs[1]) if len(node.inputs) > 1 else None
    rank = len(node.attributes.get("kernel_shape", ())) if weight is None else weight.ndim - 2
    return f"{rank} spatial axes are not supported, only 1 to 3" if rank > 3 else None


@operator("Conv", widens=True, refusal=_refuse_rank)
def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: _AutoPad,
    group: int,
    dilations: _Sizes = None,
    kernel_shape: _Sizes = None,
    pads: _Sizes = None,
    strides: _Sizes = None,
) -> Tensor:
    windows = _windows(x, _kernel(weight, kernel_shape), strides, dilations, pads, auto_pad)
    options = _options(x, len(weight), _with_auto_pad(windows, auto_pad))
    return npx.convolution(x, weight, bias, num_group=group, **options)


def _as_convolution(weight: Tensor, group: int) -> Tensor:
    """The weights with which a convolution computes a transposed one of stride 1."""
    channels, filters, *kernel = weight.shape
    weight = weight.reshape(group, channels // group, filters, *kernel).swapaxes(1, 2)
    weight = weight.reshape(group * filters, channels // group, *kernel)
    return numpy.flip(weight, tuple(range(2, weight.ndim)))


@operator("ConvTranspose", widens=True, refusal=_refuse_rank)
def _conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor = None,
    *,
    auto_pad: _AutoPad,
    group: int,
    dilations: _Sizes = None,
    kernel_shape: _Sizes = None,
    output_padding: _Sizes = None,
    output_shape: _Sizes = None,
    pads: _Sizes = None,
    strides: _Sizes = None,
) -> Tensor:
    windows = _windows(x, _kernel(weight, kernel_shape), strides, dilations, pads, auto_pad)
    extra = output_padding or [0] * len(windows)
    full = [(w.size - 1) * w.stride + w.span + e for w, e in zip(windows, extra, strict=True)]
    if output_shape or auto_pad.startswith("SAME"):
        sizes = (
            output_shape[-len(windows) :] if output_shape else [w.size * w.stride for w in windows]
        )
        windows = [w.padded(f - n, auto_pad) for w, f, n in zip(windows, full, sizes, strict=True)]
    sizes = [f - w.before - w.after for w, f in zip(windows, full, strict=True)]
    check_size([len(x), weight.shape[1] * group, *sizes], x)

    pairs = list(zip(windows, extra, strict=True))
    if is_known(weight) and all(
        w.stride == 1 and max(w.before, w.after - e) < w.span for w, e in pairs
    ):
        flipped = [
            w._replace(before=w.span - 1 - w.before, after=w.span - 1 - w.after + e)
            for w, e in pairs
        ]
        weight = _as_convolution(weight, group)
        return npx.convolution(
            x, weight, bias, num_group=group, **_options(x, len(weight), flipped)
        )

    return npx.deconvolution(
        x,
        weight,
        bias,
        stride=[w.stride for w in windows],
        dilate=[w.dilation for w in windows],
        pad=[w.before for w in windows] + [max(w.after, 0) for w in windows],
        adj=[e - min(w.after, 0) for w, e in pairs],
        num_group=group,
    )


def _pool(x: Tensor, windows: list[_Window], auto_pad: str, ceil_mode: int, **how: Any) -> Tensor:
    options = _options(x, x.shape[1], _with_auto_pad(windows, auto_pad))
    if is_known(x):
        check_size([math.prod(options["kernel"])])
    is_ceil = ceil_mode and not auto_pad.startswith("SAME")
    return npx.pooling(x, pooling_convention="ceil" if is_ceil else "valid", **options, **how)


def _refuse_indices(node: Any, constants: Mapping[str, Tensor]) -> str | None:
    is_used = any(node.outputs[1:])
    return "the output Indices is not supported" if is_used else _refuse_rank(node, constants)


@operator("MaxPool", widens=True, refusal=_refuse_indices)
def _max_pool(
    x: Tensor,
    *,
    auto_pad: _AutoPad,
    kernel_shape: _Sizes,
    storage_order: int,  # of the indices
    ceil_mode: int = 0,
    dilations: _Sizes = None,
    pads: _Sizes = None,
    strides: _Sizes = None,
) -> Tensor:
    windows = _windows(x, kernel_shape, strides, dilations, pads, auto_pad)
    return _pool(x, windows, auto_pad, ceil_mode, pool_type="max")


def _refuse_disputed(node: Any, constants: Mapping[str, Tensor]) -> str | None:
    """ONNX's tests count a dilated window's cells beyond the padding, and onnxruntime does not."""
    given = node.attributes
    is_dilated = max(given.get("dilations") or [1]) > 1
    if is_dilated and given.get("ceil_mode") and given["count_include_pad"]:
        return "dilations with both ceil_mode and count_include_pad are not supported"
    return _refuse_rank(node, constants)


@operator("AveragePool", widens=True, refusal=_refuse_disputed)
def _average_pool(
    x: Tensor,
    *,
    auto_pad: _AutoPad,
    kernel_shape: _Sizes,
    count_include_pad: int,
    ceil_mode: int = 0,
    dilations: _Sizes = None,
    pads: _Sizes = None,
    strides: _Sizes = None,
) -> Tensor:
    windows = _windows(x, kernel_shape, strides, dilations, pads, auto_pad)
    counts_pad = bool(count_include_pad)
    return _pool(x, windows, auto_pad, ceil_mode, pool_type="avg", count_include_pad=counts_pad)
