"""Networks that come as ONNX files."""

from pathlib import Path

import onnxruntime

from mgm_omni.errors import SetupError
from mgm_omni.hub import require


def open_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    require(path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # errors only
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads would starve other services
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise SetupError(f"{path} cannot be loaded. Download the model again. {error}") from None
