"""onnxruntime's clients, from their own wheels, with pkg.onnx in its place."""

import importlib
import sys

import numpy
import onnxruntime
import pytest
import torch

import pkg.onnx
from bench.wheels import model_path, unpacked
from pkg.commands import bench
from tests.helpers import ROOT
from tests.speech import babble


@pytest.fixture
def with_each_runtime(monkeypatch):
    """Imports a client afresh over each runtime, and gives (ours, theirs) of what `use` returns."""

    def run(requirement, package, use):
        monkeypatch.syspath_prepend(unpacked(requirement))
        for runtime in (pkg.onnx, onnxruntime):
            monkeypatch.setitem(sys.modules, "onnxruntime", runtime)
            for name in [name for name in sys.modules if name.partition(".")[0] == package]:
                del sys.modules[name]
            yield use(importlib.import_module(package))

    return run


def test_silero_at_both_rates_and_any_batch(with_each_runtime):
    sound = torch.from_numpy(babble().astype("float32"))

    def use(silero):
        model = silero.load_silero_vad(onnx=True)
        probabilities = [
            model.audio_forward(sound[:: 16000 // rate].reshape(batch, -1), rate).ravel()
            for rate, batch in [(16000, 1), (8000, 1), (16000, 3), (8000, 5), (16000, 1)]
        ]
        return (
            type(model.session),
            torch.cat(probabilities),
            silero.get_speech_timestamps(sound, model),
        )

    ours, theirs = with_each_runtime("silero-vad==6.3", "silero_vad", use)
    assert ours[0] is pkg.onnx.InferenceSession is not theirs[0]
    numpy.testing.assert_allclose(ours[1], theirs[1], atol=1e-4)
    assert ours[2] == theirs[2] != []


def test_magika_on_one_file_and_on_several(with_each_runtime):
    paths = [
        ROOT / name for name in ("README.md", "Makefile", "pkg/_program.py", "csrc/call/call.c")
    ]

    def use(magika):
        model = magika.Magika()
        results = [model.identify_path(paths[0]), *model.identify_paths(paths[1:])]
        return type(model._onnx_session), *zip(
            *[(r.output.label, r.score) for r in results], strict=True
        )

    ours, theirs = with_each_runtime("magika==1.0.3", "magika", use)
    assert ours[0] is pkg.onnx.InferenceSession is not theirs[0]
    assert ours[1] == theirs[1] == ("markdown", "makefile", "python", "c")
    numpy.testing.assert_allclose(ours[2], theirs[2], atol=1e-4)


def test_twinops_bench_times_onnxruntime_too(capsys):
    shapes = ["--shape", "input=1,576", "--shape", "state=2,1,128"]
    bench.main([str(model_path("silero")), *shapes, "--fix", "sr=16000"])
    shown = capsys.readouterr().out
    assert "Results agree with onnxruntime" in shown
    assert "onnxruntime, IOBinding" in shown
