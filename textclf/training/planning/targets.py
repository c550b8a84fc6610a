"""What a plan knows of each of several targets, and the labels of them all as one member learns them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from textclf.data.arguments import Label, Labels
from textclf.data.label_matrix import LabelMatrix
from textclf.errors import SettingsError
from textclf.findings import Finding
from textclf.model.goals import RuleGoals, target_of
from textclf.model.labels.multi import MultiLabel
from textclf.model.labels.space import LabelSpace
from textclf.model.member import Member, arrays_by_target
from textclf.model.model import LogitColumns
from textclf.readers.table import listed
from textclf.settings import Settings
from textclf.training.planning.base_model import Base


@dataclass(frozen=True)
class JointSpace(MultiLabel):
    """The classes of several targets, side by side. To a split or a summary, a row simply has several labels.

    It has no decision. Whatever answers or scores goes through `Plan.by_target`.
    """

    parts: Mapping[str, LabelSpace] = field(default_factory=dict)

    @classmethod
    def of(cls, parts: Mapping[str, LabelSpace]) -> Self:
        return cls([f"{name}:{label}" for name, space in parts.items() for label in space.classes], parts=parts)

    @cached_property
    def columns(self) -> list[LogitColumns]:
        return LogitColumns.of_widths([len(space.classes) for space in self.parts.values()])

    def encode(self, labels: Labels) -> LabelMatrix:
        """A label that its target does not know is left out."""
        rows, numbers = [], []
        for (name, space), columns in zip(self.parts.items(), self.columns, strict=True):
            own = encode_target(space, labels, name)
            is_known = own.labels < len(space.classes)
            rows.append(own.rows[is_known])
            numbers.append(columns.start + own.labels[is_known])
        order = np.argsort(np.concatenate(rows), kind="stable")
        return LabelMatrix(
            np.concatenate(rows)[order], np.concatenate(numbers)[order], len(labels.values), self.classes
        )

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        spaces = zip(self.parts.values(), self.columns, strict=True)
        return np.hstack([space.probabilities(logits[:, columns.span]) for space, columns in spaces])


def encode_target(space: LabelSpace, labels: Labels, name: str) -> LabelMatrix:
    """One target's labels among those of several. A row that lacks it has no entry."""
    rows = np.flatnonzero([name in row for row in labels.values])
    own = space.encode(replace(labels.targets.get(name, Labels([])), values=[labels.values[n][name] for n in rows]))
    return replace(own, rows=rows[own.rows], row_count=len(labels.values))


@dataclass(frozen=True, kw_only=True)
class Target:
    """The arrays have an entry for each row of the plan."""

    name: str
    number: int
    space: LabelSpace
    columns: LogitColumns
    truth: LabelMatrix
    is_given: np.ndarray
    # What its class weights add to the rows' own. It is 0 for a row with no label to learn.
    weights: np.ndarray
    base_model: Base | None = None
    goals: RuleGoals = field(default_factory=RuleGoals)
    unvalidated_rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    findings: list[Finding] = field(default_factory=list)

    def followed_by(self, added: LabelMatrix) -> Self:
        """With more rows, whose labels are numbered among those of all targets."""
        is_own = (added.labels >= self.columns.start) & (added.labels < self.columns.stop)
        own = LabelMatrix(added.rows[is_own], added.labels[is_own] - self.columns.start, added.row_count, [])
        is_given, weights = (
            np.pad(array, (0, own.row_count), constant_values=1) for array in (self.is_given, self.weights)
        )
        return replace(self, truth=self.truth.followed_by(own), is_given=is_given, weights=weights)

    def own_part_of(self, member: Member) -> Member:
        """What a solver needs of the member that a run goes on from, as if it had only this target."""
        if not member.is_network:
            summary = member.summary and arrays_by_target(member.summary)[self.number]
            return replace(member, weights=arrays_by_target(member.weights)[self.number], summary=summary)
        assert self.base_model and self.base_model.model.logit_columns
        columns, summary = self.base_model.model.logit_columns, member.summary
        head = {key: array[..., columns.span] for key, array in member.weights.items() if ":logits/" in key}
        if summary:
            labels = summary["share_labels"].astype(np.int64) - columns.start
            is_own = (labels >= 0) & (labels < columns.stop - columns.start)
            summary = summary | {name: summary[name][is_own] for name in ("shares", "share_groups")}
            summary["share_labels"] = labels[is_own]
        return replace(member, weights=member.weights | head, summary=summary, graph=None)


def settings_for(settings: Settings, name: str, labels: Labels) -> Settings:
    """With one target's `multi_label` and `ordered`. A plain `ordered` holds for each target of numbers."""
    own = {key: getattr(settings, key) for key in ("multi_label", "ordered")}
    own = {key: value.get(name) if isinstance(value, dict) else value for key, value in own.items()}
    if settings.ordered is True:
        own["ordered"] = not labels.are_lists and all(map(_is_number, set(labels.values)))
    return settings.model_copy(update=own | {"ordered": own["ordered"] or False})


def require_known_targets(settings: Settings, names: list[str]) -> None:
    for key in ("multi_label", "ordered"):
        value = getattr(settings, key)
        if isinstance(value, dict) and (unknown := [name for name in value if name not in names]):
            known = f"The targets are {listed(names)}" if names else "There is only one column of labels"
            raise SettingsError(f"{key} names the target {unknown[0]!r}. {known}. Correct it.")
    if names and isinstance(settings.ordered, list):
        raise SettingsError(f"With several targets, say which has that order, as in ordered={{{names[0]!r}: [...]}}.")


def class_weight_for(settings: Settings, name: str, spaces: Mapping[str, LabelSpace]) -> Settings:
    if not isinstance(settings.class_weight, dict):
        return settings
    owned = ((target_of(label, spaces), weight) for label, weight in settings.class_weight.items())
    own = {str(label): weight for (target, label), weight in owned if target == name}
    return settings.model_copy(update={"class_weight": own or "none"})


def _is_number(label: Label) -> bool:
    return not isinstance(label, bool) and str(label).lstrip("+-").replace(".", "", 1).isdecimal()
