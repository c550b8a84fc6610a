"""Shows a run's events: a bar on a terminal, plain lines in a log."""

import math
import time
from collections.abc import Callable

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from textclf.training.events import Downloading, EpochEnded, Event, Note, StepEnded, Warned

from .terminal import note, show_warning, stderr

# A long epoch still gives a log a sign of life this often.
_LOG_SECONDS = 30
_MAX_EPOCH_LINES = 20


class RunDisplay:
    def __init__(self) -> None:
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            console=stderr,
            transient=True,
            refresh_per_second=4,
            disable=not stderr.is_interactive,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task("Working", total=None)
        self._last_line = time.monotonic()

    def __enter__(self) -> Callable[[Event], None]:
        self._bar.start()
        self._last_line = time.monotonic()
        return self.show

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def show(self, event: Event) -> None:
        match event:
            case StepEnded():
                self._step(event)
            case EpochEnded():
                self._epoch(event)
            case Downloading():
                self._download(event.percent)
            case Warned():
                show_warning(event.message)
            case Note():
                note(event.message)

    def _step(self, event: StepEnded) -> None:
        epoch, batch = divmod(event.step - 1, event.steps_per_epoch)
        where, loss = f"Epoch {epoch + 1}/{event.epochs}", f"loss {event.loss:.4f}"
        if not self._bar.disable:
            self._bar.update(self._task, description=f"{where}  {loss}", completed=event.step, total=event.total_steps)
        elif time.monotonic() - self._last_line > _LOG_SECONDS:
            self._line(f"{where}  step {batch + 1:,}/{event.steps_per_epoch:,}  {loss}")

    def _download(self, percent: int) -> None:
        if percent == 100:
            self._bar.remove_task(self._task)
            self._task = self._bar.add_task("Training", total=None)
        elif not self._bar.disable:
            self._bar.update(self._task, description="Downloading", completed=percent, total=100)
        elif time.monotonic() - self._last_line > _LOG_SECONDS:
            self._line(f"Downloaded {percent}%")

    def _epoch(self, event: EpochEnded) -> None:
        epoch, epochs = event.epoch, event.epochs
        # Small data takes many quick epochs. The run's history.csv has them all.
        skipped = epoch not in (1, epochs) and epoch % math.ceil(epochs / _MAX_EPOCH_LINES)
        if skipped and event.seconds < 1:
            return
        logs = {name: value for name, value in event.logs.items() if name != "learning_rate"}
        values = "  ".join(f"{name} {'nan' if value is None else f'{value:.4f}'}" for name, value in logs.items())
        self._line(f"Epoch {epoch:>{len(str(epochs))}}/{epochs}  {values}")

    def _line(self, text: str) -> None:
        self._last_line = time.monotonic()
        note(text)
