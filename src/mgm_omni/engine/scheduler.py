"""Which rows run in the next step, and who gives up pages when there are too few."""

import hashlib
import math
from collections.abc import Collection

from mgm_omni.engine.pages import PAGE_ROWS, PagePool, page_key, pages_for
from mgm_omni.engine.sequence import Sequence, Work
from mgm_omni.urgency import in_serving_order

# A sequence that has not stepped for this long can lose its pages to anyone.
STALLED_S = 2.0


class Scheduler:
    """Deadlines order the steps. Age settles fights over pages, because deadlines keep trading places."""

    def __init__(self, pool: PagePool, max_batch: int, prefill_rows: int) -> None:
        self.pool = pool
        self._max_batch = max_batch
        self._prefill_rows = prefill_rows
        self._open: dict[Sequence, None] = {}  # oldest first
        self._steps = 0

    def add(self, sequence: Sequence) -> None:
        self._open[sequence] = None

    def remove(self, sequence: Sequence) -> None:
        del self._open[sequence]
        self._evict(sequence)

    def plan(self, ready: Collection[Sequence], now_s: float) -> list[Work]:
        """Choose among the sequences that want their next pick. A long prompt takes several steps."""
        self._steps += 1
        batch: dict[Sequence, Work] = {}
        prefill_left = self._prefill_rows
        for sequence in in_serving_order((s for s in self._open if s in ready), self._steps):
            if len(batch) == self._max_batch:
                break
            decodes = len(sequence.rows) - sequence.computed_rows == 1
            if not (decodes or prefill_left) or not self._find_pages(sequence, batch, ready, now_s):
                continue
            start = sequence.computed_rows
            rows = sequence.rows[start : start + (1 if decodes else prefill_left)]
            prefill_left -= 0 if decodes else len(rows)
            sequence.last_step_s = now_s
            batch[sequence] = Work(sequence, start, rows, sequence.pages, start + len(rows) == len(sequence.rows))
        return list(batch.values())

    def record(self, work: Work) -> None:
        """Note that the rows of `work` are now in the cache."""
        sequence = work.sequence
        if sequence not in self._open:
            return
        sequence.computed_rows = work.end
        for index in range(work.start // PAGE_ROWS, int(min(work.end, sequence.shared_rows)) // PAGE_ROWS):
            self.pool.publish(sequence.pages[index], _key(sequence, index))

    def _find_pages(
        self, sequence: Sequence, batch: Collection[Sequence], ready: Collection[Sequence], now_s: float
    ) -> bool:
        """Give a sequence pages for all its rows, so that a prefill once begun can finish."""
        starting = not sequence.pages
        if starting:
            self._reuse_prefix(sequence)
        needed = pages_for(len(sequence.rows)) - len(sequence.pages)
        if needed > self.pool.available:
            victims = self._victims(sequence, batch, ready, now_s)
            if needed <= self.pool.available + sum(len(victim.pages) for victim in victims):
                while victims and needed > self.pool.available:
                    self._evict(victims.pop())
        if needed > self.pool.available:
            if starting:
                self._evict(sequence)
            return False
        sequence.pages += (self.pool.take() for _ in range(needed))
        return True

    def _reuse_prefix(self, sequence: Sequence) -> None:
        # The last row is always computed, since its logits are wanted.
        for index in range((len(sequence.rows) - 1) // PAGE_ROWS):
            if (page := self.pool.share(_key(sequence, index))) is None:
                break
            sequence.pages.append(page)
        sequence.computed_rows = len(sequence.pages) * PAGE_ROWS
        if sequence.last_step_s == -math.inf:
            sequence.reused_rows = sequence.computed_rows

    def _victims(
        self, sequence: Sequence, batch: Collection[Sequence], ready: Collection[Sequence], now_s: float
    ) -> list[Sequence]:
        """Those whose pages `sequence` may take, first choice last: the younger, then the stalled."""
        by_age = list(self._open)
        stalled = [s for s in by_age if s not in ready and now_s - s.last_step_s > STALLED_S]
        younger = [s for s in by_age[by_age.index(sequence) + 1 :] if s not in stalled]
        return [s for s in younger + stalled if s.pages and s not in batch]

    def _evict(self, sequence: Sequence) -> None:
        self.pool.release(reversed(sequence.pages))  # so that a prefix outlives its continuations
        sequence.pages = []
        sequence.computed_rows = 0


def _key(sequence: Sequence, index: int) -> bytes:
    keys = sequence.page_keys
    while len(keys) <= index:
        parent = keys[-1] if keys else hashlib.sha256(sequence.tenant.encode()).digest()
        keys.append(page_key(parent, sequence.rows[len(keys) * PAGE_ROWS : (len(keys) + 1) * PAGE_ROWS]))
    return keys[index]
