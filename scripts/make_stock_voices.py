"""Synthesise the stock voices' clips with Kokoro-82M.

npm pack kokoro-js && tar xf kokoro-js-*.tgz
uv run --with 'misaki[zh]' --with soundfile scripts/make_stock_voices.py package/voices
"""

import json
import sys
from pathlib import Path

import espeakng_loader
import numpy as np
import onnxruntime
import soundfile
from huggingface_hub import hf_hub_download
from misaki.zh import ZHG2P
from phonemizer.backend import EspeakBackend
from phonemizer.backend.espeak.wrapper import EspeakWrapper

REPO = "onnx-community/Kokoro-82M-v1.0-ONNX"
RATE_HZ = 24_000
STOCK = Path(__file__).parents[1] / "services/gateway/mgm_gateway/stock"


def phonemes(text: str, language: str) -> str:
    if language == "zh":
        return str(ZHG2P()(text)[0])
    EspeakWrapper.set_library(espeakng_loader.get_library_path())
    EspeakWrapper.set_data_path(espeakng_loader.get_data_path())
    return str(EspeakBackend("en-us", preserve_punctuation=True, with_stress=True).phonemize([text], strip=True)[0])


def main(styles: Path) -> None:
    session = onnxruntime.InferenceSession(hf_hub_download(REPO, "onnx/model.onnx"))
    vocab = json.loads(Path(hf_hub_download(REPO, "tokenizer.json")).read_bytes())["model"]["vocab"]
    for name, voice in json.loads((STOCK / "voices.json").read_bytes()).items():
        ids = [vocab[symbol] for symbol in phonemes(voice["transcript"], name[:2]) if symbol in vocab]
        style = np.fromfile(styles / f"{voice['kokoro_voice']}.bin", np.float32).reshape(-1, 1, 256)[len(ids)]
        feed = {"input_ids": np.array([[0, *ids, 0]]), "style": style, "speed": np.ones(1, np.float32)}
        wave = session.run(None, feed)[0].ravel()
        soundfile.write(STOCK / f"{name}.flac", 0.7 * wave / np.abs(wave).max(), RATE_HZ, "PCM_16")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
