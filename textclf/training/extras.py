"""The Python objects that a run can be given besides its settings. Nothing here imports TensorFlow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from textclf.workers.team import Team


@dataclass(frozen=True)
class Extras:
    # The user's own: a builder function, and Keras objects.
    builder: Callable[..., Any] | None = None
    loss: Any = None
    optimizer: Any = None
    callbacks: Sequence[Any] = ()
    # Where progress goes: to Keras's bar, to `send(event, **details)`, and to TensorBoard if the settings say so.
    progress_bar: bool = False
    send: Callable[..., None] | None = None
    log_folder: Path | None = None
    interrupted: Callable[[], bool] = field(default=lambda: False)
    # Given a search's best `Outcome` so far, to save.
    keep: Callable[[Any], object] | None = None
    # For a candidate of a search: by when it must be done, on `time.monotonic`, and the frozen features so far.
    deadline: float | None = None
    features: dict[Any, dict[int, Any]] | None = None
    # The other workers, and the `MirroredStrategy` in whose scope the user called `fit`.
    team: Team = field(default_factory=Team)
    strategy: Any = None
    # Called for each batch, in validation too.
    heartbeat: Callable[[], None] = field(default=lambda: None)
