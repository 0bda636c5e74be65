"""The vocoder's settings."""

from dataclasses import dataclass

from mgm_omni.settings import SpeechModelSettings, setting


@dataclass(frozen=True, kw_only=True)
class VocoderSettings(SpeechModelSettings):
    batch_ms: int = setting(100, "how long a batch of hops should take, and so a new stream wait, at most", minimum=1)
