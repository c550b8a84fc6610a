"""Shows the categories that `discover` found."""

from rich.text import Text

from textclf.discovery.result import Discovery

from .evaluation import table
from .terminal import safe, stdout

_CATEGORIES, _KEYWORDS, _OVERLAPS = 25, 5, 3


def show_discovery(result: Discovery) -> None:
    new = [category for category in result.labels if category.given is None]
    rows, given = sum(category.rows for category in result.labels), len(result.labels) - len(new)
    beside = f", beside the {given:,} that were given" * bool(given)
    stdout.print(Text(f"Found {len(new):,} {'new ' * bool(given)}categories in {rows:,} texts{beside}", style="bold"))
    grid = table("Category", "Keywords", "Texts", numeric_from=2)
    for category in new[:_CATEGORIES]:
        keywords = Text(safe(", ".join(category.keywords[:_KEYWORDS])))
        grid.add_row(Text(safe(category.name), style="bold"), keywords, f"{category.rows:,}")
    if new:
        stdout.print(grid)
    if len(new) > _CATEGORIES:
        stdout.print(f"And {len(new) - _CATEGORIES:,} smaller ones.", style="dim")
    stdout.print()
    for overlap in result.overlaps[:_OVERLAPS]:
        stdout.print(safe(f"Nearly the same: {overlap.first!r} and {overlap.second!r}"))
