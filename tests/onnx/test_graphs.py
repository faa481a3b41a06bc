"""Whole graphs: branches, scopes, functions, names, where weights live, and idioms."""

import numpy
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import pkg.onnx
from pkg.onnx._model import Model
from tests.onnx.graphs import assert_close, load, parse, random, run

X = numpy.float32([1, -2])


def test_shape_arithmetic_and_constant_branches_fold():
    model = parse(
        """(float[N, 4] x) => (float[] y) {
            size = Size(x)
            is_large = Greater(size, four)
            y = If(is_large) <
                then_branch = a () => (float[] flat) {
                    shape = Unsqueeze(size, zero)
                    flat = Reshape(x, shape)
                },
                else_branch = b () => (float[] negated) { negated = Neg(x) }>
        }""",
        four=4,
        zero=[0],
    )
    for rows in (1, 2):
        x = random(rows, 4)
        (y,) = load(model, shapes={"x": x.shape})(x)
        assert_close(y, x.ravel() if rows == 2 else -x, 0)


def branching(then_body, else_body):
    return parse(
        f"""(float[2] x, int64 n) => (float[] y) {{
            is_low = Less(n, two)
            y = If(is_low) <
                then_branch = a () => (float[] low) {{ low = {then_body} }},
                else_branch = b () => (float[] high) {{ high = {else_body} }}>
        }}""",
        two=2,
    )


def test_an_if_on_data_selects():
    program = load(branching("Sqrt(x)", "Neg(x)"))
    assert_close(program(X, 5)[0], -X)  # with no NaN from the other branch
    assert_close(program(X * X, 0)[0], abs(X))


def test_the_branch_not_taken_cannot_fail_on_an_index():
    program = load(branching("Gather(x, n)", "ReduceSum <keepdims = 0> (x)"))
    assert [program(X, n)[0] for n in (1, 9)] == [-2, -1]
    with pytest.raises(IndexError):
        program(X, -9)


def test_branches_of_different_shapes_need_the_input_fixed():
    model = branching("Concat <axis = 0> (x, x)", "Neg(x)")
    with pytest.raises(ValueError, match=r"\['n'\] decide the branch of node .*\(4,\).*fixed"):
        load(model)
    assert load(model, fixed={"n": 0})(X)[0].shape == (4,)
    assert load(model, fixed={"n": 3})(X)[0].shape == (2,)


def test_an_integer_input_steers_unless_both_branches_are_asked_for():
    model = Model(branching("Abs(x)", "Neg(x)").SerializeToString())
    feed = {"x": X, "n": numpy.array(3)}
    assert model.record(feed)[1:] == (("x",), ("n",))
    assert model.record(feed, select=True)[1:] == (("x", "n"), ())


def test_an_input_that_decides_a_shape():
    model = parse("(float[6] x, int64[N] shape) => (float[] y) { y = Reshape(x, shape) }")
    with pytest.raises(ValueError, match=r"\['shape'\] decide a shape .*Reshape.*fixed"):
        load(model, shapes={"shape": [2]})
    assert load(model, fixed={"shape": [3, 2]})(random(6))[0].shape == (3, 2)


def test_data_may_not_decide_a_shape():
    model = parse(
        """(int64[100] mask) => (int64[] y) {
            count = ReduceSum <keepdims = 0> (mask)
            y = Range(count, count, count)
        }"""
    )
    with pytest.raises(ValueError, match=r"\['mask'\] decide a shape"):
        run(model, {"mask": numpy.ones(100, "int64")})


def test_local_functions_with_attributes():
    model = parse(
        """(float[2] x) => (float[] y) {
            once = local.Leak <slope = 0.5> (x)
            y = local.Leak(once)
        }
        <domain: "local", opset_import: ["": 18]>
        Leak <slope: float = 0.25> (once) => (x) { x = LeakyRelu <alpha: float = @slope> (once) }
        """
    )
    assert load(model)(X)[0].tolist() == [1, -0.25]


def test_nodes_in_any_order_and_outputs_of_any_kind():
    text = "(float[2] x) => (float[] y, float[] x, float[] w) { y = Neg(t) t = Mul(x, w) }"
    assert numpy.array_equal(load(parse(text, w=X))(X), [-X * X, X, X])


def test_an_initializer_that_is_also_an_input():
    model = parse("(float[2] w, float[2] x) => (float[] y) { y = Add(x, w) }", w=X)
    assert_close(load(model)(X)[0], 2 * X)
    assert_close(load(model, fixed={"w": [1, 1]})(X)[0], X + 1)
    assert_close(load(model, shapes={"w": [2]})(3 * X, X)[0], 4 * X)


@pytest.mark.parametrize(
    "name", ["input:0", "onnx::Flatten_0", "a\"b'\\", "two\nlines", "声 %s {0}"]
)
def test_names_stay_text(name):
    model = parse("(float[N] x) => (float[] y) { y = Neg(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    model.graph.output[0].name = model.graph.node[0].output[0] = name * 2
    program = pkg.Program.from_bytes(load(model, shapes={name: [2]}).to_bytes())
    assert (program.inputs[0].name, program.outputs[0].name) == (name, name * 2)
    assert_close(program(**{name: X})[0], -X)
    with pytest.raises(ValueError) as raised:
        load(model)
    assert repr(name) in str(raised.value)


def test_external_data_from_another_folder_and_through_links(tmp_path, monkeypatch):
    for folder in ("blobs", "snapshot", "elsewhere"):
        (tmp_path / folder).mkdir()
    text = "(float[2] x) => (float[] y) { t = Mul(x, a) y = Add(t, b) }"
    options = {"save_as_external_data": True, "location": "data", "size_threshold": 0}
    onnx.save(parse(text, a=X, b=3 * X), tmp_path / "blobs/model.onnx", **options)
    for name in ("model.onnx", "data"):
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    monkeypatch.chdir(tmp_path / "elsewhere")
    for path in ("../blobs/model.onnx", tmp_path / "snapshot/model.onnx"):
        assert_close(pkg.onnx.load(path)(X)[0], X * X + 3 * X)


def steps_if_right(model, *inputs):
    """The program as it prints, once it has matched the reference."""
    program = load(model)
    feed = {spec.name: x for spec, x in zip(program.inputs, inputs, strict=True)}
    with numpy.errstate(all="ignore"):
        wanted = ReferenceEvaluator(model).run(None, feed)
    for got, right in zip(program(*inputs), wanted, strict=True):
        assert_close(got, right)
    return str(program)


@pytest.mark.parametrize(
    ("axes", "other_axes", "scale_shape", "is_fused"),
    [
        ([-1], [-1], (4,), True),
        ([1, 2], [1, 2], (3, 1), True),
        ([-1], [-1], (2, 1, 4), True),
        ([1], [1], (4,), False),
        ([2], [1, 2], (4,), False),
    ],
)
def test_spelled_out_layer_norm(axes, other_axes, scale_shape, is_fused):
    model = parse(
        """(float[2, 3, 4] x) => (float[] y, float[] centred) {
            mean = ReduceMean(x, axes)
            centred = Sub(x, mean)
            squares = Pow(centred, two)
            variance = ReduceMean(squares, other_axes)
            shifted = Add(variance, eps)
            deviation = Sqrt(shifted)
            normalised = Div(centred, deviation)
            scaled = Mul(scale, normalised)
            y = Add(scaled, bias)
        }""",
        axes=axes,
        other_axes=other_axes,
        two=numpy.float32(2),
        eps=numpy.float32(0.1),
        scale=random(*scale_shape),
        bias=random(4, seed=1),
    )
    assert ("layer_norm" in steps_if_right(model, random(2, 3, 4))) == is_fused


ERF = "a = Div(x, k) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)"
TANH = """a = Pow(x, three) b = Mul(a, k) c = Add(x, b) d = Mul(c, root) e = Tanh(d)
    f = Add(one, e) g = Mul(half, x) y = Mul(g, f)"""
CLIP = "a = Add(x, three) b = Clip(a, k, six) c = Mul(x, b) y = Div(c, six)"


@pytest.mark.parametrize(
    ("nodes", "k", "fused"),
    [
        (ERF, 2**0.5, "leaky_relu"),
        (ERF, 1.414, None),
        (TANH, 0.044715, "gelu_tanh"),
        (TANH, 0.04, None),
        (CLIP, 0, "hard_swish"),
        (CLIP, 1, None),
        (CLIP.replace("k, six", "k"), 0, None),
        (CLIP.replace("k, six", ", six"), 0, None),
        ("a = HardSigmoid <alpha = 0.1666667> (x) y = Mul(a, x)", 0, "hard_swish"),
        ("a = HardSigmoid(x) y = Mul(a, x)", 0, None),
        ("a = Sigmoid(x) y = Mul(x, a)", 0, "silu"),
    ],
)
def test_spelled_out_activations(nodes, k, fused):
    numbers = {"k": k, "half": 0.5, "one": 1, "three": 3, "six": 6, "root": (2 / numpy.pi) ** 0.5}
    constants = {name: numpy.float32(value) for name, value in numbers.items()}
    model = parse(f"(float[50] x) => (float[] y) {{ {nodes} }}", **constants)
    steps = steps_if_right(model, 3 * random(50))
    assert fused in steps if fused else "multiply" in steps


@pytest.mark.parametrize("sum_axis", [0, 1])
@pytest.mark.parametrize("ending", ["y = Div(e, total)", "log = Log(total) y = Sub(shifted, log)"])
def test_spelled_out_softmax(sum_axis, ending):
    text = f"""(float[3, 3] x) => (float[] y) {{
        top = ReduceMax(x, a) shifted = Sub(x, top) e = Exp(shifted)
        total = ReduceSum(e, b) {ending}
    }}"""
    steps = steps_if_right(parse(text, a=[0], b=[sum_axis]), random(3, 3))
    assert ("softmax" in steps) == (sum_axis == 0)


@pytest.mark.parametrize(
    "hot",
    [
        "hot = OneHot(x, depth, values)",
        "u = Unsqueeze(x, last) e = Equal(u, classes) hot = Cast <to = 1> (e)",
    ],
)
@pytest.mark.parametrize("corner", [1, numpy.inf])
def test_a_product_with_one_hot_rows_is_a_take_where_that_is_exact(hot, corner):
    table = random(4, 3)
    table[0, 0] = corner
    model = parse(
        f"(int64[5] x) => (float[] y) {{ {hot} y = MatMul(hot, table) }}",
        depth=4,
        values=numpy.float32([0, 1]),
        last=[-1],
        classes=numpy.arange(4),
        table=table,
    )
    assert ("take" in steps_if_right(model, numpy.array([0, 3, -1, 4, -5]))) == (corner == 1)


def test_a_cache_that_is_updated_in_parts_needs_no_indices():
    def box(rows):
        return numpy.stack(numpy.meshgrid(range(2), rows, indexing="ij"), axis=-1)

    model = parse(
        """(float[2, 6, 3] cache, float[2, 2, 3] x) => (float[] last) {
            first = ScatterND(cache, early, x)
            read = Gather <axis = 1> (first, across)
            kept = Gather <axis = 1> (first, within)
            sum = Add(read, kept)
            last = ScatterND(first, late, sum)
        }""",
        early=box([0, 1]),
        across=[1, 2],
        within=[4, 5],
        late=box([3, 4]),
    )
    steps = steps_if_right(model, random(2, 6, 3), random(2, 2, 3))
    assert "take" not in steps and "scatter" not in steps
