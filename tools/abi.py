"""Prints the ABI, a fact a line. After adding to the header: python -m tools.abi > tests/abi.txt"""

import re
import subprocess
from collections.abc import Iterator
from typing import Any

from pkg.ffi._cffi import ffi, lib

from pkg._library import PATH


def exported_symbols() -> list[str]:
    command = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", PATH]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def structs() -> Iterator[tuple[str, int, list[tuple[str, Any]]]]:
    """The name, size and fields of each struct that is not opaque."""
    for name in sorted(ffi.list_types()[1]):
        try:
            size = ffi.sizeof(f"struct {name}")
        except (ValueError, ffi.error):
            continue
        yield name, size, ffi.typeof(f"struct {name}").fields


def facts() -> list[str]:
    lines = []
    for name, size, fields in structs():
        lines += [f"{name}.{field} at {info.offset}: {info.type.cname}" for field, info in fields]
        if fields[0][0] != "size":  # the others may grow
            lines.append(f"{name} has {size} bytes")
    for name in sorted(dir(lib)):
        value = getattr(lib, name)
        if callable(value):
            lines.append(f"{name}: {ffi.typeof(value).cname}")
        elif not name.startswith("TW_VERSION"):
            lines.append(f"{name} = {value}")
    # cffi numbers an anonymous union by its place in the header.
    return [re.sub(r"\$\d+", "(anonymous)", line) for line in lines]


if __name__ == "__main__":
    print(*facts(), sep="\n")
