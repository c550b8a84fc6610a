"""Writes the HTML pages, whose libraries are an extra."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from textclf.data.dataset import Dataset
from textclf.errors import InputError
from textclf.evaluation.assessment import ScoredRows
from textclf.evaluation.by_target import Results, scorers_by_name
from textclf.evaluation.metrics import Evaluation
from textclf.model.scorer import Scorer
from textclf.support.installs import extra_advice

if TYPE_CHECKING:
    from textclf.evaluation.comparison import Comparison


def check_report(path: Path) -> None:
    """Refuse, before any work, a report that could not be written."""
    if not (find_spec("jinja2") and find_spec("matplotlib")):
        raise InputError(f"The report needs Jinja2 and Matplotlib. {extra_advice('report')}")
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"{path}: the report is one HTML file. Give a name that ends in .html.")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist. Create it, or choose another place.")


def write_report(
    path: Path,
    results: Results[tuple[Evaluation, ScoredRows | None]],
    scorer: Scorer,
    *,
    model_name: str,
    data_name: str,
) -> None:
    from textclf.evaluation.report.page import page_context
    from textclf.evaluation.report.templates import write_page

    scorers = scorers_by_name(scorer)
    contexts = {
        name: page_context(result, scorers[name], scored, model_name, data_name)
        for name, (result, scored) in results.items()
    }
    texts_from = data_name if any(context["examples"] for context in contexts.values()) else None
    write_page(
        path, "report.html", contexts, title=f"{model_name} on {data_name}", texts_from=texts_from, script="report.js"
    )


def folder_names(old: str | os.PathLike[str], new: str | os.PathLike[str]) -> tuple[str, str]:
    """The ends of two paths, just long enough to differ. A page that gets shared should give away no more."""
    first, second = Path(old).resolve().parts, Path(new).resolve().parts
    length = next((count for count in range(1, len(first) + 1) if first[-count:] != second[-count:]), 1)
    return Path(*first[-length:]).as_posix(), Path(*second[-length:]).as_posix()


def write_comparison(
    path: Path, results: "Results[tuple[Comparison, Dataset]]", *, old_name: str, new_name: str, data_name: str
) -> None:
    from textclf.evaluation.report.comparison_page import page_context
    from textclf.evaluation.report.templates import write_page

    contexts = {name: page_context(*compared, old_name, new_name, data_name) for name, compared in results.items()}
    texts_from = data_name if any(context["texts"] for context in contexts.values()) else None
    write_page(path, "comparison.html", contexts, title=f"{new_name} against {old_name}", texts_from=texts_from)
