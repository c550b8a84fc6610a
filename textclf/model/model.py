"""`Model`: a trained model as plain data, which is what a model folder holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self, cast

import numpy as np

from textclf.data.row_facts import row_keys, text_keys
from textclf.data.rows import NO_INFORMATION, Rows
from textclf.errors import InputError, option
from textclf.findings import Finding
from textclf.model.head import Head
from textclf.model.member import Member
from textclf.model.records import DataRecord, TrainingRecord
from textclf.readers import Layout, Text
from textclf.readers.corpus import column_name, layout_for_target
from textclf.readers.table import listed
from textclf.settings import Settings
from textclf.version import library_versions

_NEVER_MEASURED = ("no_labelled_rows", "only_model_labels")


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


class LogitColumns(NamedTuple):
    """Where one target's logits are among the `total` that the members give."""

    start: int
    stop: int
    total: int

    @classmethod
    def of_widths(cls, widths: Sequence[int]) -> "list[LogitColumns]":
        return [cls(stop - width, stop, sum(widths)) for width, stop in zip(widths, accumulate(widths), strict=True)]

    @property
    def span(self) -> slice:
        return slice(self.start, self.stop)


@dataclass(frozen=True)
class Model:
    # The run's settings. Each member has its own, which differ only under `auto`.
    settings: Settings
    members: list[Member]
    # One for each target. A member gives the logits of them all, in this order.
    heads: list[Head]
    data: DataRecord
    training: TrainingRecord
    seen: Seen
    probes: Probes
    # The checksum of the manifest that it was read from, which covers every file.
    checksum: str | None = None
    # Only for what `for_target` gives, which cannot be saved.
    logit_columns: LogitColumns | None = None

    @property
    def head(self) -> Head:
        """Code that can serve only one target reads this, and so refuses a model with several."""
        if len(self.heads) > 1:
            raise InputError(f"This needs a model of one target, and this one has {listed(self.target_names)}.")
        return self.heads[0]

    @property
    def target_names(self) -> list[str]:
        """Empty unless there are several."""
        return [str(head.target) for head in self.heads] if len(self.heads) > 1 else []

    @property
    def logit_count(self) -> int:
        """How many logits each member gives."""
        return self.logit_columns.total if self.logit_columns else sum(len(head.blend.bias) for head in self.heads)

    @property
    def logit_span(self) -> slice:
        """Where its own are among those."""
        return self.logit_columns.span if self.logit_columns else slice(None)

    @property
    def by_name(self) -> "dict[str | None, Model]":
        """`by_target` by their names, or the model itself under None if it has one target."""
        return dict(zip(self.target_names, self.by_target, strict=True)) if self.target_names else {None: self}

    @cached_property
    def by_target(self) -> "list[Model]":
        """For each head, a model with only that one, over the same members."""
        if len(self.heads) == 1:
            return [self]
        columns = LogitColumns.of_widths([len(head.blend.bias) for head in self.heads])
        return list(map(self._with_only, self.heads, columns))

    def for_target(self, name: str | None) -> "Model":
        """With None, the whole model."""
        if name is None or (not self.target_names and self.layout.get("label_columns") == [name]):
            return self
        if name not in self.target_names:
            found = f"its targets are {listed(self.target_names)}" if self.target_names else "it has only one"
            raise InputError(f"The model has no target {name!r}: {found}. Correct {option('target')}, or leave it out.")
        return self.by_target[self.target_names.index(name)]

    def with_targets(self, changed: "Sequence[Model]") -> "Model":
        """The reverse of `by_target`, for models whose heads were fitted again. It is as from `with_head`."""
        if len(self.heads) == 1:
            return changed[0]
        validated = np.unique(np.concatenate([model.seen.validation_keys for model in changed]))
        seen = replace(self.seen, validation_keys=validated)
        return replace(self.with_heads([model.head for model in changed]), members=changed[0].members, seen=seen)

    def _with_only(self, head: Head, columns: LogitColumns) -> "Model":
        name = str(head.target)
        training = {**self.training, **self.training["targets"][name]}
        del training["targets"]
        data: DataRecord = {**self.data, "layout": layout_for_target(self.data["layout"], name)}
        model = replace(self.with_head(head), data=data, training=cast(TrainingRecord, training))
        return replace(model, checksum=self.checksum, logit_columns=columns)

    @cached_property
    def layout(self) -> Layout:
        """How its training data was read, which is how other data is to be, and what its labels are."""
        if self.target_names:
            return self._with_layouts([model.layout for model in self.by_target])
        space = self.head.space
        words = [label for label in space.classes if isinstance(label, str)]
        return self.data.get("layout", Layout()) | Layout(label_spellings=words, multi_label=not space.labels_compete)

    @property
    def layout_with_labels(self) -> Layout:
        """For data that is to measure it, in which a column with none of its labels is not the column of labels."""
        if self.target_names:
            return self._with_layouts([model.layout_with_labels for model in self.by_target])
        return {**self.layout, "known_labels": list(self.head.space.classes)}

    def _with_layouts(self, layouts: list[Layout]) -> Layout:
        return {**self.data["layout"], "targets": dict(zip(self.target_names, layouts, strict=True))}

    @property
    def takes_pairs(self) -> bool:
        return self.members[0].tokenizer.paired

    @property
    def is_int8(self) -> bool:
        return any(member.is_int8 for member in self.members)

    @property
    def blended_members(self) -> list[Member]:
        """All but those that only serve a cascade."""
        return [member for member, share in zip(self.members, self.heads[0].blend.shares, strict=True) if share]

    def with_head(self, head: Head) -> Self:
        return self.with_heads([head])

    def with_heads(self, heads: list[Head]) -> Self:
        """Another model, so it has no checksum, and no probabilities for its probes until `Scorer.probed`."""
        return replace(self, heads=heads, probes=replace(self.probes, probabilities=[]), checksum=None)

    def synthetic_rows(self, texts: Sequence[Text]) -> Rows:
        """For testing the model on texts from no table: in any feature columns, they get values that say nothing."""
        names = (column_name(item["column"]) for item in self.layout.get("feature_columns", ()))
        return Rows(list(texts), {name: [NO_INFORMATION] * len(texts) for name in names})

    def findings(self) -> list[Finding]:
        """What anyone who uses the model should know."""
        if self.training["complete"]:
            unmeasured = [item for item in self.training["warnings"] if item["code"] in _NEVER_MEASURED]
            return [] if self.heads[0].validation else [Finding(**item) for item in unmeasured]
        message = f"This model comes from a run that did not finish. {self.training['stop_message']}"
        return [Finding("unfinished_model", f"{message} Go on with textclf train --resume, or train again.")]
