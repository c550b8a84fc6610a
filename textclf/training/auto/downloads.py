"""Gets the candidates' checkpoints, off the clock, and remembers which cannot be had."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from textclf.errors import SettingsError
from textclf.findings import Finding, reported
from textclf.readers import text_part
from textclf.settings import Settings
from textclf.training.extras import Extras
from textclf.training.plan import Plan
from textclf.training.start import Start, find_start

_HEARTBEAT_SECONDS = 1.0


class Downloads:
    def __init__(self, plan: Plan, extras: Extras) -> None:
        self._plan, self._extras = plan, extras
        self._shown_percent = 0
        self.seconds = 0.0
        self.findings: list[Finding] = []
        self._failed: set[str] = set()
        self._sizes: dict[str, int] = {}

    @cached_property
    def default_name(self) -> str:
        from textclf.pretrained.hub import default_checkpoint

        return default_checkpoint([text_part(text) for text in self._plan.texts])

    @property
    def texts_are_english(self) -> bool:
        from textclf.pretrained.hub import ENGLISH

        return self.default_name == ENGLISH

    def encoder_weights(self, name: str) -> int:
        """The weights in the encoder's blocks. This needs only its config.json, not the large download."""
        from textclf.pretrained.checkpoint import block_weights

        if Path(name).expanduser().is_file():
            raise Unavailable("--pretrained is no encoder")
        if name not in self._sizes:
            with self._fetching(name):
                self._sizes[name] = block_weights(name)
        return self._sizes[name]

    def start(self, settings: Settings) -> Start:
        from textclf.pretrained.hub import local_folder

        name = settings.pretrained
        if settings.starts_pretrained and not Path(name).expanduser().exists():
            with self._fetching(name):
                local_folder(name, self._show_progress if self._extras.send else None)
        return find_start(settings, self._plan.texts)

    def _show_progress(self, share: float) -> None:
        if self._extras.send and (percent := int(100 * share)) != self._shown_percent:
            self._shown_percent = percent
            self._extras.send("download", percent=percent)

    @contextmanager
    def _fetching(self, name: str) -> Iterator[None]:
        if name in self._failed:
            raise Unavailable("its checkpoint cannot be had")
        started, done = time.monotonic(), threading.Event()

        def keep_alive() -> None:
            # A slow download is no stall: the hub library has time limits of its own.
            while not done.wait(_HEARTBEAT_SECONDS):
                self._extras.heartbeat()

        thread = threading.Thread(target=keep_alive, daemon=True)
        thread.start()
        try:
            yield
        except SettingsError as error:
            if not self._plan.settings.network["search"]:
                raise
            self._failed.add(name)
            self.findings.append(reported("offline", f"Going on with the models that need no download. {error}"))
            raise Unavailable("its checkpoint cannot be had") from error
        finally:
            done.set()
            thread.join()
            self.seconds += time.monotonic() - started


class Unavailable(Exception):
    """A candidate cannot be tried. The message says why, for the leaderboard."""
