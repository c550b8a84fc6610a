"""Downloads the candidates' checkpoints, with the time budget paused, and remembers which are unavailable."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from textclf.budget import TimeBudget
from textclf.checkpoints.encoder_table import ListedEncoder, encoders_for
from textclf.errors import SettingsError
from textclf.findings import Finding, warn, warn_all
from textclf.readers import text_part
from textclf.settings import Settings
from textclf.training.context import RunContext
from textclf.training.events import Downloading
from textclf.training.planning.initialization import Initialization, find_initialization
from textclf.training.planning.plan import Plan

Result = TypeVar("Result")

_POLL_SECONDS = 0.2


class Unavailable(Exception):
    """A candidate cannot be tried. The message says why, for the leaderboard."""


class Downloads:
    def __init__(self, plan: Plan, context: RunContext, budget: TimeBudget) -> None:
        self._plan, self._context, self._budget = plan, context, budget
        self._shown_percent = 0
        self.findings: list[Finding] = []
        self._failed: set[str] = set()
        self._sizes: dict[str, int] = {}
        self._encoders: dict[tuple[object, ...], Initialization] = {}

    @cached_property
    def listed(self) -> list[ListedEncoder]:
        """The default encoders for the texts' language, quickest first."""
        return encoders_for(
            [text_part(text) for text in [*self._plan.sources[0].texts, *self._plan.unlabelled] or self._plan.texts]
        )

    def encoder_weights(self, name: str) -> int:
        """The weights in the encoder's blocks. This needs at most its config.json, not the large download."""
        if name == "auto":
            return self.listed[0].block_weights
        from textclf.checkpoints.checkpoint import block_weights

        if Path(name).expanduser().is_file():
            raise Unavailable("--pretrained is not an encoder")
        if name not in self._sizes:
            self._sizes[name] = self._fetched(name, lambda: block_weights(name))
        return self._sizes[name]

    def available(self, listed: list[ListedEncoder]) -> list[str]:
        """The names of those that are cached or can be downloaded, of which there is at least one."""
        from textclf.encoders.choice import fetch

        names, findings = self._fetched("auto", lambda: fetch(listed, self._download))
        self.findings += warn_all([item for item in findings if item not in self.findings])
        return names

    def initialization(self, settings: Settings) -> Initialization:
        name = settings.pretrained
        key = name, settings.prompt, settings.sentence_modules, settings.prune_vocabulary
        if settings.takes_encoder and key in self._encoders:
            return self._encoders[key].with_settings(settings)
        if settings.starts_pretrained and not Path(name).expanduser().exists():
            self._fetched(name, lambda: self._download(name, any_family=not settings.takes_encoder))
        found = find_initialization(settings, self._plan.texts)
        if settings.takes_encoder:
            self._encoders[key] = found
        return found

    def _download(self, name: str, any_family: bool = False) -> Path:
        from textclf.checkpoints.hub import local_folder

        return local_folder(name, self._show_progress if self._context.progress.send else None, any_family=any_family)

    def _show_progress(self, share: float) -> None:
        if (send := self._context.progress.send) and (percent := int(100 * share)) != self._shown_percent:
            self._shown_percent = percent
            send(Downloading(percent))

    def _fetched(self, name: str, work: Callable[[], Result]) -> Result:
        """Work in another thread, so that this one can give signs of life, and leave when it is interrupted."""
        if name in self._failed:
            raise Unavailable("its checkpoint is not available")
        outcome: Future[Result] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        with self._budget.paused():
            threading.Thread(target=run, daemon=True).start()
            while wait([outcome], _POLL_SECONDS).not_done:
                self._context.check_in()
        try:
            return outcome.result()
        except SettingsError as error:
            if not self._plan.settings.network["search"]:
                raise
            self._failed.add(name)
            self.findings.append(warn("offline", f"Going on with the models that need no download. {error}"))
            raise Unavailable("its checkpoint is not available") from error
