"""Shows how the candidates of `--model auto` did."""

from typing import Any

from rich.text import Text

from .report import percent, table
from .terminal import safe, stdout


def show_leaderboard(entries: list[dict[str, Any]], multi_label: bool) -> None:
    key, title = ("macro_f1", "Macro-F1") if multi_label else ("accuracy", "Accuracy")
    grid = table("Candidate", "", title, "Log loss", "Training", "Texts/s", "Size", numeric_from=2)
    for entry in entries:
        if "seconds" in entry:
            grid.add_row(
                Text(safe(entry["name"])),
                "" if entry["status"] == "blend" else entry["status"],
                percent(entry[key]),
                "-" if entry["log_loss"] is None else f"{entry['log_loss']:.3f}",
                f"{entry['seconds']:,.0f} s",
                f"{entry['texts_per_second']:,.0f}",
                f"{entry['megabytes']:,.1f} MB",
                style={"blend": "bold", "dropped": "dim"}.get(entry["status"]),
            )
    stdout.print(grid)
    stdout.print()
