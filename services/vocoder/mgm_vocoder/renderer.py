"""Running a batch of hops through the flow and HiFT, in the few shapes that have CUDA graphs."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from mgm_omni.graphs import sizes_up_to
from mgm_omni.speech import HOP_TOKENS
from mgm_vocoder.networks.config import CHUNK_TOKENS, FRAMES_PER_TOKEN, MEL_BINS, VocoderConfig
from mgm_vocoder.networks.flow import Flow
from mgm_vocoder.networks.hift import REACH_FRAMES, Hift
from mgm_vocoder.solver import Passage, Solver
from mgm_vocoder.stream import Carry, Hop
from mgm_vocoder.synthesis import Synthesiser, Window
from mgm_vocoder.voice import Voice

T = TypeVar("T")

MAX_PROMPT_TOKENS = 250
CONTEXT_TOKENS = 50
MAX_BATCH_TOKENS = 6400

# A last hop also takes the tokens that the one before could only look at.
_LONGEST_HOP_TOKENS = HOP_TOKENS[-1] + 2 * CHUNK_TOKENS
_PASSAGE_SIZES = range(50, MAX_PROMPT_TOKENS + CONTEXT_TOKENS + _LONGEST_HOP_TOKENS + 1, 50)
_WINDOW_SIZES = (
    HOP_TOKENS[0] * FRAMES_PER_TOKEN,
    *(tokens * FRAMES_PER_TOKEN + 2 * REACH_FRAMES for tokens in (*HOP_TOKENS, _LONGEST_HOP_TOKENS)),
)
_BATCH_SIZES = sizes_up_to(16)


class Shape(NamedTuple):
    """Hops of one shape can share a batch."""

    passage_tokens: int
    window_frames: int


class Renderer:
    def __init__(
        self, folder: Path, config: VocoderConfig, device: torch.device, dtype: torch.dtype, *, graphed: bool
    ) -> None:
        """`graphed` pads every batch to a fixed shape. Without it, the hops of a batch are padded to the longest."""
        self._graphed = graphed
        self._xvector_width = config.flow.xvector_width
        self._solver = Solver(Flow.load(folder / "flow.pt", config.flow, device, dtype), device, graphed=graphed)
        # HiFT's narrow convolutions gain nothing from 16 bits on a CPU.
        hift = Hift.load(folder / "hift.pt", config.hift, device, dtype if device.type == "cuda" else torch.float32)
        self._any_shape_synthesiser = Synthesiser(hift, device, graphed=False)
        self._synthesiser = Synthesiser(hift, device, graphed=True) if graphed else self._any_shape_synthesiser

    @staticmethod
    def shape_of(hop: Hop) -> Shape:
        frames = hop.window_frames if hop.is_whole_stream else _rounded_up(hop.window_frames, _WINDOW_SIZES)
        return Shape(_rounded_up(hop.passage.size, _PASSAGE_SIZES), frames)

    @staticmethod
    def cost_of(hop: Hop) -> int:
        """In tokens, counted so that no batch within MAX_BATCH_TOKENS is larger than the largest size."""
        return max(_rounded_up(hop.passage.size, _PASSAGE_SIZES), MAX_BATCH_TOKENS // _BATCH_SIZES[-1])

    @torch.inference_mode()
    def __call__(self, hops: list[Hop], checkpoint: Callable[[], None] = lambda: None) -> list[tuple[Tensor, Carry]]:
        """Return the samples and the next carry of each hop. All must have the same shape."""
        shape = self.shape_of(hops[0])
        if not self._graphed:
            shape = Shape(max(hop.passage.size for hop in hops), max(hop.window_frames for hop in hops))
        mels = self._solver(self._filled([hop.passage for hop in hops]), shape.passage_tokens, checkpoint)
        windows = [hop.window(mel_TM) for hop, mel_TM in zip(hops, mels, strict=False)]
        frames = next((hop.window_frames for hop in hops if hop.is_whole_stream), shape.window_frames)
        synthesise = self._synthesiser if frames in _WINDOW_SIZES else self._any_shape_synthesiser
        sounds = synthesise(self._filled(windows), frames)
        return [
            (sound.wave_S, hop.next_carry(window, sound.phase))
            for hop, window, sound in zip(hops, windows, sounds, strict=False)
        ]

    @torch.inference_mode()
    def capture_graphs(self) -> None:
        """Run every shape once, the largest first so that the others fit in its memory."""
        nothing = torch.zeros(0, dtype=torch.int64)
        voice = Voice(nothing, torch.zeros(0, MEL_BINS), torch.ones(self._xvector_width))
        for batch in reversed(_BATCH_SIZES):
            # The fewest hops that are padded to this batch size, and so the longest that each of them can be.
            longest = MAX_BATCH_TOKENS // (max((size for size in _BATCH_SIZES if size < batch), default=0) + 1)
            for size in reversed([size for size in _PASSAGE_SIZES if size <= longest]):
                self._solver([Passage(voice, nothing, size)] * batch, size)
            for size in reversed(_WINDOW_SIZES):
                self._synthesiser([Window(torch.zeros(size, MEL_BINS), 0, range(size), 0.0)] * batch, size)

    def _filled(self, items: list[T]) -> list[T]:
        return items + items[:1] * (_rounded_up(len(items), _BATCH_SIZES) - len(items)) * self._graphed


def _rounded_up(size: int, sizes: Iterable[int]) -> int:
    return next((candidate for candidate in sizes if candidate >= size), size)
