"""Reference clips: the stock ones, and the checks on a caller's."""

import hashlib
import json
from functools import cache
from importlib.resources import files

import numpy as np

from mgm_omni.errors import InvalidRequest, TooLarge
from mgm_omni.media.audio import AudioTooLong, decode_audio
from mgm_omni.media.resample import Samples
from mgm_omni.speech import INPUT_RATE_HZ
from mgm_protos.v1.gateway_pb2 import Voice, VoiceSample

MIN_CLIP_S, MAX_CLIP_S = 1, 30
MAX_CLIP_BYTES = 32 << 20
MAX_NOTE_CHARACTERS = 2000  # of a transcript, or of a statement of consent

# Some clients accept no other names than OpenAI's.
ALIASES = dict.fromkeys(["alloy", "coral", "marin", "nova", "sage", "shimmer"], "en-female") | dict.fromkeys(
    ["ash", "ballad", "cedar", "echo", "fable", "onyx", "verse"], "en-male"
)

_MAX_EXACT_CLIP_S = 120
_SILENT_DEVIATION = 10 ** (-70 / 20)
_STOCK = files(__package__) / "stock"
_STOCK_TRANSCRIPTS = {name: v["transcript"] for name, v in json.loads((_STOCK / "voices.json").read_bytes()).items()}

STOCK_NAMES = tuple(_STOCK_TRANSCRIPTS)


def digest(samples: Samples) -> str:
    return hashlib.sha256(samples.tobytes()).hexdigest()


@cache
def stock_samples(name: str) -> Samples:
    return decode_audio((_STOCK / f"{name}.flac").read_bytes(), MAX_CLIP_S)


def stock_voice(name: str) -> Voice:
    duration_s = len(stock_samples(name)) / INPUT_RATE_HZ
    return Voice(name=name, transcript=_STOCK_TRANSCRIPTS[name], duration_s=duration_s, stock=True)


def read_sample(sample: VoiceSample, *, exact: bool) -> Samples:
    """Decode a caller's clip. With `exact`, anything that the model can take is let through."""
    if len(sample.file) > MAX_CLIP_BYTES:
        raise TooLarge(f"The voice clip is over {MAX_CLIP_BYTES >> 20} MiB. Send 3 to 10 s of speech.")
    if max(len(sample.transcript), len(sample.consent)) > MAX_NOTE_CHARACTERS:
        raise InvalidRequest(f"A voice's transcript and consent take {MAX_NOTE_CHARACTERS} characters each at most.")
    max_s = _MAX_EXACT_CLIP_S if exact else MAX_CLIP_S
    try:
        samples = decode_audio(sample.file, max_s)
    except AudioTooLong:
        raise InvalidRequest(f"The voice clip lasts over {max_s} s. Cut it at a pause, to 3 to 10 s.") from None
    if exact:
        return samples
    if np.std(samples) < _SILENT_DEVIATION:
        raise InvalidRequest("The voice clip is silent. Record 3 to 10 s of clear speech.")
    if (duration_s := len(samples) / INPUT_RATE_HZ) < MIN_CLIP_S:
        raise InvalidRequest(
            f"The voice clip lasts {duration_s:.1f} s, under {MIN_CLIP_S} s. Record 3 to 10 s of speech."
        )
    return samples
