"""NumPy's own objects under `pkg.np`, without importing the submodules that NumPy loads lazily.

A module `__getattr__` would do that, but it slows every lookup of `np.<name>`. So a submodule that
is not loaded yet gets an empty module object, which the import system later fills in as the real
one: `pkg.np.fft is numpy.fft`.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import numpy

_waiting: dict[str, ModuleType] = {}


class _Unloaded(ModuleType):
    def __getattr__(self, name: str) -> Any:
        # The import system asks for these while it sets the module up.
        if name.startswith("__") and self.__name__ not in _waiting:
            raise AttributeError(name)
        # This also waits, if another thread is running the module's code.
        module = importlib.import_module(self.__name__)
        return ModuleType.__getattribute__(module, name)

    def __dir__(self) -> list[str]:
        return list(vars(importlib.import_module(self.__name__)))


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _waiting else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_settle(module: ModuleType) -> None:
                execute(module)
                module.__class__ = ModuleType

            vars(spec.loader).update(
                create_module=lambda _: _waiting.pop(name, None), exec_module=execute_and_settle
            )
        return spec


def _submodule(name: str) -> ModuleType:
    return sys.modules.get(name) or _waiting.setdefault(name, _Unloaded(name))


def numpy_names() -> dict[str, Any]:
    """All but `random`, which is ours."""
    loaded = {name: value for name, value in vars(numpy).items() if not name.startswith("_")}
    lazy = {name for name in (*dir(numpy), *numpy.__all__) if not name.startswith("_")} - set(
        loaded
    )
    lazy.discard("random")
    loaded.pop("random", None)
    if lazy and _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    submodules = {name: _submodule(f"numpy.{name}") for name in lazy}
    return {**loaded, **submodules, "__version__": numpy.__version__}
