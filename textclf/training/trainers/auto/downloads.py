"""Downloads the candidates' checkpoints, with the time budget paused, and remembers which are unavailable."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from textclf.budget import TimeBudget
from textclf.errors import SettingsError
from textclf.findings import Finding, warn
from textclf.readers import text_part
from textclf.settings import Settings
from textclf.training.context import Progress
from textclf.training.events import Downloading
from textclf.training.planning.initialization import Initialization, find_initialization
from textclf.training.planning.plan import Plan

_HEARTBEAT_SECONDS = 1.0


class Downloads:
    def __init__(self, plan: Plan, progress: Progress, budget: TimeBudget) -> None:
        self._plan, self._progress, self._budget = plan, progress, budget
        self._shown_percent = 0
        self.findings: list[Finding] = []
        self._failed: set[str] = set()
        self._sizes: dict[str, int] = {}

    @cached_property
    def default_name(self) -> str:
        from textclf.checkpoints.hub import default_checkpoint

        return default_checkpoint([text_part(text) for text in self._plan.texts])

    @property
    def texts_are_english(self) -> bool:
        from textclf.checkpoints.hub import ENGLISH

        return self.default_name == ENGLISH

    def encoder_weights(self, name: str) -> int:
        """The weights in the encoder's blocks. This needs only its config.json, not the large download."""
        from textclf.checkpoints.checkpoint import block_weights

        if Path(name).expanduser().is_file():
            raise Unavailable("--pretrained is not an encoder")
        if name not in self._sizes:
            with self._fetching(name):
                self._sizes[name] = block_weights(name)
        return self._sizes[name]

    def initialization(self, settings: Settings) -> Initialization:
        from textclf.checkpoints.hub import local_folder

        name = settings.pretrained
        if settings.starts_pretrained and not Path(name).expanduser().exists():
            with self._fetching(name):
                local_folder(name, self._show_progress if self._progress.send else None)
        return find_initialization(settings, self._plan.texts)

    def _show_progress(self, share: float) -> None:
        if self._progress.send and (percent := int(100 * share)) != self._shown_percent:
            self._shown_percent = percent
            self._progress.send(Downloading(percent))

    @contextmanager
    def _fetching(self, name: str) -> Iterator[None]:
        if name in self._failed:
            raise Unavailable("its checkpoint is not available")
        done = threading.Event()

        def keep_alive() -> None:
            # A slow download is no stall: the hub library has time limits of its own.
            while not done.wait(_HEARTBEAT_SECONDS):
                self._progress.heartbeat()

        thread = threading.Thread(target=keep_alive, daemon=True)
        thread.start()
        try:
            with self._budget.paused():
                yield
        except SettingsError as error:
            if not self._plan.settings.network["search"]:
                raise
            self._failed.add(name)
            self.findings.append(warn("offline", f"Going on with the models that need no download. {error}"))
            raise Unavailable("its checkpoint is not available") from error
        finally:
            done.set()
            thread.join()


class Unavailable(Exception):
    """A candidate cannot be tried. The message says why, for the leaderboard."""
