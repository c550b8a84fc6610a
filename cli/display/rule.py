"""Shows what a decision rule is expected to give."""

from rich.text import Text

from textclf.evaluation.goal_checks import precision_beside_fallback
from textclf.evaluation.intervals import wilson
from textclf.evaluation.metrics import Evaluation
from textclf.model.goals import RuleGoals

from .evaluation import percent, table
from .terminal import safe, stdout


def show_expected(result: Evaluation, goals: RuleGoals, accuracy_before: float | None = None) -> None:
    """`result` is cross-validated, with its labels as the model or as JSON names them."""
    rule = f"The rule for {goals.describe()}" if goals else "The calibrated model"
    stdout.print(safe(f"{rule}, cross-validated on {result.rows:,} rows:"))
    grid = table("", "Expected", "± 95%", "Target", "Before", numeric_from=1)

    def add(
        name: str, value: float | None, count: float, target: float | None = None, before: float | None = None
    ) -> None:
        low, high = wilson(value or 0, count)
        margin = f"{50 * (high - low):.1f}" if count else "-"
        others = ("" if figure is None else percent(figure) for figure in (target, before))
        grid.add_row(Text(safe(name)), Text(percent(value), style="bold"), margin, *others)

    add(result.accuracy_name, result.accuracy, result.rows, before=accuracy_before)
    if figures := result.abstention:
        add("Texts answered", figures["coverage"], result.rows)
        add(
            "Precision of the answers",
            figures["precision"],
            (figures["coverage"] or 0) * result.rows,
            goals.min_precision,
        )
    elif goals.fallback is not None:
        add("Precision of the other labels", *precision_beside_fallback(result, goals.fallback), goals.min_precision)
    precisions, recalls = dict(goals.label_precision), dict(goals.label_recall)
    per_label = {str(label): scores for label, scores in (result.per_label_answered or result.per_label).items()}
    for label in dict.fromkeys([*recalls, *precisions, *([] if goals.fallback is None else [goals.fallback])]):
        scores = per_label[str(label)]
        precision, recall, rows = scores["precision"], scores["recall"], scores["support"]
        add(f"Recall of {label}", recall, rows, recalls.get(label))
        add(
            f"Precision of {label}",
            precision,
            (recall or 0) * rows / precision if precision else 0,
            precisions.get(label),
        )
    grid.columns = [column for column in grid.columns if any(column.cells)]
    stdout.print(grid)
