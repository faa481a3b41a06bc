"""What the commands share: their options, inputs to try a model on, and comparing results."""

import argparse
import ast
import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy
from numpy.typing import NDArray

from pkg._program import Program

TOLERANCE = 1e-4  # of an output's scale

Arrays = dict[str, NDArray[Any]]


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if not name or not re.fullmatch(r"[(\[]?(\s*\d+\s*([,x]|(?=[)\]]?$)))*[)\]]?", sizes):
        raise argparse.ArgumentTypeError(f"expected something like input=1,576, got {text!r}")
    return name, tuple(map(int, re.findall(r"\d+", sizes)))


def _value(text: str) -> tuple[str, Any]:
    name, _, value = text.rpartition("=")
    with contextlib.suppress(ValueError, SyntaxError):
        if name:
            return name, ast.literal_eval(re.sub("true|false", lambda m: m[0].title(), value))
    raise argparse.ArgumentTypeError(f"expected something like sr=16000 or size=3,4, got {text!r}")


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Each of `shape` and `fix` becomes a list of pairs."""
    for option, kind, metavar, text in [
        ("--shape", _shape, "NAME=1,576", "the shape of an input that has open dimensions"),
        ("--fix", _value, "NAME=16000", "a value for an input, which is then an input no more"),
    ]:
        parser.add_argument(
            option, type=kind, action="append", default=[], metavar=metavar, help=text
        )


@contextlib.contextmanager
def reporting_errors(parser: argparse.ArgumentParser) -> Iterator[None]:
    """Ends the command with the message of an error that the user can mend."""
    try:
        yield
    except (
        OSError,
        ValueError,
        TypeError,
        IndexError,
        OverflowError,
        MemoryError,
        ImportError,
    ) as e:
        parser.exit(1, f"{parser.prog}: {e}\n")


def sample_inputs(program: Program, seed: int = 0) -> Arrays:
    """Floats from 0 to 1, which nearly any function takes, and integers as varied as it allows."""
    generator, inputs = numpy.random.default_rng(seed), {}
    for integers in (128, 2, 1):
        for name, shape, dtype in program.inputs:
            limit = min(integers, 2) if dtype.kind == "b" else integers
            drawn = generator.random(shape) * (limit if dtype.kind in "biu" else 1)
            inputs[name] = numpy.asarray(drawn // 1 if dtype.kind in "biu" else drawn, dtype)
        with contextlib.suppress(IndexError):
            program(*inputs.values())
            break
    return inputs


def fixed_inputs(path: str, fixed: Mapping[str, Any]) -> Arrays:
    """The values of `--fix` as a session takes them."""
    from pkg.onnx._model import Model

    return Model(path).fixed_arrays(fixed)


def difference(results: Sequence[NDArray[Any]], references: Sequence[NDArray[Any]]) -> float:
    """The largest, as a share of its reference's largest element. Equal NaNs do not differ."""
    worst = 0.0
    for result, reference in zip(results, references, strict=True):
        if result.shape != reference.shape or result.dtype != reference.dtype:
            return numpy.inf
        ours, theirs = result.astype(float), reference.astype(float)
        finite = numpy.isfinite(ours) & numpy.isfinite(theirs)
        if not numpy.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
            return numpy.inf
        if error := numpy.abs(ours[finite] - theirs[finite]).max(initial=0):
            worst = max(worst, error / (numpy.abs(theirs[finite]).max() or 1))
    return float(worst)
