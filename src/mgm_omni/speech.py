"""Rates and hop sizes on which the mouth, the vocoder and the gateway agree."""

from collections.abc import Iterator
from itertools import accumulate, chain, repeat

INPUT_RATE_HZ = 16_000
OUTPUT_RATE_HZ = 24_000
TOKENS_PER_S = 25
LOOKAHEAD_TOKENS = 3
# A short first hop starts playback early; long later ones spread the cost of the vocoder's window.
HOP_TOKENS = (25, 50, 100, 200)


def hop_ends() -> Iterator[int]:
    """How many tokens of a stream have been sent by the end of each hop."""
    return (end + LOOKAHEAD_TOKENS for end in accumulate(chain(HOP_TOKENS, repeat(HOP_TOKENS[-1]))))
