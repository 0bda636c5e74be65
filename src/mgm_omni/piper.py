"""The Piper voices that `lite` speaks with. The mouth needs their phoneme table, the vocoder their networks."""

from pathlib import Path

from mgm_omni.hub import locate, read_json

REPO = "rhasspy/piper-voices"
# By the name of the stock voice that each stands for.
VOICES = {
    "en-female": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "en-male": "en/en_US/john/medium/en_US-john-medium.onnx",
}
RATE_HZ = 22_050
# A clause is START, GAP, then each phoneme followed by GAP, then END.
GAP, START, END = 0, 1, 2


def network_path(voice: str) -> Path:
    return locate(REPO, [VOICES[voice]]) / VOICES[voice]


def phoneme_ids() -> dict[str, int]:
    """The voices share one table."""
    config = VOICES["en-female"] + ".json"
    return {symbol: id_ for symbol, (id_,) in read_json(locate(REPO, [config]) / config)["phoneme_id_map"].items()}
