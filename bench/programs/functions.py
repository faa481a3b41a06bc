"""The functions that `make bench-programs` times, written as a user would.

Each maker takes a `Library`, so that one text serves NumPy, JAX and PyTorch. It returns the
function and its float32 arguments. The weights are the same for every library.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

Made = tuple[Callable[..., Any], list[Any]]


class Library(NamedTuple):
    np: Any
    constant: Callable[[Any], Any]  # from a NumPy array
    # These four have no common spelling.
    reflect: Callable[[Any, int], Any]  # pads the end of the last axis
    convolution: Callable[[Any, Any, Any, int, int], Any]  # data, weight, bias, stride and pad
    lstm: Callable[[list[Any]], Callable[..., Any]]  # from the weights to a step on x, h and c
    amax: Callable[[Any], Any] = lambda x: x.max(axis=-1, keepdims=True)


def _drawing() -> Callable[..., Any]:
    generator = numpy.random.default_rng(0)
    return lambda *shape, scale=1.0: generator.standard_normal(shape, "float32") * scale


def physics_step(library: Library) -> Made:
    """Sixteen bodies under gravity, with drag and walls."""
    np, draw = library.np, _drawing()
    mass = library.constant(abs(draw(16)) + 1)

    def step(position: Any, velocity: Any) -> Any:
        offset = position[None, :, :] - position[:, None, :]
        squared = (offset**2).sum(axis=-1) + 0.01
        pull = mass / (squared * np.sqrt(squared))
        acceleration = (pull[:, :, None] * offset).sum(axis=1)
        speed = np.sqrt((velocity**2).sum(axis=-1, keepdims=True))
        velocity = velocity + 0.01 * (acceleration - 0.1 * speed * velocity)
        position = position + 0.01 * velocity
        velocity = np.where(np.abs(position) > 2, -0.9 * velocity, velocity)
        energy = 0.5 * (mass[:, None] * velocity**2).sum()
        return np.clip(position, -2, 2), velocity, energy

    return step, [draw(16, 3), draw(16, 3)]


def attention_block(library: Library) -> Made:
    """A transformer layer on eight tokens of 32 features, with four heads."""
    np, draw = library.np, _drawing()
    query, key, value, output = (library.constant(draw(32, 32, scale=0.2)) for _ in range(4))
    up, down = library.constant(draw(32, 64, scale=0.2)), library.constant(draw(64, 32, scale=0.2))
    gain, shift, bias = (library.constant(draw(size)) for size in (32, 32, 64))

    def normalise(x: Any) -> Any:
        centred = x - x.mean(axis=-1, keepdims=True)
        return centred / np.sqrt((centred**2).mean(axis=-1, keepdims=True) + 1e-5) * gain + shift

    def block(x: Any) -> Any:
        y = normalise(x)
        q, k, v = ((y @ weight).reshape(8, 4, 8).swapaxes(0, 1) for weight in (query, key, value))
        scores = q @ k.swapaxes(1, 2) / math.sqrt(8)
        weights = np.exp(scores - library.amax(scores))
        weights = weights / weights.sum(axis=-1, keepdims=True)
        x = x + (weights @ v).swapaxes(0, 1).reshape(8, 32) @ output
        return x + np.clip(normalise(x) @ up + bias, 0, None) @ down

    return block, [draw(8, 32)]


def audio_features(library: Library) -> Made:
    """Cepstra, their changes, and four statistics of a frame of 128 samples."""
    np, draw = library.np, _drawing()
    angles = numpy.outer(numpy.arange(128), numpy.arange(65)) * (2 * math.pi / 128)
    bands = 1 - abs(numpy.arange(65)[:, None] - numpy.linspace(3, 61, 20)) / 3
    dct = numpy.cos(numpy.outer(numpy.arange(20) + 0.5, numpy.arange(13)) * (math.pi / 20))
    tables = numpy.hanning(128), numpy.cos(angles), numpy.sin(angles), bands.clip(0), dct
    window, cosines, sines, mel, dct, hertz = (
        library.constant(table.astype("float32")) for table in (*tables, numpy.arange(65) / 64)
    )

    def features(samples: Any, previous: Any) -> Any:
        frame = samples[1:] - 0.97 * samples[:-1]
        frame = (frame - frame.mean()) * window
        power = (frame @ cosines) ** 2 + (frame @ sines) ** 2 + 1e-6
        cepstra = np.log(power @ mel) @ dct
        centroid = (power * hertz).sum() / power.sum()
        flatness = np.exp(np.log(power).mean()) / power.mean()
        loudness = 10 * np.log((samples**2).mean() + 1e-9)
        crossings = np.abs(np.sign(samples[1:]) - np.sign(samples[:-1])).mean() / 2
        statistics = np.stack([centroid, flatness, loudness, crossings])
        return np.concatenate([cepstra, cepstra - previous, statistics]), cepstra

    return features, [draw(129), draw(13)]


def long_chain(library: Library) -> Made:
    """Ten elementwise steps on 2**24 elements."""
    np, draw = library.np, _drawing()

    def chain(x: Any, y: Any) -> Any:
        return np.sqrt(np.abs((x * 2 + y) * (x - 0.5)) + 1) * 0.25 - y * 3

    return chain, [numpy.tile(draw(2**16), 2**8) for _ in range(2)]


def voice_detector(library: Library) -> Made:
    """The layers and sizes of Silero VAD at 16 kHz."""
    np, draw = library.np, _drawing()

    def layer(filters: int, channels: int, width: int) -> list[Any]:
        scale = (channels * width) ** -0.5
        return [
            *map(library.constant, (draw(filters, channels, width, scale=scale), draw(filters)))
        ]

    (basis, _), (last, offset) = layer(258, 1, 256), layer(1, 128, 1)
    sizes = (128, 129, 1), (64, 128, 2), (64, 64, 2), (128, 64, 1)
    encoder = [(*layer(filters, channels, 3), stride) for filters, channels, stride in sizes]
    lstm = library.lstm([draw(*shape, scale=0.1) for shape in [(512, 128)] * 2 + [(512,)] * 2])

    def detect(samples: Any, state: Any) -> Any:
        spectrum = library.convolution(library.reflect(samples[:, None], 64), basis, None, 128, 0)
        x = np.sqrt(spectrum[:, :129] ** 2 + spectrum[:, 129:] ** 2)
        for weight, bias, stride in encoder:
            x = np.clip(library.convolution(x, weight, bias, stride, 1), 0, None)
        h, c = lstm(x.reshape(1, 1, 128), state[:1], state[1:])
        logit = library.convolution(np.clip(h, 0, None).reshape(1, 128, 1), last, offset, 1, 0)
        return 1 / (1 + np.exp(-logit[:, 0])), np.concatenate([h, c])

    return detect, [draw(1, 576), draw(2, 1, 128)]


FUNCTIONS: dict[str, Callable[[Library], Made]] = {
    "physics step": physics_step,
    "attention block": attention_block,
    "audio features": audio_features,
    "ten steps on 2^24 elements": long_chain,
    "voice detector": voice_detector,
}
