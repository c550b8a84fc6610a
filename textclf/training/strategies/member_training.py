"""Trains one member of a model that has several, and opens it as `Predictor` would."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from textclf.model.engines.running import logits_and_vectors, open_engine, raw_logits
from textclf.model.member import Member
from textclf.model.records import TrainerDetails
from textclf.readers import Text
from textclf.training.context import RunContext
from textclf.training.planning.plan import Plan
from textclf.training.trainers.output import TrainerOutput
from textclf.training.trainers.registry import trainer_for


def train_member(plan: Plan, context: RunContext) -> TrainerOutput:
    with _only_new_warnings():
        if plan.cross_validates and plan.settings.trainer == "loop":
            return _cross_validated(plan, context)
        return trainer_for(plan)(plan, context)


def member_logits(output: TrainerOutput, texts: list[Text]) -> np.ndarray:
    (member,), (engine,) = output.members, output.engines or []
    return raw_logits(member, engine, texts, member.settings.threads)[0]


def with_runtime_engine(plan: Plan, output: TrainerOutput) -> TrainerOutput:
    """The output with the engine that `Predictor` would open, if its network converts."""
    return with_open_engine(plan, converted(output))


def converted(output: TrainerOutput) -> TrainerOutput:
    """The output with a graph for its network, and then with no engine, so that the Keras network can be freed."""
    (member,), (engine,) = output.members, output.engines or []
    if not member.is_network or member.graph:
        return output
    from textclf.export.onnx_network import with_graph

    member, findings = with_graph(member, engine)
    if findings:
        return replace(output, findings=[*output.findings, *findings])
    return replace(output, members=[member], engines=None)


def with_open_engine(plan: Plan, output: TrainerOutput) -> TrainerOutput:
    return output if output.engines else with_member(plan, output, output.members[0])


def with_member(plan: Plan, output: TrainerOutput, member: Member) -> TrainerOutput:
    return replace(output, members=[member], engines=[open_engine(member, len(plan.space.classes), plan.settings)])


def _cross_validated(plan: Plan, context: RunContext) -> TrainerOutput:
    """One network on all rows, which also sets the number of steps, and then one for each fold, to score it."""
    whole, train = replace(plan, folds=[], side_rows=[]), trainer_for(plan)
    allowance = context.allowance and context.allowance.portion(1 / (len(plan.folds) + 1))
    final = train(whole, replace(context, allowance=allowance))
    if not (final.members and final.stop.ended_well):
        return TrainerOutput(final.stop)
    whole, parts = whole.with_settings(max_steps=final.members[0].settings.max_steps), []
    side_parts = []
    for number, fold in enumerate(plan.folds):
        others = replace(whole, training_rows=plan.rows_to_fit(number))
        output = train(others, replace(context, allowance=None))
        if not (output.members and output.stop.ended_well):
            return TrainerOutput(output.stop)
        parts.append(member_logits(output, plan.texts_of(fold)))
        side_parts += [member_logits(output, texts)] if (texts := plan.side_texts(number)) else []
    remoteness, (member,), (engine,) = None, final.members, final.engines or []
    if member.prototypes:
        remoteness = member.prototypes.remoteness(
            logits_and_vectors(member, engine, plan.texts_of(plan.validation_rows))[1]
        )
    details: TrainerDetails = {**final.details, "refitted": True}
    logits, side_logits = [plan.in_row_order(parts)], [np.concatenate(side_parts)] if side_parts else []
    return replace(final, logits=logits, side_logits=side_logits, remoteness=remoteness, details=details)


@contextmanager
def _only_new_warnings() -> Iterator[None]:
    """Hide a candidate's progress notes, which would bury the search's, and warnings that each fold repeats."""
    logger, seen = logging.getLogger("textclf"), set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.levelno >= logging.WARNING and record.getMessage() not in seen
        seen.add(record.getMessage())
        return new

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)
