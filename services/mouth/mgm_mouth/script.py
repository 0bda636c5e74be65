"""From text that is still arriving to the chunks of text tokens that the SpeechLM is fed."""

import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import NamedTuple

from mgm_mouth.rules import Rules
from mgm_mouth.spoken import Span, SpokenForm, is_sayable
from mgm_omni.tokenizer import Tokenizer

# Qwen's tokenizer never merges across these places.
_LAST_TOKEN_BOUNDARY = re.compile(r"(?s).*(?:\S(?= )|[\u4e00-\u9fff](?=[，。！？；]))")


class Unit(NamedTuple):
    """Text tokens that a chunk never divides."""

    ids: list[int]
    ends_sentence: bool
    # Dropped at the start of a chunk, so that no chunk is only marks.
    blank: bool
    # How many characters of the written text are covered so far.
    written: int


async def spoken_spans(deltas: AsyncIterator[str]) -> AsyncIterator[Span]:
    form = SpokenForm()
    async for delta in deltas:
        for span in form.feed(delta):
            yield span
    for span in form.feed("", last=True):
        yield span


async def spoken_units(deltas: AsyncIterator[str], tokenizer: Tokenizer) -> AsyncIterator[Unit]:
    async for span in spoken_spans(deltas):
        yield Unit(tokenizer.encode(span.text), span.ends_sentence, not is_sayable(span.text), span.written)


async def exact_units(deltas: AsyncIterator[str], tokenizer: Tokenizer) -> AsyncIterator[Unit]:
    """The text as written, token by token, each judged by its own characters as the authors do."""

    def units(text: str) -> list[Unit]:
        texts = ((id_, tokenizer.decode([id_])) for id_ in tokenizer.encode(text))
        return [Unit([id_], ends_sentence(text), is_blank(text), written) for id_, text in texts]

    held, written = "", 0
    async for delta in deltas:
        searched = max(len(held) - 1, 0)
        held += delta
        if settled := _LAST_TOKEN_BOUNDARY.match(held, searched):
            written += settled.end()
            for unit in units(held[: settled.end()]):
                yield unit
            held = held[settled.end() :]
    written += len(held)
    for unit in units(held):
        yield unit


def ends_sentence(token_text: str) -> bool:
    return token_text.startswith(tuple(".?!;。？！；\n")) or token_text.endswith("\n")


def is_blank(token_text: str) -> bool:
    return not token_text.strip(" \n*#")


@dataclass
class Chunk:
    index: int
    ids: list[int] = field(default_factory=list)
    complete: bool = False


class Script:
    """Reads no more text than the next row needs, so speech starts early and a book is never held as tokens."""

    def __init__(self, deltas: AsyncIterator[str], tokenizer: Tokenizer, rules: Rules) -> None:
        self._units = (exact_units if rules.exact else spoken_units)(deltas, tokenizer)
        self._rules = rules
        self._chunks = 0
        self.characters_read = 0

    async def next_chunk(self) -> Chunk | None:
        async for unit in self._units:
            if not unit.blank:
                chunk = Chunk(self._chunks)
                self._chunks += 1
                self._add(unit, chunk)
                return chunk
        return None

    async def token(self, chunk: Chunk, index: int) -> int | None:
        """Wait for a text token of the latest chunk. Return None past its end."""
        while index >= len(chunk.ids) and not chunk.complete:
            if unit := await anext(self._units, None):
                self._add(unit, chunk)
            else:
                chunk.complete = True
        return chunk.ids[index] if index < len(chunk.ids) else None

    def _add(self, unit: Unit, chunk: Chunk) -> None:
        chunk.ids += unit.ids
        self.characters_read = unit.written
        long_enough = unit.ends_sentence and len(chunk.ids) > self._rules.min_chunk_tokens
        chunk.complete = long_enough or len(chunk.ids) > self._rules.max_chunk_tokens
