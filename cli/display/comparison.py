"""Shows a comparison of two models."""

from rich.text import Text

from textclf.evaluation.comparison import SIGNIFICANCE, Comparison, shown
from textclf.runtime.arguments import Label

from .evaluation import percent, table
from .terminal import safe, stdout

_LINES = 10


def show_comparison(result: Comparison, old_name: str, new_name: str) -> None:
    measures = [] if result.new is None else ["Exact match" if result.new.multi_label else "Accuracy", "Macro-F1"]
    grid = table("", "Model", *measures, "MB", "Texts a second", numeric_from=2)
    for role, name, scores, cost in (
        ("Old", old_name, result.old, result.old_cost),
        ("New", new_name, result.new, result.new_cost),
    ):
        figures = [percent(scores.accuracy), percent(scores.macro_f1)] if scores else []
        grid.add_row(role, Text(safe(name)), *figures, f"{cost['megabytes']:,.1f}", f"{cost['texts_per_second']:,.0f}")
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
    stdout.print(f"\nLabels that got worse{most}. With *, beyond chance")
    grid = table("Label", "Old F1", "New F1", "Fixed", "Broken", numeric_from=1)
    for label in worse[:_LINES]:
        row = result.per_label[label]
        name = Text(safe(label) + " *" * (row["p_value"] < SIGNIFICANCE))
        grid.add_row(name, percent(row["old_f1"]), percent(row["new_f1"]), f"{row['fixed']:,}", f"{row['broken']:,}")
    stdout.print(grid)
