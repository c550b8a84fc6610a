"""Prediction from a trained model."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from textclf.errors import InputError, ModelFolderError
from textclf.findings import Finding, reported
from textclf.readers import Text
from textclf.recipe import machine_settings
from textclf.runtime import explanations
from textclf.runtime.abstention import Abstention
from textclf.runtime.arguments import as_texts
from textclf.runtime.linear import LinearEngine
from textclf.runtime.model_folder import read_model
from textclf.runtime.onnx_engine import OnnxEngine
from textclf.runtime.stored_model import Member, StoredModel
from textclf.settings import MachineSettings
from textclf.version import library_versions

_PROBE_TOLERANCE, _INT8_PROBE_TOLERANCE = 5e-3, 0.15
_OPENING = threading.Lock()


class Engine(Protocol):
    def logits(self, store: Any, rows: np.ndarray) -> np.ndarray:
        """`store` is what the member's tokenizer made."""


class Predictor:
    """Classifies texts with the model in a folder. Threads may share it, and it survives a fork.

    Args:
        path: The model folder.
        device: `"auto"` and `"cpu"` run on ONNX Runtime, without TensorFlow. `"gpu"` runs the Keras network.
        threads: The number of CPU threads. By default, all that the process may use.
        builder: For a model made by your own builder that has no ONNX form, that function.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        device: str = "auto",
        threads: int | None = None,
        builder: Callable[..., Any] | None = None,
    ) -> None:
        machine = machine_settings(device=device, threads=threads)
        self._set_up(read_model(Path(path)), machine, builder, None)
        self._open()

    @classmethod
    def _from_stored(
        cls,
        stored: StoredModel,
        machine: MachineSettings,
        builder: Callable[..., Any] | None = None,
        engines: list[Engine] | None = None,
        in_keras: bool = False,
    ) -> "Predictor":
        predictor = cls.__new__(cls)
        predictor._set_up(stored, machine, builder, engines)
        predictor._in_keras |= in_keras
        return predictor

    def _set_up(
        self,
        stored: StoredModel,
        machine: MachineSettings,
        builder: Callable[..., Any] | None,
        engines: list[Engine] | None,
    ) -> None:
        self._stored, self._machine, self._builder, self._engines = stored, machine, builder, engines
        self._in_keras = machine.device == "gpu"
        self.classes_ = stored.task.class_array()

    def predict(self, texts: Any) -> Any:
        """The label of each text. Multi-label answers are lists of labels or a 0/1 array, as in training."""
        # Doubt about new words changes no label, so it is not worked out.
        return self._stored.task.predictions(self._scores(as_texts(texts), doubting=False)[0])

    def predict_proba(self, texts: Any) -> np.ndarray:
        """One row for each text, and one column for each entry of `classes_`."""
        return self._scores(as_texts(texts))[0]

    def classify(self, texts: Any, top_k: int = 1, min_precision: float | None = None) -> list[dict[str, Any]]:
        """One record for each text: `label` and `score`, or `labels` and `scores`; and `top` if `top_k` is above 1.

        With `min_precision`, the label is None where the validation rows do not support that precision.
        """
        return self._records(as_texts(texts), top_k, min_precision)[0]

    def explain(self, texts: Any, top_k: int = 1, min_precision: float | None = None) -> list[dict[str, Any]]:
        """The records of `classify`, each with `explained`, its likeliest label, and the `spans` of its text.

        A span has `start`, `end`, `text` and `weight`: how much the label's log-odds fall without it.
        """
        texts = as_texts(texts)
        records, scores = self._records(texts, top_k, min_precision)
        return self._explained(records, texts, scores)

    def abstention(self, min_precision: float) -> Abstention:
        """The `threshold` that `min_precision` leads to, with its `expected_coverage` and `expected_precision`."""
        return self._stored.abstention(min_precision)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_engines": None}

    def _scores(self, texts: list[Text], doubting: bool = True) -> tuple[np.ndarray, list[int]]:
        """The probabilities, and how many of the texts each member had to cut."""
        if not texts:
            return np.zeros((0, len(self.classes_))), [0] * len(self._stored.members)
        probabilities, cut_rows = self._blend(texts, doubting=doubting)
        if len(bad := np.flatnonzero(~np.isfinite(probabilities).all(axis=1))):
            raise ModelFolderError(
                f"The model gives NaN for text {bad[0] + 1} of {len(texts)}, so its weights have overflowed. "
                "Train again with a lower learning_rate."
            )
        return probabilities, cut_rows

    def _records(
        self, texts: list[Text], top_k: int, min_precision: float | None
    ) -> tuple[list[dict[str, Any]], np.ndarray]:
        if not isinstance(top_k, int | np.integer) or top_k < 1:
            raise InputError(f"top_k must be a whole number, at least 1 (got {top_k!r}).")
        floors = self._stored.floors(None if min_precision is None else self.abstention(min_precision), texts)
        scores = self._scores(texts)[0]
        return self._stored.task.records(scores, top_k if top_k > 1 else None, floors), scores

    def _explained(self, records: list[dict[str, Any]], texts: list[Text], scores: np.ndarray) -> list[dict[str, Any]]:
        labels, classes = scores.argmax(axis=1).tolist(), self._stored.task.classes
        found = zip(records, labels, self._spans(texts, labels), strict=True)
        return [{**record, "explained": classes[label], "spans": spans} for record, label, spans in found]

    def _spans(self, texts: list[Text], labels: list[int]) -> list[list[dict[str, Any]]]:
        stored = self._stored

        def log_odds(variants: list[Text]) -> np.ndarray:
            return stored.task.log_odds(stored.blended(self._logits(variants)[0]))

        limit = max(member.tokenizer.cutting.character_limit for member in stored.members)
        return explanations.explain(log_odds, texts, labels, limit)

    def _cut_findings(self, cut_rows: list[int], rows: int) -> list[Finding]:
        members = zip(self._stored.members, cut_rows, strict=True)
        return list(dict.fromkeys(item for member, cut in members for item in member.tokenizer.cut_findings(cut, rows)))

    def _blend(
        self, texts: list[Text], engines: list[Engine] | None = None, doubting: bool = True
    ) -> tuple[np.ndarray, list[int]]:
        logits, cut_rows = self._logits(texts, engines)
        return self._stored.probabilities(logits, texts if doubting else None), cut_rows

    def _logits(self, texts: list[Text], engines: list[Engine] | None = None) -> tuple[list[np.ndarray], list[int]]:
        logits, cut_rows = [], []
        for member, engine in zip(self._stored.members, engines or self._open_engines(), strict=True):
            store = member.tokenizer.encode(texts)
            logits.append(engine.logits(store, np.arange(len(texts))))
            cut_rows.append(store.cut_rows)
        return logits, cut_rows

    def _open(self) -> None:
        """Meet now, not at the first prediction, whatever is wrong with the model."""
        self._open_engines()
        for finding in self._stored.findings():
            reported(finding.code, finding.message)

    def _networks(self) -> list[Any]:
        """Each member's Keras network, or None for a linear member."""
        opened = self if self._in_keras else self._from_stored(self._stored, self._machine, self._builder, None, True)
        return [getattr(engine, "network", None) for engine in opened._open_engines()]

    def _open_engines(self) -> list[Engine]:
        if self._engines is not None:
            return self._engines
        with _OPENING:
            if self._engines is None:
                engines = [self._open_engine(member) for member in self._stored.members]
                self._check_probes(engines)
                self._engines = engines
            return self._engines

    def _open_engine(self, member: Member) -> Engine:
        if not member.is_network:
            return LinearEngine(member.float_weights(), len(self.classes_))
        if member.graph and not self._in_keras:
            return OnnxEngine(member.graph, member.weights, self._machine.threads)
        # The one import that points up the layers. It is lazy so that TensorFlow loads only when needed.
        from textclf.training.engine import KerasEngine

        return KerasEngine.open(member, len(self.classes_), self._machine, self._builder)

    def _check_probes(self, engines: list[Engine]) -> None:
        stored, versions = self._stored, library_versions()
        if not stored.probes or (stored.versions == versions and self._builder is None):
            return
        gap = np.abs(self._blend(stored.probe_texts, engines)[0] - stored.probes).max()
        # In 8 bits, a difference in the last digit can tip a rounding.
        if not gap <= (_INT8_PROBE_TOLERANCE if stored.is_int8 else _PROBE_TOLERANCE):
            then = [f"{name} {version}" for name, version in stored.versions.items() if versions.get(name) != version]
            remedies = ["Pass the builder that it was trained with."] if self._builder else []
            remedies += [f"Install {', '.join(then)}, with which it was saved, or train again."] if then else []
            raise ModelFolderError(
                f"The model no longer gives the probabilities that were saved with it: they differ by {gap:.3f}. "
                + " ".join(remedies)
            )
