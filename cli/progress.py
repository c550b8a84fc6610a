"""Shows a run's events: a bar on a terminal, plain lines in a log."""

import time
from typing import Any, Self

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from textclf.findings import Finding

from .terminal import note, stderr, warn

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
        self._task = self._bar.add_task("Starting TensorFlow", total=None)
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def show(self, event: dict[str, Any]) -> None:
        if event["event"] == "step":
            self._step(event)
        elif event["event"] == "epoch":
            self._epoch(event)
        elif event["event"] == "download":
            self._download(event["percent"])
        elif event["event"] == "warning":
            warn(Finding(event["code"], event["message"]))
        elif event["event"] == "note":
            note(event["message"])

    def _step(self, event: dict[str, Any]) -> None:
        epoch, batch = divmod(event["step"] - 1, event["steps_per_epoch"])
        where = f"Epoch {epoch + 1}/{event['epochs']}"
        if not self._bar.disable:
            total = event["total_steps"]
            self._bar.update(
                self._task, description=f"{where}  loss {event['loss']:.4f}", completed=event["step"], total=total
            )
        elif time.monotonic() - self._last_line > _LOG_SECONDS:
            self._line(f"{where}  step {batch + 1:,}/{event['steps_per_epoch']:,}  loss {event['loss']:.4f}")

    def _download(self, percent: int) -> None:
        if percent == 100:
            self._bar.remove_task(self._task)
            self._task = self._bar.add_task("Training", total=None)
        elif not self._bar.disable:
            self._bar.update(self._task, description="Downloading", completed=percent, total=100)
        elif time.monotonic() - self._last_line > _LOG_SECONDS:
            self._line(f"Downloaded {percent}%")

    def _epoch(self, event: dict[str, Any]) -> None:
        epoch, epochs = event["epoch"], event["epochs"]
        # Small data takes many quick epochs. The run's history.csv has them all.
        skipped = epoch not in (1, epochs) and epoch % -(-epochs // _MAX_EPOCH_LINES)
        if skipped and event["seconds"] < 1:
            return
        logs = {name: value for name, value in event["logs"].items() if name != "learning_rate"}
        values = "  ".join(f"{name} {'nan' if value is None else f'{value:.4f}'}" for name, value in logs.items())
        self._line(f"Epoch {epoch:>{len(str(epochs))}}/{epochs}  {values}")

    def _line(self, text: str) -> None:
        self._last_line = time.monotonic()
        note(text)
