"""What both of PyTorch's exporters write for small networks."""

import warnings

import pytest
import torch
from torch import nn
from torch.nn import functional

import pkg.onnx
from tests.onnx.graphs import assert_close, random


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"),
            nn.BatchNorm2d(8),
            nn.Hardswish(),
            nn.MaxPool2d(3, 2, ceil_mode=True),
            nn.Conv2d(8, 8, 4, padding="same", groups=8),
            nn.GroupNorm(2, 8),
            nn.PReLU(8),
            nn.AvgPool2d(3, 1, 1),
        )
        self.up = nn.Sequential(
            nn.ConvTranspose2d(8, 8, 3, 2, 1, output_padding=1),
            nn.InstanceNorm2d(8, affine=True),
            nn.SiLU(),
            nn.PixelShuffle(2),
            nn.Upsample(scale_factor=2),
        )
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5))

    def forward(self, x):
        x = self.down(x)
        image = functional.interpolate(self.up(x), size=(11, 50), mode="bilinear")
        return image, self.head(x).log_softmax(-1)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True)
        self.gru, self.cell = nn.GRU(6, 5), nn.LSTMCell(5, 2)
        self.rnn = nn.RNN(5, 3, nonlinearity="relu")

    def forward(self, x, h):
        x, (_, c) = self.lstm(x)
        x, h = self.gru(x.transpose(0, 1), h)
        return self.rnn(x)[0], self.cell(x[-1])[0], h, c


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)
        self.head = nn.Linear(8, 20)

    def forward(self, tokens):
        x = self.layer(self.embedding(tokens), src_key_padding_mask=tokens == 0)
        heads = x.unflatten(-1, (2, 4)).transpose(1, 2)
        heads = functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        x = functional.normalize(heads.transpose(1, 2).flatten(2), dim=-1)
        return self.head(x[:, -1]).softmax(-1).topk(3)


NETWORKS = {
    Convolutional: [random(2, 3, 12, 15)],
    Recurrent: [random(2, 5, 4), random(1, 2, 5)],
    Attention: [torch.tensor([[3, 19, 4, 1, 7], [2, 2, 9, 0, 0]]).numpy()],
}


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(
    "options",
    [{"dynamo": False, "opset_version": 14}, {"dynamo": False}, {"dynamo": True}],
    ids=["torchscript-14", "torchscript", "dynamo"],
)
def test_exported_networks(network, options, tmp_path):
    torch.manual_seed(0)
    module, inputs, path = network(), NETWORKS[network], tmp_path / "model.onnx"
    tensors = tuple(map(torch.from_numpy, inputs))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module(*tensors)  # in training mode, which gives batch norm some statistics
        wanted = module.eval()(*tensors)
        torch.onnx.export(module, tensors, path, **options)
    for got, right in zip(pkg.onnx.load(path)(*inputs), wanted, strict=True):
        assert_close(got, right.detach().numpy(), 1e-4)
