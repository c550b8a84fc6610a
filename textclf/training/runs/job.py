"""What the command line hands to its child process."""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from textclf.errors import ModelFolderError
from textclf.findings import Finding
from textclf.runtime.model_folder import read_manifest, write_model
from textclf.runtime.records import DataRecord, EvaluationRecord, Fingerprint, TrainingRecord
from textclf.runtime.stored_model import StoredModel
from textclf.settings import Settings
from textclf.training.context import RunContext
from textclf.training.events import RunEnded
from textclf.training.loop.checkpoint import Checkpoints, remove_checkpoint
from textclf.training.planning.plan import Plan
from textclf.training.result import with_graphs
from textclf.training.runs.folder import holds_finished_model_of_another_run
from textclf.training.train import train
from textclf.workers.cluster import Cluster
from textclf.workers.group import WorkerGroup


class RunPlan(Protocol):
    """What a run needs to know of any plan, whether for training or for pre-training."""

    @property
    def settings(self) -> Settings: ...

    @property
    def findings(self) -> list[Finding]: ...

    def describe(self) -> str: ...


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    plan: RunPlan
    fingerprint: Fingerprint
    # Only the chief is told the folder and the run.
    folder: Path = Path()
    run_id: str = ""
    resumed: bool = False
    log_path: Path = Path()
    cluster: Cluster | None = None

    @abstractmethod
    def carry_out(self, context: RunContext) -> RunEnded:
        """Train, and save the result in the folder."""

    def checkpoints(self, group: WorkerGroup) -> Checkpoints:
        return Checkpoints(
            self.folder,
            run_id=self.run_id,
            fingerprint=self.fingerprint,
            seconds=self.plan.settings.checkpoint_seconds,
            resumed=self.resumed,
            group=group,
        )


@dataclass(frozen=True, kw_only=True)
class TrainingJob(Job):
    plan: Plan
    data: DataRecord = field(default_factory=DataRecord)

    def carry_out(self, context: RunContext) -> RunEnded:
        result = train(self.plan, replace(context, save_best=self._save_best))
        if result.model is None or not context.group.is_chief:
            return RunEnded.of(result.stop, saved=False)
        return RunEnded.of(result.stop, saved=self._save(with_graphs(result.model, result.engines)))

    def _save(self, model: StoredModel) -> bool:
        """Write the model, unless it is unfinished and would replace a finished one."""
        if not model.training["complete"] and holds_finished_model_of_another_run(self.folder, self.run_id):
            return False
        training: TrainingRecord = {**model.training, "run_id": self.run_id, "identity": self.fingerprint}
        write_model(self.folder, replace(model, training=training, data=self.data))
        if model.training["complete"]:
            remove_checkpoint(self.folder)
        return True

    def _save_best(self, model: StoredModel) -> None:
        """Save a search's best model so far, unless an earlier try at the same search left a better one."""
        with suppress(ModelFolderError):
            saved = read_manifest(self.folder)
            is_same_search = saved["training"].get("identity") == self.fingerprint
            if is_same_search and _log_loss(saved["validation"]) < _log_loss(model.validation):
                return
        self._save(model)


def _log_loss(validation: EvaluationRecord | None) -> float:
    """NaN, which is neither better nor worse than anything, if there is none."""
    return math.nan if validation is None or validation["log_loss"] is None else validation["log_loss"]
