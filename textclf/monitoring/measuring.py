"""Runs a model over a stream of texts, and measures each period."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from textclf.data.arguments import Label
from textclf.data.examples import Examples
from textclf.errors import InputError
from textclf.evaluation.by_target import for_each_target, scorers_by_name
from textclf.findings import Finding, about_target, warn, warn_all
from textclf.fitting.finished_model import new_rows
from textclf.fitting.held_out import HeldOut
from textclf.model.baseline import Baseline
from textclf.model.model import Model
from textclf.model.records import Estimate
from textclf.model.scorer import Scorer
from textclf.monitoring.accuracy import estimated_accuracy, micro_f1, rows_to_be_sure
from textclf.monitoring.changes import find_changes
from textclf.monitoring.drift import Drift, DriftTest
from textclf.monitoring.periods import KeyedRows
from textclf.monitoring.result import Period, Share, Trends
from textclf.monitoring.samples import Key, Tallies, Tally
from textclf.monitoring.shares import Shares, estimate_shares, together, with_sample
from textclf.readers import text_part
from textclf.support.progress import reporting, tracked

# A label cannot be measured with fewer labelled rows than this, or if they leave a margin of more than this.
_FEWEST_ROWS, _WIDEST_MARGIN = 3, 0.25
_FEWEST_LABELLED = 20


def require_baselines(model: Model) -> None:
    for head in model.heads:
        if head.baseline is None:
            with about_target(head.target):
                raise InputError(
                    "This model has no record of its validation rows' scores, which trends compares new texts with. "
                    "It is from an earlier release, or had no such rows. Calibrate it on labelled rows that it has "
                    "not seen, with textclf calibrate."
                )


def measure_trends(
    scorer: Scorer, parts: Iterable[KeyedRows], labelled: Examples | None = None
) -> dict[str | None, Trends]:
    """For each target. `labelled` is a random sample of the same texts."""
    require_baselines(scorer.model)
    samples, findings = for_each_target(scorer, labelled, _scored_sample) if labelled else {}, list[Finding]()
    by_target = zip(scorers_by_name(scorer).items(), _tallied(scorer, parts, findings), strict=True)
    return {name: _trends(own.model, tallied, samples.get(name), findings) for (name, own), tallied in by_target}


def _trends(model: Model, tallied: Tallies, labelled: "_LabelledSample | None", findings: list[Finding]) -> Trends:
    baseline = model.head.baseline
    assert baseline is not None
    classes, compete = model.head.space.classes, model.head.space.labels_compete
    sample, measured, about_sample = labelled or (None, None, [])
    # In the order of the groups, and within each that of time.
    tallies, everything = dict(sorted(tallied.by_key.items())), tallied.overall
    drawn = [tally.sample() for tally in tallies.values()]
    rows = np.array([tally.rows for tally in tallies.values()])

    def shares_by(known: Baseline) -> list[Shares]:
        own = zip((some.probabilities for some in tracked("Estimating", drawn)), rows.tolist(), strict=True)
        scores = known.probabilities
        return [estimate_shares(scores, known.truth, some, compete).of_all(len(some), count) for some, count in own]

    known = baseline.followed_by(sample) if sample else baseline
    shares = shares_by(known)
    test = DriftTest(baseline, model.head.novelty_detector, model.seen.training_keys, len(tallies) + 1)
    drifts = [test.of(some, own, compete) for some, own in zip(drawn, shares, strict=True)]
    # Small periods can each be too small to show what they show together.
    overall_drift = test.of(everything.sample(), together(shares, rows), compete) if len(drifts) > 1 else drifts[0]
    if sample and np.average([bool(drift.signs) for drift in drifts], weights=rows) > 0.5:
        # The model errs otherwise now than on its validation rows.
        shares = shares_by(known := sample)
    shares = with_sample(shares, rows, sample.truth) if sample else shares

    whole = together(shares, rows)
    unmeasured = _unmeasured(classes, known, whole)
    accuracies = [estimated_accuracy(known, some, compete) for some in drawn]

    def period(key: Key, tally: Tally, own: Shares, accuracy: float, drift: Drift) -> Period:
        return Period(
            ", ".join(filter(None, key)) or "all",
            key.time or None,
            key.group or None,
            tally.rows,
            _by_label(classes, own, tally.counted, unmeasured, compete),
            accuracy,
            bool(drift.signs),
            *drift,
            {classes[label]: texts for label, texts in tally.examples.items()},
        )

    periods = list(map(period, tallies, tallies.values(), shares, accuracies, drifts))
    overall = period(Key("", ""), everything, whole, float(np.average(accuracies, weights=rows)), overall_drift)
    measurable = {number: label for number, label in enumerate(classes) if label not in unmeasured}
    return Trends(
        periods=periods,
        overall=overall,
        changes=find_changes(
            dict(zip(tallies, shares, strict=True)), dict(zip(tallies, rows, strict=True)), measurable
        ),
        unmeasured=unmeasured,
        is_ordered=model.head.space.scale is not None,
        measure="accuracy" if compete else "micro-F1",
        validation_accuracy=micro_f1(baseline.chosen, baseline.truth),
        labelled_accuracy=measured,
        rows_to_label=rows_to_be_sure(overall.estimated_accuracy),
        warnings=[*about_sample, *findings],
    )


def _tallied(scorer: Scorer, parts: Iterable[KeyedRows], findings: list[Finding]) -> list[Tallies]:
    """For each target."""
    by_target = [Tallies(len(head.space.classes)) for head in scorer.model.heads]
    truncated = np.zeros(len(scorer.model.members), int)
    count = blank = 0

    def describe() -> str:
        return f"Reading: {count:,} texts are done."

    with reporting(describe):
        for rows, keys in parts:
            filled = [row for row, text in enumerate(rows.texts) if text_part(text).strip()]
            blank += len(rows) - len(filled)
            if len(filled) < len(rows):
                rows, keys = rows.take(np.array(filled, int)), [keys[row] for row in filled]
            for scored in scorer.parts_by_target(rows) if filled else ():
                for tallies, part in zip(by_target, scored, strict=True):
                    tallies.add(part, keys[part.positions])
                count, truncated = count + len(part.rows), truncated + part.truncated_rows
    if not count:
        raise InputError("There are no texts to measure. Check the column of texts.")
    if blank:
        findings.append(
            warn("rows_left_out", f"{blank:,} of the {blank + count:,} rows have no text, and are left out.")
        )
    findings += warn_all(scorer.truncation_findings(truncated, count))
    for tallies in by_target:
        tallies.thin()
    return by_target


class _LabelledSample(NamedTuple):
    scores: Baseline
    accuracy: Estimate
    findings: list[Finding]


def _scored_sample(scorer: Scorer, labelled: Examples) -> _LabelledSample:
    data, findings = new_rows(scorer.model, labelled, "measure", _FEWEST_LABELLED)
    head, sample = scorer.model.head.with_abstention(None), None
    if len(data):
        held_out = HeldOut(data.rows, data.encode_labels(head.member_space), scorer.members_on(data.rows))
        answered = held_out.answered_by(head)
        sample, report = held_out.baseline(head, [answered], keeps_all=True), held_out.report(answered.answers)
    if sample is None or len(sample) < _FEWEST_LABELLED:
        raise InputError(
            f"{data.name} has {len(sample or ()):,} new rows with the model's labels. Label at least "
            f"{_FEWEST_LABELLED} random texts, and check the column of labels."
        )
    return _LabelledSample(
        sample, Estimate(score=report.headline[1], interval=report.interval, rows=report.rows), findings
    )


def _unmeasured(classes: list[Label], known: Baseline, whole: Shares) -> dict[Label, str]:
    margins, reasons = replace(whole, own_variances=0 * whole.own_variances).margins, {}
    for label, support, margin in zip(classes, known.truth.sum(axis=0).tolist(), margins, strict=True):
        if support < _FEWEST_ROWS:
            reasons[label] = f"it is in {support or 'none'} of the {len(known):,} labelled rows"
        elif not margin <= _WIDEST_MARGIN:
            reasons[label] = "the model can hardly tell it from the others"
    return reasons


def _by_label(
    classes: list[Label], shares: Shares, counted: np.ndarray, unmeasured: dict[Label, str], labels_compete: bool
) -> dict[Label, Share]:
    estimates = np.clip(shares.estimates, 0, 1)
    estimates = estimates / (estimates.sum() or 1) if labels_compete else estimates
    # An estimate below 0 must not claim that the share is surely 0.
    lows, highs = (np.clip(np.clip(shares.estimates, 0, 1) + side * shares.margins, 0, 1) for side in (-1, 1))
    figures = zip(
        estimates.tolist(), np.minimum(lows, estimates).tolist(), highs.tolist(), counted.tolist(), strict=True
    )
    return {
        label: Share(None, 0.0, 1.0, own[-1]) if label in unmeasured else Share(*own)
        for label, own in zip(classes, figures, strict=True)
    }
