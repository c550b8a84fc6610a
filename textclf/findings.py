"""A warning as data, so that the command line, JSON output and Python can each show it their own way."""

import logging
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """Something that the user should know. Programs match on `code`; `message` is for people."""

    code: str
    message: str

    def to_dict(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message}


def reported(code: str, message: str) -> Finding:
    """Make a finding and log it at once, so that it is seen while the run is still going."""
    logging.getLogger("textclf").warning("%s", message, extra={"code": code})
    return Finding(code, message)
