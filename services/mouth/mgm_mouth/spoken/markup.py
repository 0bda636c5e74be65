"""Markdown, HTML and other marks that are seen but not said."""

import html
import re
import unicodedata

# What opens a line that stands alone, even with no blank line after it.
HEADING = re.compile(r"#{1,6}|\|.*|(```|~~~)[\w+#-]*")
BULLET = re.compile(r"[-+*•‣◦–]|>+")
NUMBERED_ITEM = re.compile(r"\d{1,2}[.)]")
# A byte-order mark, and a terminal's colour codes. They can stand before the marks that open a line.
UNSEEN = re.compile(r"\ufeff|\x1b\[[\d;]*m")
REASONING_OPEN, REASONING_CLOSE = "<think>", "</think>"

_TAGS = "[abipsu]|br|code|del|div|em|h[1-6r]|img|li|mark|[ou]l|pre|small|span|strong|su[bp]|table|t[dhr]"
# The start of a tag or a link target that goes on in the next word.
UNCLOSED = re.compile(rf"<({_TAGS})( [\w-]+=[^<>]*)?$|\]\((?=\S*[/.])(?:[^()]|\([^()]*\))*$")

_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\]\((?:[^()]|\([^()]*\))*\)", ""),  # link target
        (r"\[\^\w+\]", ""),  # footnote
        (r"!?\[|\]", ""),
        (rf"</?({_TAGS})( [\w-]+=[^<>]*)? ?/?>", " "),
        (r"<\|(\w+)\|>", r" \1 "),  # a typed control token
        (r"^[|:-]{3,}$|^:?-{3,}|-{3,}:?$|={3,}", " "),  # rule
        (r"\\(?=[^\w\s])", ""),  # escape
        (r"(?<=\d)\*\*(?=\d)", "^"),
        (r"(?<=\d)\*(?=\d)", "×"),
        (r"[*`]|~~", ""),
        (r"[_|]", " "),
    ]
]
_ENTITY = re.compile(r"&#?\w{1,8};")
_SPOKEN_SYMBOLS = "°℃℉"


def strip_marks(text: str) -> str:
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return _plain(_ENTITY.sub(lambda entity: html.unescape(entity[0]), text))


def _plain(text: str) -> str:
    return text if text.isascii() and text.isprintable() else unicodedata.normalize("NFC", "".join(map(_said, text)))


def _said(character: str) -> str:
    category = unicodedata.category(character)
    if category[0] == "C" or character in "\ufe0e\ufe0f\u20e3":  # invisible
        return ""
    if category == "So" and unicodedata.normalize("NFKC", character)[0].isalpha() and character not in "™℠ℹ":
        return f" {unicodedata.normalize('NFKC', character)} "  # letters in one glyph, such as ㎏
    if category in ("So", "Sk") and character not in _SPOKEN_SYMBOLS + "^´":  # emoji and other pictures
        return " "
    if category == "Nd":
        return str(unicodedata.decimal(character))
    if character in "％．＄￥℃℉" or "\ufb00" <= character <= "\ufb06":  # wide signs and ligatures
        return unicodedata.normalize("NFKC", character)
    return character
