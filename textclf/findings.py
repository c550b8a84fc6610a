"""A warning as data, so that the command line, JSON output and Python can each show it their own way."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypedDict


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


def warn(code: str, message: str) -> Finding:
    """Make a finding and log it at once, so that it is seen while the run is still going."""
    logging.getLogger("textclf").warning("%s", message, extra={"code": code})
    return Finding(code, message)


def warn_all(findings: Iterable[Finding]) -> list[Finding]:
    """Log findings that were made earlier, and return them."""
    return [warn(finding.code, finding.message) for finding in findings]
