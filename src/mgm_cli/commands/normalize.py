"""`normalize`: the spoken form alone, with no model."""

import argparse

from mgm_cli.inputs import read_text
from mgm_mouth.spoken import normalize


def run(arguments: argparse.Namespace) -> None:
    print(normalize(read_text(arguments)))
