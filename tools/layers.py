"""Fails on an include that points the wrong way or closes a circle: python -m tools.layers"""

import graphlib
import re
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

# A file includes only from its own folder and from earlier ones in a chain that has both.
_SHARED = ["csrc/include", "csrc/base", "csrc/runtime", "csrc/math"]
_CHAINS = [
    [*_SHARED, "csrc/cpu", "csrc/call", "csrc/ops", "csrc/program"],
    [*_SHARED, "csrc/call", "cuda/runtime", "cuda/primitives", "csrc/ops", "cuda/ops", "cuda"],
    ["csrc/include", "csrc/base", "csrc/python"],
]
_SUFFIXES = {".c", ".h", ".inc", ".cpp", ".cu", ".cuh"}

Includes = dict[Path, list[Path]]


def read_includes(root: Path) -> Includes:
    """Each source file's quoted includes, all relative to `root`."""
    found = (path for top in ("csrc", "cuda") for path in (root / top).rglob("*"))
    includes: Includes = {}
    for path in sorted(path.relative_to(root) for path in found if path.suffix in _SUFFIXES):
        folders = (path.parent, Path("csrc"), Path("csrc/include"), Path("cuda"))
        names = re.findall(r'^#include "(.+?)"', (root / path).read_text(), flags=re.M)
        places = (folder / name for name in names for folder in folders)
        includes[path] = [place for place in places if (root / place).exists()]
    return includes


def _layer(path: Path) -> str:
    return Path(*path.parent.parts[:2]).as_posix()


def _family(path: Path) -> Path:
    """An operator family's folder; any other file stands for itself."""
    return Path(*path.parts[:3]) if _layer(path) == "csrc/ops" else path


def _may_include(user: Path, used: Path) -> bool:
    # The two back ends share formulas and state, and no kernel.
    if "cpu" in used.parts if user.parts[0] == "cuda" else used.parts[0] == "cuda":
        return False
    chains = (chain for chain in _CHAINS if _layer(user) in chain)
    return any(_layer(used) in chain[: chain.index(_layer(user)) + 1] for chain in chains)


def _circle(graph: Includes) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield "a circle: " + ", ".join(f"{b} includes {a}" for a, b in pairwise(error.args[1]))


def faults(includes: Includes) -> Iterator[str]:
    families: Includes = {}
    for user, used_files in includes.items():
        for used in used_files:
            if not _may_include(user, used):
                yield f"{user} may not include {used}"
            if _family(user) != _family(used) and _layer(user) == _layer(used) == "csrc/ops":
                families.setdefault(_family(user), []).append(_family(used))
    yield from _circle(includes)
    yield from _circle(families)


if __name__ == "__main__":
    sys.exit("\n".join(faults(read_includes(Path(__file__).parent.parent))) or None)
