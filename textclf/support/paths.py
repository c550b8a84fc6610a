"""Tells whether two arguments name one file."""

import os
from pathlib import Path


def same_file(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> bool:
    """Standard input, `-`, is no file."""
    paths = [Path(path).expanduser() for path in (first, second)]
    return "-" not in (first, second) and all(path.exists() for path in paths) and paths[0].samefile(paths[1])
