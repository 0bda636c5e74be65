import math
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from mgm_omni.engine.pages import PAGE_ROWS, PagePool
from mgm_omni.engine.scheduler import STALLED_S, Scheduler
from mgm_omni.engine.sequence import Sequence
from mgm_omni.urgency import OFFLINE_TURN


def opened(scheduler, rows, deadline_s=math.inf, id_=0):
    sequence = Sequence(rows=[(id_,)] * rows, deadline_s=deadline_s)
    scheduler.add(sequence)
    return sequence


def step(scheduler, ready, now_s=0.0):
    batch = scheduler.plan(ready, now_s)
    for work in batch:
        scheduler.record(work)
        work.sequence.rows += work.rows[-1:] * work.picks
    return [work.sequence for work in batch]


def test_the_most_urgent_goes_first_and_offline_work_keeps_a_share():
    scheduler = Scheduler(PagePool(100), max_batch=1, prefill_rows=8)
    offline, relaxed, urgent = (opened(scheduler, 1, deadline_s) for deadline_s in (math.inf, 9, 1))
    served = Counter(step(scheduler, {offline, relaxed, urgent})[0] for _ in range(5 * OFFLINE_TURN))
    assert served == {urgent: 5 * (OFFLINE_TURN - 1), offline: 5}


def test_a_long_prefill_does_not_hold_up_decoding():
    scheduler = Scheduler(PagePool(100), max_batch=8, prefill_rows=32)
    decoding, prefilling = opened(scheduler, 1), opened(scheduler, 200, deadline_s=0)
    for _ in range(3):
        assert set(step(scheduler, {decoding, prefilling})) == {decoding, prefilling}
    assert prefilling.computed_rows == 96


def test_a_stalled_sequence_gives_up_its_pages_only_after_a_while():
    scheduler = Scheduler(PagePool(2), max_batch=8, prefill_rows=64)
    stalled, newcomer = opened(scheduler, 20, id_=1), opened(scheduler, 20, id_=2)
    step(scheduler, {stalled})
    assert step(scheduler, {newcomer}, STALLED_S / 2) == []
    assert step(scheduler, {newcomer}, STALLED_S * 2) == [newcomer]


@given(st.lists(st.tuples(st.integers(1, 60), st.integers(1, 36), st.integers(0, 2), st.floats(0, 9)), max_size=12))
def test_all_finish_and_each_reads_only_its_own_rows(requests):
    scheduler = Scheduler(pool := PagePool(6), max_batch=4, prefill_rows=24)
    left = {opened(scheduler, rows, deadline_s, id_): steps for rows, steps, id_, deadline_s in requests}
    cache = {}
    for _ in range(2000):
        batch = scheduler.plan(left, 0)
        assert bool(batch) == bool(left)
        for work in batch:
            slots = [(work.pages[row // PAGE_ROWS], row % PAGE_ROWS) for row in range(work.end)]
            contents = list(enumerate(work.sequence.rows[: work.end]))
            assert [cache[slot] for slot in slots[: work.start]] == contents[: work.start]
            cache |= zip(slots, contents, strict=True)
            scheduler.record(work)
            work.sequence.rows += work.rows[-1:] * work.picks
            left[work.sequence] -= work.picks
            if not left[work.sequence]:
                scheduler.remove(work.sequence)
                del left[work.sequence]
    assert not left
    assert pool.used == 0
