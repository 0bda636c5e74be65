"""Turning a reference clip into what the flow needs to speak in its voice."""

from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor

from mgm_omni.errors import InvalidRequest
from mgm_omni.media.resample import Samples, resample
from mgm_omni.speech import INPUT_RATE_HZ, OUTPUT_RATE_HZ
from mgm_vocoder import features
from mgm_vocoder.networks.config import FRAMES_PER_TOKEN
from mgm_vocoder.sessions import open_session
from mgm_vocoder.voice import Voice

_BLOCK_SAMPLES = 30 * INPUT_RATE_HZ
_SHORTEST_BLOCK_SAMPLES = 201  # for the reflection at its edges
_SHORTEST_CLIP_S = 0.1


class VoiceEncoder:
    def __init__(self, folder: Path, mel_top_hz: float, threads: int) -> None:
        self._tokenizer = open_session(folder / "speech_tokenizer_v2.onnx", threads)
        self._speaker = open_session(folder / "campplus.onnx", threads)
        self._mel_top_hz = mel_top_hz

    def __call__(self, samples: Samples) -> Voice:
        if len(samples) < _SHORTEST_CLIP_S * INPUT_RATE_HZ:
            raise InvalidRequest(f"The voice clip lasts under {_SHORTEST_CLIP_S} s. Record 3 to 10 s of speech.")
        tokens_P = self.tokens(samples)
        wave_S = torch.tensor(resample(samples, INPUT_RATE_HZ, OUTPUT_RATE_HZ))
        mel_TM = features.flow_mel(wave_S, self._mel_top_hz).T
        fbank_TM = features.kaldi_fbank(torch.tensor(samples))
        xvector_X = _run(self._speaker, (fbank_TM - fbank_TM.mean(0))[None].numpy())
        return Voice(tokens_P, mel_TM, xvector_X).cut_to(min(len(tokens_P), len(mel_TM) // FRAMES_PER_TOKEN))

    def tokens(self, samples: Samples) -> Tensor:
        blocks = torch.tensor(samples).split(_BLOCK_SAMPLES)
        mels = (features.whisper_mel(block) for block in blocks if len(block) >= _SHORTEST_BLOCK_SAMPLES)
        return torch.cat(
            [_run(self._tokenizer, m[None].numpy(), np.array([m.shape[1]], np.int32)) for m in mels]
        ).long()


def _run(session: onnxruntime.InferenceSession, *inputs: np.ndarray) -> Tensor:
    feed = {spec.name: value for spec, value in zip(session.get_inputs(), inputs, strict=True)}
    return torch.from_numpy(session.run(None, feed)[0]).flatten()
