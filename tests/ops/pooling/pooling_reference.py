"""Pooling by its definition, a window at a time in float64, and random problems for it."""

import itertools
import math
from dataclasses import dataclass

import numpy
from hypothesis import strategies as st

TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-12}


def lowest(dtype):
    """The maximum of no cell."""
    kind = numpy.dtype(dtype).kind
    return numpy.iinfo(dtype).min if kind == "i" else 0 if kind in "bu" else -numpy.inf


@dataclass(frozen=True)
class Problem:
    """`shape` is channels first, whatever the layout."""

    shape: tuple[int, ...]
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    pad: tuple[int, ...]
    pool_type: str = "max"
    pooling_convention: str = "valid"
    global_pool: bool = False
    p_value: int | None = None
    count_include_pad: bool | None = None
    channels_last: bool = False
    dilate: tuple[int, ...] | None = None

    @property
    def keywords(self):
        axes = "DHW"[5 - len(self.shape) :]
        keywords = {k: v for k, v in vars(self).items() if k not in ("shape", "channels_last")}
        return {**keywords, "layout": f"N{axes}C" if self.channels_last else f"NC{axes}"}

    def laid_out(self, channels_first):
        if not self.channels_last:
            return channels_first
        return numpy.ascontiguousarray(numpy.moveaxis(channels_first, 1, -1))

    def windows(self, axis):
        """The positions in each window, clipped to the padding but not to the data."""
        n, s, d = self.shape[2 + axis], self.stride[axis], self.dilate[axis] if self.dilate else 1
        if self.global_pool:
            return [range(n)]
        before, after = self.pad[axis], self.pad[axis - len(self.kernel)]
        k, padded = (self.kernel[axis] - 1) * d + 1, before + n + after
        last = max(-((k - padded) // s), 0)
        count = {
            "valid": (padded - k) // s + 1,
            "full": last + 1,
            "same": -(-n // s),
            "ceil": last + (last * s - before < n),
        }[self.pooling_convention]
        starts = range(-before, count * s - before, s)
        return [range(start, min(start + k, n + after), d) for start in starts]

    @property
    def pooled_shape(self):
        return (*self.shape[:2], *(len(self.windows(axis)) for axis in range(len(self.kernel))))

    def _reduce(self, cells, padded_count):
        """Over the last axis: the result, and its derivative by each cell."""
        if self.pool_type == "max":
            return cells.max(-1), numpy.arange(cells.shape[-1]) == cells.argmax(-1)[..., None]
        if self.pool_type == "avg":
            divisor = cells.shape[-1] if self.count_include_pad is False else padded_count
            return cells.sum(-1) / divisor, numpy.full_like(cells, 1 / divisor)
        if self.pool_type == "sum" or self.p_value == 1:
            return cells.sum(-1), numpy.ones_like(cells)
        y = {2: numpy.sqrt, 3: numpy.cbrt}[self.p_value]((cells**self.p_value).sum(-1))
        ratio = numpy.divide(cells, y[..., None], numpy.zeros_like(cells), where=y[..., None] != 0)
        return y, ratio ** (self.p_value - 1)

    def solve(self, x, head):
        """The result and the gradient, with all four arrays channels first."""
        x, head = x.astype("float64"), head.astype("float64")
        y = numpy.full(self.pooled_shape, -numpy.inf if self.pool_type == "max" else 0.0)
        gradient = numpy.zeros_like(x)
        for window in itertools.product(*map(enumerate, map(self.windows, range(x.ndim - 2)))):
            place, bounds = zip(*window, strict=True)
            inside = (r[max(-(r.start // r.step), 0) :] for r in bounds)
            box = (..., *(slice(r.start, r.stop, r.step) if r else slice(0) for r in inside))
            if not x[box].size:
                continue
            cells = x[box].reshape(*x.shape[:2], -1)
            y[(..., *place)], slopes = self._reduce(cells, math.prod(map(len, bounds)))
            gradient[box] += (slopes * head[(..., *place, None)]).reshape(x[box].shape)
        return y, gradient


def random_problem(seed):
    rng = numpy.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    rank, convention = pick(1, 2, 2, 3), pick("valid", "full", "same", "ceil")
    sizes = [int(rng.integers(1, (0, 70, 19, 7)[rank])) for _ in range(rank)]
    pad = [0 if convention == "same" else pick(0, 0, 1, 1, 2, 4) for _ in sizes * pick(1, 1, 2)]
    dilate = [pick(1, 2, 3, 6) for _ in sizes] if pick(True, False, False) else [1] * rank
    overhang = 0 if convention in ("valid", "ceil") else 5
    padded = [size + pad[i] + pad[i - rank] for i, size in enumerate(sizes)]
    longest = [(length + overhang - 1) // d + 1 for length, d in zip(padded, dilate, strict=True)]
    pool_type = pick("max", "max", "avg", "avg", "sum", "lp")
    return Problem(
        shape=(pick(1, 2), pick(1, 2, 3, 5, 8, 17, 32, 67), *sizes),
        kernel=tuple(min(pick(1, 2, 2, 3, 3, 4, 7, 20), most) for most in longest),
        stride=tuple(pick(1, 1, 2, 2, 3, 4, 9) for _ in sizes),
        pad=tuple(pad),
        pool_type=pool_type,
        pooling_convention=convention,
        global_pool=pick(True, *[False] * 7),
        p_value=pick(1, 2, 3) if pool_type == "lp" else None,
        count_include_pad=pick(None, True, False),
        channels_last=pick(False, True),
        dilate=tuple(dilate),
    )


# Drawn from one seed, since Hypothesis's own choices crowd towards the smallest shapes.
problems = st.integers(0, 2**32).map(random_problem)


def assert_close(actual, expected, dtype):
    """The tolerance goes by the largest value, since sums cancel."""
    assert (actual.shape, actual.dtype) == (expected.shape, dtype)
    scale = numpy.abs(expected[numpy.isfinite(expected)]).max(initial=1)
    numpy.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCES[dtype] * scale)
