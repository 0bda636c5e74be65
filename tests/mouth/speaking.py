"""Driving a speaker as the mouth's service does."""

import json
import uuid

from mgm_protos.v1.mouth_pb2 import SpeakRequest
from tests.checkpoints import REFERENCE

CASES = REFERENCE / "mouth/cases"


def cases(name):
    return json.loads((CASES / f"{name}.json").read_bytes())


def start(**fields):
    defaults = {"utterance_id": uuid.uuid4().hex, "voice_tokens": range(100, 180), "voice_transcript": "A voice."}
    return SpeakRequest.Start(**defaults | fields)


async def deltas(*pieces):
    for piece in pieces:
        yield piece


async def speak(speaker, *pieces, **fields):
    """Return the tokens and the warnings."""
    hops = [hop async for hop in speaker.speak(start(**fields), deltas(*pieces))]
    assert [hop.final for hop in hops] == [False] * (len(hops) - 1) + [True]
    return [token for hop in hops for token in hop.tokens], [warning for hop in hops for warning in hop.warnings]
