"""The sizes in `cosyvoice2.yaml`. Its tags name Python classes, and are read here as labels only."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from mgm_omni.errors import SetupError
from mgm_omni.hub import require
from mgm_omni.speech import OUTPUT_RATE_HZ

MEL_BINS = 80
FRAME_SAMPLES = 480
FRAMES_PER_TOKEN = 2
CHUNK_TOKENS = 25  # of the streaming mask


@dataclass(frozen=True, kw_only=True)
class FlowConfig:
    vocab: int
    xvector_width: int
    encoder_width: int
    encoder_heads: int
    encoder_mlp_width: int
    encoder_layers: int
    estimator_width: int
    estimator_heads: int
    estimator_head_width: int
    mid_stages: int
    stage_blocks: int
    guidance: float


@dataclass(frozen=True, kw_only=True)
class HiftConfig:
    width: int
    pitch_width: int
    rates: list[int]
    rate_kernels: list[int]
    kernels: list[int]
    dilations: list[list[int]]
    source_kernels: list[int]
    source_dilations: list[list[int]]
    fft_size: int
    fft_hop: int
    harmonics: int
    sine_level: float
    noise_level: float
    voiced_hz: float
    slope: float
    limit: float


@dataclass(frozen=True)
class VocoderConfig:
    flow: FlowConfig
    hift: HiftConfig
    mel_top_hz: float

    @classmethod
    def read(cls, path: Path) -> Self:
        get = _Document(path).get
        flow = FlowConfig(
            vocab=get("flow.vocab_size"),
            xvector_width=get("flow.spk_embed_dim"),
            encoder_width=get("flow.encoder.output_size"),
            encoder_heads=get("flow.encoder.attention_heads"),
            encoder_mlp_width=get("flow.encoder.linear_units"),
            encoder_layers=get("flow.encoder.num_blocks"),
            estimator_width=get("flow.decoder.estimator.channels")[0],
            estimator_heads=get("flow.decoder.estimator.num_heads"),
            estimator_head_width=get("flow.decoder.estimator.attention_head_dim"),
            mid_stages=get("flow.decoder.estimator.num_mid_blocks"),
            stage_blocks=get("flow.decoder.estimator.n_blocks"),
            guidance=float(get("flow.decoder.cfm_params.content.inference_cfg_rate")),
        )
        hift = HiftConfig(
            width=get("hift.base_channels"),
            pitch_width=get("hift.f0_predictor.cond_channels"),
            rates=get("hift.upsample_rates"),
            rate_kernels=get("hift.upsample_kernel_sizes"),
            kernels=get("hift.resblock_kernel_sizes"),
            dilations=get("hift.resblock_dilation_sizes"),
            source_kernels=get("hift.source_resblock_kernel_sizes"),
            source_dilations=get("hift.source_resblock_dilation_sizes"),
            fft_size=get("hift.istft_params.n_fft"),
            fft_hop=get("hift.istft_params.hop_len"),
            harmonics=get("hift.nb_harmonics") + 1,
            sine_level=float(get("hift.nsf_alpha")),
            noise_level=float(get("hift.nsf_sigma")),
            voiced_hz=float(get("hift.nsf_voiced_threshold")),
            slope=float(get("hift.lrelu_slope")),
            limit=float(get("hift.audio_limit")),
        )
        if (get("sample_rate"), math.prod(hift.rates) * hift.fft_hop) != (OUTPUT_RATE_HZ, FRAME_SAMPLES):
            raise SetupError(f"{path} is not for CosyVoice2: it needs 24 kHz and {FRAME_SAMPLES} samples a frame.")
        return cls(flow, hift, get("feat_extractor.fmax") or OUTPUT_RATE_HZ / 2)


class _TagsAsData(yaml.SafeLoader):
    def construct_untagged(self, tag: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node, deep=True)
        return self.construct_sequence(node, deep=True) if isinstance(node, yaml.SequenceNode) else node.value


_TagsAsData.add_multi_constructor("!", _TagsAsData.construct_untagged)


class _Document:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._root = yaml.load(require(path).read_bytes(), _TagsAsData)
        except yaml.YAMLError as error:
            raise SetupError(f"{path} is not valid YAML. Download the model again. {error}") from None

    def get(self, dotted: str) -> Any:
        """Look a value up, following a reference `<key>` or a product of them."""
        value = self._root
        for key in dotted.split("."):
            if not isinstance(value, dict) or key not in value:
                raise SetupError(f"{self._path} lacks {dotted}. Check that it belongs to the model.")
            value = value[key]
            if isinstance(value, str) and (names := re.findall(r"<(\w+)>", value)):
                value = self.get(names[0]) if len(names) == 1 else math.prod(map(self.get, names))
        return value
