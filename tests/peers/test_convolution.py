"""Drawn convolutions and deconvolutions against PyTorch and MXNet, with their gradients."""

import numpy
import pytest

from pkg import npx
from tests.ops.case import Draw, values
from tests.ops.convolution.cases import CASES
from tests.ops.harness import assert_close
from tests.peers.mxnet_calls import run_in_mxnet

FOR_EACH_CASE = pytest.mark.parametrize("case", CASES, ids=str)


def drawn_calls(case, count):
    """The peers take channels first and even padding. MXNet mishandles `target_shape`."""
    for seed in range(count):
        keywords = case.draw(Draw(f"peers {seed}", room=30), "float64")
        rank = keywords["data"].ndim - 2
        pad = keywords["pad"]
        keywords["pad"] = tuple(map(max, pad[:rank], pad[rank:]))
        if not keywords.keys() & {"layout", "target_shape"}:
            yield keywords


def with_gradients(case, keywords):
    y, back = npx.vjp(getattr(npx, case.op), **keywords)
    head = values(y.shape, "float64", 5)
    return y, head, back(head)


@FOR_EACH_CASE
def test_agrees_with_pytorch(case):
    torch = pytest.importorskip("torch")
    transposed = case.op == "deconvolution"
    for keywords in drawn_calls(case, 150):
        y, head, gradients = with_gradients(case, keywords)
        tensors = {name: torch.tensor(keywords[name], requires_grad=True) for name in gradients}
        function = getattr(torch, f"conv{'_transpose' * transposed}{y.ndim - 2}d")
        theirs = function(
            *tensors.values(),
            stride=keywords["stride"],
            padding=keywords["pad"],
            dilation=keywords["dilate"],
            groups=keywords["num_group"],
            **({"output_padding": keywords["adj"]} if transposed else {}),
        )
        expected = [theirs, *torch.autograd.grad(theirs, [*tensors.values()], torch.tensor(head))]
        assert_close([y, *gradients.values()], [tensor.detach().numpy() for tensor in expected])


@FOR_EACH_CASE
def test_agrees_with_mxnet(case, tmp_path):
    calls, ours = [], []
    for keywords in drawn_calls(case, 80):
        weight = keywords["weight"]
        if case.op == "deconvolution" and weight.ndim == 5:
            keywords["dilate"] = (1, 1, 1)  # MXNet has no other
            keywords["pad"] = (0, 0, 0)
        y, head, gradients = with_gradients(case, keywords)
        arrays = [keywords.pop(name) for name in gradients]
        sizes = {"kernel": weight.shape[2:], "num_filter": y.shape[1], "no_bias": len(arrays) < 3}
        calls.append((case.op.capitalize(), arrays, keywords | sizes, head))
        ours.append([y, gradients["data"]])
    for results, expected in zip(ours, run_in_mxnet(calls, tmp_path), strict=True):
        assert_close(results, map(numpy.asarray, expected))
