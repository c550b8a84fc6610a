"""Shows a comparison of two models."""

from rich.text import Text

from textclf.data.arguments import Label
from textclf.evaluation.comparison import Comparison, shown

from .evaluation import percent, table
from .terminal import safe, stdout

_LINES = 10


def show_comparison(result: Comparison, old_name: str, new_name: str) -> None:
    if result.rows_left_out:
        stdout.print(f"On the {result.rows:,} of {result.rows + result.rows_left_out:,} rows that neither has seen")
    elif result.seen_rows:
        stdout.print(f"On all {result.rows:,} rows, each of which a model has seen, so the scores are too high")
    figures = result.figures()
    grid = table("", "Model", *figures, numeric_from=2)
    for role, name, *values in zip(("Old", "New"), (old_name, new_name), *figures.values(), strict=True):
        grid.add_row(role, Text(safe(name)), *values)
    stdout.print(grid)
    if worse := result.worse_labels():
        _show_worse_labels(result, worse)
    elif result.new is None and result.changed:
        stdout.print("\nThe most frequent changes")
        grid = table("Old answer", "New answer", "Rows", numeric_from=2)
        for (old, new), rows in result.transitions()[:_LINES]:
            grid.add_row(Text(safe(shown(old))), Text(safe(shown(new))), f"{rows:,}")
        stdout.print(grid)
    stdout.print()
    if result.interval and result.difference is not None:
        low, high = (100 * end for end in result.interval)
        stdout.print(
            f"Difference {100 * result.difference:+.1f} points, 95% interval {low:+.1f} to {high:+.1f}, "
            f"p = {result.p_value:.2g}"
        )
    stdout.print(Text(result.verdict, style="bold"))


def _show_worse_labels(result: Comparison, worse: list[Label]) -> None:
    most = f", of {len(worse):,}" if len(worse) > _LINES else ""
    stdout.print(f"\nLabels that got worse{most}. With *, more rows are broken than fixed, beyond chance")
    grid = table("Label", "Old F1", "New F1", "Fixed", "Broken", "Answers", numeric_from=1)
    for label in sorted(worse, key=result.is_clearly_worse, reverse=True)[:_LINES]:
        row = result.per_label[label]
        name = Text(safe(label) + " *" * result.is_clearly_worse(label))
        counts = f"{row['fixed']:,}", f"{row['broken']:,}", f"{row['old_answers']:,} to {row['new_answers']:,}"
        grid.add_row(name, percent(row["old_f1"]), percent(row["new_f1"]), *counts)
    stdout.print(grid)
