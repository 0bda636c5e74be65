"""Rates, sizes and limits on which the mouth, the vocoder and the gateway agree."""

from collections.abc import Iterator
from itertools import accumulate, chain, repeat

from mgm_omni.errors import TooLarge

INPUT_RATE_HZ = 16_000
OUTPUT_RATE_HZ = 24_000
TOKENS_PER_S = 25
LOOKAHEAD_TOKENS = 3
# A short first hop starts playback early; long later ones spread the cost of the vocoder's window.
HOP_TOKENS = (25, 50, 100, 200)
MAX_TEXT_CHARACTERS = 4_000_000


def check_text_length(characters: int) -> None:
    if characters > MAX_TEXT_CHARACTERS:
        raise TooLarge(f"The text is over the limit of {MAX_TEXT_CHARACTERS:,} characters. Send it in parts.")


def hop_ends() -> Iterator[int]:
    """How many tokens of a stream have been sent by the end of each hop."""
    return (end + LOOKAHEAD_TOKENS for end in accumulate(chain(HOP_TOKENS, repeat(HOP_TOKENS[-1]))))
