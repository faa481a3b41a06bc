"""Random numbers: `normal` and `uniform` from Twinops's generator, the rest from NumPy's."""

from typing import Any as _Any

from pkg import ffi as _ffi

_operators: dict[str, _Any] = {"__name__": __name__}
_ffi.bind().install(_operators)


def _load() -> dict[str, _Any]:
    """Fills the module at its first use, since `numpy.random` takes longer to import than `pkg`.

    The two hooks below then go, because a module that has them is slower at every lookup.
    """
    from pkg.np._samplers import NAMES

    namespace = globals()
    namespace.update({**NAMES, **_operators})
    namespace.pop("__getattr__", None)
    namespace.pop("__dir__", None)
    return namespace


def __getattr__(name: str) -> _Any:
    if name.startswith("_") or name not in _load():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return list(_load())
