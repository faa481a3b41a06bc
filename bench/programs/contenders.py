"""Each library's ways to run a function on one thread. The report keeps the fastest of each."""

import functools
import io
import os
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

from bench.peers.libraries import LOADERS
from bench.programs.functions import Library, Made
from pkg import npx

Maker = Callable[[Library], Made]


class Way(NamedTuple):
    call: Callable[[], Any]
    out: Any = None  # where the results are, if the call does not return them


def _npx_lstm(weights: list[Any]) -> Callable[..., Any]:
    parameters = numpy.concatenate([weight.ravel() for weight in weights])
    options: Any = {"mode": "lstm", "state_size": 128, "num_layers": 1, "state_outputs": True}
    return lambda x, h, c: npx.rnn(x, parameters, h, c, **options)[1:]


NUMPY = Library(
    numpy,
    lambda array: array,
    lambda x, width: numpy.pad(x, ((0, 0), (0, 0), (0, width)), "reflect"),
    lambda x, weight, bias, stride, pad: npx.convolution(x, weight, bias, stride=stride, pad=pad),
    _npx_lstm,
)


def with_numpy(make: Maker) -> list[Way]:
    function, arguments = make(NUMPY)
    return [Way(functools.partial(function, *arguments))]


def with_program(make: Maker) -> list[Way]:
    function, arguments = make(NUMPY)
    return [Way(functools.partial(npx.compile(function, *arguments), *arguments))]


def with_program_and_out(make: Maker) -> list[Way]:
    function, arguments = make(NUMPY)
    out = (program := npx.compile(function, *arguments))(*arguments)
    return [Way(lambda: program(*arguments, out=out))]


def with_jax(make: Maker) -> list[Way]:
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    np: Any = jax.numpy

    def convolution(x: Any, weight: Any, bias: Any, stride: int, pad: int) -> Any:
        result = jax.lax.conv_general_dilated(x, weight, (stride,), [(pad, pad)])
        return result if bias is None else result + bias[:, None]

    def lstm(weights: list[Any]) -> Callable[..., Any]:
        def step(x: Any, h: Any, c: Any) -> Any:
            gates = x @ weights[0].T + h @ weights[1].T + (weights[2] + weights[3])
            i, f, g, o = np.split(gates, 4, axis=-1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * np.tanh(g)
            return jax.nn.sigmoid(o) * np.tanh(c), c

        return step

    def reflect(x: Any, width: int) -> Any:
        return np.pad(x, ((0, 0), (0, 0), (0, width)), "reflect")

    function, arguments = make(Library(np, np.asarray, reflect, convolution, lstm))
    jitted, on_device = jax.jit(function), [*map(np.asarray, arguments)]

    def run(compiled: Any) -> Any:
        result = compiled(*on_device)
        (result[-1] if type(result) is tuple else result).block_until_ready()
        return result

    return [Way(functools.partial(run, f)) for f in (jitted, jitted.lower(*on_device).compile())]


def _torch_module(make: Maker) -> tuple[Any, tuple[Any, ...]]:
    import torch

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    module, functional = torch.nn.Module(), torch.nn.functional

    def lstm(weights: list[Any]) -> Callable[..., Any]:
        module.lstm = layer = torch.nn.LSTM(128, 128)
        for parameter, weight in zip(layer.parameters(), weights, strict=True):
            parameter.copy_(torch.from_numpy(weight))
        return lambda x, h, c: layer(x, (h, c))[1]

    function, arguments = make(
        Library(
            torch,
            torch.from_numpy,
            lambda x, width: functional.pad(x, (0, width), "reflect"),
            functional.conv1d,
            lstm,
            lambda x: x.amax(-1, keepdim=True),
        )
    )
    forward = {"forward": lambda self, *given: function(*given)}
    module.__class__ = type("Function", (torch.nn.Module,), forward)
    return module.eval(), tuple(map(torch.from_numpy, arguments))


def with_torchscript(make: Maker) -> list[Way]:
    import torch

    module, arguments = _torch_module(make)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of deprecation
        traced = torch.jit.trace(module, arguments)
        forms = traced, torch.jit.freeze(traced)
    return [Way(functools.partial(form.forward, *arguments)) for form in forms]


def with_onnxruntime(make: Maker) -> list[Way]:
    """On PyTorch's export of the function."""
    import torch

    names, (module, arguments), file = (
        LOADERS["onnxruntime"](1).names,
        _torch_module(make),
        io.BytesIO(),
    )
    feed = {f"input{place}": tensor.numpy() for place, tensor in enumerate(arguments)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module, arguments, file, input_names=[*feed], dynamo=False)
    session = names["onnx_model"](names["onnx"].load_from_string(file.getvalue()), feed)
    return [Way(session.plain()), Way(*session.bound())]


CONTENDERS: dict[str, Callable[[Maker], list[Way]]] = {
    "program": with_program,
    "with out=": with_program_and_out,
    "NumPy": with_numpy,
    "jax.jit": with_jax,
    "TorchScript": with_torchscript,
    "onnxruntime": with_onnxruntime,
}
