"""The three spectrograms that describe a reference clip.

Shapes: S samples, T frames, F Fourier bins, M mel bins.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from mgm_omni.speech import INPUT_RATE_HZ, OUTPUT_RATE_HZ
from mgm_vocoder.networks.config import FRAME_SAMPLES, MEL_BINS


def whisper_mel(wave_S: Tensor) -> Tensor:
    """MT, from 16 kHz, for the speech tokenizer."""
    power_FT = _power(wave_S, size=400, hop=160, edge=200)[:, :-1]
    log_MT = (_slaney_filters(INPUT_RATE_HZ, 400, 128, 8000) @ power_FT).clamp(min=1e-10).log10()
    return ((log_MT.clamp(min=log_MT.max() - 8) + 4) / 4).float()


def flow_mel(wave_S: Tensor, top_hz: float) -> Tensor:
    """MT, from 24 kHz: what the flow makes and HiFT reads."""
    size = 4 * FRAME_SAMPLES
    magnitude_FT = (_power(wave_S, size, FRAME_SAMPLES, edge=(size - FRAME_SAMPLES) // 2) + 1e-9).sqrt()
    return (_slaney_filters(OUTPUT_RATE_HZ, size, MEL_BINS, top_hz) @ magnitude_FT).clamp(min=1e-5).log().float()


def kaldi_fbank(wave_S: Tensor) -> Tensor:
    """TM, from 16 kHz, for the speaker encoder."""
    frames = wave_S.double().unfold(0, 400, 160)
    frames = frames - frames.mean(1, keepdim=True)
    emphasised = frames - 0.97 * torch.cat([frames[:, :1], frames[:, :-1]], 1)
    window = torch.hann_window(400, periodic=False, dtype=torch.float64) ** 0.85
    power_TF = torch.fft.rfft(emphasised * window, 512).abs().square()
    low, high = (1127 * math.log1p(hz / 700) for hz in (20, 8000))
    bins_F = 1127 * torch.log1p(_bin_hz(INPUT_RATE_HZ, 512) / 700)
    filters_MF = _triangles(torch.linspace(low, high, 82, dtype=torch.float64), bins_F)
    return (power_TF @ filters_MF.T).clamp(min=2**-23).log().float()


def _power(wave_S: Tensor, size: int, hop: int, edge: int) -> Tensor:
    padded_S = F.pad(wave_S.double()[None], (edge, edge), "reflect")[0]
    window = torch.hann_window(size, dtype=torch.float64)
    return torch.stft(padded_S, size, hop, window=window, center=False, return_complex=True).abs().square()


def _slaney_filters(rate_hz: int, size: int, bins: int, top_hz: float) -> Tensor:
    """Slaney's scale is linear up to 1 kHz, which is 15 mels, and logarithmic above."""
    log_step = math.log(6.4) / 27
    mels = torch.linspace(0, 15 + math.log(top_hz / 1000) / log_step, bins + 2, dtype=torch.float64)
    edges_hz = torch.where(mels < 15, mels * 200 / 3, 1000 * torch.exp((mels - 15) * log_step))
    return _triangles(edges_hz, _bin_hz(rate_hz, size)) * (2 / (edges_hz[2:] - edges_hz[:-2]))[:, None]


def _bin_hz(rate_hz: int, size: int) -> Tensor:
    return torch.fft.rfftfreq(size, 1 / rate_hz, dtype=torch.float64)


def _triangles(edges: Tensor, points_F: Tensor) -> Tensor:
    left, peak, right = edges[:-2, None], edges[1:-1, None], edges[2:, None]
    return torch.minimum((points_F - left) / (peak - left), (right - points_F) / (right - peak)).clamp(min=0)
