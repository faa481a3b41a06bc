"""Print the compiler flags for building against this installation's copy of libtwinops."""

import argparse
import os
import shlex

import pkg
from pkg._library import PATH


def main() -> None:
    parser = argparse.ArgumentParser(prog="twinops-config", description=__doc__)
    parser.add_argument("--cflags", action="store_true", help="flags for compiling")
    parser.add_argument("--libs", action="store_true", help="flags for linking and loading")
    parser.add_argument("--version", action="version", version=pkg.__version__)
    options = parser.parse_args()
    if not (options.cflags or options.libs):
        parser.error("give --cflags, --libs or both")
    folder = os.path.dirname(PATH)
    flags = [f"-I{pkg.get_include()}"] * options.cflags
    flags += [f"-L{folder}", f"-Wl,-rpath,{folder}", "-ltwinops"] * options.libs
    print(shlex.join(flags))


if __name__ == "__main__":
    main()
