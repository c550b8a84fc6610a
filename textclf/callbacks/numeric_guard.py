"""Keeps NaN and infinity out of the weights, and says where they came from."""

import math

import keras
import numpy as np
from keras import ops

from textclf.callbacks.base import Logs, RunCallback, StepReport
from textclf.support.stop import Stop

_ROWS_NAMED = 5
_STEPS_NAMED = 5
_RECENT_STEPS = 50
_REMEDY = "Lower learning_rate, keep clip_norm above 0, and check any custom loss or layer for log(0) or division by 0."


class NumericGuard(RunCallback):
    """Skips a step whose loss or gradient is not finite, and stops the run if such steps go on.

    In textclf's loop the bad step is never applied. Stock `fit` applies it before any callback runs, so there the
    guard puts back a recent snapshot of the weights and the optimizer.

    Args:
        max_bad_steps: The run stops when this many of the last 50 steps were bad.
        snapshot_steps: In stock `fit`, the steps between snapshots.

    Attributes:
        bad_steps: The steps that were skipped, counted from 1.
    """

    _state_names = ("bad_steps",)

    def __init__(self, max_bad_steps: int = 5, snapshot_steps: int = 20) -> None:
        super().__init__()
        self.max_bad_steps = max_bad_steps
        self.snapshot_steps = snapshot_steps
        self.bad_steps: list[int] = []
        self._steps = 0
        self._snapshot: list[tuple[keras.Variable, np.ndarray]] = []

    def on_train_begin(self, logs: Logs = None) -> None:
        super().on_train_begin(logs)
        self.bad_steps, self._steps = [], 0
        if self._in_stock_fit:
            self._take_snapshot()

    def on_step(self, report: StepReport) -> None:
        if report.applied:
            return
        # Gradients flow from the output back, so the last bad one belongs to the first weight hit.
        hit = np.flatnonzero(~np.isfinite(report.gradient_norms))
        what = [] if math.isfinite(report.loss) else [f"the loss is {report.loss}"]
        if len(hit):
            what.append(f"the gradient is not finite, first at {self.model.trainable_weights[hit[-1]].path}")
        rows = np.flatnonzero(~np.isfinite(report.row_losses))
        rows = rows if len(rows) else np.arange(len(report.row_losses))
        named = "; ".join(report.place(int(row)) for row in rows[:_ROWS_NAMED])
        more = f" and {len(rows) - _ROWS_NAMED} more" if len(rows) > _ROWS_NAMED else ""
        cause = " and ".join(what) or "a moving statistic is not finite"
        self._record(report.step, f"{cause}. Rows: {named}{more}", "The step was skipped.")

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        if not self._in_stock_fit:
            return
        self._steps += 1
        loss = float((logs or {}).get("loss", 0.0))
        weights = self.model.weights
        finite = ops.convert_to_numpy(ops.stack([ops.all(ops.isfinite(weight)) for weight in weights]))
        if math.isfinite(loss) and finite.all():
            if not self._snapshot or self._steps % self.snapshot_steps == 0:
                self._take_snapshot()
            return
        what = [] if math.isfinite(loss) else [f"the loss is {loss}"]
        if not finite.all():
            what.append(f"the weights are not finite, first at {weights[np.flatnonzero(~finite)[-1]].path}")
        cause = f"{' and '.join(what)}, in batch {batch + 1} of the epoch"
        if not self._snapshot:
            message = f"Stopped at step {self._steps}: {cause}. The model was not built, so there is no snapshot."
            self._stop_run(Stop("non_finite", f"{message} {_REMEDY}", failed=True))
            return
        self._restore_snapshot()
        self._record(self._steps, cause, f"The weights were put back to step {self._snapshot_step}.")

    def on_train_end(self, logs: Logs = None) -> None:
        self._snapshot = []
        if len(self.bad_steps) > _STEPS_NAMED and self.stop is None:
            self._warn(
                "skipped_steps", f"{len(self.bad_steps)} steps in all were not finite and were skipped. {_REMEDY}"
            )

    def _record(self, step: int, cause: str, action: str) -> None:
        self.bad_steps.append(step)
        if len(self.bad_steps) <= _STEPS_NAMED:
            self._warn("non_finite_step", f"Step {step}: {cause}. {action}")
        recent = [bad for bad in self.bad_steps[-self.max_bad_steps :] if bad > step - _RECENT_STEPS]
        if len(recent) >= self.max_bad_steps:
            message = (
                f"Stopped at step {step}, after {len(recent)} bad steps since step {recent[0]}: {cause}. {_REMEDY}"
            )
            self._stop_run(Stop("non_finite", message, failed=True))

    def _take_snapshot(self) -> None:
        variables = [*self.model.weights, *self.model.optimizer.variables] if self.model.built else []
        self._snapshot = [(variable, variable.numpy()) for variable in variables]
        self._snapshot_step = self._steps

    def _restore_snapshot(self) -> None:
        # The optimizer makes its moments in the first step, so a snapshot from before that has none.
        saved = {id(variable) for variable, _ in self._snapshot}
        for variable in self.model.optimizer.variables:
            if id(variable) not in saved:
                variable.assign(ops.zeros_like(variable))
        for variable, value in self._snapshot:
            variable.assign(value)
        # The logged loss is a running mean, which would stay NaN for the rest of the epoch.
        self.model.reset_metrics()
