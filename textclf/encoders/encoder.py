"""`Encoder`: turns texts into vectors with a pretrained encoder, and computes each text's only once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from textclf.devices import nvidia
from textclf.encoders.graphs import scaling
from textclf.encoders.onnx_runner import OnnxRunner
from textclf.readers import Text
from textclf.settings import Architecture, Settings
from textclf.support.budget import TimeBudget
from textclf.support.progress import tracked
from textclf.support.tensorflow_start import import_tensorflow
from textclf.text.token_store import TokenStore
from textclf.text.tokenizer import Tokenizer
from textclf.text.truncation import Truncation

if TYPE_CHECKING:
    from textclf.checkpoints.checkpoint import Pretrained
    from textclf.encoders.keras_runner import KerasRunner

_TOKENS_BETWEEN_CHECKS = 4096
# With fewer operations than this, float32 is done before int8 would have paid for itself.
_OPERATIONS_FOR_INT8 = 5e11
_MAX_STATE_BYTES = 700 * 2**20


@dataclass(frozen=True, kw_only=True)
class StoreWithStates(TokenStore):
    """Adds to a batch each token's state after the frozen blocks."""

    states: np.ndarray

    def padded(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        inputs = super().padded(rows)
        mask = inputs["padding_mask"]
        states = np.zeros((*mask.shape, self.states.shape[1]), np.float32)
        states[mask] = self.states[(self.offsets[self.sequences(rows), None] + np.arange(mask.shape[1]))[mask]]
        return inputs | {"frozen_states": states}


class Encoder:
    """Gives, for rows of `texts`, the features that the network of `build_ernie` would give its head.

    Attributes:
        check_in: Called between groups of texts. It may raise to end the work.
        kept_depth: The number of blocks after which states are kept, if they are.
    """

    def __init__(
        self,
        checkpoint: "Pretrained",
        settings: Settings,
        texts: Sequence[Text],
        inner_layers: Sequence[int] = (),
        *,
        allow_int8: bool = True,
    ) -> None:
        paired = not isinstance(texts[0], str)
        self.checkpoint, self._settings, self.inner_layers = checkpoint, settings, list(inner_layers)
        self.tokenizer = Tokenizer(checkpoint.tokenizer_definition, Truncation.of(settings), paired, checkpoint.pad_id)
        self.store = self.tokenizer.encode(texts)
        self.check_in: Callable[[], None] = lambda: None
        self._windows = replace(self.store, row_starts=None)
        self._features: dict[int, np.ndarray] = {}
        self.kept_depth: int | None = None
        self._seconds, self._tokens, self._allow_int8 = 0.0, 0, allow_int8

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        """The checkpoint's, by their paths in the network."""
        return {path: np.ascontiguousarray(array) for path, array in self.checkpoint.weights()}

    @cached_property
    def runner(self) -> "OnnxRunner | KerasRunner":
        """ONNX Runtime on a CPU, which spares TensorFlow's start. Keras on a GPU, or if ONNX Runtime does not load."""
        settings, sizes = self._settings, self.checkpoint.architecture
        architecture: Architecture = {**sizes, "inner_layers": self.inner_layers, "paired": self.tokenizer.paired}
        has_gpu = settings.device == "auto" and not nvidia.hidden_on_purpose() and nvidia.query_driver().cards
        if not (settings.device == "gpu" or has_gpu):
            operations = 2 * self.checkpoint.block_weights * len(self.store.ids)
            is_long = self._allow_int8 and operations > _OPERATIONS_FOR_INT8
            try:
                return OnnxRunner(architecture, self.weights, settings.threads, self._windows if is_long else None)
            except ImportError:
                pass
        import_tensorflow()
        from textclf.encoders.keras_runner import KerasRunner

        return KerasRunner(self.checkpoint, settings, architecture, self.tokenizer)

    @property
    def runs_in_onnx(self) -> bool:
        return isinstance(self.runner, OnnxRunner)

    @property
    def seconds_per_token(self) -> float:
        return self._seconds / max(1, self._tokens)

    def embed(self, rows: np.ndarray) -> np.ndarray:
        """One vector for each row: the mean over its windows."""
        return np.array([vectors.mean(axis=0) for vectors in self.embed_windows(rows)])

    def standardized(self, rows: np.ndarray) -> np.ndarray:
        features = self.embed(rows)
        centre, scale = scaling(features, self.checkpoint.architecture["hidden_dim"], len(self.inner_layers))
        return (features - centre) / scale

    def embed_windows(self, rows: np.ndarray) -> list[np.ndarray]:
        """For each row, one vector for each of its windows."""
        sequences = self.store.sequences(rows)
        self._compute(np.array([number for number in sequences.tolist() if number not in self._features], int))
        vectors = np.array([self._features[number] for number in sequences.tolist()])
        return np.split(vectors, np.flatnonzero(np.diff(self.store.owners(rows))) + 1)

    def new_tokens(self, rows: np.ndarray) -> np.ndarray:
        """For each row, the tokens that have yet to be computed."""
        is_new = [number not in self._features for number in self.store.sequences(rows).tolist()]
        lengths = self._windows.lengths(self.store.sequences(rows))
        return np.bincount(self.store.owners(rows), lengths * is_new, len(rows))

    def keep_states(self, depth: int) -> bool:
        """From now on also keep the states after `depth` blocks. False if they would take too much memory."""
        if depth == self.kept_depth:
            return True
        shape = len(self.store.ids), self.checkpoint.architecture["hidden_dim"]
        if 2 * math.prod(shape) > _MAX_STATE_BYTES or not self.runs_in_onnx:
            return False
        self.kept_depth, self._states = depth, np.zeros(shape, np.float16)
        self._has_states = np.zeros(len(self._windows), bool)
        return True

    def store_with_states(self) -> StoreWithStates:
        """The tokens of all rows, with the states that `keep_states` asked for."""
        self._compute(np.flatnonzero(~self._has_states))
        return StoreWithStates(**vars(self.store), states=self._states)

    def close(self) -> None:
        """Free the weights. What was computed stays, and more would open them again."""
        for name in ("runner", "weights"):
            vars(self).pop(name, None)

    def _compute(self, sequences: np.ndarray) -> None:
        if not len(sequences):
            return
        runner, offsets = self.runner, self.store.offsets
        sequences = sequences[np.argsort(self._windows.lengths(sequences), kind="stable")]
        tokens = np.cumsum(self._windows.lengths(sequences))
        groups = np.split(sequences, np.flatnonzero(np.diff(tokens // _TOKENS_BETWEEN_CHECKS)) + 1)
        clock = TimeBudget()
        for group in tracked("Encoding", groups):
            self.check_in()
            features, states = runner.run(self._windows, group, self.kept_depth)
            self._features.update(zip(group.tolist(), features, strict=True))
            for number, own in zip(group.tolist(), states, strict=False):
                self._states[offsets[number] : offsets[number + 1]], self._has_states[number] = own, True
        self._seconds, self._tokens = self._seconds + clock.elapsed, self._tokens + int(tokens[-1])
