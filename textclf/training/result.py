"""Turns what a trainer gives into a model: fits its head, validates it, and checks that it has learned something."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from textclf.data.row_facts import chunks, row_keys
from textclf.errors import InputError, option
from textclf.evaluation.assessment import baseline_findings
from textclf.evaluation.metrics import Evaluation, score
from textclf.findings import Finding, about_target, warn, warn_all
from textclf.fitting.columns import ColumnRegression, fit_regression, without_weight
from textclf.fitting.head import FittedHead, fit_head
from textclf.model.engines.running import Engine, open_engine
from textclf.model.head import Head
from textclf.model.model import Model, Probes, Seen
from textclf.model.records import DataRecord, Estimate, TrainerDetails, TrainingRecord
from textclf.model.scorer import Scorer
from textclf.model.stages.activate import Activate
from textclf.model.stages.blend import Blend
from textclf.model.stages.columns import Columns
from textclf.support.stop import Stop
from textclf.text.novelty import NoveltyDetector
from textclf.training.context import RunContext
from textclf.training.inheritance import (
    inherited_calibration_findings,
    keeps_its_promise,
    with_earlier_labels_validated,
    with_faded_biases,
    with_inheritance,
)
from textclf.training.planning.plan import Plan
from textclf.training.trainers.output import OVERFLOW, TrainerOutput, held_out

RULE_REFUSED = "rule_refused"
_COLUMNS_UNUSED = Finding(
    "columns_unused",
    "The feature columns have no weight in the model, since that is fitted on validation rows, and this run has too "
    "few. Add rows, or give validation data.",
)
_ONLY_AGREEMENT = Finding(
    "only_model_labels",
    "A model gave the labels, so agreement with them is not accuracy, and the scores are not chances of being right. "
    "To measure both models, add a hundred random rows that people labelled.",
)
_ROWS_TO_CHECK_LEARNING = 2000
_FOR_EACH_TARGET = ("label_rows", "column_gain", "earlier_labels", "teacher", "agreement")
# A budget is checked between steps, and the last validation comes after it.
_BUDGET_MARGIN, _BUDGET_SECONDS = 1.1, 5
# BERT-base would take minutes over that many on a CPU.
_ENCODER_ROWS_TO_CHECK_LEARNING = 300


@dataclass(frozen=True)
class RunResult:
    stop: Stop
    model: Model | None = None
    engines: list[Engine] | None = None


def finish(plan: Plan, output: TrainerOutput, context: RunContext) -> RunResult:
    if not output.members:
        return RunResult(output.stop)
    count, builder = len(plan.space.classes), context.user.builder
    engines = output.engines or [
        open_engine(item, count, plan.settings, builder, use_keras=True) for item in output.members
    ]
    models, findings, output = list[Model](), list(output.findings), replace(output, engines=engines)
    for own in plan.by_target:
        with about_target(name := own.target.name if own.target else None):
            model, about_it = _finished_target(own, output.for_target(plan, own), context)
        if model is None:
            return RunResult(output.stop if output.stop.failed else OVERFLOW)
        models.append(model)
        findings += [item.about(name) for item in about_it]
    if (budget := plan.settings.time_budget) and output.seconds > _BUDGET_MARGIN * budget + _BUDGET_SECONDS:
        message = f"Training took {output.seconds:,.0f} s, which is over the time budget of {budget:g} s."
        remedy = f"For less, lower max_rows or max_length, or use {option('model', 'ngram')}."
        findings.append(warn("over_budget", f"{message} {remedy}"))
    model = _joined(plan, models) if plan.targets else models[0]
    training: TrainingRecord = {**model.training, **output.stop.record(output.seconds, findings)}
    return RunResult(output.stop, replace(model, training=training), engines)


def _joined(plan: Plan, models: list[Model]) -> Model:
    """One model with each of these heads. They have the same members, and have seen the same rows."""
    names, first = [target.name for target in plan.targets], models[0]
    heads = [replace(model.head, target=name) for name, model in zip(names, models, strict=True)]
    records = [{key: value for key, value in model.training.items() if key in _FOR_EACH_TARGET} for model in models]
    training = {key: value for key, value in first.training.items() if key not in _FOR_EACH_TARGET}
    training["targets"] = dict(zip(names, records, strict=True))
    if plan.base_model:
        training["parent"] = plan.base_model.record
    validated = np.unique(np.concatenate([model.seen.validation_keys for model in models]))
    return replace(
        first,
        heads=heads,
        data=DataRecord(layout=plan.layout),
        training=cast(TrainingRecord, training),
        seen=replace(first.seen, validation_keys=validated),
        probes=replace(
            first.probes, probabilities=np.hstack([model.probes.probabilities for model in models]).tolist()
        ),
        logit_columns=None,
    )


def _finished_target(plan: Plan, output: TrainerOutput, context: RunContext) -> tuple[Model | None, list[Finding]]:
    """The model with one target's head, or None if its weights have overflowed."""
    model, validation, findings = _unfitted_model(plan, output), None, list[Finding]()
    if plan.base_model:
        model = with_inheritance(model, plan.base_model)
    if output.logits:
        head, validation, gain = _fitted_head(plan, output, model.head, findings)
        model = replace(model.with_head(head), training=model.training | ({"column_gain": gain} if gain else {}))
    if plan.teacher and plan.teacher.accuracy:
        model = replace(model, training={**model.training, "teacher": plan.teacher.accuracy})
    if validation and plan.validates_on_model_labels:
        agreement = Estimate(score=validation.headline[1], interval=validation.interval, rows=validation.rows)
        model = replace(
            model.with_head(model.head.without_validation()), training={**model.training, "agreement": agreement}
        )
        findings += warn_all([_ONLY_AGREEMENT])
    if (base := plan.base_model) and keeps_its_promise(plan, base):
        model = model.with_head(replace(model.head, precision_curve=base.model.head.precision_curve))
    if plan.base_model and "earlier_labels" in model.training:
        model = with_earlier_labels_validated(model, plan, plan.base_model, validation, context)
    if plan.layout.get("feature_columns") and "column_gain" not in model.training and not plan.base_model:
        findings += warn_all([_COLUMNS_UNUSED])
    findings += warn_all(inherited_calibration_findings(plan, model.head, validation))
    scorer = Scorer(model, plan.settings, builder=context.user.builder, engines=output.engines, use_keras=True)
    model = scorer.probed()
    if not np.isfinite(model.probes.probabilities).all():
        return None, findings
    if output.stop.ended_well:
        findings += warn_all(baseline_findings(validation or _training_scores(plan, output, scorer)))
    return model, findings


def with_graphs(model: Model, engines: list[Engine] | None) -> Model:
    """The model ready to be saved: with an ONNX graph for each network that is open and converts."""
    members, warnings = list(model.members), list(model.training["warnings"])
    for index, engine in enumerate(engines or ()):
        if members[index].is_network and members[index].graph is None:
            from textclf.export.onnx_network import with_graph

            members[index], findings = with_graph(members[index], engine)
            warnings += [item.to_dict() for item in findings if item.to_dict() not in warnings]
    return replace(model, members=members, training={**model.training, "warnings": warnings})


def _unfitted_model(plan: Plan, output: TrainerOutput) -> Model:
    own_rows, refitted = output.rows[output.rows < plan.own_row_count], output.details.get("refitted", False)
    defaults = TrainerDetails(epochs_run=None, best_epoch=None, refitted=False, device="CPU", fallbacks=[], history={})
    rows = plan.stream.rows(refitted) if plan.stream else np.sort(own_rows)
    labels = plan.stream.corpus.encode_labels(plan.space) if plan.stream else plan.truth
    labelled = rows[plan.has_target(rows)]
    label_rows = sum(
        (labels.subset(labelled[some]).counts() for some in chunks(len(labelled))), np.zeros(len(labels.names), int)
    )
    training: TrainingRecord = {**output.stop.record(output.seconds, []), **defaults, **output.details}
    training.update({"rows": len(rows), "label_rows": label_rows[: len(plan.space.classes)].tolist()})
    seen = Seen(
        plan.stream.training_keys(refitted) if plan.stream else np.unique(plan.keys[own_rows]),
        np.unique(plan.keys[plan.validation_rows]),
        np.unique(row_keys(plan.rows)[: plan.own_row_count]) if plan.rows.columns else None,
    )
    head = _unfitted_head(plan, output)
    if plan.knows_its_scope:
        # A run that 0.1.0 began ends as it would have.
        texts, finds_misspellings = plan.texts_of(own_rows), not plan.layout.get("as_released")
        head = head.with_novelty(NoveltyDetector.fit(texts, plan.initialization.text_rules, finds_misspellings))
    data = DataRecord(layout=plan.layout) if plan.layout else DataRecord()
    probes = Probes(output.members[0].tokenizer.probe_texts())
    return Model(
        plan.settings,
        output.members,
        [head],
        data,
        training,
        seen,
        probes,
        logit_columns=plan.target.columns if plan.target else None,
    )


def _unfitted_head(plan: Plan, output: TrainerOutput) -> Head:
    """A run that goes on from a model starts from its whole head, so that only what is fitted again changes."""
    if plan.base_model:
        head = with_faded_biases(plan.base_model.head, plan, plan.base_model)
        return head if plan.knows_its_scope else head.with_novelty(None)
    (blend,) = output.blends or [Blend.even(len(output.members), len(plan.space.classes))]
    head = Head.of(plan.space, blend)
    if features := plan.layout.get("feature_columns"):
        return head.with_stage(without_weight(plan.space, features), before=Activate)
    return head


def _fitted_head(plan: Plan, output: TrainerOutput, head: Head, findings: list[Finding]) -> FittedHead:
    """If the validation rows cannot support the rule, the model is still kept, and `findings` says so."""
    base, can_fit = plan.base_model, plan.validates_every_label
    fits_columns = can_fit and head.stage(Columns) and (base is None or base.has_its_rows)
    fit = partial(
        fit_head,
        head,
        held_out(plan, output),
        refit_blend=can_fit and plan.settings.calibrate,
        columns=_column_regression(plan) if fits_columns else None,
        command="train",
    )
    # A rule from earlier validation rows is chosen again on these. One from real use is worth more, and stays.
    is_renewed = can_fit and head.calibration and head.calibration.command == "train"
    try:
        return fit(goals=plan.goals or (head.goals if is_renewed else None))
    except InputError as error:
        if plan.goals:
            kept = "keeps its earlier decision rule" if head.goals else "has no decision rule"
            findings.append(warn(RULE_REFUSED, f"The model {kept}. {error} textclf calibrate adds one."))
        return fit()


def _column_regression(plan: Plan) -> ColumnRegression:
    def fitted_on(rows: np.ndarray) -> Columns:
        # Descriptions are in no table.
        rows = rows[rows < plan.own_row_count]
        features, seed = plan.layout["feature_columns"], plan.settings.seed
        return fit_regression(plan.space, features, plan.rows.take(rows), plan.truth.subset(rows), seed)

    by_fold = [
        fitted_on(plan.rows_to_fit(number)).column_logits(plan.rows.take(fold))
        for number, fold in enumerate(plan.folds)
    ]
    return ColumnRegression(fitted_on(plan.final_rows), plan.in_row_order(by_fold))


def _training_scores(plan: Plan, output: TrainerOutput, scorer: Scorer) -> Evaluation:
    """With no rows held out, a sample of the training rows still catches a model that has learned nothing."""
    slow = any(member.settings.takes_encoder for member in output.members)
    trained = output.rows[plan.has_target(output.rows)]
    trained = trained[
        :: math.ceil(len(trained) / (_ENCODER_ROWS_TO_CHECK_LEARNING if slow else _ROWS_TO_CHECK_LEARNING))
    ]
    head, rows = scorer.model.head, plan.rows.take(trained)
    truth = head.space.renumbered(plan.truth.subset(trained))
    return score(truth, head.answers(head.score(rows, scorer.members_on(rows))))
