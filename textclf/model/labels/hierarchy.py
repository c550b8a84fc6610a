"""Labels in levels. A parent's probability is the sum of its children's, and the answer is a path."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from textclf.data.arguments import Label, Labels
from textclf.data.label_matrix import LabelMatrix
from textclf.errors import InputError
from textclf.model.abstention import PrecisionCurve
from textclf.model.labels.decision import Answers
from textclf.model.labels.single import Argmax, SingleLabel
from textclf.model.labels.space import AnswerCounts, LabelSpace
from textclf.model.records import LevelScores, Prediction, RankedLabel
from textclf.readers import Layout, label_key
from textclf.readers.corpus import column_name
from textclf.readers.labels.hierarchy import LEVEL_SEPARATOR
from textclf.readers.table import listed


@dataclass(frozen=True)
class Hierarchy(SingleLabel):
    """The classes are the finest labels. An answer's parents are those of its label, so levels cannot disagree."""

    # From the coarsest level down. The last is that of the classes.
    level_names: list[str] = field(default_factory=list)
    # Each label's names at those levels, by the label as a string.
    paths: dict[str, list[str]] = field(default_factory=dict)

    kind = "hierarchy"

    @classmethod
    def of(cls, space: LabelSpace, layout: Layout) -> Self:
        """`space` is plain, or else the hierarchy of a model which the run goes on from, with any new labels."""
        if isinstance(space, Hierarchy):
            names, paths = space.level_names, space.paths | layout.get("label_paths", {})
        else:
            names = list(map(column_name, [*layout["parent_columns"], *(layout.get("label_columns") or ["label"])]))
            paths = layout["label_paths"]
        if orphans := [label for label in space.classes if str(label) not in paths]:
            raise InputError(
                f"The parents of {listed(orphans)} are unknown. Add a row with its parents for each of them."
            )
        if any(len(path) != len(names) for path in paths.values()):
            raise InputError(f"The earlier model has {len(names)} levels. Give as many here, or train afresh.")
        return cls(
            space.classes,
            space.dtype,
            listed=space.listed,
            released_arrays=space.released_arrays,
            level_names=names,
            paths=paths,
        )

    @property
    def level_count(self) -> int:
        return len(self.level_names)

    def path(self, label: Label) -> list[str]:
        """A label without parents, such as a fallback, stands for itself at every level."""
        return self.paths.get(str(label)) or [str(label)] * len(self.level_names)

    def ancestors(self, labels: Sequence[Label]) -> np.ndarray:
        """For each level above the finest and each label, a number that labels share if they have that parent."""
        numbers, levels = dict[tuple[str, ...], int](), range(1, len(self.level_names))
        paths = [tuple(self.path(label)) for label in labels]
        return np.array([[numbers.setdefault(path[:depth], len(numbers)) for path in paths] for depth in levels])

    @cached_property
    def class_ancestors(self) -> np.ndarray:
        return self.ancestors(self.classes)

    @cached_property
    def _children(self) -> list[np.ndarray]:
        """For each level above the finest, a 0/1 matrix with a row for each class and a column for each parent."""
        return [(level[:, None] == np.unique(level)).astype(float) for level in self.class_ancestors]

    def parent_sums(self, scores: np.ndarray) -> list[np.ndarray]:
        """For each level above the finest: in place of each score, the sum over the classes with the same parent."""
        return [(scores @ children)[:, children.argmax(axis=1)] for children in self._children]

    def encode(self, labels: Labels) -> LabelMatrix:
        truth = super().encode(labels)
        for unknown in truth.names[len(self.classes) :]:
            if str(unknown) not in self.paths and (names := self._split_labels.get(label_key(unknown))):
                raise InputError(
                    f"The label {unknown!r} occurs under several parents, and these rows do not say which. "
                    f"Add the parent columns, or write it as one of {listed(names)}."
                )
        return truth

    def with_layout(self, layout: Layout) -> Self:
        return replace(self, paths=layout.get("label_paths", {}) | self.paths)

    def own_metrics(self, counts: AnswerCounts) -> dict[str, Any]:
        return super().own_metrics(counts) | {
            "levels": [self._level_scores(counts, depth) for depth in range(1, self.level_count + 1)],
            "parents": {str(name): self.path(name)[:-1] for name in counts.names},
        }

    def _level_scores(self, counts: AnswerCounts, depth: int) -> LevelScores:
        """True rows that are not answered at this level count as wrong."""
        own = [LEVEL_SEPARATOR.join(self.path(name)[:depth]) for name in counts.names]
        cells, sizes, total = Counter[tuple[str, str]](), Counter[str](), int(counts.support.sum())
        for label, rows in enumerate(counts.support.tolist()):
            sizes[own[label]] += rows
        for (true, given, answered_depth), rows in counts.cells.items():
            if answered_depth >= depth:
                cells[own[true], own[given]] += rows
                sizes[own[given]] += rows
        right = sum(cells[name, name] for name in sizes)
        level = LevelScores(
            name=self.level_names[depth - 1],
            labels=len(set(own[: len(self.classes)])),
            accuracy=right / total,
            macro_f1=float(np.mean([2 * cells[name, name] / size for name, size in sizes.items() if size])),
        )
        if depth < self.level_count:
            level["confusion"] = [
                {"true": true, "predicted": given, "count": rows} for (true, given), rows in sorted(cells.items())
            ]
        if counts.abstains:
            level["coverage"], level["precision"] = cells.total() / total, right / cells.total() if cells else None
        return level

    @cached_property
    def _split_labels(self) -> dict[str, list[str]]:
        """The labels that are named by their paths, by their last parts."""
        found: dict[str, list[str]] = {}
        for name, path in self.paths.items():
            if name != path[-1]:
                found.setdefault(label_key(path[-1]), []).append(name)
        return found


class BestPath(Argmax):
    """Gives the label whose path is expected to be right at the most levels, down to the deepest level that is sure."""

    space: Hierarchy
    pick = "path"

    def records(self, answers: Answers) -> list[Prediction]:
        records, classes = super().records(answers), self.space.classes
        parent_scores = self._parent_scores(answers.probabilities, answers.first)
        rows = answers.first.tolist(), parent_scores.tolist(), self._depths(answers).tolist()
        for record, label, scores, depth in zip(records, *rows, strict=True):
            *names, finest = self.space.path(classes[label])
            path = [RankedLabel(label=name, score=score) for name, score in zip(names, scores, strict=True)]
            path.append(
                {"label": finest if isinstance(classes[label], str) else classes[label], "score": record["score"]}
            )
            record["path"] = path[:depth]
        return records

    def precision_curve(self, answers: Answers, truth: LabelMatrix) -> PrecisionCurve:
        ancestors, rows = self.space.ancestors(truth.names).T, answers.ranking
        return replace(
            super().precision_curve(answers, truth),
            parent_scores=self._parent_scores(answers.probabilities, answers.first)[rows],
            parent_right=np.ascontiguousarray(ancestors[truth.labels[rows]] == ancestors[answers.first[rows]]),
        )

    def _parent_scores(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """For each row, the probability of its label's parent at each level above the finest."""
        sums = [(level * self._one_hot(labels)).sum(axis=1) for level in self.space.parent_sums(probabilities)]
        return np.minimum(np.stack(sums, axis=1), 1)

    def _depths(self, answers: Answers) -> np.ndarray:
        return self._sure_levels(answers.probabilities, answers.first, answers.in_scope)

    def _sure_levels(self, probabilities: np.ndarray, labels: np.ndarray, in_scope: np.ndarray) -> np.ndarray:
        if self.abstention is None:
            return np.full_like(labels, self.space.level_count)
        own = (probabilities * self._one_hot(labels)).sum(axis=1, keepdims=True)
        scores = np.concatenate([self._parent_scores(probabilities, labels), own], axis=1)
        is_sure = scores >= [level.threshold for level in (*self.abstention.parents, self.abstention)]
        return (is_sure * np.arange(1, self.space.level_count + 1)).max(axis=1) * in_scope

    def _usual_labels(self, probabilities: np.ndarray) -> np.ndarray:
        # Doubt adds as much to every label, which must not favour the parent with the most children.
        probabilities = probabilities - probabilities.min(axis=1, keepdims=True)
        return sum(self.space.parent_sums(probabilities), probabilities).argmax(axis=1)

    def _graph_outputs(self, probabilities: np.ndarray, in_scope: np.ndarray) -> dict[str, np.ndarray]:
        outputs = super()._graph_outputs(probabilities, in_scope)
        return outputs | {"levels": self._sure_levels(probabilities, outputs["choice"], in_scope)}
