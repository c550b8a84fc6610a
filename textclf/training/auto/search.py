"""Goes through the candidates, cheapest first, giving each the time that it may have."""

import logging
import math
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from textclf.errors import TextclfError, TrainingError
from textclf.findings import Finding, reported
from textclf.recipe import candidate_settings
from textclf.settings import FROM_SCRATCH, Settings
from textclf.stop import Stop
from textclf.training.auto.blending import choose
from textclf.training.auto.costs import Costs
from textclf.training.auto.downloads import Downloads, Unavailable
from textclf.training.auto.repeating import recipe_text
from textclf.training.auto.trial import Trial, scores, texts_per_second, train_candidate
from textclf.training.checkpoint import Checkpoints
from textclf.training.extras import Extras
from textclf.training.plan import Plan
from textclf.training.result import Trained, finish

logger = logging.getLogger("textclf")

Candidate = dict[str, Any]

# What is left of the budget is for blending and saving.
_TRAINING_SHARE = 0.96
_INTERRUPTED = Stop("interrupted", "Interrupted before every candidate was tried.")


def search(plan: Plan, extras: Extras, _: Checkpoints | None) -> Trained:
    return _Search(plan, extras).run()


class _Search:
    def __init__(self, plan: Plan, extras: Extras) -> None:
        self._plan, self._started = plan, time.monotonic() - max(0.0, time.time() - plan.started)
        # Epochs of several networks would not make one history, so only their steps are shown.
        send = extras.send and (lambda event, **details: event == "step" and extras.send(event, **details))  # type: ignore[misc]
        self._extras = replace(extras, send=send, features={}, log_folder=None)
        self._candidates: list[Candidate] = plan.settings.network["candidates"]
        self._timed = plan.settings.network["search"]
        self._downloads, self._costs = Downloads(plan, extras), Costs(plan)
        self._trials: list[Trial] = []
        self._entries: dict[str, dict[str, Any]] = {}
        self._findings: list[Finding] = []
        self._losses: dict[tuple[str, ...], float] = {}
        self._closing_seconds = 0.0

    def run(self) -> Trained:
        try:
            for index, candidate in enumerate(self._candidates):
                if self._extras.interrupted():
                    break
                try:
                    self._try(candidate, self._candidates[index + 1 :])
                except Unavailable as reason:
                    self._entries[candidate["name"]] = {"status": "skipped", "reason": str(reason)}
                    logger.info("Skipping %s: %s.", candidate["name"], reason)
        except KeyboardInterrupt:
            if not self._trials:
                raise
            self._findings.append(reported("interrupted", f"{_INTERRUPTED.message} The best so far was kept."))
            return self._result(_INTERRUPTED)
        if self._extras.interrupted():
            return self._result(_INTERRUPTED)
        if not self._trials:
            reasons = "; ".join(f"{name}: {entry['reason']}" for name, entry in self._entries.items())
            return Trained(Stop("error", f"No candidate gave a model. {reasons}.", failed=True))
        return self._result(None)

    def _seconds(self) -> float:
        return time.monotonic() - self._started - self._downloads.seconds

    def _left(self) -> float:
        return _TRAINING_SHARE * (self._plan.settings.time_budget or 0.0) - self._seconds() - self._closing_seconds

    def _try(self, candidate: Candidate, later: list[Candidate]) -> None:
        settings = self._settings(candidate)
        allowance = self._allowance(candidate, settings, later) if self._timed else None
        if self._trials and self._extras.keep:
            # A kill during what follows then loses only this candidate.
            before = time.monotonic()
            self._extras.keep(finish(self._plan, self._result(_INTERRUPTED), self._extras))
            # With one more candidate there will be twice as many blends to fit.
            self._closing_seconds = 2 * (time.monotonic() - before)
            allowance = allowance and max(0.1, min(allowance, self._left()))
        if settings.trainer == "loop" and settings.takes_encoder and self._timed and not settings.max_rows:
            # The head needs to be only a start, and the time is better spent on steps.
            settings = settings.model_copy(update={"max_rows": self._costs.least_head_rows()})
        started, downloads = time.monotonic(), self._downloads.seconds
        try:
            plan = replace(self._plan, start=self._downloads.start(settings))
            started += self._downloads.seconds - downloads
            logger.info("Training %s%s.", candidate["name"], f", for up to {allowance:.0f} s" if allowance else "")
            trained = train_candidate(plan, replace(self._extras, deadline=allowance and started + allowance))
        except TextclfError as error:
            if not (self._timed and self._trials):
                raise
            trained = Trained(Stop("error", str(error), failed=True))
        if not trained.members or trained.stop.failed:
            if trained.stop.failed and not self._timed:
                raise TrainingError(f"{candidate['name']}: {trained.stop.message}")
            if trained.stop.failed:
                self._findings.append(
                    reported("candidate_failed", f"{candidate['name']} failed. {trained.stop.message}")
                )
            self._entries[candidate["name"]] = {"status": "failed", "reason": trained.stop.message.rstrip(".")}
            return
        trial = Trial(candidate["name"], trained, time.monotonic() - started, texts_per_second(plan, trained))
        entry = {**scores(plan, trained.logits), **_costs([trial])}
        self._trials.append(trial)
        self._entries[trial.name] = entry
        key = "macro_f1" if plan.task.labels_are_independent else "accuracy"
        result = "" if entry[key] is None else f": validation {key.replace('_f1', '-F1')} {entry[key]:.1%}"
        logger.info("Trained %s in %.0f s%s.", trial.name, trial.seconds, result)

    def _settings(self, candidate: Candidate) -> Settings:
        """Raises `Unavailable` for a candidate that does not suit this run."""
        run, name = self._plan.settings, candidate.get("pretrained", FROM_SCRATCH)
        if self._timed and self._trials and not self._plan.can_judge:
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

    def _least_seconds(self, settings: Settings) -> float:
        least = self._costs.least_seconds(settings, None, False)
        if not settings.takes_encoder:
            return least
        if least > self._left():
            # Not even a small network would fit, so the hub need not be asked how large this one is.
            return math.inf
        has_features = any(trial.trained.members[0].settings.takes_encoder for trial in self._trials)
        return self._costs.least_seconds(settings, self._downloads.encoder_weights(settings.pretrained), has_features)

    def _allowance(self, candidate: Candidate, settings: Settings, later: list[Candidate]) -> float:
        """Its share of the time that is left; or all of it, if no later candidate could use the rest."""
        least, left = self._least_seconds(settings), max(self._left(), 0.1)
        if least > left and self._trials:
            needed = f"it needs at least {least:,.0f} s, and " if math.isfinite(least) else ""
            raise Unavailable(f"{needed}only {left:,.0f} s were left")
        share = max(least, candidate.get("time_share", 1.0) * left)
        for other in later:
            with suppress(Unavailable):
                if (
                    other.get("unless") != candidate["name"]
                    and self._least_seconds(self._settings(other)) < left - share
                ):
                    return share
        return left

    def _result(self, stop: Stop | None) -> Trained:
        if not self._trials:
            return Trained(stop or _INTERRUPTED)
        kept = choose(self._plan, self._trials, self._losses) if self._timed else self._trials
        names, parts = [trial.name for trial in kept], [trial.trained for trial in kept]
        logits = [own for part in parts for own in part.logits]
        leaderboard = []
        for name, entry in self._entries.items():
            status = {"status": "kept"} if name in names else {"status": "dropped", "reason": "it adds too little"}
            leaderboard.append({"name": name, **status, **entry})
        if len(kept) > 1:
            leaderboard.append({"name": "blend", "status": "blend", **scores(self._plan, logits), **_costs(kept)})
        chosen = names[0] if len(names) == 1 else f"a blend of {', '.join(names[:-1])} and {names[-1]}"
        details = {
            **parts[-1].details,
            "refitted": any(part.details.get("refitted") for part in parts),
            "leaderboard": leaderboard,
            "recipe": recipe_text(self._plan.settings, kept),
        }
        chose = [choice for part in parts for choice in part.chose] + ["the members"] * (len(self._trials) > 1)
        return Trained(
            stop or Stop("searched", f"Chose {chosen}."),
            [part.members[0] for part in parts],
            [engine for part in parts for engine in part.engines or ()],
            logits,
            np.unique(np.concatenate([part.rows for part in parts])),
            self._seconds(),
            [*self._downloads.findings, *self._findings, *(item for part in parts for item in part.findings)],
            details,
            list(dict.fromkeys(chose)),
        )


def _costs(trials: list[Trial]) -> dict[str, float]:
    return {
        "seconds": round(sum(trial.seconds for trial in trials), 1),
        "texts_per_second": round(1 / sum(1 / trial.texts_per_second for trial in trials), 1),
        "megabytes": round(sum(trial.megabytes for trial in trials), 1),
    }
