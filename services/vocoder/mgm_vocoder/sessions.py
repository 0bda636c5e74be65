"""Networks that come as ONNX files."""

from functools import cache
from pathlib import Path

import onnxruntime

from mgm_omni.errors import SetupError
from mgm_omni.hub import require


@cache
def _share_one_arena() -> None:
    """Otherwise each session keeps all the memory that its largest input ever needed."""
    arena = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = onnxruntime.OrtMemoryInfo("Cpu", arena, 0, onnxruntime.OrtMemType.DEFAULT)
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg({}))


def open_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    require(path)
    _share_one_arena()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # errors only
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads would starve other services
    options.add_session_config_entry("session.use_env_allocators", "1")
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise SetupError(f"{path} cannot be loaded. Download the model again. {error}") from None
