"""The `search` trainer: trains the candidates that the planner finds worth their time, and blends them."""

import logging
import time
from dataclasses import replace

from textclf.errors import DownloadError, SettingsError, TextclfError, TrainingError
from textclf.findings import Finding, warn
from textclf.model.goals import RuleGoals
from textclf.model.records import LeaderboardEntry, TrainerDetails
from textclf.model.stages.blend import Blend
from textclf.support.budget import TimeBudget
from textclf.support.stop import Stop
from textclf.training.context import Interrupted, Progress, RunContext
from textclf.training.events import Event, StepEnded
from textclf.training.planning.plan import Plan
from textclf.training.result import finish, with_graphs
from textclf.training.strategies.auto.blending import Chooser
from textclf.training.strategies.auto.candidate import Candidate, Postponed, Unavailable
from textclf.training.strategies.auto.cascade import with_cascade
from textclf.training.strategies.auto.chosen_recipe import chosen_recipe
from textclf.training.strategies.auto.distillation import train_student
from textclf.training.strategies.auto.downloads import Downloads
from textclf.training.strategies.auto.leaderboard import cost_of_limits, figures, leaderboard
from textclf.training.strategies.auto.limits import Limits
from textclf.training.strategies.auto.lineup import Lineup
from textclf.training.strategies.auto.memory import release_memory
from textclf.training.strategies.auto.planner import Planner
from textclf.training.strategies.auto.storing import in_int8, texts_per_second
from textclf.training.strategies.auto.trial import Trial
from textclf.training.strategies.member_training import converted, train_member, with_open_engine
from textclf.training.trainers.output import TrainerOutput

logger = logging.getLogger("textclf")

# What is left of the budget is for blending and saving.
_TRAINING_SHARE = 0.96
_INTERRUPTED = Stop("interrupted", "Interrupted before every candidate was tried.")


def search(plan: Plan, context: RunContext) -> TrainerOutput:
    return _Search(plan, context).run()


class _Search:
    def __init__(self, plan: Plan, context: RunContext) -> None:
        # Only the model that is chosen in the end gets the decision rule.
        self._plan = replace(plan, goals=RuleGoals())
        self._context = replace(context, progress=_steps_only(context.progress), checkpoints=None)
        seconds = _TRAINING_SHARE * (plan.settings.time_budget or 0.0)
        self._budget = TimeBudget(seconds, spent=max(0.0, time.time() - plan.started))
        self._timed: bool = plan.settings.network["search"]
        self._trials: list[Trial] = []
        self._downloads = Downloads(plan, self._context, self._budget)
        self._limits, self._chooser = Limits(plan), Chooser(plan)
        self._planner = Planner(plan, self._context, self._downloads, self._trials, self._limits, self._seconds_left)
        self._teachers: list[Trial] = []
        self._entries: dict[str, LeaderboardEntry] = {}
        self._findings: list[Finding] = []
        self._blending_seconds, self._saved_trials = 0.0, 0

    def run(self) -> TrainerOutput:
        waiting: list[Candidate] = list(self._plan.settings.network["candidates"])
        if self._timed and not self._limits:
            waiting = [candidate for candidate in waiting if candidate.get("role") != "student"]
        if self._timed and not self._plan.has_enough_validation and not self._limits:
            # Nothing can be compared, so the first that can be trained is kept.
            waiting.sort(key=lambda candidate: candidate["model"] != "frozen")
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
        if not (output := self._result(None)).members:
            raise self._limits.refusal(self._trials)
        return output

    def _release_memory(self) -> None:
        release_memory(trial.output for trial in self._trials)

    def _seconds_left(self) -> float:
        return self._budget.remaining - self._blending_seconds

    def _try(self, candidate: Candidate, later: list[Candidate]) -> None:
        name, role, began = candidate["name"], candidate.get("role", "member"), self._budget.elapsed
        if role == "student":
            self._teachers = self._teachers or self._choose_teachers()
        try:
            plan, seconds = self._planner.prepare(candidate, later, before_waiting=self._save_best_so_far)
            self._release_memory()
            logger.info("Training %s%s.", name, f", for up to {seconds:.0f} s" if seconds else "")
            self._planner.costs.tensorflow_is_set_up |= plan.settings.trainer == "loop"
            context = replace(self._context, allowance=TimeBudget(seconds) if seconds else None)
            output = train_student(plan, context, self._teachers) if role == "student" else train_member(plan, context)
        except TextclfError as error:
            if isinstance(error, DownloadError) or not (self._timed and self._trials):
                raise
            output = TrainerOutput(Stop("error", str(error), failed=True))
        if not output.members or output.stop.failed:
            self._record_failure(name, output.stop)
            return
        self._planner.after_training(candidate, later)
        self._release_memory()
        output = converted(output)
        self._release_memory()
        output = with_open_engine(self._plan, output)
        small = in_int8(self._plan, output) if self._plan.settings.network["int8"] else None
        speed, float_logits = texts_per_second(self._plan, small or output), output.logits[0] if small else None
        trial = Trial(name, small or output, self._budget.elapsed - began, speed, role, float_logits)
        self._trials.append(trial)
        self._entries[name] = figures(self._plan, Lineup([trial]))
        metric, value = plan.space.main_metric, self._entries[name][plan.space.main_metric]
        result = "" if value is None else f": validation {metric.replace('_f1', '-F1')} {value:.1%}"
        logger.info("Trained %s in %.0f s%s.", name, trial.seconds, result)
        if self._limits.max_megabytes and self._timed:
            self._plan_for_size(candidate, trial, later)

    def _plan_for_size(self, candidate: Candidate, trial: Trial, later: list[Candidate]) -> None:
        """Measure the folder, and follow an n-gram model that is too large, but may still teach, with one that fits."""
        if len(self._trials) == 1 and (model := finish(self._plan, trial.output, self._context).model):
            self._limits.measure_folder(model)
        if not (trial.member.is_network or self._limits.has_room_for(Lineup([trial])) or "shrunk" in candidate["name"]):
            later.insert(0, candidate | {"name": f"{trial.name}, shrunk", "max_weights": self._limits.max_weights()})

    def _choose_teachers(self) -> list[Trial]:
        if not self._timed:
            teachers = [trial for trial in self._trials if trial.role == "teacher"]
            if not (teachers and self._plan.has_enough_validation):
                raise SettingsError('A student needs validation rows, and an earlier candidate with role = "teacher".')
            return teachers
        if not (self._trials and self._plan.has_enough_validation):
            raise Unavailable("it has no teacher")
        if self._limits.allow(best := self._chooser.lineup(self._trials)):
            raise Unavailable("the best blend is within the limit")
        return best.blend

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

    def _choice(self) -> tuple[Lineup | None, str]:
        """The model's members, if any keep the limits, and a sentence on what the limits cost."""
        if not self._timed:
            blend = [trial for trial in self._trials if trial.role in ("member", "student")]
            quick = [trial for trial in self._trials if trial.role == "first stage"]
            chosen = with_cascade(self._plan, blend, quick, self._limits.min_speed) if blend else None
            return chosen, ""
        if self._limits.allow(best := self._chooser.lineup(self._planner.encoders.contenders())):
            return best, " The limit cost nothing." if self._limits else ""
        chosen = self._chooser.lineup_within(self._trials, self._limits)
        return chosen, f" {cost_of_limits(self._plan, best, chosen, self._limits)}" if chosen else ""

    def _result(self, stop: Stop | None) -> TrainerOutput:
        chosen, cost = self._choice() if self._trials else (None, "")
        if chosen is None:
            return TrainerOutput(stop or _INTERRUPTED)
        stop = stop or Stop("searched", f"Chose {chosen.describe()}.{cost}{self._planner.advice_on_time()}")
        output = TrainerOutput.joined(stop, [trial.output for trial in chosen.trials], self._budget.elapsed)
        has_student = any(trial.role == "student" for trial in chosen.trials)
        details = TrainerDetails(
            refitted=output.details["refitted"],
            leaderboard=leaderboard(self._plan, self._entries, self._trials, chosen, self._limits),
            recipe=chosen_recipe(self._plan.settings, chosen, self._teachers if has_student else []),
        )
        unfitted = [Blend.even(len(chosen.blend), len(own.space.classes)) for own in self._plan.by_target]
        return replace(
            output,
            blends=chosen.stages(unfitted),
            findings=[*self._downloads.findings, *self._findings, *output.findings],
            details=chosen.blend[-1].output.details | details,
            chose=[*output.chose, *["the members"] * (len(self._trials) > 1), *["the cascade"] * bool(chosen.cascades)],
            # Each candidate, and the blend with it.
            models_compared=output.models_compared + 2 * (len(self._trials) - 1),
        )


def _steps_only(progress: Progress) -> Progress:
    """The epochs of several networks would not make one history, so only their steps are shown."""

    def send(event: Event) -> None:
        if progress.send and isinstance(event, StepEnded):
            progress.send(event)

    return replace(progress, send=progress.send and send, log_folder=None)
