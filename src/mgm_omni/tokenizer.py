"""A checkpoint's byte-level BPE, set up so that no text can encode to a control token."""

import json
from pathlib import Path

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers

from mgm_omni.errors import SetupError
from mgm_omni.hub import read_json, require

FILES = ("tokenizer.json", "tokenizer_config.json", "added_tokens.json", "vocab.json", "merges.txt")

_QWEN_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class Tokenizer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        read = _read_single_file if (folder / "tokenizer.json").exists() else _read_qwen_files
        self._bpe, self._controls = read(folder)
        self._control_ids = set(self._controls.values())

    def encode(self, text: str) -> list[int]:
        return self._bpe.encode(text, add_special_tokens=False).ids

    def decode(self, ids: list[int]) -> str:
        """Control tokens and ids without text are skipped."""
        return self._bpe.decode([id_ for id_ in ids if id_ not in self._control_ids])

    def control(self, name: str) -> int:
        if name not in self._controls:
            raise SetupError(f"The tokenizer in {self._folder} has no {name}. Check that it belongs to the model.")
        return self._controls[name]


def _read_single_file(folder: Path) -> tuple[tokenizers.Tokenizer, dict[str, int]]:
    spec = read_json(folder / "tokenizer.json")
    controls = {token["content"]: token["id"] for token in spec["added_tokens"]}
    return tokenizers.Tokenizer.from_str(json.dumps(spec | {"added_tokens": []})), controls


def _read_qwen_files(folder: Path) -> tuple[tokenizers.Tokenizer, dict[str, int]]:
    vocab, merges = (str(require(folder / name)) for name in ("vocab.json", "merges.txt"))
    bpe = tokenizers.Tokenizer(models.BPE.from_file(vocab, merges))
    bpe.normalizer = normalizers.NFC()
    bpe.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(tokenizers.Regex(_QWEN_SPLIT), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    bpe.decoder = decoders.ByteLevel()
    added = read_json(folder / "tokenizer_config.json").get("added_tokens_decoder", {})
    controls = {token["content"]: int(id_) for id_, token in added.items()}
    if (path := folder / "added_tokens.json").exists():
        controls |= read_json(path)
    return bpe, controls
