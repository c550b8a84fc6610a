"""Runs two models on the same rows, and says whether the new one is better."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

import numpy as np
from scipy import stats

from textclf.datasets.protocol import Dataset
from textclf.evaluation.assessment import assess
from textclf.evaluation.metrics import Evaluation
from textclf.findings import Finding
from textclf.readers import Layout, label_key
from textclf.runtime.arguments import Label
from textclf.runtime.model_folder import to_files
from textclf.runtime.records import given_labels
from textclf.runtime.scorer import Scorer, Scores

SIGNIFICANCE = 0.05
_TIMED_TEXTS = 500

# A row's labels. None is an answer that the model's stored rule withholds.
Answer = tuple[Label, ...] | None


class LabelChange(TypedDict, total=False):
    """`old_answers` and `new_answers` count the rows that get the label. The rest needs true labels."""

    old_answers: int
    new_answers: int
    support: int
    old_f1: float | None
    new_f1: float | None
    # The rows in which only the new model, or only the old one, is right about this label.
    fixed: int
    broken: int
    p_value: float


class Cost(TypedDict):
    megabytes: float
    texts_per_second: float


@dataclass(frozen=True)
class ChangedRow:
    row: int
    old: Answer
    new: Answer
    truth: Answer
    change: Literal["fixed", "broken", "changed"]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """How a new model's answers differ from an old one's. Without true labels, all that needs them is None."""

    verdict: str
    rows: int
    changed: int
    old: Evaluation | None = field(default=None, repr=False)
    new: Evaluation | None = field(default=None, repr=False)
    # The share of the rows that the new model gets right, less the old one's, with its 95% interval.
    difference: float | None = None
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    fixed: int | None = None
    broken: int | None = None
    per_label: dict[Label, LabelChange] = field(repr=False)
    old_cost: Cost
    new_cost: Cost
    warnings: list[Finding]
    changed_rows: list[ChangedRow] = field(repr=False)

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    @property
    def is_worse(self) -> bool:
        """Whether the new model is significantly worse."""
        return self.p_value is not None and self.p_value < SIGNIFICANCE and (self.difference or 0) < 0

    def worse_labels(self) -> list[Label]:
        """Those whose F1 fell, the largest fall first."""
        falls = {label: (row.get("old_f1") or 0) - (row.get("new_f1") or 0) for label, row in self.per_label.items()}
        return sorted((label for label in falls if falls[label] > 0), key=lambda label: -falls[label])

    def transitions(self) -> list[tuple[tuple[Answer, Answer], int]]:
        """Each change from one answer to another with its number of rows, the commonest first."""
        return Counter((row.old, row.new) for row in self.changed_rows).most_common()

    def to_dict(self) -> dict[str, object]:
        """The form that JSON can hold, without the single rows."""
        plain = {name: value for name, value in vars(self).items() if name != "changed_rows"}
        return plain | {
            "old": self.old and self.old.to_dict(),
            "new": self.new and self.new.to_dict(),
            "per_label": {str(label): row for label, row in self.per_label.items()},
            "transitions": [{"old": old, "new": new, "rows": rows} for (old, new), rows in self.transitions()],
            "warnings": [item.to_dict() for item in self.warnings],
        }


def joint_layout(old: Scorer, new: Scorer) -> Layout:
    """How to read rows for both: as for the new model, with the feature columns of either."""
    layouts = old.model.layout, new.model.layout
    features = {item["column"]: item for layout in layouts for item in layout.get("feature_columns", ())}
    if not features:
        return new.model.layout
    return {**old.model.layout, **new.model.layout, "feature_columns": list(features.values())}


def compare(old: Scorer, new: Scorer, data: Dataset, *, labelled: bool) -> Comparison:
    names = _Names(new, old)
    (old_result, before), (new_result, after) = (_answers(scorer, data, names, labelled) for scorer in (old, new))
    truth: list[Answer] = [None] * len(data)
    if labelled:
        matrix = data.encode_labels(new.model.task).subset(np.arange(len(data)))
        truth = [names.answer([matrix.names[label] for label in row]) for row in matrix.by_row()]
    changed = [
        ChangedRow(row, was, now, true, _change(was, now, true))
        for row, (was, now, true) in enumerate(zip(before, after, truth, strict=True))
        if was != now
    ]
    costs = [_cost(scorer, data) for scorer in (old, new)]
    common: dict[str, Any] = {
        **{"rows": len(data), "changed": len(changed), "changed_rows": changed},
        **{
            "per_label": _per_label(before, after, truth, changed, labelled),
            "old_cost": costs[0],
            "new_cost": costs[1],
        },
        "warnings": [*_label_findings(old, new), *_merged(old_result, new_result)],
    }
    if not labelled:
        verdict = (
            f"The new model answers {len(changed):,} of the {len(data):,} texts differently "
            f"({len(changed) / len(data):.1%}), and without labels there is no telling which model is right."
        )
        return Comparison(verdict=verdict, **common)
    fixed, broken = (sum(row.change == kind for row in changed) for kind in ("fixed", "broken"))
    p_value, interval = mcnemar(fixed, broken), paired_interval(fixed, broken, len(data))
    return Comparison(
        verdict=_verdict(fixed, broken, len(data), p_value, interval),
        old=old_result,
        new=new_result,
        difference=(fixed - broken) / len(data),
        interval=interval,
        p_value=p_value,
        fixed=fixed,
        broken=broken,
        **common,
    )


def mcnemar(fixed: int, broken: int) -> float:
    """The p-value of McNemar's exact test."""
    return float(stats.binomtest(fixed, fixed + broken).pvalue) if fixed + broken else 1.0


def paired_interval(fixed: int, broken: int, rows: int) -> tuple[float, float]:
    """The paired t interval, or a wider one where that would claim a difference and the exact test does not."""
    if not fixed + broken or rows < 2:
        # As many rows as this could differ, and none be among these.
        return -(reach := 1 - (SIGNIFICANCE / 2) ** (1 / rows) if rows > 1 else 1.0), reach
    mean, share = (fixed - broken) / rows, (fixed + broken) / rows
    margin = stats.t.ppf(1 - SIGNIFICANCE / 2, rows - 1) * np.sqrt((share - mean**2) / (rows - 1))
    if abs(mean) <= margin or mcnemar(fixed, broken) < SIGNIFICANCE:
        return float(max(-1, mean - margin)), float(min(1, mean + margin))
    low, high = ((2 * end - 1) * share for end in stats.binomtest(fixed, fixed + broken).proportion_ci())
    return float(max(-1, min(mean - margin, low))), float(min(1, max(mean + margin, high)))


def shown(answer: Answer) -> str:
    return "(not sure)" if answer is None else ", ".join(map(str, answer)) or "(none)"


class _Names:
    """Spells a label as the first of the models that knows it does, so that 1 and "1" are one answer."""

    def __init__(self, *scorers: Scorer) -> None:
        self._by_key = {label_key(name): name for scorer in scorers[::-1] for name in scorer.model.task.classes}
        self._answers: dict[tuple[Label, ...], tuple[Label, ...]] = {}

    def answer(self, labels: list[Label]) -> tuple[Label, ...]:
        if (given := tuple(labels)) not in self._answers:
            ordered = sorted(given, key=label_key)
            self._answers[given] = tuple(self._by_key.setdefault(label_key(name), name) for name in ordered)
        return self._answers[given]


def _answers(scorer: Scorer, data: Dataset, names: _Names, labelled: bool) -> tuple[Evaluation | None, list[Answer]]:
    answers, abstention = list[Answer](), scorer.abstention_for(None)

    def observe(scores: Scores) -> None:
        for labels in map(given_labels, scorer.predictions(scores, None, abstention, explain=False)):
            answers.append(None if labels is None else names.answer(labels))

    if labelled:
        return assess(scorer, data, observe=observe)[0], answers
    for _, texts in data.parts():
        for scores in scorer.score_in_parts(texts):
            observe(scores)
    return None, answers


def _change(old: Answer, new: Answer, truth: Answer) -> Literal["fixed", "broken", "changed"]:
    return "changed" if truth is None or truth not in (old, new) else "fixed" if new == truth else "broken"


def _per_label(
    before: list[Answer], after: list[Answer], truth: list[Answer], changed: list[ChangedRow], labelled: bool
) -> dict[Label, LabelChange]:
    old, new, support = (Counter(label for row in rows for label in row or ()) for rows in (before, after, truth))
    table = {
        label: LabelChange(old_answers=old[label], new_answers=new[label])
        for label in sorted({*old, *new, *support}, key=str)
    }
    if not labelled:
        return table
    old_hits, new_hits = (
        Counter(label for row, true in zip(rows, truth, strict=True) for label in row or () if label in (true or ()))
        for rows in (before, after)
    )
    is_fixed = Counter(
        (label, (label in (row.new or ())) == (label in (row.truth or ())))
        for row in changed
        for label in set(row.old or ()) ^ set(row.new or ())
    )
    for label, entry in table.items():
        fixed, broken, rows = is_fixed[label, True], is_fixed[label, False], support[label]
        old_f1, new_f1 = (
            2 * hits[label] / (given[label] + rows) if given[label] + rows else None
            for hits, given in ((old_hits, old), (new_hits, new))
        )
        entry.update(LabelChange(support=rows, old_f1=old_f1, new_f1=new_f1, fixed=fixed, broken=broken))
        entry["p_value"] = mcnemar(fixed, broken)
    return table


def _cost(scorer: Scorer, data: Dataset) -> Cost:
    texts = data.sample(1, _TIMED_TEXTS)[1].texts
    texts = texts[:: max(1, len(texts) // _TIMED_TEXTS)][:_TIMED_TEXTS]
    started = time.perf_counter()
    scorer.predict_proba(texts)
    speed = len(texts) / (time.perf_counter() - started)
    return Cost(megabytes=sum(map(len, to_files(scorer.model).values())) / 1e6, texts_per_second=speed)


def _label_findings(old: Scorer, new: Scorer) -> list[Finding]:
    findings, models = [], {"old": old.model, "new": new.model}
    for (name, model), other in zip(models.items(), (new, old), strict=True):
        known = set(map(label_key, other.model.task.classes))
        if own := [label for label in model.task.classes if label_key(label) not in known]:
            listed = ", ".join(f"{label!r:.60}" for label in own[:10]) + f" and {len(own) - 10:,} more" * (
                len(own) > 10
            )
            findings.append(Finding("different_labels", f"Only the {name} model knows {listed}."))
        if model.abstention_for(None):
            message = f"The {name} model withholds unsure answers. They count as wrong in the difference and the test."
            findings.append(Finding("withheld_answers", message))
    return findings


def _merged(old: Evaluation | None, new: Evaluation | None) -> list[Finding]:
    """The warnings of both evaluations. One that is not about both says which model it is about."""
    if old is None or new is None:
        return []
    findings = [item for item in old.warnings if item in new.warnings]
    for name, result in (("Old", old), ("New", new)):
        own = [item for item in result.warnings if item not in findings]
        if result.used_for:
            own.append(Finding("rows_reused", f"These rows chose {', '.join(result.used_for)}, which flatters it."))
        findings += [Finding(item.code, f"{name} model: {item.message}") for item in own]
    return findings


def _verdict(fixed: int, broken: int, rows: int, p_value: float, interval: tuple[float, float]) -> str:
    counts = f"it fixes {fixed:,} and breaks {broken:,} of the {rows:,} rows"
    if p_value < SIGNIFICANCE:
        side = "better" if fixed > broken else "worse"
        return f"The new model is {side}, by {100 * abs(fixed - broken) / rows:.1f} points: {counts}."
    low, high = (100 * abs(end) for end in interval)
    return (
        f"There is no clear difference: {counts}, so the new model may be {low:.1f} points worse or {high:.1f} better."
    )
