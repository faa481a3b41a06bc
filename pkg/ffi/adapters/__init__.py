"""What NumPy's signatures offer beyond C: other dtypes, memory orders, subclasses, `like=`.

Each module here has `ADAPTERS`, a dict from an operator's name to `adapter(call, op, values)`. An
adapter acts on the arguments that are Python's alone, removes them from `values`, and passes the
rest to `call(op, values)`. Most operators need none.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

Adapter = Callable[..., Any]


@functools.cache
def _adapters() -> dict[str, Adapter]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    modules = [importlib.import_module(f"{__name__}.{name}") for name in names if name[0] != "_"]
    return {name: adapter for module in modules for name, adapter in module.ADAPTERS.items()}


def find_adapter(op_name: str) -> Adapter | None:
    return _adapters().get(op_name)
