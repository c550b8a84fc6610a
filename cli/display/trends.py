"""Shows the shares, the changes and the drift that `trends` found."""

from rich.text import Text

from textclf.monitoring.result import Trends
from textclf.readers.table import shorten

from .evaluation import percent, table, with_interval
from .terminal import safe, stdout

_LABELS, _PERIODS, _CHANGES, _DRIFTS = 15, 24, 10, 3


def show_trends(result: Trends) -> None:
    whole, labels = result.overall, [label for label in result.labels_by_share() if label not in result.unmeasured]
    stdout.print(f"Shares of all {whole.rows:,} texts, corrected for the model's mistakes")
    grid = table("Label", "Share", "95% interval", "By its answers", numeric_from=1)
    for label in labels[:_LABELS]:
        own = whole.shares[label]
        interval = f"{percent(own.low)} to {percent(own.high)}"
        grid.add_row(
            Text(safe(label)), Text(percent(own.share), style="bold"), interval, percent(own.counted / whole.rows)
        )
    stdout.print(grid)
    _say_rest(len(labels) - _LABELS, "labels")
    for label, reason in list(result.unmeasured.items())[:_DRIFTS]:
        stdout.print(safe(f"Cannot measure {label}: {reason}."))
    _say_rest(len(result.unmeasured) - _DRIFTS, "that it cannot measure")
    if len(result.periods) > 1:
        _show_periods(result)
    _show_drift(result)
    line = f"Estimated {result.measure} {percent(whole.estimated_accuracy)}"
    stdout.print(Text.assemble((line, "bold"), f", against {percent(result.validation_accuracy)} in validation."))
    if measured := result.labelled_accuracy:
        stdout.print(
            f"On the {measured['rows']:,} labelled texts: {with_interval(measured['score'], measured['interval'])}."
        )
    stdout.print(result.caveat)


def _show_periods(result: Trends) -> None:
    stdout.print()
    grid = table(
        "Period" if result.periods[0].time else "Group", "Texts", f"Estimated {result.measure}", "Drift", numeric_from=1
    )
    for period in result.periods[-_PERIODS:]:
        grid.add_row(
            Text(safe(period.name)), f"{period.rows:,}", percent(period.estimated_accuracy), "yes" * period.drift
        )
    stdout.print(grid)
    _say_rest(len(result.periods) - _PERIODS, "before these")
    stdout.print(
        "\nChanges beyond chance" if result.changes else "\nNo share differs by more than chance would explain."
    )
    for change in result.changes[:_CHANGES]:
        stdout.print(safe(f"  {change.describe()}"))
    _say_rest(len(result.changes) - _CHANGES, "changes")


def _show_drift(result: Trends) -> None:
    drifted = result.drifted
    stdout.print()
    if not drifted:
        stdout.print("No drift was found.")
    for period in drifted[-_DRIFTS:]:
        where = f" in {period.name}" * bool(period.time or period.group)
        stdout.print(Text.assemble((safe(f"Drift{where}: "), "bold yellow"), safe("; ".join(period.drift_signs)), "."))
        if period.new_words:
            stdout.print(safe(f"  New words: {', '.join(period.new_words)}"))
        for text in period.new_texts[:2]:
            stdout.print(safe(f"  Such as: {shorten(text, 100)}"))
    _say_rest(len(drifted) - _DRIFTS, "with drift")


def _say_rest(count: int, what: str) -> None:
    if count > 0:
        stdout.print(f"And {count:,} more {what}. --json has them all.", style="dim")
