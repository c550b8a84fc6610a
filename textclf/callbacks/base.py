"""What textclf's training loop offers a callback beyond the hooks of Keras."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import keras
import numpy as np

from textclf.findings import Finding, warn
from textclf.support.stop import Stop

Logs = dict[str, Any] | None

# The loop sets this key in `params` to the names that it logs. Stock `fit` does not set it.
LOG_NAMES = "textclf_log_names"


@dataclass(frozen=True)
class StepReport:
    """What happened inside one step, measured before clipping and before any weight changed."""

    # Counted from 1 over the whole run.
    step: int
    loss: float
    # False if something was not finite, in which case the step changed nothing.
    applied: bool
    # One for each trainable weight, in the model's order; -1 where the loss does not depend on the weight.
    gradient_norms: np.ndarray
    row_losses: np.ndarray
    # Says where a row of the batch is in the user's data.
    place: Callable[[int], str]


class RunCallback(keras.callbacks.Callback):
    """A callback that can say why it stopped a run, and whose state goes into checkpoints."""

    # The attributes that a resumed run needs. They hold JSON values.
    _state_names: ClassVar[tuple[str, ...]] = ()

    def __init__(self) -> None:
        super().__init__()
        self.findings: list[Finding] = []
        self.stop: Stop | None = None

    def on_train_begin(self, logs: Logs = None) -> None:
        self.findings, self.stop = [], None

    def on_step(self, report: StepReport) -> None:
        """Called by textclf's loop after each step. Stock `fit` has nothing like it."""

    def get_state(self) -> tuple[dict[str, Any], list[np.ndarray]]:
        state = {name: getattr(self, name) for name in self._state_names}
        return {**state, "findings": [finding.to_dict() for finding in self.findings]}, []

    def set_state(self, state: dict[str, Any], arrays: list[np.ndarray]) -> None:
        self.findings = [Finding(**finding) for finding in state["findings"]]
        for name in self._state_names:
            setattr(self, name, state[name])

    @property
    def _in_stock_fit(self) -> bool:
        return LOG_NAMES not in (self.params or {})

    def _warn(self, code: str, message: str) -> None:
        self.findings.append(warn(code, message))

    def _stop_run(self, stop: Stop) -> None:
        self.stop = stop
        self.model.stop_training = True
        if self._in_stock_fit:
            # Stock `fit` ends without a word. The loop reports the reason itself.
            logging.getLogger("textclf").warning("%s", stop.message)
