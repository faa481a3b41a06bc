"""Each refusal names its cause."""

import subprocess
import sys
import tracemalloc

import numpy
import onnx
import pytest

import pkg.onnx
from pkg.onnx._model import Model
from tests.helpers import ROOT
from tests.onnx.graphs import load, one_node, parse, random, run

NEGATE = "(float[N, 2] x, int32 k) => (float[] y) { y = Neg(x) }"


def refusal(model):
    with pytest.raises(ValueError) as raised:
        Model(model.SerializeToString())
    return str(raised.value).splitlines()[1:]


def test_all_that_is_unsupported_is_named_at_once():
    model = parse(
        """(float[1, 1, 2] x, bool c, string s, seq(float) q) => (float[] y) {
            [odd] a = NonZero(x)
            [foreign] b = com.microsoft.Gelu(x)
            [fine] d = Relu(x)
            [extra] e = Relu <alpha = 1.0> (x)
            [cubic] f = Resize <mode = "cubic"> (x, , x)
            [narrow] g = Cast <to = 17> (x)
            [clipped] h = GRU <clip = 1.0> (x, x, x)
            [unusual] i = RNN <activations = ["Elu"]> (x, x, x)
            [peepholes] j = LSTM(x, x, x, , , , , x)
            [training] k = Dropout(x, , yes)
            [indices] l, y = MaxPool <kernel_shape = [1]> (x)
            [early] m = Gelu(x)
            [lost] n = Add(x, nowhere)
            [short] o = Add(x)
            [bare] p = Concat(x, x)
            [choice] z = If(c) <
                then_branch = t () => (float[] u) { [inner] u = Det(x) },
                else_branch = e () => (float[] v) { v = Neg(x) }>
        }""",
        yes=True,
        complex=numpy.complex64(1),
    )
    wanted = {
        "input 's'": "string",
        "input 'q'": "sequence",
        "initializer 'complex'": "complex64",
        "'odd' (NonZero)": "operator is not supported",
        "'foreign'": "domain 'com.microsoft'",
        "'extra'": "'alpha'",
        "'cubic'": "'mode': 'cubic'",
        "'narrow'": "float8e4m3fn",
        "'clipped'": "'clip'",
        "'unusual'": "Elu",
        "'peepholes'": "P",
        "'training'": "training_mode",
        "'indices'": "Indices",
        "'early'": "opset 18",
        "'lost'": "nowhere",
        "'short'": "inputs",
        "'bare'": "'axis' is missing",
        "'inner' (Det)": "'then_branch' of node 'choice'",
    }
    for line, (subject, reason) in zip(refusal(model), wanted.items(), strict=True):
        assert subject in line and reason in line


@pytest.mark.parametrize("opset", [8, 999])
def test_opsets_out_of_range(opset):
    (line,) = refusal(parse(NEGATE, opset))
    assert f"opset {opset}" in line


def test_a_function_that_calls_itself():
    text = """(float x) => (float y) { y = local.F(x) }
        <domain: "local", opset_import: ["": 18]> F (x) => (y) { y = local.F(x) }"""
    with pytest.raises(ValueError, match="call themselves"):
        load(parse(text))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"<!DOCTYPE html>", "not an ONNX model.*DOCTYPE"),
        (b"\x89TWINOPS\1\0\0\0", "Program.load"),
    ],
)
def test_files_that_are_no_model(content, cause, tmp_path):
    (tmp_path / "model.onnx").write_bytes(content)
    for source, name in ((content, "the model"), (tmp_path / "model.onnx", "model.onnx")):
        with pytest.raises(ValueError, match=f"{name}.*{cause}"):
            pkg.onnx.load(source)


def test_a_missing_file_and_a_source_of_another_type(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.onnx"):
        pkg.onnx.load(tmp_path / "absent.onnx")
    with pytest.raises(TypeError, match="path or bytes"):
        pkg.onnx.load(3)


def test_a_file_cut_anywhere():
    model = parse(NEGATE, w=random(3))
    del model.opset_import[1:]
    content = model.SerializeToString()
    for size in range(1, len(content)):
        with pytest.raises(ValueError, match="truncated"):
            Model(content[:size])


def test_flipped_bytes_load_or_raise_value_error():
    text = """(float[1, 2, 4] x) => (float[] y) {
        a = Conv <pads = [1, 1]> (x, w) b = Reshape(a, shape) y = Softmax <axis = 0> (b)
    }"""
    content = parse(text, w=random(1, 2, 3), shape=[2, 2]).SerializeToString()
    refused = 0
    for place in range(len(content)):
        damaged = bytearray(content)
        damaged[place] ^= 1 << place % 8
        try:
            pkg.onnx.load(bytes(damaged))
        except ValueError:
            refused += 1
    assert refused > len(content) // 2


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "absent"}, "'absent' of tensor 'w' is missing"),
        ({"location": "."}, "is missing"),
        ({"location": "../outside"}, "outside the model's folder"),
        ({"location": "{}/outside"}, "outside the model's folder"),
        ({"location": "link"}, "outside the model's folder"),
        ({"location": "pointer"}, "Git LFS pointer"),
        ({"location": "data", "offset": "4"}, "truncated"),
        ({"location": "data", "offset": "-4"}, "offset"),
        ({"location": "data", "length": str(2**60)}, "needs 8 bytes"),
    ],
)
def test_bad_external_data(entries, cause, tmp_path):
    (folder := tmp_path / "folder").mkdir()
    for path in (folder / "data", tmp_path / "outside"):
        path.write_bytes(bytes(8))
    (folder / "link").symlink_to(tmp_path / "outside")
    (folder / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    model = parse(NEGATE)
    tensor = model.graph.initializer.add(name="w", dims=[2], data_type=onnx.TensorProto.FLOAT)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value.format(tmp_path))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ValueError, match=cause):
        Model(folder / "model.onnx")
    with pytest.raises(ValueError, match="external data .* by its path"):
        load(model)


SHAPES = {"x": (3, 2)}


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({}, ValueError, r"open: 'x' is \('N', 2\).*shapes"),
        ({"shapes": {"X": (3, 2)}}, ValueError, r"shapes has \['X'\].*\['x', 'k'\]"),
        ({"shapes": {"x": (3, 3)}}, ValueError, r"'x' must have shape \('N', 2\), got \(3, 3\)"),
        ({"shapes": {"x": (3,)}}, ValueError, "'x' must have shape"),
        ({"shapes": {"x": (-1, 2)}}, ValueError, "negative"),
        ({"shapes": {"x": (2**40, 2)}}, ValueError, "'x'.*too large"),
        ({"shapes": {"x": (1.5, 2)}}, TypeError, r"shapes\['x'\].*integers"),
        ({"shapes": [(3, 2)]}, TypeError, "shapes must be a dict"),
        ({"shapes": SHAPES, "fixed": {"j": 1}}, ValueError, r"fixed has \['j'\]"),
        ({"shapes": SHAPES, "fixed": {"k": 1.5}}, ValueError, r"fixed\['k'\].*int32"),
        ({"shapes": SHAPES, "fixed": {"k": 2**31}}, ValueError, r"fixed\['k'\].*int32"),
        ({"shapes": SHAPES, "fixed": {"k": "1"}}, TypeError, r"fixed\['k'\].*int32"),
        ({"shapes": SHAPES, "fixed": {"k": [1, 2]}}, ValueError, "'k' must have shape"),
        ({"shapes": SHAPES, "fixed": {"x": [[1, 2]]}}, ValueError, "disagree"),
    ],
)
def test_bad_shapes_and_fixed(options, error, cause):
    with pytest.raises(error, match=cause):
        load(parse(NEGATE), **options)


@pytest.mark.parametrize(
    ("op_type", "inputs", "options", "cause"),
    [
        ("Add", [[1.0], [1]], {}, "mix float32 and int64"),
        ("Sqrt", [[4]], {}, "cannot be int64"),
        ("Add", [[1, 2], [1, 2, 3]], {}, "broadcast"),
        ("Reshape", [[1, 2], [3]], {}, "reshape"),
        ("Reshape", [[1, 2], [-2]], {}, "negative"),
        ("Gather", [[1, 2], [2]], {}, "index 2 is out of range"),
        ("Split", [[1, 2, 3]], {"outputs": 2, "opset": 13}, "does not split"),
        ("Conv", [random(1, 1, 3), random(1, 1, 2)], {"kernel_shape": [3]}, "kernel_shape"),
        ("Range", [0, 1, 0], {}, "delta"),
    ],
)
def test_a_node_that_cannot_run_is_named(op_type, inputs, options, cause):
    for fed in (0, 1):
        with pytest.raises(ValueError, match=rf"\({op_type}\).*{cause}"):
            run(*one_node(op_type, inputs, fed=fed, **options))


HUGE, CELL = 2**36, [[[1.0]]]
COLUMN, ROW = numpy.ones((2**17, 1), "float32"), numpy.ones((1, 2**17), "float32")


@pytest.fixture
def little_memory():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25


@pytest.mark.parametrize(
    ("op_type", "inputs", "options"),
    [
        ("ConstantOfShape", [[HUGE]], {}),
        ("ConstantOfShape", [[2**62, 2**62]], {}),
        ("ConstantOfShape", [[0, HUGE]], {}),
        ("Range", [0, HUGE, 1], {}),
        ("Range", [0.0, 1.0, 1e-30], {}),
        ("Tile", [[1.0], [HUGE]], {}),
        ("Expand", [[1.0], [HUGE]], {}),
        ("Expand", [[1.0], [2**62, 2**62]], {}),
        ("Pad", [[1.0], [0, HUGE]], {}),
        ("Pad", [[1.0], [0, HUGE]], {"mode": "edge"}),
        ("Resize", [[1.0], None, [1e12]], {}),
        ("Resize", [ROW, None, None, [2**17, 2**17]], {"mode": "linear"}),
        ("OneHot", [[0], HUGE, [0, 1]], {}),
        ("Add", [COLUMN, ROW], {}),
        ("MatMul", [COLUMN, ROW], {}),
        ("Gather", [ROW, numpy.zeros(2**17, "int32")], {}),
        ("Conv", [CELL, CELL], {"pads": [0, 2**30]}),
        ("ConvTranspose", [CELL, CELL], {"output_shape": [HUGE]}),
        ("MaxPool", [CELL], {"kernel_shape": [1], "pads": [2**30, 2**30]}),
    ],
)
def test_absurd_sizes(op_type, inputs, options, little_memory):
    for fed in (0, 1):
        with pytest.raises(ValueError, match=rf"\({op_type}\).*too large"):
            run(*one_node(op_type, inputs, fed=fed, **options))


def test_many_constants_that_are_each_allowed(little_memory):
    nodes = " ".join(f"c{i} = ConstantOfShape(shape)" for i in range(99))
    with pytest.raises(ValueError, match="too large.*256 MiB"):
        load(parse(f"() => (float[] c98) {{ {nodes} }}", shape=[2**24]))


@pytest.mark.parametrize("dims", [[3], [2**30], [2**40, 2**40], [-1], [0, 2**50]])
def test_an_initializer_whose_shape_lies(dims, little_memory):
    model = parse(NEGATE, w=random(2))
    model.graph.initializer[0].dims[:] = dims
    with pytest.raises(ValueError, match="tensor 'w'.*shape"):
        Model(model.SerializeToString())


def test_without_onnx_the_error_says_what_to_install():
    code = "import sys; sys.modules['onnx'] = None; import pkg.onnx; pkg.onnx.load('model.onnx')"
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert "ImportError" in result.stderr and "pip install 'twinops[onnx]'" in result.stderr
