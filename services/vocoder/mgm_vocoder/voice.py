"""A voice as the flow needs it: the prompt that every hop is solved after."""

from typing import NamedTuple, Self

from safetensors.torch import load, save
from torch import Tensor

from mgm_vocoder.networks.config import FRAMES_PER_TOKEN


class Voice(NamedTuple):
    tokens_P: Tensor
    mel_TM: Tensor  # two frames for each token
    xvector_X: Tensor

    def cut_to(self, tokens: int) -> "Voice":
        return Voice(self.tokens_P[:tokens], self.mel_TM[: tokens * FRAMES_PER_TOKEN], self.xvector_X)

    def to_bytes(self) -> bytes:
        return save({name: tensor.contiguous() for name, tensor in self._asdict().items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(**load(data))
