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
from textclf.training.planning.initialization import Initialization, find_initialization, suits_a_plain_encoder
from textclf.training.planning.plan import Plan
from textclf.training.strategies.auto.candidate import Unavailable

Result = TypeVar("Result")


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
        plan = self._plan
        texts = [*plan.datasets[0].rows.texts, *plan.unlabelled] or plan.texts
        for_a_head = suits_a_plain_encoder(plan.settings, len(plan.datasets[0]), len(plan.space.classes))
        return encoders_for(list(map(text_part, texts)), for_a_head=for_a_head)

    def encoder_weights(self, name: str) -> int:
        """The weights in the encoder's blocks. This needs at most its config.json, not the large download."""
        if name == "auto":
            return round(self.listed[0].depths[0] * self.listed[0].block_weights)
        from textclf.checkpoints.checkpoint import Pretrained, published_block_weights

        if Path(name).expanduser().is_file():
            raise Unavailable("--pretrained is not an encoder")
        return self._fetched(name, lambda: published_block_weights(name) or Pretrained.open(name).block_weights)

    def available(self, listed: list[ListedEncoder]) -> list[str]:
        """The names of those that are cached or can be downloaded, of which there is at least one."""
        from textclf.encoders.choice import fetch

        names, findings = self._fetched(listed[0].name, lambda: fetch(listed, self._download))
        self.findings += warn_all([item for item in findings if item not in self.findings])
        return names

    def initialization(self, settings: Settings) -> Initialization:
        name = settings.pretrained
        key = name, settings.prompt, settings.sentence_modules, settings.prune_vocabulary
        if settings.starts_pretrained and not Path(name).expanduser().exists():
            self._fetched(name, lambda: self._download(name, any_family=not settings.takes_encoder))
        if settings.starts_pretrained and settings.trainer != "head" and self._is_only_a_graph(settings):
            raise Unavailable("the checkpoint runs as its publisher's ONNX graph, which can only be frozen")
        if settings.takes_encoder and key in self._encoders:
            return self._encoders[key].with_settings(settings, self._plan.texts)
        found = find_initialization(settings, self._plan.texts)
        if settings.takes_encoder:
            self._encoders[key] = found
        return found

    def _is_only_a_graph(self, settings: Settings) -> bool:
        from textclf.checkpoints.weight_files import files_in, graph_to_run, safetensors_among

        if Path(name := settings.pretrained).expanduser().is_file():
            return False
        folder = self._download(name, any_family=True)
        return bool(graph_to_run(name, folder)) if settings.takes_encoder else not safetensors_among(files_in(folder))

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
