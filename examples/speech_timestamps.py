"""Print when someone speaks in a sound file: the start and end of each stretch, in seconds.

It needs `pip install onnx soundfile soxr`, and Silero VAD: docs/onnx.md says how to get that.
examples/c/speech_timestamps.c does the same in C.
"""

import argparse
from collections.abc import Iterable, Iterator

import numpy
import soundfile
import soxr
from numpy.typing import NDArray

import pkg
import pkg.onnx

RATE = 16000
FRAME, CONTEXT = 512, 64  # the model hears each frame after the last samples of the one before
SPEECH, SILENCE = 0.5, 0.35  # probabilities at which speech starts, and below which it pauses
SHORTEST_SPEECH, SHORTEST_PAUSE, MARGIN = (RATE * ms // 1000 for ms in (250, 100, 30))

Samples = NDArray[numpy.float32]


def load_model(path: str) -> pkg.Program:
    if path.endswith(".tw"):
        return pkg.Program.load(path)
    shapes = {"input": (1, CONTEXT + FRAME), "state": (2, 1, 128)}
    return pkg.onnx.load(path, shapes=shapes, fixed={"sr": RATE})


def read_frames(sound: soundfile.SoundFile) -> Iterator[Samples]:
    """In mono at the model's rate, however long the file is. The last may be short."""
    resampler = soxr.ResampleStream(sound.samplerate, RATE, 1)
    samples, is_last = numpy.zeros(0, "float32"), False
    while not is_last:
        block = sound.read(1 << 16, "float32", always_2d=True).mean(axis=1)
        is_last = not block.size
        if not numpy.isfinite(block).all():
            raise ValueError("the sound has samples that are NaN or infinite")
        if sound.samplerate != RATE:
            block = resampler.resample_chunk(block, is_last)
        samples = numpy.concatenate([samples, block])
        while samples.size >= (1 if is_last else FRAME):
            yield samples[:FRAME]
            samples = samples[FRAME:]


def find_speech(model: pkg.Program, frames: Iterable[Samples]) -> Iterator[tuple[int, int]]:
    """The first sample of each stretch, and the one after its last."""
    window = numpy.zeros((1, CONTEXT + FRAME), "float32")
    probability, state = numpy.zeros((1, 1), "float32"), numpy.zeros((2, 1, 128), "float32")
    now, start, pause = 0, None, None
    for frame in frames:
        window[0, :CONTEXT] = window[0, -CONTEXT:]
        window[0, CONTEXT:] = 0
        window[0, CONTEXT : CONTEXT + frame.size] = frame
        model(window, state, out=(probability, state))
        if probability.item() >= SPEECH:
            start, pause = now if start is None else start, None
        elif probability.item() < SILENCE and start is not None:
            pause = now if pause is None else pause
            if now - pause >= SHORTEST_PAUSE:
                if pause - start > SHORTEST_SPEECH:
                    yield max(start - MARGIN, 0), pause + MARGIN
                start = pause = None
        now += frame.size
    if start is not None and now - start > SHORTEST_SPEECH:
        yield max(start - MARGIN, 0), now


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="silero_vad.onnx, or a .tw file from twinops-convert")
    parser.add_argument("sound", help="WAV, FLAC, Ogg or MP3, at any rate and with any channels")
    options = parser.parse_args()
    try:
        model = load_model(options.model)
        with open(options.sound, "rb") as file, soundfile.SoundFile(file) as sound:
            for start, end in find_speech(model, read_frames(sound)):
                print(f"{start / RATE:.3f} {end / RATE:.3f}")
    except soundfile.LibsndfileError as error:
        raise SystemExit(f"cannot read {options.sound} as sound: {error.error_string}") from None
    except (OSError, ValueError, TypeError, ImportError) as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
