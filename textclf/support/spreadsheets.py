"""Keeps a user's text from being run as a formula, and gives it back as it was."""

import re

# Spreadsheets skip leading white space when they look for a formula. A text's own apostrophes must survive `original`.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def inert(cell: str) -> str:
    """The cell, behind an apostrophe if a spreadsheet would run it. A label such as -1 is no formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell) else cell


def original(cell: str) -> str:
    """Undoes `inert`."""
    return cell[1:] if inert(cell[1:]) == cell else cell
