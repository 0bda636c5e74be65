"""Loading a released brain: a main folder, and three towers that its config names."""

from pathlib import Path, PurePosixPath
from typing import TypeVar

import torch
from torch import nn
from transformers import Qwen2AudioEncoderConfig, WhisperConfig, WhisperFeatureExtractor
from transformers.models.qwen2_5_vl.configuration_qwen2_5_vl import Qwen2_5_VLVisionConfig
from transformers.models.qwen2_5_vl.modeling_qwen2_5_vl import Qwen2_5_VisionTransformerPretrainedModel
from transformers.models.qwen2_audio.modeling_qwen2_audio import Qwen2AudioEncoder
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from mgm_brain.network import LanguageModel
from mgm_brain.omni.hearing import PROJECTOR_TYPES, Hearing, MiningProjector
from mgm_brain.omni.sight import Sight
from mgm_brain.settings import BrainSettings
from mgm_omni import hub
from mgm_omni.engine.layers import DecoderConfig
from mgm_omni.errors import SetupError
from mgm_omni.weights import Uninitialised, load_strictly, read_folder

M = TypeVar("M", bound=nn.Module)

FILES = ("*.json", "merges.txt", "model*.safetensors", "pytorch_model*.bin")

_PROJECTOR = "model.mm_speech_projector."
_NOT_THE_DECODER = (_PROJECTOR, "model.mm_projector.", "model.vision_tower.", "model.speech_tower.")
_SDPA = {"attn_implementation": "sdpa"}


class Checkpoint:
    def __init__(self, settings: BrainSettings, device: torch.device, dtype: torch.dtype) -> None:
        self.folder = hub.locate(settings.brain_model, FILES)
        self._settings = settings
        self._placement = device, dtype
        self._config = config = hub.read_json(self.folder / "config.json")
        dual = "dual" in str(config.get("mm_speech_tower")).lower()
        if not dual or config.get("mm_speech_projector_type") not in PROJECTOR_TYPES:
            raise SetupError(
                f"{self.folder / 'config.json'} needs a dual mm_speech_tower and an mm_speech_projector_type of "
                f"{' or '.join(PROJECTOR_TYPES)}. Check that --brain-model names an MGM-Omni model."
            )
        self._tensors = read_folder(self.folder)

    def language_model(self) -> LanguageModel:
        tensors = {name: tensor for name, tensor in self._tensors.items() if not name.startswith(_NOT_THE_DECODER)}
        if self._config.get("tie_word_embeddings") and "model.embed_tokens.weight" in tensors:
            tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"]
        config = DecoderConfig.from_json(self._config, qkv_bias=True)
        return LanguageModel.load(config, tensors, self.folder, *self._placement)

    def sight(self) -> Sight:
        folder = self._tower_folder("mm_vision_tower", "vision_tower")
        config = hub.read_json(folder / "config.json")
        with Uninitialised():
            tower = Qwen2_5_VisionTransformerPretrainedModel(
                Qwen2_5_VLVisionConfig.from_dict(config.get("vision_config", config) | _SDPA)
            )
        self._load_tower(tower, folder, "", "unfreeze_mm_vision_tower", "model.vision_tower.vision_tower.")
        return Sight(tower, hub.read_json(folder / "preprocessor_config.json"))

    def hearing(self) -> Hearing:
        main_folder = self._tower_folder("mm_speech_tower", "audio_tower")
        aux_folder = self._tower_folder("speech_tower_aux", "aux_audio_tower")
        with Uninitialised():
            main = Qwen2AudioEncoder(
                Qwen2AudioEncoderConfig.from_dict(hub.read_json(main_folder / "config.json") | _SDPA)
            )
            aux = WhisperEncoder(WhisperConfig.from_dict(hub.read_json(aux_folder / "config.json") | _SDPA))
            projector = MiningProjector(self._config, main.config.d_model, aux.config.d_model)
        trained = "unfreeze_mm_speech_tower"
        return Hearing(
            WhisperFeatureExtractor(**hub.read_json(main_folder / "preprocessor_config.json")),
            self._load_tower(main, main_folder, "", trained, "model.speech_tower.speech_tower."),
            self._load_tower(aux, aux_folder, "model.encoder.", trained, "model.speech_tower.speech_tower_aux."),
            load_strictly(projector, self._tensors, self.folder, *self._placement, _PROJECTOR),
        )

    def _tower_folder(self, key: str, setting: str) -> Path:
        """The operator's choice, else a folder of the same name beside the main one, else the hub."""
        if chosen := getattr(self._settings, setting):
            return hub.locate(chosen, FILES)
        name = str(self._config.get(key)).replace("Dual-", "")
        if (sibling := self.folder.absolute().parent / PurePosixPath(name).name).is_dir():
            return sibling
        try:
            return hub.locate(name, FILES)
        except SetupError as error:
            flag = "--" + setting.replace("_", "-")
            raise SetupError(f"The brain's {key} was not found; {flag} says where it is. {error}") from None

    def _load_tower(self, tower: M, folder: Path, prefix: str, trained_key: str, trained_prefix: str) -> M:
        """A tower that was trained with the brain has its weights in the main folder."""
        if self._config.get(trained_key):
            return load_strictly(tower, self._tensors, self.folder, *self._placement, trained_prefix)
        return load_strictly(tower, read_folder(folder), folder, *self._placement, prefix)
