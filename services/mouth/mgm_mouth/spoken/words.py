"""Cutting text that is still arriving into words, in the same places however it arrives."""

import re
from collections import deque
from typing import NamedTuple

HANZI = "\u3400-\u4dbf\u4e00-\u9fff"

_STOPS = "，。！？；：、"
# Chinese has no spaces, so there a "word" is a clause, or part of a long one.
_WORD = re.compile(
    rf"""
      [^\s{_STOPS}]{{0,24}}? [{_STOPS}]{{1,8}} [”’」』）》*_`]{{0,8}}
    | [^\s{_STOPS}]{{23,200}}? [{HANZI}] (?=[{HANZI}])
    | [^\s{_STOPS}]{{1,500}} [{_STOPS}]{{0,8}}
    """,
    re.VERBOSE,
)
_LINE_BREAK = re.compile(r"[\n\r\u2028\u2029]")


class Word(NamedTuple):
    text: str
    # The white space before it, reduced to "", " ", "\n" or "\n\n".
    gap: str
    # Its end, in characters from the start of the text.
    end: int


class NeedsMoreText(Exception):
    """The word that was asked for has not wholly arrived."""


class Words:
    def __init__(self) -> None:
        self._ready: deque[Word] = deque()
        self._rest = ""
        self._rest_start = 0
        self._gap = "\n\n"
        self._ended = False

    def feed(self, delta: str, *, last: bool) -> None:
        self._ended = last
        text, at = self._rest + delta, 0
        while word := _WORD.search(text, at):
            self._gap, at = _squeezed(self._gap + text[at : word.start()]), word.start()
            if word.end() == len(text) and not last:
                break
            breaks = len(self._gap.replace("\r\n", "\n").strip(" "))
            self._ready.append(Word(word[0], "\n" * min(breaks, 2) or self._gap, self._rest_start + word.end()))
            self._gap, at = "", word.end()
        else:
            self._gap, at = _squeezed(self._gap + text[at:]), len(text)
        self._rest, self._rest_start = text[at:], self._rest_start + at

    def peek(self, index: int) -> Word | None:
        """Return None past the end of the text."""
        if index < len(self._ready):
            return self._ready[index]
        if self._ended:
            return None
        raise NeedsMoreText

    def drop(self, count: int) -> None:
        for _ in range(count):
            self._ready.popleft()


def _squeezed(space: str) -> str:
    """Keep enough to tell a line break from a blank line."""
    return "".join(_LINE_BREAK.findall(space)[:4]) or " " * bool(space)
