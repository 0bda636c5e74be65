"""What a stream carries from hop to hop, and what each hop has to solve and synthesise. No network runs here.

Shapes: N tokens, T frames, M mel bins.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import torch
from safetensors.torch import load, save
from torch import Tensor

from mgm_omni.speech import LOOKAHEAD_TOKENS
from mgm_vocoder.networks.config import CHUNK_TOKENS, FRAMES_PER_TOKEN, MEL_BINS
from mgm_vocoder.networks.hift import REACH_FRAMES
from mgm_vocoder.solver import Passage
from mgm_vocoder.synthesis import Window
from mgm_vocoder.voice import Voice


@dataclass(frozen=True)
class Carry:
    # The stream's tokens from `first_token` on: the flow's left context, then those not yet solved.
    tokens_N: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.int64))
    first_token: int = 0
    solved_tokens: int = 0
    # The latest frames: HiFT's left context, then those not yet emitted.
    mel_TM: Tensor = field(default_factory=lambda: torch.zeros(0, MEL_BINS))
    emitted_frames: int = 0
    phase: float = 0.0

    @property
    def received_tokens(self) -> int:
        return self.first_token + len(self.tokens_N)

    def with_tokens(self, tokens: list[int]) -> Self:
        return replace(self, tokens_N=torch.cat([self.tokens_N, torch.tensor(tokens, dtype=torch.int64)]))

    def to_bytes(self) -> bytes:
        numbers = [self.first_token, self.solved_tokens, self.emitted_frames, self.phase]
        tensors = {"tokens": self.tokens_N, "mel": self.mel_TM, "numbers": torch.tensor(numbers, dtype=torch.float64)}
        return save({name: tensor.contiguous() for name, tensor in tensors.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if not data:
            return cls()
        tensors = load(data)
        first_token, solved_tokens, emitted_frames, phase = tensors["numbers"].tolist()
        return cls(tensors["tokens"], int(first_token), int(solved_tokens), tensors["mel"], int(emitted_frames), phase)


@dataclass(frozen=True)
class Hop:
    voice: Voice
    carry: Carry
    final: bool
    # How many solved tokens stay as the flow's left context. A multiple of the mask's chunk.
    context_tokens: int
    seed: int | None

    @property
    def solvable_tokens(self) -> int:
        """Counted from the stream's start. Until the end, frames are final only in whole chunks of the mask."""
        if self.final:
            return self.carry.received_tokens
        seen = self.carry.received_tokens - LOOKAHEAD_TOKENS
        return max(seen - (len(self.voice.tokens_P) + seen) % CHUNK_TOKENS, self.carry.solved_tokens)

    @property
    def has_work(self) -> bool:
        return self.solvable_tokens > self.carry.solved_tokens

    @property
    def passage(self) -> Passage:
        first = self.carry.first_token
        return Passage(self.voice, self.carry.tokens_N, self.solvable_tokens - first, first)

    @property
    def window_frames(self) -> int:
        return len(self.carry.mel_TM) + (self.solvable_tokens - self.carry.solved_tokens) * FRAMES_PER_TOKEN

    @property
    def is_whole_stream(self) -> bool:
        """Its window has the stream's start at one edge and its end at the other, so neither can be padded."""
        return self.final and self.carry.emitted_frames <= REACH_FRAMES

    def window(self, passage_mel_TM: Tensor) -> Window:
        carry, frames = self.carry, self.solvable_tokens * FRAMES_PER_TOKEN
        new_mel_TM = passage_mel_TM[(carry.solved_tokens - carry.first_token) * FRAMES_PER_TOKEN :]
        stop = frames if self.final else max(frames - REACH_FRAMES, carry.emitted_frames)
        emit = range(carry.emitted_frames, stop)
        return Window(torch.cat([carry.mel_TM, new_mel_TM]), frames - self.window_frames, emit, carry.phase, self.seed)

    def next_carry(self, window: Window, phase: float) -> Carry:
        first_token = max(self.solvable_tokens - self.context_tokens, 0)
        return Carry(
            tokens_N=self.carry.tokens_N[first_token - self.carry.first_token :],
            first_token=first_token,
            solved_tokens=self.solvable_tokens,
            mel_TM=window.mel_TM[max(window.emit.stop - REACH_FRAMES - window.start, 0) :],
            emitted_frames=window.emit.stop,
            phase=phase,
        )
