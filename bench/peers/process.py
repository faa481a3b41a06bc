"""A worker process, which is stopped between turns so that its spinning threads slow no other."""

import json
import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.common import ROOT

# With TWINOPS_ISA=avx2, the peers that can be told keep off AVX-512 too. onnxruntime cannot be.
_HELD_TO_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "DNNL_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


class WorkerError(Exception):
    pass


class WorkerProcess:
    def __init__(
        self,
        python: Path,
        library: str,
        threads: int,
        checkout: Path = ROOT,
        module: str = "bench.peers.worker",
    ) -> None:
        limits = dict.fromkeys(
            ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)
        )
        if os.environ.get("TWINOPS_ISA") == "avx2":
            limits.update(_HELD_TO_AVX2)
        self._process = subprocess.Popen(
            [python, "-m", module, library, str(threads)],
            cwd=checkout,
            env={**os.environ, **limits},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )

    def ask(self, method: str, *arguments: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        self._process.send_signal(signal.SIGCONT)
        try:
            print(json.dumps([method, *arguments]), file=self._process.stdin, flush=True)
        except BrokenPipeError:
            raise WorkerError("its process has ended") from None
        answer = json.loads(self._process.stdout.readline() or '{"error": "its process has ended"}')
        self._process.send_signal(signal.SIGSTOP)
        if "error" in answer:
            raise WorkerError(answer["error"].strip())
        return answer["value"]

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


def serve(make_worker: Callable[[], Any]) -> None:
    """The worker's side: reads a JSON request a line, and answers each with one of its methods."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what a library prints must not pass for an answer
    worker = None
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            worker = worker or make_worker()
            answer = {"value": getattr(worker, method)(*arguments)}
        except Exception:
            answer = {"error": traceback.format_exc(limit=-1)}
        print(json.dumps(answer), file=answers)
