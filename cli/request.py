"""What `train` and `pretrain` share of a request."""

import shlex
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, Self

from textclf.errors import InputError, SettingsError
from textclf.settings import Settings


@dataclass(frozen=True)
class Request(ABC):
    """Holds JSON values only, so that the run's record can give it back to `--resume`."""

    data: list[str]
    # The command's own flags, the settings, and the reading flags: only those that were given.
    options: dict[str, Any]
    overrides: dict[str, Any]
    reading: dict[str, Any]

    command: ClassVar[str]
    product: ClassVar[str]
    work: ClassVar[Callable[..., dict[str, Any]]]

    @property
    def source(self) -> str | list[str]:
        return self.data if len(self.data) > 1 else self.data[0]

    def filled_from(self, earlier: dict[str, Any]) -> Self:
        """This request, with all that it leaves unsaid taken from the run that it resumes."""
        if "-" in earlier["data"]:
            raise InputError(
                "That run read standard input. Repeat its whole command with --resume, and pipe the data in again."
            )
        merged = {name: earlier[name] | getattr(self, name) for name in ("options", "overrides", "reading")}
        return replace(self, data=earlier["data"], **merged)

    def settings(self) -> Settings:
        settings = self._settings()
        if settings.tensorboard and find_spec("tensorboard") is None:
            raise SettingsError(
                'TensorBoard is not installed. In textclf\'s source folder, run: pip install ".[tensorboard]"'
            )
        return settings

    @abstractmethod
    def _settings(self) -> Settings: ...

    @abstractmethod
    def plan(self, settings: Settings) -> tuple[Any, dict[str, Any]]:
        """The plan, and what the result should remember about its data."""

    @abstractmethod
    def result(self, folder: Path) -> dict[str, Any]:
        """How the run that is saved in the folder went."""

    @abstractmethod
    def show_result(self, folder: Path, result: dict[str, Any]) -> None: ...


def command_line(*arguments: str) -> str:
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join(["textclf", *arguments])
