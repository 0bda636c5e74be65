"""Rates, sizes and limits on which the mouth, the vocoder and the gateway agree."""

from collections.abc import AsyncIterator, Sized
from itertools import chain, repeat

from mgm_omni.errors import InvalidRequest, TooLarge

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


def check_speakable(text: str) -> None:
    if not text.strip("\ufeff").strip():
        raise InvalidRequest("The text is empty. Give something to say.")


def pcm_seconds(pcm: Sized) -> float:
    """How long 16-bit output lasts."""
    return len(pcm) / 2 / OUTPUT_RATE_HZ


async def in_hops(speech: AsyncIterator[list[int]]) -> AsyncIterator[tuple[list[int], bool]]:
    """Yield each hop's tokens, and whether it is the last. Cuts go by count, so timing never changes the sound."""
    sizes = chain([HOP_TOKENS[0] + LOOKAHEAD_TOKENS], HOP_TOKENS[1:], repeat(HOP_TOKENS[-1]))
    pending: list[int] = []
    size = next(sizes)
    async for tokens in speech:
        pending += tokens
        start = 0
        while len(pending) - start >= size:
            yield pending[start : start + size], False
            start, size = start + size, next(sizes)
        del pending[:start]
    yield pending, True
