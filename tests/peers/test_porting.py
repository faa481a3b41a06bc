"""docs/porting.md lists what differs between MXNet's names and signatures and ours."""

import inspect
import json
import subprocess

import pytest

from bench.peers.environments import python_for
from pkg import npx
from tests.package.test_porting import PAGE, names_in_row, public

_SIGNATURES = """
import inspect, json
from mxnet import npx

def arguments(f):
    found = inspect.signature(f).parameters.values() if inspect.isfunction(f) else ()
    return [p.name for p in found if p.kind == p.POSITIONAL_OR_KEYWORD]

print(json.dumps({name: arguments(getattr(npx, name)) for name in dir(npx)}))
"""


def test_names_and_arguments():
    if not (python := python_for("mxnet")):
        pytest.skip("MXNet cannot be installed here")
    printed = subprocess.check_output([python, "-c", _SIGNATURES], text=True)
    theirs = json.loads(printed.splitlines()[-1])
    assert names_in_row("MXNet's |") == [name for name in public(npx) if name in theirs]
    for name in names_in_row("MXNet's |"):
        ours = inspect.signature(getattr(npx, name)).parameters
        positional = [p.name for p in ours.values() if p.kind == p.POSITIONAL_OR_KEYWORD]
        for place, argument in enumerate(theirs[name]):
            if argument not in ours:
                assert f"`{argument}=`" in PAGE, name
            elif argument == "out":
                assert name in names_in_row("`out` by position")
            else:
                assert positional.index(argument) == place, name
