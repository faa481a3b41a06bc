"""Fixtures that run a test on every binding and every instruction set."""

import pytest
from hypothesis import HealthCheck, settings

import pkg
from pkg import _config
from tests import guard_pages
from tests.helpers import ROOT

pytest.register_assert_rewrite("tests.ops.harness")

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), derandomize=False, max_examples=2000
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--guard-pages",
        choices=["start", "end"],
        help="put this side of every NumPy array and workspace against an unreadable page",
    )


def pytest_configure(config):
    config.addinivalue_line("python_files", "tests/ops/*/cases.py")
    config.addinivalue_line("markers", "cpu_only(reason): the GPU suite leaves this out")
    if side := config.getoption("guard_pages"):
        guard_pages.install(side)


class AdoptedModule(pytest.Module):
    """One that the GPU suite collects for a second time."""


def pytest_pycollect_makeitem(collector, name, obj):
    if name != "ADOPTED":
        return None
    prefix = collector.nodeid
    return [
        AdoptedModule.from_parent(
            collector, path=path, nodeid=f"{prefix}::{path.relative_to(ROOT / 'tests')}"
        )
        for path in obj
    ]


def pytest_collection_modifyitems(config, items):
    def is_left_out(item):
        mark = item.get_closest_marker("cpu_only")
        assert not mark or mark.args, f"{item.nodeid}: cpu_only needs a reason"
        return mark and item.getparent(AdoptedModule)

    config.hook.pytest_deselected(items=[*filter(is_left_out, items)])
    items[:] = [item for item in items if not is_left_out(item)]


def pytest_runtest_setup(item):
    if item.get_closest_marker("usual_allocator") and item.config.getoption("guard_pages"):
        pytest.skip("measures the usual allocator")


@pytest.fixture(params=pkg.ffi.BINDING_NAMES)
def binding(request):
    return pkg.bind(request.param)


@pytest.fixture
def np(binding):
    return binding.np


@pytest.fixture
def npx(binding):
    return binding.npx


@pytest.fixture
def invoke():
    """How a test reaches an operator with no Python name."""
    return pkg.invoke


@pytest.fixture(params=_config.available_isas())
def isa(request):
    previous = _config.get_isa()
    _config.set_isa(request.param)
    yield request.param
    _config.set_isa(previous)


@pytest.fixture(autouse=True)
def _restore_settings():
    threads = pkg.get_num_threads()
    yield
    pkg.npx.set_np()
    if pkg.get_num_threads() != threads:
        pkg.set_num_threads(threads)
