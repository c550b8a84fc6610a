"""A warning as data, so that the command line, JSON output and Python can each show it their own way."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypedDict

from textclf.errors import InputError


class FindingRecord(TypedDict):
    code: str
    message: str


@dataclass(frozen=True)
class Finding:
    """Something that the user should know. Programs match on `code`; `message` is for people."""

    code: str
    message: str

    def to_dict(self) -> FindingRecord:
        return {"code": self.code, "message": self.message}

    def about(self, target: str | None) -> "Finding":
        """The finding with the name of the target that it concerns, if there are several."""
        return Finding(self.code, _about(target, self.message))


def warn(code: str, message: str) -> Finding:
    """Make a finding and log it at once, so that it is seen while the run is still going."""
    logging.getLogger("textclf").warning("%s", message, extra={"code": code})
    return Finding(code, message)


def warn_all(findings: Iterable[Finding]) -> list[Finding]:
    """Log findings that were made earlier, and return them."""
    return [warn(finding.code, finding.message) for finding in findings]


@contextmanager
def about_target(target: str | None) -> Iterator[None]:
    """Within this block, warnings and errors say which of several targets they concern."""

    def named(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            record.msg, record.args = _about(target, record.getMessage()), ()
        return True

    if target is None:
        yield
        return
    logging.getLogger("textclf").addFilter(named)
    try:
        yield
    except InputError as error:
        error.args = (_about(target, str(error)),)
        raise
    finally:
        logging.getLogger("textclf").removeFilter(named)


def _about(target: str | None, message: str) -> str:
    return message if target is None or message.startswith(start := f"For {target!r}: ") else start + message
