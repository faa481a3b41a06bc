"""One library in a process of its own."""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy

from bench.common import make_arrays, python_timer, round_timer
from bench.peers.libraries import LOADERS, Library
from bench.peers.process import serve
from bench.workloads import Code


def _sample(array: Any) -> Any:
    """Of a large result, elements a prime apart: comparing them all would take minutes."""
    return array.ravel()[:: 101 if array.size > 2**22 else 1]


class Worker:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._rounds: dict[str, Callable[[], float]] = {}

    def version(self) -> str:
        return self._library.version

    def _flatten(self, result: Any) -> list[Any]:
        if isinstance(result, dict):
            result = list(result.values())
        if isinstance(result, list | tuple):
            return [array for item in result for array in self._flatten(item)]
        return [result if isinstance(result, numpy.ndarray) else self._library.to_numpy(result)]

    def prepare(
        self, label: str, arrays: str, code: list[str], seconds: float, result_file: str
    ) -> list[tuple[int, ...]]:
        """Works out how many calls make a round. Saves one call's results; returns their shapes."""
        library, source = self._library, Code(*code)
        names = {
            name: library.from_numpy(value) if isinstance(value, numpy.ndarray) else value
            for name, value in make_arrays(arrays).items()
        }
        names.update(library.names, numpy=numpy)
        loop = python_timer(source, names)
        result = eval(source.compare, {**names, "result": eval(source.expression, names)})
        results = self._flatten(result)
        numpy.savez(result_file, *map(_sample, results))

        def timer(calls: int) -> float:
            taken = loop(calls)
            start = time.perf_counter()
            library.wait()
            return taken + time.perf_counter() - start

        self._rounds[label] = round_timer(timer, seconds)
        return [array.shape for array in results]

    def time(self, label: str) -> float:
        return self._rounds[label]()

    def clear(self) -> None:
        self._rounds.clear()


if __name__ == "__main__":
    serve(lambda: Worker(LOADERS[sys.argv[1]](int(sys.argv[2]))))
