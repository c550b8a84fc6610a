"""Reads a checkpoint folder of the transformers library: its architecture, its tokenizer and its tensors."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from textclf.checkpoints import encoder_table, tensor_names
from textclf.checkpoints.architecture import block_weights, lower_blocks, read_architecture
from textclf.checkpoints.files import StoredTensor, read_json, stored_tensors
from textclf.checkpoints.hub import TOKENIZER_FILES, config_file, local_folder
from textclf.checkpoints.pruning import prune
from textclf.checkpoints.published_graph import PublishedGraph
from textclf.checkpoints.sentence_modules import PROMPTS_FILE, SENTENCE_FILES, SentenceModules, stated_prompt
from textclf.checkpoints.tokenizer import lowercased, read_definition, with_prompt
from textclf.checkpoints.weight_files import FAMILIES, graph_to_run
from textclf.errors import SettingsError, option
from textclf.settings import Architecture

_USUAL_TOKENS = 50_000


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
    # For a checkpoint that textclf has no blocks for.
    graph: PublishedGraph | None = None
    # The rows of the token table that are kept, if not all are.
    kept_tokens: np.ndarray | None = None

    @classmethod
    def open(cls, name: str, prompt: str | None = None, *, sentence_modules: bool = True) -> "Pretrained":
        """Without a `prompt` it has its own. Without `sentence_modules`, it ends at its pooling."""
        folder = local_folder(name)
        config = read_json(folder / "config.json")
        graph, tensors = None, {}
        if path := graph_to_run(name, folder):
            graph = PublishedGraph.read(name, path, config)
            architecture = graph.architecture
        else:
            tensors = {tensor_names.canonical_name(tensor.name): tensor for tensor in stored_tensors(folder)}
            architecture = read_architecture(name, config)
        modules = SentenceModules.read(name, folder, architecture["hidden_dim"], pooling_only=not sentence_modules)
        definition, prompt_tokens = read_definition(name, folder, architecture["vocabulary_size"]), 0
        definition = lowercased(definition) if modules and modules.lowercase else definition
        if prompt is None:
            prompt = stated_prompt(folder) or encoder_table.prompt_of(name)
        if prompt:
            definition, prompt_tokens = with_prompt(name, definition, prompt)
        architecture |= _pooling(modules, prompt_tokens) if modules else {"pooling": _own_pooling(config, tensors)}
        if not graph:
            _require_matching_tensors(name, tensor_names.sources(config["model_type"], architecture), tensors)
        has_head = not graph and _has_language_head(config, architecture, tensors)
        pad_id = config.get("pad_token_id") or 0
        return cls(name, folder, config, architecture, definition, pad_id, prompt, tensors, modules, has_head, graph)

    @property
    def block_weights(self) -> int:
        return block_weights(self.architecture)

    @property
    def has_keras_form(self) -> bool:
        """Without one it runs as its publisher's ONNX graph, whole and frozen."""
        return "graph_weights" not in self.architecture

    def require_keras_form(self) -> None:
        if not self.has_keras_form:
            raise SettingsError(
                f"{self.name} runs as its publisher's ONNX graph, which cannot be trained or cut. "
                f"Use it whole, with {option('model', 'frozen')}, or choose another checkpoint."
            )

    def with_lower_blocks(self, layers: int) -> "Pretrained":
        if layers == self.architecture["layers"]:
            return self
        return replace(self, architecture=lower_blocks(self.architecture, layers), modules=None)

    def pruned(self, texts: Sequence[str], count: bool | int) -> "Pretrained":
        """Without the tokens that the languages of these texts have no use for. `count` is the setting's value."""
        if self.graph or (pruning := prune(self.tokenizer_definition, texts, count, _USUAL_TOKENS)) is None:
            return self
        definition, kept = pruning
        architecture: Architecture = {**self.architecture, "vocabulary_size": len(kept)}
        pad_id = int(np.searchsorted(kept, self.pad_id))
        return replace(
            self, architecture=architecture, tokenizer_definition=definition, pad_id=pad_id, kept_tokens=kept
        )

    def weights(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each weight below the head, under its path in the network of `build_ernie`."""
        yield from self.graph.weights.items() if self.graph else self._read(self._sources(self.architecture))
        for path, tensor in self.modules.tensors.items() if self.modules else ():
            yield path, tensor.read().T

    def weight_paths(self, architecture: Architecture) -> list[str]:
        """Those of `weights` that a network has, which may lack the upper blocks."""
        projections = self.modules.tensors if self.modules and architecture.get("projections") else ()
        return [*(self.graph.weights if self.graph else self._sources(architecture)), *projections]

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

    def _sources(self, architecture: Architecture) -> dict[str, tensor_names.Source]:
        return tensor_names.sources(self.config["model_type"], architecture)

    def _read(self, sources: dict[str, tensor_names.Source]) -> Iterator[tuple[str, np.ndarray]]:
        for path, source in sources.items():
            rows = self.kept_tokens if path == "encoder/tokens" else None
            parts = [self.tensors[name].read(rows) for name in source.names]
            joined = np.concatenate(parts) if len(parts) > 1 else parts[0]
            yield path, joined.T if source.transposed else joined


def published_block_weights(name: str) -> int | None:
    """From a checkpoint's config.json alone. None if it is of no family that textclf knows."""
    config = read_json(config_file(name))
    return block_weights(read_architecture(name, config)) if config.get("model_type") in FAMILIES else None


def _own_pooling(config: dict[str, Any], tensors: dict[str, StoredTensor]) -> str:
    """For a checkpoint that is no sentence encoder."""
    if not tensors or config.get("classifier_pooling") == "mean":
        return "mean"
    # RoBERTa ships a pooler that its pre-training never used.
    return "pooler" if config["model_type"] in ("bert", "ernie") and "pooler.dense.weight" in tensors else "first"


def _has_language_head(config: dict[str, Any], architecture: Architecture, tensors: dict[str, StoredTensor]) -> bool:
    sources = tensor_names.language_head_sources(config["model_type"], architecture).values()
    shapes = {key: tensor.shape for key, tensor in tensors.items()}
    return config.get("tie_word_embeddings", True) and all(shapes.get(own.names[0]) == own.shape for own in sources)


def _pooling(modules: SentenceModules, prompt_tokens: int) -> Architecture:
    """The keywords of `build_ernie` for all that follows the encoder."""
    after: Architecture = {"projections": modules.projections} if modules.projections else {}
    if prompt_tokens and not modules.pools_prompt:
        return {"pooling": modules.poolings, "unpooled_tokens": prompt_tokens, **after}
    is_simple = modules.poolings in (["first"], ["max"], ["mean"])
    return {"pooling": modules.poolings[0] if is_simple else modules.poolings, **after}


def _require_matching_tensors(
    name: str, sources: dict[str, tensor_names.Source], tensors: dict[str, StoredTensor]
) -> None:
    shapes = {key: tensor.shape for key, tensor in tensors.items()}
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
