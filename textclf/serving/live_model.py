"""The model that the server answers with, which a replaced folder can take the place of."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

from textclf.errors import ModelFolderError, TextclfError
from textclf.findings import warn
from textclf.model.scorer import Scorer
from textclf.model.storage.folder import is_model_file, read_model
from textclf.serving.succession import as_successor
from textclf.settings import MachineSettings

logger = logging.getLogger("textclf")

_SECONDS_BETWEEN_LOOKS = 0.5


class LiveModel:
    """A request takes `current` once, so that its answer is wholly one model's. A reload tries the new model first.

    Attributes:
        on_reload: Called after each try with whether it worked.
        failed: Whether the last try failed.
    """

    def __init__(
        self, folder: Path, machine: MachineSettings | None = None, min_precision: float | None = None
    ) -> None:
        self._folder, self._machine, self._min_precision = folder, machine, min_precision
        self._asked, self._seen = threading.Event(), self._listing()
        self.current = self._open()
        self.failed = False
        self.on_reload: Callable[[bool], None] = lambda worked: None

    def ask_to_reload(self) -> None:
        self._asked.set()

    def start(self, *, watch: bool) -> None:
        """From now on reload when asked to, and with `watch` also when the folder changes."""
        threading.Thread(target=self._follow, args=(watch,), daemon=True).start()

    def reload(self) -> None:
        old = self.current.model
        try:
            scorer = as_successor(self._open(), self.current)
        except Exception as error:
            # Whatever is wrong with the folder, the server goes on.
            self.failed = True
            cause = str(error) if isinstance(error, TextclfError) else f"{type(error).__name__}: {error}"
            warn("reload_failed", f"The new model is refused, so the old one goes on answering. {cause}")
            self.on_reload(False)
            return
        self.current, self.failed = scorer, False
        checksum = scorer.model.checksum or ""
        logger.info("%s the model %s.", "Still serving" if checksum == old.checksum else "Now serving", checksum[:12])
        self.on_reload(True)

    def _open(self) -> Scorer:
        scorer = Scorer(read_model(self._folder), self._machine).open()
        if not np.isfinite(scorer.probe()).all():
            raise ModelFolderError(f"The model in {self._folder} gives NaN. Train it again.")
        return scorer.with_precision(self._min_precision)

    def _follow(self, watch: bool) -> None:
        last = self._seen
        while True:
            asked = self._asked.wait(_SECONDS_BETWEEN_LOOKS if watch else None)
            self._asked.clear()
            # A folder that is still being copied is left until it has stopped changing.
            listing = self._listing()
            if asked or self._seen != listing == last:
                self._seen = listing
                self.reload()
            last = listing

    def _listing(self) -> set[tuple[str, int, int, int]]:
        """What changes when a file of the model does. A run's log and checkpoint are not among those."""
        try:
            paths = [path for path in self._folder.iterdir() if is_model_file(path)]
            return {(path.name, (stat := path.stat()).st_ino, stat.st_size, stat.st_mtime_ns) for path in paths}
        except OSError:
            return set()
