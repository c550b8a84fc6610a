"""Reads only the token vectors of a checkpoint, whatever its architecture."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from textclf.checkpoints.files import StoredTensor, optional_json, stored_tensors
from textclf.checkpoints.hub import local_folder
from textclf.checkpoints.pruning import prune
from textclf.checkpoints.tokenizer import read_definition
from textclf.checkpoints.weight_files import STATIC_MODULE, require_safetensors
from textclf.errors import SettingsError

_USUAL_TOKENS = 16_000
# As named by model2vec, by sentence-transformers' static models, and by the families of transformers.
_TABLE = re.compile(
    r"embeddings|(.*\.)?(embedding|word_embeddings?|tok_embeddings|embed_tokens|embed_in|wte|shared)\.weight"
)


@dataclass(frozen=True)
class TokenTable:
    name: str
    tokenizer_definition: str
    pad_id: int
    table: StoredTensor
    # model2vec may let tokens share a row, and give each token a factor.
    rows: StoredTensor | None
    factors: StoredTensor | None
    # The old ids of the tokens that are kept, if not all are.
    kept_tokens: np.ndarray | None = None

    @classmethod
    def open(cls, name: str) -> "TokenTable":
        folder = local_folder(name, any_family=True)
        folder = folder / STATIC_MODULE if (folder / STATIC_MODULE).is_dir() else folder
        require_safetensors(name, [path.name for path in folder.iterdir()])
        tensors = {tensor.name: tensor for tensor in stored_tensors(folder)}
        table = next((item for key, item in tensors.items() if _TABLE.fullmatch(key) and len(item.shape) == 2), None)
        if table is None:
            raise SettingsError(f"{name} has no table of token vectors that textclf knows. Choose another checkpoint.")
        rows, factors = tensors.get("mapping"), tensors.get("weights")
        definition = read_definition(name, folder, (rows or table).shape[0])
        pad_id = optional_json(folder / "config.json").get("pad_token_id") or 0
        return cls(name, definition, pad_id, table, rows, factors)

    def pruned(self, texts: Sequence[str], count: bool | int) -> "TokenTable":
        """Without the tokens that these texts have least use for. `count` is the setting's value."""
        if (pruning := prune(self.tokenizer_definition, texts, count, _USUAL_TOKENS)) is None:
            return self
        definition, kept = pruning
        pad_id = int(np.searchsorted(kept, self.pad_id))
        return replace(self, tokenizer_definition=definition, pad_id=pad_id, kept_tokens=kept)

    def token_vectors(self) -> np.ndarray:
        vectors = self.table.read()
        vectors = vectors[self.rows.read().astype(np.int64)] if self.rows else vectors
        vectors = vectors * self.factors.read()[:, None] if self.factors else vectors
        return vectors if self.kept_tokens is None else vectors[self.kept_tokens]
