"""Every function and dtype beside NumPy, at the values where libraries go wrong."""

import functools
import itertools

import numpy
import pytest
from numpy import inf, nan

from tests.helpers import DTYPES, assert_identical, random_array
from tests.ops.elementwise.cases import INPUTS, ROUNDED, in_numpy, refused_by

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

UFUNCS = [name for name in INPUTS if name != "where"]
MOST_ULPS = {"tan": 6, "power": 1.5}  # otherwise 4


@functools.cache
def special_values(dtype):
    if dtype == "bool":
        return numpy.array([False, True])
    if "int" in dtype:
        info = numpy.iinfo(dtype)
        sizes = [0, 1, 2, 3, 7, 8, 31, 32, 33, 63, 64, 100, 2**53 + 1, info.max - 1, info.max]
        signed = {*sizes, *(-size for size in sizes), info.min}
        return numpy.array(sorted(n for n in signed if info.min <= n <= info.max), dtype)
    info = numpy.finfo(dtype)
    whole = 1 / float(info.eps)
    sizes = [0, info.smallest_subnormal, info.eps / 8, 0.1, 0.5, 1 - info.epsneg, 1, 1.5, 2, 2.5, 3]
    sizes += [7, 85, 1000, whole - 0.5, whole + 1, info.max, inf, nan]
    return numpy.array([*sizes, *(-float(size) for size in sizes)], dtype)


def operands_of(name, *dtypes):
    """Every combination of special values. Integers take no negative powers."""
    columns = [special_values(dtype) for dtype in dtypes]
    if name == "power" and numpy.result_type(*dtypes).kind != "f":
        columns[1] = columns[1][columns[1] >= 0]
    return [grid.ravel() for grid in numpy.meshgrid(*columns)]


def assert_as_in_numpy(name, result, operands):
    expected = in_numpy(name)(*operands)
    assert result.dtype == expected.dtype
    if name in ("maximum", "minimum", "fmax", "fmin") and result.dtype.kind == "f":
        result, expected = result + 0, expected + 0  # NumPy leaves open which of two zeros it is
    if name not in ROUNDED.split() or result.dtype.kind != "f":
        return assert_identical(result, expected)
    exact = in_numpy(name)(*(operand.astype(expected.dtype).astype(float) for operand in operands))
    expected = exact.astype(result.dtype)
    is_plain = numpy.isfinite(expected) & (exact != 0)
    assert_identical(result[~is_plain], expected[~is_plain])
    least = name in ("logaddexp", "silu", "gelu_tanh")  # whose small results have fewer digits
    ulp = numpy.spacing(abs(expected).clip(least, numpy.finfo(result.dtype).max * 0.75))
    ulps = (abs(result - exact) / ulp)[is_plain]
    assert ulps.max(initial=0) <= (0.51 if result.dtype == "float16" else MOST_ULPS.get(name, 4))


@pytest.mark.parametrize("name", UFUNCS)
def test_special_values_of_every_dtype(invoke, isa, name):
    for dtype in (dtype for dtype in DTYPES if dtype not in refused_by(name)):
        operands = operands_of(name, *[dtype] * len(INPUTS[name]))
        assert_as_in_numpy(name, invoke(f"_{name}", *operands), operands)


@pytest.mark.parametrize("name", [*ROUNDED.split(), "floor_divide", "remainder", "fmod"])
def test_floats_of_every_size(invoke, isa, name):
    rng = numpy.random.default_rng(0)
    for dtype, digits in itertools.product(["float32", "float64"], [1.5, 30]):
        shape = len(INPUTS[name]), 1001
        operands = (rng.normal(size=shape) * 10 ** rng.uniform(-digits, digits, shape)).astype(
            dtype
        )
        assert_as_in_numpy(name, invoke(f"_{name}", *operands), operands)


# One function of each rule for dtypes.
@pytest.mark.parametrize(
    "name", ["add", "subtract", "divide", "power", "copysign", "less", "logical_or", "right_shift"]
)
@pytest.mark.cpu_only("dtypes are chosen before a device is")
def test_every_pair_of_dtypes(invoke, name):
    for dtypes in itertools.permutations(DTYPES, 2):
        operands = operands_of(name, *dtypes)
        try:
            in_numpy(name)(*operands)
        except TypeError:
            with pytest.raises(TypeError, match=f"_{name}: does not take {' with '.join(dtypes)}"):
                invoke(f"_{name}", *operands)
        else:
            assert_as_in_numpy(name, invoke(f"_{name}", *operands), operands)


@pytest.mark.parametrize("name", ["equal", "not_equal", "less", "less_equal", "greater"])
def test_int64_and_uint64_are_compared_exactly(invoke, name):
    for dtypes in itertools.permutations(["int64", "uint64"]):
        operands = operands_of(name, *dtypes)
        expected = in_numpy(name)(*(operand.astype(object) for operand in operands))
        assert_identical(invoke(f"_{name}", *operands), expected)


def test_where_takes_any_condition_and_promotes(invoke, isa):
    for index, pair in enumerate(zip(DTYPES * 2, DTYPES + DTYPES[::-1], strict=True)):
        x, y = operands_of("where", *pair)
        condition = numpy.resize(special_values(DTYPES[index * 5 % 11]), x.shape)
        assert_identical(invoke("_where", condition, x, y), numpy.where(condition, x, y))


@pytest.mark.parametrize("name", ["subtract", "less", "logical_xor", "hypot", "where"])
@pytest.mark.cpu_only("about the CPU's kernels")
def test_every_length_around_a_vector_stays_inside_its_array(invoke, isa, name):
    for length, dtype in itertools.product([*range(1, 19), 33, 70], ["float32", "float64"]):
        operands = [*random_array((len(INPUTS[name]), length), dtype).round()]
        expected = in_numpy(name)(*operands)
        room = numpy.ones(length + 64, expected.dtype)
        invoke(f"_{name}", *operands, out=room[:length])
        assert_identical(room, numpy.append(expected, room[length:] ** 0).astype(room.dtype))


def test_any_byte_but_zero_is_true(invoke, isa):
    x, y = (grid.ravel() for grid in numpy.meshgrid(*[numpy.uint8([0, 1, 2, 128, 255])] * 2))
    for name in ("logical_and", "logical_xor", "add", "equal", "maximum"):
        result = invoke(f"_{name}", x.view(bool), y.view(bool))
        assert result.tobytes() == in_numpy(name)(x != 0, y != 0).tobytes()
    assert_identical(invoke("_where", x.view(bool), x, y), numpy.where(x, x, y))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_results_that_a_float_holds_are_exact(invoke, isa, dtype):
    limit = 2 ** (numpy.finfo(dtype).nmant + 1)
    triples = [(a, b, a**b) for a in range(-60, 2000) for b in range(34) if abs(a) ** b < limit]
    bases, exponents, powers = numpy.array(triples, dtype).T
    assert_identical(invoke("_power", bases, exponents), powers)
    for name, picked, expected in [
        ("_cbrt", exponents == 3, bases),
        ("_log2", bases == 2, exponents),
        ("_log10", bases == 10, exponents),
    ]:
        assert_identical(invoke(name, powers[picked]), expected[picked])
    n = numpy.arange(-149, 128)
    assert_identical(invoke("_exp2", n.astype(dtype)), numpy.ldexp(1.0, n).astype(dtype))
    assert_identical(invoke("_hypot", 3 * bases, 4 * bases), 5 * abs(bases))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["power", "exp2", "sinh", "cosh", "expm1"])
def test_results_from_underflow_to_overflow(invoke, isa, name, dtype):
    logarithms = numpy.linspace(-1.2, 1.01, 2001) * float(numpy.log(numpy.finfo(dtype).max))
    bases = numpy.random.default_rng(0).uniform(0.5, 2, logarithms.shape)
    special = {"power": [bases, logarithms / numpy.log(bases)], "exp2": [logarithms * 1.443]}
    operands = numpy.array(special.get(name, [logarithms]), dtype)
    assert_as_in_numpy(name, invoke(f"_{name}", *operands), operands)


@pytest.mark.parametrize("name", ["floor_divide", "remainder", "fmod"])
def test_quotients_that_are_nearly_whole(invoke, isa, name):
    for dtype, top in itertools.product(["float32", "float64"], [1e3, 2**23, 1e17]):
        b = random_array(1001, dtype)
        a = b * (random_array(1001, dtype, 1) * top).round()
        assert_as_in_numpy(name, invoke(f"_{name}", a, b), [a, b])


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_integers_take_no_negative_power(invoke, dtype):
    with pytest.raises(ValueError, match=r"_power: integers .* negative powers, and x2 holds -3"):
        invoke("_power", numpy.ones((2, 1), "uint8"), numpy.array([0, 9, -3, 9, 2], dtype)[::2])


@pytest.mark.cpu_only("a GPU finds a negative power after it has written")
def test_a_negative_power_changes_nothing(invoke):
    x = numpy.array([2, 2])
    with pytest.raises(ValueError, match="negative powers"):
        invoke("_power", x, numpy.array([3, -1]), out=x)
    assert x.tolist() == [2, 2]


@pytest.mark.parametrize(
    "shapes", [[(3, 1), (2, 1, 4), ()], [(1,), (0,), (5, 1)], [(), (2, 1, 1), (3, 1)]]
)
def test_shapes_broadcast(invoke, shapes):
    for order in itertools.permutations(shapes):
        arrays = [random_array(shape, seed=seed).round() for seed, shape in enumerate(order)]
        assert_identical(invoke("_where", *map(numpy.asarray, arrays)), numpy.where(*arrays))


@pytest.mark.cpu_only("about the CPU's tiles")
@pytest.mark.parametrize("width", [300, 513, 40_000])
def test_a_long_row_broadcasts(invoke, width):
    x, row = random_array((3, width)), random_array(width, seed=1)
    for other in (row, row[::-1], row.astype("float16"), x[:, :1]):
        assert_identical(invoke("_subtract", x, other), x - other)


def test_shapes_that_do_not_broadcast_are_named(invoke):
    with pytest.raises(ValueError, match=r"_add: x2 of shape \(2,\) .* with shape \(2, 3\)"):
        invoke("_add", numpy.ones((2, 3)), numpy.ones(2))
