"""The `npx` operators that have a gradient, on PyTorch's tensors and in its autograd."""

import functools
from typing import Any

import numpy

from pkg import ffi
from pkg._arrays.device_array import empty
from pkg._arrays.outputs import items_of
from pkg._library import stream
from pkg._library.modes import TRAINING
from pkg._library.table import OPS, Function, Op, Values
from pkg._transforms.saving import read_by_backward, stand_in
from pkg.ffi import codegen
from pkg.ffi.call import Call
from pkg.ffi.errors import call_as
from pkg.ffi.updates import updates_in_training
from pkg.ffi.values import plain_values

try:
    import torch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "pkg.torch needs PyTorch: pip install 'twinops[torch]'", name="torch"
    ) from None

_call = Call(ffi.bind().function)
_IMMUTABLE = frozenset({type(None), bool, int, float, str, tuple})

# ---- Tensors and arrays


def _tensor(array: Any) -> torch.Tensor:
    """A tensor over the same memory."""
    if not isinstance(array, numpy.ndarray):
        return torch.from_dlpack(array)
    if array.dtype.kind == "V":  # bfloat16, which NumPy cannot export
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def _detached(value: Any) -> Any:
    return value.detach() if getattr(value, "requires_grad", False) else value


@functools.cache
def _dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _host_placeholder(tensor: torch.Tensor) -> Any:
    return stand_in(tensor.shape, _dtype_name(tensor.dtype))


def _placeholder(tensor: torch.Tensor) -> Any:
    """An array of the same shape, dtype and device that keeps none of the tensor's memory."""
    if tensor.is_cpu:
        return _host_placeholder(tensor)
    return tensor.new_empty(()).expand(tensor.shape)


def _infer(op: Op, values: Values) -> Any:
    """As `Call.infer`, but on the host, and without the cost of importing each tensor."""
    options, arrays = dict(values), {}
    for arg in op.inputs:
        if isinstance(values.get(arg.name), torch.Tensor):
            arrays[arg.name] = _host_placeholder(options.pop(arg.name))
    return _call.infer(op, plain_values(op, options) | arrays)


def _run_in_mode(training: bool, function: Function, *args: Any) -> Any:
    token = TRAINING.set(training)
    try:
        return function(*args)
    finally:
        TRAINING.reset(token)


# ---- Autograd


class _FirstOrderOnly(torch.autograd.Function):
    """Ties a gradient to all that it depends on, so that differentiating it raises.

    `once_differentiable` looks only at the heads, and would let a gradient penalty count as zero.
    """

    @staticmethod
    def forward(ctx: Any, name: str, gradient: torch.Tensor, *sources: Any) -> torch.Tensor:
        ctx.operator = name
        return gradient.detach()

    @staticmethod
    def backward(ctx: Any, head: torch.Tensor) -> None:
        raise NotImplementedError(f"{ctx.operator}: pkg.torch has no second derivatives")


class _Operator:
    """One operator's calls. `arrays` are its inputs by name, and `options` its other arguments."""

    def __init__(self, op: Op) -> None:
        self.op, self.recording, self.gradient = op, OPS[op.recording or op.name], OPS[op.backward]
        self.run = ffi.bind().function(op)
        self.inputs = [arg.name for arg in op.inputs]
        self.inputs_and_outputs = [*self.inputs, *op.outputs]
        self.options = [arg.name for arg in op.args if arg.name not in (*self.inputs, "out", "req")]
        self.gradient_options = [arg.name for arg in self.gradient.args if arg.name in self.options]
        self.heads = [f"{name}_grad" for name in op.outputs]
        methods = {"forward": staticmethod(self.forward), "backward": staticmethod(self.backward)}
        self.node = type(op.name.title().replace("_", ""), (torch.autograd.Function,), methods)

    def call(self, arrays: Values, options: Values, out: Any, req: Any) -> Any:
        if torch.compiler.is_compiling():
            return torch.compiler.disable(self.call)(arrays, options, out, req)
        if torch._C._is_tracing():
            raise RuntimeError(f"{self.op.name}: a trace would hold the result as a constant")
        if not _IMMUTABLE.issuperset(map(type, options.values())):
            options = {name: self._option(name, value) for name, value in options.items()}
        if "seed" in options and torch._C._current_graph_task_id() >= 0:
            self._check_repeatable(arrays | options)
        if self.op.updated:
            self._check_updates(arrays, options)
        if out is not None or req != "write":
            return self._write(arrays, options, out, req)
        if any(map(_needs_derivative, arrays.values())):
            return self.node.apply(options, *self._as_tensors(arrays, options))
        for name, array in arrays.items():
            options[name] = _detached(array)
        made = self.run(**options)
        return tuple(map(_tensor, made)) if type(made) is tuple else _tensor(made)

    def _write(self, arrays: Values, options: Values, out: Any, req: Any) -> Any:
        targets = items_of(out)
        if out is not None and any(map(_needs_derivative, [*arrays.values(), *targets])):
            raise RuntimeError(
                f"{self.op.name}: autograd cannot follow a write to `out`: leave it out, or use "
                "torch.no_grad()"
            )
        is_sequence = isinstance(out, tuple | list)
        options["out"] = tuple(map(_detached, out)) if is_sequence else _detached(out)
        made = self.run(**{n: _detached(a) for n, a in arrays.items()}, **options, req=req)
        results = tuple(
            target if isinstance(target, torch.Tensor) else _tensor(array)
            for target, array in zip(targets, items_of(made), strict=True)
        )
        return results if is_sequence else results[0]

    def _option(self, name: str, value: Any) -> Any:
        """In the library's terms, and safe from edits before the backward run."""
        if isinstance(value, torch.dtype):
            return _dtype_name(value)
        if _needs_derivative(value):
            raise ValueError(f"{self.op.name}: {name} has no gradient: use tensor.detach()")
        if name == "ctx" or type(value) in _IMMUTABLE:
            return value
        return plain_values(self.op, {name: value})[name]

    def _draws(self, values: Values) -> int:
        """How many elements of the random stream the call takes."""
        return 0 if values.get("p") == 0 else _infer(self.op, values)[0][2]

    def _check_repeatable(self, values: Values) -> None:
        """A checkpoint runs its function again during backward, but restores none of our state."""
        is_fixed = values["seed"] is not None and self._draws(values)
        if not is_fixed and _run_in_mode(True, self._draws, values):
            raise RuntimeError(
                f"{self.op.name}: a checkpoint could get another mask than the first run did: give "
                "`seed` and enter npx.train_mode() inside its function, or give p=0"
            )

    def _updates(self, options: Values) -> bool:
        return TRAINING.get() and updates_in_training(self.op, options)

    def _check_updates(self, arrays: Values, options: Values) -> None:
        op, is_in_backward = self.op, torch._C._current_graph_task_id() >= 0
        for name in op.updated:
            if _needs_derivative(arrays[name]):
                raise ValueError(f"{op.name}: {name} has no gradient: use tensor.detach()")
        if is_in_backward and not TRAINING.get() and updates_in_training(op, options):
            raise RuntimeError(
                f"{op.name}: a checkpoint could use other statistics than the first run did: enter "
                "npx.train_mode() inside its function, or give use_global_stats=True"
            )

    def _as_tensors(self, arrays: Values, options: Values) -> Any:
        """Other arrays are copied, since autograd would not notice an edit of them.

        Those that the call updates also go into `options`, as they are.
        """
        others = [n for n, a in arrays.items() if a is not None and not isinstance(a, torch.Tensor)]
        if others:
            values = {name: _detached(array) for name, array in arrays.items()}
            plain = _call.plain(self.op, values | options | {"ctx": None})
            if self._updates(options):
                options |= {name: arrays[name] for name in self.op.updated}
            arrays |= {name: _tensor(plain[name].copy()) for name in others}
        return arrays.values()

    def forward(self, ctx: Any, options: Values, *tensors: Any) -> Any:
        op, values, saved, known = self.op, options.copy(), {}, {}
        read = read_by_backward(op, options)
        if op.updated and self._updates(options):
            read = read.difference(op.updated)  # so that the next batch may change them
        for name, tensor in zip(self.inputs, tensors, strict=True):
            values.setdefault(name, _detached(tensor))
        if values.get("seed", 0) is None and (draws := self._draws(values)):
            values["seed"], values["offset"] = stream.reserve(draws)
        made = call_as(op.name, _call.run, self.recording, values)
        results = [*map(_tensor, made)] if type(made) is tuple else [_tensor(made)]

        if op.recording:
            saved["record"] = results.pop()
        for name, tensor in zip(self.inputs_and_outputs, (*tensors, *results), strict=False):
            if tensor is not None and name in read:
                saved[name] = tensor
            elif tensor is not None and name in values:
                known[name] = _placeholder(tensor)
        for name in self.gradient_options:
            known[name] = values[name]
        ctx.save_for_backward(*saved.values())
        ctx.set_materialize_grads(False)
        ctx.state = tuple(saved), known, TRAINING.get(), tensors[0].device
        return tuple(results) if len(results) > 1 else results[0]

    def backward(self, ctx: Any, *heads: Any) -> tuple[Any, ...]:
        (names, known, training, device), saved = ctx.state, ctx.saved_tensors
        values = known | dict(zip(names, map(_detached, saved), strict=True))
        for name, head in zip(self.heads, heads, strict=False):
            values[name] = None if head is None else _detached(head).resolve_neg()
        needs = dict(zip(self.inputs, ctx.needs_input_grad[1:], strict=True))
        wanted = [name for name in self.gradient.outputs if needs[name]]
        made = _run_in_mode(training, self._gradients, values, wanted, device) if wanted else {}
        gradients = {name: _tensor(made[name]) for name in wanted}
        if torch.is_grad_enabled():
            tie = functools.partial(_FirstOrderOnly.apply, self.op.name)
            gradients = {name: tie(each, *saved, *heads) for name, each in gradients.items()}
        return None, *map(gradients.get, self.inputs)

    def _gradients(self, values: Values, wanted: list[str], device: torch.device) -> Values:
        op = self.gradient
        if op.optional_outputs and len(wanted) < len(op.outputs):
            values["out"] = tuple(
                empty(shape, dtype, str(device)) if name in wanted else None
                for name, (shape, dtype, *_) in zip(op.outputs, _infer(op, values), strict=False)
            )
        made = _call.run(op, values)
        return dict(zip(op.outputs, items_of(made), strict=False))


def _needs_derivative(value: Any) -> bool:
    if value is None or not isinstance(value, torch.Tensor):
        return False
    if value.requires_grad and torch.is_grad_enabled():
        return True
    forward_ad = torch.autograd.forward_ad
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(value).tangent is not None


def _define(op: Op) -> Function:
    operator = _Operator(op)
    arrays, options = (
        ", ".join(f"{name!r}: {name}" for name in names)
        for names in (operator.inputs, operator.options)
    )
    body = [f"return _call({{{arrays}}}, {{{options}}}, out, req)"]
    return codegen.define(op, __name__, body, {"_call": operator.call})


_FUNCTIONS = {op.name: _define(op) for op in OPS.values() if op.module == "npx" and op.backward}
globals().update(_FUNCTIONS)
__all__ = sorted(_FUNCTIONS)


def __dir__() -> list[str]:
    return __all__
