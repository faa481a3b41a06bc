"""`make bench-ops`: the C runner on each workload's command lines, or on the one that is given."""

import shlex
import subprocess
import sys

from bench.common import C_BUILD
from bench.workloads import all_workloads


def main(arguments: list[str]) -> int:
    options = [argument for argument in arguments if argument.startswith("--")]
    listed = [[*shlex.split(line), *options] for w in all_workloads() for line in w.runner]
    for command in [arguments] if len(options) < len(arguments) else listed:
        print(shlex.join(command), flush=True)
        if status := subprocess.run([C_BUILD / "runner", *command]).returncode:
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
