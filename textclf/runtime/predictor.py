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
from textclf.runtime.arguments import as_texts
from textclf.runtime.model_folder import read_model
from textclf.runtime.stored_model import StoredModel
from textclf.settings import MachineSettings
from textclf.text.token_store import TokenStore
from textclf.version import library_versions

_PROBE_TOLERANCE = 5e-3
_OPENING = threading.Lock()


class Engine(Protocol):
    network: Any

    def logits(self, store: TokenStore, rows: np.ndarray) -> np.ndarray: ...


class Predictor:
    """Classifies texts with the model in a folder.

    Args:
        path: The model folder.
        device: `"auto"`, `"cpu"` or `"gpu"`.
        threads: The number of CPU threads. By default, all that the process may use.
        builder: For a model made by your own builder, that function.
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
    ) -> "Predictor":
        predictor = cls.__new__(cls)
        predictor._set_up(stored, machine, builder, engines)
        return predictor

    def _set_up(
        self,
        stored: StoredModel,
        machine: MachineSettings,
        builder: Callable[..., Any] | None,
        engines: list[Engine] | None,
    ) -> None:
        self._stored, self._machine, self._builder, self._engines = stored, machine, builder, engines
        self.classes_ = stored.task.class_array()

    def predict(self, texts: Any) -> Any:
        """The label of each text. Multi-label answers are lists of labels or a 0/1 array, as in training."""
        return self._stored.task.predictions(self.predict_proba(texts))

    def predict_proba(self, texts: Any) -> np.ndarray:
        """One row for each text, and one column for each entry of `classes_`."""
        return self._scores(as_texts(texts))[0]

    def classify(self, texts: Any, top_k: int = 1) -> list[dict[str, Any]]:
        """One record for each text: `label` and `score`, or `labels` and `scores`; and `top` if `top_k` is above 1."""
        if not isinstance(top_k, int | np.integer) or top_k < 1:
            raise InputError(f"top_k must be a whole number, at least 1 (got {top_k!r}).")
        return self._stored.task.records(self.predict_proba(texts), top_k if top_k > 1 else None)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_engines": None}

    def _scores(self, texts: list[Text]) -> tuple[np.ndarray, list[Finding]]:
        if not texts:
            return np.zeros((0, len(self.classes_))), []
        probabilities, findings = self._blend(self._open_engines(), texts)
        if len(bad := np.flatnonzero(~np.isfinite(probabilities).all(axis=1))):
            raise ModelFolderError(
                f"The model gives NaN for text {bad[0] + 1} of {len(texts)}, so its weights have overflowed. "
                "Train again with a lower learning_rate."
            )
        return probabilities, [*self._stored.findings(), *findings]

    def _blend(self, engines: list[Engine], texts: list[Text]) -> tuple[np.ndarray, list[Finding]]:
        task, members = self._stored.task, self._stored.members
        total, findings = np.zeros((len(texts), len(task.classes))), []
        for member, engine in zip(members, engines, strict=True):
            store = member.tokenizer.encode(texts)
            total += member.share * task.probabilities(engine.logits(store, np.arange(len(texts))))
            findings += member.tokenizer.cut_findings(store)
        return total / sum(member.share for member in members), findings

    def _open(self) -> None:
        """Meet now, not at the first prediction, whatever is wrong with the model."""
        self._open_engines()
        for finding in self._stored.findings():
            reported(finding.code, finding.message)

    def _open_engines(self) -> list[Engine]:
        with _OPENING:
            if self._engines is None:
                # The one import that points up the layers. It is lazy so that TensorFlow loads only when needed.
                from textclf.training.engine import KerasEngine

                count = len(self.classes_)
                engines: list[Engine] = [
                    KerasEngine.open(member, count, self._machine, self._builder) for member in self._stored.members
                ]
                self._check_probes(engines)
                self._engines = engines
            return self._engines

    def _check_probes(self, engines: list[Engine]) -> None:
        stored, versions = self._stored, library_versions()
        if stored.versions == versions and self._builder is None:
            return
        gap = np.abs(self._blend(engines, stored.probe_texts)[0] - stored.probes).max()
        if not gap <= _PROBE_TOLERANCE:
            then = [f"{name} {version}" for name, version in stored.versions.items() if versions.get(name) != version]
            remedies = ["Pass the builder that it was trained with."] if self._builder else []
            remedies += [f"Install {', '.join(then)}, with which it was saved, or train again."] if then else []
            raise ModelFolderError(
                f"The model no longer gives the probabilities that were saved with it: they differ by {gap:.3f}. "
                + " ".join(remedies)
            )
