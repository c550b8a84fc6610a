"""Keeps a user's text from being run as a formula."""

import re

# Spreadsheets skip leading white space when they look for a formula.
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def inert(cell: str) -> str:
    """The cell, behind an apostrophe if a spreadsheet would run it. A label such as -1 is no formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell) else cell
