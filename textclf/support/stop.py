"""Why a run ended."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypedDict

from textclf.findings import Finding, FindingRecord


class StopRecord(TypedDict):
    stop_reason: str
    stop_message: str
    complete: bool
    seconds: float
    warnings: list[FindingRecord]


@dataclass(frozen=True)
class Stop:
    """The reason that a run ended. Programs match on `code`; `message` is for people."""

    code: str
    message: str
    failed: bool = False

    @property
    def ended_well(self) -> bool:
        return not self.failed and self.code != "interrupted"

    def record(self, seconds: float, findings: Iterable[Finding]) -> StopRecord:
        """What is stored about the end of a run."""
        failure = [Finding(self.code, self.message)] if self.failed else []
        return {
            "stop_reason": self.code,
            "stop_message": self.message,
            "complete": self.ended_well,
            "seconds": round(seconds, 2),
            "warnings": [item.to_dict() for item in dict.fromkeys([*findings, *failure])],
        }
