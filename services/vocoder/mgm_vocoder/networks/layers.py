"""Pieces that the flow's encoder and estimator share.

Shapes: B streams, T positions, C channels, H heads, E head width.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class CausalConv(nn.Conv1d):
    def forward(self, input: Tensor) -> Tensor:
        """BTC to BTC."""
        return super().forward(F.pad(input.mT, (self.kernel_size[0] - 1, 0))).mT


def attention_bias(lengths_B: Tensor, size: int, chunk: int | None, dtype: torch.dtype) -> Tensor:
    """B1TT: hides padding and, unless `chunk` is None, every later chunk."""
    index_T = torch.arange(size, device=lengths_B.device)
    visible = index_T < lengths_B[:, None, None, None]
    if chunk:
        visible = visible & (index_T // chunk <= index_T[:, None] // chunk)
    return torch.zeros_like(visible, dtype=dtype).masked_fill(~visible, -torch.inf)


def split_heads(x_BTC: Tensor, heads: int) -> Tensor:
    return x_BTC.unflatten(-1, (heads, -1)).transpose(-3, -2)


def join_heads(x_BHTE: Tensor) -> Tensor:
    return x_BHTE.transpose(1, 2).flatten(2)
