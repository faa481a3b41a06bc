"""The scripts in examples/ that need only Twinops."""

import runpy

from tests.helpers import ROOT


def run_example(name, capsys):
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    return capsys.readouterr().out


def test_streaming_matches_the_whole_signal(capsys):
    assert run_example("stream_lstm.py", capsys).endswith("True\n")


def test_the_character_model_learns(capsys):
    losses = [float(line.split()[-1]) for line in run_example("char_lstm.py", capsys).splitlines()]
    assert losses[0] > 2.5
    assert losses[-1] < 0.5


def test_the_classifier_is_right_on_new_images(capsys):
    accuracy = run_example("conv_classifier.py", capsys).split()[-1]
    assert float(accuracy.removesuffix("%")) > 90
