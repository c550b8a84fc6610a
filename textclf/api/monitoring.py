"""`trends`: the Python form of `textclf trends`."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from textclf.api.comparing import Model, scorer_of
from textclf.data import targets
from textclf.data.arguments import Texts, as_times, one_for_each_text
from textclf.errors import InputError
from textclf.evaluation.by_target import ByTarget, as_one
from textclf.evaluation.reporting import check_report
from textclf.findings import Finding, warn_all
from textclf.monitoring.measuring import measure_trends
from textclf.monitoring.periods import Every, KeyedRows, Periods, with_dates_for_blanks
from textclf.monitoring.result import Trends
from textclf.readers.formats.frames import as_cell


def trends(
    model: Model,
    X: Texts,
    *,
    times: ArrayLike | None = None,
    every: Every | None = None,
    by: ArrayLike | None = None,
    labelled: tuple[Texts, ArrayLike] | None = None,
    report: str | os.PathLike[str] | None = None,
) -> "Trends | ByTarget[Trends]":
    """Each label's share of unlabelled texts, any drift, and the estimated accuracy, for each period or group.

    Args:
        model: A fitted classifier, a predictor or a model folder.
        X: The texts.
        times: Each text's date.
        every: The length of a period. With `times`, it is a month by default.
        by: Each text's group.
        labelled: A random sample of the texts, and their labels. It tightens the intervals.
        report: An HTML file to write.

    Returns:
        The keys of `textclf trends --json` as attributes. For several targets, `targets` has them by name.
    """
    if report is not None:
        check_report(Path(report))
    if labelled is not None and not (isinstance(labelled, tuple | list) and len(labelled) == 2):
        raise InputError("labelled must be (texts, labels), of a random sample.")
    scorer, periods = scorer_of(model, "model"), Periods(every, times is not None)
    rows = scorer.rows_of(X)
    dates, findings = None, list[Finding]()
    if times is not None:
        cells = one_for_each_text(np.asarray(times).astype(str), len(rows), "times")
        dates, findings = as_times(with_dates_for_blanks(rows.texts, cells), len(rows))
    groups = None if by is None else list(map(as_cell, one_for_each_text(by, len(rows), "by")))
    sample = labelled and targets.from_python(*labelled, layout=scorer.model.layout, prefix="labelled ")
    found = measure_trends(scorer, [KeyedRows(rows, periods.keys(len(rows), dates, groups))], sample)
    warn_all(findings)
    results = {name: replace(result, warnings=[*findings, *result.warnings]) for name, result in found.items()}
    if report is not None:
        from textclf.monitoring.page import write_trends

        write_trends(Path(report), results, data_name="the texts")
    return as_one(results)
