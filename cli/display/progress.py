"""Shows a run's events: a bar on a terminal, plain lines in a log."""

import math
from collections.abc import Callable
from contextlib import ExitStack

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from textclf.support.budget import TimeBudget
from textclf.support.progress import duration, reporting
from textclf.training.events import Downloading, EpochEnded, Event, Note, StepEnded, Warned

from .terminal import note, show_warning, stderr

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
        self._exits = ExitStack()
        # The first step that was seen of the network in training, the time since then, and its latest step.
        self._first_step, self._clock = 0, TimeBudget()
        self._latest: StepEnded | None = None

    def __enter__(self) -> Callable[[Event], None]:
        self._bar.start()
        self._exits.enter_context(reporting(self._status))
        return self.show

    def __exit__(self, *_: object) -> None:
        self._exits.close()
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
                # A search names each candidate, so the last network's steps are over.
                self._latest = None
                note(event.message)

    def _step(self, event: StepEnded) -> None:
        if self._latest is None or event.step < self._latest.step:
            self._first_step, self._clock = event.step, TimeBudget()
        self._latest = event
        if not self._bar.disable:
            description = f"Epoch {_epoch_of(event)}/{event.epochs}  loss {event.loss:.4f}"
            self._bar.update(self._task, description=description, completed=event.step, total=event.total_steps)

    def _status(self) -> str:
        if (event := self._latest) is None or event.step == self._first_step:
            return ""
        left = self._clock.elapsed * (event.total_steps - event.step) / (event.step - self._first_step)
        where = f"Epoch {_epoch_of(event)}/{event.epochs}, step {event.step:,}/{event.total_steps:,}"
        return f"{where}, loss {event.loss:.4f}: up to about {duration(left)} left."

    def _download(self, percent: int) -> None:
        if percent == 100:
            self._bar.remove_task(self._task)
            self._task = self._bar.add_task("Training", total=None)
        elif not self._bar.disable:
            self._bar.update(self._task, description="Downloading", completed=percent, total=100)

    def _epoch(self, event: EpochEnded) -> None:
        epoch, epochs = event.epoch, event.epochs
        # Small data takes many quick epochs. The run's history.csv has them all.
        skipped = epoch not in (1, epochs) and epoch % math.ceil(epochs / _MAX_EPOCH_LINES)
        if skipped and event.seconds < 1:
            return
        logs = {name: value for name, value in event.logs.items() if name != "learning_rate"}
        values = "  ".join(f"{name} {'nan' if value is None else f'{value:.4f}'}" for name, value in logs.items())
        note(f"Epoch {epoch:>{len(str(epochs))}}/{epochs}  {values}")


def _epoch_of(event: StepEnded) -> int:
    return (event.step - 1) // event.steps_per_epoch + 1
