"""The kinds of softmax and the normalisations, against PyTorch and MXNet."""

import json
import subprocess

import numpy
import pytest
from numpy.testing import assert_allclose

from bench.peers.environments import python_for
from pkg import npx
from tests.ops.case import values
from tests.ops.harness import as_list

SHAPE = (4, 5, 19)
X, HEAD = values(SHAPE, "float64"), values(SHAPE, "float64", 1)
MASK = (values((4, 1, 19), "int8") > 0) | (numpy.arange(19) == 3)


def vectors(axis, count):
    return [values(SHAPE[axis], "float64", 2 + i) + 2.5 for i in range(count)]


def ours(name, arrays, options):
    """The results, the gradients, and the arrays as the call leaves them."""
    arrays = [array.copy() for array in arrays]
    results, back = npx.vjp(getattr(npx, name), *arrays, **options)
    heads = (HEAD, None, None) if isinstance(results, tuple) else HEAD
    return as_list(results), [*back(heads).values()], arrays


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_they_agree_with_pytorch(axis):
    torch = pytest.importorskip("torch")
    functional, mask = torch.nn.functional, torch.tensor(MASK)

    def layer_norm(x, gamma, beta):
        moved = functional.layer_norm(x.movedim(axis, -1), gamma.shape, gamma, beta)
        return moved.movedim(-1, axis)

    def batch_norm(x, gamma, beta, *running, training=True):
        moved = functional.batch_norm(x.movedim(axis, 1), *running, gamma, beta, training, eps=1e-3)
        return moved.movedim(1, axis)

    def masked_softmax(x, _):
        return x.masked_fill(~mask, -torch.inf).softmax(-1)

    for name, arrays, options, theirs in [
        ("softmax", [X], {"temperature": 2}, lambda x: (x / 2).softmax(axis)),
        ("log_softmax", [X], {}, lambda x: x.log_softmax(axis)),
        ("masked_softmax", [X, MASK], {"axis": -1}, masked_softmax),
        ("layer_norm", [X, *vectors(axis, 2)], {}, layer_norm),
        ("batch_norm", [X, *vectors(axis, 4)], {}, batch_norm),
        (
            "batch_norm",
            [X, *vectors(axis, 4)],
            {"use_global_stats": True},
            lambda *tensors: batch_norm(*tensors, training=False),
        ),
    ]:
        [result], gradients, after = ours(name, arrays, {"axis": axis} | options)
        tensors = [*map(torch.tensor, arrays)]
        leaves = [tensor.requires_grad_() for tensor in tensors[: len(gradients)]]
        y = theirs(*tensors)
        expected = [y, *torch.autograd.grad(y, leaves, torch.tensor(HEAD))]
        # PyTorch's running variance is the unbiased one.
        for a, b in zip([result, *gradients, *after[3:4]], [*expected, *tensors[3:4]], strict=True):
            assert_allclose(a, b.detach(), atol=1e-12, err_msg=name)


_IN_MXNET = """
import json, sys
from mxnet import autograd, np, npx

npx.set_np()
calls, head = json.load(sys.stdin)
answers = []
for name, inputs, options, count in calls:
    arrays = [np.array(values, dtype=dtype) for values, dtype in inputs]
    for array in arrays[:count]:
        array.attach_grad()
    with autograd.record():
        results = getattr(npx, name)(*arrays, **options)
    results = list(results) if isinstance(results, (list, tuple)) else [results]
    results[0].backward(np.array(head[0], dtype="float64"))
    found = results, [array.grad for array in arrays[:count]], arrays
    answers.append([[array.asnumpy().tolist() for array in part] for part in found])
with open(sys.argv[1], "w") as file:
    json.dump(answers, file)
"""


def test_they_agree_with_mxnet(tmp_path):
    if not (python := python_for("mxnet")):
        pytest.skip("MXNet cannot be installed here")
    lengths = values(SHAPE[:2], "int32") * 5 + 1
    extras = {"output_mean_var": True}
    calls = [
        ("softmax", [X, lengths], {"use_length": True, "temperature": 0.5}, 1),
        ("log_softmax", [X], {"axis": 1, "temperature": 2.0}, 1),
        ("masked_softmax", [X, MASK], {"temperature": 2.0}, 1),
        ("masked_softmax", [X, MASK], {"axis": 1}, 1),  # which masks whole lines
        ("masked_log_softmax", [X, MASK], {}, 1),
        ("layer_norm", [X, *vectors(-1, 2)], extras, 3),
        ("layer_norm", [X, *vectors(1, 2)], {"axis": 1, "eps": 0.25}, 3),
        ("batch_norm", [X, *vectors(1, 4)], {"fix_gamma": False, **extras}, 3),
        ("batch_norm", [X, *vectors(2, 4)], {"fix_gamma": False, "axis": -1, "momentum": 0.5}, 3),
        ("batch_norm", [X, *vectors(1, 4)], {"fix_gamma": False, "use_global_stats": True}, 3),
        ("batch_norm", [X, numpy.ones(5), *vectors(1, 3)], {"fix_gamma": True}, 3),
    ]
    request = json.dumps([calls, HEAD], default=lambda array: [array.tolist(), array.dtype.name])
    answer = tmp_path / "answer.json"
    subprocess.run([python, "-c", _IN_MXNET, answer], input=request, text=True, check=True)
    for call, theirs in zip(calls, json.loads(answer.read_text()), strict=True):
        for mine, expected in zip(ours(*call[:3]), theirs, strict=True):
            for a, b in zip(mine, expected, strict=True):
                assert_allclose(a, b, atol=1e-5, err_msg=str(call[::2]))
