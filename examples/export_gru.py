"""Writes a GRU, a dense layer and a signal for examples/c/stream_gru.c, and prints their output.

Usage: python export_gru.py FILE
"""

import sys

from pkg import np, npx

FEATURES, HIDDEN, OUTPUTS, STEPS = 3, 16, 2, 8


def main(path: str) -> None:
    np.random.seed(0)
    shapes = {
        "weight_ih_l0": (3 * HIDDEN, FEATURES),
        "weight_hh_l0": (3 * HIDDEN, HIDDEN),
        "bias_ih_l0": (3 * HIDDEN,),
        "bias_hh_l0": (3 * HIDDEN,),
    }
    # A trained torch.nn.GRU's state_dict() has these names.
    gru = npx.rnn_pack(
        {name: np.random.normal(0, 0.3, size) for name, size in shapes.items()}, "gru"
    )
    weight, bias = np.random.normal(size=(OUTPUTS, HIDDEN)), np.random.normal(size=OUTPUTS)
    signal = np.random.normal(size=(STEPS, 1, FEATURES))

    with open(path, "wb") as file:
        for array in (np.array([FEATURES, HIDDEN, OUTPUTS]), gru, weight, bias, signal):
            array.tofile(file)

    states = npx.rnn(signal, gru, mode="gru", state_size=HIDDEN, num_layers=1)
    np.savetxt(sys.stdout, npx.fully_connected(states, weight, bias), "%.6f")


if __name__ == "__main__":
    main(sys.argv[1])
