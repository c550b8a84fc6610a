"""Reads a checkpoint folder of the transformers library: its architecture, its tokenizer and its tensors."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from safetensors import SafetensorError, safe_open
from tokenizers import models, normalizers, pre_tokenizers, processors

from textclf.checkpoints import tensor_names
from textclf.checkpoints.hub import (
    POOLING_FILE,
    TOKENIZER_FILES,
    config_file,
    local_folder,
    require_family,
    require_safetensors,
)
from textclf.errors import SettingsError
from textclf.settings import Architecture

_ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh", "relu": "relu"}
_DISTILBERT_KEYS = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
}
SENTENCE_POOLINGS = {
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_cls_token": "first",
    "pooling_mode_max_tokens": "max",
}


@dataclass(frozen=True)
class Pretrained:
    """A checkpoint in which every tensor that the encoder needs has been found, with the right shape."""

    name: str
    folder: Path
    config: dict[str, Any]
    # The keywords of `build_ernie`.
    architecture: Architecture
    tokenizer_definition: str
    pad_id: int
    # For each tensor's plain name, its file and its name there.
    places: dict[str, tuple[Path, str]]
    # Whether it has a head for masked tokens that shares the token table.
    has_language_head: bool

    @classmethod
    def open(cls, name: str) -> "Pretrained":
        folder = local_folder(name)
        require_safetensors(name, [path.name for path in folder.iterdir()])
        config = _json(folder / "config.json")
        family = require_family(name, config)
        places, shapes = _index(folder)
        try:
            architecture = read_architecture(name, config)
            architecture["pooling"] = _pooling(folder, family, places)
        except KeyError as error:
            raise SettingsError(
                f"{folder / 'config.json'} does not give {error}. Download the checkpoint again."
            ) from None
        _require_matching_tensors(name, tensor_names.sources(family, architecture), shapes)
        definition = _tokenizer_definition(name, folder, architecture["vocabulary_size"])
        head = tensor_names.language_head_sources(family, architecture).values()
        has_head = config.get("tie_word_embeddings", True) and all(shapes.get(s.names[0]) == s.shape for s in head)
        return cls(name, folder, config, architecture, definition, config.get("pad_token_id") or 0, places, has_head)

    def weights(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each weight of the encoder, under the name that `tensor_names.sources` gives it."""
        return self._read(tensor_names.sources(self.config["model_type"], self.architecture))

    def tokenizer_files(self) -> dict[str, bytes]:
        """As they were published, since older versions of `tokenizers` cannot read what the newer ones write."""
        return {name: (self.folder / name).read_bytes() for name in TOKENIZER_FILES if (self.folder / name).exists()}

    def token_vectors(self) -> np.ndarray:
        return next(array for path, array in self.weights() if path == "encoder/tokens")

    def language_head_weights(self) -> Iterator[tuple[str, np.ndarray]]:
        return self._read(tensor_names.language_head_sources(self.config["model_type"], self.architecture))

    def _read(self, sources: dict[str, tensor_names.Source]) -> Iterator[tuple[str, np.ndarray]]:
        for path, source in sources.items():
            parts = []
            for name in source.names:
                with safe_open(self.places[name][0], "numpy") as file:
                    parts.append(file.get_tensor(self.places[name][1]).astype(np.float32, copy=False))
            joined = np.concatenate(parts) if len(parts) > 1 else parts[0]
            yield path, joined.T if source.transposed else joined


def block_weights(name: str) -> int:
    """The weights in the dense layers of a checkpoint's blocks, which is what its speed depends on."""
    config = _json(config_file(name))
    try:
        sizes = read_architecture(name, config)
    except KeyError as error:
        raise SettingsError(f"The config.json of {name} does not give {error}. Choose another checkpoint.") from None
    return sizes["layers"] * sizes["hidden_dim"] * (4 * sizes["hidden_dim"] + 2 * sizes["intermediate_dim"])


def _json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise SettingsError(f"{path} cannot be read ({error}). Download the checkpoint again.") from None


def _index(folder: Path) -> tuple[dict[str, tuple[Path, str]], dict[str, tuple[int, ...]]]:
    places, shapes = {}, {}
    whole = folder / "model.safetensors"
    for path in [whole] if whole.exists() else sorted(folder.glob("model-*.safetensors")):
        try:
            with safe_open(path, "numpy") as file:
                for stored in file.keys():  # noqa: SIM118
                    name = tensor_names.plain_name(stored)
                    places[name], shapes[name] = (path, stored), tuple(file.get_slice(stored).get_shape())
        except (OSError, SafetensorError) as error:
            raise SettingsError(f"{path} is damaged ({error}). Delete it and download the checkpoint again.") from None
    return places, shapes


def read_architecture(name: str, config: dict[str, Any]) -> Architecture:
    family = config["model_type"]
    if family == "distilbert":
        config = {**config, **{ours: config[theirs] for theirs, ours in _DISTILBERT_KEYS.items()}, "type_vocab_size": 0}
    for key, default, supported in (
        ("hidden_act", "gelu", tuple(_ACTIVATIONS)),
        ("position_embedding_type", "absolute", ("absolute",)),
        ("is_decoder", False, (False,)),
    ):
        if config.get(key, default) not in supported:
            raise SettingsError(
                f"{name} has {key} = {config[key]!r}, which textclf's encoder lacks. Choose another checkpoint."
            )
    return {
        "vocabulary_size": config["vocab_size"],
        "hidden_dim": config["hidden_size"],
        "layers": config["num_hidden_layers"],
        "heads": config["num_attention_heads"],
        "intermediate_dim": config["intermediate_size"],
        "activation": _ACTIVATIONS[config.get("hidden_act", "gelu")],
        "norm_epsilon": config.get("layer_norm_eps", 1e-12),
        "max_positions": config["max_position_embeddings"],
        "position_offset": config.get("pad_token_id", 1) + 1 if family.endswith("roberta") else 0,
        "segment_count": config.get("type_vocab_size", 2),
        "task_count": config.get("task_type_vocab_size", 3) if config.get("use_task_id") else 0,
    }


def _pooling(folder: Path, family: str, places: dict[str, tuple[Path, str]]) -> str:
    """The pooling that the checkpoint was trained with."""
    if (path := folder / POOLING_FILE).exists():
        config = _json(path)
        named = {"cls": "first", "max": "max"}.get(str(config.get("pooling_mode")), "mean")
        return next((pooling for key, pooling in SENTENCE_POOLINGS.items() if config.get(key)), named)
    # RoBERTa ships a pooler that its pre-training never used.
    return "pooler" if family in ("bert", "ernie") and "pooler.dense.weight" in places else "first"


def _require_matching_tensors(
    name: str, sources: dict[str, tensor_names.Source], shapes: dict[str, tuple[int, ...]]
) -> None:
    needed = {tensor: source.shape for source in sources.values() for tensor in source.names}
    problems = [
        f"{tensor} is missing" if tensor not in shapes else f"{tensor} has shape {shapes[tensor]}, not {shape}"
        for tensor, shape in needed.items()
        if shapes.get(tensor) != shape
    ]
    problems += [
        f"{tensor} has no place" for tensor in shapes if tensor not in needed and not tensor_names.is_unused(tensor)
    ]
    if problems:
        more = f", and {len(problems) - 3} more" if len(problems) > 3 else ""
        raise SettingsError(
            f"The tensors of {name} do not fit its config.json: {'; '.join(problems[:3])}{more}. "
            "Download it again, or choose another checkpoint."
        )


def _tokenizer_definition(name: str, folder: Path, vocabulary_size: int) -> str:
    try:
        if (folder / "tokenizer.json").exists():
            tokenizer = tokenizers.Tokenizer.from_file(folder / "tokenizer.json")
        elif (folder / "vocab.txt").exists():
            tokenizer = _from_word_list(folder)
        else:
            raise FileNotFoundError("there is neither tokenizer.json nor vocab.txt")
        tokenizer.padding = tokenizer.truncation = None
        size = tokenizer.compile().get_vocab_size()
    except Exception as error:
        # `tokenizers` raises plain Exceptions.
        raise SettingsError(
            f"The tokenizer of {name} cannot be read: {error}. Save it with AutoTokenizer.save_pretrained."
        ) from None
    if size > vocabulary_size:
        raise SettingsError(
            f"The tokenizer of {name} has {size:,} tokens, but its model has {vocabulary_size:,}. Download both again."
        )
    return tokenizer.to_str()


def _from_word_list(folder: Path) -> tokenizers.Tokenizer:
    """BERT's tokenizer from vocab.txt, which is all that converted ERNIE checkpoints have."""
    config = _json(folder / "tokenizer_config.json") if (folder / "tokenizer_config.json").exists() else {}
    words = (folder / "vocab.txt").read_text(encoding="utf-8").removesuffix("\n").split("\n")
    ids = {word: index for index, word in enumerate(words)}
    tokenizer = tokenizers.Tokenizer(models.WordPiece(ids, unk_token="[UNK]", max_input_chars_per_word=100))
    tokenizer.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=config.get("tokenize_chinese_chars", True),
        strip_accents=config.get("strip_accents"),
        lowercase=config.get("do_lower_case", True),
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens([token for token in ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]") if token in ids])
    single: list[dict[str, Any]] = [{"ids": [ids["[CLS]"]]}, {"seq": "A"}, {"ids": [ids["[SEP]"]]}]
    second = [{"seq": "B", "type_id": 1}, {"ids": [ids["[SEP]"]], "type_id": 1}]
    tokenizer.post_processor = processors.TemplateProcessing(single, [*single, *second])
    return tokenizer
