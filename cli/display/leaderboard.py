"""Shows how the candidates of `--model auto` did."""

from typing import TYPE_CHECKING, Literal

from rich.text import Text

from .evaluation import percent, table
from .terminal import safe, stdout

if TYPE_CHECKING:
    from textclf.model.records import LeaderboardEntry


def show_leaderboard(
    entries: "list[LeaderboardEntry]", metric: Literal["accuracy", "macro_f1"], *, is_agreement: bool = False
) -> None:
    title = "Agreement" if is_agreement else metric.capitalize().replace("_f1", "-F1")
    grid = table("Candidate", "", title, "Log loss", "Training", "Texts/s", "Size", numeric_from=2)
    whole = entries[-1] if entries[-1]["status"] in ("blend", "cascade") else None
    for entry in entries:
        if "seconds" in entry:
            grid.add_row(
                Text(safe(entry["name"])),
                _status(entry),
                percent(entry[metric]),
                "-" if entry["log_loss"] is None else f"{entry['log_loss']:.3f}",
                f"{entry['seconds']:,.0f} s",
                f"{entry['texts_per_second']:,.0f}",
                f"{entry['megabytes']:,.1f} MB",
                style="dim" if entry["status"] == "dropped" else "bold" if entry is whole else None,
            )
    stdout.print(grid)
    stdout.print()


def _status(entry: "LeaderboardEntry") -> str:
    if "passed_on" in entry:
        return f"{entry['passed_on']:.0%} to encoder"
    return "" if entry["status"] == "blend" else entry["status"]
