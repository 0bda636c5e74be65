"""The spoken-form stage: written text in, in any pieces, and spans to speak out.

Each word is read by one pure function that may peek at the words after it. If one of those has not arrived,
the reading is dropped and tried again later, so how the text was cut cannot change the result.
"""

import re
from typing import NamedTuple

from mgm_mouth.spoken import markup, numbers
from mgm_mouth.spoken.languages import CHINESE, ENGLISH, Language
from mgm_mouth.spoken.words import HANZI, NeedsMoreText, Word, Words

_ABBREVIATIONS = {
    "Dr.": "Doctor",
    "Mr.": "Mister",
    "Mrs.": "Missus",
    "Ms.": "Miz",
    "Prof.": "Professor",
    "e.g.": "for example",
    "i.e.": "that is",
    "vs.": "versus",
}
_ABBREVIATION = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, _ABBREVIATIONS))})(?!\w)")
# The full stop after an initial, or after one of these, does not end a sentence.
_NO_SENTENCE_END = re.compile(r"(?<![\w'’])([A-HJ-Z]|St|Mt|Jr|Sr|Fig|Gen|Rev|Capt|approx|cf)\.$")
_SENTENCE_END = re.compile(r"([.!?;…]|(?P<wide>[。！？；]))[\"'”’)」』）》]*$")
_PAUSE = re.compile(r"[.!?;:,…。！？；：，、—][\"'”’)」』）》]*$")
_TAKES_NEXT_WORD = re.compile(
    rf"[$€£¥][\d,.–-]*\d (?:{numbers.SCALE_WORDS})\b|\d:00 (?i:[ap]\.?m\b)|\d (?:%|[{HANZI}])"
)
_HAS_HANZI = re.compile(f"[{HANZI}]")
_SPACE_BETWEEN_HANZI = re.compile(f"(?<=[{HANZI}]) (?=[{HANZI}])")
_LONGEST_TAG_WORDS = 12
_MAX_LEANING = 4


class Span(NamedTuple):
    """A word or so, with the space before it and the punctuation after it."""

    text: str
    ends_sentence: bool
    # How many characters of the written text are covered so far.
    written: int


class _State(NamedTuple):
    # The last span, and the written word that it came from.
    last: Span | None = None
    last_word: str = ""
    # Above zero, the recent words are mostly Chinese.
    leaning: int = 0
    # The line is a heading or a table row, so its end is a pause.
    in_heading: bool = False
    in_reasoning: bool = False
    # A pause is due before the next word that is said.
    pause_due: bool = False


class SpokenForm:
    def __init__(self) -> None:
        self._words = Words()
        self._state = _State()

    def feed(self, delta: str, *, last: bool = False) -> list[Span]:
        self._words.feed(delta, last=last)
        spans: list[Span] = []
        try:
            while word := self._words.peek(0):
                said, self._state, used = _read(word, self._words, self._state)
                spans += said
                self._words.drop(used)
        except NeedsMoreText:
            return spans
        return spans + _closing(self._state)


def normalize(text: str) -> str:
    return "".join(span.text for span in SpokenForm().feed(text, last=True))


def is_sayable(text: str) -> bool:
    return any(character.isalnum() for character in text)


def _read(word: Word, words: Words, state: _State) -> tuple[list[Span], _State, int]:
    """Return what is said for the next word, the state after it, and how many words that used."""
    text, state = _outside_reasoning(markup.UNSEEN.sub("", word.text), state)
    if "\n" in word.gap:
        text, state = _start_line(text, word.gap, state)
    elif text == "*" and state.last_word[-1:].isdigit():
        text = "×"
    text, used = _with_what_belongs(text, words)
    plain = " ".join(markup.strip_marks(text).split())
    if not plain or (state.last is None and not is_sayable(plain)):
        return [], state, used

    spans = _closing(state) if state.pause_due else []
    leaning = state.leaning + len(_HAS_HANZI.findall(plain)) - len(re.findall("[A-Za-z]{2,}", plain))
    state = state._replace(leaning=max(-_MAX_LEANING, min(leaning, _MAX_LEANING)))
    said = _ABBREVIATION.sub(lambda match: _ABBREVIATIONS[match[0]], plain)
    if numbers.needs_reading(said):
        said = numbers.spell_out(said, state.last_word, _language(plain, state, words, used))
        said = _SPACE_BETWEEN_HANZI.sub("", said)
    last = spans[-1] if spans else state.last
    end = (words.peek(used - 1) or word).end
    span = Span(_space_before(said, word, last) + said, _ends_sentence(said, words, used), end)
    return [*spans, span], state._replace(last=span, last_word=plain, pause_due=False), used


def _outside_reasoning(text: str, state: _State) -> tuple[str, _State]:
    """Reasoning is dropped only where models put it, before the answer. Elsewhere its tags may be meant."""
    if state.last is None and text.startswith(markup.REASONING_OPEN):
        state = state._replace(in_reasoning=True)
    if not state.in_reasoning:
        return text, state
    _, closed, rest = text.partition(markup.REASONING_CLOSE)
    return rest, state._replace(in_reasoning=not closed)


def _start_line(text: str, gap: str, state: _State) -> tuple[str, _State]:
    """A wrapped line just goes on. Paragraphs, headings, rows and list items are set off by a pause."""
    heading, bullet = markup.HEADING.fullmatch(text), markup.BULLET.fullmatch(text)
    item = (bullet and ">" not in text) or markup.NUMBERED_ITEM.fullmatch(text)
    pause_due = state.pause_due or state.in_heading or gap == "\n\n" or bool(heading or item)
    is_mark = bullet or (heading and not text.startswith("|"))
    return "" if is_mark else text, state._replace(in_heading=bool(heading), pause_due=pause_due)


def _with_what_belongs(text: str, words: Words) -> tuple[str, int]:
    """Join the words that can only be read together: "$4 million", "wind-⏎ing", the parts of a tag."""
    joined, used = text, 1
    while markup.UNCLOSED.search(joined) and used < _LONGEST_TAG_WORDS and (following := words.peek(used)):
        joined, used = f"{joined} {following.text}", used + 1
    if used > 1 and not markup.UNCLOSED.search(joined) and re.search("[>)]", joined[len(text) :]):
        return joined, used
    if re.search(r"[a-z]-$", text) and (following := words.peek(1)) and following.gap == "\n":
        return (text[:-1] + following.text, 2) if following.text[0].islower() else (text, 1)
    if text[-1:].isdigit() and (following := words.peek(1)) and following.gap == " ":
        pair = f"{text} {following.text}"
        if any(match.start() < len(text) < match.end() for match in _TAKES_NEXT_WORD.finditer(pair)):
            return pair, 2
    return text, 1


def _language(text: str, state: _State, words: Words, used: int) -> Language:
    if state.leaning > 0 or _HAS_HANZI.search(text):
        return CHINESE
    following = words.peek(used) if state.leaning == 0 else None
    return CHINESE if following and _HAS_HANZI.search(following.text) else ENGLISH


def _ends_sentence(said: str, words: Words, used: int) -> bool:
    end = _SENTENCE_END.search(said)
    if not end or _NO_SENTENCE_END.search(said):
        return False
    if end["wide"] or end[0] == ";":
        return True
    following = words.peek(used)
    return not (following and following.gap != "\n\n" and following.text[0].islower())


def _space_before(said: str, word: Word, last: Span | None) -> str:
    if last is None or not word.gap or not said.strip(".,!?;:"):
        return ""
    return "" if _is_wide(last.text[-1]) and _is_wide(said[0]) else " "


def _closing(state: _State) -> list[Span]:
    """The full stop that a heading, a paragraph or the text lacks."""
    last = state.last
    if last is None or last.ends_sentence or _PAUSE.search(last.text):
        return []
    return [Span((CHINESE if state.leaning > 0 else ENGLISH).full_stop, True, last.written)]


def _is_wide(character: str) -> bool:
    return "\u3000" <= character <= "\u9fff" or "\uff00" <= character <= "\uff60"
