"""Nodes with many attributes, drawn at random and compared with onnxruntime."""

import random as randomness

import numpy
import pytest

from tests.models.peer import reference_session
from tests.onnx.graphs import assert_close, every_way, one_node, random


def draw_window(draw):
    """Spatial sizes, and attributes. onnxruntime's SAME knows no dilation, nor gaps in a stride."""
    rank, auto_pad = draw.randint(1, 3), draw.choice(["NOTSET"] * 3 + ["SAME_UPPER", "SAME_LOWER"])
    kernel = [draw.randint(1, 3) for _ in range(rank)]
    options = {"kernel_shape": kernel, "strides": [draw.randint(1, k) for k in kernel]}
    if auto_pad == "NOTSET":
        options["strides"] = [draw.randint(1, 3) for _ in kernel]
        options["dilations"] = [draw.randint(1, 2) for _ in kernel]
        options["pads"] = [draw.randrange(k) for k in kernel * 2]
    return [draw.randint(5, 8) for _ in kernel], options | {"auto_pad": auto_pad}


def draw_convolution(draw, op_type):
    (sizes, options), group = draw_window(draw), draw.randint(1, 3)
    channels, filters = draw.randint(1, 2), draw.randint(1, 2)
    outer = (group * filters, channels) if op_type == "Conv" else (group * channels, filters)
    if op_type == "ConvTranspose" and "pads" in options:
        options["output_padding"] = [draw.randrange(s) for s in options["strides"]]
        if draw.random() < 0.3:
            del options["pads"]
            columns = sizes, options["strides"], options["kernel_shape"], options["dilations"]
            full = [(n - 1) * s + (k - 1) * d + 1 for n, s, k, d in zip(*columns, strict=True)]
            options["output_shape"] = [n - draw.randint(0, 3) for n in full]
    weights = [random(*outer, *options["kernel_shape"]), random(group * filters)]
    return [random(2, group * channels, *sizes), *weights], options | {"group": group}


def draw_pooling(draw, op_type):
    sizes, options = draw_window(draw)
    options["ceil_mode"] = draw.randint(0, 1)
    if op_type == "AveragePool" and not (
        options["ceil_mode"] and 2 in options.get("dilations", [])
    ):
        options["count_include_pad"] = draw.randint(0, 1)
    return [random(2, 2, *sizes)], options | {"opset": 19}


def draw_resize(draw, op_type):
    x, mode = (
        random(1, 2, draw.randint(1, 7), draw.randint(2, 7)),
        draw.choice(["nearest", "linear"]),
    )
    scales = [1.0, 1.0, *(draw.choice([1, 1.5, 2, 2.4, 3]) for _ in range(2))]
    if draw.random() < 0.2:
        return [x, scales], {"mode": mode, "opset": 10}
    ways = [
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
    ]
    options = {
        "mode": mode,
        "coordinate_transformation_mode": draw.choice(ways),
        "nearest_mode": draw.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        "opset": 19,
    }
    sizes = [1, 2, draw.randint(1, 12), draw.randint(1, 12)]
    return [x, None, *draw.choice([[scales], [None, sizes]])], options


def draw_recurrent(draw, op_type):
    direction = draw.choice(["forward", "reverse", "bidirectional"])
    count, hidden = 1 + (direction == "bidirectional"), draw.randint(1, 5)
    rows, states = {"RNN": 1, "GRU": 3, "LSTM": 4}[op_type] * hidden, 1 + (op_type == "LSTM")
    optional = [random(count, 2 * rows), numpy.int32([draw.randint(0, 4) for _ in range(3)])]
    optional += [random(count, 3, hidden, seed=seed) for seed in range(states)]
    options = {"direction": direction, "hidden_size": hidden, "outputs": 1 + states}
    if op_type == "GRU":
        options["linear_before_reset"] = draw.randint(0, 1)
    if op_type == "RNN":
        options["activations"] = [draw.choice(["Relu", "Tanh"])] * count
    inputs = [random(4, 3, 2), random(count, rows, 2, seed=1), random(count, rows, hidden, seed=2)]
    return inputs + [draw.choice([None, x]) for x in optional], options


def draw_slice(draw, op_type):
    ends = [[draw.randint(-7, 7) for _ in range(2)] for _ in range(2)]
    steps = [draw.choice([-3, -1, 1, 2]) for _ in range(2)]
    return [random(4, 1, 5), *ends, draw.sample([0, -2, 2], 2), steps], {}


def draw_pad(draw, op_type):
    mode = draw.choice(["constant", "reflect", "edge", "wrap"])
    pads = [draw.randint(-1, 2) for _ in range(4)]
    return [random(5, 6), pads, 7.0], {"mode": mode, "opset": 19}


DRAWS = {
    **dict.fromkeys(["Conv", "ConvTranspose"], draw_convolution),
    **dict.fromkeys(["MaxPool", "AveragePool"], draw_pooling),
    **dict.fromkeys(["RNN", "GRU", "LSTM"], draw_recurrent),
    "Resize": draw_resize,
    "Slice": draw_slice,
    "Pad": draw_pad,
}


@pytest.mark.parametrize("op_type", DRAWS)
def test_as_in_onnxruntime(op_type):
    for seed in range(50):
        inputs, options = DRAWS[op_type](randomness.Random(seed), op_type)
        model, feed = one_node(op_type, inputs, fed=1, **options)
        wanted = reference_session(model.SerializeToString()).run(None, feed)
        for results in every_way(op_type, inputs, **options):
            for got, right in zip(results, wanted, strict=True):
                assert_close(got, right, 1e-4, f"seed {seed}: {options}")
