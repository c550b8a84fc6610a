"""`Parent`: the trained model that a run goes on from, and the settings and labels that follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from textclf import recipe
from textclf.datasets.in_memory import Examples
from textclf.errors import InputError, SettingsError
from textclf.findings import Finding
from textclf.readers import Text, label_key
from textclf.runtime.arguments import Label, like
from textclf.runtime.label_matrix import LabelMatrix
from textclf.runtime.model_folder import checksum_of
from textclf.runtime.ordered import Ordered
from textclf.runtime.records import ParentRecord
from textclf.runtime.stored_model import StoredModel
from textclf.runtime.tasks import Task
from textclf.settings import FROM_KERAS, MachineSettings, Settings
from textclf.text.ngrams import NgramHasher
from textclf.text.normalizer import Rules, choose_rules

# These decide what the stored weights mean.
_FIXED = (
    *("pretrained", "prompt", "sentence_modules", "prune_vocabulary", "trainer", "solve_ngrams", "multi_label"),
    "ordered",
    *("lowercase", "fold_spellings", "fold_accents", "tokenizer", "max_length", "long_text"),
)
# These were about the earlier run, or its machine.
_NOT_INHERITED = (*MachineSettings.model_fields, "epochs", "max_steps", "max_rows", "time_budget", "refit")
_SHARE_OF_ITS_ROWS, _SHARE_OF_ITS_LABELS = 0.9, 0.8


@dataclass(frozen=True)
class Parent:
    # Without what `calibrate` added.
    model: StoredModel
    record: ParentRecord
    # The settings that the user gave for this run, which hold for each member.
    overrides: Mapping[str, object]
    # For each of its classes, the number that it has now.
    columns: np.ndarray
    # Whether the data has nearly all the rows that it was trained on, so that nothing can be forgotten.
    has_its_rows: bool
    # On its validation rows, if it had any.
    accuracy: float | None

    def new_columns(self, label_count: int) -> np.ndarray:
        return np.setdiff1d(np.arange(label_count), self.columns)

    def widened(self, values: np.ndarray, label_count: int, fill: float = 0.0) -> np.ndarray:
        """An array whose last axis was its classes, with `fill` for the new ones."""
        wide = np.full((*values.shape[:-1], label_count), fill, values.dtype)
        wide[..., self.columns] = values
        return wide

    def is_covered_by(self, validation: LabelMatrix) -> bool:
        """Whether these rows can speak for its labels."""
        return bool((validation.counts()[self.columns] > 0).mean() >= _SHARE_OF_ITS_LABELS)


@dataclass(frozen=True)
class WarmStart:
    """What the user asked to go on from."""

    model: StoredModel
    name: str
    overrides: Mapping[str, object]

    def settings(self) -> Settings:
        earlier = self.model.settings
        if earlier.builder == FROM_KERAS:
            raise SettingsError(
                f"{self.name} came from from_keras. Train its Keras model further, and call that again."
            )
        stored = earlier.flat()
        for key, value in self.overrides.items():
            # A search's candidates are stored with what it added to them, and only its members go on.
            is_fixed = key != "candidates" and (key in _FIXED or key in earlier.network)
            if is_fixed and value not in (stored[key], "auto"):
                raise SettingsError(
                    f"{key} is {stored[key]!r:.60} in {self.name}, and cannot change when training goes on from it. "
                    "Leave it out, or train afresh."
                )
        return inherited(earlier, self.overrides)

    def task(self, data: Examples) -> Task:
        """The model's task, with the new labels of `data`."""
        task = self.model.trained_task
        if data.texts and isinstance(data.texts[0], str) == self.model.takes_pairs:
            raise InputError(f"Only one of {self.name} and {data.name} has pairs of texts. Give both in one form.")
        known, classes = set(map(label_key, task.classes)), list(task.classes)
        given = Task.from_labels(data.labels).classes if task.indicator else data.encode_labels(task).names
        classes += [like(classes[0], label, task.dtype) for label in given if label_key(label) not in known]
        if isinstance(task, Ordered) and len(classes) > len(task.classes):
            raise InputError(
                f"{classes[-1]!r} is not on the scale of {self.name}, which cannot be extended. Train afresh."
            )
        return replace(task, classes=classes if task.indicator else sorted(classes), thresholds=None)

    def parent(self, task: Task, keys: np.ndarray) -> Parent:
        old, numbers = self.model.trained_task.classes, {label: number for number, label in enumerate(task.classes)}
        added = sorted(numbers.keys() - set(old), key=numbers.__getitem__)
        record = ParentRecord(name=self.name, checksum=checksum_of(self.model), new_labels=added)
        overrides = {
            key: value for key, value in self.overrides.items() if key not in (*_FIXED, *self.model.settings.network)
        }
        has_its_rows = bool(np.isin(self.model.training_keys, keys).mean() >= _SHARE_OF_ITS_ROWS)
        columns, validation = np.array([numbers[label] for label in old]), self.model.validation
        accuracy = validation["accuracy"] if validation else None
        return Parent(self.model.as_trained(), record, overrides, columns, has_its_rows, accuracy)

    def text_rules(self, texts: list[Text]) -> Rules:
        """Those that the model was trained with, which some of its parts record."""
        hashers = [member.tokenizer for member in self.model.members if isinstance(member.tokenizer, NgramHasher)]
        if hashers:
            return hashers[0].text_rules
        if detector := self.model.novelty_detector:
            # The detector folds letter case even if the model does not.
            return tuple(name for name in detector.text_rules if name != "lowercase" or self.model.settings.lowercase)
        return choose_rules(self.model.settings, texts)

    def findings(self) -> list[Finding]:
        if self.model.recalibration is None:
            return []
        message = f"The calibration and the decision rule of {self.name} do not carry over. Calibrate the new model."
        return [Finding("calibration_dropped", message)]


def inherited(earlier: Settings, overrides: Mapping[str, object]) -> Settings:
    """A model's or a member's settings for the run that goes on from it."""
    kept = earlier.model_dump(exclude=set(_NOT_INHERITED))
    changes = {key: value for key, value in overrides.items() if key not in (*_FIXED, *earlier.network)}
    return recipe.changed(kept, changes)


def coverage_findings(parent: Parent, validation: LabelMatrix, classes: list[Label]) -> list[Finding]:
    """Say on which labels the new model is measured."""
    counts = validation.counts()
    old, new = counts[parent.columns], counts[parent.new_columns(len(classes))]
    if old.all() or not validation.row_count:
        return []
    cause = "Rows that the earlier model trained on cannot validate this one, so the" if parent.has_its_rows else "The"
    message = (
        f"{cause} validation score is measured on {np.count_nonzero(new):,} of the {len(new):,} new labels and only "
        f"{np.count_nonzero(old):,} of the {len(old):,} earlier ones. It says nothing of the others, and neither does "
        "--min-precision. To see what they lost, use textclf compare on rows of every label."
    )
    return [Finding("labels_not_validated", message)]
