"""`Model`: a trained model as plain data, which is what a model folder holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from textclf.data.row_facts import row_keys, text_keys
from textclf.data.rows import NO_INFORMATION, Rows
from textclf.findings import Finding
from textclf.model.head import Head
from textclf.model.member import Member
from textclf.model.records import DataRecord, TrainingRecord
from textclf.readers import Layout, Text
from textclf.readers.corpus import column_name
from textclf.settings import Settings
from textclf.version import library_versions


@dataclass(frozen=True)
class Seen:
    """Hashes of the rows that shaped a model, so that they are not taken for new ones."""

    training_keys: np.ndarray
    validation_keys: np.ndarray
    # With feature columns: the `row_keys` of both kinds of rows. The others are of the texts alone.
    row_keys: np.ndarray | None = None

    def has(self, rows: Rows) -> np.ndarray:
        if self.row_keys is not None:
            return np.isin(row_keys(rows), self.row_keys)
        return np.isin(text_keys(rows.texts), np.append(self.training_keys, self.validation_keys))


@dataclass(frozen=True)
class Probes:
    """Made-up texts and their probabilities, checked again when the model is opened under other library versions."""

    texts: list[Text]
    probabilities: list[list[float]] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=library_versions)


@dataclass(frozen=True)
class Model:
    # The run's settings. Each member has its own, which differ only under `auto`.
    settings: Settings
    members: list[Member]
    # One for each question that the model answers, which so far is one.
    heads: list[Head]
    data: DataRecord
    training: TrainingRecord
    seen: Seen
    probes: Probes
    # The checksum of the manifest that it was read from, which covers every file.
    checksum: str | None = None

    @property
    def head(self) -> Head:
        return self.heads[0]

    @cached_property
    def layout(self) -> Layout:
        """How its training data was read, which is how other data is to be, and what its labels are."""
        space = self.head.space
        words = [label for label in space.classes if isinstance(label, str)]
        return self.data.get("layout", Layout()) | Layout(label_spellings=words, multi_label=not space.labels_compete)

    @property
    def layout_with_labels(self) -> Layout:
        """For data that is to measure it, in which a column with none of its labels is not the column of labels."""
        return {**self.layout, "known_labels": list(self.head.space.classes)}

    @property
    def takes_pairs(self) -> bool:
        return self.members[0].tokenizer.paired

    @property
    def is_int8(self) -> bool:
        return any(member.is_int8 for member in self.members)

    @property
    def blended_members(self) -> list[Member]:
        """All but those that only serve a cascade."""
        return [member for member, share in zip(self.members, self.head.blend.shares, strict=True) if share]

    def with_head(self, head: Head) -> Self:
        """Another model, so it has no checksum, and no probabilities for its probes until `Scorer.probed`."""
        return replace(self, heads=[head], probes=replace(self.probes, probabilities=[]), checksum=None)

    def synthetic_rows(self, texts: Sequence[Text]) -> Rows:
        """For testing the model on texts from no table: in any feature columns, they get values that say nothing."""
        names = (column_name(item["column"]) for item in self.layout.get("feature_columns", ()))
        return Rows(list(texts), {name: [NO_INFORMATION] * len(texts) for name in names})

    def findings(self) -> list[Finding]:
        """What anyone who uses the model should know."""
        if self.training["complete"]:
            unmeasured = [item for item in self.training["warnings"] if item["code"] == "no_labelled_rows"]
            return [] if self.head.validation else [Finding(**item) for item in unmeasured]
        message = f"This model comes from a run that did not finish. {self.training['stop_message']}"
        return [Finding("unfinished_model", f"{message} Go on with textclf train --resume, or train again.")]
