"""docs/porting.md says exactly what exists. tests/peers/test_porting.py holds it to MXNet."""

import re

import pytest

from pkg import np, npx, profiler
from tests.helpers import ROOT

PAGE = (ROOT / "docs" / "porting.md").read_text()


def names_in_row(start):
    [row] = [line for line in PAGE.splitlines() if line.startswith(f"| {start}")]
    return re.findall(r"`(\w+)`", row)


def public(module):
    return [name for name in dir(module) if name[0] != "_"]


def test_every_name_is_listed():
    assert sorted(names_in_row("MXNet's |") + names_in_row("New |")) == public(npx)
    [sentence] = re.findall(r"`profiler` has (.*?)\(profiler.md", PAGE, re.S)
    assert sorted(re.findall(r"`(\w+)`", sentence)) == public(profiler)


def test_the_call_forms_that_it_calls_missing_are():
    x = np.ones((1, 2))
    for call in [
        lambda: npx.relu(x, name="first"),
        lambda: npx.relu(x, x),
        lambda: npx.embedding([0], x, sparse_grad=False),
        lambda: np.random.rand(3, dtype="float32"),
        lambda: np.copy(x, out=x),
    ]:
        with pytest.raises(TypeError):
            call()
    assert np.random.rand(3).dtype == np.random.randn(3).dtype == "float64"
