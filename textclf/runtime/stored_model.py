"""A trained model as plain data: what a model folder holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers import Layout, Text
from textclf.readers.features import features_of, with_features
from textclf.runtime.abstention import Abstention, PrecisionCurve, withheld_label_findings
from textclf.runtime.cascade import Cascade
from textclf.runtime.column_model import NO_INFORMATION, ColumnModel
from textclf.runtime.decision_rule import Targets
from textclf.runtime.hierarchy import Hierarchy
from textclf.runtime.prototypes import Prototypes
from textclf.runtime.recalibration import Evidence, Recalibration
from textclf.runtime.records import DataRecord, EvaluationRecord, TrainingRecord
from textclf.runtime.tasks import Task
from textclf.settings import Architecture, Settings
from textclf.text.ngrams import NgramHasher
from textclf.text.novelty import MOST_DOUBT, NoveltyDetector
from textclf.text.tokenizer import Tokenizer

# An int8 weight has its scales beside it, under its own name with this added.
SCALE_SUFFIX = ":scale"
# An accurate model's threshold can be as low as chance, so a low score alone would not withhold a text of new words.
MAX_DOUBT_IN_SCOPE = 0.5


@dataclass(frozen=True)
class Member:
    """A network with its tokenizer, or a linear model with its n-gram hasher."""

    settings: Settings
    tokenizer: Tokenizer | NgramHasher
    weights: dict[str, np.ndarray]
    architecture: Architecture
    # What its logits are multiplied by: for a lone member one over its temperature, and for one that only serves a
    # cascade's first stage 0.
    share: float = 1.0
    # The network in ONNX, without its weights. None if it did not convert, or has not been saved yet.
    graph: bytes | None = None
    # For a pretrained encoder: where the training texts lie among its vectors.
    prototypes: Prototypes | None = None

    def float_weights(self) -> dict[str, np.ndarray]:
        """The weights, with those that are stored in 8 bits multiplied out."""
        stored = self.weights
        return {
            name: array * stored[name + SCALE_SUFFIX] if name + SCALE_SUFFIX in stored else array
            for name, array in stored.items()
            if not name.endswith(SCALE_SUFFIX)
        }

    def weights_by_path(self) -> dict[str, np.ndarray]:
        """`float_weights`, without the numbers that keep a network's in order."""
        return {key.rpartition(":")[2]: array for key, array in self.float_weights().items()}

    @property
    def is_int8(self) -> bool:
        return any(name.endswith(SCALE_SUFFIX) for name in self.weights)

    @property
    def is_network(self) -> bool:
        return isinstance(self.tokenizer, Tokenizer)


@dataclass(frozen=True)
class StoredModel:
    # The run's settings. Each member has its own, which differ only under `auto`.
    settings: Settings
    # What the model answers with, which includes a fallback and a decision rule.
    task: Task
    members: list[Member]
    # Hashes of the texts that it was trained on, to warn of test rows that it has seen.
    training_keys: np.ndarray
    # Hashes of the validation texts, to say when a model is evaluated on the rows that tuned it.
    validation_keys: np.ndarray
    # Made-up texts and their probabilities, checked again when the model is opened under other library versions.
    probe_texts: list[Text]
    versions: dict[str, str]
    training: TrainingRecord
    probes: list[list[float]] = field(default_factory=list)
    # Added to the sum of the members' logits.
    bias: list[float] | None = None
    cascade: Cascade | None = None
    column_model: ColumnModel | None = None
    novelty_detector: NoveltyDetector | None = None
    # The validation report, as `Evaluation.to_dict` gives it, and the answers behind it.
    validation: EvaluationRecord | None = None
    precision_curve: PrecisionCurve | None = None
    data: DataRecord = field(default_factory=DataRecord)
    # What `calibrate` fitted, and what it was asked for.
    recalibration: Recalibration | None = None
    targets: Targets = field(default_factory=Targets)
    # The checksum of the manifest that it was read from, which covers every file.
    checksum: str | None = None

    @property
    def trained_task(self) -> Task:
        """The task whose classes the members' logits are for."""
        return self.recalibration.trained_task if self.recalibration else self.task

    @property
    def layout(self) -> Layout:
        """How its training data was read, which is how other data is to be."""
        return self.data.get("layout", {})

    @property
    def fallback(self) -> int | None:
        return self.task.rule.fallback if self.task.rule else None

    @property
    def takes_pairs(self) -> bool:
        return self.members[0].tokenizer.paired

    @property
    def is_int8(self) -> bool:
        return any(member.is_int8 for member in self.members)

    def as_trained(self) -> "StoredModel":
        """The model without what `calibrate` added, and without the validation that went with that."""
        if self.recalibration is None:
            return self
        added: dict[str, Any] = {"recalibration": None, "validation": None, "precision_curve": None}
        return replace(self, task=self.trained_task, targets=Targets(), probes=[], **added)

    def without_cascade(self) -> "StoredModel":
        """The model that sends every text to the whole blend."""
        members = [member for member in self.members if member.share]
        return replace(self, members=members, cascade=None, probes=[]) if self.cascade else self

    def made_up(self, texts: Sequence[Text]) -> list[Text]:
        """For testing the model on texts from no table: in any feature columns, they get values that say nothing."""
        nothing = dict.fromkeys(self.column_model.names, NO_INFORMATION) if self.column_model else None
        return [with_features(text, features_of(text) or nothing) for text in texts]

    def passes_on(self, logits: Sequence[np.ndarray]) -> np.ndarray:
        """For each text, whether it goes to the whole blend. Only the first stage's logits are read."""
        if self.cascade is None:
            return np.ones(len(logits[0]), bool)
        return self.trained_task.sureness(self.cascade.logits(logits)) < self.cascade.min_sureness

    def blend(self, logits: Sequence[np.ndarray], passed_on: np.ndarray | None = None) -> np.ndarray:
        """The model's calibrated logits, from those of each member. `passed_on` sets each text's route."""
        total = np.array(self.bias or 0.0, ndmin=1)
        for member, own in zip(self.members, logits, strict=True):
            total = total + member.share * own
        if self.cascade is None:
            return total
        passed_on = self.passes_on(logits) if passed_on is None else passed_on
        return np.where(passed_on[:, None], total, self.cascade.logits(logits))

    def evidence(self, logits: np.ndarray, texts: Sequence[Text] | None, remoteness: np.ndarray | None) -> Evidence:
        """`logits` are the blend's. Without the texts or their remoteness, that causes no doubt."""
        novelty = doubt = np.zeros(len(logits))
        if self.novelty_detector is not None and texts is not None:
            novelty = self.novelty_detector.novelty(texts)
            doubt = self.novelty_detector.doubt_at(novelty)
        if remoteness is None:
            return Evidence(logits, novelty, np.full(len(logits), np.nan), doubt)
        return Evidence(logits, novelty, remoteness, np.fmax(doubt, MOST_DOUBT * np.minimum(remoteness, 1)))

    def probabilities(self, evidence: Evidence) -> np.ndarray:
        """The model's scores: a column for each of its task's classes."""
        recalibration, task = self.recalibration, self.task
        probabilities = task.probabilities(recalibration.logits(evidence) if recalibration else evidence.logits)
        if recalibration and self.fallback is not None:
            return recalibration.with_fallback(probabilities, evidence, self.fallback, len(task.classes))
        if not evidence.doubt.any():
            return probabilities
        return probabilities + evidence.doubt[:, None] * (task.undecided(probabilities) - probabilities)

    def abstention_for(self, min_precision: float | None) -> Abstention | None:
        """For the given precision, or else for the stored one. A fallback takes the place of a stored abstention."""
        if min_precision is None and self.fallback is None:
            min_precision = self.targets.min_precision
        return None if min_precision is None else self.abstention(min_precision)

    def abstention(self, min_precision: float) -> Abstention:
        if not isinstance(min_precision, int | float | np.floating) or not 0 < min_precision < 1:
            raise InputError(f"The precision must be above 0 and below 1, such as 0.95 (got {min_precision!r}).")
        if self.precision_curve is None:
            raise InputError(
                "This model has no validation rows, so it cannot promise a precision. Train on more rows, or give "
                "validation data."
            )
        return self.precision_curve.abstention(min_precision)

    def abstention_findings(self, abstention: Abstention) -> list[Finding]:
        """What the threshold cost each label on the validation rows."""
        curve, classes = self.precision_curve, self.task.classes
        before, after = (curve and curve.label_counts(score, len(classes)) for score in (0, abstention.threshold))
        return withheld_label_findings(classes, before[0], after[0], "the validation rows") if before and after else []

    def in_scope(self, evidence: Evidence) -> np.ndarray:
        """For each text, whether a promised precision covers it. With a fallback, every text has a right answer."""
        return (evidence.doubt <= MAX_DOUBT_IN_SCOPE) | (self.fallback is not None)

    def min_scores(self, abstention: Abstention | None, evidence: Evidence) -> np.ndarray | None:
        """For each text, the lowest score that is answered. An out-of-scope text is never answered."""
        return None if abstention is None else np.where(self.in_scope(evidence), abstention.threshold, np.inf)

    def depths(self, probabilities: np.ndarray, abstention: Abstention | None, evidence: Evidence) -> np.ndarray | None:
        """For a hierarchy: how many levels each text is answered at, which is down to the deepest that is sure."""
        if not isinstance(task := self.task, Hierarchy):
            return None
        if abstention is None:
            return np.full(len(probabilities), len(task.level_names))
        finest = probabilities[np.arange(len(probabilities)), task.main_labels(probabilities)]
        scores = np.column_stack([task.parent_scores(probabilities), finest])
        is_sure = scores >= [level.threshold for level in (*abstention.parents, abstention)]
        return (is_sure * np.arange(1, scores.shape[1] + 1)).max(axis=1) * self.in_scope(evidence)

    def findings(self) -> list[Finding]:
        """What anyone who uses the model should know."""
        if self.training["complete"]:
            unmeasured = [item for item in self.training["warnings"] if item["code"] == "no_labelled_rows"]
            return [] if self.validation else [Finding(**item) for item in unmeasured]
        message = f"This model comes from a run that did not finish. {self.training['stop_message']}"
        return [Finding("unfinished_model", f"{message} Go on with textclf train --resume, or train again.")]


def shared_weights(members: Sequence[Member]) -> list[dict[str, tuple[int, str]]]:
    """For each member, its weights that an earlier one has too, with that one's number and its key there.

    A frozen and a fine-tuned encoder have the same token table and lower blocks.
    """
    found: list[dict[str, tuple[int, str]]] = []
    earlier: dict[str, tuple[int, str]] = {}
    for place, member in enumerate(members):
        paths = {key: key.partition(":")[2] for key in member.weights if member.is_network}
        same = {
            key: earlier[path]
            for key, path in paths.items()
            if path in earlier
            and np.array_equal(member.weights[key], members[earlier[path][0]].weights[earlier[path][1]])
        }
        found.append(same)
        earlier = {path: (place, key) for key, path in paths.items()} | earlier
    return found
