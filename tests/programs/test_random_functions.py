"""Random functions give NumPy's results, fused and unfused, on every instruction set."""

import os

import numpy
import pytest

import pkg
from pkg import _config
from pkg._recording import record
from tests.helpers import LAYOUTS
from tests.programs.checks import needs_numpy_2
from tests.programs.random_functions import TEMPLATES, Draw

pytestmark = needs_numpy_2

COUNT = int(os.environ.get("RANDOM_FUNCTIONS", 240))


def runs(draw, program):
    """Into new arrays, from other layouts, and with outputs laid over the inputs."""
    inputs = [*draw.inputs.values()]
    yield "new", program(*inputs)
    yield "layouts", program(*(draw.pick([*LAYOUTS.values()])(x) for x in inputs))
    free = arguments = [x.copy() for x in inputs]
    out = []
    for spec in program.outputs:
        fits = [x for x in free if (x.shape, x.dtype) == (spec.shape, spec.dtype)]
        out.append(draw.pick(fits) if fits else numpy.ones(spec.shape, spec.dtype))
        free = [x for x in free if x is not out[-1]]
    yield "in place", program(*arguments, out=tuple(out))


def check(seed):
    draw = Draw(seed)
    file = record(draw.function, [(name, x.shape, x.dtype) for name, x in draw.inputs.items()])
    tolerances = draw.tolerances()
    for isa in _config.available_isas():
        _config.set_isa(isa)
        for fuse in (False, True):
            for way, results in runs(draw, pkg.Program.from_bytes(file, fuse=fuse)):
                for name, got, tolerance in zip(draw.outputs, results, tolerances, strict=True):
                    expected = draw.values[name]
                    where = f"{name} of seed {seed}, {isa}, fuse={fuse}, {way}"
                    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), where
                    gap = abs(got.astype(float) - expected).max()
                    assert gap <= tolerance, f"{where}:\n{draw}"
    return draw


@pytest.fixture
def restored_isa():
    previous = _config.get_isa()
    yield
    _config.set_isa(previous)


def test_random_functions(restored_isa):
    used = set().union(*(check(seed).used for seed in range(COUNT)))
    assert used == set(TEMPLATES)
