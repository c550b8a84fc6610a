"""Checks the data and splits it, before TensorFlow is imported or anything is written.

Data too large for memory is planned on a sample, so that splitting, calibration and the solvers have one code path.
"""

import logging
import time
from dataclasses import dataclass, field, replace

import numpy as np

from textclf.cache.corpus import CachedCorpus
from textclf.datasets.in_memory import Examples
from textclf.datasets.protocol import Dataset
from textclf.datasets.row_facts import text_keys
from textclf.errors import InputError, SettingsError
from textclf.evaluation.data_checks import check_overlap
from textclf.evaluation.leaks import leak_findings
from textclf.evaluation.metrics import unknown_label_findings
from textclf.evaluation.rule_fitting import answering_task
from textclf.findings import Finding
from textclf.readers import Text
from textclf.readers.descriptions import Descriptions
from textclf.runtime.decision_rule import Targets
from textclf.runtime.label_matrix import LabelMatrix
from textclf.runtime.tasks import Task
from textclf.settings import Settings
from textclf.training.planning.checks import (
    fault_findings,
    label_findings,
    require_label_form,
    require_learnable,
    unused_setting_findings,
)
from textclf.training.planning.column_checks import column_findings
from textclf.training.planning.descriptions import described_task, with_descriptions, with_names_to_try
from textclf.training.planning.initialization import Initialization, find_initialization
from textclf.training.planning.label_structure import with_structure
from textclf.training.planning.parent import WarmStart, coverage_findings
from textclf.training.planning.plan import MIN_VALIDATION_ROWS, Plan
from textclf.training.planning.sampled import STREAM_SAMPLE_ROWS, sample_findings, with_stream
from textclf.training.planning.split import fold_rows, held_out_rows, rows_never_held_out
from textclf.training.planning.weights import normalized_weights

# With fewer rows than this, the trainers that can afford it cross-validate.
_FEW_ROWS, _FOLDS = 1500, 5
# What feature columns add to the text is learned from the validation rows, so more of them are needed.
_FEW_ROWS_WITH_COLUMNS = 10_000
# With descriptions and fewer rows than this, trying several encoders would choose by chance.
_ROWS_PER_LABEL_TO_COMPARE = 15
_NOT_MEASURED = Finding(
    "no_labelled_rows",
    "There are no labelled rows, so the model has no measured accuracy, and its scores are not calibrated.",
)


@dataclass(frozen=True, kw_only=True)
class OtherSources:
    """What a run learns from besides its labelled rows."""

    warm_start: WarmStart | None = None
    descriptions: Descriptions = field(default_factory=dict)
    unlabelled: Examples | None = None


def plan_run(
    settings: Settings,
    data: Dataset,
    validation: Examples | None = None,
    others: OtherSources | None = None,
    *,
    min_validation_rows: int = MIN_VALIDATION_ROWS,
    cross_validate: bool = False,
    column_is_named: bool = False,
    started: float | None = None,
) -> Plan:
    """Without `validation`, rows are held out of `data`: one set, or with `cross_validate` five folds."""
    started, others = started or time.time(), others or OtherSources()
    # Only the training loop can read its rows from the cache as it goes.
    streams = settings.trainer == "loop" and not (others.warm_start or others.descriptions)
    streamed = data if isinstance(data, CachedCorpus) and streams else None
    if streamed and settings.refit and validation is not None:
        raise SettingsError(
            f"{data.about.source} is streamed, and a refit cannot add the validation file to it. "
            "Give that file as more DATA, or leave --refit out."
        )
    rows, sample = data.sample(settings.stream_megabytes, STREAM_SAMPLE_ROWS if streamed else None, settings.seed)
    task, findings = _checked_task(settings, sample, others, column_is_named)
    truth, facts, weights = sample.encode_labels(task), data.facts(), np.zeros(0, np.float32)
    if sample.texts:
        weights = normalized_weights(settings, sample, task, truth)
        findings += [*fault_findings(data, sample, facts, settings), *label_findings(sample, task, settings)]
        findings += [*leak_findings(sample.texts, truth), *column_findings(sample)]
    if others.descriptions or others.warm_start:
        findings = [item for item in findings if item.code != "tiny_classes"]
    findings += others.warm_start.findings() if others.warm_start else unused_setting_findings(settings)
    before_download = time.time()
    initialization = _initialization(settings, sample, truth, others)
    plan = Plan(
        initialization=initialization,
        task=task,
        sources=[sample],
        texts=sample.texts,
        truth=truth,
        weights=weights,
        keys=facts.keys[rows],
        training_rows=np.arange(len(sample)),
        folds=[],
        may_teach=_has_student(settings) and not others.warm_start,
        parent=others.warm_start.parent(task, facts.keys[rows]) if others.warm_start else None,
        findings=[*findings, *initialization.findings],
        # A download does not count against a time budget.
        started=started + time.time() - before_download,
    )
    if others.unlabelled is not None:
        plan = _with_unlabelled(plan, others.unlabelled)
    if validation is not None:
        plan = _with_validation_file(plan, validation, facts.keys)
    elif sample.texts:
        # A label with one row in a sample may have more in the whole.
        whole = np.array([facts.label_counts.get(name, 0) for name in task.classes]) <= truth.counts()
        whole[plan.parent.columns if plan.parent else []] = False
        plan = _with_held_out_rows(plan, min_validation_rows, cross_validate, bool(others.descriptions), whole)
    else:
        plan = replace(plan, findings=[*plan.findings, _NOT_MEASURED])
    if others.descriptions:
        plan = with_descriptions(plan, others.descriptions)
    elif settings.trainer == "search" and plan.has_few_rows and not plan.parent:
        plan = with_names_to_try(plan)
    if plan.parent:
        coverage = coverage_findings(plan.parent, plan.truth.subset(plan.validation_rows), task.classes)
        plan = replace(plan, findings=[*plan.findings, *coverage])
    if streamed:
        return with_stream(plan, streamed, held_out=rows[plan.validation_rows] if validation is None else rows[:0])
    return replace(plan, findings=[*plan.findings, *sample_findings(settings.builder, data, len(sample))])


def _checked_task(
    settings: Settings, sample: Examples, others: OtherSources, column_is_named: bool
) -> tuple[Task, list[Finding]]:
    if not sample.texts and (others.warm_start or not others.descriptions):
        raise InputError(
            f"{sample.name}: there are no rows to train on. Give at least one text for each of two labels."
        )
    require_label_form(sample, settings.multi_label)
    task, known = Task.from_labels(sample.labels, settings.multi_label), len(others.descriptions)
    if others.warm_start:
        task, known = others.warm_start.task(sample), known + len(others.warm_start.model.trained_task.classes)
    if others.descriptions:
        task = described_task(task if sample.texts else None, others.descriptions, settings)
    findings = require_learnable(sample, task, known, column_is_named=column_is_named)
    # A model that the run goes on from knows the order and the names of its labels.
    layout = (others.warm_start.model.layout if others.warm_start else {}) | sample.about.layout
    return with_structure(task, layout, settings), findings


def _initialization(settings: Settings, sample: Examples, truth: LabelMatrix, others: OtherSources) -> Initialization:
    if start := others.warm_start:
        return Initialization(settings, start.model.takes_pairs, start.text_rules(sample.texts))
    # The language is that of real texts, if there are any. Labels are often in English whatever the texts are in.
    unlabelled = others.unlabelled.texts if others.unlabelled else []
    described: list[Text] = [text for texts in others.descriptions.values() for text in texts]
    can_compare = len(sample) >= _ROWS_PER_LABEL_TO_COMPARE * len(truth.names) or not others.descriptions
    texts = sample.texts if can_compare else [*sample.texts, *unlabelled] or described or [""]
    return find_initialization(settings, texts, truth if can_compare else None)


def _with_unlabelled(plan: Plan, data: Examples) -> Plan:
    if not data.texts:
        raise InputError(f"{data.name} has no texts. Give some, or leave it out.")
    if isinstance(data.texts[0], str) == plan.initialization.paired:
        raise InputError(
            f"Only one of {plan.sources[0].name} and {data.name} has pairs of texts. Give both in one form."
        )
    settings, candidates = plan.settings, plan.settings.network.get("candidates", ())
    has_head = settings.trainer == "head" or any(candidate["model"] == "frozen" for candidate in candidates)
    if not (plan.may_teach or (has_head and settings.starts_pretrained and plan.gains_from_unlabelled)):
        message = (
            "The unlabelled texts had no effect. They help frozen and auto where each text has one label and the "
            "rows are few, and auto under max_megabytes or min_speed."
        )
        return replace(plan, findings=[*plan.findings, Finding("unused_setting", message)])
    return replace(plan, unlabelled=list(dict.fromkeys(data.texts)))


def with_rule_targets(plan: Plan, targets: Targets) -> Plan:
    """The plan with targets for its decision rule. What is wrong with them is refused now, not after training."""
    task, targets = answering_task(plan.task, targets)
    if not plan.has_enough_validation:
        raise InputError(
            "A decision rule is chosen on validation rows, and this run has too few. Give --validation rows, or "
            "leave the targets out and use textclf calibrate later."
        )
    findings = plan.findings
    if set(plan.truth.names) <= set(task.classes):
        findings = [item for item in findings if item.code != "unknown_labels"]
    return replace(plan, rule_targets=targets, findings=findings)


def _has_student(settings: Settings) -> bool:
    network = settings.network
    is_tried = not network.get("search") or network.get("max_megabytes") or network.get("min_speed")
    return bool(is_tried) and any(candidate.get("role") == "student" for candidate in network.get("candidates", ()))


def _with_held_out_rows(
    plan: Plan, min_validation_rows: int, cross_validate: bool, described: bool, whole_labels: np.ndarray
) -> Plan:
    settings, groups, count, findings = plan.settings, plan.sources[0].about.groups, len(plan.texts), [*plan.findings]
    # Pairs are linked by their first text: one sentence with several aspects would otherwise be on both sides.
    links = [text_keys(text[0] for text in plan.texts) if plan.initialization.paired else plan.keys]
    links += [] if groups is None else [np.array(groups, dtype=object)]
    # Rows that were picked for being hard would make the model look worse than it is.
    picked = np.array(plan.sources[0].about.picked or [False] * count)
    barred = picked | np.isin(plan.keys, plan.parent.model.training_keys if plan.parent else plan.keys[:0])
    if picked.any():
        message = "%d rows were picked for being hard, so only the other %d validate."
        logging.getLogger("textclf").info(message, picked.sum(), count - picked.sum())
    is_solver_with_columns = settings.trainer != "search" and plan.layout.get("feature_columns")
    few = _FEW_ROWS_WITH_COLUMNS if is_solver_with_columns else _FEW_ROWS
    if cross_validate or (settings.trainer != "loop" and settings.validation_fraction and count < few):
        folds = fold_rows(plan.truth, links, _FOLDS, settings.seed, barred, described=described)
        # A student can be scored only on rows that none of its teachers saw.
        folds = folds[:1] if plan.may_teach and plan.unlabelled and not cross_validate else folds
    else:
        folds = [held_out_rows(plan.truth, links, settings.validation_fraction, settings.seed, barred)]
    # A weight of 0 is scikit-learn's way to drop a row, so such a row must not choose the best epoch.
    folds = [rows for fold in folds if len(rows := fold[plan.weights[fold] > 0])]
    held_out = sum(map(len, folds))
    if settings.validation_fraction and held_out < min_validation_rows:
        message = (
            f"Too few rows to validate: only {held_out} of {count:,} could be held out. All rows are used for a "
            "fixed number of steps, and there is no validation score. Add rows, or evaluate on other data."
        )
        return replace(plan, findings=[*findings, Finding("no_validation", message)])
    if 0 < held_out < MIN_VALIDATION_ROWS:
        message = f"Only {held_out} of {count} rows are held out, so validation scores say little. Add rows."
        findings.append(Finding("few_validation_rows", message))
    training_rows = np.setdiff1d(plan.training_rows, folds[0]) if len(folds) == 1 else plan.training_rows
    hard = rows_never_held_out(plan.truth, links, whole_labels, cross_validates=len(folds) > 1)
    hard = hard[(plan.weights[hard] > 0) & ~barred[hard]] if held_out and not described else hard[:0]
    # As large a share of them stands in the score as of the other rows.
    share = held_out / max(1, int(np.count_nonzero(plan.weights)) - len(hard))
    counted = np.sort(np.random.default_rng(settings.seed).permutation(hard)[: round(share * len(hard))])
    if len(counted):
        how = "They count" if len(counted) == len(hard) else f"In proportion, {len(counted):,} of them count"
        message = (
            f"{len(hard):,} of the {count:,} rows could not be validated, since their label has too few different "
            f"texts or groups. {how} as wrong in the final validation score. The scores of each epoch, the calibration "
            "and --min-precision leave them out, and so lean high. Add rows for the rare labels, or merge them."
        )
        findings.append(Finding("rows_not_validated", message))
    return replace(plan, training_rows=training_rows, folds=folds, unvalidated_rows=counted, findings=findings)


def _with_validation_file(plan: Plan, validation: Examples, training_keys: np.ndarray) -> Plan:
    data, task, count = plan.sources[0], plan.task, len(plan.texts)
    findings, keys = [], text_keys(validation.texts)
    if plan.parent and (seen := np.isin(keys, plan.parent.model.training_keys)).any():
        message = f"The earlier model trained on {seen.sum():,} of the {len(keys):,} rows of {validation.name}"
        if seen.all():
            raise InputError(f"{message}, so they cannot validate the new one. Give other rows, or none.")
        findings.append(Finding("rows_left_out", f"{message}, so they are left out of it."))
        validation, keys = validation.take(np.flatnonzero(~seen)), keys[~seen]
    truth = validation.encode_labels(task)
    if validation.texts and isinstance(validation.texts[0], str) == plan.initialization.paired:
        raise InputError(f"Only one of {data.name} and {validation.name} has pairs of texts. Give both in one form.")
    if not (truth.labels < len(task.classes)).any():
        raise InputError(
            f"{validation.name}: no row has a label that occurs in {data.name}, so it cannot validate the model. "
            "Check its label column."
        )
    findings += unknown_label_findings(task, truth) + check_overlap(keys, training_keys, validation.name, data.name)
    rows, labels = np.append(plan.truth.rows, truth.rows + count), np.append(plan.truth.labels, truth.labels)
    return replace(
        plan,
        sources=[data, validation],
        texts=data.texts + validation.texts,
        truth=LabelMatrix(rows, labels, count + len(validation), truth.names),
        # Validation rows are trained on only in a refit.
        weights=np.append(plan.weights, normalized_weights(plan.settings, validation, task, truth)),
        keys=np.append(plan.keys, keys),
        folds=[np.arange(count, count + len(validation))],
        findings=[*plan.findings, *findings],
    )
