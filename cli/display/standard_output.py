"""Makes a write to standard output that fails, or is cut short, an error."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from textclf.errors import WriteError


class _CheckedFile(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # What is still buffered would fail again, as Python exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            if isinstance(error, BrokenPipeError):
                raise
            raise WriteError(
                f"Standard output cannot be written ({error.strerror}), so the output is incomplete. Free some space, "
                "or write to another disk."
            ) from error


@contextmanager
def checked_output() -> Iterator[None]:
    """Under PYTHONUNBUFFERED, Python's own stream drops whatever one call to the system did not take."""
    original = sys.__stdout__
    if original is None or original is not sys.stdout or original.isatty():
        yield
        return
    buffer = io.BufferedWriter(_CheckedFile(original.fileno(), "w", closefd=False))
    sys.stdout = io.TextIOWrapper(buffer, original.encoding, original.errors, line_buffering=True)
    try:
        yield
    finally:
        checked, sys.stdout = sys.stdout, original
        checked.flush()
