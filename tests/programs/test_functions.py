"""Each function that can be recorded gives NumPy's result, or that of the operator itself."""

import itertools
import re

import ml_dtypes
import numpy
import pytest
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view

import pkg
from pkg._library.table import OPS
from pkg._recording import record
from tests.helpers import DTYPES, random_array
from tests.ops.case import all_cases, arrays_in
from tests.programs.checks import as_tuple, assert_close, assert_compiles, needs_numpy_2

pytestmark = needs_numpy_2

INPUTS = {
    "x": random_array((3, 4)),
    "y": random_array((3, 4), seed=1),
    "v": random_array((4,), seed=2),
    "t": random_array((2, 3, 4), seed=3),
    "s": random_array((), seed=4),
    "d": random_array((3, 4), "float64"),
    "h": random_array((3, 4), "float16"),
    "e": random_array((0, 4)),
    "n": numpy.array([1, numpy.nan, -numpy.inf, numpy.inf, -0.0], "float32"),
    "i": numpy.arange(-7, 5, dtype="int32").reshape(3, 4),
    "u": random_array((3, 4), "uint8"),
    "b": random_array((3, 4), "bool"),
    "k": numpy.array([2, -1, 0]),
    "j": numpy.int64(-2),
    "f": 0.75,
    "m": 3,
}
CONSTANTS = {
    "W": random_array((4, 5), seed=5),
    "D": random_array((4,), "float64", seed=6),
    "windows": sliding_window_view,
    "special": scipy.special,
}

# A line is one function, of the inputs that it names.
NUMPY = """
x + y, x - 1, 2 * x, 1 / x, -x, +x, abs(x), x // 0.5, x % 0.5, 2**x, x**y, *divmod(i, 3), x**2, x**3
x**4, abs(x)**0.5, x**-1, x**1, x**0, abs(x)**1.5, i**2, i**2.0, x**np.float64(2), b**2, h**2
x * 0.1, x * D, x * np.float64(2), x * b, i / i, i // 2, i // 0, i % 0, x // 0, i * 0.5, u + 1
u + i, b + b, b + 1, np.float32(2) * x, np.float64(2) + x, D - x, np.int8(3) < i, D == x
[1, 2, 3, 4] * x, x + [0.5], h + x, h + 1.5, x < y, x <= 0, x > 0, x >= y, x == x, x != y, u > -1
u == 300, 300 > u, i < 2**40, u.astype("u8") > i.astype("i8"), i & 3, i | u, i ^ 5, ~i, ~b, b & b
i << 2, i >> 1, 1 << (u % 8), x * f, x * (f * 2 + m), x * np.sqrt(f), u * m, u < m * 100
x * (m / 2), (f > 0) + (m > 0), np.where(b, x, f), f, -m, np.positive(x), np.fabs(i), np.deg2rad(x)
np.degrees(d), np.float_power(abs(x), 2.5), np.heaviside(i, 0.5), x.conj(), np.heaviside(n, 0.5)
np.logaddexp2(x, y), *np.divmod(x, y), special.erf(x), special.expit(d), x.real, x.imag
np.add(x, y, dtype="f8"), np.multiply(u, u, dtype=int), np.add(x, y, dtype=int, casting="unsafe")
np.add.outer(v, x), np.where(b, x, 0), np.where(x, 1, 2.5), np.where(b, i, x), np.where(D > 0, u, 1)
np.where(b, True, 2), np.where(s > 0, s, 1), np.clip(x, -1, 1), x.clip(0), x.clip(max=0)
np.clip(x, None, y), np.clip(i, 0.5, 2), np.clip(u, -5, 300), np.clip(D, x, 1), np.clip(n, 0, 1)
np.clip(u, -m, 100 * m), u.clip(m, 2 * m), i.clip(-m * 2**40), u.astype("u8").clip(-m, m)
D.clip(x, 1), D.clip(-1, s)
np.round(x), np.round(d, 2), (i * 7).round(-1), np.round(i), round(s[()], 1), np.nan_to_num(n)
np.nan_to_num(n, nan=2, posinf=3), np.isclose(x, y, atol=1), np.isclose(n, n)
np.isclose(n, n, equal_nan=True), np.select([x > 1, x > 0], [x, 2 * y], -1), x.astype(int)
x.astype(bool), i.astype("f2"), d.astype("f4"), (x * 100).astype("u1"), (x * 4e4).astype("i2")
np.astype(u, "i1"), x.sum(), x.sum(0), np.sum(t, (0, -1), keepdims=True), u.sum(), b.sum(1)
x.sum(dtype=float), x.sum(dtype=int), x.sum(()), s.sum(), e.sum(0), x.sum(where=b)
x.sum(1, initial=2), np.sum(D, where=v > 0), x.max(1, where=b, initial=-9), e.max(0, initial=1)
e.prod(), e.any(), e.all(0), x.mean(), i.mean(0), h.mean(1), np.mean(t, (1, 2), keepdims=True)
i.mean(dtype=int), x.var(), x.var(1, ddof=1), i.std(0), np.std(t, -1, keepdims=True), x.max()
np.amin(x, 0), n.max(), b.max(1), x.prod(1), u.prod(0), x.any(), b.all(1), np.any(i, keepdims=True)
np.ptp(x, 1), np.count_nonzero(i, 0), x.argmax(), x.argmin(0), np.argmax(t, -1, keepdims=True)
t.argmin(keepdims=True), n.argmax(), b.argmax(1), s.argmax(), np.add.reduce(x)
np.maximum.reduce(t, (0, 2)), np.multiply.reduce(i, None), np.logical_and.reduce(x > -1, 1)
np.maximum.accumulate(x, 1), x.cumsum(), np.cumsum(u, 1), t.cumprod(-1), np.diff(x)
np.diff(t, 2, 1), np.diff(b, axis=0), np.linalg.norm(x), np.linalg.norm(i, axis=1, keepdims=True)
*(np.linalg.norm(v, p) for p in (0, 1, 2, 3, np.inf, -np.inf)), x @ W, x @ v, v @ W, v @ v, W.T @ v
t @ W, t @ x.T, x @ D, i @ i.T, b @ b.T, h @ h.T, np.matmul(x.T, t), e @ W, e.T @ e, np.dot(x, W)
x.dot(v), np.dot(2, x), np.dot(t, t.mT), np.inner(x, y), np.inner(t, t), np.vdot(x, y)
np.outer(x, v), np.vecdot(x, y), np.tensordot(t, x), np.tensordot(t, W, 1)
np.tensordot(x, t, ([0], [1])), np.tensordot(v, v, 0), np.cross(x[:, :3], y[0, 1:])
np.einsum("ij,kj->ik", x, y), np.einsum("bij,bkj", t, t), np.einsum("...j,jk->k...", t, W)
np.einsum("ij->", i), np.einsum("ij->ji", x), np.einsum("ij,ij,j->i", x, y, D)
np.einsum("i,j", v, v), np.einsum("...i,...i->...", t, x[:1]), np.einsum("bij,k->b", t, v), x[0]
x[-1, 2], x[:, 1], x[1:], x[::-1, ::2], x[..., None, 1], x[None], x[5:], x[2:0:-1], x[()], s[()]
s[...], s[None], t[1, ..., -1], *x, x[[0, 2]], x[[2, 0, 0]], x[:, [3, 2, 1]], x[[[0], [1]]], x[[]]
x[np.array(1)], x[:, D > 0], t[0, :, [1, 3]], t[:, 0, [1, 3]], v[np.uint8([1, 0])]
x[[0, 1], [1, 3]], t[[0, 1], :, [1, 3]], t[:, [[0], [2]], [1, 3]], t[:, W[:3, :4] > 0]
t[[1], None, [2]], t[[1], ..., [2]], x[np.arange(3), k], x[k], x[:, k], x[j], x[j, j], v[j]
t[1, k, 1:], x[k, k], x[k[:, None], k], v[u % 4], x[[j, 0]], x[x.argmax(0)[0]]
t.ravel()[np.arange(4)[:, None] * 3 + np.arange(6)]
t.reshape(2, 12)[:, np.arange(3)[::-1, None] + np.arange(0, 8, 2)], v[[[3, 2], [2, 1]]]
np.take(x, k), x.take([1, 1], 1), x.take(i, 0, mode="wrap"), x.take(i, mode="clip"), np.take(v, 2)
np.take_along_axis(x, k[:, None], 1), x.reshape(-1), x.reshape(2, 6), x.reshape((6, 2), order="F")
x.T.reshape(12), np.reshape(s, 1), x.ravel(), t.flatten("F"), e.reshape(2, 0), x[0, 0].reshape(1, 1)
x.T, t.mT, t.transpose(1, 2, 0), t.transpose((2, 0, 1)), t.transpose(), t.swapaxes(0, 1)
np.moveaxis(t, 0, -1), np.rollaxis(t, 2), np.matrix_transpose(t), s.T, x[None].squeeze()
np.squeeze(x[:1], 0), np.expand_dims(x, (0, 2)), np.atleast_1d(s), *np.atleast_2d(v, D)
np.atleast_3d(x), np.flip(t), np.flip(t, (0, 2)), np.flipud(x), np.fliplr(x)
np.broadcast_to(v, (2, 4)), *np.broadcast_arrays(v, x, 1), np.copy(x), x.copy(), windows(v, 2)
windows(t, (2, 3), (1, -1)), windows(x, (2, 2))[:, ::2], windows(v, (2, 2), (0, 0))
np.concatenate([x, y]), np.concatenate((x, d, i), -1), np.concatenate([x, W], None)
np.concatenate([e, x]), np.concatenate([x]), np.concatenate(t), np.concatenate([i, u], dtype="f4")
np.stack([x, y], -1), np.stack([s, x.max(), 1.5]), np.hstack([v, s, 2]), np.hstack([x, y])
np.vstack([x, D]), np.dstack([x, y]), np.column_stack([k, x]), np.append(v, 1), x * [s, 1, 2, 3]
np.roll(v, 1), np.roll(x, -5), np.roll(t, (1, 2), (0, 2)), np.roll(x, 4, 1), np.tile(x, 2)
np.tile(v, (2, 1, 3)), np.tile(x, 0), x.repeat(2), np.repeat(x, 2, 0), x.repeat([1, 0, 2], 0)
np.pad(x, 1), np.pad(i, (1, 2), constant_values=2.7), np.pad(b, 1, constant_values=True)
np.pad(v, 1, constant_values=np.nan), np.pad(x, 0), np.pad(v, (0, 1), constant_values=s)
np.pad(x, ((1, 0), (2, 1)), constant_values=((1, 2), (3, 4)))
*(np.pad(x, ((1, 7), (5, 0)), mode) for mode in ("edge", "reflect", "wrap", "symmetric"))
np.average(x), np.average(i, 1, D), np.average(x, weights=y * y, keepdims=True)
np.average(x, 0, [1, 2, 3]), np.diag(v), np.diag(v, -1), np.diag(x, 1)
*(np.convolve(d.ravel(), D, mode) for mode in ("full", "same", "valid"))
np.convolve(k, d.ravel(), "same"), np.convolve(v, v[::-1], "same"), np.tril(x), np.triu(t, 1)
x.diagonal(), np.diagonal(t, -1, 1, 2), x.diagonal(5), np.trace(x, 1), *np.unstack(x, axis=1)
x * x.shape[0] * len(x) * x.ndim * x.size * np.shape(x)[1] * np.ndim(x) * np.size(x, 0)
x.astype(np.result_type(x, 1.0, "i2"))
np.sort(x), np.sort(n), np.sort(i, None), u.argsort(0, "stable"), np.argsort(b, stable=True)
""".strip().splitlines()

# These are Twinops's own in `pkg.np`.
SHARED = """
*np.split(x, 2, 1), *np.split(x, [1, 5]), *np.array_split(v, 3), *np.hsplit(x, [3, 1])
*np.hsplit(v, 2), *np.vsplit(x, 3), *np.dsplit(t, [-1]), np.zeros_like(x), np.ones_like(i)
np.full_like(x, 2.5), np.full_like(x, v), np.zeros_like(x, int, shape=(2,)), np.full_like(i, D)
np.ones_like(s), np.zeros(3, like=x), np.ones((2, 2), int, like=x), np.full(2, 1.5, like=x)
np.array([1, 2], like=x), np.empty_like(x).size
""".strip().splitlines()

OURS = """
np.array(x), np.array(d), np.array(x, "i1"), np.array([s, 1.5]), np.array([[d[0, 0], 1], [2, 3]])
np.array(f), np.array(v, ndmin=3), np.full((3, 4), v), np.full(2, f), np.full(2, s, "f8")
np.full_like(D, f), *np.split(x, [None, 2], copy=True), npx.copy(x * 200, "i1")
npx.softmax(x, axis=0), npx.softmax([x[0], v]), npx.one_hot(k, 3)
npx.fully_connected(x, W.T, [1.0, 2, 3, 4, 5]), npx.fully_connected(W.T, x), npx.embedding(k, W)
npx.gather_nd(W, k[None]), npx.dropout(x), npx.dropout(x, mode="always", seed=3, offset=8)
np.random.normal(x, f, seed=1), npx.leaky_relu(t, W[0, :3], act_type="prelu")
npx.leaky_relu(t, v[:3], act_type="prelu"), npx.prepare(npx.fully_connected, weight=W.T)(x)
npx.prepare(npx.softmax)(x, axis=0), *npx.prepare(np.split, indices_or_sections=2)(v)
""".strip().splitlines()


def check(line, np, npx):
    names = [name for name in INPUTS if re.search(rf'(?<![\w."]){name}\b(?!["(])', line)]
    function = eval(f"lambda {', '.join(names)}: ({line},)", {"np": np, "npx": npx, **CONSTANTS})
    assert_compiles(npx, function, *map(INPUTS.get, names))


@pytest.mark.parametrize("line", NUMPY + SHARED)
def test_numpy(line):
    check(line, numpy, pkg.npx)


@pytest.mark.parametrize("line", SHARED + OURS)
def test_through_each_binding(line, np, npx):
    check(line, np, npx)


KEYS = (
    """
::-1; ::2, 1:, ::-3; 1, ::2, None; [1, 1, 0]; :, [[2], [-1]], [0, 3]; 1, :, [3, 0]; [0], 1:, [2, 1]
[]; :, W[:3, :4] > 0; None, [1], ::2; j; :, k; ..., k[:, None] * [1, 0]; j, ::-1, k; k % 2, k, 1
np.arange(2), t.argmax(1)[:, 0]; :, u % 3; :, k[:0]
""".strip()
    .replace("\n", "; ")
    .split("; ")
)


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("write", ["y[{0}] = 7", "y[{0}] += np.cumsum(y[{0}], 0)"])
def test_writes_at_each_kind_of_index(key, write):
    scope = {"np": numpy, **CONSTANTS}
    exec(
        f"def function(t, j, k, u): y = t * 2; row = y[1]; {write.format(key)}; return y, row",
        scope,
    )
    assert_compiles(pkg.npx, scope["function"], *map(INPUTS.get, "tjku"))


@pytest.mark.parametrize("index", [1, numpy.int8(-1), numpy.array(1)], ids=repr)
def test_a_recorded_scalar_gives_a_view_and_an_array_a_copy(index):
    def function(t, j):
        y = t * 2
        before, after = y[:, j], y[j, ::-1]
        before += 1
        return y, before, after

    assert_compiles(pkg.npx, function, INPUTS["t"], index)


def test_a_write_at_an_index_out_of_range_raises():
    def clear(x, k):
        (y := x.copy())[k] = 0
        return y

    with pytest.raises(IndexError):
        pkg.npx.compile(lambda x: clear(x, [0, 3]), INPUTS["x"])
    with pytest.raises(IndexError):
        pkg.npx.compile(clear, INPUTS["x"], 0)(INPUTS["x"], -4)


def test_a_write_stores_tables_for_the_indexed_axes_alone():
    def function(x):
        y = x.copy()
        y[::2, 1::2] = y[[5, 1, 2]] = 0
        return y

    assert len(record(function, [("x", (500, 500), "float32")])) < 20_000


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exact_sums_stay_exact_when_they_are_scaled(dtype):
    levels = numpy.arange(256, dtype=dtype)[:, None].repeat(49, 1)
    ones = numpy.ones((49, 2), dtype)

    def blur(x):
        window = pkg.npx.convolution(x.reshape(-1, 1, 7, 7), ones[:, 0].reshape(1, 1, 7, 7))
        return (window / 49).astype("u1"), (x @ ones / 49).astype("u1"), x.mean(1).astype("u1")

    assert_compiles(pkg.npx, blur, levels)


def test_bfloat16(np, npx):
    def function(x):
        joined = np.concatenate([x * x, np.tanh(x)]).astype("float32")
        return joined, x * 2.0, np.where(x > 0, x, -x), np.pad(x, 1).max(0), npx.softmax(x)

    assert_compiles(npx, function, INPUTS["x"].astype(ml_dtypes.bfloat16))


UFUNCS = [getattr(numpy, name[1:]) for name in OPS if hasattr(numpy, name[1:]) and name[0] == "_"]


@pytest.mark.parametrize(
    "ufunc", [f for f in UFUNCS if isinstance(f, numpy.ufunc)], ids=lambda f: f.__name__
)
def test_ufunc_in_every_dtype(ufunc):
    arrays = [
        numpy.array([[ufunc is numpy.reciprocal, 1], [3, 2]]).astype(dtype) for dtype in DTYPES
    ]
    numbers = [2, 0.5] * (ufunc.nin > 1 and not ufunc.signature)
    calls = []
    with numpy.errstate(all="ignore"):
        for places in itertools.product(range(len(arrays) + len(numbers)), repeat=ufunc.nin):
            if min(places) < len(arrays) and sum(places) % 3 <= (ufunc.nin == 1) * 2:
                try:
                    calls.append((places, ufunc(*((arrays + numbers)[i] for i in places))))
                except TypeError:
                    continue

    def function(*given):
        return [ufunc(*([*given, *numbers][i] for i in places)) for places, _ in calls]

    file = record(function, [(array.dtype.name, array.shape, array.dtype) for array in arrays])
    assert_close(pkg.Program.from_bytes(file)(*arrays), [expected for _, expected in calls])


CASES = [case for case in all_cases() if hasattr(pkg.npx, case.op)]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_operator_and_its_plan(case, npx):
    keywords, operator = case.make((6, 8), "float32"), getattr(npx, case.op)
    arrays = arrays_in(keywords)
    first, *_ = arrays
    plan = npx.prepare(operator, **{key: x for key, x in keywords.items() if key != first})

    def function(*given):
        direct = operator(**keywords | dict(zip(arrays, given, strict=True)))
        return *as_tuple(direct), *as_tuple(plan(**{first: given[0]}))

    assert_compiles(npx, function, *arrays.values())
