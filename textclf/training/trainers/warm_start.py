"""The trainer for a run that goes on from a model: each member goes on in the way in which it was trained."""

import logging
import math
from dataclasses import replace

import numpy as np

from textclf.budget import TimeBudget
from textclf.evaluation.calibration import Blend
from textclf.export.int8 import quantized
from textclf.runtime.members import open_engine
from textclf.runtime.stored_model import Member
from textclf.runtime.tasks import Task
from textclf.stop import Stop
from textclf.training.context import Interrupted, RunContext
from textclf.training.planning.initialization import going_on_from
from textclf.training.planning.parent import Parent, inherited
from textclf.training.planning.plan import MIN_VALIDATION_ROWS, Plan
from textclf.training.result import TrainerOutput
from textclf.training.trainers.auto.storing import with_runtime_engine
from textclf.training.trainers.auto.trial import train_candidate
from textclf.training.trainers.registry import trainer_for
from textclf.training.trainers.rehearsal import with_rehearsal

logger = logging.getLogger("textclf")

# A network that has been trained needs this share of a new one's steps.
_SHARE_OF_STEPS = 1 / 3
# Without the earlier rows, a network that learns at its usual rate forgets them.
_SHARE_OF_RATE = 1 / 6
_USUAL_ERROR, _ERROR_RANGE = 0.1, (0.03, 0.2)


def train_from_parent(plan: Plan, context: RunContext) -> TrainerOutput:
    parent, clock, real_rows = plan.parent, TimeBudget(plan.settings.time_budget), len(plan.texts)
    assert parent
    members, outputs = parent.model.members, list[TrainerOutput]()
    try:
        if not parent.has_its_rows:
            logger.info("The earlier rows are not at hand, so texts that the earlier model makes up stand in for them.")
            plan = with_rehearsal(plan, parent, context)
        for place, member in enumerate(members):
            own = _plan_for(member, plan, parent)
            if len(members) == 1 and not own.cross_validates:
                output = trainer_for(own)(own, context)
            else:
                if len(members) > 1:
                    logger.info("Training the %s member.", member.settings.builder)
                allowance = clock.portion(1 / (len(members) - place)) if clock.is_limited else None
                output = train_candidate(own, replace(context, checkpoints=None, allowance=allowance, encoders=[]))
            if not output.members or (len(members) > 1 and not output.stop.ended_well):
                return TrainerOutput(output.stop)
            outputs.append(_stored_like(member, _with_balanced_labels(output, plan, parent), plan, parent))
    except Interrupted:
        return TrainerOutput(Stop("interrupted", "Interrupted before the first step."))
    count, cascade, last = len(plan.task.classes), parent.model.cascade, outputs[-1]
    rows = np.unique(np.concatenate([output.rows for output in outputs]))
    is_covered = plan.has_enough_validation and parent.is_covered_by(plan.truth.subset(plan.validation_rows))
    return TrainerOutput(
        last.stop if len(outputs) == 1 else Stop("solved", f"Trained each of the {len(outputs)} members further."),
        members=[output.members[0] for output in outputs],
        engines=[engine for output in outputs for engine in output.engines or ()],
        logits=[logits for output in outputs for logits in output.logits],
        cascade=cascade and replace(cascade, bias=_widened(parent, cascade.bias, count)),
        first_stage_only=sum(not member.share for member in members),
        calibration=None if is_covered else _earlier_calibration(plan, parent),
        rows=rows[rows < real_rows],
        seconds=clock.elapsed if len(outputs) > 1 else max(clock.elapsed, last.seconds),
        findings=[item for output in outputs for item in output.findings],
        details={**last.details, "refitted": any(output.details.get("refitted") for output in outputs)},
        chose=list(dict.fromkeys(choice for output in outputs for choice in output.chose)),
    )


def _plan_for(member: Member, plan: Plan, parent: Parent) -> Plan:
    settings = inherited(member.settings, parent.overrides)
    changes: dict[str, object] = {
        name: math.ceil(_SHARE_OF_STEPS * getattr(settings, name))
        for name in ("min_epochs", "min_steps")
        if name not in parent.overrides
    }
    if not parent.is_covered_by(plan.truth.subset(plan.validation_rows)):
        # The epoch that is best on the new labels alone is the one that has forgotten most.
        changes["monitor"] = "loss"
    if not parent.has_its_rows:
        changes["label_smoothing"] = 0.0
        if settings.takes_encoder:
            changes["trainer"] = "head"
        elif settings.learning_rate and "learning_rate" not in parent.overrides:
            changes["learning_rate"] = _SHARE_OF_RATE * settings.learning_rate
    initialization = going_on_from(member, settings.model_copy(update=changes), plan.initialization)
    return replace(plan, initialization=initialization)


def _with_balanced_labels(output: TrainerOutput, plan: Plan, parent: Parent) -> TrainerOutput:
    """Only the new labels had real texts, so they would attract every real text.

    Their logits are lowered until they lose as many validation rows to the old labels as an old label did to others.
    """
    count, (member,) = len(plan.task.classes), output.members
    new, targets = parent.new_columns(count), plan.targets[plan.validation_rows]
    if parent.has_its_rows or plan.task.multi_label or np.isin(targets, new).sum() < MIN_VALIDATION_ROWS:
        return output
    key = next((key for key in member.weights if key.rpartition(":")[2] in ("bias", "logits/bias")), None)
    if key is None:
        return output
    logits = output.logits[0][np.isin(targets, new)]
    error = _USUAL_ERROR if parent.accuracy is None else 1 - parent.accuracy
    lost = np.clip(error, *_ERROR_RANGE) * len(parent.columns) / count
    shift = np.zeros(count, np.float32)
    margins = logits[:, new].max(axis=1) - logits[:, parent.columns].max(axis=1)
    shift[new] = -max(0, np.quantile(margins, lost))
    # Where the logits are the mean of two branches, the bias is one branch's.
    factor = 2 if any(name.endswith("ngram_logits/bias") for name in member.weights) else 1
    member = replace(member, weights={**member.weights, key: member.weights[key] + factor * shift})
    engine = open_engine(member, count, plan.settings)
    chose = [*output.chose, "the balance between old and new labels"]
    return replace(output, members=[member], engines=[engine], logits=[output.logits[0] + shift], chose=chose)


def _stored_like(earlier: Member, output: TrainerOutput, plan: Plan, parent: Parent) -> TrainerOutput:
    """With the settings that a later run is to inherit, and in int8 if the earlier member was."""
    output = replace(
        output, members=[replace(output.members[0], settings=inherited(earlier.settings, parent.overrides))]
    )
    if not earlier.is_int8:
        return output
    output = with_runtime_engine(plan, output)
    small = quantized(output.members[0])
    return replace(output, members=[small], engines=[open_engine(small, len(plan.task.classes), plan.settings)])


def _earlier_calibration(plan: Plan, parent: Parent) -> tuple[Blend, Task]:
    """Rows of a few labels cannot calibrate the others, so the parent's calibration stays."""
    model, count = parent.model, len(plan.task.classes)
    shares = [member.share for member in model.members if member.share]
    thresholds = model.task.thresholds and _widened(parent, model.task.thresholds, count)
    bias = _widened(parent, model.bias or [0.0] * len(parent.columns), count)
    return Blend(shares, np.array(bias)), replace(plan.task, thresholds=thresholds)


def _widened(parent: Parent, values: list[float], count: int) -> list[float]:
    """A new label gets the mean of the old ones' values."""
    return parent.widened(np.array(values), count, float(np.mean(values))).tolist()
