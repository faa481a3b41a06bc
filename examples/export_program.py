"""Saves a small recurrent network as a program, for c/stream_program.c and rust/stream_program.rs.

Usage: python export_program.py PROGRAM FRAMES
It also writes some frames as raw float32, and prints what the program makes of them.
"""

import sys

import numpy.typing

from pkg import np, npx

Array = numpy.typing.NDArray[np.float32]

np.random.seed(0)
GATE, OUTPUT = np.random.normal(0, 0.3, (24, 16)), np.random.normal(0, 1, (16, 3))


def step(frame: Array, state: Array) -> tuple[Array, Array]:
    gate = npx.sigmoid(np.concatenate([frame, state]) @ GATE)
    state = gate * state + (1 - gate) * np.tanh(np.tile(frame, 2))
    return npx.softmax(state @ OUTPUT), state


def main(program_path: str, frames_path: str) -> None:
    frames, state = np.random.normal(size=(8, 8)), np.zeros(16)
    npx.compile(step, frames[0], state).save(program_path)
    frames.tofile(frames_path)
    for frame in frames:
        classes, state = step(frame, state)
        print(*(f"{value:.6f}" for value in classes))


if __name__ == "__main__":
    main(*sys.argv[1:])
