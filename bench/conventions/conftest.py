"""Collects the timings, and reports them when pytest ends."""

from typing import Any

import pytest

from bench.conventions import report

_timings: dict[str, Any] = {}


@pytest.fixture
def record() -> dict[str, Any]:
    return _timings


def pytest_terminal_summary(terminalreporter: Any) -> None:
    if _timings:
        terminalreporter.write_line("\n" + report.write(_timings))
