"""The activations and their gradients, against PyTorch and MXNet."""

import numpy
import pytest
from numpy.testing import assert_allclose

from pkg import npx
from tests.helpers import random_array
from tests.ops.activation.cases import ACTIVATIONS, LEAKY
from tests.peers.mxnet_calls import run_in_mxnet

X = numpy.append(random_array(59, "float64") * 3, 0).reshape(4, 3, 5)
HEAD, GAMMA = random_array(X.shape, "float64", 1), random_array(3, "float64", 2)
CALLS = {
    **{name: (npx.activation, [X], {"act_type": name}) for name in ACTIVATIONS},
    **{name: (npx.leaky_relu, [X], {"act_type": name, "slope": 0.375}) for name in LEAKY},
    "prelu": (npx.leaky_relu, [X, GAMMA], {"act_type": "prelu"}),
}


def ours(name, dtype="float64"):
    """The result, and then the gradients."""
    op, arrays, options = CALLS[name]
    result, back = npx.vjp(op, *(array.astype(dtype) for array in arrays), **options)
    return [result, *back(HEAD).values()]


@pytest.mark.parametrize("name", CALLS)
def test_activations_agree_with_pytorch(name):
    torch = pytest.importorskip("torch")
    renamed = {"log_sigmoid": "logsigmoid", "softrelu": "softplus", "leaky": "leaky_relu"}
    tensors = [torch.tensor(array, requires_grad=True) for array in CALLS[name][1]]
    slope = [0.375] * (name in ("leaky", "elu"))
    y = getattr(torch.nn.functional, renamed.get(name, name))(*tensors, *slope)
    expected = [y.detach(), *torch.autograd.grad(y, tensors, torch.tensor(HEAD))]
    for dtype, tolerance in [("float64", 1e-14), ("float32", 2e-6)]:
        for actual, theirs in zip(ours(name, dtype), expected, strict=True):
            assert_allclose(actual, theirs.numpy(), rtol=tolerance, atol=tolerance)


def test_activations_agree_with_mxnet(tmp_path):
    calls = [
        ("Activation" if op is npx.activation else "LeakyReLU", arrays, options, HEAD)
        for op, arrays, options in CALLS.values()
    ]
    for name, expected in zip(CALLS, run_in_mxnet(calls, tmp_path), strict=True):
        # MXNet has some of its constants in float32, and its gradient of selu is wrong below 0.
        count = 1 if name == "selu" else 2
        assert_allclose(ours(name)[:count], expected[:count], rtol=1e-6, atol=1e-6, err_msg=name)
