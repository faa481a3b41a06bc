"""How PyTorch, ONNX and Keras name, shape and order a recurrent network's weights."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from pkg._arrays.convert import as_input
from pkg._arrays.foreign import detached
from pkg.npx._rnn_vector import GATES, PARTS, Network, Parts

_GRUS = ("gru", "gru_reset_before")


def _array(name: str, value: Any, ndim: int | None = None) -> NDArray[Any]:
    array = numpy.asarray(as_input("rnn_pack", name, detached(value), keeps_doubles=False))
    if ndim is not None and array.ndim != ndim:
        raise ValueError(f"rnn_pack: {name} must have {ndim} axes, got shape {array.shape}")
    return array


def _as_dict(weights: Any, source: str) -> dict[str, Any]:
    """Without the entries that are None."""
    if not isinstance(weights, Mapping):
        kind = type(weights).__name__
        raise TypeError(f"rnn_pack: {source} weights must be a dict by name, got {kind}")
    return {name: value for name, value in weights.items() if value is not None}


def _take(layer: dict[str, Any], name: str, ndim: int) -> NDArray[Any]:
    if name not in layer:
        raise ValueError(f"rnn_pack: weights has no {name!r}")
    return _array(name, layer.pop(name), ndim)


def _lowered(value: Any) -> Any:
    """ONNX gives names as bytes, and in any case of letters."""
    value = value.tolist() if isinstance(value, numpy.ndarray) else value
    if isinstance(value, list | tuple):
        return [_lowered(item) for item in value]
    value = value.decode() if isinstance(value, bytes) else value
    return value.lower() if isinstance(value, str) else value


def _check_settings(given: dict[str, Any], needed: dict[str, Any]) -> None:
    """What remains of a layer, once its arrays are taken, may only confirm what we compute."""
    for name, value in given.items():
        if name not in needed:
            raise ValueError(f"rnn_pack: weights has {name!r}, which npx.rnn does not compute")
        if _lowered(value) != _lowered(needed[name]):
            raise ValueError(
                f"rnn_pack: {name}={value!r} is not supported; these weights and this mode need"
                f" {name}={needed[name]!r}"
            )


def _check_gru_mode(mode: str, resets_after: Any, evidence: str) -> None:
    right = "gru" if resets_after else "gru_reset_before"
    if mode != right:
        raise ValueError(
            f"rnn_pack: {evidence} means a GRU that resets {'after' if resets_after else 'before'}"
            f" the product, which is mode={right!r}; got mode={mode!r}"
        )


def _reorder(parts: Parts, order: Sequence[int]) -> Parts:
    """Gate i of the result is gate order[i] of `parts`."""
    for array in parts.values():
        if len(array) % len(order):
            raise ValueError(f"rnn_pack: {len(array)} rows of weights are not {len(order)} gates")
    gates = {name: numpy.split(array, len(order)) for name, array in parts.items()}
    return {name: numpy.concatenate([gates[name][i] for i in order]) for name in parts}


def _restore(parts: Parts, order: Sequence[int]) -> Parts:
    return _reorder(parts, [order.index(gate) for gate in range(len(order))])


# ---- PyTorch, whose gate orders are ours

_TORCH_NAMES = dict(
    zip(("weight_ih", "weight_hh", "weight_hr", "bias_ih", "bias_hh"), PARTS, strict=True)
)
_TORCH_KEY = re.compile(rf"({'|'.join(_TORCH_NAMES)})(?:_l(0|[1-9]\d*)(_reverse)?)?")


def _is_within(path: str, module: str) -> bool:
    return not module or f"{path}.".startswith(f"{module}.")


def select_torch_module(model: Any, prefix: str | None) -> dict[str, Any]:
    """One recurrent module's entries by their own names, with its `nonlinearity` if known."""
    if not isinstance(prefix, str | None):
        raise TypeError(f"rnn_pack: prefix must be a str, got {type(prefix).__name__}")
    is_module = hasattr(model, "get_submodule")
    entries = _as_dict(model.state_dict() if is_module else model, "torch")
    paths = (str(key).rpartition(".") for key in entries)
    modules = list(dict.fromkeys(path for path, _, name in paths if _TORCH_KEY.fullmatch(name)))
    wanted = (prefix or "").removesuffix(".")
    is_exact = prefix is not None and wanted in modules
    found = [wanted] if is_exact else [path for path in modules if _is_within(path, wanted)]
    if not modules:
        raise ValueError(
            "rnn_pack: weights must have at least one layer, with names such as 'weight_ih_l0',"
            f" got {list(entries)[:4]}"
        )
    if len(found) != 1:
        problem = "has several recurrent modules" if found else f"has none at prefix={prefix!r}"
        raise ValueError(f"rnn_pack: weights {problem}; give one of {found or modules} as prefix=")

    # Whatever else the module holds may change what it computes, so it is kept, to be refused.
    (chosen,) = found
    inner = [path for path in modules if path != chosen and _is_within(path, chosen)]
    selected = {
        str(key).removeprefix(f"{chosen}."): value
        for key, value in entries.items()
        if _is_within(str(key), chosen) and not any(_is_within(str(key), path) for path in inner)
    }
    if is_module:
        selected["nonlinearity"] = getattr(model.get_submodule(chosen), "nonlinearity", None)
    return selected


def _read_torch(weights: Any, mode: str) -> Network:
    sweeps: dict[tuple[int, bool], Parts] = {}
    settings = _as_dict(weights, "torch")
    matches = [match for key in settings if (match := _TORCH_KEY.fullmatch(key))]
    if len({match[2] is None for match in matches}) > 1:
        raise ValueError(f"rnn_pack: weights mixes a cell's names with a layer's: {list(settings)}")
    for match in matches:
        parts = sweeps.setdefault((int(match[2] or 0), bool(match[3])), {})
        parts[_TORCH_NAMES[match[1]]] = _array(match[0], settings.pop(match[0]))
    _check_settings(settings, {"nonlinearity": "relu" if mode == "rnn_relu" else "tanh"})
    layers = sorted({layer for layer, _ in sweeps})
    if layers != list(range(len(layers))):
        raise ValueError(f"rnn_pack: the layers must be numbered from 0, got {layers}")
    directions = (False, True) if any(reverse for _, reverse in sweeps) else (False,)
    return [[sweeps.get((layer, reverse), {}) for reverse in directions] for layer in layers]


def _write_torch(network: Network, mode: str) -> dict[str, Any]:
    return {
        f"{theirs}_l{layer}{'_reverse' * direction}": parts[ours]
        for layer, directions in enumerate(network)
        for direction, parts in enumerate(directions)
        for theirs, ours in _TORCH_NAMES.items()
        if ours in parts
    }


# ---- ONNX, whose gates are i, o, f, c and z, r, h

ONNX_ORDERS = {"lstm": (0, 2, 3, 1), "gru": (1, 0, 2), "gru_reset_before": (1, 0, 2)}
ONNX_ACTIVATIONS = {
    "rnn_relu": ["Relu"],
    "rnn_tanh": ["Tanh"],
    "lstm": ["Sigmoid", "Tanh", "Tanh"],
    "gru": ["Sigmoid", "Tanh"],
    "gru_reset_before": ["Sigmoid", "Tanh"],
}


def _onnx_attributes(mode: str, directions: int, hidden: int) -> dict[str, Any]:
    return {
        "hidden_size": hidden,
        "direction": "bidirectional" if directions == 2 else "forward",
        "activations": ONNX_ACTIVATIONS[mode] * directions,
    } | ({"linear_before_reset": int(mode == "gru")} if mode in _GRUS else {})


def _read_onnx_node(node: dict[str, Any], mode: str) -> list[Parts]:
    arrays = {"input_weights": _take(node, "W", 3), "state_weights": _take(node, "R", 3)}
    if "B" in node:
        biases = numpy.array_split(_take(node, "B", 2), 2, axis=1)
        arrays["input_bias"], arrays["state_bias"] = biases
    directions, _, hidden = arrays["state_weights"].shape
    if (counts := {len(array) for array in arrays.values()}) not in ({1}, {2}):
        raise ValueError(f"rnn_pack: W, R and B must all have 1 or 2 directions, got {counts}")
    if "P" in node and _take(node, "P", 2).any():
        raise ValueError("rnn_pack: P holds peepholes, which npx.rnn does not compute")
    if mode in _GRUS:
        value = node.pop("linear_before_reset", 0)
        default = "" if value else ", ONNX's default,"
        _check_gru_mode(mode, value, f"linear_before_reset={value}{default}")
    if node.get("layout") in (0, 1):  # which orders the data's axes, and not the weights'
        del node["layout"]
    activations = _lowered(node.get("activations", []))
    if not activations and mode == "rnn_relu":
        raise ValueError(
            "rnn_pack: an ONNX RNN without activations uses Tanh, which is mode='rnn_tanh';"
            " got mode='rnn_relu'"
        )
    # The schema's default for an RNN names two directions' activations, even on a forward node.
    if not activations or activations == _lowered(ONNX_ACTIVATIONS[mode] * 2):
        node.pop("activations", None)
    defaults = {"layout": 0, "input_forget": 0, "activation_alpha": [], "activation_beta": []}
    _check_settings(node, defaults | _onnx_attributes(mode, directions, hidden))
    order = ONNX_ORDERS.get(mode, (0,))
    return [_reorder({n: a[d] for n, a in arrays.items()}, order) for d in range(directions)]


def _read_onnx(weights: Any, mode: str) -> Network:
    nodes = weights if isinstance(weights, list | tuple) else [weights]
    return [_read_onnx_node(_as_dict(node, "onnx"), mode) for node in nodes]


def _write_onnx_node(layer: list[Parts], mode: str) -> dict[str, Any]:
    directions = [_restore(parts, ONNX_ORDERS.get(mode, (0,))) for parts in layer]
    arrays = {name: numpy.stack([parts[name] for parts in directions]) for name in directions[0]}
    return {
        "W": arrays["input_weights"],
        "R": arrays["state_weights"],
        "B": numpy.hstack([arrays["input_bias"], arrays["state_bias"]]),
        **_onnx_attributes(mode, len(layer), arrays["state_weights"].shape[2]),
    }


def _write_onnx(network: Network, mode: str) -> list[dict[str, Any]]:
    return [_write_onnx_node(layer, mode) for layer in network]


# ---- Keras, whose matrices are transposed, and whose gates are i, f, c, o and z, r, h

_KERAS_ORDERS = {"gru": (1, 0, 2), "gru_reset_before": (1, 0, 2)}
_KERAS_NAMES = ("kernel", "recurrent_kernel", "bias")
_KERAS_PREFIXES = ("", "backward_")
_KERAS_CLASSES = {1: "SimpleRNN", 3: "GRU", 4: "LSTM"}  # by the number of gates
# These settings are for training, or say how data is laid out and which results are returned.
_KERAS_HARMLESS = re.compile(
    r"\w+_(initializer|regularizer|constraint)|(recurrent_)?dropout|seed|unit_forget_bias|trainable"
    r"|name|dtype|autocast|implementation|use_cudnn|unroll|stateful|return_(sequences|state)"
    r"|zero_output_for_mask|time_major|(batch_)?input_(shape|dim|length)"
)


def _keras_settings(config: Mapping[str, Any], mode: str) -> dict[str, Any]:
    """Without the harmless ones, and with the cell's if the layer is a generic RNN."""
    settings = {name: config[name] for name in config if not _KERAS_HARMLESS.fullmatch(str(name))}
    if "cell" in settings:
        settings |= _keras_inner_settings(settings.pop("cell"), mode)
    return settings


def _keras_inner_settings(serialized: Mapping[str, Any], mode: str) -> dict[str, Any]:
    """Of a layer or cell that another wraps."""
    kind, ours = serialized.get("class_name"), _KERAS_CLASSES[GATES[mode]]
    if kind not in (ours, f"{ours}Cell", "RNN"):
        raise ValueError(f"rnn_pack: mode={mode!r} computes Keras's {ours}, got a {kind}")
    return _keras_settings(serialized["config"], mode)


def _name_keras_arrays(arrays: Sequence[Any]) -> dict[str, Any]:
    if len(arrays) not in (2, 3, 4, 6):
        raise ValueError(f"rnn_pack: a Keras layer has 2, 3, 4 or 6 arrays, got {len(arrays)}")
    names = _KERAS_NAMES[: 2 if len(arrays) % 3 else 3]
    return dict(zip((p + name for p in _KERAS_PREFIXES for name in names), arrays, strict=False))


def _read_keras_direction(
    arrays: dict[str, Any], settings: dict[str, Any], is_backward: bool, mode: str
) -> Parts:
    kernel, recurrent, bias = (_KERAS_PREFIXES[is_backward] + name for name in _KERAS_NAMES)
    parts = {
        "input_weights": _take(arrays, kernel, 2).T,
        "state_weights": _take(arrays, recurrent, 2).T,
    }
    if mode in _GRUS and "reset_after" in settings:
        _check_gru_mode(mode, settings["reset_after"], f"reset_after={settings['reset_after']}")
    elif mode in _GRUS and bias not in arrays:
        raise ValueError(
            "rnn_pack: without a bias, a Keras GRU's weights do not show its reset_after;"
            " pass the layer, or a dict that also holds its get_config() or reset_after"
        )
    if bias in arrays:
        values = _array(bias, arrays.pop(bias))
        is_double = mode in _GRUS and values.ndim == 2 and len(values) == 2
        if mode in _GRUS and (is_double or values.ndim == 1):
            evidence = f"{bias} of shape {values.shape}, from reset_after={is_double},"
            _check_gru_mode(mode, is_double, evidence)
        elif values.ndim != 1:
            raise ValueError(f"rnn_pack: mode={mode!r} has no {bias} of shape {values.shape}")
        parts |= zip(("input_bias", "state_bias"), numpy.atleast_2d(values), strict=False)
    needed = {
        "units": parts["state_weights"].shape[1],
        "use_bias": "input_bias" in parts,
        "activation": "relu" if mode == "rnn_relu" else "tanh",
        "recurrent_activation": "sigmoid",
        "reset_after": mode != "gru_reset_before",
        "go_backwards": is_backward,
    }
    _check_settings(settings, needed)
    return _reorder(parts, _KERAS_ORDERS.get(mode, (0,)))


def _read_keras_layer(given: Any, mode: str) -> list[Parts]:
    if hasattr(given, "get_config"):
        given = {**given.get_config(), "weights": given.get_weights()}
    elif isinstance(given, list | tuple):
        given = {"weights": given}
    layer = _as_dict(given, "keras")
    names = [prefix + name for prefix in _KERAS_PREFIXES for name in _KERAS_NAMES]
    if "weights" in layer:
        arrays = _name_keras_arrays(layer.pop("weights"))
    elif not (arrays := {name: layer.pop(name) for name in names if name in layer}):
        raise ValueError("rnn_pack: weights has no 'kernel', nor get_weights() as 'weights'")

    # In a config, None is a value: a linear activation, or directions that are not merged.
    meant = {name: given[name] for name in given if name.endswith(("activation", "merge_mode"))}
    settings = _keras_settings(layer | meant, mode)
    wrapped = [settings.pop(name) for name in ("layer", "backward_layer") if name in settings]
    if wrapped:
        _check_settings(settings, {"merge_mode": "concat"})
    forward, *others = [_keras_inner_settings(inner, mode) for inner in wrapped] or [settings]
    backward = others[0] if others else forward | {"go_backwards": True}
    directions = [_read_keras_direction(arrays, forward, False, mode)]
    if wrapped or arrays:
        directions.append(_read_keras_direction(arrays, backward, True, mode))
    return directions


def _read_keras(weights: Any, mode: str) -> Network:
    is_stack = isinstance(weights, list | tuple) and not any(hasattr(w, "shape") for w in weights)
    return [_read_keras_layer(layer, mode) for layer in (weights if is_stack else [weights])]


def _write_keras_layer(layer: list[Parts], mode: str) -> dict[str, Any]:
    named = {}
    for prefix, ours in zip(_KERAS_PREFIXES, layer, strict=False):
        parts = _restore(ours, _KERAS_ORDERS.get(mode, (0,)))
        biases = numpy.stack([parts["input_bias"], parts["state_bias"]])
        named[f"{prefix}kernel"] = parts["input_weights"].T.copy()
        named[f"{prefix}recurrent_kernel"] = parts["state_weights"].T.copy()
        named[f"{prefix}bias"] = biases if mode == "gru" else biases.sum(axis=0)
    return named


def _write_keras(network: Network, mode: str) -> list[dict[str, Any]]:
    return [_write_keras_layer(layer, mode) for layer in network]


class Format(NamedTuple):
    read: Callable[[Any, str], Network]
    write: Callable[[Network, str], Any]


_FORMATS = {
    "torch": Format(_read_torch, _write_torch),
    "onnx": Format(_read_onnx, _write_onnx),
    "keras": Format(_read_keras, _write_keras),
}


def find_format(subject: str, source: Any, mode: Any) -> Format:
    for name, value, choices in (("mode", mode, tuple(GATES)), ("source", source, tuple(_FORMATS))):
        if not isinstance(value, str) or value not in choices:
            raise ValueError(f"{subject}: {name} must be one of {choices}, got {value!r}")
    if (source, mode) == ("torch", "gru_reset_before"):
        raise ValueError(
            f"{subject}: PyTorch's GRU resets after the product, which is mode='gru'."
            " For mode='gru_reset_before', source must be 'onnx' or 'keras'"
        )
    return _FORMATS[source]
