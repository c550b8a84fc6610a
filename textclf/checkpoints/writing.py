"""Writes an encoder as a checkpoint folder of the transformers library."""

import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from textclf.checkpoints import tensor_names
from textclf.checkpoints.architecture import read_architecture
from textclf.checkpoints.hub import STAGED
from textclf.checkpoints.sentence_modules import POOLING_FILE, POOLINGS
from textclf.support.atomic import write_atomic, write_error

_CONFIG_KEYS = {
    "vocabulary_size": "vocab_size",
    "hidden_dim": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "intermediate_dim": "intermediate_size",
    "activation": "hidden_act",
    "norm_epsilon": "layer_norm_eps",
    "max_positions": "max_position_embeddings",
    "segment_count": "type_vocab_size",
}


def scratch_config(encoder: Mapping[str, object]) -> dict[str, object]:
    """The config.json of an encoder that came from no checkpoint."""
    sizes = {theirs: encoder[ours] for ours, theirs in _CONFIG_KEYS.items()}
    return {"model_type": "ernie", "pad_token_id": 0, **sizes}


def checkpoint_files(config: dict[str, Any], pooling: str, weights: Mapping[str, np.ndarray]) -> dict[str, bytes]:
    """All files but the tokenizer's. `weights` has the encoder and its language head, named as in `tensor_names`."""
    family, architecture = config["model_type"], {**read_architecture("", config), "pooling": pooling}
    tensors: dict[str, np.ndarray] = {}
    for prefix, sources in (
        (f"{tensor_names.prefix(family)}.", tensor_names.sources(family, architecture)),
        ("", tensor_names.language_head_sources(family, architecture)),
    ):
        for path, source in sources.items():
            parts = np.split(weights[path].T if source.transposed else weights[path], len(source.names))
            for name, part in zip(source.names, parts, strict=True):
                tensors[prefix + name] = np.ascontiguousarray(part)
    config = {key: value for key, value in config.items() if key not in ("architectures", "dtype", "torch_dtype")}
    files = {
        "config.json": json.dumps({**config, "tie_word_embeddings": True}, indent=1).encode(),
        "model.safetensors": safetensors.numpy.save(tensors, metadata={"format": "pt"}),
    }
    if pooling != "pooler":
        # An attention pooling has weights that pre-training does not touch, so the mean stands in for it.
        chosen = pooling if pooling in POOLINGS else "mean"
        modes = {flag: name == chosen for name, (_, flag) in POOLINGS.items()}
        files[POOLING_FILE] = json.dumps(modes, indent=1).encode()
    return files


def publish(folder: Path, files: Mapping[str, bytes], stale: Iterable[str]) -> None:
    """Replace the folder's checkpoint, in the order of `files`.

    These files have fixed names, so no one rename can replace them all. A whole copy is put in place first, and
    textclf reads that one for as long as it exists.
    """
    staged, partial = folder / STAGED, folder / f"{STAGED}.partial"
    try:
        if staged.exists():
            # An earlier run was killed here, and this may be its only whole copy.
            left = {str(path.relative_to(staged)): path.read_bytes() for path in staged.rglob("*") if path.is_file()}
            _replace_with_staged(folder, left, stale)
        shutil.rmtree(partial, ignore_errors=True)
        _write(partial, files)
        partial.rename(staged)
        _replace_with_staged(folder, files, stale)
    except OSError as error:
        shutil.rmtree(partial, ignore_errors=True)
        raise write_error(folder, error) from error


def _replace_with_staged(folder: Path, files: Mapping[str, bytes], stale: Iterable[str]) -> None:
    for name in set(stale) - files.keys():
        (folder / name).unlink(missing_ok=True)
    _write(folder, files)
    shutil.rmtree(folder / f"{STAGED}.partial", ignore_errors=True)
    shutil.rmtree((folder / STAGED).rename(folder / f"{STAGED}.partial"))


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomic(folder / name, content)
