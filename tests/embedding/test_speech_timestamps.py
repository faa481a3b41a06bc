"""The two speech examples, on Silero VAD and on sound files as people have them."""

import os
import subprocess
import sys

import numpy
import pytest
import soundfile
import soxr

from bench.wheels import model_path
from pkg.commands import convert
from tests.helpers import ROOT, shell
from tests.speech import STRETCHES, babble


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It holds the saved program and the C example."""
    folder = tmp_path_factory.mktemp("speech")
    shapes = ["--shape", "input=1,576", "--shape", "state=2,1,128"]
    convert.main([str(model_path("silero")), f"{folder}/silero.tw", *shapes, "--fix", "sr=16000"])
    flags = f"$({sys.executable} -m pkg.commands.config --cflags --libs)"
    strict = "-std=c99 -Wall -Wextra -Wpedantic -Werror -fsanitize=address,undefined"
    shell(f"cc {strict} examples/c/speech_timestamps.c {flags} -o {folder}/in_c", ROOT)
    return folder


def run(*command):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "ASAN_OPTIONS": "detect_leaks=0"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert bool(result.returncode) == bool(result.stderr) and "Traceback" not in result.stderr
    return result.stderr or result.stdout


def in_python(model, sound):
    return run(sys.executable, ROOT / "examples" / "speech_timestamps.py", model, sound)


def in_c(folder, sound):
    return run(folder / "in_c", folder / "silero.tw", sound)


def assert_finds_the_speech(output):
    times = [[float(word) for word in line.split()] for line in output.splitlines()]
    numpy.testing.assert_allclose(times, STRETCHES, atol=0.15)


@pytest.mark.parametrize(
    ("channels", "subtype", "format"),
    [(1, "PCM_16", "WAV"), (2, "PCM_24", "WAVEX"), (2, "FLOAT", "WAV")],
)
def test_c_and_python_give_the_same_answer(folder, channels, subtype, format):
    sound, samples = folder / "sound.wav", numpy.outer(babble(), range(channels, 0, -1))
    soundfile.write(sound, samples / channels, 16000, subtype, format=format)
    output = in_python(model_path("silero") if channels == 1 else folder / "silero.tw", sound)
    assert_finds_the_speech(output)
    assert in_c(folder, sound) == output


def test_python_resamples_and_c_says_how_to(folder):
    sound, samples = folder / "sound.wav", soxr.resample(babble(), 16000, 44100)
    soundfile.write(sound, numpy.outer(samples, [0, 2]), 44100, "PCM_24")
    assert_finds_the_speech(in_python(folder / "silero.tw", sound))
    assert "must be 16000 Hz" in in_c(folder, sound)


def test_empty_and_wrong_files(folder):
    sound, model = folder / "sound.wav", folder / "silero.tw"
    soundfile.write(sound, [], 16000)
    assert in_python(model, sound) == in_c(folder, sound) == ""
    sound.write_bytes(sound.read_bytes()[:30])
    assert "cannot read" in in_python(model, sound)
    assert "ends before its samples" in in_c(folder, sound)
    assert "must be a WAV file" in in_c(folder, model)
    assert "No such file" in in_python(model, folder / "missing.wav")
