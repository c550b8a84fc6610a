"""The trainer for a run that goes on from a model: each member goes on in the way in which it was trained."""

import logging
import math
from dataclasses import replace

from textclf.export.int8 import quantized
from textclf.findings import about_target
from textclf.model.member import Member
from textclf.model.records import TrainerDetails
from textclf.support.budget import TimeBudget
from textclf.support.stop import Stop
from textclf.training.context import Interrupted, RunContext
from textclf.training.planning.base_model import Base
from textclf.training.planning.initialization import going_on_from
from textclf.training.planning.plan import Plan
from textclf.training.replay.retention import Retention
from textclf.training.spec import inherited
from textclf.training.strategies.earlier_labels import earlier_labels, retention_on_earlier_rows
from textclf.training.strategies.made_up_rows import with_summaries
from textclf.training.strategies.member_training import train_member, with_member, with_runtime_engine
from textclf.training.trainers.output import TrainerOutput
from textclf.training.trainers.registry import trainer_for

logger = logging.getLogger("textclf")

# A network that has been trained needs this share of a new one's steps.
_SHARE_OF_STEPS = 1 / 3
# Without the earlier rows, a network that learns at its usual rate forgets them.
_SHARE_OF_RATE = 1 / 6


def train_from_base(plan: Plan, context: RunContext) -> TrainerOutput:
    base, clock = plan.base_model, TimeBudget(plan.settings.time_budget)
    assert base
    members, outputs = base.model.members, list[TrainerOutput]()
    try:
        if plan.replays:
            logger.info("The earlier rows are not at hand, so stand-ins for them are drawn from the model's summary.")
            members = with_summaries(plan, base, context)
        for place, member in enumerate(members):
            own = _plan_for(member, plan, base)
            if len(members) == 1 and not own.cross_validates:
                output = trainer_for(own)(own, context)
            else:
                if len(members) > 1:
                    logger.info("Training the %s member.", member.settings.builder)
                allowance = clock.portion(1 / (len(members) - place)) if clock.is_limited else None
                output = train_member(own, replace(context, checkpoints=None, allowance=allowance, encoders=[]))
            if not output.members or (len(members) > 1 and not output.stop.ended_well):
                return TrainerOutput(output.stop)
            outputs.append(_stored_like(member, output, plan, base))
            if not plan.replays:
                outputs[-1] = replace(
                    outputs[-1], retention=retention_on_earlier_rows(plan, base, member, output, context)
                )
    except Interrupted:
        return TrainerOutput(Stop("interrupted", "Interrupted before the first step."))
    output = replace(outputs[0], seconds=max(clock.elapsed, outputs[0].seconds))
    if len(outputs) > 1:
        stop = Stop("solved", f"Trained each of the {len(outputs)} members further.")
        output = TrainerOutput.joined(stop, outputs, clock.elapsed)
    measured = [own.retention for own in outputs if own.retention]
    if not (measured and output.stop.ended_well):
        return output
    return replace(output, details=output.details | _what_was_kept(plan, base, Retention.mean(measured)))


def _what_was_kept(plan: Plan, base: Base, retention: Retention) -> TrainerDetails:
    if not plan.targets:
        return {"earlier_labels": earlier_labels(base, retention)}
    records = {}
    for target in plan.targets:
        assert target.base_model
        kept = retention.take(target.base_model.model.logit_span)
        with about_target(target.name):
            records[target.name] = {"earlier_labels": earlier_labels(target.base_model, kept)}
    return {"targets": records}


def _plan_for(member: Member, plan: Plan, base: Base) -> Plan:
    settings = inherited(member.settings, base.overrides)
    changes: dict[str, object] = {
        name: math.ceil(_SHARE_OF_STEPS * getattr(settings, name))
        for name in ("min_epochs", "min_steps")
        if name not in base.overrides
    }
    if not base.is_covered_by(plan.validation_truth):
        # The epoch that is best on the new labels alone is the one that has forgotten most.
        changes["monitor"] = "loss"
    if plan.replays:
        changes["label_smoothing"] = 0.0
        # A row that only validated would be lost for good.
        if len(plan.datasets) == 1 and "refit" not in base.overrides and not plan.layout.get("as_released"):
            changes["refit"] = True
        if settings.takes_encoder:
            changes["trainer"] = "head"
        elif settings.learning_rate and "learning_rate" not in base.overrides:
            changes["learning_rate"] = _SHARE_OF_RATE * settings.learning_rate
    initialization = going_on_from(member, settings.model_copy(update=changes), plan.initialization)
    return replace(plan, initialization=initialization)


def _stored_like(earlier: Member, output: TrainerOutput, plan: Plan, base: Base) -> TrainerOutput:
    """With the settings that a later run is to inherit, and in int8 if the earlier member was."""
    member = replace(output.members[0], settings=inherited(earlier.settings, base.overrides))
    if plan.replays and member.summary and earlier.summary and "is_made_up" in earlier.summary:
        member = replace(member, summary=member.summary | {"is_made_up": earlier.summary["is_made_up"]})
    output = replace(output, members=[member])
    if not earlier.is_int8:
        return output
    output = with_runtime_engine(plan, output)
    return with_member(plan, output, quantized(output.members[0]))
