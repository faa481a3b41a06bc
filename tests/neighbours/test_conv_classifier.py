"""examples/conv_classifier.py learns, and as PyTorch does from the same weights."""

import numpy
import torch
from torch import nn

from examples import conv_classifier as example


def twin_of(layers):
    def block(channels, filters):
        convolution = nn.Conv2d(channels, filters, 3, padding=1, bias=False)
        return convolution, nn.BatchNorm2d(filters, eps=1e-3), nn.ReLU()

    last = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, example.CLASSES)
    model = nn.Sequential(*block(1, 8), nn.MaxPool2d(2), *block(8, 16), *last)
    arrays = [array for _, parameters, _ in layers for array in parameters.values()]
    for parameter, array in zip(model.parameters(), arrays, strict=True):
        parameter.data = torch.tensor(array)
    return model


def test_the_loss_follows_pytorchs(one_torch_thread):
    rng = numpy.random.default_rng(0)
    layers = example.make_layers(rng)
    model = twin_of(layers)
    optimiser, losses = torch.optim.SGD(model.parameters(), example.RATE), []
    for _ in range(example.UPDATES):
        images, labels = example.draw_batch(rng, example.BATCH)
        optimiser.zero_grad()
        theirs = nn.functional.cross_entropy(model(torch.tensor(images)), torch.tensor(labels))
        theirs.backward()
        optimiser.step()
        losses.append((example.update(layers, images, labels), theirs.item()))
    ours, theirs = numpy.transpose(losses)
    # Rounding grows from update to update, each time that it tips a relu or a maximum.
    numpy.testing.assert_allclose(ours[:10], theirs[:10], atol=1e-3)
    numpy.testing.assert_allclose(ours, theirs, atol=0.02)
    assert ours[-1] < ours[0] / 10

    images, labels = example.draw_batch(rng, 200)
    chances = numpy.exp(example.predict(layers, images))
    assert (chances.argmax(1) == labels).mean() > 0.95
    expected = model.eval()(torch.tensor(images)).softmax(1).detach()
    numpy.testing.assert_allclose(chances, expected, atol=0.05)
