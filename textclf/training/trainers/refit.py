"""The `loop` trainer: trains a network with validation, and then, if `refit` is set, again on all rows."""

import logging
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial

from textclf.devices.memory import return_freed_memory
from textclf.findings import Finding, warn
from textclf.model.engines.running import open_engine
from textclf.model.member import Member
from textclf.model.records import TrainerDetails
from textclf.support.budget import TimeBudget
from textclf.support.stop import Stop
from textclf.training.context import Interrupted, RunContext
from textclf.training.loop.checkpoint import State
from textclf.training.loop.replicas import start_replicas
from textclf.training.planning.plan import Plan
from textclf.training.trainers.linear_branch import network_architecture
from textclf.training.trainers.network import NetworkTrainer
from textclf.training.trainers.output import TrainerOutput, epochs_compared

_LOGITS, _REMOTENESS, _SIDE_LOGITS = "validation logits", "validation remoteness", "side logits"
# Of a search's allowance, the rest is for the refit, which has more rows.
_FIRST_FIT_SHARE = 0.45
_USUAL_EPOCHS, _SHARE_TO_START_AGAIN, _RATE_FOR_LAST_PASS = 2, 0.05, 0.25


def train_and_refit(plan: Plan, context: RunContext) -> TrainerOutput:
    try:
        return _train_and_refit(plan, context)
    except Interrupted:
        return TrainerOutput(Stop("interrupted", "Interrupted before the first step."))


def _train_and_refit(plan: Plan, context: RunContext) -> TrainerOutput:
    clock, checkpoints, allowance = TimeBudget(), context.checkpoints, context.allowance
    device, replicas = start_replicas(plan.settings, context)
    new_trainer = partial(NetworkTrainer, device=device, replicas=replicas, run_clock=clock)
    saved, seconds_used = checkpoints.load() if checkpoints else None, 0.0
    if saved:
        clock.spend(saved.values["seconds"])

    if checkpoints and saved and saved.values["refit"]:
        first = _from_state(plan, context, checkpoints.load_before_refit())
    else:
        refits = plan.settings.refit and len(plan.validation_rows) > 0 and not plan.may_teach
        portion = allowance.portion(_first_fit_share(plan)) if refits and allowance else allowance
        trainer = new_trainer(plan, replace(context, allowance=portion))
        first = trainer.train(saved)
        if not (refits and first.members and first.stop.ended_well):
            return first
        if allowance and plan.initialization.encoder:
            # Two copies of a base-size network would double the run's memory.
            first = replace(first, engines=None)
            del trainer
            return replace(_with_last_pass(plan, context, first, new_trainer), seconds=clock.elapsed)
        if checkpoints:
            checkpoints.save_before_refit(_to_state(first))
        saved, seconds_used = None, trainer.loop.position.seconds

    best_epoch = first.details["best_epoch"]
    logging.getLogger("textclf").info("Refitting on the training and validation rows, up to epoch %d.", best_epoch)
    plan = plan.with_settings(max_steps=first.members[0].settings.max_steps)
    refitter = new_trainer(plan, replace(context, allowance=None), first_fit=first.details)
    refitter.loop.position.seconds = seconds_used
    return replace(_combined(first, refitter.train(saved)), seconds=clock.elapsed)


def _first_fit_share(plan: Plan) -> float:
    if not plan.initialization.encoder:
        return _FIRST_FIT_SHARE
    first, last = _USUAL_EPOCHS * len(plan.training_rows), 2 * len(plan.validation_rows)
    return first / (first + last) - _SHARE_TO_START_AGAIN


def _with_last_pass(
    plan: Plan, context: RunContext, first: TrainerOutput, new_trainer: Callable[..., NetworkTrainer]
) -> TrainerOutput:
    """Under a time limit, an encoder goes on with the validation rows. Starting again would halve its training."""
    (member,), rate = first.members, _RATE_FOR_LAST_PASS * plan.initialization.learning_rate
    plan = plan.with_settings(epochs=1, max_steps=None, learning_rate=rate)
    return_freed_memory()
    last = new_trainer(plan, replace(context, allowance=None), first_fit=first.details, start=member).train(None)
    output = _combined(first, replace(last, members=[replace(own, settings=member.settings) for own in last.members]))
    return replace(output, engines=output.engines or [open_engine(member, len(plan.space.classes), plan.settings)])


def _combined(first: TrainerOutput, refit: TrainerOutput) -> TrainerOutput:
    """The refitted model with the first one's validation; or the first model, if the refit did not get to its end."""
    if not (refit.members and refit.stop.ended_well and refit.stop.code != "time_budget"):
        stop = replace(refit.stop, message=f"The refit did not finish. {refit.stop.message}")
        kept = warn("not_refitted", "The model is the one from before the refit, which did not get to its end.")
        return replace(first, stop=stop, findings=[*first.findings, kept])
    fallbacks = list(dict.fromkeys([*first.details["fallbacks"], *refit.details["fallbacks"]]))
    return replace(
        refit,
        stop=Stop(first.stop.code, f"{first.stop.message} Then refitted on all rows."),
        logits=first.logits,
        side_logits=first.side_logits,
        remoteness=first.remoteness,
        findings=[*first.findings, *refit.findings],
        details=first.details | TrainerDetails(refitted=True, fallbacks=fallbacks, device=refit.details["device"]),
        chose=first.chose,
        models_compared=first.models_compared,
    )


def _to_state(output: TrainerOutput) -> State:
    findings = [item.to_dict() for item in output.findings]
    values = {"stop": asdict(output.stop), "findings": findings, "details": output.details, "chose": output.chose}
    remoteness = {} if output.remoteness is None else {_REMOTENESS: output.remoteness}
    side_logits = {_SIDE_LOGITS: output.side_logits[0]} if output.side_logits else {}
    return State(values, {**output.members[0].weights, _LOGITS: output.logits[0], **remoteness, **side_logits})


def _from_state(plan: Plan, context: RunContext, state: State) -> TrainerOutput:
    values, weights = state
    logits, remoteness = weights.pop(_LOGITS), weights.pop(_REMOTENESS, None)
    side_logits = weights.pop(_SIDE_LOGITS, None)
    tokenizer = plan.tokenizer(plan.training_rows)
    return TrainerOutput(
        Stop(**values["stop"]),
        members=[Member(plan.settings, tokenizer, weights, network_architecture(plan, context))],
        logits=[logits],
        side_logits=[] if side_logits is None else [side_logits],
        remoteness=remoteness,
        rows=plan.training_rows,
        findings=[Finding(**item) for item in values["findings"]],
        details=values["details"],
        chose=values["chose"],
        models_compared=epochs_compared(values["details"]["epochs_run"]),
    )
