"""Plans a run with several targets: each is checked as if it were alone, and all share one split."""

from dataclasses import replace

import numpy as np

from textclf.data.examples import Examples
from textclf.data.label_matrix import LabelMatrix
from textclf.data.targets import by_target
from textclf.errors import InputError, option
from textclf.evaluation.metrics import unknown_label_findings
from textclf.findings import Finding, about_target
from textclf.model.model import LogitColumns
from textclf.readers.table import listed
from textclf.training.planning.base_model import Base
from textclf.training.planning.plan import Plan
from textclf.training.planning.spaces import checked_space, data_findings
from textclf.training.planning.targets import JointSpace, Target, class_weight_for, encode_target, settings_for
from textclf.training.planning.validation import unvalidated_findings
from textclf.training.planning.weights import class_weights, row_weights
from textclf.training.spec import TrainSpec

# These are about the texts, and so would be said once for each target.
_ABOUT_TEXTS = ("duplicates", "empty_texts")


def joint_space(spec: TrainSpec, sample: Examples) -> tuple[JointSpace, list[Finding]]:
    if spec.label_descriptions is not None:
        raise InputError(f"{option('label_descriptions')} describes one target's labels. With several, leave it out.")
    given, base = by_target(sample), spec.base_model
    if base and set(given) != set(base.target_names):
        raise InputError(
            f"{spec.base_name} has the targets {listed(base.target_names) or 'of one column'}, and {sample.name} has "
            f"labels for {listed(list(given)) or 'one'}. They share the model, so give rows for each, or train afresh."
        )
    spaces = {}
    findings: list[Finding] = []
    for name in base.target_names if base else given:
        data = given[name].data
        with about_target(name):
            settings = settings_for(spec.settings, name, data.labels)
            spaces[name], own = checked_space(_spec_for(spec, name), data, {}, settings)
        own += data_findings(data, data, spaces[name], data.encode_labels(spaces[name]), settings)
        said = {item.code for item in findings if item.code in _ABOUT_TEXTS}
        findings += [item if item.code in _ABOUT_TEXTS else item.about(name) for item in own if item.code not in said]
    return JointSpace.of(spaces), findings


def with_targets(plan: Plan, spec: TrainSpec) -> Plan:
    """The plan, once it is split, with what it needs of each target."""
    joint = plan.space
    assert isinstance(joint, JointSpace)
    columns = zip(joint.parts, joint.columns, strict=True)
    targets = [_target(plan, spec, joint, name, number, own) for number, (name, own) in enumerate(columns)]
    return replace(
        plan, targets=targets, findings=[item for item in plan.findings if item.code != "rows_not_validated"]
    )


def _spec_for(spec: TrainSpec, name: str) -> TrainSpec:
    return replace(spec, base_model=spec.base_model and spec.base_model.for_target(name), labels_are_named=True)


def _target(plan: Plan, spec: TrainSpec, joint: JointSpace, name: str, number: int, columns: LogitColumns) -> Target:
    space, data = joint.parts[name], plan.datasets[0]
    truth, *validation = (encode_target(space, own.labels, name) for own in plan.datasets)
    truth = truth.followed_by(validation[0]) if validation else truth
    is_given = np.array([name in row for own in plan.datasets for row in own.labels.values])
    settings = class_weight_for(spec.settings, name, joint.parts)
    weights = row_weights(class_weights(settings, data.name, space, truth.counts()), truth) * is_given
    weights[truth.rows[truth.labels >= len(space.classes)]] = 0
    if not (weights * plan.weights)[plan.training_rows].any():
        raise InputError(f"{data.name}: no row that trains has a weight above 0 and a label for {name!r}. Add some.")
    unvalidated, base = _rows_of_unvalidated_labels(plan, truth), _spec_for(spec, name).base_model
    findings = unknown_label_findings(space, validation[0]) if validation else []
    return Target(
        name=name,
        number=number,
        space=space,
        columns=columns,
        truth=truth,
        is_given=is_given,
        weights=(weights / weights[weights > 0].mean()).astype(np.float32),
        base_model=Base.of(base, spec, space, plan.keys[: len(data)]) if base else None,
        unvalidated_rows=unvalidated,
        findings=[*findings, *unvalidated_findings(len(unvalidated), len(unvalidated), int(is_given.sum()))],
    )


def _rows_of_unvalidated_labels(plan: Plan, truth: LabelMatrix) -> np.ndarray:
    """A row that another target's rare label kept from validating does not count against this one."""
    own, is_missing = truth.subset(plan.unvalidated_rows), truth.subset(plan.validation_rows).counts() == 0
    return plan.unvalidated_rows[np.unique(own.rows[is_missing[own.labels]])]
