"""Fits the head of a finished model to labelled rows that it has not seen."""

from dataclasses import replace

import numpy as np

from textclf.data.examples import Examples
from textclf.data.opening import representative
from textclf.data.row_facts import text_keys
from textclf.errors import InputError
from textclf.evaluation.assessment import baseline_findings
from textclf.evaluation.by_target import for_each_target, scorers_by_name
from textclf.findings import Finding, about_target, warn, warn_all
from textclf.fitting.calibration import MIN_ROWS
from textclf.fitting.head import fit_head
from textclf.fitting.held_out import HeldOut
from textclf.model.goals import RuleGoals, goals_by_target
from textclf.model.head import Head
from textclf.model.model import Model
from textclf.model.scorer import Scorer
from textclf.readers.table import listed

# Every score of the rows is held in memory, several times over.
_MAX_SCORES = 2**24


def calibrate_targets(scorer: Scorer, data: Examples, goals: RuleGoals) -> tuple[Model, dict[str | None, float]]:
    """`calibrate` for each target that `data` has labels for. The others stay as they are."""
    wanted = checked_goals(scorer.model, goals)
    results = for_each_target(scorer, data, lambda own, rows: calibrate(own, rows, wanted[own.model.head.target]))
    if None in results:
        return results[None][0], {None: results[None][1]}
    if lacking := [name for name, own in wanted.items() if own and name not in results]:
        raise InputError(f"{data.name} has no labels for {lacking[0]!r}, so its rule cannot be chosen. Add them.")
    models = [results[name][0] if name in results else own.model for name, own in scorers_by_name(scorer).items()]
    return scorer.with_model(scorer.model.with_targets(models)).probed(), {
        name: own[1] for name, own in results.items()
    }


def checked_goals(model: Model, goals: RuleGoals) -> dict[str | None, RuleGoals]:
    """Each target's own. What is wrong with them is refused."""
    spaces = {str(head.target): head.member_space for head in model.heads}
    found = goals_by_target(goals, spaces) if model.target_names else dict.fromkeys(spaces, goals)
    for head in model.heads:
        with about_target(head.target):
            found[str(head.target)].checked_for(head.member_space)
    return {head.target: found[str(head.target)] for head in model.heads}


def calibrate(scorer: Scorer, data: Examples, goals: RuleGoals) -> tuple[Model, float]:
    """The scorer's model fitted to `data`, in place of any earlier calibration, and its accuracy there before."""
    head = scorer.model.head
    goals.checked_for(head.member_space)
    held_out = held_out_of(scorer, *usable_rows(scorer.model, data))
    space = head.member_space
    if untested := [space.classes[number] for number in np.flatnonzero(held_out.untested_labels(space))]:
        message = (
            f"{data.name} has no row of {len(untested):,} of the {len(space.classes):,} labels ({listed(untested)}). "
            "They keep their share, and the expected figures say nothing of them."
        )
        held_out = replace(held_out, caveats=[*held_out.caveats, warn("labels_not_validated", message)])
    before = held_out.report(held_out.answered_by(head).answers)
    return with_fitted_head(scorer, head.without_calibration(), held_out, goals=goals), before.accuracy


def held_out_of(scorer: Scorer, data: Examples, caveats: list[Finding]) -> HeldOut:
    model, used_for, compared = scorer.model, [], 1
    if (earlier := model.head.validation) and np.isin(data.facts().keys, model.seen.validation_keys).mean() > 0.5:
        used_for = [item for item in earlier["used_for"] if item != "the calibration"]
        compared = earlier.get("models_compared", 1)
    truth, members = data.encode_labels(model.head.member_space), scorer.members_on(data.rows)
    held_out = HeldOut(data.rows, truth, members, layout=data.about.layout, caveats=caveats)
    return replace(held_out, used_for=used_for, models_compared=compared)


def with_fitted_head(
    scorer: Scorer, head: Head, held_out: HeldOut, *, refit_blend: bool = False, goals: RuleGoals | None = None
) -> Model:
    """The scorer's model with this head, after `fit_head`."""
    head, result, _ = fit_head(head, held_out, refit_blend=refit_blend, goals=goals)
    warn_all([*(item for item in result.warnings if item not in held_out.caveats), *baseline_findings(result)])
    seen = scorer.model.seen
    seen = replace(seen, validation_keys=np.union1d(seen.validation_keys, text_keys(held_out.rows.texts)))
    return scorer.with_model(replace(scorer.model.with_head(head), seen=seen)).probed()


def usable_rows(model: Model, data: Examples) -> tuple[Examples, list[Finding]]:
    """The `new_rows`, or as many of them as can be calibrated on."""
    data, findings = new_rows(model, data, "calibrate", MIN_ROWS)
    if len(data) > (most := _MAX_SCORES // len(model.head.space.classes)):
        findings.append(warn("rows_sampled", f"Calibrating uses a random {most:,} of the {len(data):,} rows."))
        data = data.take(np.sort(np.random.default_rng(0).choice(len(data), most, replace=False)))
    return data, findings


def new_rows(model: Model, data: Examples, purpose: str, fewest: int) -> tuple[Examples, list[Finding]]:
    """Those that stand for real use, and that the model was not trained on."""
    data, findings = representative(data, purpose)
    warn_all(findings)
    rows = np.flatnonzero(~np.isin(text_keys(data.rows.texts), model.seen.training_keys))
    if not (seen := len(data) - len(rows)):
        return data, findings
    message = f"The model was trained on {seen:,} of the {len(data):,} rows of {data.name}, which would flatter it"
    if len(rows) < fewest:
        raise InputError(f"{message}. Give at least {fewest} labelled rows that it has not seen.")
    return data.take(rows), [*findings, warn("rows_left_out", f"{message}. They are left out.")]
