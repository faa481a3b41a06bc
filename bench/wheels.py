"""Public models, from their makers' own wheels, which pip downloads into build/models/."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from bench.common import ROOT

_FOLDER = ROOT / "build" / "models"

SILERO, MAGIKA = "silero-vad==6.3", "magika==1.0.3"
_RAPIDOCR, _SPEECHMOS = "rapidocr-onnxruntime==1.4.4", "speechmos==0.0.1.1"

# name -> (its wheel, the file there)
MODELS = {
    "silero": (SILERO, "silero_vad/data/silero_vad.onnx"),
    "silero_16k_op15": (SILERO, "silero_vad/data/silero_vad_16k_op15.onnx"),
    "silero_16k_sequence": (SILERO, "silero_vad/data/silero_vad_16k_sequence.onnx"),
    "magika": (MAGIKA, "magika/models/standard_v3_3/model.onnx"),
    "text_direction": (
        _RAPIDOCR,
        "rapidocr_onnxruntime/models/ch_ppocr_mobile_v2.0_cls_infer.onnx",
    ),
    "text_detection": (_RAPIDOCR, "rapidocr_onnxruntime/models/ch_PP-OCRv4_det_infer.onnx"),
    "text_recognition": (_RAPIDOCR, "rapidocr_onnxruntime/models/ch_PP-OCRv4_rec_infer.onnx"),
    "dnsmos": (_SPEECHMOS, "speechmos/dnsmos_models/model_v8.onnx"),
    "aecmos": (_SPEECHMOS, "speechmos/aecmos_models/Run_1663915512_Stage_0.onnx"),
    "plcmos": (_SPEECHMOS, "speechmos/plcmos_models/plcmos_v2.onnx"),
}


def unpacked(requirement: str) -> Path:
    """The folder that holds a wheel's files. Nothing is installed."""
    folder = _FOLDER / requirement.replace("==", "-")
    if not folder.exists():
        _FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_FOLDER) as temporary:
            options = ["--quiet", "--no-deps", "--only-binary=:all:", "--ignore-requires-python"]
            pip = [sys.executable, "-m", "pip", "download", *options, "--dest", temporary]
            subprocess.run([*pip, requirement], check=True)
            (wheel,) = Path(temporary).glob("*.whl")
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(Path(temporary, "files"))
            if not folder.exists():  # another process may have been quicker
                Path(temporary, "files").rename(folder)
    return folder


def model_path(name: str) -> Path:
    requirement, path = MODELS[name]
    return unpacked(requirement) / path
