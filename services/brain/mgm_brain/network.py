"""The brain's language model, as the decoder engine runs it.

Shapes: T rows, D hidden width, B sequences, V vocabulary.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from mgm_omni.engine.layers import Attend, Backbone, DecoderConfig, Rotary
from mgm_omni.weights import Uninitialised, load_strictly


class LanguageModel(nn.Module):
    ids_per_row = 1

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.stacks = (config,)
        self.model = Backbone(config)
        self.lm_head = nn.Linear(config.width, config.vocab, bias=False)

    @classmethod
    def load(
        cls,
        config: DecoderConfig,
        tensors: Mapping[str, Tensor],
        source: Path,
        device: torch.device,
        dtype: torch.dtype,
    ) -> Self:
        with Uninitialised():
            network = cls(config)
        return load_strictly(network, tensors, source, device, dtype)

    def embed(self, rows_T1: Tensor) -> Tensor:
        return self.model.embed_tokens(rows_T1[:, 0])

    def hidden(self, x_TD: Tensor, rotary: Rotary, attends: Sequence[Attend]) -> Tensor:
        return self.model(x_TD, rotary, attends)

    def logits(self, hidden_BD: Tensor) -> Tensor:
        return self.lm_head(hidden_BD)[:, None]
