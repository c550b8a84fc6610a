"""The `search` trainer: trains the candidates that the planner finds worth their time, and blends them."""

import logging
import time
from dataclasses import replace

import numpy as np

from textclf.budget import TimeBudget
from textclf.errors import TextclfError, TrainingError
from textclf.findings import Finding, warn
from textclf.runtime.records import LeaderboardEntry, TrainerDetails
from textclf.stop import Stop
from textclf.training.context import Interrupted, Progress, RunContext
from textclf.training.events import Event, StepEnded
from textclf.training.planning.plan import Plan
from textclf.training.result import TrainerOutput, finish, with_graphs
from textclf.training.trainers.auto.blending import choose_members
from textclf.training.trainers.auto.chosen_recipe import chosen_recipe
from textclf.training.trainers.auto.downloads import Downloads, Unavailable
from textclf.training.trainers.auto.planner import Candidate, Planner, Postponed
from textclf.training.trainers.auto.trial import Trial, texts_per_second, train_candidate, validation_scores

logger = logging.getLogger("textclf")

# What is left of the budget is for blending and saving.
_TRAINING_SHARE = 0.96
_INTERRUPTED = Stop("interrupted", "Interrupted before every candidate was tried.")


def search(plan: Plan, context: RunContext) -> TrainerOutput:
    return _Search(plan, context).run()


class _Search:
    def __init__(self, plan: Plan, context: RunContext) -> None:
        self._plan = plan
        self._context = replace(context, progress=_steps_only(context.progress), checkpoints=None)
        seconds = _TRAINING_SHARE * (plan.settings.time_budget or 0.0)
        self._budget = TimeBudget(seconds, spent=max(0.0, time.time() - plan.started))
        self._timed: bool = plan.settings.network["search"]
        self._trials: list[Trial] = []
        self._downloads = Downloads(plan, self._context, self._budget)
        self._planner = Planner(plan, self._context, self._downloads, self._trials, self._seconds_left)
        self._entries: dict[str, LeaderboardEntry] = {}
        self._findings: list[Finding] = []
        self._losses: dict[tuple[str, ...], np.ndarray] = {}
        self._blending_seconds, self._saved_trials = 0.0, 0

    def run(self) -> TrainerOutput:
        waiting: list[Candidate] = list(self._plan.settings.network["candidates"])
        try:
            while waiting and not self._context.interrupted():
                candidate = waiting.pop(0)
                try:
                    self._try(candidate, waiting)
                except Postponed:
                    waiting.append(candidate)
                except Unavailable as reason:
                    self._entries[candidate["name"]] = {"status": "skipped", "reason": str(reason)}
                    logger.info("Skipping %s: %s.", candidate["name"], reason)
        except Interrupted:
            return self._result(_INTERRUPTED)
        except KeyboardInterrupt:
            if not self._trials:
                raise
            self._findings.append(warn("interrupted", f"{_INTERRUPTED.message} The best so far was kept."))
            return self._result(_INTERRUPTED)
        if self._context.interrupted():
            return self._result(_INTERRUPTED)
        if not self._trials:
            reasons = "; ".join(f"{name}: {entry['reason']}" for name, entry in self._entries.items())
            return TrainerOutput(Stop("error", f"No candidate gave a model. {reasons}.", failed=True))
        return self._result(None)

    def _seconds_left(self) -> float:
        return self._budget.remaining - self._blending_seconds

    def _try(self, candidate: Candidate, later: list[Candidate]) -> None:
        name, began = candidate["name"], self._budget.elapsed
        try:
            plan, seconds = self._planner.prepare(candidate, later, before_waiting=self._save_best_so_far)
            logger.info("Training %s%s.", name, f", for up to {seconds:.0f} s" if seconds else "")
            self._planner.costs.tensorflow_is_set_up |= plan.settings.trainer == "loop"
            output = train_candidate(plan, replace(self._context, allowance=TimeBudget(seconds) if seconds else None))
        except TextclfError as error:
            if not (self._timed and self._trials):
                raise
            output = TrainerOutput(Stop("error", str(error), failed=True))
        if not output.members or output.stop.failed:
            self._record_failure(name, output.stop)
            return
        trial = Trial(name, output, self._budget.elapsed - began, texts_per_second(plan, output))
        self._trials.append(trial)
        self._entries[name] = validation_scores(plan, output.logits) | _costs([trial])
        metric, value = plan.task.main_metric, self._entries[name][plan.task.main_metric]
        result = "" if value is None else f": validation {metric.replace('_f1', '-F1')} {value:.1%}"
        logger.info("Trained %s in %.0f s%s.", name, trial.seconds, result)

    def _save_best_so_far(self) -> None:
        """Save the blend of the candidates so far, so that a kill loses only the next one."""
        if len(self._trials) == self._saved_trials or not self._context.save_best:
            return
        self._saved_trials = len(self._trials)
        clock, best = TimeBudget(), finish(self._plan, self._result(_INTERRUPTED), self._context)
        if best.model:
            self._context.save_best(with_graphs(best.model, best.engines))
        # With one more candidate there will be twice as many blends to fit.
        self._blending_seconds = 2 * clock.elapsed

    def _record_failure(self, name: str, stop: Stop) -> None:
        if stop.failed and not self._timed:
            raise TrainingError(f"{name}: {stop.message}")
        if stop.failed:
            self._findings.append(warn("candidate_failed", f"{name} failed. {stop.message}"))
        self._entries[name] = {"status": "failed", "reason": stop.message.rstrip(".")}

    def _result(self, stop: Stop | None) -> TrainerOutput:
        if not self._trials:
            return TrainerOutput(stop or _INTERRUPTED)
        kept = choose_members(self._plan, self._trials, self._losses) if self._timed else self._trials
        names, outputs = [trial.name for trial in kept], [trial.output for trial in kept]
        logits = [own for output in outputs for own in output.logits]
        chosen = names[0] if len(names) == 1 else f"a blend of {', '.join(names[:-1])} and {names[-1]}"
        details = TrainerDetails(
            refitted=any(output.details.get("refitted") for output in outputs),
            leaderboard=self._leaderboard(kept, logits),
            recipe=chosen_recipe(self._plan.settings, kept),
        )
        chose = [choice for output in outputs for choice in output.chose]
        return TrainerOutput(
            stop or Stop("searched", f"Chose {chosen}."),
            members=[output.members[0] for output in outputs],
            engines=[engine for output in outputs for engine in output.engines or ()],
            logits=logits,
            rows=np.unique(np.concatenate([output.rows for output in outputs])),
            seconds=self._budget.elapsed,
            findings=[*self._downloads.findings, *self._findings, *(item for own in outputs for item in own.findings)],
            details=outputs[-1].details | details,
            chose=list(dict.fromkeys([*chose, "the members"] if len(self._trials) > 1 else chose)),
        )

    def _leaderboard(self, kept: list[Trial], logits: list[np.ndarray]) -> list[LeaderboardEntry]:
        entries: list[LeaderboardEntry] = []
        for name, entry in self._entries.items():
            if name in [trial.name for trial in kept]:
                entries.append({"name": name, "status": "kept", **entry})
            else:
                entries.append({"name": name, "status": "dropped", "reason": "it adds too little", **entry})
        if len(kept) > 1:
            entries.append(
                {"name": "blend", "status": "blend", **validation_scores(self._plan, logits), **_costs(kept)}
            )
        return entries


def _steps_only(progress: Progress) -> Progress:
    """The epochs of several networks would not make one history, so only their steps are shown."""

    def send(event: Event) -> None:
        if progress.send and isinstance(event, StepEnded):
            progress.send(event)

    return replace(progress, send=progress.send and send, log_folder=None)


def _costs(trials: list[Trial]) -> LeaderboardEntry:
    return {
        "seconds": round(sum(trial.seconds for trial in trials), 1),
        "texts_per_second": round(1 / sum(1 / trial.texts_per_second for trial in trials), 1),
        "megabytes": round(sum(trial.megabytes for trial in trials), 1),
    }
