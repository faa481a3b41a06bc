"""The shape operators that programs record, at their edges."""

import itertools

import numpy
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import pkg
from tests.helpers import DTYPES, assert_identical, random_array
from tests.ops.shape.cases import padded

HUGE = 2**63 - 1


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("_reshape", {"shape": (5,)}, r"shape=\(5,\) cannot hold .* a of shape \(2, 3\)"),
        ("_reshape", {"shape": (-1, -1)}, "cannot hold"),
        ("_reshape", {"shape": (-2, -3)}, "cannot hold"),
        ("_reshape", {"shape": (0, -1)}, "cannot hold"),
        ("_reshape", {"shape": (2**32, 2**32, 6)}, "cannot hold"),
        ("_reshape", {"shape": (1,) * 64 + (6,)}, "shape gives 65 dimensions"),
        ("_transpose", {"axes": (0, -2)}, "repeats an axis"),
        ("_transpose", {"axes": (0,)}, "axes=.* an entry for each axis"),
        ("_transpose", {"axes": (0, 2)}, "axis 2 is out of range"),
        ("_slice", {"begin": (0,), "size": (1, 1)}, "begin=.* an entry for each axis"),
        ("_slice", {"begin": (0, 1), "size": (2, 3)}, "do not fit axis 1, of size 3"),
        ("_slice", {"begin": (-1, 0), "size": (1, 1)}, "do not fit axis 0"),
        ("_slice", {"begin": (0, 0), "size": (1, -1)}, "do not fit axis 1"),
        ("_slice", {"begin": (0, 1), "size": (1, 3), "step": (1, -1)}, "do not fit"),
        ("_slice", {"begin": (0, 0), "size": (1, 5), "step": (1, 2**62)}, "do not fit"),
        ("_slice", {"begin": (0, 2), "size": (1, 2), "step": (1, HUGE)}, "do not fit"),
        ("_slice", {"begin": (0, 0), "size": (1, 9), "step": (1, 0)}, "step must not be 0"),
        ("_broadcast_to", {"shape": (3,)}, "is no broadcast of array"),
        ("_broadcast_to", {"shape": (2, 4)}, "is no broadcast"),
        ("_broadcast_to", {"shape": (-1, 2, 3)}, "is no broadcast"),
        ("_broadcast_to", {"shape": (2**61, 2, 3)}, "too big"),
        ("_sliding_window_view", {"window_shape": (3, 1)}, "does not fit in x"),
        ("_sliding_window_view", {"window_shape": -1, "axis": 0}, "does not fit"),
        ("_sliding_window_view", {"window_shape": (2, 3), "axis": (1, 1)}, "does not fit"),
        ("_sliding_window_view", {"window_shape": (2, 2), "axis": 1}, "equally long"),
        ("_sliding_window_view", {"window_shape": (1,) * 63, "axis": (0,) * 63}, "65 dimensions"),
        ("_pad", {"pad_width": (1, 1)}, "the starts and then the ends of 2 axes"),
        ("_pad", {"pad_width": (0, -1, 0, 0)}, "must not be negative"),
        ("_pad", {"pad_width": (HUGE, 0, HUGE, 0)}, "axis 0 too long"),
        ("_pad", {"pad_width": (2**40,) * 4}, "too big"),
    ],
)
def test_parameters_that_do_not_fit_are_refused(invoke, name, keywords, message):
    with pytest.raises(ValueError, match=f"^{name}: .*{message}"):
        invoke(name, numpy.ones((2, 3)), **keywords)


def test_numbers_that_select_nothing_may_be_absurd(invoke):
    x = random_array((2, 3))
    assert invoke("_slice", x, begin=(HUGE, 0), size=(0, 3), step=(-HUGE, 1)).shape == (0, 3)
    assert_identical(invoke("_slice", x, begin=(1, 2), size=(1, 1), step=(HUGE, -HUGE)), x[1:, 2:])


def test_windows_may_slide_twice_along_an_axis_or_be_empty(invoke):
    x = random_array((4, 7))[:, ::-1]
    for window, axis in [((2, 3), (1, 1)), ((0,), (0,)), ((4, 7), None)]:
        result = invoke("_sliding_window_view", x, window_shape=window, axis=axis)
        assert_identical(result, sliding_window_view(x, window, axis))


def test_a_reshape_copies_what_has_no_such_view(invoke):
    x = random_array((4, 6, 2))
    for view in (x.T, x[::2], x[:, 1:, ::-1], numpy.broadcast_to(x[0], x.shape)):
        for shape in [(-1,), (2, -1), (-1, 2), (2, 1, -1, 2)]:
            assert_identical(invoke("_reshape", view, shape=shape), view.reshape(shape))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap", "symmetric"])
def test_pads_of_any_length(invoke, mode):
    for length, before, after in itertools.product((1, 2, 5, 40), (0, 1, 17), (0, 4, 83)):
        x = random_array(length, "int16" if before == 1 else "float32")
        options = {"pad_width": (before, after), "mode": mode, "constant_values": 7}
        assert_identical(invoke("_pad", x, **options), padded(x, **options))


@pytest.mark.cpu_only("about the CPU's chunks")
@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_threads_may_start_anywhere_in_a_padded_array(invoke, mode):
    pkg.set_num_threads(3)
    for shape, widths in [((200_001,), (70_000, 9)), ((3, 90, 101, 3), (0, 95, 2, 0, 1, 1, 3, 0))]:
        x = random_array(shape)
        assert_identical(invoke("_pad", x, pad_width=widths, mode=mode), padded(x, widths, mode))


def test_only_a_constant_pads_an_empty_axis(invoke):
    x = numpy.ones((0, 2), "uint8")
    assert invoke("_pad", x, pad_width=(1, 0, 0, 1), constant_values=3).tolist() == [[3, 3, 3]]
    assert invoke("_pad", x, pad_width=(0, 1, 0, 1), mode="edge").shape == (0, 4)
    with pytest.raises(ValueError, match="axis 0 of array is empty"):
        invoke("_pad", x, pad_width=(1, 0, 0, 0), mode="edge")
    with pytest.raises(OverflowError, match="constant_values=256 does not fit uint8"):
        invoke("_pad", x, pad_width=(1, 0, 0, 0), constant_values=256)


@pytest.mark.cpu_only("no operator runs")
def test_concatenation_promotes_as_numpy_does():
    few = ["bool", "int8", "uint8", "uint16", "uint64", "float16", "float32"]
    for dtypes in [*itertools.product(DTYPES, repeat=2), *itertools.product(few, repeat=3)]:
        arrays = [numpy.ones(1, dtype) for dtype in dtypes]
        expected = ((len(arrays),), numpy.concatenate(arrays).dtype)
        assert pkg.npx.infer("_concatenate", *arrays) == [expected]


def test_any_number_of_arrays_are_joined(invoke):
    rows = list(random_array((100, 1, 3)))
    assert_identical(invoke("_concatenate", *rows, axis=1), numpy.concatenate(rows, 1))
    with pytest.raises(ValueError, match=r"first has shape \(1, 3\) and arrays\[100\] \(1, 2\)"):
        invoke("_concatenate", *rows, rows[0][:, :2])
    with pytest.raises(TypeError, match="arrays is required"):
        invoke("_concatenate")


@pytest.mark.cpu_only("no operator runs")
def test_inference_by_name_reads_no_element():
    x = numpy.broadcast_to(numpy.int8(0), (2**20, 2**20))
    assert pkg.npx.infer("_reshape", x, shape=-1) == [((2**40,), x.dtype)]
    assert pkg.npx.infer("_take", x, x[0], axis=1) == [(x.shape, x.dtype)]
    assert pkg.npx.infer("split", x, sections=2) == [((2**19, 2**20), x.dtype)] * 2


@pytest.mark.cpu_only("the mirror copies results")
def test_batch_flatten_is_a_view_where_it_can_be(npx):
    x = random_array((4, 3, 2))
    for view, is_shared in [(x, True), (x[::2, 1:], True), (x[:, 0, 0], True), (x.T, False)]:
        for flatten in (npx.batch_flatten, npx.prepare(npx.batch_flatten)):
            assert_identical(flatten(view), view.reshape(len(view), -1))
            assert numpy.shares_memory(flatten(view), x) == is_shared
    assert npx.batch_flatten(x[:0]).shape == (0, 6)
    assert not npx.prepare(npx.batch_flatten, data=x)().flags.writeable
