"""Transcription of any length: find the speech, cut it at pauses into Whisper's windows, and read each."""

import asyncio
import statistics
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import torch
from transformers import StoppingCriteria, StoppingCriteriaList, WhisperForConditionalGeneration, WhisperProcessor
from transformers.modeling_outputs import BaseModelOutput
from transformers.utils import logging as transformers_logging

from mgm_brain.worker import Worker
from mgm_omni import hub
from mgm_omni.errors import InvalidRequest, SetupError
from mgm_omni.media.resample import Samples
from mgm_omni.speech import INPUT_RATE_HZ
from mgm_protos.v1.common_pb2 import Transcript

FILES = ("*.json", "merges.txt", "model.safetensors")

_WINDOW_S = 30
_SHORTEST_DETECTION_S = 3
_MARGIN_MS = 200
_GPU_BATCH_WINDOWS = 16
_UNSPACED_LANGUAGES = ("zh", "ja", "yue", "th")
# Left to itself, Whisper writes Traditional characters and little punctuation.
_HINTS = {"zh": "以下是普通话的句子，用简体字书写。"}


class _Heard(NamedTuple):
    text: str
    language: str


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
            self._languages = {id_: token.strip("<|>") for token, id_ in loaded[0].generation_config.lang_to_id.items()}
        except (OSError, ValueError, RuntimeError, AttributeError) as error:
            raise SetupError(f"--asr-model {name} is not a multilingual Whisper model. {error}") from None
        if missing := sorted(loaded[1]["missing_keys"]):
            raise SetupError(f"The tensor {missing[0]} is missing from {folder}. Download the model again.")
        self._model = loaded[0].to(device)
        self._find_speech = _speech_finder()
        self._batch_windows = _GPU_BATCH_WINDOWS if device.type == "cuda" else 1
        self._worker = Worker("whisper")

    async def transcribe(self, samples: Samples, language: str = "") -> Transcript:
        if language and language not in self._languages.values():
            raise InvalidRequest(f"Whisper knows no language '{language}'. Give an ISO 639-1 code, like en or zh.")
        spans = await asyncio.to_thread(self._windows, samples)
        transcript = Transcript(language=language, duration_s=len(samples) / INPUT_RATE_HZ)
        cancelled, heard = _Cancelled(), list[_Heard]()
        try:
            for first in range(0, len(spans), self._batch_windows):
                clips = [samples[start:end] for start, end in spans[first : first + self._batch_windows]]
                heard += await self._worker.run(self._read, clips, language, heard[-1:], cancelled)
        finally:
            cancelled.event.set()
        for (start, end), (text, spoken) in zip(spans, heard, strict=True):
            transcript.segments.add(start_s=start / INPUT_RATE_HZ, end_s=end / INPUT_RATE_HZ, text=text)
            transcript.text += " " * bool(transcript.text and text and spoken not in _UNSPACED_LANGUAGES) + text
        if heard:
            transcript.language = statistics.mode(spoken for _, spoken in heard)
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

    def _read(self, clips: list[Samples], language: str, before: list[_Heard], cancelled: _Cancelled) -> list[_Heard]:
        """With no `language`, each window has its own. Told the wrong one, Whisper would translate."""
        model = self._model
        features = self._processor(clips, sampling_rate=INPUT_RATE_HZ, return_tensors="pt").input_features
        encoded = model.get_encoder()(features.to(model.device, model.dtype))
        languages = [heard.language for heard in before]
        detected = [] if language else model.detect_language(encoder_outputs=encoded).tolist()
        for index, clip in enumerate(clips):
            too_short_to_tell = languages and len(clip) < _SHORTEST_DETECTION_S * INPUT_RATE_HZ
            languages.append(language or (languages[-1] if too_short_to_tell else self._languages[detected[index]]))
        languages = languages[len(before) :]
        texts: dict[int, str] = {}
        for spoken in set(languages):
            rows = [index for index, other in enumerate(languages) if other == spoken]
            texts |= zip(rows, self._decode(encoded.last_hidden_state[rows], spoken, cancelled), strict=True)
        return [_Heard(texts[index].strip(), spoken) for index, spoken in enumerate(languages)]

    def _decode(self, encoded: torch.Tensor, language: str, cancelled: _Cancelled) -> list[str]:
        hint = _HINTS.get(language)
        hint_ids = self._processor.get_prompt_ids(hint, return_tensors="pt").to(encoded.device) if hint else None
        ids = self._model.generate(
            encoder_outputs=BaseModelOutput(cast(torch.FloatTensor, encoded)),
            language=language,
            task="transcribe",
            prompt_ids=hint_ids,
            stopping_criteria=StoppingCriteriaList([cancelled]),
            force_unique_generate_call=True,
        )
        heard = ids if hint_ids is None else ids[:, len(hint_ids) :]
        return self._processor.batch_decode(heard, skip_special_tokens=True)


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
