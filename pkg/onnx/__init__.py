"""Runs ONNX models: as a `pkg.Program`, or through the usual parts of onnxruntime's interface."""

from pkg.onnx._model import load
from pkg.onnx._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from pkg.onnx._session import InferenceSession, NodeArg

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_available_providers",
    "get_device",
    "load",
    "set_default_logger_severity",
]


def __dir__() -> list[str]:
    return __all__
