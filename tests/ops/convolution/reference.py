"""Convolution and its transpose in float64, a tap at a time."""

import numpy

CHANNELS_LAST = {3: "NWC", 4: "NHWC", 5: "NDHWC"}


def _per_axis(value, rank, default):
    return [default if value is None else value] * rank if numpy.ndim(value) == 0 else list(value)


def _pads(pad, rank):
    pad = _per_axis(pad, rank, 0)
    return pad[:rank], pad[-rank:]


def _window(tap, counts, stride, dilate):
    """The positions, in the padded array, that one tap meets."""
    steps = zip(tap, counts, stride, dilate, strict=True)
    return (..., *(slice(t * d, t * d + n * s, s) for t, n, s, d in steps))


def _in_any_layout(channels_first):
    def layer(data, weight, bias=None, stride=None, dilate=None, num_group=1, layout=None, **more):
        rank, axis = data.ndim - 2, -1 if layout in CHANNELS_LAST.values() else 1
        x, w = (numpy.moveaxis(array.astype(float), axis, 1) for array in (data, weight))
        x = x.reshape(len(x), num_group, x.shape[1] // num_group, *x.shape[2:])
        w = w.reshape(num_group, len(w) // num_group, *w.shape[1:])
        y = channels_first(x, w, _per_axis(stride, rank, 1), _per_axis(dilate, rank, 1), **more)
        y = y.reshape(len(y), y.shape[1] * y.shape[2], *y.shape[3:])
        if bias is not None:
            y = y + bias.astype(float).reshape(-1, *[1] * rank)
        return numpy.moveaxis(y, 1, axis)

    return layer


def _mixed(weights, x):
    """(groups, filters, channels) times (samples, groups, channels, ...)."""
    flat = x.reshape(*x.shape[:3], numpy.prod(x.shape[3:], dtype=int))
    return (weights @ flat).reshape(*x.shape[:2], weights.shape[1], *x.shape[3:])


@_in_any_layout
def convolution(x, w, stride, dilate, pad=None):
    x = numpy.pad(x, [(0, 0)] * 3 + [*zip(*_pads(pad, len(stride)), strict=True)])
    axes = zip(x.shape[3:], w.shape[3:], stride, dilate, strict=True)
    sizes = [(n - d * (k - 1) - 1) // s + 1 for n, k, s, d in axes]
    taps = numpy.ndindex(w.shape[3:])
    return sum(_mixed(w[(..., *t)], x[_window(t, sizes, stride, dilate)]) for t in taps)


@_in_any_layout
def deconvolution(x, w, stride, dilate, pad=None, adj=None, target_shape=None):
    axes = zip(x.shape[3:], w.shape[3:], stride, dilate, strict=True)
    full = numpy.array([(n - 1) * s + d * (k - 1) + 1 for n, k, s, d in axes])
    starts, ends = _pads(pad, len(full))
    sizes = full - starts - ends + _per_axis(adj, len(full), 0)
    if target_shape is not None:
        starts, sizes = (full - target_shape + 1) // 2, numpy.array(target_shape)
    y = numpy.zeros((*x.shape[:2], w.shape[2], *numpy.maximum(full, starts + sizes)))
    for tap in numpy.ndindex(w.shape[3:]):
        y[_window(tap, x.shape[3:], stride, dilate)] += _mixed(w[(..., *tap)].swapaxes(1, 2), x)
    return y[(..., *map(slice, starts, starts + sizes))]
