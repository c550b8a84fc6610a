"""What the command line hands to its child process."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from textclf.errors import ModelFolderError
from textclf.runtime.model_folder import read_manifest, write_model
from textclf.runtime.stored_model import StoredModel
from textclf.stop import Stop
from textclf.training.checkpoint import Checkpoints, remove_checkpoint
from textclf.training.extras import Extras
from textclf.training.run_folder import finished_model_of_another_run
from textclf.workers.cluster import Cluster
from textclf.workers.team import Team


@dataclass(frozen=True)
class Job:
    # Carries the plan out, and returns an `ending`.
    work: Callable[["Job", Extras], dict[str, Any]]
    plan: Any
    identity: dict[str, Any]
    # Stored with the model: where the data came from, and how it was read.
    data: dict[str, Any]
    # The run, of which only the chief knows.
    folder: Path = Path()
    log_path: Path = Path()
    run_id: str = ""
    resumed: bool = False
    cluster: Cluster | None = None

    def checkpoints(self, team: Team) -> Checkpoints:
        seconds = self.plan.settings.checkpoint_seconds
        return Checkpoints(self.folder, self.run_id, self.identity, seconds, self.resumed, team)

    def save(self, model: StoredModel) -> bool:
        """Write the model, unless it is unfinished and would replace a finished one."""
        if not model.training["complete"] and finished_model_of_another_run(self.folder, self.run_id):
            return False
        training = {**model.training, "run_id": self.run_id, "identity": self.identity}
        write_model(self.folder, replace(model, training=training, data=self.data))
        if model.training["complete"]:
            remove_checkpoint(self.folder)
        return True

    def keep(self, model: StoredModel) -> None:
        """Save a search's best model so far, unless an earlier try at the same search left a better one."""
        with suppress(ModelFolderError, KeyError, TypeError):
            there = read_manifest(self.folder)
            better = there["validation"]["log_loss"] < (model.validation or {})["log_loss"]
            if better and there["training"]["identity"] == self.identity:
                return
        self.save(model)


def ending(stop: Stop, saved: bool) -> dict[str, Any]:
    return {"stop_reason": stop.code, "message": stop.message, "complete": saved and stop.ended_well, "saved": saved}


def train(job: Job, extras: Extras) -> dict[str, Any]:
    from textclf.training import trainers
    from textclf.training.saving import with_graphs

    def keep(best: Any) -> None:
        if best.model:
            job.keep(with_graphs(best.model, best.engines))

    outcome = trainers.train(job.plan, replace(extras, keep=keep), job.checkpoints(extras.team))
    if outcome.model is None or not extras.team.is_chief:
        return ending(outcome.stop, saved=False)
    return ending(outcome.stop, job.save(with_graphs(outcome.model, outcome.engines)))
