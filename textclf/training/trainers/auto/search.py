"""The `search` trainer: goes through the candidates, cheapest first, giving each the time that it may have."""

import logging
import math
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from textclf.budget import TimeBudget
from textclf.errors import TextclfError, TrainingError
from textclf.findings import Finding, warn
from textclf.recipe import candidate_settings
from textclf.runtime.records import LeaderboardEntry, TrainerDetails
from textclf.settings import FROM_SCRATCH, Settings
from textclf.stop import Stop
from textclf.training.context import Progress, RunContext
from textclf.training.events import Event, StepEnded
from textclf.training.planning.plan import Plan
from textclf.training.result import TrainerOutput, finish, with_graphs
from textclf.training.trainers.auto.blending import choose_members
from textclf.training.trainers.auto.chosen_recipe import chosen_recipe
from textclf.training.trainers.auto.costs import Costs
from textclf.training.trainers.auto.downloads import Downloads, Unavailable
from textclf.training.trainers.auto.trial import Trial, texts_per_second, train_candidate, validation_scores

logger = logging.getLogger("textclf")

Candidate = dict[str, Any]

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
        self._candidates: list[Candidate] = plan.settings.network["candidates"]
        # A recipe with `search = false` trains and keeps every candidate, however long that takes.
        self._timed: bool = plan.settings.network["search"]
        self._downloads, self._costs = Downloads(plan, context.progress, self._budget), Costs(plan)
        self._trials: list[Trial] = []
        self._entries: dict[str, LeaderboardEntry] = {}
        self._findings: list[Finding] = []
        self._losses: dict[tuple[str, ...], float] = {}
        self._blending_seconds = 0.0

    def run(self) -> TrainerOutput:
        try:
            for index, candidate in enumerate(self._candidates):
                if self._context.interrupted():
                    break
                try:
                    self._try(candidate, self._candidates[index + 1 :])
                except Unavailable as reason:
                    self._entries[candidate["name"]] = {"status": "skipped", "reason": str(reason)}
                    logger.info("Skipping %s: %s.", candidate["name"], reason)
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
        name, settings = candidate["name"], self._settings(candidate)
        seconds = self._allowance(candidate, settings, later) if self._timed else None
        if self._save_best_so_far() and seconds:
            seconds = max(0.1, min(seconds, self._seconds_left()))
        if settings.trainer == "loop" and settings.takes_encoder and self._timed and not settings.max_rows:
            # The head needs to be only a start, and the time is better spent on steps.
            settings = settings.model_copy(update={"max_rows": self._costs.min_head_rows()})
        began = self._budget.elapsed
        try:
            plan = replace(self._plan, initialization=self._downloads.initialization(settings))
            allowance = TimeBudget(seconds, spent=self._budget.elapsed - began) if seconds else None
            logger.info("Training %s%s.", name, f", for up to {seconds:.0f} s" if seconds else "")
            self._costs.tensorflow_is_set_up |= settings.trainer != "svm"
            output = train_candidate(plan, replace(self._context, allowance=allowance))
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

    def _save_best_so_far(self) -> bool:
        """Save the blend of the candidates so far, so that a kill loses only the next one. False if there is none."""
        if not (self._trials and self._context.save_best):
            return False
        clock, best = TimeBudget(), finish(self._plan, self._result(_INTERRUPTED), self._context)
        if best.model:
            self._context.save_best(with_graphs(best.model, best.engines))
        # With one more candidate there will be twice as many blends to fit.
        self._blending_seconds = 2 * clock.elapsed
        return True

    def _record_failure(self, name: str, stop: Stop) -> None:
        if stop.failed and not self._timed:
            raise TrainingError(f"{name}: {stop.message}")
        if stop.failed:
            self._findings.append(warn("candidate_failed", f"{name} failed. {stop.message}"))
        self._entries[name] = {"status": "failed", "reason": stop.message.rstrip(".")}

    def _settings(self, candidate: Candidate) -> Settings:
        """The candidate's settings. Raises `Unavailable` if it does not suit this run."""
        run, name = self._plan.settings, candidate.get("pretrained", FROM_SCRATCH)
        if self._timed and self._trials and not self._plan.has_enough_validation:
            raise Unavailable("there are too few validation rows to compare it on")
        if candidate.get("unless") in [trial.name for trial in self._trials]:
            raise Unavailable(f"{candidate['unless']} took its place")
        if name == "auto" and run.pretrained == FROM_SCRATCH:
            raise Unavailable("it needs a checkpoint, and pretrained is scratch")
        if name == "auto" and run.pretrained == "auto":
            if candidate.get("english_only") and not self._downloads.texts_are_english:
                raise Unavailable("the texts are not English")
            return candidate_settings(run, candidate, self._downloads.default_name)
        return candidate_settings(run, candidate, run.pretrained if name == "auto" else name)

    def _min_seconds(self, settings: Settings) -> float:
        least = self._costs.min_seconds(settings, None, False)
        if not settings.takes_encoder:
            return least
        if least > self._seconds_left():
            # Not even a small network would fit, so the hub need not be asked how large this one is.
            return math.inf
        has_features = any(trial.output.members[0].settings.takes_encoder for trial in self._trials)
        return self._costs.min_seconds(settings, self._downloads.encoder_weights(settings.pretrained), has_features)

    def _allowance(self, candidate: Candidate, settings: Settings, later: list[Candidate]) -> float:
        """The candidate's seconds: its share of what is left, or all of it if no later one could use the rest."""
        least, left = self._min_seconds(settings), max(self._seconds_left(), 0.1)
        if least > left and self._trials:
            needed = f"it needs at least {least:,.0f} s, and " if math.isfinite(least) else ""
            raise Unavailable(f"{needed}only {left:,.0f} s were left")
        share = max(least, candidate.get("time_share", 1.0) * left)
        for other in later:
            with suppress(Unavailable):
                if other.get("unless") != candidate["name"] and self._min_seconds(self._settings(other)) < left - share:
                    return share
        return left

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
