"""Turns what a trainer gives into a calibrated model with its validation report."""

import math
from dataclasses import KW_ONLY, dataclass, field, replace

import numpy as np

from textclf.datasets.row_facts import chunks
from textclf.evaluation.assessment import baseline_findings
from textclf.evaluation.calibration import Blend, fit_blend
from textclf.evaluation.leaks import LEAKS
from textclf.evaluation.metrics import Evaluation, MetricTotals, score
from textclf.findings import Finding, warn, warn_all
from textclf.runtime.abstention import PrecisionCurve
from textclf.runtime.cascade import Cascade
from textclf.runtime.records import TrainerDetails, TrainingRecord
from textclf.runtime.scorer import Engine, Scorer
from textclf.runtime.stored_model import Member, StoredModel
from textclf.runtime.tasks import Task
from textclf.stop import Stop
from textclf.text.novelty import NoveltyDetector
from textclf.training.context import RunContext
from textclf.training.planning.plan import Plan
from textclf.version import library_versions

OVERFLOW = Stop("non_finite", "The weights overflowed in the last step. Lower learning_rate.", failed=True)
_ROWS_TO_CHECK_LEARNING = 2000
# A budget is checked between steps, and the last validation comes after it.
_BUDGET_MARGIN, _BUDGET_SECONDS = 1.1, 5
# BERT-base would take minutes over that many on a CPU.
_ENCODER_ROWS_TO_CHECK_LEARNING = 300


@dataclass(frozen=True)
class TrainerOutput:
    """What a trainer made. There are no members if it failed before it had learned anything worth keeping."""

    stop: Stop
    _: KW_ONLY
    members: list[Member] = field(default_factory=list)
    # The members' engines, if they are still open.
    engines: list[Engine] | None = None
    # Each member's logits for the plan's validation rows, from a model that had not seen them.
    logits: list[np.ndarray] = field(default_factory=list)
    cascade: Cascade | None = None
    # How many of the members, which come last, serve only the cascade's first stage.
    first_stage_only: int = 0
    # The plan's rows that were trained on.
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    seconds: float = 0.0
    findings: list[Finding] = field(default_factory=list)
    details: TrainerDetails = field(default_factory=TrainerDetails)
    # What the trainer chose by the validation rows, in words, such as "the best epoch".
    chose: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RunResult:
    stop: Stop
    model: StoredModel | None = None
    engines: list[Engine] | None = None


def finish(plan: Plan, output: TrainerOutput, context: RunContext) -> RunResult:
    """Calibrate the members, score them on the validation rows, and check that they have learned something."""
    if not output.members:
        return RunResult(output.stop)
    model, validation = _uncalibrated_model(plan, output), None
    if output.logits:
        model, validation = _calibrated_model(plan, output, model)
    scorer = Scorer(model, plan.settings, builder=context.user.builder, engines=output.engines, use_keras=True)
    probes = scorer.unchecked_proba(model.probe_texts)
    if not np.isfinite(probes).all():
        return RunResult(output.stop if output.stop.failed else OVERFLOW)
    findings = list(output.findings)
    if output.stop.ended_well:
        findings += warn_all(baseline_findings(validation or _training_scores(plan, output, scorer)))
    if (budget := plan.settings.time_budget) and output.seconds > _BUDGET_MARGIN * budget + _BUDGET_SECONDS:
        message = f"Training took {output.seconds:,.0f} s, which is over the time budget of {budget:g} s."
        findings.append(warn("over_budget", f"{message} For less, lower max_rows or max_length, or use --model ngram."))
    training: TrainingRecord = {**model.training, **output.stop.record(output.seconds, findings)}
    return RunResult(output.stop, replace(model, training=training, probes=probes.tolist()), scorer.engines())


def calibrate(plan: Plan, logits: list[np.ndarray]) -> tuple[Blend, Task]:
    """The blend and the thresholds that suit these members' validation logits; with too few rows, an even blend."""
    if not (plan.settings.calibrate and plan.has_enough_validation):
        return Blend([1 / len(logits)] * len(logits), np.zeros(len(plan.task.classes))), plan.task
    truth = plan.truth.subset(plan.validation_rows)
    blend = fit_blend(plan.task, truth, logits)
    return blend, plan.task.with_thresholds(truth, plan.task.probabilities(blend.logits(logits)))


def validation_report(plan: Plan, task: Task, probabilities: np.ndarray) -> Evaluation:
    """The scores of the validation rows' probabilities, with the rows that could not be validated as wrong."""
    totals = MetricTotals(task, plan.truth.names).add(plan.truth.subset(plan.validation_rows), probabilities)
    return totals.add_unvalidated(plan.truth.subset(plan.unvalidated_rows)).evaluation()


def with_graphs(model: StoredModel, engines: list[Engine] | None) -> StoredModel:
    """The model ready to be saved: with an ONNX graph for each network that is open and converts."""
    members, warnings = list(model.members), list(model.training["warnings"])
    for index, engine in enumerate(engines or ()):
        if members[index].is_network and members[index].graph is None:
            from textclf.export.onnx_network import with_graph

            members[index], findings = with_graph(members[index], engine)
            warnings += [item.to_dict() for item in findings if item.to_dict() not in warnings]
    return replace(model, members=members, training={**model.training, "warnings": warnings})


def _uncalibrated_model(plan: Plan, output: TrainerOutput) -> StoredModel:
    texts, refitted = plan.texts_of(output.rows), output.details.get("refitted", False)
    defaults = TrainerDetails(epochs_run=None, best_epoch=None, refitted=False, device="CPU", fallbacks=[], history={})
    rows = plan.stream.rows(refitted) if plan.stream else np.sort(output.rows)
    labels = plan.stream.corpus.encode_labels(plan.task) if plan.stream else plan.truth
    label_rows = np.sum([labels.subset(rows[some]).counts() for some in chunks(len(rows))], axis=0)
    training: TrainingRecord = {**output.stop.record(output.seconds, []), **defaults, **output.details}
    training.update({"rows": len(rows), "label_rows": label_rows[: len(plan.task.classes)].tolist()})
    return StoredModel(
        settings=plan.settings,
        task=plan.task,
        members=[replace(member, share=1 / len(output.members)) for member in output.members],
        training_keys=plan.stream.training_keys(refitted) if plan.stream else np.unique(plan.keys[output.rows]),
        validation_keys=np.unique(plan.keys[plan.validation_rows]),
        probe_texts=output.members[0].tokenizer.probe_texts(),
        versions=library_versions(),
        training=training,
        novelty_detector=NoveltyDetector.fit(texts, plan.initialization.text_rules)
        if plan.settings.doubt_new_words
        else None,
    )


def _calibrated_model(plan: Plan, output: TrainerOutput, model: StoredModel) -> tuple[StoredModel, Evaluation]:
    truth, texts, chose = plan.truth.subset(plan.validation_rows), plan.texts_of(plan.validation_rows), output.chose
    blend, task = calibrate(plan, output.logits[: len(output.logits) - output.first_stage_only])
    shares = [*blend.shares, *[0.0] * output.first_stage_only]
    members = [replace(member, share=share) for member, share in zip(model.members, shares, strict=True)]
    model = replace(model, members=members, bias=blend.bias.tolist(), task=task, cascade=output.cascade)
    if plan.settings.calibrate and plan.has_enough_validation:
        chose = [*chose, "the calibration", *(["the thresholds"] if task.thresholds else [])]
    probabilities = model.probabilities(output.logits, texts)
    caveats = [item for item in plan.findings if item.code in ("rows_not_validated", *LEAKS)]
    result = replace(validation_report(plan, task, probabilities), used_for=chose).with_warnings(caveats)
    curve = PrecisionCurve.of(task, truth, probabilities, model.in_scope(texts))
    return replace(model, validation=result.to_dict(), precision_curve=curve), result


def _training_scores(plan: Plan, output: TrainerOutput, scorer: Scorer) -> Evaluation:
    """With no rows held out, a sample of the training rows still catches a model that has learned nothing."""
    slow = any(member.settings.takes_encoder for member in output.members)
    stride = math.ceil(len(output.rows) / (_ENCODER_ROWS_TO_CHECK_LEARNING if slow else _ROWS_TO_CHECK_LEARNING))
    rows = output.rows[::stride]
    return score(plan.task, plan.truth.subset(rows), scorer.unchecked_proba(plan.texts_of(rows)))
