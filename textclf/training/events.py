"""What a training process tells its supervisor. Each event crosses the pipe, and enters the log, as a line of JSON."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

from textclf.errors import TextclfError
from textclf.support.stop import Stop


@dataclass(frozen=True)
class Event:
    name: ClassVar[str]

    def to_dict(self) -> dict[str, object]:
        return {"event": self.name, **asdict(self)}

    @staticmethod
    def from_dict(record: dict[str, Any]) -> "Event":
        kinds = {kind.name: kind for kind in Event.__subclasses__()}
        return kinds[record["event"]](**{key: value for key, value in record.items() if key != "event"})


class Ready(Event):
    name = "ready"


class Heartbeat(Event):
    name = "alive"


@dataclass(frozen=True)
class Status(Event):
    """The work that is under way. A thread of its own sends this, so it does not show that the work advances."""

    name = "status"
    text: str


@dataclass(frozen=True)
class Note(Event):
    name = "note"
    message: str


@dataclass(frozen=True)
class Warned(Event):
    name = "warning"
    code: str
    message: str


@dataclass(frozen=True)
class Downloading(Event):
    name = "download"
    percent: int


@dataclass(frozen=True, kw_only=True)
class StepEnded(Event):
    name = "step"
    step: int
    steps_per_epoch: int
    total_steps: int
    epochs: int
    loss: float


@dataclass(frozen=True, kw_only=True)
class EpochEnded(Event):
    name = "epoch"
    epoch: int
    epochs: int
    refit: bool
    seconds: float
    logs: dict[str, float | None]


@dataclass(frozen=True, kw_only=True)
class RunEnded(Event):
    name = "done"
    stop_reason: str
    message: str
    # Whether the run got to its end, and whether it saved anything, if only the best model so far.
    complete: bool = False
    saved: bool = False

    @classmethod
    def of(cls, stop: Stop, *, saved: bool) -> Self:
        return cls(stop_reason=stop.code, message=stop.message, complete=saved and stop.ended_well, saved=saved)

    @property
    def interrupted(self) -> bool:
        return self.stop_reason == "interrupted"


@dataclass(frozen=True, kw_only=True)
class Raised(Event):
    """An exception ended the process. `kind` is the name of its class."""

    name = "error"
    kind: str
    is_textclf_error: bool
    message: str
    trace: str

    @classmethod
    def of(cls, error: Exception, trace: str = "") -> Self:
        is_ours = isinstance(error, TextclfError)
        return cls(kind=type(error).__name__, is_textclf_error=is_ours, message=str(error), trace=trace)
