"""Scores a classifier on the plan's validation rows while it trains."""

import numpy as np

from textclf.evaluation.metrics import score
from textclf.model.labels.kinds import default_decision
from textclf.networks.keras_engine import KerasEngine
from textclf.text.token_store import TokenStore
from textclf.training.planning.plan import Plan
from textclf.workers.group import WorkerGroup


class ClassifierValidation:
    """The loop's `Validation`. It keeps the best epoch's logits, which calibration will need."""

    log_names: tuple[str, ...] = ("val_loss", "val_accuracy", "val_macro_f1")

    def __init__(self, plan: Plan, store: TokenStore, engine: KerasEngine, group: WorkerGroup) -> None:
        self._plan, self._store, self._engine, self._group = plan, store, engine, group
        self.monitor: str = plan.settings.monitor
        self.min_steps = plan.settings.min_steps // 2
        self.logits_by_epoch: dict[int, np.ndarray] = {}

    def logs(self, epoch: int, best_epoch: int) -> dict[str, float]:
        plan, logits = self._plan, self.logits(self._engine)
        best = {number: kept for number, kept in self.logits_by_epoch.items() if number == best_epoch}
        self.logits_by_epoch = best | {epoch: logits}
        by_target = []
        for own in (own for own in plan.by_target if len(own.validation_rows)):
            probabilities = own.space.probabilities(own.own_logits([logits], plan.validation_rows)[0])
            result = score(own.validation_truth, default_decision(own.space).answers(probabilities))
            by_target.append((result.log_loss, result.accuracy, result.macro_f1))
        # None becomes NaN.
        return dict(zip(self.log_names, np.array(by_target, float).mean(axis=0).tolist(), strict=True))

    def logits(self, engine: KerasEngine) -> np.ndarray:
        """Each worker scores a share of the rows, and all get the same numbers to stop by."""
        rows = np.array_split(self._plan.validation_rows, self._group.size)[self._group.index]
        nothing = np.zeros((0, len(self._plan.space.classes)), np.float32)
        return np.concatenate(self._group.gather_arrays(engine.logits(self._store, rows) if len(rows) else nothing))
