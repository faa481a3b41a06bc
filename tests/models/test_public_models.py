"""Models from their makers' wheels, against onnxruntime."""

import shutil
from pathlib import Path

import numpy
import pytest

import pkg.onnx
from bench.wheels import model_path
from tests.helpers import ROOT
from tests.models.peer import reference_session
from tests.onnx.graphs import assert_close, random
from tests.package.test_docs import examples

TOLERANCE = 1e-4


def voice(batch, samples, rate):
    """Buzzes with a wandering pitch and pauses, in noise, which a detector takes for speech."""
    time = numpy.arange(samples) / rate + numpy.arange(batch)[:, None]
    phase = 2 * numpy.pi * (130 * time + 4 * numpy.sin(5 * time))
    buzz = sum(numpy.sin(k * phase) / k * (1 + numpy.sin(k + 9 * time)) for k in range(1, 25))
    sound = 0.1 * buzz * (numpy.sin(3 * time) > 0) + 0.003 * random(batch, samples)
    return sound.astype("float32")


@pytest.mark.parametrize(
    ("name", "rate", "batch", "is_fixed"),
    [
        ("silero", 16000, 1, True),
        ("silero", 8000, 3, True),
        ("silero", 8000, 1, False),
        ("silero_16k_op15", 16000, 2, True),
    ],
)
def test_silero_over_300_frames(name, rate, batch, is_fixed):
    hop, width = rate * 32 // 1000, rate * 36 // 1000
    sound, theirs = voice(batch, 301 * hop, rate), reference_session(model_path(name))
    state = wanted_state = numpy.zeros((2, batch, 128), "float32")
    shapes, steering = {"input": (batch, width), "state": state.shape}, {"sr": numpy.array(rate)}
    program = pkg.onnx.load(model_path(name), shapes, steering if is_fixed else None)
    speech, wanted_speech = numpy.zeros((2, 300, batch, 1), "float32")
    for i in range(300):
        frame = sound[:, i * hop : i * hop + width].copy()
        speech[i], state = program(frame, state, **({} if is_fixed else steering))
        feed = {"input": frame, "state": wanted_state, **steering}
        wanted_speech[i], wanted_state = theirs.run(None, feed)
        assert_close(state, wanted_state, TOLERANCE)
    assert_close(speech, wanted_speech, TOLERANCE)
    assert numpy.ptp(wanted_speech) > 0.5


def test_silero_for_sequences_over_300_frames():
    path, sound = model_path("silero_16k_sequence"), voice(1, 300 * 576, 16000)
    program, theirs = pkg.onnx.load(path, {"input": (10, 576)}), reference_session(path)
    got = wanted = [None, *numpy.zeros((2, 1, 1, 128), "float32")]
    speech = []
    for frames in sound.reshape(30, 10, 576):
        got = program(frames, *got[1:])
        wanted = theirs.run(None, {"input": frames, "h": wanted[1], "c": wanted[2]})
        speech.append([got[0], wanted[0]])
        assert_close(numpy.array(got[1:]), numpy.array(wanted[1:]), TOLERANCE)
    assert_close(*numpy.swapaxes(speech, 0, 1), TOLERANCE)


def file_bytes():
    """Source code, noise, and a short file with Magika's padding."""
    text = numpy.frombuffer(Path(__file__).read_bytes()[:2048], "uint8").astype("int32")
    noise = numpy.random.default_rng(0).integers(0, 256, 2048, "int32")
    return numpy.stack([text, noise, numpy.where(numpy.arange(2048) < 99, text, 256)])


def lines_of_marks():
    """Dark strokes in rows on a light page, which a detector takes for text."""
    page = numpy.ones((1, 3, 64, 128), "float32")
    for top in (12, 40):
        page[..., top : top + 12, 8:120] = (
            numpy.sign(random(4, 56, seed=top)).repeat(3, 0).repeat(2, 1)
        )
    return page


FEEDS = {
    "magika": {"bytes": file_bytes()},
    "dnsmos": {"input_1": random(1, 900, 120)},
    "text_direction": {"x": random(2, 3, 48, 192)},
    "text_detection": {"x": lines_of_marks()},
    "text_recognition": {"x": random(1, 3, 48, 64)},
    "aecmos": {"input": random(1, 3, 40, 160), "h0": random(4, 1, 64)},
    "plcmos": {"degraded_audio": random(1, 1, 48, 257), "rater_embed": random(1, 64)},
}


@pytest.mark.parametrize("name", FEEDS)
def test_models_without_state(name):
    path, feed = model_path(name), FEEDS[name]
    program = pkg.onnx.load(path, {key: x.shape for key, x in feed.items()})
    for got, wanted in zip(program(**feed), reference_session(path).run(None, feed), strict=True):
        assert_close(got, wanted, TOLERANCE)


@pytest.mark.parametrize("page", ["README.md", "docs/onnx.md"])
def test_the_manuals_examples(page, tmp_path, monkeypatch):
    shutil.copy(model_path("silero"), tmp_path)
    monkeypatch.chdir(tmp_path)
    for example in examples(ROOT / page):
        exec(example, {})
