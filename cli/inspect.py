"""textclf inspect: says what is in a data file before training."""

from typing import Annotated

import typer

from .reading import ReadingOptions, load, with_reading_options


@with_reading_options
def inspect(data: Annotated[str, typer.Argument(metavar="DATA")], *, reading: ReadingOptions) -> None:
    """Show what is in a data file, and what to fix before training."""
    load(data, reading, labels="optional")
