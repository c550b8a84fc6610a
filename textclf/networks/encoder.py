"""`Encoder`: turns texts into vectors with a pretrained encoder."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import keras
import numpy as np

from textclf.budget import SECONDS_TO_ESTIMATE, TimeBudget, note_long_wait
from textclf.networks.build import new_network
from textclf.networks.keras_engine import KerasEngine
from textclf.networks.pretrained_weights import load_checkpoint
from textclf.networks.recovery import Recovery
from textclf.readers import Text
from textclf.settings import Architecture, Settings
from textclf.text.tokenizer import Tokenizer
from textclf.text.truncation import Truncation

if TYPE_CHECKING:
    from textclf.checkpoints.checkpoint import Pretrained

# By text, one vector for each of its windows.
VectorCache = dict[Text, np.ndarray]

_TEXTS_BETWEEN_CHECKS = 128


class Encoder:
    """Gives the pooled vectors that `network` feeds to its head, and computes each text's only once.

    Attributes:
        cache: The vectors so far. Encoders with the same weights and truncation may share one.
        check_in: Called between groups of texts. It may raise to end the work.
    """

    def __init__(self, network: keras.Model, tokenizer: Tokenizer, recovery: Recovery) -> None:
        self.network, self.tokenizer, self.recovery = network, tokenizer, recovery
        self.cache: VectorCache = {}
        self.check_in: Callable[[], None] = lambda: None
        self._engine = KerasEngine(keras.Model(network.input, network.get_layer("logits").input), recovery)

    @classmethod
    def from_checkpoint(
        cls, checkpoint: "Pretrained", settings: Settings, *, paired: bool = False, label_count: int = 1
    ) -> Self:
        """With the checkpoint's weights, tokenizer and pooling. `network` gets a random head for `label_count`."""
        tokenizer = Tokenizer(checkpoint.tokenizer_definition, Truncation.of(settings), paired, checkpoint.pad_id)
        architecture = checkpoint.architecture | (Architecture(paired=True) if paired else Architecture())
        network = new_network(settings, architecture, tokenizer, label_count, builder=None)
        load_checkpoint(network, checkpoint)
        return cls(network, tokenizer, Recovery.for_network(network, settings))

    def embed(self, texts: Sequence[Text]) -> np.ndarray:
        """One vector for each text: the mean over its windows."""
        return np.array([vectors.mean(axis=0) for vectors in self.embed_windows(texts)])

    def embed_windows(self, texts: Sequence[Text]) -> list[np.ndarray]:
        """For each text, one vector for each of its windows."""
        missing = [text for text in dict.fromkeys(texts) if text not in self.cache]
        store = self.tokenizer.encode(missing)
        lengths, windows = store.lengths(np.arange(len(missing))), replace(store, row_starts=None)
        order, clock, estimated = np.argsort(lengths, kind="stable"), TimeBudget(), False
        for start in range(0, len(order), _TEXTS_BETWEEN_CHECKS):
            self.check_in()
            if start and not estimated and clock.elapsed > SECONDS_TO_ESTIMATE:
                estimated, tokens_left, tokens_done = True, lengths[order[start:]].sum(), lengths[order[:start]].sum()
                note_long_wait("the frozen encoder", clock.elapsed * tokens_left / tokens_done)
            rows = order[start : start + _TEXTS_BETWEEN_CHECKS]
            vectors = self._engine.logits(windows, store.sequences(rows))
            by_row = np.split(vectors, np.flatnonzero(np.diff(store.owners(rows))) + 1)
            self.cache.update(zip([missing[row] for row in rows], by_row, strict=True))
        return [self.cache[text] for text in texts]
