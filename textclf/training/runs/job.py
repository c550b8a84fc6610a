"""What the command line hands to its child process."""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from textclf.errors import ModelFolderError
from textclf.findings import Finding
from textclf.model.model import Model
from textclf.model.records import DataRecord, Fingerprint, TrainingRecord
from textclf.model.storage.folder import read_manifest, read_model, write_model
from textclf.settings import Settings
from textclf.training.context import RunContext
from textclf.training.events import RunEnded
from textclf.training.loop.checkpoint import Checkpoints, remove_checkpoint
from textclf.training.planning.plan import Plan
from textclf.training.result import RULE_REFUSED, with_graphs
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

    @property
    def uses_the_sample(self) -> bool:
        return False

    @abstractmethod
    def carry_out(self, context: RunContext) -> RunEnded:
        """Train, and save the result in the folder."""

    def checkpoints(self, group: WorkerGroup) -> Checkpoints:
        seconds = self.plan.settings.checkpoint_seconds
        return Checkpoints(self.folder, self.run_id, self.fingerprint, seconds, self.resumed, group)


@dataclass(frozen=True, kw_only=True)
class TrainingJob(Job):
    plan: Plan
    data: DataRecord = field(default_factory=DataRecord)

    @property
    def uses_the_sample(self) -> bool:
        return self.data.get("sample", False)

    def carry_out(self, context: RunContext) -> RunEnded:
        result = train(self.plan, replace(context, save_best=self._save_best))
        if result.model is None or not context.group.is_chief:
            return RunEnded.of(result.stop, saved=False)
        lacks_its_rule = any(item["code"] == RULE_REFUSED for item in result.model.training["warnings"])
        if lacks_its_rule and result.stop.ended_well and holds_finished_model_of_another_run(self.folder, self.run_id):
            remove_checkpoint(self.folder)
            message = (
                f"The validation rows do not support the decision rule, so the model in {self.folder} "
                "stays. Ask for less, or choose another --out to get the model without the rule."
            )
            return RunEnded(stop_reason=RULE_REFUSED, message=message)
        return RunEnded.of(result.stop, saved=self._save(with_graphs(result.model, result.engines)))

    def _save(self, model: Model) -> bool:
        """Write the model, unless it is unfinished and would replace a finished one."""
        if not model.training["complete"] and holds_finished_model_of_another_run(self.folder, self.run_id):
            return False
        training: TrainingRecord = {**model.training, "run_id": self.run_id, "identity": self.fingerprint}
        write_model(self.folder, replace(model, training=training, data=self.data))
        if model.training["complete"]:
            remove_checkpoint(self.folder)
        return True

    def _save_best(self, model: Model) -> None:
        """Save a search's best model so far, unless an earlier try at the same search left a better one."""
        with suppress(ModelFolderError):
            is_same_search = read_manifest(self.folder)["training"].get("identity") == self.fingerprint
            if is_same_search and _log_loss(read_model(self.folder)) < _log_loss(model):
                return
        self._save(model)


def _log_loss(model: Model) -> float:
    """NaN, which is neither better nor worse than anything, if there is none."""
    losses = [head.validation["log_loss"] if head.validation else None for head in model.heads]
    return sum(math.nan if loss is None else loss for loss in losses)
