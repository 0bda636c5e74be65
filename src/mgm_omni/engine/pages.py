"""Who holds which page of the KV cache, and which pages can be found again by their content."""

import hashlib
from array import array
from collections import Counter, OrderedDict
from collections.abc import Iterable
from itertools import chain

from mgm_omni.engine.sequence import Row

PAGE_ROWS = 16
SCRATCH_PAGE = 0  # never lent: the padding of a batch writes here


def pages_for(rows: int) -> int:
    return -(-rows // PAGE_ROWS)


def page_key(parent: bytes, rows: list[Row]) -> bytes:
    """Name a full page by its rows and by everything before them."""
    return hashlib.blake2b(parent + array("q", chain(*rows)).tobytes(), digest_size=16).digest()


class PagePool:
    def __init__(self, size: int) -> None:
        self.size = size
        self._blank = list(range(size, SCRATCH_PAGE, -1))
        self._idle: OrderedDict[int, None] = OrderedDict()  # held by nobody but still findable, oldest first
        self._holders: Counter[int] = Counter()
        self._page_of: dict[bytes, int] = {}
        self._key_of: dict[int, bytes] = {}

    @property
    def available(self) -> int:
        return len(self._blank) + len(self._idle)

    @property
    def used(self) -> int:
        return self.size - self.available

    def take(self) -> int:
        if self._blank:
            page = self._blank.pop()
        else:
            page, _ = self._idle.popitem(last=False)
            del self._page_of[self._key_of.pop(page)]
        self._holders[page] = 1
        return page

    def share(self, key: bytes) -> int | None:
        """Take a hold of the page with this content, if there is one."""
        page = self._page_of.get(key)
        if page is not None:
            self._idle.pop(page, None)
            self._holders[page] += 1
        return page

    def publish(self, page: int, key: bytes) -> None:
        if key not in self._page_of:
            self._page_of[key], self._key_of[page] = page, key

    def release(self, pages: Iterable[int]) -> None:
        for page in pages:
            self._holders[page] -= 1
            if self._holders[page]:
                continue
            if page in self._key_of:
                self._idle[page] = None
            else:
                self._blank.append(page)
