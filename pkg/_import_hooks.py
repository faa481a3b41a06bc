"""Acting on a module when someone else imports it, so that `import pkg` need not."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

Finish = Callable[[ModuleType], None]
Create = Callable[[ModuleSpec], ModuleType | None]

_hooks: dict[str, tuple[Finish, Create | None]] = {}


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _hooks else None
        if spec is not None and spec.loader is not None:
            (finish, create), execute = _hooks[name], spec.loader.exec_module

            def execute_and_finish(module: ModuleType) -> None:
                execute(module)
                finish(module)

            vars(spec.loader)["exec_module"] = execute_and_finish
            if create:
                vars(spec.loader)["create_module"] = create
        return spec


def when_imported(name: str, finish: Finish, create: Create | None = None) -> None:
    """`create` supplies the module object, and `finish` gets it once its code has run."""
    _hooks[name] = finish, create
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
