"""Save an ONNX model as a program for fixed shapes, which then needs neither onnx nor Python."""

import argparse
import os
from collections.abc import Mapping, Sequence
from typing import Any

from pkg._program import Program
from pkg.commands import _models
from pkg.onnx import InferenceSession, load

_TRIALS = 3


def _check(program: Program, model: str, fixed: Mapping[str, Any]) -> None:
    """Runs the program as it will be loaded, beside a session."""
    saved, session = Program.from_bytes(program.to_bytes()), InferenceSession(model)
    values = _models.fixed_inputs(model, fixed)
    for seed in range(_TRIALS):
        inputs = _models.sample_inputs(saved, seed)
        found = _models.difference(saved(*inputs.values()), session.run(None, inputs | values))
        if found > _models.TOLERANCE:
            raise ValueError(
                f"the program differs from the session by {found:.1e} of an output's scale, "
                "so it was not saved"
            )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="twinops-convert", description=__doc__)
    parser.add_argument("model", help="the ONNX file")
    parser.add_argument("program", help="the file to write, such as model.tw")
    _models.add_model_options(parser)
    options = parser.parse_args(arguments)
    with _models.reporting_errors(parser):
        if os.path.exists(options.program) and os.path.samefile(options.model, options.program):
            raise ValueError(f"the program would replace the model, {options.model}")
        program = load(options.model, dict(options.shape), dict(options.fix))
        _check(program, options.model, dict(options.fix))
        program.save(options.program)
    print(f"Saved {options.program}, {len(program.to_bytes()):,} bytes")
    for side, specs in (("input", program.inputs), ("output", program.outputs)):
        for spec in specs:
            print(f"{side:>7}  {spec}")


if __name__ == "__main__":
    main()
