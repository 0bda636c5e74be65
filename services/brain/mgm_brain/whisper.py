"""Transcription of any length: find the speech, cut it at pauses into Whisper's windows, and read each."""

import asyncio
import threading
from collections.abc import Callable
from typing import Any

import torch
from transformers import StoppingCriteria, StoppingCriteriaList, WhisperForConditionalGeneration, WhisperProcessor
from transformers.utils import logging as transformers_logging

from mgm_brain.worker import Worker
from mgm_omni import hub
from mgm_omni.errors import InvalidRequest, SetupError
from mgm_omni.media.resample import Samples
from mgm_omni.speech import INPUT_RATE_HZ
from mgm_protos.v1.common_pb2 import Transcript

FILES = ("*.json", "merges.txt", "model.safetensors")

_WINDOW_S = 30
_MARGIN_MS = 200
_GPU_BATCH_WINDOWS = 16
_UNSPACED_LANGUAGES = ("zh", "ja", "yue", "th")
# Left to itself, Whisper writes Traditional characters and little punctuation.
_HINTS = {"zh": "以下是普通话的句子，用简体字书写。"}


class _Cancelled(StoppingCriteria):
    def __init__(self) -> None:
        self.event = threading.Event()

    def __call__(self, input_ids: torch.Tensor, *_: Any, **__: Any) -> Any:
        return torch.full((len(input_ids),), self.event.is_set(), device=input_ids.device)


class Whisper:
    def __init__(self, name: str, device: torch.device, dtype: torch.dtype) -> None:
        transformers_logging.set_verbosity_error()
        transformers_logging.disable_progress_bar()
        folder = hub.locate(name, FILES)
        try:
            self._processor: Any = WhisperProcessor.from_pretrained(folder)
            loaded: Any = WhisperForConditionalGeneration.from_pretrained(folder, dtype=dtype, output_loading_info=True)
            self._languages = {token.strip("<|>"): id_ for token, id_ in loaded[0].generation_config.lang_to_id.items()}
        except (OSError, ValueError, RuntimeError, AttributeError) as error:
            raise SetupError(f"--asr-model {name} is not a multilingual Whisper model. {error}") from None
        if missing := sorted(loaded[1]["missing_keys"]):
            raise SetupError(f"The tensor {missing[0]} is missing from {folder}. Download the model again.")
        self._model = loaded[0].to(device)
        self._find_speech = _speech_finder()
        self._batch_windows = _GPU_BATCH_WINDOWS if device.type == "cuda" else 1
        self._worker = Worker("whisper")

    async def transcribe(self, samples: Samples, language: str = "") -> Transcript:
        if language and language not in self._languages:
            raise InvalidRequest(f"Whisper knows no language '{language}'. Give an ISO 639-1 code, like en or zh.")
        spans = await asyncio.to_thread(self._windows, samples)
        transcript = Transcript(language=language, duration_s=len(samples) / INPUT_RATE_HZ)
        cancelled = _Cancelled()
        try:
            for first in range(0, len(spans), self._batch_windows):
                batch = spans[first : first + self._batch_windows]
                clips = [samples[start:end] for start, end in batch]
                texts, transcript.language = await self._worker.run(self._read, clips, transcript.language, cancelled)
                for (start, end), text in zip(batch, texts, strict=True):
                    transcript.segments.add(start_s=start / INPUT_RATE_HZ, end_s=end / INPUT_RATE_HZ, text=text.strip())
        finally:
            cancelled.event.set()
        space = "" if transcript.language in _UNSPACED_LANGUAGES else " "
        transcript.text = space.join(segment.text for segment in transcript.segments if segment.text)
        return transcript

    def _windows(self, samples: Samples) -> list[tuple[int, int]]:
        """Whisper invents words for silence, so it is given only stretches with speech in them."""
        windows: list[tuple[int, int]] = []
        for speech in self._find_speech(samples):
            if windows and speech["end"] - windows[-1][0] <= _WINDOW_S * INPUT_RATE_HZ:
                windows[-1] = windows[-1][0], speech["end"]
            else:
                windows.append((speech["start"], speech["end"]))
        return windows

    def _read(self, clips: list[Samples], language: str, cancelled: _Cancelled) -> tuple[list[str], str]:
        model = self._model
        features = self._processor(clips, sampling_rate=INPUT_RATE_HZ, return_tensors="pt").input_features
        encoded = model.get_encoder()(features.to(model.device, model.dtype))
        if not language:
            detected = model.detect_language(encoder_outputs=encoded)[0]
            language = next(code for code, id_ in self._languages.items() if id_ == detected)
        hint = _HINTS.get(language)
        hint_ids = self._processor.get_prompt_ids(hint, return_tensors="pt").to(model.device) if hint else None
        ids = model.generate(
            encoder_outputs=encoded,
            language=language,
            task="transcribe",
            prompt_ids=hint_ids,
            stopping_criteria=StoppingCriteriaList([cancelled]),
            force_unique_generate_call=True,
        )
        heard = ids if hint_ids is None else ids[:, len(hint_ids) :]
        return self._processor.batch_decode(heard, skip_special_tokens=True), language


def _speech_finder() -> Callable[[Samples], list[dict[str, int]]]:
    threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(threads)  # that import sets it to one
    model = silero_vad.load_silero_vad(sequence=True)

    def find(samples: Samples) -> list[dict[str, int]]:
        # The detector misses quiet speech, so a faint recording is raised, though not a silent one's hiss.
        gain = min(0.5 / max(samples.max(initial=0), -samples.min(initial=0), 1e-9), 100)
        return silero_vad.get_speech_timestamps_sequence(
            samples * gain if gain > 2 else samples,
            model,
            min_speech_duration_ms=100,
            max_speech_duration_s=_WINDOW_S - 1,
            speech_pad_ms=_MARGIN_MS,
        )

    return find
