"""Shows how the candidates of `--model auto` did."""

from typing import TYPE_CHECKING

from rich.text import Text

from .evaluation import percent, table
from .terminal import safe, stdout

if TYPE_CHECKING:
    from textclf.runtime.records import LeaderboardEntry


def show_leaderboard(entries: "list[LeaderboardEntry]", *, multi_label: bool) -> None:
    title = "Macro-F1" if multi_label else "Accuracy"
    grid = table("Candidate", "", title, "Log loss", "Training", "Texts/s", "Size", numeric_from=2)
    for entry in entries:
        if "seconds" in entry:
            grid.add_row(
                Text(safe(entry["name"])),
                "" if entry["status"] == "blend" else entry["status"],
                percent(entry["macro_f1"] if multi_label else entry["accuracy"]),
                "-" if entry["log_loss"] is None else f"{entry['log_loss']:.3f}",
                f"{entry['seconds']:,.0f} s",
                f"{entry['texts_per_second']:,.0f}",
                f"{entry['megabytes']:,.1f} MB",
                style={"blend": "bold", "dropped": "dim"}.get(entry["status"]),
            )
    stdout.print(grid)
    stdout.print()
