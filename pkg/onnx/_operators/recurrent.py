"""RNN, GRU and LSTM, as `npx.rnn`."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy

from pkg import npx
from pkg.npx._rnn_formats import ONNX_ACTIVATIONS, ONNX_ORDERS
from pkg.onnx._operators.table import operator
from pkg.onnx._values import Tensor, check_size, is_known

_Mode = Literal["rnn_relu", "rnn_tanh", "lstm", "gru", "gru_reset_before"]


def _mode(op_type: str, activations: list[str] | None, linear_before_reset: int) -> _Mode:
    if op_type == "RNN":
        return "rnn_relu" if activations and activations[0].lower() == "relu" else "rnn_tanh"
    return "lstm" if op_type == "LSTM" else "gru" if linear_before_reset else "gru_reset_before"


def _refuse_unusual(node: Any, constants: Mapping[str, Tensor]) -> str | None:
    given = node.attributes.get("activations") or []
    usual = [name.lower() for name in ONNX_ACTIVATIONS[_mode(node.op_type, given, 0)]]
    if [name.lower() for name in given] not in ([], usual, usual * 2):
        return f"attribute 'activations': {given} is not supported"
    for name in filter(None, node.inputs[7:]):
        if constants.get(name) is None or constants[name].any():
            return "peepholes, the input P, are not supported"
    return None


def _parameters(w: Tensor, r: Tensor, b: Tensor, mode: _Mode) -> Tensor:
    """The flat vector. It folds to a constant, which is then packed once, if the weights do."""
    order = ONNX_ORDERS.get(mode, (0,))
    directions, rows, hidden = r.shape
    b = numpy.zeros((directions, 2 * rows), r.dtype) if b is None else b
    if (
        rows != len(order) * hidden
        or w.shape[:2] != r.shape[:2]
        or b.shape != (directions, 2 * rows)
    ):
        raise ValueError(f"W, R and B do not all have {len(order)} gates of {hidden} units")
    parts = [part[d] for d in range(directions) for part in (w, r)]
    parts += [b[d, half : half + rows] for d in range(directions) for half in (0, rows)]
    return numpy.concatenate([p.reshape(len(order), -1)[gate] for p in parts for gate in order])


def _run(
    x: Tensor, weights: list[Tensor], lengths: Tensor, states: list[Tensor], mode: _Mode
) -> Any:
    """Forward, or in both directions. The output is (steps, batch, directions, units)."""
    w, r, b = weights
    directions, _, hidden = r.shape
    check_size([*x.shape[:2], directions, hidden], x)
    y, *last = npx.rnn(
        x,
        _parameters(w, r, b, mode),
        state=states[0],
        state_cell=states[1],
        sequence_length=lengths,
        mode=mode,
        state_size=hidden,
        num_layers=1,
        bidirectional=directions == 2,
        state_outputs=True,
    )
    return y.reshape((*x.shape[:2], directions, hidden)), last


def _run_reversed(
    x: Tensor, weights: list[Tensor], lengths: Tensor, states: list[Tensor], mode: _Mode
) -> Any:
    if lengths is None:
        y, last = _run(x[::-1], weights, None, states, mode)
        return y[::-1], last

    # Each sequence starts at its own end, as the second of two directions does.
    def doubled(arrays: list[Tensor]) -> list[Tensor]:
        return [None if a is None else numpy.concatenate([a, a]) for a in arrays]

    y, last = _run(x, doubled(weights), lengths, doubled(states), mode)
    return y[:, :, 1:], [state[1:] for state in last]


def _declare(op_type: str) -> None:
    @operator(op_type, widens=True, refusal=_refuse_unusual)
    def run(
        x: Tensor,
        w: Tensor,
        r: Tensor,
        b: Tensor = None,
        lengths: Tensor = None,
        h: Tensor = None,
        c: Tensor = None,
        peepholes: Tensor = None,  # all zero, or the model was refused
        *,
        direction: Literal["forward", "reverse", "bidirectional"],
        hidden_size: int | None = None,
        layout: Literal[0, 1] = 0,
        linear_before_reset: int = 0,
        input_forget: Literal[0] = 0,
        activations: list[str] | None = None,
        activation_alpha: list[float] | None = None,  # which none of the usual activations takes
        activation_beta: list[float] | None = None,
    ) -> list[Tensor]:
        if (x.ndim, w.ndim, r.ndim) != (3, 3, 3) or len(r) != 1 + (direction == "bidirectional"):
            raise ValueError(f"X, W and R do not have the shapes of a {direction} layer")
        if hidden_size not in (None, r.shape[2]):
            raise ValueError(f"hidden_size is {hidden_size}, which R does not have")
        if layout:
            x, h, c = (None if a is None else numpy.swapaxes(a, 0, 1) for a in (x, h, c))
        if lengths is not None and is_known(lengths) and (lengths == len(x)).all():
            lengths = None
        sweep = _run_reversed if direction == "reverse" else _run
        mode = _mode(op_type, activations, linear_before_reset)
        y, last = sweep(x, [w, r, b], lengths, [h, c], mode)
        if lengths is not None:  # as in onnxruntime, an empty sequence ends in zeros
            last = [numpy.where(lengths[:, None] > 0, s, s.dtype.type(0)) for s in last]
        if layout:
            return [numpy.swapaxes(a, 0, 1) for a in (y, *last)]
        return [numpy.swapaxes(y, 1, 2), *last]


for _op_type in ("RNN", "GRU", "LSTM"):
    _declare(_op_type)
