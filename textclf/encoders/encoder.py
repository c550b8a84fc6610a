"""`Encoder`: turns texts into vectors with a pretrained encoder, and computes each text's only once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from textclf.devices import nvidia
from textclf.encoders.graphs import scaling
from textclf.encoders.onnx_runner import OnnxRunner
from textclf.encoders.states import StateFile, StoreWithStates
from textclf.readers import Text
from textclf.settings import Architecture, Settings
from textclf.support.budget import TimeBudget
from textclf.support.progress import tracked
from textclf.support.tensorflow_start import import_tensorflow
from textclf.text.token_store import TokenStore
from textclf.text.tokenizer import Tokenizer
from textclf.text.truncation import Truncation
from textclf.text.windows import MEAN, WindowPooling

if TYPE_CHECKING:
    from textclf.checkpoints.checkpoint import Pretrained
    from textclf.encoders.keras_runner import KerasRunner

_TOKENS_BETWEEN_CHECKS = 4096
# With fewer operations than this, float32 is done before int8 would have paid for itself.
_OPERATIONS_FOR_INT8 = 5e11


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
        self.has_run_in_keras = False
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
        if not (self.checkpoint.has_keras_form and (settings.device == "gpu" or has_gpu)):
            operations = 2 * self.checkpoint.block_weights * len(self.store.ids)
            is_long = self._allow_int8 and operations > _OPERATIONS_FOR_INT8
            try:
                return OnnxRunner(architecture, self.weights, settings.threads, self._windows if is_long else None)
            except ImportError:
                if not self.checkpoint.has_keras_form:
                    raise
        import_tensorflow()
        self.has_run_in_keras = True
        from textclf.encoders.keras_runner import KerasRunner

        return KerasRunner(self.checkpoint, settings, architecture, self.tokenizer)

    @property
    def runs_in_onnx(self) -> bool:
        return isinstance(self.runner, OnnxRunner)

    @property
    def seconds_per_token(self) -> float:
        return self._seconds / max(1, self._tokens)

    def embed(self, rows: np.ndarray, pooling: WindowPooling = MEAN) -> np.ndarray:
        """One vector for each row: the mean of its windows', with their shares under `pooling`."""
        windows = self.embed_windows(rows)
        if len(windows) == len(rows):
            return windows
        return pooling._replace(sharpness=0.0).pooled(windows, np.bincount(self.store.owners(rows)))

    def standardized(self, rows: np.ndarray) -> np.ndarray:
        features = self.embed(rows)
        centre, scale = scaling(features, self.checkpoint.architecture["hidden_dim"], len(self.inner_layers))
        return (features - centre) / scale

    def embed_windows(self, rows: np.ndarray) -> np.ndarray:
        """One vector for each window of each row."""
        sequences = self.store.sequences(rows)
        self._compute(np.array([number for number in sequences.tolist() if number not in self._features], int))
        return np.array([self._features[number] for number in sequences.tolist()])

    def embed_other(self, texts: Sequence[Text]) -> tuple[np.ndarray, np.ndarray]:
        """The windows' vectors for texts that are no rows, and the position among `texts` that each belongs to."""
        store = self.tokenizer.encode(texts)
        windows, found = replace(store, row_starts=None), dict[int, np.ndarray]()
        for group in self._groups(windows, np.arange(len(windows))):
            found.update(zip(group.tolist(), self.runner.run(windows, group, None).features, strict=True))
        return np.array([found[number] for number in range(len(windows))]), store.owners(np.arange(len(texts)))

    def new_tokens(self, rows: np.ndarray) -> np.ndarray:
        """For each row, the tokens that have yet to be computed."""
        is_new = [number not in self._features for number in self.store.sequences(rows).tolist()]
        lengths = self._windows.lengths(self.store.sequences(rows))
        return np.bincount(self.store.owners(rows), lengths * is_new, len(rows))

    def keep_states(self, depth: int) -> bool:
        """From now on also keep the states after `depth` blocks. False if that cannot be done."""
        if depth == self.kept_depth:
            return True
        sizes = self.checkpoint.architecture
        # ModernBERT's graph gives its states only after the last norm, and a publisher's none but the last.
        if "rotary_attention" in sizes or not (self.checkpoint.has_keras_form and self.runs_in_onnx):
            return False
        if not StateFile.has_room(len(self.store.ids), sizes["hidden_dim"]):
            return False
        self.kept_depth, self._states = depth, StateFile(sizes["hidden_dim"])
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
        runner = self.runner
        clock = TimeBudget()
        for group in self._groups(self._windows, sequences):
            features, states = runner.run(self._windows, group, self.kept_depth)
            self._features.update(zip(group.tolist(), features, strict=True))
            for number, own in zip(group.tolist(), states, strict=False):
                self._states.write(int(self.store.offsets[number]), own)
                self._has_states[number] = True
        self._seconds += clock.elapsed
        self._tokens += int(self._windows.lengths(sequences).sum())

    def _groups(self, windows: TokenStore, sequences: np.ndarray) -> Iterator[np.ndarray]:
        """The sequences by length, a few thousand tokens at a time."""
        sequences = sequences[np.argsort(windows.lengths(sequences), kind="stable")]
        numbers = np.cumsum(windows.lengths(sequences)) // _TOKENS_BETWEEN_CHECKS
        for group in tracked("Encoding", np.split(sequences, np.flatnonzero(np.diff(numbers)) + 1)):
            self.check_in()
            yield group
