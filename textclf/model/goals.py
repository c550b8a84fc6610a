"""What a model's answers were asked to achieve, and when they were fitted to that."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from textclf.data.arguments import Label
from textclf.errors import InputError, option
from textclf.model.labels.space import LabelSpace
from textclf.readers import label_key
from textclf.recipe import suggestion

# What fitted a rule: "train" on its validation rows, or "calibrate" on rows from real use.
Command = Literal["train", "calibrate"]


@dataclass(frozen=True)
class RuleGoals:
    """The arguments of `calibrate`."""

    min_precision: float | None = None
    # Pairs of a label and its goal. JSON would turn the keys of a dict into strings.
    label_precision: list[tuple[Label, float]] = field(default_factory=list)
    label_recall: list[tuple[Label, float]] = field(default_factory=list)
    fallback: Label | None = None

    def __bool__(self) -> bool:
        return self != RuleGoals()

    def describe(self) -> str:
        parts = [] if self.min_precision is None else [f"a precision of {self.min_precision:.1%}"]
        parts += [f"a precision of {value:.1%} for {label!r}" for label, value in self.label_precision]
        parts += [f"a recall of {value:.1%} for {label!r}" for label, value in self.label_recall]
        return ", ".join(parts + ([] if self.fallback is None else [f"the fallback {self.fallback!r}"]))

    def added_to(self, earlier: "RuleGoals") -> Self:
        """These goals, and the `earlier` ones that they say nothing of."""

        def joined(new: list[tuple[Label, float]], old: list[tuple[Label, float]]) -> list[tuple[Label, float]]:
            return new + [pair for pair in old if label_key(pair[0]) not in {label_key(label) for label, _ in new}]

        return type(self)(
            earlier.min_precision if self.min_precision is None else self.min_precision,
            joined(self.label_precision, earlier.label_precision),
            joined(self.label_recall, earlier.label_recall),
            earlier.fallback if self.fallback is None else self.fallback,
        )

    def checked_for(self, space: LabelSpace) -> tuple[LabelSpace, Self]:
        """The space with the fallback among its classes, and the goals with their labels as it names them."""
        wanted = [value for _, value in (*self.label_precision, *self.label_recall)]
        for value in wanted if self.min_precision is None else [self.min_precision, *wanted]:
            if not isinstance(value, int | float | np.floating) or not 0 < value < 1:
                raise InputError(f"A precision or a recall must be above 0 and below 1, such as 0.95 (got {value!r}).")
        fallback = self.fallback.item() if isinstance(self.fallback, np.generic) else self.fallback
        if fallback is not None:
            if not isinstance(fallback, str | int | float) or not str(fallback).strip():
                raise InputError(f"The fallback must be a label, such as 'other' (got {fallback!r}).")
            space, column = space.with_fallback(fallback)
            fallback = space.classes[column]
        precisions, recalls = (_named_as(space.classes, pairs) for pairs in (self.label_precision, self.label_recall))
        if space.labels_compete and len(precisions) == len(space.classes):
            raise InputError(
                "Every label has a least precision, so a text that reaches none would have no answer. Add a fallback "
                f"label without a target, such as {option('fallback', 'unsure')}."
            )
        return space, type(self)(self.min_precision and float(self.min_precision), precisions, recalls, fallback)


def goals_by_target(goals: RuleGoals, spaces: Mapping[str, LabelSpace]) -> dict[str, RuleGoals]:
    """A precision for all answers holds for every target, and one for a target's name for all of its answers."""
    found = {name: RuleGoals(goals.min_precision) for name in spaces}
    for label, value in goals.label_precision:
        if label in spaces and not _targets_with(label, spaces):
            found[str(label)] = replace(found[str(label)], min_precision=value)
        else:
            name, own = target_of(label, spaces)
            found[name].label_precision.append((own, value))
    for label, value in goals.label_recall:
        name, own = target_of(label, spaces)
        found[name].label_recall.append((own, value))
    if goals.fallback is not None:
        name, own = target_of(goals.fallback, spaces)
        found[name] = replace(found[name], fallback=own)
    return found


def target_of(label: Label, spaces: Mapping[str, LabelSpace]) -> tuple[str, Label]:
    """The target that a label belongs to, and its name there. It is written TARGET:LABEL where that is unclear."""
    if len(owners := _targets_with(label, spaces)) == 1:
        return owners[0], label
    for name in sorted(spaces, key=len, reverse=True):
        if str(label).startswith(f"{name}:"):
            return name, str(label).removeprefix(f"{name}:")
    cause = f"is a label of both {owners[0]!r} and {owners[1]!r}" if owners else "is no label of any target"
    example = f"{(owners or list(spaces))[0]}:{label}"
    raise InputError(f"{label!r:.60} {cause}. Check it, or put its target before it, as in {example!r:.100}.")


def _targets_with(label: Label, spaces: Mapping[str, LabelSpace]) -> list[str]:
    return [name for name, space in spaces.items() if label_key(label) in map(label_key, space.classes)]


@dataclass(frozen=True)
class Calibration:
    """Where a head's rescaling and its rule come from."""

    command: Command
    rows: int
    # As 2026-12-31. Format 2 did not record it.
    date: str | None
    # How many times training has gone on from the model since.
    updates: int = 0

    def describe(self) -> str:
        when = f" on {self.date}" if self.date else ""
        return f"{self.rows:,} rows{when}, {self.updates} update{'s' * (self.updates != 1)} ago"


def _named_as(classes: list[Label], pairs: list[tuple[Label, float]]) -> list[tuple[Label, float]]:
    by_key, keys = {label_key(label): label for label in classes}, [label_key(label) for label, _ in pairs]
    for (label, _), key in zip(pairs, keys, strict=True):
        if key not in by_key:
            nearest = suggestion(str(label), map(str, classes))[:300]
            raise InputError(f"There is a target for {label!r}, which is not a label of the model. {nearest}")
        if keys.count(key) > 1:
            raise InputError(f"The label {label!r} has the same kind of target twice. Keep one.")
    return [(by_key[key], float(value)) for key, (_, value) in zip(keys, pairs, strict=True)]
