"""What differs between the released brain and `lite`."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from mgm_brain.network import LanguageModel
from mgm_brain.prompt import Control, Piece, Turn
from mgm_omni.engine.sampler import SamplingRules
from mgm_omni.media.audio import check_duration, decode_audio, from_pcm16
from mgm_omni.media.resample import Samples
from mgm_omni.tokenizer import Tokenizer
from mgm_protos.v1.common_pb2 import Media

AUDIO_KINDS = (Media.KIND_AUDIO, Media.KIND_PCM)


class File(NamedTuple):
    kind: int
    data: bytes

    def samples(self, max_s: float) -> Samples:
        if self.kind == Media.KIND_AUDIO:
            return decode_audio(self.data, max_s)
        check_duration(len(self.data) // 2, max_s)
        return from_pcm16(self.data)


class ContextOverflow(Exception):
    """The prompt needs more positions than there is room for."""


class Model(Protocol):
    fingerprint: str
    network: LanguageModel
    tokenizer: Tokenizer
    sampling: SamplingRules
    stop: Control
    default_max_tokens: int
    # Its prompt ends where a space would come, so its reply begins with that space.
    starts_with_space: bool

    async def perceive(self, file: File, room: int) -> list[Piece]:
        """Turn a file into pieces of prompt. Raise ContextOverflow early if they would pass `room` positions."""

    def layout(self, turns: list[Turn]) -> Iterator[Piece]:
        """The chat template."""
