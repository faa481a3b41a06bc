"""ONNX's own tests of single operators, from the installed package."""

import re
import warnings

import numpy
import onnx
from onnx.backend.test.case.node import collect_testcases

import pkg
from pkg.onnx._model import Model

# Refusals that put a test outside our operators and dtypes.
FOREIGN = re.compile("the operator is not supported|the domain|the dtype|not a tensor")


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else numpy.asarray(value)


def is_right(got, wanted, case):
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return False
    if got.dtype.kind in "biu":
        return numpy.array_equal(got, wanted)
    # A half float may be two steps off: the tests' answers are rounded at other places than ours.
    relative = max(case.rtol, {"float16": 2**-9, "bfloat16": 2**-6}.get(got.dtype.name, 0))
    return numpy.allclose(got.astype(float), wanted.astype(float), relative, case.atol, True)


def results(model, feed, case):
    """With the inputs given at run time and, unless the test repeats another, as constants."""
    recording = model.record(feed)
    yield pkg.Program.from_bytes(recording.file)(*(feed[name] for name in recording.inputs))
    if "_expanded" not in case.name:
        yield pkg.Program.from_bytes(model.freeze(fixed=feed))()


def test_none_is_wrong_and_nearly_all_run():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tests' own answers overflow and divide by zero
        cases = collect_testcases(None)
    ran, refused, wrong = [], {}, []
    for case in cases:
        try:
            model = Model(case.model.SerializeToString())
            for inputs, outputs in case.data_sets:
                feed = {i.name: as_array(x) for i, x in zip(model.inputs, inputs, strict=True)}
                for got in results(model, feed, case):
                    pairs = zip(got, map(as_array, outputs), strict=True)
                    if not all(is_right(*pair, case) for pair in pairs):
                        wrong.append(case.name)
            ran.append(case.name)
        except ValueError as error:
            if not FOREIGN.search(str(error)):
                refused[case.name] = str(error)
    print(f"{len(ran)} of {len(ran) + len(refused)} ran, of {len(cases)} for all operators")
    assert not wrong
    assert all("not supported" in reason for reason in refused.values()), refused
    assert len(ran) > 1000 and len(ran) >= 0.95 * (len(ran) + len(refused)), refused
