"""Shows an evaluation as tables."""

from typing import TYPE_CHECKING

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from .terminal import note, safe, stdout

if TYPE_CHECKING:
    from textclf.evaluation.metrics import Evaluation
    from textclf.runtime.arguments import Label
    from textclf.runtime.records import ConfusionCell, LabelScores, LevelScores

_MAX_LABEL_ROWS = 100
_WORST_LABELS = 30
_MAX_MATRIX_LABELS = 20
_CONFUSED_PAIRS = 15
_LABEL_WIDTH = 40


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def headline(result: "Evaluation") -> str:
    accuracy = f"{percent(result.accuracy)} (majority baseline {percent(result.majority_baseline)})"
    if result.multi_label:
        return f"micro-F1 {percent(result.micro_f1)}, macro-F1 {percent(result.macro_f1)}, exact match {accuracy}"
    parts = [f"accuracy {accuracy}", f"macro-F1 {percent(result.macro_f1)}"]
    parts += [f"{safe(level['name'])} accuracy {percent(level['accuracy'])}" for level in (result.levels or [])[:-1]]
    if result.mean_absolute_error is not None:
        parts.append(f"mean absolute error {result.mean_absolute_error:.3f}")
    return ", ".join(parts)


def rows_covered(result: "Evaluation") -> str:
    unvalidated = f", of which {result.unvalidated_rows:,} could not be validated and count as wrong"
    return f"{result.rows:,} rows{unvalidated if result.unvalidated_rows else ''}"


def note_reuse(result: "Evaluation") -> None:
    if choices := result.used_for:
        listed = " and ".join(filter(None, [", ".join(choices[:-1]), choices[-1]]))
        # Calibration changes no label, so by itself it flatters only the scores' quality.
        flattered = "log loss and calibration error lean low" if choices == ["the calibration"] else "score leans high"
        note(f"These rows also chose {listed}, so the {flattered}. Evaluate on other data for an independent score.")


def table(*headers: str, numeric_from: int) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, header in enumerate(headers):
        if index < numeric_from:
            grid.add_column(Text(header), overflow="fold", max_width=_LABEL_WIDTH if stdout.is_terminal else None)
        else:
            grid.add_column(Text(header), justify="right", no_wrap=True)
    return grid


def show_evaluation(result: "Evaluation") -> None:
    line = headline(result)
    stdout.print(Text(line[0].upper() + line[1:], style="bold"))
    loss = "-" if result.log_loss is None else f"{result.log_loss:.3f}"
    kappa = result.quadratic_weighted_kappa
    agreement = "" if kappa is None else f", quadratic weighted kappa {kappa:.3f}"
    stdout.print(f"Log loss {loss}, calibration error {percent(result.calibration_error)}{agreement}")
    if result.abstention:
        _show_abstention(result.abstention)
    if result.levels:
        _show_levels(result.levels)
    stdout.print()
    labels = result.by_parent()
    _show_labels({label: result.per_label[label] for label in labels})
    if result.per_label_answered:
        stdout.print("\nAfter abstention, where a withheld answer counts as missed")
        _show_labels({label: result.per_label_answered[label] for label in labels})
    for level in (result.levels or [])[:-1]:
        stdout.print(f"\nAt the level {safe(level['name'])}:")
        cells = level["confusion"]
        _show_confusion(sorted({name for cell in cells for name in (cell["true"], cell["predicted"])}), cells)
    if result.confusion:
        stdout.print("\nAt the finest level:" if result.levels else "")
        _show_confusion(labels, result.confusion)


def _show_levels(levels: "list[LevelScores]") -> None:
    answered = ["Coverage", "Precision"] if "coverage" in levels[0] else []
    grid = table("Level", "Labels", "Accuracy", "Macro-F1", *answered, numeric_from=1)
    for level in levels:
        rates = [level["accuracy"], level["macro_f1"], *([level["coverage"], level["precision"]] if answered else [])]
        grid.add_row(Text(safe(level["name"])), f"{level['labels']:,}", *map(percent, rates))
    stdout.print()
    stdout.print(grid)


def _show_abstention(figures: dict[str, float | None]) -> None:
    shown = {name: percent(value) for name, value in figures.items()}
    stdout.print(
        "\nThreshold  {threshold}, for a precision of at least {min_precision}"
        "\nCoverage   {coverage} of the rows are answered ({expected_coverage} on the validation rows)"
        "\nPrecision  {precision} of the answers are right ({expected_precision} on the validation rows)".format(
            **shown
        )
    )


def _show_labels(per_label: "dict[Label, LabelScores]") -> None:
    labels = list(per_label)
    if len(labels) > _MAX_LABEL_ROWS:
        scored = [label for label in labels if per_label[label]["f1"] is not None]
        worst = sorted(scored, key=lambda label: (per_label[label]["f1"], -per_label[label]["support"]))[:_WORST_LABELS]
        stdout.print(f"The {len(worst)} labels with the lowest F1, of {len(labels):,}. --json has them all.")
        labels = worst
    grid = table("Label", "Precision", "Recall", "F1", "Support", numeric_from=1)
    for label in labels:
        scores = per_label[label]
        rates = map(percent, (scores["precision"], scores["recall"], scores["f1"]))
        grid.add_row(Text(safe(label)), *rates, f"{scores['support']:,}")
    stdout.print(grid)


def _show_confusion(labels: "list[Label]", cells: "list[ConfusionCell]") -> None:
    names = [safe(label) for label in labels]
    digits = len(f"{max(cell['count'] for cell in cells):,}")
    numbers = [f"#{number}" for number in range(1, len(labels) + 1)]
    numbered = [f"{number} {name}" for number, name in zip(numbers, names, strict=True)]
    available = stdout.width if stdout.is_terminal else 160
    for row_names, headers in ((names, names), (numbered, numbers)):
        width = max(4, *map(cell_len, row_names)) + sum(max(digits, cell_len(header)) + 3 for header in headers)
        if len(labels) <= _MAX_MATRIX_LABELS and width <= available:
            _show_matrix(labels, row_names, headers, cells)
            return
    mistakes = sorted((cell for cell in cells if cell["true"] != cell["predicted"]), key=lambda cell: -cell["count"])
    if mistakes:
        stdout.print("The most frequent confusions. --json has the whole matrix.")
        grid = table("True", "Predicted", "Rows", numeric_from=2)
        for cell in mistakes[:_CONFUSED_PAIRS]:
            grid.add_row(Text(safe(cell["true"])), Text(safe(cell["predicted"])), f"{cell['count']:,}")
        stdout.print(grid)


def _show_matrix(labels: "list[Label]", row_names: list[str], headers: list[str], cells: "list[ConfusionCell]") -> None:
    counts = {(cell["true"], cell["predicted"]): cell["count"] for cell in cells}
    stdout.print("Confusion matrix: a row for each true label, a column for each prediction")
    grid = table("True", *headers, numeric_from=1)
    for true, name in zip(labels, row_names, strict=True):
        row = []
        for predicted in labels:
            count = counts.get((true, predicted), 0)
            row.append(Text(f"{count:,}", style="dim" if not count else "green" if true == predicted else "red"))
        grid.add_row(Text(name), *row)
    stdout.print(grid)
