"""Finds the label space of a run's rows, and says what is doubtful about them."""

from textclf.data.dataset import Dataset
from textclf.data.examples import Examples
from textclf.data.label_matrix import LabelMatrix
from textclf.errors import InputError
from textclf.evaluation.leaks import leak_findings
from textclf.findings import Finding
from textclf.model.labels.kinds import space_of, with_structure
from textclf.model.labels.space import LabelSpace
from textclf.readers.descriptions import Descriptions
from textclf.settings import Settings
from textclf.training.planning.base_model import grown_space
from textclf.training.planning.checks import (
    fault_findings,
    label_findings,
    require_label_form,
    require_learnable,
    require_whole_labels,
)
from textclf.training.planning.descriptions import described_space
from textclf.training.spec import TrainSpec


def checked_space(
    spec: TrainSpec, sample: Examples, descriptions: Descriptions, settings: Settings | None = None
) -> tuple[LabelSpace, list[Finding]]:
    """`settings` are those of one of several targets."""
    settings, base = settings or spec.settings, spec.base_model
    multi_label = None if isinstance(settings.multi_label, dict) else settings.multi_label
    if not len(sample) and (base or not descriptions):
        raise InputError(
            f"{sample.name}: there are no rows to train on. Give at least one text for each of two labels."
        )
    require_label_form(sample, multi_label)
    space, known = space_of(sample.labels, multi_label), len(descriptions)
    if base:
        space, known = grown_space(base, spec.base_name, sample), known + len(base.head.member_space.classes)
    else:
        require_whole_labels(sample, space, multi_label)
    if descriptions:
        space = described_space(space if len(sample) else None, descriptions, settings)
    findings = require_learnable(sample, space, known, column_is_named=spec.labels_are_named)
    # A model that the run goes on from knows the order and the names of its labels.
    return with_structure(space, (base.layout if base else {}) | sample.about.layout, settings), findings


def data_findings(
    data: Dataset, sample: Examples, space: LabelSpace, truth: LabelMatrix, settings: Settings
) -> list[Finding]:
    """`truth` is that of the `sample`."""
    findings = [*fault_findings(data, sample, data.facts(), settings), *label_findings(sample, space)]
    return [*findings, *leak_findings(sample.rows.texts, truth)]
