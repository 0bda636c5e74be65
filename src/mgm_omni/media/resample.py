"""The resampler that the models were trained with: a Hann-windowed sinc of width 6, roll-off 0.99."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Samples = NDArray[np.float32]

_WIDTH = 6
_ROLL_OFF = 0.99


def resample(samples: Samples, from_hz: int, to_hz: int) -> Samples:
    """Return ceil(len · to_hz / from_hz) samples."""
    return np.concatenate(list(resample_blocks([samples], from_hz, to_hz)))


def resample_blocks(blocks: Iterable[Samples], from_hz: int, to_hz: int) -> Iterator[Samples]:
    """Resample a signal that comes in blocks. The filter bank grows as the rates' common divisor shrinks."""
    if from_hz == to_hz:
        yield from blocks
        return
    divisor = math.gcd(from_hz, to_hz)
    down, up = from_hz // divisor, to_hz // divisor
    bank, reach = _filter_bank(down, up)

    def filtered(signal: Samples) -> Samples:
        if len(signal) < len(bank):
            return signal[:0]
        return (np.ascontiguousarray(sliding_window_view(signal, len(bank))[::down]) @ bank).ravel()

    held = np.zeros(reach, np.float32)
    for block in blocks:
        held = np.concatenate([held, block])
        yield (out := filtered(held))
        held = held[len(out) // up * down :]
    yield filtered(np.pad(held, (0, reach + down)))[: math.ceil((len(held) - reach) * up / down)]


@lru_cache(maxsize=8)
def _filter_bank(down: int, up: int) -> tuple[Samples, int]:
    """Weights that turn `down` samples, with `reach` more on each side, into `up` samples."""
    cutoff = _ROLL_OFF * min(1, up / down)
    reach = math.ceil(_WIDTH / cutoff)
    offset = np.arange(-reach, reach + down)[:, None] - np.arange(up) * down / up
    u = np.clip(cutoff * offset, -_WIDTH, _WIDTH)
    return (cutoff * np.sinc(u) * np.cos(np.pi * u / (2 * _WIDTH)) ** 2).astype(np.float32), reach
