"""Speaking one text, row by row: chunks, the delay, retries and bounded history.

A chunk's rows carry its text tokens and then padding, until every lane is EOS. One more row separates it
from the next chunk. Every row before that is the same on any replica, given the request and the log.
"""

import math
from collections.abc import AsyncGenerator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count

from mgm_mouth.rowlog import Record, RowLog
from mgm_mouth.rows import RowFormat
from mgm_mouth.rules import Guard, Rules
from mgm_mouth.script import Chunk, Script
from mgm_omni.engine.engine import Engine
from mgm_omni.engine.sampler import noise_key
from mgm_omni.engine.sequence import Row, Sequence
from mgm_omni.errors import OmniError
from mgm_omni.speech import TOKENS_PER_S

_RETRY_TEMPERATURE = 1.0  # at least; a cooler retry tends to fail in the same way
_QUOTED_CHARACTERS = 80


@dataclass(frozen=True, kw_only=True)
class Request:
    prompt: list[Row]
    tenant: str
    temperature: float
    seed: int
    whole_text: bool
    # When, on the monotonic clock, the first token was or will be played. Infinite if nobody is listening.
    playback_start_s: float


class Utterance:
    def __init__(
        self, request: Request, script: Script, log: RowLog, engine: Engine, row_format: RowFormat, rules: Rules
    ) -> None:
        self.warnings: list[str] = []
        self._request = request
        self._script = script
        self._log = log
        self._engine = engine
        self._format = row_format
        self._rules = rules
        self._guard = Guard(rules)
        self._opened = ExitStack()
        self._sequence = Sequence(rows=request.prompt)
        self._history: list[list[Row]] = []  # the earlier chunks that are still in context
        self._attempt = 0
        self._fault: str | None = None
        self._tokens_made = 0

    async def speech(self) -> AsyncGenerator[list[int], None]:
        """Yield speech tokens that will not be taken back."""
        row_format = self._format
        with self._opened:
            self._rebuild_context()
            chunk = await self._script.next_chunk()
            while chunk:
                async for tokens in (self._retried if self._can_hold(chunk) else self._unretried)(chunk):
                    self._tokens_made += len(tokens)
                    yield tokens
                picks = await self._pick()
                if chunk := await self._script.next_chunk():
                    self._append(row_format.chunk_end, row_format.lanes.pad, picks)
                    self._remember_chunk()
                else:
                    self._append(row_format.audio_end, row_format.lanes.pad, picks)
                    picks = await self._pick()
                    self._append(row_format.turn_end, picks, picks)

    def _can_hold(self, chunk: Chunk) -> bool:
        """Whether a listener could do without the chunk until it has passed the guard."""
        offline = self._request.playback_start_s == math.inf
        return self._rules.attempts > 1 and (offline or (self._request.whole_text and chunk.index > 0))

    async def _unretried(self, chunk: Chunk) -> AsyncGenerator[list[int], None]:
        async for tokens in self._rows(chunk):
            yield tokens
        if self._fault:
            self.warnings.append(f"The speech {self._fault} in {self._quote(chunk)}, and may be wrong there.")

    async def _retried(self, chunk: Chunk) -> AsyncGenerator[list[int], None]:
        start, logged = self._log.position, self._log.upcoming()
        for attempt in range(logged.attempt if logged else 0, self._rules.attempts):
            self._attempt = attempt
            if attempt == self._rules.attempts - 1:
                self._history.clear()
            if attempt:
                self._rebuild_context()
            tokens = [token async for row in self._rows(chunk) for token in row]
            if not self._fault:
                self._attempt = 0
                yield tokens
                return
            self._log.rewind(start)
        raise OmniError(
            f"The speech {self._fault} in {self._quote(chunk)}, on each of {self._rules.attempts} tries. "
            "Reword that passage, try another voice, or run the mouth with --on-guard accept."
        )

    async def _rows(self, chunk: Chunk) -> AsyncGenerator[list[int], None]:
        """Make one attempt at a chunk, up to its EOS row, and leave the verdict in `_fault`."""
        lanes = self._format.lanes
        self._guard.start_chunk()
        for index in count():
            picks = await self._pick()
            text_id = await self._script.token(chunk, index)
            if text_id is None:
                # The authors count the separator before a chunk as one of its rows.
                self._fault = self._guard.fault(index + (chunk.index > 0), len(chunk.ids))
                if self._fault or picks == lanes.eos:
                    self._append(self._format.text_pad, lanes.eos, picks)
                    if index <= lanes.delay_rows and not self._rules.exact:
                        self._fault = "ended before it began"
                    return
            self._append(self._format.text_pad if text_id is None else text_id, picks, picks)
            if index >= lanes.delay_rows:
                yield lanes.speech(picks)

    async def _pick(self) -> Row:
        if logged := self._log.upcoming():
            picks = logged.picks
        else:
            request, sequence = self._request, self._sequence
            sequence.temperature = max(request.temperature, _RETRY_TEMPERATURE * bool(self._attempt))
            sequence.deadline_s = request.playback_start_s + self._tokens_made / TOKENS_PER_S
            picks = await self._engine.pick(sequence, noise_key(request.seed, self._attempt, self._log.position))
        self._guard.observe(picks)
        return picks

    def _append(self, text_id: int, lanes: Row, picks: Row) -> None:
        self._sequence.rows.append((text_id, *lanes))
        self._log.add(Record(self._attempt, text_id, picks))

    def _remember_chunk(self) -> None:
        """Past the budget, keep half of it, so that the context is rebuilt seldom."""
        history, budget = self._history, self._rules.history_rows
        history.append(self._sequence.rows[len(self._request.prompt) + sum(map(len, history)) :])
        if sum(map(len, history)) > budget:
            while sum(map(len, history)) > budget / 2:
                del history[0]
            self._rebuild_context()

    def _rebuild_context(self) -> None:
        """Start again from the prompt and the history. The next pick prefills them."""
        prompt = self._request.prompt
        rows = prompt + [row for chunk in self._history for row in chunk]
        self._opened.close()
        sequence = Sequence(rows=rows, prompt_rows=len(prompt), shared_rows=len(prompt), tenant=self._request.tenant)
        self._sequence = self._opened.enter_context(self._engine.open(sequence))

    def _quote(self, chunk: Chunk) -> str:
        text = " ".join(self._format.tokenizer.decode(chunk.ids).split())
        return f'"{text[:_QUOTED_CHARACTERS]}{"…" * (len(text) > _QUOTED_CHARACTERS)}"'
