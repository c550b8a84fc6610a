"""The `head` trainer: a linear head on a frozen encoder, with whatever else helps it on few rows."""

import logging
from math import inf

import numpy as np

from textclf.encoders.graphs import classifier_graph
from textclf.encoders.pool import pool_features
from textclf.evaluation.metrics import score
from textclf.findings import warn_all
from textclf.model.engines.running import open_engine
from textclf.model.member import Member
from textclf.support.budget import TimeBudget
from textclf.support.stop import Stop
from textclf.training.context import Interrupted, RunContext
from textclf.training.planning.plan import Plan
from textclf.training.replay.groups import rows_to_summarize
from textclf.training.replay.relabelling import refuse_relabelling
from textclf.training.replay.vector_summary import VectorSummary
from textclf.training.trainers.frozen_head import HeadFitter, LinearHead
from textclf.training.trainers.linear import CrossFit, cross_fit, sample_findings, side_logits, usable_rows
from textclf.training.trainers.output import TrainerOutput, trial_blend
from textclf.training.trainers.prototypes import fit_prototypes, validation_remoteness

_PROTOTYPE_ROWS = 4000


def train_head(plan: Plan, context: RunContext) -> TrainerOutput:
    settings, architecture, clock = (
        plan.settings,
        plan.initialization.architecture,
        TimeBudget(plan.settings.time_budget),
    )
    fitter = HeadFitter(plan, context)
    encoder, label_count = fitter.encoder, len(plan.space.classes)
    findings = warn_all(encoder.tokenizer.truncation_findings(encoder.store.truncated_rows, len(encoder.store)))
    try:
        limit, cause = settings.max_rows, "as max_rows says"
        if (affordable := fitter.affordable_rows(context.allowance or clock)) < min(limit or inf, len(plan.final_rows)):
            limit, cause = affordable, "to keep within time_budget"
        usable = usable_rows(plan, limit)
        if limit != settings.max_rows:
            # The validation rows have been computed in any case.
            usable = np.union1d(usable, np.intersect1d(usable_rows(plan, None), plan.validation_rows))
        fitted, chose = _with_or_without_model_labels(plan, context, usable)
    except Interrupted:
        return TrainerOutput(Stop("interrupted", "Interrupted before the head was fitted."))
    arrays = {path: encoder.weights[path] for path in encoder.checkpoint.weight_paths(architecture)}
    arrays |= {"logits/kernel": np.ascontiguousarray(fitted.model.kernel), "logits/bias": fitted.model.bias}
    weights = {f"{number:04d}:{path}": array for number, (path, array) in enumerate(arrays.items())}
    used, device = settings.model_copy(update={"max_rows": limit}), encoder.runner.description
    graph = classifier_graph(architecture, weights, label_count)
    prototypes = fit_prototypes(plan, usable, _PROTOTYPE_ROWS, fitter.vectors)
    sample, groups = rows_to_summarize(plan, fitted.rows)
    vectors = fitter.vectors(sample)
    if earlier := fitter.earlier_summary:
        refuse_relabelling(plan, earlier.groups, earlier.means, groups, vectors)
    summary = VectorSummary.of(vectors, groups, earlier).arrays()
    tokenizer = encoder.tokenizer.with_pooling(pooling := fitted.model.pooling)
    if "window_pooling" in architecture:
        architecture = {**architecture, "window_pooling": pooling._asdict()}
    member = Member(used, tokenizer, weights, architecture, graph, prototypes, summary)
    engine = open_engine(member, label_count, settings, use_keras=not encoder.runs_in_onnx)
    return TrainerOutput(
        Stop("solved", "Fitted a head on the frozen encoder."),
        members=[member],
        engines=[engine],
        logits=fitted.logits,
        logits_are_int8=encoder.runner.is_int8,
        side_logits=side_logits(plan, fitted, fitter.logits_of_texts),
        remoteness=validation_remoteness(plan, prototypes, fitter.vectors),
        rows=fitted.rows,
        seconds=clock.elapsed,
        findings=[*findings, *sample_findings(plan, usable, cause)],
        details={"refitted": fitted.refitted, "device": device},
        chose=chose,
        models_compared=1 + len(chose),
        retention=fitter.retention(fitted.model),
    )


def _with_or_without_model_labels(
    plan: Plan, context: RunContext, usable: np.ndarray
) -> tuple[CrossFit[LinearHead], list[str]]:
    """Thousands of a poor teacher's labels would outvote a few hundred right ones."""
    fitted, chose = _best_head(plan, context, usable)
    if (alone := plan.without_model_labels()) is None:
        return fitted, chose
    other, other_chose = _best_head(alone, context, usable[alone.weights[usable] > 0])
    if _helps(plan, "the model's labels", fitted, other):
        return fitted, [*chose, "whether to use the model's labels"]
    return other, [*other_chose, "whether to use the model's labels"]


def _helps(plan: Plan, name: str, fitted: CrossFit[LinearHead], before: CrossFit[LinearHead]) -> bool:
    with_it, without = (_validation_loss(plan, item.logits) for item in (fitted, before))
    verdict = "help, and are used" if with_it < without else "do not help, and are left out"
    logging.getLogger("textclf").info("On the validation rows, %s %s.", name, verdict)
    return with_it < without


def _best_head(plan: Plan, context: RunContext, usable: np.ndarray) -> tuple[CrossFit[LinearHead], list[str]]:
    """Adds names that are to be tried, and then unlabelled texts, each unless the validation rows do worse with it."""
    fitter, heads, chose = HeadFitter(plan, context), dict[bytes, LinearHead](), list[str]()

    def fit(rows: np.ndarray) -> LinearHead:
        if rows.tobytes() not in heads:
            heads[rows.tobytes()] = fitter.fit(rows)
        return heads[rows.tobytes()]

    def is_kept(name: str, fitted: CrossFit[LinearHead], before: CrossFit[LinearHead]) -> bool:
        if not plan.has_enough_validation:
            return True
        chose.append(f"whether to use {name}")
        return _helps(plan, name, fitted, before)

    best = cross_fit(plan, usable, fit, fitter.logits)
    if len(names := plan.described_rows) and not plan.weights[names].any():
        named = plan.with_weights(np.where(np.isin(np.arange(len(plan.texts)), names), 1, plan.weights))
        unnamed, fitter = fitter, HeadFitter(named, context)
        if is_kept(
            "the labels' names", fitted := cross_fit(named, np.union1d(usable, names), fit, fitter.logits), best
        ):
            best, usable = fitted, np.union1d(usable, names)
        else:
            fitter = unnamed
    # A head on the lower blocks of another's features is to cost no more than the solver's time.
    has_own_encoder = fitter.encoder.checkpoint.architecture["layers"] == plan.initialization.architecture["layers"]
    if plan.unlabelled and plan.gains_from_unlabelled and has_own_encoder:
        sizes = fitter.encoder.checkpoint, plan.initialization.architecture
        pool = pool_features(*sizes, plan.settings, plan.unlabelled, context.check_in).features
        fitted = cross_fit(plan, usable, lambda rows: fitter.with_pool(fit(rows), rows, pool), fitter.logits)
        best = fitted if is_kept("the unlabelled texts", fitted, best) else best
    return best, chose


def _validation_loss(plan: Plan, logits: list[np.ndarray]) -> float:
    blend, decision = trial_blend(plan, logits)
    return score(plan.validation_truth, decision.answers(plan.space.probabilities(blend.logits(logits)))).log_loss or 0
