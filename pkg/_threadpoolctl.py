"""Lets threadpoolctl list and limit our pool, whichever of the two is imported first.

Importing threadpoolctl here would slow every `import pkg`, so a finder waits for someone else to.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from pkg import _config, _library


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # before 3.2
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "twinops"
        filename_prefixes = ("libtwinops.",)

        def get_num_threads(self) -> int:
            return _config.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            _config.set_num_threads(min(num_threads, 256))

        def get_version(self) -> str:
            return _library.VERSION

    threadpoolctl.register(Controller)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "threadpoolctl" else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                _register(module)

            vars(spec.loader)["exec_module"] = execute_and_register
        return spec


def install() -> None:
    if "threadpoolctl" in sys.modules:
        _register(sys.modules["threadpoolctl"])
    else:
        sys.meta_path.insert(0, _Finder)
