"""The rows of `make bench` run. Nothing here is about how long they take."""

import pytest

from bench.conventions.cases import CASES


@pytest.mark.usual_allocator
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.group}-{case.name}")
def test_every_contender_runs(case):
    assert {"ctypes", "cffi", "pybind11"} <= case.timers.keys()
    assert all(timer(2) > 0 for timer in case.timers.values())
