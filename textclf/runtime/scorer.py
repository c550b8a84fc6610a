"""Scores texts with a stored model. `Predictor`, `TextClassifier`, the commands and the server all go through it."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Self, TypedDict, TypeVar

import numpy as np

from textclf.errors import InputError, ModelFolderError
from textclf.findings import Finding, warn_all
from textclf.readers import Text
from textclf.runtime import explanations
from textclf.runtime.abstention import Abstention
from textclf.runtime.arguments import Label, Texts
from textclf.runtime.hierarchy import Hierarchy
from textclf.runtime.members import Engine, logits_and_vectors, open_engine, raw_logits
from textclf.runtime.model_folder import from_files, to_files
from textclf.runtime.recalibration import Evidence
from textclf.runtime.records import Prediction, Span
from textclf.runtime.stored_model import StoredModel
from textclf.runtime.tables import texts_to_predict
from textclf.settings import MachineSettings
from textclf.version import library_versions

if TYPE_CHECKING:
    import keras

# A part of the texts has at most this many rows, and at most this many scores.
_PART_ROWS, _PART_SCORES = 2**15, 2**22
_PROBE_TOLERANCE = 5e-3
# In 8 bits, a difference in the last digit can tip a rounding.
_INT8_PROBE_TOLERANCE = 0.15
_OPENING = threading.Lock()

Explanation = TypeVar("Explanation")


class ScorerState(TypedDict):
    """What a pickle holds: the files of a model folder, and no class of ours that could be moved or renamed."""

    files: dict[str, bytes]
    machine: dict[str, object]
    builder: "Callable[..., keras.Model] | None"


@dataclass(frozen=True)
class Scores:
    """The probabilities of some consecutive texts."""

    # Their positions among all the texts that were given.
    rows: slice
    texts: list[Text]
    probabilities: np.ndarray
    evidence: Evidence
    # For each member, how many of the texts it truncated.
    truncated_rows: np.ndarray


class _Outputs(NamedTuple):
    # Each member's. One after a cascade's first stage has zeros for the texts that are not passed on to it.
    logits: list[np.ndarray]
    # The mean over the encoders, and NaN for a text that they did not read.
    remoteness: np.ndarray | None
    truncated_rows: np.ndarray


class Scorer:
    """Opens an engine for each member of a model when it is first needed. Threads may share it.

    Args:
        model: The model.
        machine: The device and the threads.
        builder: The user's function, for a network of their own that has no ONNX form.
        engines: The members' engines, if training has left them open.
        use_keras: Run networks in Keras even on a CPU, so that the user can reach and change them.
    """

    def __init__(
        self,
        model: StoredModel,
        machine: MachineSettings | None = None,
        *,
        builder: "Callable[..., keras.Model] | None" = None,
        engines: list[Engine] | None = None,
        use_keras: bool = False,
    ) -> None:
        self.model = model
        self.machine, self._builder, self._engines = machine or MachineSettings(), builder, engines
        self._use_keras = use_keras or self.machine.device == "gpu"
        self._announced: set[Abstention] = set()

    def open(self) -> Self:
        """Report whatever is wrong with the model now, and not at the first prediction."""
        self.engines()
        warn_all(self.model.findings())
        return self

    def with_model(self, model: StoredModel) -> "Scorer":
        """A scorer of a model with the same members, which shares their engines."""
        return Scorer(model, self.machine, builder=self._builder, engines=self.engines(), use_keras=self._use_keras)

    def abstention_for(self, min_precision: float | None) -> Abstention | None:
        """For the given precision, or else for the one that is stored with the model."""
        return self.model.abstention_for(None) if min_precision is None else self.abstention(min_precision)

    def abstention(self, min_precision: float) -> Abstention:
        """The model's threshold for this precision. The first call warns of labels that it would wipe out."""
        abstention = self.model.abstention(min_precision)
        if abstention not in self._announced:
            self._announced.add(abstention)
            warn_all(self.model.abstention_findings(abstention))
        return abstention

    def texts_of(self, given: Texts, name: str = "X") -> list[Text]:
        """A caller's texts or table, checked."""
        layout = self.model.layout
        return texts_to_predict(given, {"pair_column": "pair", **layout} if self.model.takes_pairs else layout, name)

    def score_in_parts(self, texts: list[Text], *, doubts: bool = True) -> Iterator[Scores]:
        """The probabilities, a part of bounded size at a time. No texts make one empty part."""
        size = max(1, min(_PART_ROWS, _PART_SCORES // len(self.model.task.classes)))
        for start in range(0, max(1, len(texts)), size):
            rows = slice(start, start + size)
            part = texts[rows]
            evidence, truncated_rows = self._evidence(part, doubts=doubts)
            probabilities = self.model.probabilities(evidence)
            if len(bad := np.flatnonzero(~np.isfinite(probabilities).all(axis=1))):
                raise ModelFolderError(
                    f"The model gives NaN for text {start + bad[0] + 1} of {len(texts)}, so its weights have "
                    "overflowed. Train again with a lower learning_rate."
                )
            yield Scores(rows, part, probabilities, evidence, truncated_rows)

    def predict_proba(self, texts: list[Text]) -> np.ndarray:
        return np.concatenate([part.probabilities for part in self.score_in_parts(texts)])

    def predict(self, texts: list[Text]) -> np.ndarray | list[list[Label]]:
        """The labels, in the form that the training labels had."""
        model, abstention = self.model, self.abstention_for(None)
        # Without a decision rule, doubt changes no label, so it is not worked out.
        parts = [
            model.task.predictions(part.probabilities, model.min_scores(abstention, part.evidence))
            for part in self.score_in_parts(texts, doubts=bool(model.targets))
        ]
        return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else [row for part in parts for row in part]

    def classify(
        self, texts: list[Text], top_k: int, min_precision: float | None, *, explain: bool = False
    ) -> list[Prediction]:
        if not isinstance(top_k, int | np.integer) or top_k < 1:
            raise InputError(f"top_k must be a whole number, at least 1 (got {top_k!r}).")
        abstention = self.abstention_for(min_precision)
        return [
            prediction
            for part in self.score_in_parts(texts)
            for prediction in self.predictions(part, top_k if top_k > 1 else None, abstention, explain=explain)
        ]

    def predictions(
        self, scores: Scores, top_k: int | None, abstention: Abstention | None, *, explain: bool
    ) -> list[Prediction]:
        """A record for each text of `scores`, with its `top_k` likeliest labels if that is given."""
        task = self.model.task
        predictions = task.records(scores.probabilities, top_k, self.model.min_scores(abstention, scores.evidence))
        depths = self.model.depths(scores.probabilities, abstention, scores.evidence)
        if isinstance(task, Hierarchy) and depths is not None:
            for prediction, path in zip(predictions, task.given_paths(scores.probabilities, depths), strict=True):
                prediction["path"] = path
        if explain:
            labels = task.main_labels(scores.probabilities).tolist()
            for prediction, label, spans in zip(predictions, labels, self.spans(scores.texts, labels), strict=True):
                prediction.update({"explained": task.classes[label], "spans": spans})
            if columns := self.model.column_model:
                weigh = partial(explanations.explain_columns, names=columns.names)
                for prediction, weights in zip(predictions, self._explained(weigh, scores.texts, labels), strict=True):
                    prediction["columns"] = weights
        return predictions

    def spans(self, texts: list[Text], labels: list[int]) -> list[list[Span]]:
        """For each text, how much each of its parts speaks for the class with the given number."""
        limit = max(member.tokenizer.truncation.character_limit for member in self.model.members)
        return self._explained(partial(explanations.explain, limit=limit), texts, labels)

    def _explained(
        self, explain: Callable[..., list[Explanation]], texts: list[Text], labels: list[int]
    ) -> list[Explanation]:
        model = self.model

        def log_odds(variants: list[Text], passed_on: bool) -> np.ndarray:
            routes = np.full(len(variants), passed_on)
            evidence, _ = self._evidence(variants, passed_on=routes, doubts=model.fallback is not None)
            if model.fallback is not None:
                return model.task.log_odds(np.log(np.maximum(model.probabilities(evidence), 1e-300)))
            return model.task.log_odds(model.recalibration.logits(evidence) if model.recalibration else evidence.logits)

        # A text is explained by the stage that answered it, whichever would answer once a word is gone.
        routes, found = self.passes_on(texts), dict[int, Explanation]()
        for route in np.unique(routes).tolist():
            rows = np.flatnonzero(routes == route).tolist()
            some = [texts[row] for row in rows], [labels[row] for row in rows]
            found.update(zip(rows, explain(partial(log_odds, passed_on=route), *some), strict=True))
        return [found[row] for row in range(len(texts))]

    def passes_on(self, texts: list[Text]) -> np.ndarray:
        """For each text, whether it goes to the whole blend, as all do without a cascade."""
        if self.model.cascade is None:
            return np.ones(len(texts), bool)
        return self.model.passes_on(self._outputs(texts, passed_on=np.zeros(len(texts), bool)).logits)

    def truncation_findings(self, truncated_rows: np.ndarray, row_count: int) -> list[Finding]:
        """The warnings for the sum of several parts' `truncated_rows`."""
        members = zip(self.model.members, truncated_rows.tolist(), strict=True)
        findings = [
            item for member, count in members for item in member.tokenizer.truncation_findings(count, row_count)
        ]
        return list(dict.fromkeys(findings))

    def unchecked_proba(self, texts: list[Text], engines: list[Engine] | None = None) -> np.ndarray:
        """The probabilities of a few texts, for testing a model: NaN is returned, not refused."""
        return self.model.probabilities(self._evidence(self.model.made_up(texts), engines)[0])

    def networks(self) -> "list[keras.Model | None]":
        """Each member's Keras network, or None for a linear member."""
        return [getattr(engine, "network", None) for engine in self.in_keras().engines()]

    def in_keras(self, engines: list[Engine] | None = None) -> "Scorer":
        """A scorer of the same model whose networks run in Keras, in `engines` if they are still open."""
        if self._use_keras:
            return self
        pairs = zip(self.model.members, engines or (), strict=False)
        engines = engines if all(hasattr(engine, "network") for member, engine in pairs if member.is_network) else None
        return Scorer(self.model, self.machine, builder=self._builder, engines=engines, use_keras=True)

    @property
    def uses_keras(self) -> bool:
        """Whether a member runs in Keras now, so that the user may have changed its weights."""
        return any(hasattr(engine, "network") for engine in self._engines or ())

    def engines(self) -> list[Engine]:
        if self._engines is not None:
            return self._engines
        with _OPENING:
            if self._engines is None:
                count, options = len(self.model.trained_task.classes), (self.machine, self._builder)
                engines = [open_engine(item, count, *options, use_keras=self._use_keras) for item in self.model.members]
                self._check_probes(engines)
                self._engines = engines
            return self._engines

    def get_state(self) -> ScorerState:
        machine = self.machine.model_dump(include=set(MachineSettings.model_fields))
        return ScorerState(files=to_files(self.model), machine=machine, builder=self._builder)

    @classmethod
    def from_state(cls, state: ScorerState) -> Self:
        machine = MachineSettings.model_validate(state["machine"])
        return cls(from_files(state["files"]), machine, builder=state["builder"])

    def _evidence(
        self,
        texts: list[Text],
        engines: list[Engine] | None = None,
        *,
        passed_on: np.ndarray | None = None,
        doubts: bool = True,
    ) -> tuple[Evidence, np.ndarray]:
        """What the model finds in the texts, and how many of them each member truncated."""
        logits, remoteness, truncated_rows = self._outputs(texts, engines, passed_on=passed_on, doubts=doubts)
        blend = self.model.blend(logits, passed_on)
        if self.model.column_model:
            blend = self.model.column_model.logits(blend, texts)
        return self.model.evidence(blend, texts if doubts else None, remoteness), truncated_rows

    def _outputs(
        self,
        texts: list[Text],
        engines: list[Engine] | None = None,
        *,
        passed_on: np.ndarray | None = None,
        doubts: bool = False,
    ) -> _Outputs:
        model, count = self.model, len(self.model.members)
        logits = [np.zeros((len(texts), len(model.trained_task.classes)), np.float32)] * count
        truncated_rows, remoteness = np.zeros(count, int), list[np.ndarray]()

        def compute(place: int, some: list[Text], rows: np.ndarray | slice = slice(None)) -> np.ndarray:
            member, engine = model.members[place], (engines or self.engines())[place]
            if doubts and member.prototypes:
                own, vectors, truncated_rows[place] = logits_and_vectors(member, engine, some)
                remoteness.append(np.full(len(texts), np.nan))
                remoteness[-1][rows] = member.prototypes.remoteness(vectors)
            else:
                own, truncated_rows[place] = raw_logits(member, engine, some, self.machine.threads)
            return own

        later = [place for place, share in enumerate(model.cascade.shares) if not share] if model.cascade else []
        for place in range(count) if texts else ():
            if place not in later:
                logits[place] = compute(place, texts)
        if later and len(rows := np.flatnonzero(model.passes_on(logits) if passed_on is None else passed_on)):
            for place in later:
                logits[place] = logits[place].copy()
                logits[place][rows] = compute(place, [texts[row] for row in rows.tolist()], rows)
        return _Outputs(logits, np.mean(remoteness, axis=0) if remoteness else None, truncated_rows)

    def _check_probes(self, engines: list[Engine]) -> None:
        """Under other library versions, or with the user's builder, make sure that the model still answers alike."""
        model, versions = self.model, library_versions()
        if not model.probes or (model.versions == versions and self._builder is None):
            return
        gap = np.abs(self.unchecked_proba(model.probe_texts, engines) - model.probes).max()
        if not gap <= (_INT8_PROBE_TOLERANCE if model.is_int8 else _PROBE_TOLERANCE):
            then = [f"{name} {version}" for name, version in model.versions.items() if versions.get(name) != version]
            remedies = ["Pass the builder that it was trained with."] if self._builder else []
            remedies += [f"Install {', '.join(then)}, with which it was saved, or train again."] if then else []
            raise ModelFolderError(
                f"The model no longer gives the probabilities that were saved with it: they differ by {gap:.3f}. "
                + " ".join(remedies)
            )
