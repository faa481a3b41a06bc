"""Run by a free-threaded Python: threads that share all that they may get what one thread gets."""

import functools
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy

import pkg
from pkg import profiler

THREADS, ROUNDS = 8, 40
X = numpy.arange(64, dtype="float32").reshape(1, 1, 8, 8)
WEIGHT = numpy.arange(128, dtype="float32").reshape(2, 64)
shape, row = [2, 2], [1.5, 1.5]  # another thread keeps replacing their items


def change_lists(stop):
    while not stop.is_set():
        for size in (1, 2, 3):
            shape[:] = [int("1000") // 500 for _ in range(size)]
            row[:] = [float("1.5") for _ in range(40 * size)]


@functools.cache
def shared_program(binding):
    return binding.npx.compile(lambda x: numpy.maximum(x.reshape(1, 64) @ WEIGHT.T, 9), X)


def make_calls(binding):
    np, npx = binding.np, binding.npx
    plan = npx.prepare(npx.fully_connected, weight=WEIGHT)
    return [
        lambda n: np.full((n, 2), n, "i2"),
        lambda n: np.ones((2, numpy.int64(n)), "double", "F"),
        lambda n: np.array([[0.5] * n]),
        lambda n: np.array_split(X, n, axis=2)[-1],
        lambda n: np.array_split(X, n, axis=3, copy=True)[0],
        lambda n: np.random.uniform(size=n, seed=n),
        lambda n: np.arange(n, out=numpy.empty(n, "int8")),
        lambda n: npx.one_hot([0, n - 1], n, dtype="bfloat16"),
        lambda n: npx.vjp(npx.pooling, X, kernel=1 + n % 2)[1](X[..., n % 2 :, n % 2 :])["data"],
        lambda n: npx.vjp(npx.dropout, X, p=0.5, seed=n)[0],
        lambda n: npx.dropout(X, p=0.5),  # not in training, whatever other threads are
        lambda n: plan(X + n),
        lambda n: shared_program(binding)(X + n),
        lambda n: pkg.Program.from_bytes(shared_program(binding).to_bytes())(x=(X + n).tolist()),
        lambda n: npx.prepare(npx.fully_connected, weight=WEIGHT + n)(X),
        lambda n: numpy.array(error_of(lambda: np.split(X, n + 1))),
    ]


def error_of(call):
    try:
        call()
    except ValueError as error:
        return str(error)


def work(name, number, start):
    """The first use of everything is in these threads, which race to set it up."""
    start.wait()
    binding, choose = pkg.bind(name), random.Random(number)
    calls, results, drawn = make_calls(binding), [], []
    for _ in range(ROUNDS):
        for place, call in enumerate(calls):
            results.append((place, n := choose.randrange(1, 400), call(n)))
        drawn.append(binding.np.random.uniform(dtype="float64"))
    for _ in range(3):
        large = binding.np.full(32 << 20, number, "uint8")  # its memory is reused
        assert large.min() == large.max() == number
    return results, drawn


def read_changing_lists(name):
    np = pkg.bind(name).np
    for _ in range(3000):
        assert np.ones(shape).shape in ((2,), (2, 2), (2, 2, 2))
        if name == "pybind11":  # the others hand the list to NumPy, which makes no such promise
            assert (np.array(row) == 1.5).all()


def main(name):
    start, stop = threading.Barrier(THREADS), threading.Event()
    with ThreadPoolExecutor(THREADS) as pool:
        with profiler.profile():
            outcomes = [*pool.map(lambda number: work(name, number, start), range(THREADS))]
        changer = pool.submit(change_lists, stop)
        try:
            [*pool.map(read_changing_lists, [name] * 2)]
        finally:
            stop.set()
        changer.result()
    calls = make_calls(pkg.bind(name))
    for results, _ in outcomes:
        for place, n, result in results:
            expected = calls[place](n)
            assert result.dtype == expected.dtype and numpy.array_equal(result, expected), (
                place,
                n,
            )
    assert len({number for _, drawn in outcomes for number in drawn}) == THREADS * ROUNDS
    assert not sys._is_gil_enabled()


if __name__ == "__main__":
    main(sys.argv[1])
