"""Write the C source of the cffi module: emit_cffi.py twinops.h output.c"""

import re
import sys
from pathlib import Path

import cffi


def declarations(header: str) -> str:
    """The header without the preprocessor lines that cffi cannot read: all but plain numbers."""
    without_conditionals = re.sub(r"^#ifdef.*?^#endif", "", header, flags=re.M | re.S)
    return re.sub(r"^#(?!define \w+ \d+$).*", "", without_conditionals, flags=re.M)


def main(header: str, output: str) -> None:
    builder = cffi.FFI()
    builder.cdef(declarations(Path(header).read_text()))
    builder.set_source("pkg.ffi._cffi", '#include "twinops.h"')
    builder.emit_c_code(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
