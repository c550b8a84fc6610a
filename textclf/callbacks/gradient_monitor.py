"""Notices layers that get no gradient."""

import math

from textclf.callbacks.base import Logs, RunCallback, StepReport
from textclf.callbacks.trial_pass import as_tensors, gradient_norms
from textclf.errors import SettingsError
from textclf.support.stop import Stop

# A loss this small has nothing left to teach, so zero gradients are then no fault.
_SOLVED_LOSS = 1e-6
_PROBE_PATIENCE = 2
_REMEDY = "Look for stop_gradient, argmax or rounding on the way to the loss, a loss that is constant, or dead ReLUs."


class GradientMonitor(RunCallback):
    """Measures each layer's gradient norm, names layers that get none, and stops a run in which none gets any.

    Frozen layers are not watched, and an embedding counts as one layer whichever of its rows are used. In
    textclf's loop the norms are taken inside every step, before the optimizer can touch them. Stock `fit` shows
    a callback no gradients, so there the monitor computes them on `batch`, before training and after each epoch.

    Args:
        batch: For stock `fit`, a few rows as `(x, y)`.
        patience: How many steps in a row a gradient must be zero to count. In stock `fit` it is two probes.

    Attributes:
        norms: The latest norm of each layer; None where the loss does not depend on the layer, or on JAX 0.
    """

    _state_names = ("_zero_counts", "_named", "_flowed", "_observations")

    def __init__(self, batch: tuple[object, object] | None = None, patience: int = 20) -> None:
        super().__init__()
        self.batch = batch
        self.patience = patience
        self.norms: dict[str, float | None] = {}

    def on_train_begin(self, logs: Logs = None) -> None:
        super().on_train_begin(logs)
        self.norms = {}
        self._zero_counts: dict[str, int] = {}
        self._named: list[str] = []
        self._flowed = False
        self._observations = 0
        self._layer_names: list[str] = []
        if self._in_stock_fit:
            if self.batch is None:
                raise SettingsError("In stock fit a callback sees no gradients. Pass GradientMonitor(batch=(x, y)).")
            self._probe(self.batch)

    def on_step(self, report: StepReport) -> None:
        if report.applied:
            self._observe(report.gradient_norms.tolist(), report.loss, self.patience)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self._in_stock_fit and self.batch is not None:
            self._probe(self.batch)

    def on_train_end(self, logs: Logs = None) -> None:
        # A run shorter than the patience can still have had no gradient from start to end.
        if self.stop is None and (self._observations > 1 or not self._flowed) and self._observations:
            self._report_dead_layers(self._observations)

    def _probe(self, batch: tuple[object, object]) -> None:
        model, (x, y) = self.model, as_tensors(tuple(batch))
        loss, norms = gradient_norms(model, x, lambda outputs: model.compute_loss(x, y, outputs, training=True))
        self._observe(norms, loss, _PROBE_PATIENCE)

    def _observe(self, weight_norms: list[float], loss: float, patience: int) -> None:
        if len(self._layer_names) != len(weight_norms):
            self._layer_names = [
                weight.path.rpartition("/")[0] or weight.path for weight in self.model.trainable_weights
            ]
        self.norms = dict.fromkeys(self._layer_names)
        for name, norm in zip(self._layer_names, weight_norms, strict=True):
            if norm != -1:
                self.norms[name] = math.hypot(self.norms[name] or 0.0, norm)
        if self._flowed and abs(loss) < _SOLVED_LOSS:
            return
        self._observations += 1
        self._flowed = self._flowed or any(self.norms.values())
        self._zero_counts = {
            name: 0 if norm else self._zero_counts.get(name, 0) + 1 for name, norm in self.norms.items()
        }
        self._report_dead_layers(patience)

    def _report_dead_layers(self, patience: int) -> None:
        absent = [name for name, norm in self.norms.items() if norm is None]
        zero = [name for name, count in self._zero_counts.items() if count >= patience and name not in absent]
        if len(absent) + len(zero) == len(self._zero_counts):
            message = (
                f"Stopped because no layer gets a gradient, so nothing can be learned: {', '.join(self._zero_counts)}. "
                f"{_REMEDY}"
            )
            self._stop_run(Stop("no_gradient", message, failed=True))
            return
        for code, names, what in (
            ("absent_gradient", absent, "The loss does not depend on"),
            ("zero_gradient", zero, f"The gradient was zero {patience} times in a row for"),
        ):
            if new := [name for name in names if name not in self._named]:
                self._named += new
                self._warn(code, f"{what} {', '.join(new)}, so nothing is learned there. {_REMEDY}")
