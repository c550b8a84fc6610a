"""The figures by which a search reports its candidates and its choice."""

from textclf.evaluation.metrics import Evaluation
from textclf.model.records import LeaderboardEntry
from textclf.training.planning.plan import Plan
from textclf.training.strategies.auto.limits import Limits
from textclf.training.strategies.auto.lineup import Lineup
from textclf.training.strategies.auto.trial import Trial
from textclf.training.trainers.output import held_out


def figures(plan: Plan, lineup: Lineup) -> LeaderboardEntry:
    entry: LeaderboardEntry = {"accuracy": None, "macro_f1": None, "log_loss": None}
    if lineup.blend[0].output.logits:
        answered = zip(plan.by_target, lineup.validation_answers(plan), strict=True)
        results = [held_out(own).report(answers) for own, answers in answered if len(own.validation_rows)]
        entry = {"accuracy": _mean(results, "accuracy"), "macro_f1": _mean(results, "macro_f1")}
        entry["log_loss"] = _mean(results, "log_loss")
    return entry | {
        "seconds": round(sum(trial.seconds for trial in lineup.trials), 1),
        "texts_per_second": round(lineup.texts_per_second, 1),
        "megabytes": round(lineup.megabytes, 2),
    }


def _mean(by_target: list[Evaluation], name: str) -> float | None:
    values = [result[name] for result in by_target]
    return None if None in values else sum(values) / len(values)


def leaderboard(
    plan: Plan, entries: dict[str, LeaderboardEntry], trials: list[Trial], chosen: Lineup, limits: Limits
) -> list[LeaderboardEntry]:
    """Each candidate's entry with what became of it, and then those of the blend and of the cascade."""
    fates: dict[str, LeaderboardEntry] = {}
    for trial in trials:
        reason = "it adds too little" if limits.allow(Lineup([trial])) else "it is beyond the limit"
        status = "kept" if trial in chosen.blend else "first stage" if trial in chosen.helpers else None
        fates[trial.name] = {"status": status} if status else {"status": "dropped", "reason": reason}
    rows: list[LeaderboardEntry] = [{"name": name, **fates.get(name, {}), **entry} for name, entry in entries.items()]
    if len(chosen.blend) > 1:
        rows.append({"name": "blend", "status": "blend", **figures(plan, Lineup(chosen.blend))})
    if chosen.cascades:
        rows.append({"name": "cascade", "status": "cascade", **figures(plan, chosen), "passed_on": chosen.passed_on})
    return rows


def cost_of_limits(plan: Plan, best: Lineup, chosen: Lineup, limits: Limits) -> str:
    """A sentence that compares the chosen model with the best of those that were tried."""
    metric, without = plan.space.main_metric, figures(plan, best)
    ours, theirs = figures(plan, chosen)[metric], without[metric]
    if ours is None or theirs is None or ours >= theirs:
        return "The limit cost no accuracy against the other candidates."
    return (
        f"The limit cost at least {100 * (theirs - ours):.1f} points: without it, {theirs:.1%} is reached at "
        f"{limits.megabytes(best):,.1f} MB and {best.texts_per_second:,.0f} texts a second."
    )
