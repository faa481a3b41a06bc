"""Other libraries' recurrent weights, to and from the flat vector of `npx.rnn`."""

from typing import Any

from numpy.typing import NDArray


def rnn_pack(weights: Any, mode: str, source: str = "torch") -> NDArray[Any]:
    """The `parameters` of `npx.rnn`, from weights with another library's names and gate order.

    For "torch", `weights` is the `state_dict()` of a recurrent module or cell. For "onnx" it is a
    dict of a node's `W`, `R`, `B` and attributes. For "keras" it is a layer's `get_weights()`, or a
    dict of its `kernel`, `recurrent_kernel` and `bias`. For those two, a list makes several layers.
    A variant that `npx.rnn` does not compute raises ValueError.
    """
    from pkg.npx._rnn_formats import find_format
    from pkg.npx._rnn_vector import join

    return join(find_format("rnn_pack", source, mode).read(weights, mode), mode)


def rnn_unpack(
    parameters: Any,
    mode: str,
    state_size: int,
    num_layers: int = 1,
    bidirectional: bool = False,
    projection_size: int | None = None,
    source: str = "torch",
) -> Any:
    """The inverse of `rnn_pack`: one dict for "torch", else a list with a dict for each layer.

    The arrays are copies. The number of input features follows from the length of `parameters`.
    """
    from pkg.npx._rnn_formats import find_format
    from pkg.npx._rnn_vector import separate

    write = find_format("rnn_unpack", source, mode).write
    if projection_size is not None and source != "torch":
        raise ValueError(f"rnn_unpack: source={source!r} has no place for a projection")
    options = {
        "mode": mode,
        "state_size": state_size,
        "num_layers": num_layers,
        "bidirectional": bidirectional,
        "projection_size": projection_size,
    }
    return write(separate(parameters, options), mode)
