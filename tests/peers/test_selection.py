"""embedding, pick, topk, sequence_mask and batch_flatten against PyTorch and MXNet."""

import itertools

import numpy
import pytest

from pkg import npx
from tests.helpers import random_array
from tests.peers.mxnet_calls import run_in_mxnet

DATA = random_array((4, 3, 5), "float64")
RNG = numpy.random.default_rng(0)


def test_they_agree_with_mxnet(tmp_path):
    index, lengths = RNG.integers(-7, 9, (4, 5)).astype(float), numpy.array([3.0, 0, 1, 2])
    picks = itertools.product(("clip", "wrap"), (False, True))
    kinds = itertools.product(("indices", "value", "mask"), (0, -1, None), (0, 2), (False, True))
    calls = [
        ("batch_flatten", "Flatten", [DATA], {}),
        *(("pick", "pick", [DATA, index], {"axis": 1, "mode": m, "keepdims": k}) for m, k in picks),
        *(
            ("topk", "topk", [DATA], {"axis": axis, "k": k, "ret_typ": kind, "is_ascend": ascends})
            for kind, axis, k, ascends in kinds
        ),
        *(
            (
                "sequence_mask",
                "SequenceMask",
                [DATA, lengths[: 3 + axis]],
                {"use_sequence_length": True, "value": -2, "axis": axis},
            )
            for axis in (0, 1)
        ),
    ]
    ours, requests = [], []
    for name, theirs, inputs, keywords in calls:
        y, back = npx.vjp(getattr(npx, name), *inputs, **keywords)
        has_gradient = keywords.get("ret_typ", "value") == "value"
        head = random_array(y.shape, "float64", 1) if has_gradient else None
        ours.append((y, back(head)["data"]))
        requests.append((theirs, inputs, keywords, head))
    words, sizes = numpy.array([[0.0, 2], [2, 1]]), {"input_dim": 3, "output_dim": 5}
    requests.append(("Embedding", [words, DATA[0]], sizes | {"dtype": "float64"}, None))
    ours.append((npx.embedding(words, DATA[0], **sizes), numpy.zeros_like(words)))
    for request, *pairs in zip(requests, ours, run_in_mxnet(requests, tmp_path), strict=True):
        for mine, theirs in zip(*pairs, strict=True):
            assert mine.tolist() == theirs.tolist(), request[::2]


def test_they_agree_with_pytorch():
    torch = pytest.importorskip("torch")
    words, index = RNG.integers(0, 4, (2, 9)), RNG.integers(0, 3, (4, 1, 5))
    scores, past = random_array((7, 1000), "float64"), torch.arange(4)[:, None] >= torch.arange(3)
    calls = [
        (npx.embedding, {"data": words}, "weight", DATA[:, 0], lambda x: x[torch.tensor(words)]),
        (npx.batch_flatten, {}, "data", DATA, lambda x: x.flatten(1)),
        (npx.topk, {"k": 50, "ret_typ": "value"}, "data", scores, lambda x: x.topk(50)[0]),
        (
            npx.topk,
            {"k": 3, "axis": 0, "ret_typ": "value", "is_ascend": True},
            "data",
            scores,
            lambda x: x.topk(3, 0, largest=False)[0],
        ),
        (
            npx.pick,
            {"index": index, "axis": 1, "keepdims": True},
            "data",
            DATA,
            lambda x: x.gather(1, torch.tensor(index)),
        ),
        (
            npx.sequence_mask,
            {"sequence_length": [0, 1, 2], "value": 3},
            "data",
            DATA,
            lambda x: x.masked_fill(past[..., None], 3),
        ),
    ]
    for function, keywords, name, array, theirs in calls:
        y, back = npx.vjp(function, **keywords, **{name: array})
        head, tensor = random_array(y.shape, "float64", 1), torch.tensor(array, requires_grad=True)
        (result := theirs(tensor)).backward(torch.tensor(head))
        assert y.tolist() == result.tolist()
        numpy.testing.assert_allclose(back(head)[name], tensor.grad.numpy(), atol=1e-13)
