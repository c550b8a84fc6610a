"""`Base`: the trained model that a run goes on from, and the labels and text rules that follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from textclf.data.arguments import as_type_of
from textclf.data.examples import Examples
from textclf.data.label_matrix import LabelMatrix
from textclf.errors import InputError
from textclf.findings import Finding
from textclf.model.head import Head
from textclf.model.labels.kinds import space_of
from textclf.model.labels.label_map import LabelMap
from textclf.model.labels.space import LabelSpace
from textclf.model.model import Model
from textclf.model.records import BaseModelRecord
from textclf.model.storage.folder import checksum_of
from textclf.readers import Text, label_key
from textclf.readers.table import listed
from textclf.text.ngrams import NgramHasher
from textclf.text.normalizer import Rules, choose_rules
from textclf.training.spec import TrainSpec, changeable

_SHARE_OF_ITS_ROWS, _SHARE_OF_ITS_LABELS = 0.9, 0.8
_ROWS_TO_CALIBRATE = 300


@dataclass(frozen=True)
class Base:
    model: Model
    # The run's classes, and where the model's stand among them.
    space: LabelSpace
    labels: LabelMap
    record: BaseModelRecord
    # The settings that the user gave for this run, which hold for each member.
    overrides: Mapping[str, object]
    # Whether the data has nearly all the rows that it was trained on, so that nothing can be forgotten.
    has_its_rows: bool

    @classmethod
    def of(cls, model: Model, spec: TrainSpec, space: LabelSpace, keys: np.ndarray) -> Self:
        """`space` and `keys` are those of the run's rows."""
        earlier = [
            f"{head.target}:{label}" if model.target_names else label
            for head in model.heads
            for label in head.member_space.classes
        ]
        labels = LabelMap.between(earlier, space.classes)
        added = [space.classes[number] for number in labels.new_columns]
        record = BaseModelRecord(name=spec.base_name, checksum=checksum_of(model), new_labels=added)
        is_given = np.isin(model.seen.training_keys, keys)
        has_its_rows = bool(len(is_given) and is_given.mean() >= _SHARE_OF_ITS_ROWS)
        overrides = changeable(model.settings, spec.given_settings)
        return cls(model, space, labels, record, overrides, has_its_rows)

    @cached_property
    def head(self) -> Head:
        """The model's head among the run's classes, with its rule and all else that it has."""
        return self.model.head.with_labels(self.space)

    def require_summary_for_new_labels(self) -> None:
        """Texts that a model makes up differ from real ones, so a new label would take every real text."""
        has_summary = all(member.summary and "is_made_up" not in member.summary for member in self.model.members)
        if (
            (added := self.record["new_labels"])
            and len(self.model.seen.training_keys)
            and not (self.has_its_rows or has_summary)
        ):
            raise InputError(
                f"{self.record['name']} has no summary of its training rows, as a model from 0.1.0 has not, so it "
                f"cannot safely learn {listed(added)} from the new rows alone. Give its earlier rows too, this once."
            )

    def is_covered_by(self, validation: LabelMatrix) -> bool:
        """Whether these rows can speak for its labels."""
        return bool((validation.counts()[self.labels.columns] > 0).mean() >= _SHARE_OF_ITS_LABELS)

    def can_be_calibrated_on(self, validation: LabelMatrix, *, are_new_rows: bool) -> bool:
        """The new rows may be a few corrections, or all have a new label, and so be unlike the texts to come."""
        if self.has_its_rows or not are_new_rows:
            return self.is_covered_by(validation)
        enough = min(_ROWS_TO_CALIBRATE, len(self.model.seen.training_keys))
        return self.is_covered_by(validation) and validation.row_count >= enough and not len(self.labels.new_columns)

    def coverage_findings(self, validation: LabelMatrix, *, are_new_rows: bool) -> list[Finding]:
        """Say on which labels the new model is measured."""
        old, new = (validation.counts()[columns] for columns in (self.labels.columns, self.labels.new_columns))
        if old.all() and len(new) and are_new_rows and not self.has_its_rows:
            message = (
                "The validation score is measured on the new rows, where a new label may be far more common than in "
                "real use. To see what to expect, use textclf compare on a random sample of labelled texts."
            )
            return [Finding("labels_not_validated", message)]
        if old.all() or not validation.row_count:
            return []
        cause = (
            "Rows that the earlier model trained on cannot validate this one, so the" if self.has_its_rows else "The"
        )
        message = (
            f"{cause} validation score is measured on {np.count_nonzero(new):,} of the {len(new):,} new labels and "
            f"only {np.count_nonzero(old):,} of the {len(old):,} earlier ones. It says nothing of the others, and "
            "neither does --min-precision. To see what they lost, use textclf compare on rows of every label."
        )
        return [Finding("labels_not_validated", message)]


def grown_space(model: Model, name: str, data: Examples) -> LabelSpace:
    """The classes of the model's members, with the new labels of `data`."""
    space = model.head.member_space
    if len(data) and isinstance(data.rows.texts[0], str) == model.takes_pairs:
        raise InputError(f"Only one of {name} and {data.name} has pairs of texts. Give both in one form.")
    known = set(map(label_key, space.classes))
    given = space_of(data.labels).classes if space.indicator else data.encode_labels(space).names
    return space.with_classes(
        [as_type_of(space.classes[0], label, space.dtype) for label in given if label_key(label) not in known]
    )


def text_rules_of(model: Model, texts: list[Text]) -> Rules:
    """Those that the model was trained with, which some of its parts record."""
    if hashers := [member.tokenizer for member in model.members if isinstance(member.tokenizer, NgramHasher)]:
        return hashers[0].text_rules
    if detector := model.heads[0].novelty_detector:
        # The detector folds letter case even if the model does not.
        return tuple(name for name in detector.text_rules if name != "lowercase" or model.settings.lowercase)
    return choose_rules(model.settings, texts)
