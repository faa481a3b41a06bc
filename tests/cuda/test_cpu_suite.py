"""Every test of the operators and transforms, run on the GPU through `mirror`.

Only `@pytest.mark.cpu_only(reason)`, beside a test or on its module, leaves one out.
"""

import functools

import pytest

import pkg
from tests.cuda.mirror import Mirror, call_on_gpu
from tests.helpers import ROOT

# tests/conftest.py collects these again as parts of this module, where its fixtures apply to them.
ADOPTED = [
    path
    for folder in ("ops", "transforms")
    for path in sorted((ROOT / "tests" / folder).rglob("*.py"))
    if path.match("test_*.py") or path.name == "cases.py"
]


@pytest.fixture
def binding(any_binding):
    return Mirror(any_binding)


@pytest.fixture
def invoke():
    return functools.partial(call_on_gpu, pkg.invoke)


@pytest.fixture
def isa():
    """A GPU has one set of kernels."""


@pytest.fixture(autouse=True)
def _mirror_imports(request, monkeypatch):
    for name, value in vars(request.module).items():
        if any(value is module for module in (pkg, pkg.np, pkg.npx)):
            monkeypatch.setattr(request.module, name, Mirror(value))
