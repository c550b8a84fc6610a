"""Says how a run of `train` or `pretrain` ended, and what to do next."""

import math
import shlex
import subprocess
import sys
from pathlib import Path

import typer
from rich.text import Text

from textclf.evaluation.leaks import LEAKS
from textclf.evaluation.metrics import Evaluation
from textclf.model.model import Model
from textclf.model.records import ColumnGain, EarlierLabels, TrainingRecord
from textclf.model.storage.folder import RECIPE
from textclf.readers.formats.project import is_project_file
from textclf.training.loop.checkpoint import checkpoint_path
from textclf.training.result import RULE_REFUSED
from textclf.training.runs.lifecycle import RunSummary
from textclf.training.runs.request import RunRequest
from textclf.workers.cluster import find_cluster

from .evaluation import headline, note_reuse, rows_covered, show_other_scores, with_interval
from .leaderboard import show_leaderboard
from .rule import show_expected
from .terminal import note, print_json, safe, show_error, show_target, show_warning, stdout

_ROWS_TO_DO_WITHOUT_AN_ENCODER = 5000
_JSON_KEYS = (
    *("stop_reason", "stop_message", "epochs_run", "best_epoch", "seconds", "device", "fallbacks", "warnings"),
    *("history", "validation", "leaderboard", "earlier_labels", "teacher", "agreement"),
)


def show_run_result(summary: RunSummary | None, *, as_json: bool) -> None:
    """Exits with status 130 for an interrupted run, and with 1 for a failed one."""
    if summary is None:
        return
    ending = summary.ending
    if summary.folder is None:
        _show_worker_result(summary)
    else:
        _show_chief_result(summary, summary.folder, as_json)
    if not ending.complete:
        raise typer.Exit(130 if ending.interrupted else 1)
    if summary.training and any(item["code"] == RULE_REFUSED for item in summary.training["warnings"]):
        show_error("The model was saved, but without the decision rule that was asked for.")
        raise typer.Exit(1)


def _show_worker_result(summary: RunSummary) -> None:
    ending = summary.ending
    if ending.complete:
        note(f"{ending.message} The chief has saved the {summary.request.product}.")
    else:
        (note if ending.interrupted else show_error)(ending.message)


def _show_chief_result(summary: RunSummary, folder: Path, as_json: bool) -> None:
    request, ending, training = summary.request, summary.ending, summary.training
    if as_json:
        _print_json(summary)
    if error := summary.error:
        error.args = (f"{error}\n{_resume_advice(folder, request)}",)
        raise error
    if not (ending.complete and training):
        kept = f"The best model so far is in {folder}." if ending.saved else f"No new {request.product} was saved."
        if ending.interrupted:
            note(f"{ending.message} {kept}\n{_resume_advice(folder, request)}")
        else:
            show_error(f"{ending.message}\n{kept}")
    elif as_json:
        note(training["stop_message"])
    elif summary.model:
        _show_model(folder, summary.model, request)
    else:
        _show_encoder(folder, training)


def _print_json(summary: RunSummary) -> None:
    folder, ending = str(summary.folder), summary.ending
    result: dict[str, object] = {"stop_reason": ending.stop_reason, "stop_message": ending.message, "warnings": []}
    result.update(summary.training or {})
    by_target = {}
    for model in summary.model.by_target if summary.model else ():
        validation = model.head.validation and {"model_dir": folder, "data": "validation", **model.head.validation}
        by_target[model.head.target] = {
            "validation": validation,
            "earlier_labels": model.training.get("earlier_labels"),
        }
    result |= by_target.pop(None, {})
    if by_target:
        result["validation"] = {"targets": {name: own["validation"] for name, own in by_target.items()}}
    printed = {key: result.get(key) for key in _JSON_KEYS} | ({"targets": by_target} if by_target else {})
    print_json({"model_dir": folder, **printed})


def _show_model(folder: Path, model: Model, request: RunRequest) -> None:
    training, validation = model.training, model.heads[0].validation
    if "leaderboard" in training:
        metric = "macro_f1" if model.target_names else model.head.space.main_metric
        show_leaderboard(training["leaderboard"], metric, is_agreement="agreement" in training)
    chose_epoch = validation and training["best_epoch"] and not (training["refitted"] or "leaderboard" in training)
    stdout.print(safe(training["stop_message"] + (f" Kept epoch {training['best_epoch']}." if chose_epoch else "")))
    for own in model.by_target:
        show_target(own.head.target)
        _show_scores(own)
    stdout.print("\n" * bool(model.target_names), end="")
    stdout.print(safe(f"Saved the model to {folder}, after {training['seconds']:.0f} s of training."))
    if "recipe" in training:
        note(f"To repeat these choices, use --model {folder / RECIPE}")
    if "label_descriptions" in request.options:
        pool = request.options.get("unlabelled", "TEXTS")
        words = ("label", pool) if is_project_file(Path(pool)) else ("suggest", str(folder), pool, "--out", "FILE.xlsx")
        note(f"Next, label some texts: {_command_line(*words)}")
        return
    if "parent" in training:
        note(f"To see what has changed: {_command_line('compare', request.options['parent'], str(folder))} DATA")
    elif model.settings.builder in ("cnn", "rnn") and training.get("rows", math.inf) < _ROWS_TO_DO_WITHOUT_AN_ENCODER:
        note(
            f"With only {training['rows']:,} rows, --model auto would probably do better: it uses a pretrained encoder."
        )
    evaluate = "textclf evaluate" if validation or not request.data else "textclf evaluate DATA"
    texts = "DATA" if request.reading.keys() & {"pair_column", "feature_column"} else '--text "some text"'
    note(f"Next: {evaluate}, or {_command_line('predict', str(folder))} {texts}")


def _show_scores(model: Model) -> None:
    training, validation = model.training, model.head.validation
    if validation:
        report = Evaluation.from_dict(validation, [])
        stdout.print(Text(f"Validation: {headline(report)}, on {rows_covered(report)}", style="bold"))
        show_other_scores(report)
        if gain := training.get("column_gain"):
            stdout.print(_column_gain(gain))
        for finding in report.warnings:
            if finding.code in LEAKS:
                show_warning(f"Do not trust this score. {finding.message}")
            elif finding.code == "labels_not_validated":
                show_warning(finding.message)
        if (calibration := model.head.calibration) and not calibration.updates:
            show_expected(report, model.head.goals)
        note_reuse(report)
    if agreement := training.get("agreement"):
        score = with_interval(agreement["score"], agreement["interval"])
        stdout.print(Text(f"Agreement with the model's labels: {score}, on {agreement['rows']:,} rows.", style="bold"))
        stdout.print("This is not accuracy, which only rows that people labelled can show.")
    if teacher := training.get("teacher"):
        score = with_interval(teacher["score"], teacher["interval"])
        measure = "accuracy" if model.head.space.labels_compete else "exact match"
        stdout.print(f"The teacher, which labelled the other rows: {measure} {score}, on {teacher['rows']:,} rows")
    if earlier := training.get("earlier_labels"):
        stdout.print(safe(_earlier_labels(earlier)))


def _earlier_labels(record: EarlierLabels) -> str:
    rows = "stand-ins, which lean high" if record["tried_on"] == "stand-ins" else "the earlier rows"
    line = f"Earlier labels, tried on {rows}: {record['kept']:.1%} of the right answers are kept."
    if record["worst_kept"] < 1:
        line += f" {record['worst_label']!r} lost most, and keeps {record['worst_kept']:.1%}."
    if "validation_rows" not in record:
        return line
    return (
        f"{line} On the {record['validation_rows']:,} validation rows that have them, their recall went from "
        f"{record['recall_before']:.1%} to {record['recall_after']:.1%}."
    )


def _column_gain(gain: ColumnGain) -> str:
    metric = gain["metric"].replace("_f1", "-F1")
    figures = f"{metric} {gain['text_alone']:.1%} from the text alone, and {gain['with_columns']:.1%} with the columns"
    if not gain["used"]:
        return f"Feature columns: {figures}. They add next to nothing, so they get no weight."
    return f"Feature columns: {figures}. They lower the log loss by {gain['log_loss_saved']:.0%}."


def _show_encoder(folder: Path, training: TrainingRecord) -> None:
    stdout.print(safe(training["stop_message"]))
    if (losses := training["history"].get("val_loss")) and (best := training["best_epoch"]):
        stdout.print(f"Kept epoch {best}, with a validation loss of {losses[best - 1]:.3f} for each masked token.")
    stdout.print(safe(f"Saved the encoder to {folder}, after {training['seconds']:.0f} s of training."))
    if tables := sorted(path.name for path in folder.glob("*.tsv")):
        note(f"What was mined is there too, in {', '.join(tables)}.")
    note(f"Next: {_command_line('train', 'DATA', '--model', 'ernie', '--pretrained', str(folder))}")


def _resume_advice(folder: Path, request: RunRequest) -> str:
    if "-" in request.data or find_cluster():
        return f"To go on, repeat the command with --resume --out {folder}"
    start = "go on from the last checkpoint" if checkpoint_path(folder).exists() else "start again"
    return f"To {start}: {_command_line(request.command, '--resume', '--out', str(folder))}"


def _command_line(*arguments: str) -> str:
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join(["textclf", *arguments])
