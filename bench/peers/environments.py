"""Installs the peers on the side, in `.peers/`. MXNet needs an old NumPy, so it lives alone."""

import subprocess
import sys
from pathlib import Path

from bench.common import ROOT

_TEST_TOOLS = ["numpy", "cffi", "scipy", "pytest", "hypothesis"]

# peer -> (its environment, what to install there)
_PEERS = {
    "torch": ("main", [*_TEST_TOOLS, "torch==2.13.0"]),
    "onnxruntime": ("main", [*_TEST_TOOLS, "onnxruntime", "onnx"]),
    "mkl": ("main", [*_TEST_TOOLS, "mkl"]),
    "neighbours": (
        "main",
        [
            *_TEST_TOOLS,
            "torch==2.13.0",
            "jax",
            "ml_dtypes",
            "dask[distributed]",
            "onnxruntime",
            "onnx",
        ],
    ),
    "models": ("main", [*_TEST_TOOLS, "torch==2.13.0", "onnxruntime", "onnx", "onnxscript"]),
    "rivals": ("rivals", ["numpy", "cffi", "pybind11", "nanobind", "cython", "apache-tvm-ffi"]),
    "mxnet": ("mxnet", ["numpy==1.23.5", "mxnet==2.0.0b1"]),
}


def python_for(peer: str) -> Path | None:
    """The interpreter that has this peer, or None, with the reason printed, if none can."""
    peer = "torch" if peer == "tensors" else peer  # Twinops on PyTorch's tensors
    if peer not in _PEERS:
        return Path(sys.executable)
    environment, packages = _PEERS[peer]
    folder = ROOT / ".peers" / environment
    python, stamp = folder / "bin" / "python", folder / f".installed-{peer}"
    if stamp.exists() and stamp.read_text().split() == packages:
        return python
    print(f"Installing {peer} into {folder.relative_to(ROOT)}", flush=True)
    commands = [] if python.exists() else [[sys.executable, "-m", "venv", str(folder)]]
    for command in [
        *commands,
        [str(python), "-m", "pip", "install", "--only-binary=numpy", *packages],
    ]:
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            reason = (result.stderr.strip() or "no message").splitlines()[-1]
            print(f"Skipping {peer}, which cannot be installed here: {reason}")
            return None
    stamp.write_text(" ".join(packages))
    return python


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(set(_PEERS) - {"neighbours", "models", "rivals"}):
        python_for(name)
