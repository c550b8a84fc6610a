"""Reads a checkpoint folder of the transformers library: its architecture, its tokenizer and its tensors."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from textclf.checkpoints import encoder_table, tensor_names
from textclf.checkpoints.files import StoredTensor, read_json, stored_tensors
from textclf.checkpoints.hub import TOKENIZER_FILES, config_file, local_folder, require_family, require_safetensors
from textclf.checkpoints.pruning import prune
from textclf.checkpoints.sentence_modules import PROMPTS_FILE, SENTENCE_FILES, SentenceModules, stated_prompt
from textclf.checkpoints.tokenizer import lowercased, read_definition, with_prompt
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
_USUAL_TOKENS = 50_000
# These number their tokens from one past the padding id.
_OFFSET_FAMILIES = ("roberta", "xlm-roberta", "camembert", "mpnet")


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
    prompt: str
    # By their canonical names.
    tensors: dict[str, StoredTensor]
    modules: SentenceModules | None
    # Whether it has a head for masked tokens that shares the token table.
    has_language_head: bool
    # The rows of the token table that are kept, if not all are.
    kept_tokens: np.ndarray | None = None

    @classmethod
    def open(cls, name: str, prompt: str | None = None, *, sentence_modules: bool = True) -> "Pretrained":
        """Without a `prompt` it has its own. Without `sentence_modules`, it ends at its pooling."""
        folder = local_folder(name)
        require_safetensors(name, [path.name for path in folder.iterdir()])
        config = read_json(folder / "config.json")
        family = require_family(name, config)
        tensors = {tensor_names.canonical_name(tensor.name): tensor for tensor in stored_tensors(folder)}
        shapes = {key: tensor.shape for key, tensor in tensors.items()}
        architecture = read_architecture(name, config)
        modules = SentenceModules.read(name, folder, architecture["hidden_dim"], pooling_only=not sentence_modules)
        definition, prompt_tokens = read_definition(name, folder, architecture["vocabulary_size"]), 0
        definition = lowercased(definition) if modules and modules.lowercase else definition
        if prompt is None:
            prompt = stated_prompt(folder) or encoder_table.prompt_of(name)
        if prompt:
            definition, prompt_tokens = with_prompt(name, definition, prompt)
        # RoBERTa ships a pooler that its pre-training never used.
        has_pooler = family in ("bert", "ernie") and "pooler.dense.weight" in tensors
        own_pooling: Architecture = {"pooling": "pooler" if has_pooler else "first"}
        architecture |= _pooling(modules, prompt_tokens) if modules else own_pooling
        _require_matching_tensors(name, tensor_names.sources(family, architecture), shapes)
        head = tensor_names.language_head_sources(family, architecture).values()
        has_head = config.get("tie_word_embeddings", True) and all(shapes.get(s.names[0]) == s.shape for s in head)
        pad_id = config.get("pad_token_id") or 0
        return cls(name, folder, config, architecture, definition, pad_id, prompt, tensors, modules, has_head)

    @property
    def block_weights(self) -> int:
        return _block_weights(self.architecture)

    def pruned(self, texts: Sequence[str], count: bool | int) -> "Pretrained":
        """Without the tokens that the languages of these texts have no use for. `count` is the setting's value."""
        if (pruning := prune(self.tokenizer_definition, texts, count, _USUAL_TOKENS)) is None:
            return self
        definition, kept = pruning
        architecture: Architecture = {**self.architecture, "vocabulary_size": len(kept)}
        pad_id = int(np.searchsorted(kept, self.pad_id))
        return replace(
            self, architecture=architecture, tokenizer_definition=definition, pad_id=pad_id, kept_tokens=kept
        )

    def weights(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each weight below the head, under its path in the network of `build_ernie`."""
        for path, array in self._read(tensor_names.sources(self.config["model_type"], self.architecture)):
            yield path, array[self.kept_tokens] if path == "encoder/tokens" and self.kept_tokens is not None else array
        for path, tensor in self.modules.tensors.items() if self.modules else ():
            yield path, tensor.read().T

    def weight_paths(self, architecture: Architecture) -> list[str]:
        """Those of `weights` that a network has, which may lack the upper blocks."""
        projections = self.modules.tensors if self.modules and architecture.get("projections") else ()
        return [*tensor_names.sources(self.config["model_type"], architecture), *projections]

    def unchanged_files(self) -> dict[str, bytes]:
        """What a copy that was trained further keeps: the tokenizer, the sentence modules and the prompt."""
        patterns = (*TOKENIZER_FILES, *SENTENCE_FILES)
        paths = [path for pattern in patterns for path in self.folder.glob(pattern)]
        files = {path.relative_to(self.folder).as_posix(): path.read_bytes() for path in paths}
        if self.prompt:
            prompts = {"prompts": {"default": self.prompt}, "default_prompt_name": "default"}
            files[PROMPTS_FILE] = json.dumps(prompts).encode()
        return files

    def language_head_weights(self) -> Iterator[tuple[str, np.ndarray]]:
        return self._read(tensor_names.language_head_sources(self.config["model_type"], self.architecture))

    def _read(self, sources: dict[str, tensor_names.Source]) -> Iterator[tuple[str, np.ndarray]]:
        for path, source in sources.items():
            parts = [self.tensors[name].read() for name in source.names]
            joined = np.concatenate(parts) if len(parts) > 1 else parts[0]
            yield path, joined.T if source.transposed else joined


def block_weights(name: str) -> int:
    """The weights in the dense layers of a checkpoint's blocks, which is what its speed depends on."""
    return _block_weights(read_architecture(name, read_json(config_file(name))))


def _block_weights(sizes: Architecture) -> int:
    return sizes["layers"] * sizes["hidden_dim"] * (4 * sizes["hidden_dim"] + 2 * sizes["intermediate_dim"])


def read_architecture(name: str, config: dict[str, Any]) -> Architecture:
    try:
        return _architecture(name, config)
    except KeyError as error:
        raise SettingsError(f"The config.json of {name} does not give {error}. Download it again.") from None


def _architecture(name: str, config: dict[str, Any]) -> Architecture:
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
    architecture: Architecture = {
        "vocabulary_size": config["vocab_size"],
        "hidden_dim": config["hidden_size"],
        "layers": config["num_hidden_layers"],
        "heads": config["num_attention_heads"],
        "intermediate_dim": config["intermediate_size"],
        "activation": _ACTIVATIONS[config.get("hidden_act", "gelu")],
        "norm_epsilon": config.get("layer_norm_eps", 1e-12),
        "max_positions": config["max_position_embeddings"],
        "position_offset": config.get("pad_token_id", 1) + 1 if family in _OFFSET_FAMILIES else 0,
        "segment_count": config.get("type_vocab_size", 2),
        "task_count": config.get("task_type_vocab_size", 3) if config.get("use_task_id") else 0,
    }
    if family == "mpnet":
        architecture |= {"segment_count": 0, "relative_buckets": config.get("relative_attention_num_buckets", 32)}
    if family == "electra":
        architecture["embedding_dim"] = config.get("embedding_size", 128)
    return architecture


def _pooling(modules: SentenceModules, prompt_tokens: int) -> Architecture:
    """The keywords of `build_ernie` for all that follows the encoder."""
    after: Architecture = {"projections": modules.projections} if modules.projections else {}
    if prompt_tokens and not modules.pools_prompt:
        return {"pooling": modules.poolings, "unpooled_tokens": prompt_tokens, **after}
    is_simple = modules.poolings in (["first"], ["max"], ["mean"])
    return {"pooling": modules.poolings[0] if is_simple else modules.poolings, **after}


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
