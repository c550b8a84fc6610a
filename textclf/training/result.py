"""Turns what a trainer gives into a calibrated model with its validation report."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from textclf.evaluation.assessment import baseline_findings
from textclf.evaluation.calibration import Blend, fit_blend, with_thresholds
from textclf.evaluation.metrics import Evaluation, score
from textclf.findings import Finding, reported
from textclf.runtime.abstention import Claims
from textclf.runtime.predictor import Engine, Predictor
from textclf.runtime.stored_model import Member, StoredModel
from textclf.runtime.tasks import Task
from textclf.stop import Stop
from textclf.text.familiarity import Familiarity
from textclf.training.extras import Extras
from textclf.training.plan import Plan
from textclf.version import library_versions

OVERFLOW = Stop("non_finite", "The weights overflowed in the last step. Lower learning_rate.", failed=True)

_ROWS_TO_CHECK_LEARNING = 2000
# BERT-base would take minutes over that many on a CPU.
_ENCODER_ROWS_TO_CHECK_LEARNING = 300
_DETAILS: dict[str, Any] = {
    "epochs_run": None,
    "best_epoch": None,
    "refitted": False,
    "device": "CPU",
    "fallbacks": [],
    "history": {},
}


@dataclass(frozen=True)
class Trained:
    """There are no members if the run failed before it had learned anything worth keeping."""

    stop: Stop
    members: list[Member] = field(default_factory=list)
    # The members' engines, if they are still at hand.
    engines: list[Engine] | None = None
    # Each member's logits for the plan's validation rows, from a model that had not seen them.
    logits: list[np.ndarray] = field(default_factory=list)
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    seconds: float = 0.0
    findings: list[Finding] = field(default_factory=list)
    # What else is stored about the run.
    details: dict[str, Any] = field(default_factory=dict)
    # What the trainer chose by the validation rows, in words.
    chose: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    stop: Stop
    model: StoredModel | None = None
    engines: list[Engine] | None = None


def finish(plan: Plan, trained: Trained, extras: Extras) -> Outcome:
    if not trained.members:
        return Outcome(trained.stop)
    settings, texts = plan.settings, [plan.texts[row] for row in trained.rows]
    refitted = trained.details.get("refitted", False)
    row_count = len(plan.stream.rows(refitted) if plan.stream else texts)
    model = StoredModel(
        settings,
        plan.task,
        [replace(member, share=1 / len(trained.members)) for member in trained.members],
        plan.stream.training_keys(refitted) if plan.stream else np.unique(plan.keys[trained.rows]),
        np.unique(plan.keys[plan.validation_rows]),
        trained.members[0].tokenizer.probe_texts(),
        library_versions(),
        familiarity=Familiarity.fit(texts) if settings.doubt_new_words else None,
    )
    result = None
    if trained.logits:
        model, result = _validated(plan, trained, model)
    predictor = Predictor._from_stored(model, settings, extras.builder, trained.engines, in_keras=True)
    probes = predictor._blend(model.probe_texts)[0]
    if not np.isfinite(probes).all():
        return Outcome(trained.stop if trained.stop.failed else OVERFLOW)
    findings = list(trained.findings)
    if trained.stop.ended_well:
        if result is None:
            # With nothing held out, a model that cannot even fit its own rows can still be caught.
            slow = any(member.settings.takes_encoder for member in trained.members)
            stride = -(-len(texts) // (_ENCODER_ROWS_TO_CHECK_LEARNING if slow else _ROWS_TO_CHECK_LEARNING))
            result = score(model.task, plan.truth.subset(trained.rows[::stride]), predictor._blend(texts[::stride])[0])
        findings += [reported(item.code, item.message) for item in baseline_findings(result)]
    training = {**trained.stop.record(trained.seconds, findings), **_DETAILS, "rows": row_count, **trained.details}
    return Outcome(trained.stop, replace(model, training=training, probes=probes.tolist()), predictor._engines)


def calibrated(plan: Plan, logits: list[np.ndarray]) -> tuple[Blend, Task]:
    """How the members with these validation logits are blended and decide: as fitted, or else evenly."""
    truth = plan.truth.subset(plan.validation_rows)
    if not (plan.settings.calibrate and plan.can_judge):
        return Blend([1 / len(logits)] * len(logits), np.zeros(len(plan.task.classes))), plan.task
    blend = fit_blend(plan.task, truth, logits)
    return blend, with_thresholds(plan.task, truth, plan.task.probabilities(blend.logits(logits)))


def _validated(plan: Plan, trained: Trained, model: StoredModel) -> tuple[StoredModel, Evaluation]:
    rows, chose = plan.validation_rows, list(trained.chose)
    truth, texts = plan.truth.subset(rows), [plan.texts[row] for row in rows]
    blend, task = calibrated(plan, trained.logits)
    members = [replace(member, share=share) for member, share in zip(model.members, blend.shares, strict=True)]
    model = replace(model, members=members, bias=blend.bias.tolist(), task=task)
    if plan.settings.calibrate and plan.can_judge:
        chose += ["the calibration", "the thresholds"] if task.thresholds else ["the calibration"]
    probabilities = model.probabilities(trained.logits, texts)
    result = replace(score(model.task, truth, probabilities), used_for=chose)
    claims = Claims.of(model.task, truth, probabilities, model.answerable(texts))
    return replace(model, validation=result.to_dict(), claims=claims), result
