"""Downloads the candidates' checkpoints, with the time budget paused, and remembers which are unavailable."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from textclf.checkpoints.encoder_table import ListedEncoder, encoders_for
from textclf.errors import DownloadError, OfflineError, SettingsError, option
from textclf.findings import Finding, warn, warn_all
from textclf.readers import text_part
from textclf.settings import FROM_SCRATCH, Settings
from textclf.support.budget import TimeBudget
from textclf.support.progress import interruptibly
from textclf.training.context import RunContext
from textclf.training.events import Downloading
from textclf.training.planning.initialization import Initialization, find_initialization
from textclf.training.planning.plan import Plan

Result = TypeVar("Result")


class Unavailable(Exception):
    """A candidate cannot be tried. The message says why, for the leaderboard."""


class Downloads:
    def __init__(self, plan: Plan, context: RunContext, budget: TimeBudget) -> None:
        self._plan, self._context, self._budget = plan, context, budget
        self._shown_percent = 0
        self.findings: list[Finding] = []
        self._failed: set[str] = set()
        self._encoders: dict[tuple[object, ...], Initialization] = {}

    @cached_property
    def listed(self) -> list[ListedEncoder]:
        """The default encoders for the texts' language, quickest first."""
        texts = [*self._plan.datasets[0].rows.texts, *self._plan.unlabelled] or self._plan.texts
        return encoders_for(list(map(text_part, texts)))

    def encoder_weights(self, name: str) -> int:
        """The weights in the encoder's blocks. This needs at most its config.json, not the large download."""
        if name == "auto":
            return self.listed[0].block_weights
        from textclf.checkpoints.checkpoint import block_weights

        if Path(name).expanduser().is_file():
            raise Unavailable("--pretrained is not an encoder")
        return self._fetched(name, lambda: block_weights(name))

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
        """Offline, a search goes on without the checkpoint. A download that fails for another cause ends it."""
        if name in self._failed:
            raise Unavailable("its checkpoint is not available")
        try:
            with self._budget.paused():
                return interruptibly(work, self._context.check_in)
        except SettingsError as error:
            is_offline = isinstance(error, OfflineError)
            if not self._plan.settings.network["search"]:
                raise
            if isinstance(error, DownloadError) and not is_offline:
                remedy = f"To try only the models that need no download, give {option('pretrained', FROM_SCRATCH)}."
                raise DownloadError(f"{error}\n{remedy}") from error
            self._failed.add(name)
            code = "offline" if is_offline else "candidate_failed"
            self.findings.append(warn(code, f"Going on with the models that need no download. {error}"))
            raise Unavailable("its checkpoint is not available") from error
