"""What `textclf train` or `textclf pretrain` was asked to do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from textclf.errors import InputError
from textclf.settings import Settings
from textclf.training.runs.job import Job
from textclf.training.runs.record import RunDescription


@dataclass(frozen=True)
class RunRequest(ABC):
    """Holds JSON values only, which the run's record stores by field name and gives back to `--resume`."""

    data: list[str]
    # The command's own flags, the settings, and the reading flags: only those that were given.
    options: dict[str, Any]
    overrides: dict[str, object]
    reading: dict[str, object]

    command: ClassVar[str]
    # What the command makes: "model" or "encoder".
    product: ClassVar[str]

    @property
    def source(self) -> str | list[str]:
        return self.data if len(self.data) > 1 else self.data[0]

    def filled_from(self, run: RunDescription) -> Self:
        """This request, with all that it leaves unsaid taken from the run that it resumes."""
        earlier = run["request"]
        if "-" in earlier["data"]:
            raise InputError(
                "That run read standard input. Repeat its whole command with --resume, and pipe the data in again."
            )
        merged = {name: earlier[name] | getattr(self, name) for name in ("options", "overrides", "reading")}
        return replace(self, data=earlier["data"], **merged)

    @abstractmethod
    def settings(self) -> Settings: ...

    @abstractmethod
    def job(self, settings: Settings) -> Job:
        """Read and check the data, and plan the run. Nothing is written yet."""
