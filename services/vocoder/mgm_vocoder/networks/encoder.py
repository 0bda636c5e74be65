"""The flow's encoder: embedded speech tokens to features at the frame rate.

Shapes: B streams, N tokens, T positions, D width, H heads, E head width, R = 2T - 1 relative positions.
"""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mgm_omni.speech import LOOKAHEAD_TOKENS
from mgm_vocoder.networks.config import FRAMES_PER_TOKEN, FlowConfig
from mgm_vocoder.networks.layers import CausalConv, attention_bias, join_heads, split_heads

_FRAME_RATE_LAYERS = 4


class Embed(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.out = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))

    def forward(self, x_BTD: Tensor) -> Tensor:
        return self.out(x_BTD) * x_BTD.shape[-1] ** 0.5


class Lookahead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv1d(width, width, LOOKAHEAD_TOKENS + 1)
        self.conv2 = CausalConv(width, width, 3)

    def forward(self, x_BND: Tensor) -> Tensor:
        return x_BND[:, :-LOOKAHEAD_TOKENS] + self.conv2(F.leaky_relu(self.conv1(x_BND.mT)).mT)


class RelativeAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.linear_q, self.linear_k, self.linear_v, self.linear_out = (nn.Linear(width, width) for _ in range(4))
        self.linear_pos = nn.Linear(width, width, bias=False)
        self.pos_bias_u = nn.Parameter(torch.zeros(heads, width // heads))
        self.pos_bias_v = nn.Parameter(torch.zeros(heads, width // heads))

    def forward(self, x_BTD: Tensor, offsets_RD: Tensor, bias_B1TT: Tensor) -> Tensor:
        q, k, v = (split_heads(linear(x_BTD), self.heads) for linear in (self.linear_q, self.linear_k, self.linear_v))
        offsets_HRE = split_heads(self.linear_pos(offsets_RD), self.heads)
        by_offset_BHTR = (q + self.pos_bias_v[:, None]) * q.shape[-1] ** -0.5 @ offsets_HRE.mT
        bias_BHTT = _by_key(by_offset_BHTR) + bias_B1TT
        attended = F.scaled_dot_product_attention(q + self.pos_bias_u[:, None], k, v, bias_BHTT)
        return self.linear_out(join_heads(attended))


def _by_key(by_offset_BHTR: Tensor) -> Tensor:
    """Entry (i, j) is entry (i, T - 1 - i + j): rows that are read one column shorter slide into place."""
    size, offsets = by_offset_BHTR.shape[-2:]
    flat = by_offset_BHTR.flatten(2)[..., size - 1 : size - 1 + size * (offsets - 1)]
    return flat.unflatten(2, (size, offsets - 1))[..., :size]


class Layer(nn.Module):
    def __init__(self, config: FlowConfig) -> None:
        super().__init__()
        width, inner = config.encoder_width, config.encoder_mlp_width
        self.norm_mha = nn.LayerNorm(width, eps=1e-12)
        self.self_attn = RelativeAttention(width, config.encoder_heads)
        self.norm_ff = nn.LayerNorm(width, eps=1e-12)
        self.feed_forward = nn.Sequential(
            OrderedDict(w_1=nn.Linear(width, inner), silu=nn.SiLU(), w_2=nn.Linear(inner, width))
        )

    def forward(self, x_BTD: Tensor, offsets_RD: Tensor, bias_B1TT: Tensor) -> Tensor:
        x_BTD = x_BTD + self.self_attn(self.norm_mha(x_BTD), offsets_RD, bias_B1TT)
        return x_BTD + self.feed_forward(self.norm_ff(x_BTD))


class Layers(nn.ModuleList):
    def forward(self, x_BTD: Tensor, lengths_B: Tensor, chunk: int | None) -> Tensor:
        _, size, width = x_BTD.shape
        rates = 10000 ** -(torch.arange(0, width, 2, device=x_BTD.device) / width)
        angles = torch.arange(size - 1, -size, -1, device=x_BTD.device)[:, None] * rates
        offsets_RD = torch.stack([angles.sin(), angles.cos()], -1).flatten(1).to(x_BTD.dtype)
        bias_B1TT = attention_bias(lengths_B, size, chunk, x_BTD.dtype)
        for layer in self:
            x_BTD = layer(x_BTD, offsets_RD, bias_B1TT)
        return x_BTD


class Encoder(nn.Module):
    def __init__(self, config: FlowConfig) -> None:
        super().__init__()
        width = config.encoder_width
        self.embed = Embed(width)
        self.pre_lookahead_layer = Lookahead(width)
        self.encoders = Layers(Layer(config) for _ in range(config.encoder_layers))
        self.up_layer = nn.Sequential(OrderedDict(conv=CausalConv(width, width, 5)))
        self.up_embed = Embed(width)
        self.up_encoders = Layers(Layer(config) for _ in range(_FRAME_RATE_LAYERS))
        self.after_norm = nn.LayerNorm(width)

    def forward(self, x_BND: Tensor, present_BN: Tensor, lengths_B: Tensor, chunk: int | None) -> Tensor:
        """The last three positions are only looked at. `lengths_B` counts the tokens that yield frames."""
        x_BND = self.pre_lookahead_layer(self.embed(x_BND) * present_BN[..., None])
        x_BTD = self.encoders(x_BND, lengths_B, chunk).repeat_interleave(FRAMES_PER_TOKEN, dim=1)
        x_BTD = self.up_embed(self.up_layer(x_BTD))
        return self.after_norm(
            self.up_encoders(x_BTD, lengths_B * FRAMES_PER_TOKEN, chunk and chunk * FRAMES_PER_TOKEN)
        )
