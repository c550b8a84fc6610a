"""Turns what a trainer gives into a calibrated model with its validation report."""

import math
from dataclasses import KW_ONLY, dataclass, field, replace

import numpy as np

from textclf.datasets.row_facts import chunks
from textclf.errors import InputError
from textclf.evaluation.assessment import baseline_findings
from textclf.evaluation.calibration import Blend, fit_blend
from textclf.evaluation.leaks import LEAKS
from textclf.evaluation.metrics import Evaluation, MetricTotals, score
from textclf.evaluation.ranking import with_average_precision
from textclf.evaluation.recalibration import recalibrated
from textclf.evaluation.rule_fitting import answering_task
from textclf.findings import Finding, warn, warn_all
from textclf.runtime.abstention import PrecisionCurve
from textclf.runtime.arguments import Labels
from textclf.runtime.cascade import Cascade
from textclf.runtime.hierarchy import with_paths
from textclf.runtime.members import Engine
from textclf.runtime.ordered import Ordered
from textclf.runtime.records import DataRecord, TrainerDetails, TrainingRecord
from textclf.runtime.scorer import Scorer
from textclf.runtime.stored_model import Member, StoredModel
from textclf.runtime.tasks import Task
from textclf.stop import Stop
from textclf.text.novelty import NoveltyDetector
from textclf.training.column_fit import fit_columns, without_weight
from textclf.training.context import RunContext
from textclf.training.planning.parent import Parent
from textclf.training.planning.plan import Plan
from textclf.version import library_versions

RULE_REFUSED = "rule_refused"
OVERFLOW = Stop("non_finite", "The weights overflowed in the last step. Lower learning_rate.", failed=True)
_COLUMNS_UNUSED = Finding(
    "columns_unused",
    "The feature columns have no weight in the model, since that is fitted on validation rows of every label, and "
    "this run has too few. Add rows, or give validation data.",
)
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
    # What to use in place of a calibration on the validation rows.
    calibration: tuple[Blend, Task] | None = None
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
    # The model's calibrated logits for the validation rows, from fits that had not seen them.
    logits: np.ndarray | None = None


def finish(plan: Plan, output: TrainerOutput, context: RunContext) -> RunResult:
    """Calibrate the members, score them on the validation rows, and check that they have learned something."""
    if not output.members:
        return RunResult(output.stop)
    model, validation = _uncalibrated_model(plan, output), None
    if plan.parent:
        model = _with_inheritance(model, plan.parent)
    if output.calibration:
        model = _with_blend(model, output, *output.calibration)
    findings, logits = list(output.findings), None
    if output.logits:
        model, logits = _calibrated_model(plan, output, model)
    if plan.layout.get("feature_columns"):
        model, logits = _with_columns(plan, output, model, logits)
        if "column_gain" not in model.training and not (plan.parent and plan.parent.model.column_model):
            findings += warn_all([_COLUMNS_UNUSED])
    if logits is not None:
        model, validation = _validated(plan, output, model, logits)
    scorer = Scorer(model, plan.settings, builder=context.user.builder, engines=output.engines, use_keras=True)
    probes = scorer.unchecked_proba(model.probe_texts)
    if not np.isfinite(probes).all():
        return RunResult(output.stop if output.stop.failed else OVERFLOW)
    if output.stop.ended_well:
        findings += warn_all(baseline_findings(validation or _training_scores(plan, output, scorer)))
    if (budget := plan.settings.time_budget) and output.seconds > _BUDGET_MARGIN * budget + _BUDGET_SECONDS:
        message = f"Training took {output.seconds:,.0f} s, which is over the time budget of {budget:g} s."
        findings.append(warn("over_budget", f"{message} For less, lower max_rows or max_length, or use --model ngram."))
    training: TrainingRecord = {**model.training, **output.stop.record(output.seconds, findings)}
    return RunResult(output.stop, replace(model, training=training, probes=probes.tolist()), scorer.engines(), logits)


def with_targets(plan: Plan, output: TrainerOutput, result: RunResult, context: RunContext) -> RunResult:
    """The result with a decision rule from the validation rows. If they cannot support it, the model is still kept."""
    if not (plan.rule_targets and (model := result.model) and model.validation and result.logits is not None):
        return result
    scorer = Scorer(model, plan.settings, builder=context.user.builder, engines=result.engines)
    rows, texts = plan.validation_rows, plan.texts_of(plan.validation_rows)
    remoteness = None
    if any(member.prototypes for member in model.members):
        remoteness = np.concatenate([part.evidence.remoteness for part in scorer.score_in_parts(texts)])
    task, known = answering_task(plan.task, plan.rule_targets)[0], plan.truth.subset(rows)
    truth = task.encode_labels(Labels([[known.names[label] for label in row] for row in known.by_row()], True))
    # The stored members may have been fitted on these rows since, so the logits are those from before.
    evidence = model.evidence(result.logits, texts, remoteness)
    caveats = [Finding(**item) for item in model.validation["warnings"] if item["code"] != "unknown_labels"]
    try:
        ruled = recalibrated(model, plan.rule_targets, truth, evidence, plan.keys[rows], caveats)
    except InputError as error:
        refusal = warn(RULE_REFUSED, f"The model has no decision rule. {error} textclf calibrate adds one.")
        warnings = [*model.training["warnings"], refusal.to_dict()]
        return replace(result, model=replace(model, training={**model.training, "warnings": warnings}))
    assert ruled.validation
    ruled.validation["used_for"] = output.chose
    probes = scorer.with_model(ruled).unchecked_proba(model.probe_texts)
    return replace(result, model=replace(ruled, probes=probes.tolist()))


def calibrate(plan: Plan, logits: list[np.ndarray]) -> tuple[Blend, Task]:
    """The blend and the thresholds that suit these members' validation logits; with too few rows, an even blend."""
    if not (plan.settings.calibrate and plan.has_enough_validation):
        return Blend([1 / len(logits)] * len(logits), np.zeros(len(plan.task.classes))), plan.task
    truth = plan.truth.subset(plan.validation_rows)
    # Biases that ignored the rows' weights would undo class_weight. A multi-label model's thresholds do so anyway.
    weights = plan.weights[plan.validation_rows] if isinstance(plan.task, Ordered) else None
    blend = fit_blend(plan.task, truth, logits, weights=weights)
    return blend, plan.task.with_thresholds(truth, plan.task.probabilities(blend.logits(logits)))


def validation_report(plan: Plan, task: Task, probabilities: np.ndarray) -> Evaluation:
    """The scores of the validation rows' probabilities, with the rows that could not be validated as wrong."""
    task = with_paths(task, plan.sources[-1].about.layout)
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
    output = replace(output, rows=np.setdiff1d(output.rows, plan.described_rows, assume_unique=True))
    texts, refitted = plan.texts_of(output.rows), output.details.get("refitted", False)
    defaults = TrainerDetails(epochs_run=None, best_epoch=None, refitted=False, device="CPU", fallbacks=[], history={})
    rows = plan.stream.rows(refitted) if plan.stream else np.sort(output.rows)
    labels = plan.stream.corpus.encode_labels(plan.task) if plan.stream else plan.truth
    label_rows = sum(
        (labels.subset(rows[some]).counts() for some in chunks(len(rows))), np.zeros(len(labels.names), int)
    )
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
        data=DataRecord(layout=plan.layout) if plan.layout else DataRecord(),
        novelty_detector=NoveltyDetector.fit(texts, plan.initialization.text_rules) if plan.knows_its_scope else None,
    )


def _with_inheritance(model: StoredModel, parent: Parent) -> StoredModel:
    """What the parent has seen, this model has too."""
    earlier, detector = parent.model, model.novelty_detector
    training: TrainingRecord = {**model.training, "parent": parent.record}
    keys = np.union1d(model.training_keys, earlier.training_keys)
    if not parent.has_its_rows:
        # A detector that knew only the new rows would doubt every text of an old label.
        detector = earlier.novelty_detector and detector and earlier.novelty_detector.joined(detector)
        if counts := earlier.training.get("label_rows"):
            total = parent.widened(np.array(counts), len(model.task.classes)) + training["label_rows"]
            training["label_rows"] = total.tolist()
        training["rows"] = len(keys)
    return replace(model, training=training, training_keys=keys, novelty_detector=detector)


def _with_blend(model: StoredModel, output: TrainerOutput, blend: Blend, task: Task) -> StoredModel:
    shares = [*blend.shares, *[0.0] * output.first_stage_only]
    members = [replace(member, share=share) for member, share in zip(model.members, shares, strict=True)]
    return replace(model, members=members, bias=blend.bias.tolist(), task=task, cascade=output.cascade)


def _calibrated_model(plan: Plan, output: TrainerOutput, model: StoredModel) -> tuple[StoredModel, np.ndarray]:
    if output.calibration is None:
        blended = output.logits[: len(output.logits) - output.first_stage_only]
        model = _with_blend(model, output, *calibrate(plan, blended))
    return model, model.blend(output.logits)


def _with_columns(
    plan: Plan, output: TrainerOutput, model: StoredModel, logits: np.ndarray | None
) -> tuple[StoredModel, np.ndarray | None]:
    """`logits` are those of the validation rows, from their texts alone. They come back with the columns'."""
    parent, count = plan.parent, len(plan.task.classes)
    can_fit = plan.has_enough_validation and output.calibration is None and (parent is None or parent.has_its_rows)
    if can_fit and logits is not None:
        columns, logits, gain = fit_columns(plan, logits)
        task = model.task
        if task.thresholds:
            task = task.with_thresholds(plan.truth.subset(plan.validation_rows), task.probabilities(logits))
        return replace(model, task=task, column_model=columns, training={**model.training, "column_gain": gain}), logits
    if not (parent and (earlier := parent.model.column_model)):
        return replace(model, column_model=without_weight(plan)), logits
    bias = parent.widened(earlier.bias, count, earlier.bias.mean())
    mixing = None if earlier.mixing is None else parent.widened(parent.widened(earlier.mixing, count).T, count).T
    columns = replace(earlier, table=parent.widened(earlier.table, count), bias=bias, mixing=mixing)
    logits = None if logits is None else columns.logits(logits, plan.texts_of(plan.validation_rows))
    return replace(model, column_model=columns), logits


def _validated(
    plan: Plan, output: TrainerOutput, model: StoredModel, logits: np.ndarray
) -> tuple[StoredModel, Evaluation]:
    truth, task, chose = plan.truth.subset(plan.validation_rows), model.task, output.chose
    if output.calibration is None and plan.settings.calibrate and plan.has_enough_validation:
        chose = [*chose, "the calibration", *(["the thresholds"] if task.thresholds else [])]
    evidence = model.evidence(logits, plan.texts_of(plan.validation_rows), None)
    probabilities = model.probabilities(evidence)
    caveats = [item for item in plan.findings if item.code in ("rows_not_validated", "labels_not_validated", *LEAKS)]
    result = with_average_precision(validation_report(plan, task, probabilities), truth, probabilities)
    result = replace(result, used_for=chose).with_warnings(caveats)
    curve = PrecisionCurve.of(task, truth, probabilities, model.in_scope(evidence))
    return replace(model, validation=result.to_dict(), precision_curve=curve), result


def _training_scores(plan: Plan, output: TrainerOutput, scorer: Scorer) -> Evaluation:
    """With no rows held out, a sample of the training rows still catches a model that has learned nothing."""
    slow = any(member.settings.takes_encoder for member in output.members)
    stride = math.ceil(len(output.rows) / (_ENCODER_ROWS_TO_CHECK_LEARNING if slow else _ROWS_TO_CHECK_LEARNING))
    rows = output.rows[::stride]
    return score(plan.task, plan.truth.subset(rows), scorer.unchecked_proba(plan.texts_of(rows)))
