"""Writes the HTML report, whose libraries are an extra."""

from importlib.util import find_spec
from pathlib import Path

from textclf.atomic import write_atomic
from textclf.errors import InputError
from textclf.evaluation.assessment import ScoredRows
from textclf.evaluation.metrics import Evaluation
from textclf.installs import extra_advice
from textclf.runtime.scorer import Scorer


def check_report(path: Path) -> None:
    """Refuse, before any work, a report that could not be written."""
    if not (find_spec("jinja2") and find_spec("matplotlib")):
        raise InputError(f"The report needs Jinja2 and Matplotlib. {extra_advice('report')}")
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"{path}: the report is one HTML file. Give a name that ends in .html.")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist. Create it, or choose another place.")


def write_report(
    path: Path, result: Evaluation, scorer: Scorer, scored: ScoredRows | None, *, model_name: str, data_name: str
) -> None:
    from textclf.evaluation.report.page import render

    # Half of a surrogate pair, as in a text cut within an emoji, cannot be encoded.
    write_atomic(path, render(result, scorer, scored, model_name, data_name).encode("utf-8", "replace"))
