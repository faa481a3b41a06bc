"""Single nodes, where importers go wrong. tests/models has ONNX's own tests, and onnxruntime."""

import re

import numpy
import pytest
from onnx.reference import ReferenceEvaluator

from pkg.onnx._operators import OPERATORS
from tests.helpers import ROOT
from tests.onnx.graphs import as_array, assert_close, every_way, one_node, random

INF, NAN = numpy.inf, numpy.nan
ROW, ONES = [[[1.0, 2, 3, 4]]], [[[1.0, 1, 1]]]
SQUARE, ZEROS = [[1.0, 2], [3, 4]], numpy.zeros((1, 2, 2), "float32")
NO_AXES = numpy.zeros(0, "int64")


def case(op_type, inputs, wanted, **options):
    return pytest.param(op_type, inputs, wanted, options, id=op_type)


KNOWN_ANSWERS = [
    # SAME padding
    case("Conv", [ROW, ONES], [[[6.0, 7]]], strides=[2], auto_pad="SAME_UPPER"),
    case("Conv", [ROW, ONES], [[[3.0, 9]]], strides=[2], auto_pad="SAME_LOWER"),
    case("Conv", [ROW, ONES], [[[4.0, 6, 4, 6]]], dilations=[2], auto_pad="SAME_UPPER"),
    case("MaxPool", [ROW], [[[2.0, 4]]], kernel_shape=[3], strides=[2], auto_pad="SAME_LOWER"),
    case(
        "MaxPool",
        [ROW],
        [[[2.0, 3, 4, 3]]],
        kernel_shape=[2],
        dilations=[2],
        auto_pad="SAME_UPPER",
    ),
    case(
        "ConvTranspose",
        [[[[1.0, 2]]], ONES],
        [[[1.0, 1, 3, 2]]],
        strides=[2],
        auto_pad="SAME_UPPER",
    ),
    case(
        "ConvTranspose",
        [[[[1.0, 2]]], ONES],
        [[[1.0, 3, 2, 2]]],
        strides=[2],
        auto_pad="SAME_LOWER",
    ),
    # Meaning that moved with the opset
    case("Softmax", [ZEROS], ZEROS + 0.25, axis=1, opset=11),
    case("Softmax", [ZEROS], ZEROS + 0.5, axis=1, opset=13),
    case("Softmax", [ZEROS], ZEROS + 0.25, opset=12),
    case("LogSoftmax", [ZEROS], numpy.log(ZEROS + 0.25), opset=9),
    case("Squeeze", [ROW], ROW[0], axes=[0], opset=11),
    case("Squeeze", [ROW, [1]], ROW[0], opset=13),
    case("Squeeze", [ROW], ROW[0][0], opset=13),
    case("Unsqueeze", [[1, 2]], [[[1], [2]]], axes=[-1, 0], opset=11),
    case("Split", [[1, 2, 3]], [1], split=[1, 2], outputs=2, opset=11),
    case("Split", [[1, 2, 3], [1, 2]], [1], outputs=2, opset=13),
    case("Split", [[1, 2, 3]], [1, 2], num_outputs=2, outputs=2, opset=18),
    case("Clip", [[-2.0, 2]], [0.0, 2], min=0.0, opset=10),
    case("Clip", [[-2.0, 2, NAN], None, 1.0], [-2.0, 1, NAN], opset=11),
    case("Clip", [[-2, 2], 3, 1], [1, 1]),
    case("Pad", [[1.0]], [7.0, 1], pads=[1, 0], value=7.0, opset=10),
    case("Pad", [[1.0], [1, 0], 7.0], [7.0, 1], opset=11),
    case("Pad", [SQUARE, [0, 1], None, [-1]], [[1.0, 2, 0], [3, 4, 0]], opset=18),
    case("ReduceSum", [SQUARE], [[4.0, 6]], axes=[0], opset=11),
    case("ReduceSum", [SQUARE, [0]], [[4.0, 6]], opset=13),
    case("ReduceMax", [SQUARE], [2.0, 4], axes=[1], keepdims=0, opset=17),
    case("Slice", [[1, 2, 3]], [2, 3], starts=[1], ends=[9], opset=9),
    case("TopK", [[1.0, 3, 2]], [3.0, 2], k=2, outputs=2, opset=9),
    case("Upsample", [[1.0, 2], [2.0]], [1.0, 1, 2, 2], opset=9),
    case("Resize", [[1.0, 3], [2.0]], [1.0, 2, 3, 3], mode="linear", opset=10),
    case("Resize", [[1.0, 3], None, [2.0]], [1.0, 1.5, 2.5, 3], mode="linear", opset=13),
    case("Dropout", [[1.0, 2]], [1.0, 2], ratio=0.5, opset=10),
    # Empty axes, and empty data
    case("ReduceMean", [SQUARE, NO_AXES], SQUARE, noop_with_empty_axes=1),
    case("ReduceMean", [SQUARE, NO_AXES], [[2.5]]),
    case("ReduceSumSquare", [SQUARE], [[1.0, 4], [9, 16]], noop_with_empty_axes=1),
    case("ReduceMax", [ZEROS[0, :0], [0]], [[-INF, -INF]]),
    case("ReduceMax", [[1, NAN, 2]], [NAN]),
    case("TopK", [[1.0, 3], [0]], ZEROS[0, 0, :0], outputs=2),
    # Negative pads
    case("Pad", [[1, 2, 3, 4], [-1, 2]], [2, 3, 4, 0, 0]),
    case("Pad", [[1, 2, 3, 4], [2, -1]], [3, 2, 1, 2, 3], mode="reflect"),
    case("Pad", [[1, 2], [-3, 2], 9], [9]),
    # Reversed slices
    case("Slice", [[1, 2, 3], [-1], [-(2**63) + 1], [0], [-1]], [3, 2, 1]),
    case("Slice", [[1, 2, 3], [-1], [-1], [0], [-1]], NO_AXES),
    case("Slice", [[1, 2, 3], [-9], [-9], [0], [-1]], [1]),
    case("Slice", [[1, 2, 3], [9], [-9], [0], [-(2**63)]], [3]),
    # ONNX is not NumPy
    case("Div", [[-7, 7, -6], [2, -2, 3]], [-3, -3, -2]),
    case("Div", [[2**62 + 1], [1]], [2**62 + 1]),
    case("Reshape", [numpy.ones((2, 3, 2), bool), [0, -1]], numpy.ones((2, 6), bool)),
    case("Reshape", [ZEROS[:0], [2, 0]], ZEROS[0, :, :0], allowzero=1),
    case("Expand", [[[1], [2]], [2]], [[1, 1], [2, 2]]),
    case("ReduceSum", [numpy.int32([1, 2])], numpy.int32([3])),
    case("ReduceMean", [[-1, -2]], [-1]),
    case("Pow", [[2.0], [-1]], [0.5]),
    case("Pow", [[2, -1, 3], [-1, -3, 2]], [0, -1, 9]),
    case("Round", [[0.5, 1.5, -2.5]], [0.0, 2, -2]),
    case("Relu", [numpy.int8([-1, 1])], numpy.int8([0, 1])),
    case("Range", [10, 3, -3], [10, 7, 4]),
    # ONNX is not MXNet
    case("MaxPool", [ROW], [[[1.0, 4]]], kernel_shape=[2], strides=[3], pads=[1, 1], ceil_mode=1),
    case("AveragePool", [ROW], [[[1.0, 2.5, 4]]], kernel_shape=[2], strides=[2], pads=[1, 1]),
    case("OneHot", [[-1, 3, -4], 3, [0, 1]], [[0, 0, 1], [0, 0, 0], [0, 0, 0]]),
    case("PRelu", [-ZEROS - 1, [2.0, 3]], [[[-2.0, -3], [-2, -3]]]),
    case("PRelu", [-ZEROS - 1, [[2.0], [3]]], [[[-2.0, -2], [-3, -3]]]),
    case("Gather", [[1, 2, 3], [-1, 0]], [3, 1]),
    case("ScatterND", [[1, 2, 3], [[-1], [2]], [10, 20]], [1, 2, 33], reduction="add"),
]


@pytest.mark.parametrize(("op_type", "inputs", "wanted", "options"), KNOWN_ANSWERS)
def test_known_answers(op_type, inputs, wanted, options):
    for results in every_way(op_type, inputs, **options):
        assert_close(results[0], as_array(wanted))


def assert_as_in_reference(op_type, inputs, **options):
    model, feed = one_node(op_type, inputs, fed=0, **options)
    wanted = ReferenceEvaluator(model).run(None, feed)
    for results in every_way(op_type, inputs, **options):
        for got, right in zip(results, wanted, strict=True):
            assert_close(got, right)


GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent_weights(op_type):
    rows = 3 * GATES[op_type]
    return [random(1, rows, 2), random(1, rows, 3), random(1, 2 * rows)]


@pytest.mark.parametrize(
    ("op_type", "options"),
    [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})],
)
def test_recurrent_defaults_layouts_and_directions(op_type, options):
    options = {"hidden_size": 3, "outputs": 2, **options}
    x, weights, h = random(4, 2, 2), recurrent_weights(op_type), random(1, 2, 3)
    assert_as_in_reference(op_type, [x, *weights, None, h], **options)
    y, last = next(every_way(op_type, [x, *weights, None, h], **options))

    inputs = [x.swapaxes(0, 1), *weights, None, h.swapaxes(0, 1)]
    for batch_first in every_way(op_type, inputs, layout=1, **options):
        assert_close(batch_first[0], y.transpose(2, 0, 1, 3))
        assert_close(batch_first[1], last.swapaxes(0, 1))

    options["direction"] = "reverse"
    for backward in every_way(op_type, [x[::-1], *weights, None, h], **options):
        assert_close(backward[0], y[::-1])
        assert_close(backward[1], last)
    padded = numpy.concatenate([x[::-1], random(2, 2, 2)])
    for backward in every_way(op_type, [padded, *weights, numpy.int32([4, 4]), h], **options):
        assert_close(backward[0], numpy.concatenate([y[::-1], 0 * y[:2]]))
        assert_close(backward[1], last)


@pytest.mark.parametrize(
    "indices",
    [
        3,
        [[2]],
        [7, 4, 1],
        [1, 1, 1],
        [5, 6, 7, 0, 1],
        [4, 0, 7, 2, 2, 5],
        [[0, 1, 2], [2, 3, 4], [4, 5, 6]],
        [[1, 4], [2, 5]],
        [[3, 2], [5, 4]],
        [[0, 0], [1, 1], [-6, -6]],
        NO_AXES,
    ],
    ids=str,
)
def test_gather_by_each_kind_of_constant_indices(indices):
    x = random(2, 8, 3)
    for (got,) in every_way("Gather", [x, indices], axis=1):
        assert_close(got, numpy.take(x, indices, axis=1), 0)


@pytest.mark.parametrize(
    "indices",
    [
        [[1], [2]],
        [[2], [1]],
        [[0], [3]],
        [[[1, 1], [1, 2]], [[2, 1], [2, 2]]],
        [[1, 1], [2, 1], [1, 2], [2, 2]],
        [[-1, -1, -1]],
    ],
    ids=str,
)
@pytest.mark.parametrize("reduction", ["none", "max"])
def test_scatter_by_each_kind_of_constant_indices(indices, reduction):
    x, (*outer, count) = random(4, 3, 2), numpy.shape(indices)
    updates = random(*outer, *x.shape[count:], seed=1)
    wanted, key = x.copy(), tuple(numpy.moveaxis(indices, -1, 0))
    wanted[key] = updates if reduction == "none" else numpy.maximum(x[key], updates)
    for (got,) in every_way("ScatterND", [x, indices, updates], reduction=reduction):
        assert_close(got, wanted, 0)


@pytest.mark.parametrize(
    ("reduction", "ufunc"),
    [("add", numpy.add), ("mul", numpy.multiply), ("max", numpy.maximum), ("min", numpy.minimum)],
)
@pytest.mark.parametrize(("count", "size"), [(1, 1), (9, 1), (37, 12), (50_000, 5000)])
def test_scatter_reduces_any_number_of_duplicates(count, size, reduction, ufunc):
    x, updates = random(size, 2), random(count, 2, seed=1)
    indices = numpy.random.default_rng(0).integers(-size, size, (count, 1))
    ufunc.at(wanted := x.copy(), indices[:, 0], updates)
    for (got,) in every_way("ScatterND", [x, indices, updates], reduction=reduction):
        assert_close(got, wanted)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_other_floats_keep_their_dtype(dtype):
    x, weight = random(1, 2, 5).astype(dtype), random(5).astype(dtype)
    centred = x - x.mean(-1, keepdims=True, dtype=float)
    wanted = centred / numpy.sqrt(centred.var(-1, keepdims=True) + 1e-5) * weight
    for (got,) in every_way("LayerNormalization", [x, weight]):
        assert_close(got, wanted.astype(dtype), 1e-3 if dtype == "float16" else 1e-10)


def test_the_manual_lists_every_operator():
    listed = re.search(r"^```text\n(.*?)^```", (ROOT / "docs/onnx.md").read_text(), re.M | re.S)
    assert listed[1].split() == sorted(OPERATORS, key=str.lower)
