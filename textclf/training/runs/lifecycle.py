"""Takes a request from reading its data, through locking the output folder, to the end of its child processes."""

import _thread
import logging
import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from textclf.devices.threads import limited_threads
from textclf.errors import InputError, SettingsError, TextclfError
from textclf.model.model import Model
from textclf.model.records import TrainingRecord
from textclf.model.storage.folder import read_model
from textclf.model.storage.lock import lock_folder
from textclf.recipe import SHARED_BY_CANDIDATES
from textclf.settings import Settings
from textclf.support.installs import extra_advice
from textclf.support.paths import same_file
from textclf.training.events import Downloading, Event, Heartbeat, RunEnded, StepEnded, Warned
from textclf.training.loop.checkpoint import checkpoint_path
from textclf.training.result import RULE_REFUSED
from textclf.training.runs import recent
from textclf.training.runs.folder import decide_action, read_training_record, require_command, require_only_the_sample
from textclf.training.runs.job import Job
from textclf.training.runs.record import RunDescription, RunRecord, read_run
from textclf.training.runs.request import RunRequest
from textclf.training.runs.supervisor import Supervisor
from textclf.workers.cluster import Cluster, find_cluster, local_clusters, require_loop
from textclf.workers.group import WorkerGroup

logger = logging.getLogger("textclf")

# Entered while the training processes run. It gives the function that shows their events.
Display = AbstractContextManager[Callable[[Event], None]]


@dataclass(frozen=True)
class RunSummary:
    """How a run ended. A worker other than the chief knows only the ending."""

    # With what `--resume` took from the earlier run.
    request: RunRequest
    ending: RunEnded
    folder: Path | None = None
    # What ended a run that had begun, if it was an error. Its message names the log.
    error: TextclfError | None = None
    # What was saved, as read while the folder was still locked. A pre-trained encoder is no model.
    training: TrainingRecord | None = None
    model: Model | None = None


def run(request: RunRequest, out: Path | None, *, overwrite: bool, resume: bool, display: Display) -> RunSummary | None:
    """Carry out the request. A worker whose chief has nothing to do returns None."""
    group = WorkerGroup(find_cluster())
    if resume and group.cluster and not request.data:
        raise InputError("Only the chief has the run's record, so repeat the whole command with --resume everywhere.")
    if resume and group.is_chief:
        out = out or recent.newest_unfinished()
    implied: dict[str, object] = {}
    as_released = False
    if out is not None and group.is_chief:
        require_command(out, request.command)
        if resume and (earlier := read_run(out)):
            request = request if request.data else request.filled_from(earlier)
            implied = _original_settings(request, earlier["settings"])
            is_of_release = earlier.get("versions", {}).get("textclf") == "0.1.0"
            as_released = is_of_release or "as_released" in earlier["request"]["reading"]
    settings = request.settings()
    if settings.tensorboard and find_spec("tensorboard") is None:
        raise SettingsError(f"TensorBoard is not installed. {extra_advice('tensorboard')}")
    workers = _local_workers(request.options.get("workers", 1), group.cluster, settings)
    with _connected(group, settings.worker_seconds):
        # A run of an earlier release goes on as it began, on every worker.
        given = {key: value for key, value in request.overrides.items() if (key, value) != ("pretrained", "auto")}
        request = replace(request, overrides=request.overrides | group.gather(implied)[0] | given)
        if group.gather(as_released)[0]:
            request = replace(request, reading=request.reading | {"as_released": True})
        with limited_threads(settings.threads):
            job = request.job(request.settings())
        group.require_same(job.fingerprint)
        planned = _PlannedRun(request, job, group, workers, display)
        return planned.run_as_chief(out, overwrite, resume) if group.is_chief else planned.run_as_worker()


def _original_settings(request: RunRequest, earlier: dict[str, Any]) -> dict[str, object]:
    """The settings that the run to resume had by default or by its own choice, which may be others today."""
    if "parent" in request.options:
        return {}
    implied = Settings.missing_from(earlier)
    implied |= {key: earlier[key] for key in ("max_length", "long_text", "kept_layers") if key in earlier}
    today = request.settings()
    if today.pretrained == "auto":
        implied["pretrained"] = earlier["pretrained"]
    if today.trainer == "search":
        # A search starts again from its first candidate, so only the way in which it reads the rows must stay.
        implied = {key: value for key, value in implied.items() if key in (*SHARED_BY_CANDIDATES, "pretrained")}
        if request.options.get("model", "auto") == "auto" and "candidates" in earlier:
            implied["candidates"] = earlier["candidates"]
    return implied


@dataclass(frozen=True)
class _PlannedRun:
    request: RunRequest
    job: Job
    group: WorkerGroup
    # The place in its cluster of each process to start here.
    workers: list[Cluster | None]
    display: Display

    def run_as_chief(self, out: Path | None, overwrite: bool, resume: bool) -> RunSummary:
        """The chief's part, which is the whole of a run without a cluster."""
        request, makes_a_model = self.request, self.request.product == "model"
        if out is not None and same_file(out, self.job.plan.settings.pretrained):
            raise InputError(f"{out} is also --pretrained, which would be lost. Choose another --out.")
        if out is not None and "parent" in request.options and same_file(out, request.options["parent"]):
            raise InputError(f"{out} is also --from, which is never changed. Choose another --out.")
        for name in ("phrases", "seed_words"):
            if out and name in request.options and same_file(out, Path(request.options[name]).parent):
                raise InputError(f"{request.options[name]} is in --out, where the run writes its own lists. Move it.")
        is_new = out is None or not os.path.lexists(out)
        folder = out or recent.create_next_folder(
            Path(request.options.get("model", self.job.plan.settings.builder if makes_a_model else "cnn")).stem
        )
        with lock_folder(folder):
            if overwrite and self.job.uses_the_sample:
                require_only_the_sample(folder)
            action = decide_action(folder, self.job.fingerprint, overwrite=overwrite, resume=resume)
            if self._hand_over(action.kind != "nothing"):
                job = replace(self.job, folder=folder, run_id=action.run_id, resumed=action.kind == "resume")
                summary = self._train(job, is_new_folder=is_new)
            else:
                if makes_a_model:
                    # A damaged model must not be reported as complete.
                    read_model(folder)
                logger.info("The run in %s is complete already, so there is nothing to do.", folder)
                summary = RunSummary(request, RunEnded(stop_reason="", message="", complete=True, saved=True), folder)
            if summary.ending.complete and makes_a_model:
                recent.remember("completed", folder)
            if not summary.ending.saved:
                return summary
            model = read_model(folder) if makes_a_model else None
            return replace(summary, training=read_training_record(folder), model=model)

    def run_as_worker(self) -> RunSummary | None:
        """The part of a worker that is not the chief."""
        group, product = self.group, self.request.product
        if not self._hand_over(False):
            logger.info("The chief's run is complete already, so there is nothing to do.")
            return None
        logger.info("This is worker %d of %d. The chief, worker 0, writes the %s.", group.index, group.size, product)
        return RunSummary(self.request, self._supervise(self.job, None))

    def _hand_over(self, will_train: bool) -> bool:
        """Whether the chief will train. From here on it is the training processes that talk to each other."""
        will_train = self.group.gather(will_train)[0]
        self.group.close()
        return will_train

    def _train(self, job: Job, *, is_new_folder: bool) -> RunSummary:
        record, folder = self._start_record(job), job.folder
        logger.info("%s %s on %s.", "Resuming" if job.resumed else "Training", folder, job.plan.describe())
        try:
            ending = self._supervise(replace(job, log_path=record.log_path), record)
        except InputError:
            record.withdraw()
            if is_new_folder and not checkpoint_path(folder).exists():
                # The settings were refused before any training, so the folder would only be litter.
                shutil.rmtree(folder, ignore_errors=True)
            raise
        except TextclfError as error:
            # A lone process has written its traceback to the log itself.
            traces = getattr(error, "__notes__", []) if len(self.workers) > 1 else []
            record.end("failed", "\n".join([str(error), *traces]))
            ending = RunEnded(stop_reason="error", message=str(error))
            error.args = (f"{error}\nThe full log is {record.log_path}",)
            return RunSummary(self.request, ending, folder, error)
        if ending.stop_reason == RULE_REFUSED and record.withdraw():
            return RunSummary(self.request, ending, folder)
        record.end("complete" if ending.complete else "interrupted" if ending.interrupted else "failed", ending.message)
        return RunSummary(self.request, ending, folder)

    def _start_record(self, job: Job) -> RunRecord:
        description = RunDescription(
            status="running",
            command=self.request.command,
            run_id=job.run_id,
            request=asdict(self.request),
            settings=job.plan.settings.flat(),
            identity=job.fingerprint,
        )
        record = RunRecord(job.folder, description, resumed=job.resumed)
        for finding in job.plan.findings:
            record.add(Warned(finding.code, finding.message))
        if self.request.product == "model":
            recent.remember("started", job.folder)
        return record

    def _supervise(self, job: Job, record: RunRecord | None) -> RunEnded:
        """Run the job once for each local worker. Only the chief's log is in the model folder."""

        def report(event: Event) -> None:
            if record and not isinstance(event, StepEnded | Heartbeat | Downloading):
                record.add(event)
            show(event)

        with tempfile.TemporaryDirectory(prefix="textclf-") as logs:
            jobs = []
            for worker in self.workers:
                log_path = Path(logs, f"{worker.index}.log") if worker and worker.index else job.log_path
                jobs.append(replace(job, cluster=worker, log_path=log_path))
            supervisor = Supervisor(jobs, report)
            with supervisor.handling_signals(), self.display as show:
                return supervisor.run()


def _local_workers(count: int, cluster: Cluster | None, settings: Settings) -> list[Cluster | None]:
    if count > 1 and cluster:
        raise InputError(
            "--workers starts a cluster of its own, and TF_CONFIG or Slurm already names one. Leave --workers out."
        )
    if count > 1 or cluster:
        require_loop(settings)
    return [*local_clusters(count)] if count > 1 else [cluster]


@contextmanager
def _connected(group: WorkerGroup, seconds: float) -> Iterator[None]:
    """The commands of a cluster meet before they read their data, so that a slow reader is not taken for missing."""
    group.on_failure(_thread.interrupt_main)
    if group.cluster:
        # A shell starts a background command with this signal ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with group.sharing_errors():
            if group.cluster:
                logger.info("Waiting for all %d workers, for up to %g s.", group.size, seconds)
            group.connect(seconds)
            yield
    except KeyboardInterrupt:
        group.check()
        raise
    finally:
        group.close()
