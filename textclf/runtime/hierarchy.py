"""`Hierarchy`: the task of labels in levels. A parent's probability is the sum of its children's."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from textclf.errors import InputError
from textclf.readers import Layout, label_key
from textclf.readers.table import listed
from textclf.runtime.arguments import Label, Labels
from textclf.runtime.label_matrix import LabelMatrix
from textclf.runtime.records import RankedLabel
from textclf.runtime.tasks import SingleLabel, Task, TaskRecord


@dataclass(frozen=True)
class Hierarchy(SingleLabel):
    """The classes are the finest labels. An answer's parents are those of its label, so levels cannot disagree."""

    # From the coarsest level down. The last is that of the classes.
    level_names: list[str] = field(default_factory=list)
    # Each label's names at those levels, by the label as a string.
    paths: dict[str, list[str]] = field(default_factory=dict)
    name = "hierarchy"

    def to_dict(self) -> TaskRecord:
        return {**super().to_dict(), "level_names": self.level_names, "paths": self.paths}

    def path(self, label: Label) -> list[str]:
        """A label without parents, such as a fallback, stands for itself at every level."""
        return self.paths.get(str(label)) or [str(label)] * len(self.level_names)

    def encode_labels(self, labels: Labels) -> LabelMatrix:
        truth = super().encode_labels(labels)
        for unknown in truth.names[len(self.classes) :]:
            if str(unknown) not in self.paths and (names := self._split_labels.get(label_key(unknown))):
                raise InputError(
                    f"The label {unknown!r} occurs under several parents, and these rows do not say which. "
                    f"Add the parent columns, or write it as one of {listed(names)}."
                )
        return truth

    def ancestors(self, labels: Sequence[Label]) -> np.ndarray:
        """For each level above the finest and each label, a number that labels share if they have that parent."""
        numbers, levels = dict[tuple[str, ...], int](), range(1, len(self.level_names))
        paths = [tuple(self.path(label)) for label in labels]
        return np.array([[numbers.setdefault(path[:depth], len(numbers)) for path in paths] for depth in levels])

    def parent_scores(self, probabilities: np.ndarray) -> np.ndarray:
        """For each row, the probability of its answer's parent at each level above the finest."""
        given = self.main_labels(probabilities)
        sums = [(probabilities * (level == level[given, None])).sum(axis=1) for level in self._class_ancestors]
        return np.minimum(np.stack(sums, axis=1), 1)

    def given_paths(self, probabilities: np.ndarray, depths: np.ndarray) -> list[list[RankedLabel]]:
        """Each row's answer at as many levels as its entry of `depths`."""
        found = []
        answers = self.main_labels(probabilities).tolist()
        for row, (label, scores) in enumerate(zip(answers, self.parent_scores(probabilities).tolist(), strict=True)):
            names, finest = self.path(self.classes[label]), self._ranked(label, float(probabilities[row, label]))
            if isinstance(finest["label"], str):
                finest["label"] = names[-1]
            parents = [RankedLabel(label=name, score=score) for name, score in zip(names, scores, strict=False)]
            found.append([*parents, finest][: depths[row]])
        return found

    def _usual_labels(self, probabilities: np.ndarray) -> np.ndarray:
        """The label whose path is expected to be right at the most levels."""
        # Doubt adds as much to every label, which must not favour the parent with the most children.
        probabilities = probabilities - probabilities.min(axis=1, keepdims=True)
        total = probabilities.copy()
        for level in self._class_ancestors:
            sums = np.zeros((level.max() + 1, len(probabilities)))
            np.add.at(sums, level, probabilities.T)
            total += sums[level].T
        return total.argmax(axis=1)

    @cached_property
    def _class_ancestors(self) -> np.ndarray:
        return self.ancestors(self.classes)

    @cached_property
    def _split_labels(self) -> dict[str, list[str]]:
        """The labels that are named by their paths, by their last parts."""
        found: dict[str, list[str]] = {}
        for name, path in self.paths.items():
            if name != path[-1]:
                found.setdefault(label_key(path[-1]), []).append(name)
        return found


def with_paths(task: Task, layout: Layout) -> Task:
    """A hierarchy also gets the paths of the data's labels that it does not know, whose parents it may still find."""
    return replace(task, paths=layout.get("label_paths", {}) | task.paths) if isinstance(task, Hierarchy) else task
