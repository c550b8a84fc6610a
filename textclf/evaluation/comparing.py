"""Runs two models on the same rows, and says whether the new one is better."""

import time
from collections import Counter
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy import stats

from textclf.data.arguments import Label
from textclf.data.dataset import Dataset
from textclf.data.row_facts import RowFacts
from textclf.data.rows import Rows
from textclf.errors import InputError, option
from textclf.evaluation.assessment import measure, require_known_labels
from textclf.evaluation.by_target import for_each_target
from textclf.evaluation.comparison import SIGNIFICANCE, Answer, ChangedRow, Comparison, Cost, LabelChange
from textclf.evaluation.metrics import Evaluation
from textclf.evaluation.seen_rows import rows_to_judge, seen_by
from textclf.findings import Finding
from textclf.model.labels.decision import Answers
from textclf.model.labels.ordered import Ordered
from textclf.model.labels.space import AnswerCounts, LabelSpace
from textclf.model.scorer import Scorer
from textclf.model.storage.folder import to_files
from textclf.readers import Layout, label_key
from textclf.readers.table import listed

_TIMED_TEXTS = 500


def joint_layout(old: Scorer, new: Scorer) -> Layout:
    """How to read rows for both: as for the new model, with the feature columns of either."""
    if set(old.model.target_names) != set(new.model.target_names):
        before, after = (listed(own.model.target_names) or "one target" for own in (old, new))
        raise InputError(f"The old model has {before}, and the new one {after}. Name one with {option('target')}.")
    layouts = old.model.layout, new.model.layout
    features = {item["column"]: item for layout in layouts for item in layout.get("feature_columns", ())}
    if not features:
        return new.model.layout_with_labels
    shared = Layout(feature_columns=list(features.values()))
    layout = old.model.layout | new.model.layout_with_labels | shared
    if "targets" in layout:
        layout["targets"] = {name: own | shared for name, own in layout["targets"].items()}
    return layout


def with_only(scorer: Scorer, target: str | None) -> Scorer:
    """A model with one target stays as it is, whatever it calls its column."""
    return scorer.with_model(scorer.model.for_target(target)) if target and scorer.model.target_names else scorer


def compare_targets(
    old: Scorer, new: Scorer, data: Dataset, *, labelled: bool
) -> dict[str | None, tuple[Comparison, Dataset]]:
    """For each target, the comparison and the rows that it is on."""

    def compared(after: Scorer, rows: Dataset) -> tuple[Comparison, Dataset]:
        return compare(with_only(old, after.model.head.target), after, rows, labelled=labelled), rows

    return for_each_target(new, data, compared)


def compare(old: Scorer, new: Scorer, data: Dataset, *, labelled: bool) -> Comparison:
    return _judge(old, new, data) if labelled else _count_changes(old, new, data)


def _count_changes(old: Scorer, new: Scorer, data: Dataset) -> Comparison:
    names = _Names(new, old)
    before, after = (
        [answer for _, rows in data.parts() for part in scorer.parts(rows) for answer in names.answers(part.answers)]
        for scorer in (old, new)
    )
    changed = [
        ChangedRow(row, was, now, None, "changed")
        for row, (was, now) in enumerate(zip(before, after, strict=True))
        if was != now
    ]
    verdict = (
        f"The new model answers {len(changed):,} of the {len(data):,} texts differently "
        f"({len(changed) / len(data):.1%}), and without labels there is no telling which model is right."
    )
    return Comparison(
        verdict=verdict,
        rows=len(data),
        changed=len(changed),
        changed_rows=changed,
        per_label=_answer_counts(before, after, []),
        old_cost=_cost(old, data),
        new_cost=_cost(new, data),
        warnings=_label_findings(old, new),
    )


def _judge(old: Scorer, new: Scorer, data: Dataset) -> Comparison:
    names, facts, spaces = _Names(new, old), data.facts(), [old.model.head.space, new.model.head.space]
    _require_shared_labels(*spaces)
    require_known_labels(data, facts, spaces)
    is_seen = seen_by([old.model, new.model], facts)
    (old_result, before), (new_result, after) = (_scored(scorer, data, facts, is_seen, names) for scorer in (old, new))
    if scale := next((space for space in spaces[::-1] if isinstance(space, Ordered)), None):
        old_result, new_result = _with_error(old_result, scale), _with_error(new_result, scale)

    rows = np.flatnonzero(rows_to_judge(is_seen))
    matrix = data.encode_labels(new.model.head.space).subset(rows)
    truth: list[Answer] = [names.answer([matrix.names[label] for label in row]) for row in matrix.by_row()]
    changed = [
        ChangedRow(row, was, now, true, _change(was, now, true))
        for row, was, now, true in zip(rows.tolist(), before, after, truth, strict=True)
        if was != now
    ]
    fixed, broken = (sum(row.change == kind for row in changed) for kind in ("fixed", "broken"))
    p_value, interval = mcnemar(fixed, broken), paired_interval(fixed, broken, len(rows))
    verdict = _verdict(fixed, broken, len(rows), p_value, interval)
    if is_seen.all():
        verdict += " No row is new to both models, so this may not hold for new texts."
    findings = [*_seen_findings(old, new, facts, is_seen), *_label_findings(old, new)]
    return Comparison(
        verdict=verdict,
        rows=len(rows),
        changed=len(changed),
        changed_rows=changed,
        old=old_result,
        new=new_result,
        difference=(fixed - broken) / len(rows),
        interval=interval,
        p_value=p_value,
        fixed=fixed,
        broken=broken,
        per_label=_per_label(before, after, truth, changed, old_result.multi_label or new_result.multi_label),
        old_cost=_cost(old, data),
        new_cost=_cost(new, data),
        warnings=[*findings, *_merged(old_result, new_result)],
        seen_rows=int(is_seen.sum()),
        rows_left_out=len(data) - len(rows),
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


class _Names:
    """Spells a label as the first of the models that knows it does, so that 1 and "1" are one answer."""

    def __init__(self, *scorers: Scorer) -> None:
        self._by_key = {label_key(name): name for scorer in scorers[::-1] for name in scorer.model.head.space.classes}
        self._answers: dict[tuple[Label, ...], tuple[Label, ...]] = {}

    def answer(self, labels: list[Label]) -> tuple[Label, ...]:
        if (given := tuple(labels)) not in self._answers:
            ordered = sorted(given, key=label_key)
            self._answers[given] = tuple(self._by_key.setdefault(label_key(name), name) for name in ordered)
        return self._answers[given]

    def answers(self, answers: Answers) -> list[Answer]:
        return [None if labels is None else self.answer(labels) for labels in answers.label_lists()]


def _require_shared_labels(old: LabelSpace, new: LabelSpace) -> None:
    if set(map(label_key, old.classes)).isdisjoint(map(label_key, new.classes)):
        raise InputError(
            f"The models have no label in common: the old one has {listed(old.classes, 5)}, and the new one "
            f"{listed(new.classes, 5)}. Evaluate each on rows with its own labels, or compare them on unlabelled texts."
        )


def _scored(
    scorer: Scorer, data: Dataset, facts: RowFacts, is_seen: np.ndarray, names: _Names
) -> tuple[Evaluation, list[Answer]]:
    """The model's scores and answers on the rows that are to be judged."""
    found, is_judged = list[Answer](), rows_to_judge(is_seen)

    def keep(numbers: np.ndarray, _: Rows, answers: Answers) -> None:
        found.extend(names.answers(answers.take(np.flatnonzero(is_judged[numbers]))))

    result = measure(scorer, data, facts, is_seen, scorer.model.head.decision.abstention, keep)
    return replace(result.unseen or result, warnings=result.warnings), found


def _with_error(result: Evaluation, scale: Ordered) -> Evaluation:
    """The scores with those of ordered labels, which a plain model has too if all its answers are on the scale."""
    steps, cells = {label_key(label): step for step, label in enumerate(scale.classes)}, Counter[tuple[int, int, int]]()
    for cell in result.confusion:
        true, given = steps.get(label_key(cell["true"])), steps.get(label_key(cell["predicted"]))
        if given is None:
            return result
        if true is not None:
            cells[true, given, 1] += cell["count"]
    scores = scale.own_metrics(AnswerCounts(scale.classes, np.zeros(len(steps), int), cells, abstains=False))
    error, kappa = scores.get("mean_absolute_error"), scores.get("quadratic_weighted_kappa")
    return replace(result, mean_absolute_error=error, quadratic_weighted_kappa=kappa)


def _change(old: Answer, new: Answer, truth: Answer) -> Literal["fixed", "broken", "changed"]:
    was_right, is_right = (truth == (answer or ()) for answer in (old, new))
    return "changed" if was_right == is_right else "fixed" if is_right else "broken"


def _answer_counts(before: list[Answer], after: list[Answer], true_labels: list[Label]) -> dict[Label, LabelChange]:
    old, new = (Counter(label for row in rows for label in row or ()) for rows in (before, after))
    labels = sorted({*old, *new, *true_labels}, key=str)
    return {label: LabelChange(old_answers=old[label], new_answers=new[label]) for label in labels}


def _per_label(
    before: list[Answer], after: list[Answer], truth: list[Answer], changed: list[ChangedRow], multi_label: bool
) -> dict[Label, LabelChange]:
    support = Counter(label for row in truth for label in row or ())
    table = _answer_counts(before, after, list(support))
    old_hits, new_hits = (
        Counter(label for row, true in zip(rows, truth, strict=True) for label in row or () if label in (true or ()))
        for rows in (before, after)
    )
    changes = Counter((label, row.change) for row in changed for label in row.counts_for(multi_label))
    for label, entry in table.items():
        fixed, broken, rows = changes[label, "fixed"], changes[label, "broken"], support[label]
        old_f1, new_f1 = (
            2 * hits[label] / (given + rows) if given + rows else None
            for hits, given in ((old_hits, entry["old_answers"]), (new_hits, entry["new_answers"]))
        )
        entry.update(LabelChange(support=rows, old_f1=old_f1, new_f1=new_f1, fixed=fixed, broken=broken))
        entry["p_value"] = mcnemar(fixed, broken)
    return table


def _cost(scorer: Scorer, data: Dataset) -> Cost:
    rows = data.sample(1, _TIMED_TEXTS)[1].rows
    rows = rows.take(np.arange(len(rows))[:: max(1, len(rows) // _TIMED_TEXTS)][:_TIMED_TEXTS])
    started = time.perf_counter()
    scorer.predict_proba(rows)
    speed = len(rows) / (time.perf_counter() - started)
    # One of several targets costs all of the members that they share.
    files = to_files(replace(scorer.model, logit_columns=None))
    return Cost(megabytes=sum(map(len, files.values())) / 1e6, texts_per_second=speed)


def _seen_findings(old: Scorer, new: Scorer, facts: RowFacts, is_seen: np.ndarray) -> list[Finding]:
    if not is_seen.any():
        return []
    by_old, by_new = (seen_by([scorer.model], facts).sum() for scorer in (old, new))
    counts = f"the old model has seen {by_old:,}, and the new one {by_new:,}"
    if is_seen.all():
        message = (
            f"Every one of the {len(is_seen):,} rows has been seen: {counts}. A model scores too high on rows that it "
            "has seen, so compare them on other rows."
        )
    else:
        message = f"{is_seen.sum():,} of the {len(is_seen):,} rows are left out: {counts}."
    return [Finding("overlap", message)]


def _label_findings(old: Scorer, new: Scorer) -> list[Finding]:
    findings = []
    for name, scorer, other in (("old", old, new), ("new", new, old)):
        known = set(map(label_key, other.model.head.space.classes))
        if own := [label for label in scorer.model.head.space.classes if label_key(label) not in known]:
            findings.append(Finding("different_labels", f"Only the {name} model knows {listed(own, 10)}."))
    return findings


def _merged(old: Evaluation, new: Evaluation) -> list[Finding]:
    """The warnings of both evaluations. One that is not about both says which model it is about."""
    findings = [item for item in old.warnings if item in new.warnings]
    for name, result in (("Old", old), ("New", new)):
        own = [item for item in result.warnings if item not in findings]
        if result.abstention:
            own.append(Finding("withheld_answers", "It withholds unsure answers, which count as wrong."))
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
