"""The brain's settings."""

from dataclasses import dataclass

from mgm_omni.settings import EngineSettings, setting


@dataclass(frozen=True, kw_only=True)
class BrainSettings(EngineSettings):
    brain_model: str = setting(
        "auto", "hub id, folder, lite, or none to only transcribe; auto takes the released model if a GPU fits it"
    )
    vision_tower: str = setting("", "hub id or folder, in place of the vision tower that the brain's config names")
    audio_tower: str = setting("", "the same for the main audio encoder")
    aux_audio_tower: str = setting("", "the same for the auxiliary audio encoder")
    asr_model: str = setting("auto", "Whisper model for transcription, or none; auto takes a large one on a GPU")
    media_cache_mb: int = setting(1024, "memory for encoded pictures, video and audio of recent turns", minimum=0)
