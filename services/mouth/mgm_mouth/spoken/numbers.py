"""Finding the numbers and signs in a word, and deciding what kind each is."""

import calendar
import re
from collections.abc import Callable

from mgm_mouth.spoken.languages import CHINESE, ENGLISH, Language

Reader = Callable[[re.Match[str], Language], str]

SCALE_WORDS = "thousand|million|billion|trillion"

_NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?"
_SCALE = rf"(?: ?((?:{SCALE_WORDS}|bn|[kKmMB])\b|[万亿]+))?"
_YEAR = r"(?:1[1-9]|20)\d\d"
_ALONE = r"(?![\d%]|[.,]\d)"
_CLOSERS = r"[.,;:!?)\"'”’]*$"
_MONTH = "|".join(calendar.month_name[1:])
# A number like 1200 is a year only after a word that suggests one.
_BEFORE_YEAR = rf"\b(?i:in|since|from|until|till|by|before|after|of|year|circa|early|late|{_MONTH}) |\b\d\d?, "
_MEASURE_WORDS = "个只本位件条张次天周岁点种辆台名块倍份杯把双斤"


def _address(match: re.Match[str], language: Language) -> str:
    pieces = re.findall(r"[A-Za-z]+|\d+|[.@/]", re.sub("^https?://", "", match[0]))
    return " ".join(language.digits(p) if p.isdigit() else language.signs[p] if p in ".@/" else p for p in pieces)


def _version(match: re.Match[str], language: Language) -> str:
    point = language.space + language.signs["point"] + language.space
    return point.join(map(language.number, match[0].split(".")))


def _range(first: str, last: str, language: Language) -> str:
    return language.join(first, language.signs["to"], last)


def _in_groups(match: re.Match[str], language: Language) -> str:
    groups = (language.digits(group) for group in re.findall(r"\d+", match[0]))
    return (language.comma + language.space).join(groups)


# At each place in a word, the first rule of its language that matches is used.
_RULES: list[tuple[Language | None, str, Reader]] = [
    (None, r"(?:https?://|www\.|\b[\w.+-]{1,64}@(?=[\w-]+\.))[!-~]*[A-Za-z0-9]", _address),
    (
        None,
        rf"({_YEAR})-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])(?!\d)",
        lambda m, say: say.date(m[1], int(m[2]), int(m[3])),
    ),
    (ENGLISH, r"(\d\d?):00(?=(?i: ?[ap]\.?m\b))", lambda m, say: say.number(m[1].lstrip("0") or "0")),
    (None, r"([01]?\d|2[0-4]):([0-5]\d)(?![\d:])", lambda m, say: say.time(int(m[1]), int(m[2]))),
    (
        None,
        rf"([$€£¥])({_NUMBER})[-–]\1?({_NUMBER}){_SCALE}",
        lambda m, say: _range(say.number(m[2]), say.money(m[1], m[3], m[4] or ""), say),
    ),
    (
        None,
        rf"([$€£¥])({_NUMBER}|\.\d+){_SCALE}",
        lambda m, say: say.money(m[1], m[2], m[3] or ""),
    ),
    (ENGLISH, rf"({_YEAR})[-–]({_YEAR}){_ALONE}", lambda m, say: _range(say.year(m[1]), say.year(m[2]), say)),
    (None, r"\d+(?:-\d+){2,}|(?:\d{3}-\d{4}|0\d{2,3}-\d{7,8})(?!\d)", _in_groups),
    (CHINESE, r"1[3-9]\d{9}(?!\d)", _in_groups),
    (None, r"\d+(?:\.\d+){2,}", _version),
    (None, rf"({_NUMBER})[-−](?=[\d.+×÷−-]{{1,40}}=)", lambda m, say: say.join(say.number(m[1]), say.signs["−"])),
    (None, rf"({_NUMBER})[-–~～](?=[$€£¥]?\d)", lambda m, say: _range(say.number(m[1]), "", say)),
    (None, rf"({_NUMBER}) ?%", lambda m, say: say.percent(say.number(m[1]))),
    (
        None,
        r"(?<!/)(1/2|[12]/3|[13]/4|[1-4]/5|[15]/6|[1357]/8)(?![\d/])",
        lambda m, say: say.fraction(*map(int, m[0].split("/"))),
    ),
    (
        ENGLISH,
        r"(\d{1,3}(?:,\d{3}){1,3}|\d{1,9})(?:st|nd|rd|th)\b",
        lambda m, _: ENGLISH.ordinal(int(m[1].replace(",", ""))),
    ),
    (ENGLISH, r"((?:1[1-9]|20)?[1-9]0|(?:1[1-9]|20)00)'?s\b", lambda m, _: ENGLISH.decade(m[1])),
    (CHINESE, rf"{_YEAR}(?= ?年)", lambda m, say: say.year(m[0])),
    (CHINESE, rf"(?<![第到至~～–-])2(?= ?[{_MEASURE_WORDS}])", lambda *_: "两"),
    (None, rf"{_NUMBER}|(?<![\w.!?)\"”])\.\d+", lambda m, say: say.number(m[0])),
    (None, r"(?<![\w)%])[-−](?=[$€£¥.]?\d)", lambda _, say: say.signs["-"]),
    (None, r"°[CF]\b|[°+−×÷=&%]", lambda m, say: say.signs[m[0]]),
]
_COMPILED = [(language, re.compile(pattern, re.ASCII), read) for language, pattern, read in _RULES]
_WORTH_A_LOOK = re.compile(r"[\d°+−×÷=&%@]|://|www\.")
_DAY = re.compile(rf"(?:{_MONTH}) ([12]?\d|3[01])(?={_CLOSERS})")
_LIKELY_YEAR = re.compile(rf"(?:{_BEFORE_YEAR})({_YEAR})(?={_CLOSERS})| \(?((?:19|20)\d\d)(?={_CLOSERS})")


def needs_reading(word: str) -> bool:
    return bool(_WORTH_A_LOOK.search(word))


def spell_out(word: str, before: str, language: Language) -> str:
    """Spell out the numbers and signs in `word`, which follows the word `before`."""
    if language is ENGLISH and (date := _part_of_date(word, before)):
        return date
    rules = [(pattern, read) for only, pattern, read in _COMPILED if only in (None, language)]
    said, at = "", 0
    while at < len(word):
        for pattern, read in rules:
            if match := pattern.match(word, at):
                spaced = said and (said[-1].isalnum() or said[-1] in ",:/")
                said += language.space * bool(spaced) + read(match, language)
                at = match.end()
                said += language.space * word[at : at + 1].isalnum()
                break
        else:
            said, at = said + word[at], at + 1
    return said


def _part_of_date(word: str, before: str) -> str | None:
    """Read a day or a year that stands as a word of its own."""
    pair = f"{before} {word}"
    if day := _DAY.search(pair):
        return word.replace(day[1], ENGLISH.ordinal(int(day[1])), 1)
    if year := _LIKELY_YEAR.search(pair):
        return word.replace(year[1] or year[2], ENGLISH.year(year[1] or year[2]), 1)
    return None
