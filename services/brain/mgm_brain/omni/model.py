"""How the released brain perceives media and lays out a conversation."""

import asyncio
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from mgm_brain.model import AUDIO_KINDS, ContextOverflow, File
from mgm_brain.omni.checkpoint import FILES, Checkpoint
from mgm_brain.omni.hearing import WINDOW_S, windows
from mgm_brain.omni.sight import frames_to_take, token_grid
from mgm_brain.pictures import decode_frames, decode_picture
from mgm_brain.prompt import Control, Embedded, Part, Piece, Turn
from mgm_brain.settings import BrainSettings
from mgm_brain.worker import Worker
from mgm_omni import hub
from mgm_omni.engine.sampler import SamplingRules
from mgm_omni.media.audio import AudioTooLong
from mgm_omni.tokenizer import Tokenizer
from mgm_protos.v1.common_pb2 import Media

_START, _END = Control("<|im_start|>"), Control("<|im_end|>")
_DEFAULT_SYSTEM = Turn("system", [Part(None, ["You are a helpful assistant."])])
_GPU_BATCH_WINDOWS = 16


class OmniModel:
    stop = _END
    default_max_tokens = 4096
    starts_with_space = False

    def __init__(self, settings: BrainSettings, device: torch.device, dtype: torch.dtype) -> None:
        checkpoint = Checkpoint(settings, device, dtype)
        self.network = checkpoint.language_model()
        self.sight = checkpoint.sight()
        self.hearing = checkpoint.hearing()
        self.tokenizer = Tokenizer(checkpoint.folder)
        self.sampling = SamplingRules.of_checkpoint(checkpoint.folder)
        self.fingerprint = hub.fingerprint(checkpoint.folder, FILES)
        self._exact = settings.exact
        self._batch_windows = _GPU_BATCH_WINDOWS if device.type == "cuda" else 1
        self._worker = Worker("encoders")

    async def perceive(self, file: File, room: int) -> list[Piece]:
        if file.kind in AUDIO_KINDS:
            return [await self._hear(file, room)]
        pixels_FCHW = await asyncio.to_thread(self._pixels, file)
        if math.prod(token_grid(pixels_FCHW)) > room:
            raise ContextOverflow
        seen = await self._worker.run(self.sight, pixels_FCHW)
        return [Control("<|vision_start|>"), seen, Control("<|vision_end|>"), "\n"]

    def layout(self, turns: list[Turn]) -> Iterator[Piece]:
        for role, parts in turns if turns[0].role == "system" else [_DEFAULT_SYSTEM, *turns]:
            yield from (_START, f"{role}\n")
            for index, part in enumerate(parts):
                if index and part.kind is None and parts[index - 1].kind in AUDIO_KINDS:
                    yield "\n"
                yield from part.pieces
            yield from (_END, "\n")
        yield from (_START, "assistant\n")

    def _pixels(self, file: File) -> Tensor:
        if file.kind == Media.KIND_VIDEO:
            return self.sight.fit_video(decode_frames(file.data, frames_to_take))
        return self.sight.fit_picture(decode_picture(file.data, flatten=not self._exact))

    async def _hear(self, file: File, room: int) -> Embedded:
        try:
            samples = await asyncio.to_thread(file.samples, room // self.hearing.window_tokens * WINDOW_S)
        except AudioTooLong:
            raise ContextOverflow from None
        cut, size = windows(samples), self._batch_windows
        tokens = [await self._worker.run(self.hearing, cut[start : start + size]) for start in range(0, len(cut), size)]
        return Embedded(torch.cat(tokens))
