"""Shows an evaluation as tables."""

from typing import TYPE_CHECKING

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from .terminal import note, safe, stdout

if TYPE_CHECKING:
    from textclf.data.arguments import Label
    from textclf.evaluation.metrics import Evaluation
    from textclf.model.goals import RuleGoals
    from textclf.model.records import ConfusionCell, LabelScores, LevelScores

_MAX_LABEL_ROWS = 100
_WORST_LABELS = 30
_MAX_MATRIX_LABELS = 20
_CONFUSED_PAIRS = 15
_LABEL_WIDTH = 40


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def with_interval(score: float | None, interval: list[float] | None) -> str:
    return percent(score) + (f" (95% interval {percent(interval[0])} to {percent(interval[1])})" if interval else "")


def headline(result: "Evaluation") -> str:
    (name, score), baseline = result.headline, f"majority baseline {percent(result.majority_baseline)}"
    if name != result.accuracy_name:
        others = f"macro-F1 {percent(result.macro_f1)}, exact match {percent(result.accuracy)} ({baseline})"
        return f"micro-F1 {with_interval(score, result.interval)}, {others}"
    parts = [f"accuracy {with_interval(score, result.interval)}", baseline, f"macro-F1 {percent(result.macro_f1)}"]
    parts += [f"{safe(level['name'])} accuracy {percent(level['accuracy'])}" for level in (result.levels or [])[:-1]]
    if result.mean_absolute_error is not None:
        parts.append(f"mean absolute error {result.mean_absolute_error:.3f}")
    return ", ".join(parts)


def rows_covered(result: "Evaluation") -> str:
    unvalidated = f", of which {result.unvalidated_rows:,} could not be validated and count as wrong"
    kind = "new texts" if result.with_repeats else "rows"
    since = f" from {result.since} on" if result.since else ""
    return f"{result.rows:,} {kind}{since}{unvalidated if result.unvalidated_rows else ''}"


def rows_judged(result: "Evaluation") -> str:
    if result.unseen:
        return f"the {result.unseen.rows:,} of {result.rows:,} rows that it has not seen"
    return f"{result.rows:,} rows" + ", all of which it has seen, so the scores are too high" * bool(result.seen_rows)


def show_other_scores(result: "Evaluation") -> None:
    """What a validation report knows of other rows than its own."""
    from textclf.evaluation.intervals import is_clearly_above

    name, score = result.headline
    name, interval = name[0].lower() + name[1:], result.interval
    if repeats := result.with_repeats:
        score, interval = repeats["score"], repeats["interval"]
        stdout.print(f"With repeats as often as in the data, expect {name} {with_interval(score, interval)}.")
    if not ((earlier := result.random_split) and earlier["interval"] and interval):
        return
    if is_clearly_above(earlier["score"] or 0, earlier["interval"], score or 0, interval):
        at_random = with_interval(earlier["score"], earlier["interval"])
        stdout.print(
            f"A random split would have scored clearly higher, at {at_random}. The texts or their labels change over "
            "time, so go by the latest rows, and update the model often."
        )


def note_reuse(result: "Evaluation") -> None:
    if choices := result.used_for:
        listed = " and ".join(filter(None, [", ".join(choices[:-1]), choices[-1]]))
        # Calibration changes no label, so by itself it flatters only the scores' quality.
        if choices == ["the calibration"]:
            note(f"These rows also chose {listed}, so the log loss and calibration error lean low.")
        else:
            allowed = ", which the interval allows for" * (result.models_compared > 1)
            note(f"These rows also chose {listed}, so the score leans high{allowed}.")


def table(*headers: str, numeric_from: int) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, header in enumerate(headers):
        if index < numeric_from:
            grid.add_column(Text(header), overflow="fold", max_width=_LABEL_WIDTH if stdout.is_terminal else None)
        else:
            grid.add_column(Text(header), justify="right", no_wrap=True)
    return grid


def show_evaluation(whole: "Evaluation", goals: "RuleGoals") -> None:
    result = whole.unseen or whole
    line = headline(result)
    stdout.print(Text(line[0].upper() + line[1:], style="bold"))
    if result.top_k:
        meaning = f"of the true labels are among their row's {result.top_k} likeliest"
        stdout.print(f"Top-{result.top_k} accuracy: {percent(result.top_k_accuracy)} {meaning}")
    show_other_scores(result)
    loss = "-" if result.log_loss is None else f"{result.log_loss:.3f}"
    kappa = result.quadratic_weighted_kappa
    agreement = "" if kappa is None else f", quadratic weighted kappa {kappa:.3f}"
    stdout.print(f"Log loss {loss}, calibration error {percent(result.calibration_error)}{agreement}")
    if whole.unseen:
        measure, value = whole.headline
        stdout.print(f"{measure} on all {whole.rows:,} rows, seen or not: {percent(value)}")
    if result.abstention:
        _show_abstention(result.abstention)
        if result.accuracy < (without := result.accuracy_if_all_answered):
            stdout.print(f"A withheld answer counts as wrong. With none withheld, {percent(without)} are right.")
    _show_goals(result, goals)
    if result.levels:
        _show_levels(result.levels)
    stdout.print()
    labels = result.by_parent()
    _show_labels({label: result.per_label[label] for label in labels})
    if answered := result.changed_by_abstention():
        stdout.print("\nAfter abstention, where a withheld answer counts as missed")
        _show_labels({label: answered[label] for label in labels})
    for depth, level in enumerate((result.levels or [])[:-1], 1):
        stdout.print(f"\nAt the level {safe(level['name'])}:")
        _show_labels(parents := result.per_parent(depth))
        if level["confusion"]:
            stdout.print()
            _show_confusion(list(parents), level["confusion"])
    if result.confusion:
        stdout.print("\nAt the finest level:" if result.levels else "")
        _show_confusion(labels, result.confusion)


def _show_goals(result: "Evaluation", goals: "RuleGoals") -> None:
    from textclf.evaluation.goal_checks import check_goals

    if not (checks := check_goals(goals, result)):
        return
    grid = table("Target", "Outcome", "Wanted", "Found", numeric_from=2)
    for check in checks:
        outcome = Text(check.outcome, style="green" if check.is_met else "red" if check.is_clearly_missed else "")
        name = check.name[0].upper() + check.name[1:]
        grid.add_row(Text(safe(name)), outcome, percent(check.wanted), percent(check.value))
    stdout.print()
    stdout.print(grid)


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
