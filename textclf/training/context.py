"""What a trainer is given besides its plan. Nothing here imports TensorFlow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from textclf.model.model import Model
from textclf.support.budget import TimeBudget
from textclf.training.events import Event
from textclf.workers.group import WorkerGroup

if TYPE_CHECKING:
    import keras
    import tensorflow as tf

    from textclf.encoders.encoder import Encoder
    from textclf.networks.custom import Builder
    from textclf.training.loop.checkpoint import Checkpoints
    from textclf.training.loop.losses import Loss


class Interrupted(Exception):
    """Ends work that has no steps at which to stop, such as a solver's."""


@dataclass(frozen=True)
class UserObjects:
    """The user's own Python objects, which no recipe can hold."""

    builder: "Builder | None" = None
    loss: "Loss | None" = None
    optimizer: "keras.optimizers.Optimizer | None" = None
    callbacks: "Sequence[keras.callbacks.Callback]" = ()
    # The `MirroredStrategy` in whose scope `fit` was called.
    strategy: "tf.distribute.Strategy | None" = None


@dataclass(frozen=True)
class Progress:
    """Where a run shows how far it is."""

    keras_bar: bool = False
    send: Callable[[Event], None] | None = None
    # For TensorBoard, if the settings ask for it.
    log_folder: Path | None = None
    # Called for each batch, in validation too, to show that the process is not hung.
    heartbeat: Callable[[], None] = field(default=lambda: None)


@dataclass(frozen=True)
class RunContext:
    user: UserObjects = field(default_factory=UserObjects)
    progress: Progress = field(default_factory=Progress)
    interrupted: Callable[[], bool] = field(default=lambda: False)
    group: WorkerGroup = field(default_factory=WorkerGroup)
    # Only a run of the command line has a folder, for checkpoints and for the best model of a search so far.
    checkpoints: "Checkpoints | None" = None
    save_best: Callable[[Model], None] | None = None
    # The time that a search gives this candidate.
    allowance: TimeBudget | None = None
    # The frozen encoders with what they have computed, which all candidates of a search share.
    encoders: "list[Encoder]" = field(default_factory=list)

    def check_in(self) -> None:
        """Give a sign of life, and raise `Interrupted` if the run was asked to stop."""
        self.progress.heartbeat()
        if self.interrupted():
            raise Interrupted
