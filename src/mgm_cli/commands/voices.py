"""`voices`: add, list and remove."""

import argparse
from urllib.parse import quote

from mgm_cli.client import Json, connect, read_media
from mgm_omni.errors import InvalidRequest
from mgm_omni.settings import NONE

_PATH = "/v1/audio/voices"


def run(arguments: argparse.Namespace) -> None:
    {"add": _add, "list": _list, "remove": _remove}[arguments.action](arguments)


def _add(arguments: argparse.Namespace) -> None:
    if not arguments.consent:
        raise InvalidRequest(
            "A voice is stored only with the speaker's consent. Say with --consent who gave it, and how."
        )
    files = {"audio_sample": read_media(arguments.file)}
    form = {"name": arguments.name, "consent": arguments.consent, "ref_text": (arguments.voice_text or "").strip()}
    with connect(arguments, [] if form["ref_text"] else ["brain"], brain_model=NONE) as client:
        _print(client.call("POST", _PATH, files=files, data=form))


def _list(arguments: argparse.Namespace) -> None:
    with connect(arguments, []) as client:
        for voice in client.call("GET", _PATH)["data"]:
            _print(voice)


def _remove(arguments: argparse.Namespace) -> None:
    with connect(arguments, []) as client:
        print(f"Removed {client.call('DELETE', f'{_PATH}/{_escaped(arguments.name)}')['id']}")


def _escaped(name: str) -> str:
    return quote(name, safe="").replace(".", "%2E")


def _print(voice: Json) -> None:
    kind, transcript = "stock" if voice["stock"] else "stored", " ".join(voice["transcript"].split())
    print(voice["name"], kind, f"{voice['duration_s']:.1f} s", transcript, sep="\t")
