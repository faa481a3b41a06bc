"""Runs operators in MXNet's own interpreter, which has an old NumPy.

Arrays travel as lists, since that NumPy cannot read a newer one's pickles.
"""

import json
import subprocess

import numpy
import pytest

from bench.peers.environments import python_for

_SCRIPT = """
import json, sys
import mxnet as mx

def array(values, dtype):
    return mx.nd.array(values, dtype=dtype)

results = []
for name, inputs, keywords, head in json.load(sys.stdin):
    arrays = [array(*item) for item in inputs]
    keywords = {key: tuple(v) if type(v) is list else v for key, v in keywords.items()}
    arrays[0].attach_grad()
    with mx.autograd.record():
        result = getattr(mx.nd, name)(*arrays, **keywords)
    if head:
        result.backward(array(*head))
    results.append([x.asnumpy().tolist() for x in (result, arrays[0].grad)])
with open(sys.argv[1], "w") as file:
    json.dump(results, file)
"""


def run_in_mxnet(calls, folder):
    """For each (name, inputs, keywords, head or None): the result, and input 0's gradient."""
    if not (python := python_for("mxnet")):
        pytest.skip("MXNet cannot be installed here")
    request = json.dumps(calls, default=lambda array: [array.tolist(), array.dtype.name])
    answer = folder / "answer.json"
    subprocess.run([python, "-c", _SCRIPT, answer], input=request, text=True, check=True)
    return [tuple(map(numpy.array, pair)) for pair in json.loads(answer.read_text())]
