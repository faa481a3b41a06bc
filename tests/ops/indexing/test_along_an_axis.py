"""embedding, pick, topk, sequence_mask and the take that programs record, at their edges."""

import itertools

import numpy
import pytest
from numpy import inf, nan

import pkg
from tests.helpers import DTYPES, assert_identical, random_array
from tests.ops.indexing.cases import best, masked

TABLE = numpy.arange(6, dtype="float32").reshape(3, 2)


def test_a_negative_index_wraps_and_a_bad_one_is_refused(npx, invoke):
    calls = {
        "embedding: data": lambda i, **to: npx.embedding([i], TABLE, **to),
        "pick: index": lambda i, **to: npx.pick(TABLE, [[i, i]], axis=0, keepdims=True, **to),
        "_take: indices": lambda i, **to: invoke("_take", TABLE, numpy.array([i]), axis=0, **to),
    }
    for subject, call in calls.items():
        assert call(-1).tolist() == [[4, 5]]
        for bad in (3, -4, numpy.uint64(2**64 - 1)):
            out = numpy.ones((1, 2), "float32")
            with pytest.raises(IndexError, match=f"{subject} holds {bad}, .* axis 0, of size 3"):
                call(bad, out=out)
            assert out.all()


def test_float_indices_are_rounded_down_and_bools_refused(npx, invoke):
    assert npx.embedding([1.9, -0.5], TABLE).tolist() == [[2, 3], [4, 5]]
    assert npx.pick(TABLE, [7.5, -7.5, 0.5], mode="clip").tolist() == [1, 2, 4]
    assert npx.pick(TABLE, [2**63 - 1, -3, -(2**63)], mode="wrap").tolist() == [1, 3, 4]
    for mode, bad in itertools.product(("raise", "clip", "wrap"), (nan, -inf)):
        with pytest.raises(IndexError, match="pick: index holds"):
            npx.pick(TABLE, [0, bad, 0], mode=mode)
    for call in (lambda: npx.embedding([True], TABLE), lambda: npx.pick(TABLE, [True] * 3)):
        with pytest.raises(TypeError, match="must hold numbers, got dtype bool"):
            call()
    with pytest.raises(TypeError, match="indices must hold integers"):
        invoke("_take", TABLE, TABLE)


@pytest.mark.cpu_only("the mirror copies the table")
def test_a_table_is_read_where_it_lies(npx, invoke):
    table = numpy.broadcast_to(TABLE[1], (2**50, 2))
    assert npx.embedding([2**49], table).tolist() == [[2, 3]]
    assert npx.pick(table, [5, -5], axis=0).tolist() == [2, 3]
    assert invoke("_take", table.T, [2**49], axis=1).tolist() == [[2], [3]]


@pytest.mark.cpu_only("about the CPU's tiles")
@pytest.mark.parametrize(("outer", "count", "inner"), [(700, 3, 1), (3, 1100, 2), (5, 9, 20_000)])
def test_takes_of_several_tiles(invoke, outer, count, inner):
    a, indices = random_array((outer, 7, inner)), random_array(count, "int32") % 7
    pkg.set_num_threads(3)
    assert_identical(invoke("_take", a, indices, axis=1), a.take(indices, 1))


def test_an_embeddings_gradient_adds_duplicates(npx):
    y, back = npx.vjp(npx.embedding, [2, 0, -1], TABLE)
    assert back(y + 1)["weight"].tolist() == [[1, 2], [0, 0], [10, 12]]


def test_ties_keep_their_order_and_nan_is_largest(npx):
    assert npx.topk([4, 7, 4, 7, 4], k=3).tolist() == [1, 3, 0]
    assert npx.topk([2, nan, 5, 1], k=2).tolist() == [1, 2]
    x = [0.0, -nan, -0.0, inf, nan, -inf, 0.0]
    assert npx.topk(x, k=0).tolist() == [1, 4, 3, 0, 2, 6, 5]
    assert npx.topk(x, k=0, is_ascend=True).tolist() == [5, 0, 2, 6, 3, 1, 4]


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if "int" in dtype])
def test_integers_are_ordered_exactly(dtype, invoke):
    low, high = numpy.iinfo(dtype).min, numpy.iinfo(dtype).max
    x = numpy.array([high - 1, low, high, low + 1] * 20, dtype)
    for is_ascend in (False, True):
        options = {"k": 21, "is_ascend": is_ascend}
        assert_identical(invoke("topk", x, **options), best(x, **options))


@pytest.mark.cpu_only("about the CPU's search for candidates")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_lines_in_any_order(isa, dtype):
    ramp, noise = numpy.arange(3001.0), random_array(3001, "float64")
    spikes = numpy.where(ramp % 64 == 3, 10 + noise, noise)  # which all fall into one group
    lines = [noise, ramp, -ramp, 0 * ramp, noise.round(), spikes, numpy.where(noise > 0, nan, -inf)]
    x = numpy.array(lines, dtype)
    for k, is_ascend in itertools.product((1, 8, 50, 129, 1400, 0), (False, True)):
        options = {"k": k, "is_ascend": is_ascend}
        assert_identical(pkg.npx.topk(x, **options), best(x, **options))


@pytest.mark.cpu_only("about the CPU's buffer")
def test_many_short_lines_of_half_floats():
    x = random_array((700, 3), "float16")
    for k in (1, 2):
        assert_identical(pkg.npx.topk(x, k=k), best(x, k=k))


def test_indices_take_any_dtype_that_holds_them(npx):
    x = numpy.arange(257.0)
    assert_identical(npx.topk(x, dtype="float32"), numpy.float32([256]))
    assert_identical(npx.topk(x[1:], ret_typ="both", dtype="uint8")[1], numpy.uint8([255]))
    with pytest.raises(ValueError, match="dtype=uint8 cannot hold indices up to 256"):
        npx.topk(x, dtype="uint8")


def test_masking_is_no_multiplication_and_adding_leaves_masked_places(npx):
    x = numpy.array([[1, 2], [nan, 4]], "float32")
    y, back = npx.vjp(npx.sequence_mask, x, [1, 2], value=-inf)
    assert y.tolist() == [[1, 2], [-inf, 4]]
    total = numpy.full_like(x, 7)
    back(x, out=total, req="add")
    assert total.tolist() == [[8, 9], [7, 11]]


@pytest.mark.cpu_only("about the CPU's chunks")
@pytest.mark.parametrize("axis", [0, 1])
def test_threads_may_start_anywhere_in_a_sequence(axis):
    x = random_array((90, 90, 30))
    lengths = random_array(90, "uint8") % 91
    pkg.set_num_threads(3)
    expected = masked(x, lengths, 2, axis)
    assert_identical(pkg.npx.sequence_mask(x, lengths, True, 2, axis, out=x), expected)


@pytest.mark.parametrize(
    ("name", "arrays", "options", "message"),
    [
        (
            "embedding",
            ([0], TABLE),
            {"input_dim": 4},
            r"input_dim=4, but weight has shape \(3, 2\)",
        ),
        ("embedding", ([0], TABLE), {"output_dim": 3}, "output_dim=3"),
        ("embedding", ([0], TABLE), {"dtype": "float64"}, "dtype=float64, but weight has"),
        ("embedding", ([0], TABLE[0]), {}, "weight must have 2 dimensions"),
        ("pick", (TABLE, [0, 0]), {}, r"index must have shape \(3,\), got \(2,\)"),
        ("pick", (TABLE, [0, 0]), {"axis": 2}, "axis 2 is out of range"),
        ("topk", (TABLE,), {"k": 3}, "k=3 is more than the 2 elements"),
        ("sequence_mask", (TABLE, [1, 4]), {}, r"sequence_length\[1\] .* from 0 to 3, got 4"),
        ("sequence_mask", (TABLE, [1, 1]), {"axis": 1}, r"sequence_length must have shape \(3,\)"),
        ("sequence_mask", (TABLE,), {"axis": 2}, "axis must be 0 or 1"),
        ("sequence_mask", (TABLE,), {"use_sequence_length": True}, "needs sequence_length"),
        ("sequence_mask", (TABLE, [1, 1]), {"use_sequence_length": False}, "is given"),
    ],
)
def test_errors_name_the_argument(npx, name, arrays, options, message):
    with pytest.raises(ValueError, match=f"^{name}: .*{message}"):
        getattr(npx, name)(*arrays, **options)
