"""Audio to tokens: two encoders, fused by information mining, in windows of 30 s.

Shapes: B windows, T frames at 25 Hz, C encoder width, D the language model's width.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import WhisperFeatureExtractor

from mgm_omni.media.resample import Samples
from mgm_omni.speech import INPUT_RATE_HZ

WINDOW_S = 30
PROJECTOR_TYPES = ("dual_mlp_attn", "dual_mlp")

_WINDOW_FRAMES = 750
_PROJECTOR_WIDTH = 2048


def windows(samples: Samples) -> list[Samples]:
    """A whole number of windows gets one more, silent, as in training."""
    size = WINDOW_S * INPUT_RATE_HZ
    return [samples[start : start + size] for start in range(0, len(samples) + 1, size)]


class MiningProjector(nn.Module):
    """Each frame of the main encoder queries its own two frames of the auxiliary one."""

    def __init__(self, config: Mapping[str, Any], main_width: int, aux_width: int) -> None:
        super().__init__()
        self.frames_per_token: int = config.get("speech_encoder_ds_rate", 5)
        self.unit_length: bool = config.get("speech_norm", False)
        self.dual_query = nn.Sequential(nn.LayerNorm(main_width), nn.Linear(main_width, main_width))
        self.dual_aux = nn.Sequential(nn.LayerNorm(aux_width), nn.Linear(aux_width, main_width))
        self.dual_val = nn.Sequential(nn.LayerNorm(aux_width), nn.Linear(aux_width, main_width))
        self.linear1 = nn.Linear(self.frames_per_token * main_width, _PROJECTOR_WIDTH)
        self.linear2 = nn.Linear(_PROJECTOR_WIDTH, config["hidden_size"])

    def forward(self, main_BTC: Tensor, aux_B2TC: Tensor) -> Tensor:
        pairs_BT2C = aux_B2TC.unflatten(1, (-1, 2))
        scores_BT12 = self.dual_query(main_BTC)[:, :, None] @ self.dual_aux(pairs_BT2C).mT / main_BTC.shape[-1] ** 0.5
        mined_BTC = main_BTC + (scores_BT12.nan_to_num().softmax(-1) @ self.dual_val(pairs_BT2C))[:, :, 0]
        stacked = mined_BTC.unfold(1, self.frames_per_token, self.frames_per_token).mT.flatten(2)
        tokens = self.linear2(F.relu(self.linear1(stacked)))
        return F.normalize(tokens, dim=-1) if self.unit_length else tokens


class Hearing(nn.Module):
    def __init__(
        self, features: WhisperFeatureExtractor, main: nn.Module, aux: nn.Module, projector: MiningProjector
    ) -> None:
        super().__init__()
        self.features, self.main, self.aux, self.projector = features, main, aux, projector
        self.window_tokens = _WINDOW_FRAMES // projector.frames_per_token

    def forward(self, batch: list[Samples]) -> Tensor:
        """Return the tokens of all the windows in a row. Those of the padding are kept: the weights expect them."""
        weight = self.projector.linear1.weight
        padded = np.stack([np.pad(window, (0, WINDOW_S * INPUT_RATE_HZ - len(window))) for window in batch])
        features = self.features(padded, sampling_rate=INPUT_RATE_HZ, return_tensors="pt", device=str(weight.device))
        mel = torch.as_tensor(features["input_features"]).to(weight)
        return self.projector(self.main(mel).last_hidden_state, self.aux(mel).last_hidden_state).flatten(0, 1)
