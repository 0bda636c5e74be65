"""`transcribe`: a recording to text."""

import argparse

from mgm_cli.client import connect, read_media
from mgm_omni.errors import InvalidRequest
from mgm_omni.settings import NONE


def run(arguments: argparse.Namespace) -> None:
    file = read_media(arguments.file)
    with connect(arguments, ["brain"], brain_model=NONE) as client:
        text = client.transcribe(file, arguments.language)
    if not text:
        raise InvalidRequest(f"{arguments.file} is silent or holds no speech. Check that it is the right recording.")
    print(text)
