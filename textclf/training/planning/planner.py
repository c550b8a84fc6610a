"""Checks the data and splits it, before TensorFlow is imported or anything is written.

Data too large for memory is planned on a sample, so that splitting, calibration and the solvers have one code path.
"""

import time
from dataclasses import replace
from functools import partial

import numpy as np

from textclf.data.cache.corpus import CachedCorpus
from textclf.data.dataset import Dataset
from textclf.data.examples import Examples
from textclf.data.label_matrix import LabelMatrix
from textclf.errors import InputError, SettingsError
from textclf.findings import Finding, about_target
from textclf.model.goals import RuleGoals, goals_by_target
from textclf.readers import Text
from textclf.settings import Settings
from textclf.training.planning.base_model import Base, text_rules_of
from textclf.training.planning.checks import (
    unused_setting_findings,
    with_case_if_it_decides,
)
from textclf.training.planning.column_checks import column_findings
from textclf.training.planning.descriptions import in_spelling_of, with_descriptions, with_names_to_try
from textclf.training.planning.initialization import Initialization, find_initialization
from textclf.training.planning.model_labels import teacher_of, without_overruled
from textclf.training.planning.plan import Plan
from textclf.training.planning.sampled import STREAM_SAMPLE_ROWS, repeats_in_stream, sample_findings, with_stream
from textclf.training.planning.several_targets import joint_space, with_targets
from textclf.training.planning.spaces import checked_space, data_findings
from textclf.training.planning.targets import require_known_targets
from textclf.training.planning.validation import with_held_out_rows, with_misspelt_copies, with_validation_file
from textclf.training.planning.weights import normalized_weights
from textclf.training.spec import TrainSpec

# With descriptions and fewer rows than this, trying several encoders would choose by chance.
_ROWS_PER_LABEL_TO_COMPARE = 15
_NOT_MEASURED = Finding(
    "no_labelled_rows",
    "There are no labelled rows, so the model has no measured accuracy, and its scores are not calibrated.",
)


def plan_run(
    spec: TrainSpec,
    data: Dataset,
    validation: Examples | None = None,
    unlabelled: Examples | None = None,
    *,
    started: float | None = None,
) -> Plan:
    """Without `validation`, rows are held out of `data`."""
    started, settings, base, (descriptions, findings) = (
        started or time.time(),
        spec.settings,
        spec.base_model,
        spec.descriptions,
    )
    if spec.has_times:
        _require_latest_can_validate(spec, validation)
    # Only the training loop can read its rows from the cache as it goes.
    streams = settings.trainer == "loop" and not (base or descriptions)
    streamed = data if isinstance(data, CachedCorpus) and streams else None
    if streamed and settings.refit and validation is not None:
        raise SettingsError(
            f"{data.about.source} is streamed, and a refit cannot add the validation file to it. "
            "Give that file as more DATA, or leave --refit out."
        )
    numbers, sample = data.sample(settings.stream_megabytes, STREAM_SAMPLE_ROWS if streamed else None, settings.seed)
    if (teacher := teacher_of(sample, validation)) and sample is data:
        data = sample = without_overruled(sample, validation)
        numbers = np.arange(len(sample))
    spec, case_findings = with_case_if_it_decides(spec, sample)
    descriptions, spelling_findings = in_spelling_of(sample, descriptions)
    settings, findings = spec.settings, [*findings, *case_findings, *spelling_findings]
    require_known_targets(settings, list(sample.labels.targets))
    has_targets = bool(sample.labels.targets or (base and base.target_names))
    space, label_warnings = joint_space(spec, sample) if has_targets else checked_space(spec, sample, descriptions)
    truth, facts, rows, findings = sample.encode_labels(space), data.facts(), sample.rows, [*findings, *label_warnings]
    if len(sample):
        rows = replace(rows, weights=normalized_weights(settings, sample, space, truth))
        findings += [] if has_targets else data_findings(data, sample, space, truth, settings)
        findings += column_findings(sample)
    if descriptions or base:
        findings = [item for item in findings if item.code != "tiny_classes"]
    findings += [] if base else unused_setting_findings(settings)
    before_download = time.time()
    initialization = _initialization(spec, rows.texts, truth, unlabelled.rows.texts if unlabelled else [])
    plan = Plan(
        initialization=initialization,
        space=space,
        datasets=[sample],
        rows=rows,
        truth=truth,
        keys=facts.keys[numbers],
        training_rows=np.arange(len(sample)),
        folds=[],
        may_teach=_has_student(settings) and not base,
        base_model=Base.of(base, spec, space, facts.keys[numbers]) if base else None,
        findings=[*findings, *initialization.findings, *(teacher.findings() if teacher else ())],
        teacher=teacher,
        # A download does not count against a time budget.
        started=started + time.time() - before_download,
    )
    if plan.base_model and not plan.layout.get("as_released"):
        plan.base_model.require_summary_for_new_labels()
    if unlabelled is not None:
        plan = _with_unlabelled(plan, unlabelled)
    find_repeats = partial(repeats_in_stream, streamed, numbers) if streamed else None
    if validation is not None:
        plan = with_validation_file(plan, validation, facts.keys, find_repeats)
    elif plan.layout.get("feature_columns") and not (settings.validation_fraction or spec.cross_validate or base):
        raise SettingsError(
            "The feature columns are weighed against the text on validation rows, and validation_fraction=0 leaves "
            "none. Leave it out, and set refit to train on every row."
        )
    elif len(sample):
        # A label with one row in a sample may have more in the whole.
        whole = np.array([facts.label_counts.get(name, 0) for name in space.classes]) <= truth.counts()
        whole[plan.base_model.labels.columns if plan.base_model else []] = False
        plan = with_held_out_rows(plan, spec, whole, find_repeats)
    else:
        plan = plan.with_findings([_NOT_MEASURED])
    plan = with_targets(plan, spec) if has_targets else plan
    kinds = [own.space.kind for own in plan.by_target]
    if "single_label" in kinds and settings.calibrate and settings.doubt_new_words:
        plan = with_misspelt_copies(plan)
    if descriptions:
        plan = with_descriptions(plan, descriptions)
    elif settings.trainer == "search" and plan.has_few_rows and not (base or has_targets):
        plan = with_names_to_try(plan)
    plan = _with_goals_by_target(plan, spec.goals) if has_targets else _with_goals(_with_coverage(plan), spec.goals)
    if streamed:
        return with_stream(plan, streamed, numbers)
    return plan.with_findings(sample_findings(settings.builder, data, len(sample)))


def _require_latest_can_validate(spec: TrainSpec, validation: Examples | None) -> None:
    if validation is not None:
        raise InputError(
            "With dates, the latest rows validate, so there is no place for validation data too. Add its rows to the "
            "training data, or leave the dates out."
        )
    if _has_student(spec.settings) and not spec.base_model:
        raise SettingsError(
            "Under max_megabytes or min_speed, auto cannot learn its validation rows, so it would lose the latest. "
            "Leave the limit or the dates out."
        )


def _initialization(spec: TrainSpec, texts: list[Text], truth: LabelMatrix, unlabelled: list[Text]) -> Initialization:
    if base := spec.base_model:
        return Initialization(spec.settings, base.takes_pairs, text_rules_of(base, texts))
    # The language is that of real texts, if there are any. Labels are often in English whatever the texts are in.
    descriptions = spec.descriptions[0]
    if len(texts) >= _ROWS_PER_LABEL_TO_COMPARE * len(truth.names) or not descriptions:
        return find_initialization(spec.settings, texts, truth)
    described: list[Text] = [text for own in descriptions.values() for text in own]
    return find_initialization(spec.settings, [*texts, *unlabelled] or described or [""], None)


def _with_unlabelled(plan: Plan, data: Examples) -> Plan:
    if not (texts := data.rows.texts):
        raise InputError(f"{data.name} has no texts. Give some, or leave it out.")
    if isinstance(texts[0], str) == plan.initialization.paired:
        raise InputError(
            f"Only one of {plan.datasets[0].name} and {data.name} has pairs of texts. Give both in one form."
        )
    settings, candidates = plan.settings, plan.settings.network.get("candidates", ())
    has_head = settings.trainer == "head" or any(candidate["model"] == "frozen" for candidate in candidates)
    may_help = plan.gains_from_unlabelled or plan.teacher
    if not (plan.may_teach or (has_head and settings.starts_pretrained and may_help)):
        message = (
            "The unlabelled texts had no effect. They help frozen and auto where each text has one label and the "
            "rows are few, and auto under max_megabytes or min_speed."
        )
        return plan.with_findings([Finding("unused_setting", message)])
    return replace(plan, unlabelled=list(dict.fromkeys(texts)))


def _with_coverage(plan: Plan) -> Plan:
    base, are_new_rows = plan.base_model, len(plan.datasets) == 1
    return plan.with_findings(base.coverage_findings(plan.validation_truth, are_new_rows=are_new_rows) if base else [])


def _with_goals_by_target(plan: Plan, asked: RuleGoals) -> Plan:
    goals, targets = goals_by_target(asked, {target.name: target.space for target in plan.targets}), []
    for target, own in zip(plan.targets, plan.by_target, strict=True):
        with about_target(target.name):
            checked = _with_goals(_with_coverage(replace(own, findings=target.findings)), goals[target.name])
        targets.append(
            replace(target, goals=checked.goals, findings=[item.about(target.name) for item in checked.findings])
        )
    return replace(plan, targets=targets).with_findings([item for target in targets for item in target.findings])


def _with_goals(plan: Plan, asked: RuleGoals) -> Plan:
    """What is wrong with the goals of the decision rule is refused now, not after training."""
    space, goals = asked.added_to(plan.base_model.head.goals if plan.base_model else RuleGoals()).checked_for(
        plan.space
    )
    if asked and plan.validates_on_model_labels:
        raise InputError(
            "A model gave these labels, and they cannot show a precision or a recall. Add rows that people labelled, "
            "or leave the targets out and use textclf calibrate later."
        )
    if asked and not plan.has_enough_validation:
        raise InputError(
            "A decision rule is chosen on validation rows, and this run has too few. Give --validation rows, or "
            "leave the targets out and use textclf calibrate later."
        )
    base = plan.base_model
    if (
        asked
        and base
        and plan.replays
        and len(base.labels.new_columns)
        and len(plan.datasets) == 1
        and not space.labels_compete
    ):
        raise InputError(
            "Rows that were gathered for a new label cannot choose a rule for texts of every kind. Give --validation "
            "rows, or leave the targets out and use textclf calibrate later."
        )
    if goals and set(plan.truth.names) <= set(space.classes):
        plan = replace(plan, findings=[item for item in plan.findings if item.code != "unknown_labels"])
    return replace(plan, goals=goals) if asked else plan


def _has_student(settings: Settings) -> bool:
    network = settings.network
    is_tried = not network.get("search") or network.get("max_megabytes") or network.get("min_speed")
    return bool(is_tried) and any(candidate.get("role") == "student" for candidate in network.get("candidates", ()))
