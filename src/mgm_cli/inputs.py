"""The text that a command is given."""

import argparse
import sys
from pathlib import Path

from mgm_omni.errors import InvalidRequest
from mgm_omni.speech import check_speakable


def read_text(arguments: argparse.Namespace) -> str:
    text = arguments.text if arguments.input is None else read_text_file(arguments.input)
    check_speakable(text)
    return text


def read_text_file(name: str | Path) -> str:
    try:
        text = (sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InvalidRequest(f"{name} is not UTF-8 text. Save it as plain text in UTF-8.")
    return text.replace("\r\n", "\n")
