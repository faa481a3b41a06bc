"""Small ONNX models for tests, and ways to run them."""

import numpy
import onnx
from onnx import helper, numpy_helper

import pkg.onnx
from pkg.onnx._model import Model


def parse(text, opset=18, **initializers):
    """From ONNX's text form, without the graph's name."""
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> graph {text}'
    )
    for name, value in initializers.items():
        model.graph.initializer.append(numpy_helper.from_array(numpy.asarray(value), name))
    return model


def as_array(value):
    """Python's floats are float32."""
    is_plain = not isinstance(value, numpy.ndarray | numpy.generic)
    array = numpy.asarray(value)
    return array.astype("float32") if is_plain and array.dtype == float else array


def one_node(op_type, inputs, *, fed, opset=18, outputs=1, **attributes):
    """A model, and its feed: the first `fed` inputs. The others are initializers."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    arrays = {name: as_array(value) for name, value in zip(names, inputs, strict=True) if name}
    feed = {name: arrays[name] for name in names[:fed] if name}
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, **attributes)],
        "graph",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(x, name) for name, x in arrays.items() if name not in feed],
    )
    imports = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, ir_version=10, opset_imports=imports), feed


def run(model, feed):
    """As a session's first run does."""
    recording = Model(model.SerializeToString()).record(feed)
    return pkg.Program.from_bytes(recording.file)(*(feed[name] for name in recording.inputs))


def every_way(op_type, inputs, **options):
    """The node's results with no input, the first, and all of them known only at run time."""
    for fed in sorted({0, 1, len(inputs)}):
        yield run(*one_node(op_type, inputs, fed=fed, **options))


def load(model, **options):
    return pkg.onnx.load(model.SerializeToString(), **options)


def random(*shape, seed=0):
    return numpy.random.default_rng([seed, *shape]).normal(size=shape).astype("float32")


def assert_close(got, wanted, tolerance=1e-5, note=""):
    """Within `tolerance` of the largest wanted value."""
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), note
    if wanted.dtype.kind in "biu":
        numpy.testing.assert_array_equal(got, wanted, err_msg=note)
    else:
        got, wanted = got.astype(float), wanted.astype(float)
        scale = numpy.abs(wanted[numpy.isfinite(wanted)]).max(initial=0)
        numpy.testing.assert_allclose(got, wanted, 0, tolerance * scale, err_msg=note)
