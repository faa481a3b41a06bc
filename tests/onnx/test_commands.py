"""`twinops-convert` and `twinops-bench MODEL`."""

import sys

import numpy
import pytest

import pkg
from pkg.commands import _models, _timing, bench, convert
from tests.onnx.test_session import W, model_bytes

OPTIONS = ["--shape", "x=3,2", "--fix", "rate=16000"]


@pytest.fixture(autouse=True)
def _beside_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_timing, "_ROUNDS", 2)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    (tmp_path / "model.onnx").write_bytes(model_bytes())


def complaint(command, arguments, capsys):
    with pytest.raises(SystemExit) as stop:
        command.main(arguments)
    assert stop.value.code
    return capsys.readouterr().err


def test_convert_saves_a_program_that_runs(capsys):
    convert.main(["model.onnx", "model.tw", *OPTIONS])
    assert "x: float32 (3, 2)" in capsys.readouterr().out
    x = numpy.arange(6, dtype="f4").reshape(3, 2)
    assert numpy.array_equal(pkg.Program.load("model.tw")(x=x), [x @ W, -x])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model.onnx", "model.tw", "--fix", "rate=16000"], "'x'"),
        (["model.onnx", "model.tw", *OPTIONS, "--shape", "y=1"], "'y'"),
        (["model.onnx", "model.tw", "--shape", "x=3,two"], "input=1,576"),
        (["model.onnx", "model.tw", "--shape", "x=-1,2"], "input=1,576"),
        (["model.onnx", "model.tw", "--fix", "16000"], "sr=16000"),
        (["missing.onnx", "model.tw"], "missing.onnx"),
        (["model.onnx", "missing/model.tw", *OPTIONS], "missing/model.tw"),
        (["model.onnx", "./model.onnx", *OPTIONS], "would replace the model"),
    ],
)
def test_convert_says_what_is_wrong_and_writes_nothing(arguments, message, tmp_path, capsys):
    assert message in complaint(convert, arguments, capsys)
    assert {p.name: p.read_bytes() for p in tmp_path.iterdir()} == {"model.onnx": model_bytes()}


def test_convert_does_not_save_a_program_that_differs(tmp_path, capsys, monkeypatch):
    other_branch = pkg.onnx.load("model.onnx", {"x": (3, 2)}, {"rate": 8000})
    monkeypatch.setattr(convert, "load", lambda *_: other_branch)
    assert "differs" in complaint(convert, ["model.onnx", "model.tw", *OPTIONS], capsys)
    assert not (tmp_path / "model.tw").exists()


def test_results_differ_by_their_scale():
    def difference(ours, theirs):
        return _models.difference([numpy.array(ours)], [numpy.array(theirs)])

    assert difference([1.0, 101.0, numpy.nan], [1.0, 100.0, numpy.nan]) == 0.01
    assert difference([numpy.inf, 0], [numpy.inf, 0]) == difference([], []) == 0
    assert difference([numpy.nan], [1.0]) == difference([1.0], [[1.0]]) == numpy.inf


def test_bench_times_a_model_and_a_saved_program(capsys):
    bench.main(["model.onnx", *OPTIONS])
    shown = capsys.readouterr().out
    assert "onnxruntime is not installed" in shown
    assert "InferenceSession.run" in shown and "fully_connected" in shown

    pkg.onnx.load("model.onnx", {"x": (3, 2)}, {"rate": 16000}).save("saved")
    bench.main(["saved", "--steps", "1", "--threads", "2"])
    shown = capsys.readouterr().out
    assert "2 threads" in shown and "InferenceSession" not in shown
    assert shown.count("%") == 1
    assert "leave out --shape" in complaint(bench, ["saved", *OPTIONS], capsys)
    assert "name one" in complaint(bench, OPTIONS, capsys)
