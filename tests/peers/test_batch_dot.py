"""Against PyTorch, and against MXNet where the leading axes are equal."""

import itertools

import pytest

from pkg import npx
from tests.helpers import random_array
from tests.ops.case import Draw
from tests.ops.dense.cases import draw_batch_dot
from tests.ops.harness import assert_close
from tests.peers.mxnet_calls import run_in_mxnet


def test_batch_dot_agrees_with_pytorch():
    torch = pytest.importorskip("torch")
    for seed in range(100):
        keywords = draw_batch_dot(Draw(seed, room=2000), "float64")
        a, b = (torch.tensor(keywords[name], requires_grad=True) for name in "ab")
        y = (a.mT if keywords["transpose_a"] else a) @ (b.mT if keywords["transpose_b"] else b)
        head = random_array(y.shape, "float64")
        expected = [y.detach(), *torch.autograd.grad(y, (a, b), torch.tensor(head))]
        result, back = npx.vjp(npx.batch_dot, **keywords)
        assert_close([result, *back(head).values()], [tensor.numpy() for tensor in expected])


def test_batch_dot_agrees_with_mxnet(tmp_path):
    calls = []
    for batch, flip_a, flip_b in itertools.product([(2,), (2, 3)], *[(False, True)] * 2):
        a = random_array((*batch, 5, 4) if flip_a else (*batch, 4, 5))
        b = random_array((*batch, 6, 5) if flip_b else (*batch, 5, 6), seed=1)
        flags = {"transpose_a": flip_a, "transpose_b": flip_b}
        calls.append(("batch_dot", [a, b], flags, random_array((*batch, 4, 6), seed=2)))
    for (_, inputs, flags, head), theirs in zip(calls, run_in_mxnet(calls, tmp_path), strict=True):
        result, back = npx.vjp(npx.batch_dot, *inputs, **flags)
        assert_close([result, back(head)["a"]], theirs)
