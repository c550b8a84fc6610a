"""`Likeness`: the texts' vectors, computed a part at a time, and the search among those that are ready."""

import hashlib
import json

import numpy as np

from textclf.data.cache.entries import Columns, cached
from textclf.encoders.sentences import SentenceEncoder
from textclf.model.prototypes import unit_rows
from textclf.readers import Text

_TEXTS_IN_A_PART, _TOKENS_READ = 1000, 128


class Likeness:
    def __init__(self, texts: dict[int, Text], pretrained: str | None) -> None:
        self._ids, self._texts = np.array(list(texts)), list(texts.values())
        sample = self._texts[:: 1 + len(texts) // _TEXTS_IN_A_PART]
        self._encoder = SentenceEncoder(sample, pretrained, max_length=_TOKENS_READ, allow_int8=True)
        self._parts: list[np.ndarray] = []

    @property
    def ready(self) -> int:
        return sum(map(len, self._parts))

    def add_part(self) -> None:
        """It is kept in the cache, for the next time that the project is opened."""
        texts = self._texts[self.ready :][:_TEXTS_IN_A_PART]

        def make(columns: Columns) -> dict[str, object]:
            columns.add("vectors", self._vectors(texts).ravel(), np.float16)
            return {}

        # A fixed text's vector stands for the encoder, which a folder's name does not.
        digest = hashlib.sha256(json.dumps(texts).encode() + self._vectors(["a text"]).astype(np.float16).tobytes())
        self._parts.append(np.array(cached("vectors", digest.hexdigest(), make)["vectors"]).reshape(len(texts), -1))

    def nearest(self, query: Text, count: int) -> list[int]:
        vector = self._vectors([query])[0]
        similar = np.concatenate([part.astype(np.float32) @ vector for part in list(self._parts)] or [[]])
        return [int(text) for text in self._ids[np.argsort(-similar, kind="stable")[:count]]]

    def _vectors(self, texts: list[Text]) -> np.ndarray:
        return unit_rows(self._encoder.vectors(texts))
