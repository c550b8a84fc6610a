"""Takes a training request from claiming the output folder to the end of its child processes."""

import _thread
import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from textclf.errors import InputError, TextclfError
from textclf.runtime.folder_claim import claim
from textclf.runtime.model_folder import read_model
from textclf.settings import Settings
from textclf.training.checkpoint import checkpoint_path
from textclf.training.job import Job
from textclf.training.run_folder import decide_start, require_command
from textclf.training.run_record import RunRecord, read_run
from textclf.workers.cluster import Cluster, find_cluster, local_clusters, require_loop
from textclf.workers.team import Team

from . import recent_runs
from .paths import same_file
from .request import Request
from .supervision import supervise
from .terminal import note
from .training_result import conclude, conclude_worker, print_result, resume_advice


def run_training(request: Request, out: Path | None, *, overwrite: bool, resume: bool, as_json: bool) -> None:
    team = Team(find_cluster())
    if resume and team.cluster and not request.data:
        raise InputError("Only the chief has the run's record, so repeat the whole command with --resume everywhere.")
    if resume and team.is_chief:
        out = out or recent_runs.newest_unfinished()
    if out is not None and team.is_chief:
        require_command(out, request.command)
        if resume and not request.data and (earlier := read_run(out)):
            request = request.filled_from(earlier["request"])
    settings = request.settings()
    workers = _workers(request.options.get("workers", 1), team.cluster, settings)
    with _together(team, settings.worker_seconds):
        plan, data = request.plan(settings)
        job = Job(type(request).work, plan, plan.identity(), data)
        team.require_same(job.identity)
        if team.is_chief:
            _lead(request, job, team, workers, out, overwrite, resume, as_json)
        elif _hand_over(team, False):
            note(f"This is worker {team.index} of {team.size}. The chief, worker 0, writes the {request.product}.")
            conclude_worker(supervise(job, workers), request)
        else:
            note("The chief's run is complete already, so there is nothing to do.")


def _lead(
    request: Request,
    job: Job,
    team: Team,
    workers: list[Cluster | None],
    out: Path | None,
    overwrite: bool,
    resume: bool,
    as_json: bool,
) -> None:
    plan, trains_a_model = job.plan, request.product == "model"
    if out is not None and same_file(out, plan.settings.pretrained):
        raise InputError(f"{out} is also --pretrained, which would be lost. Choose another --out.")
    is_new = out is None or not os.path.lexists(out)
    folder = out or recent_runs.claim_next_folder(Path(request.options.get("model", "cnn")).stem)
    with claim(folder):
        start = decide_start(folder, job.identity, overwrite=overwrite, resume=resume)
        if not _hand_over(team, start.action != "nothing"):
            if trains_a_model:
                read_model(folder)
            note(f"The run in {folder} is complete already, so there is nothing to do.")
            ending = {"complete": True, "saved": True}
        else:
            resumed = start.action == "resume"
            run = {"command": request.command, "run_id": start.run_id, "request": asdict(request)}
            run |= {"settings": plan.settings.flat(), "identity": job.identity}
            record = RunRecord(folder, run, resumed=resumed)
            if trains_a_model:
                recent_runs.remember("started", folder)
            note(f"{'Resuming' if resumed else 'Training'} {folder} on {plan.describe()}.")
            job = replace(job, folder=folder, log_path=record.log_path, run_id=start.run_id, resumed=resumed)
            try:
                ending = _recorded(job, workers, record, request, as_json)
            except InputError:
                record.withdraw()
                if is_new and not checkpoint_path(folder).exists():
                    # The settings were refused before any training, so the folder would only be litter.
                    shutil.rmtree(folder, ignore_errors=True)
                raise
        if ending["complete"] and trains_a_model:
            recent_runs.remember("completed", folder)
        conclude(folder, ending, request, as_json)


def _recorded(
    job: Job, workers: list[Cluster | None], record: RunRecord, request: Request, as_json: bool
) -> dict[str, Any]:
    for finding in job.plan.findings:
        record.event({"event": "warning", **finding.to_dict()})
    try:
        ending = supervise(job, workers, record.event)
    except InputError:
        raise
    except TextclfError as error:
        record.end("failed", "\n".join([str(error), *getattr(error, "__notes__", [])[: len(workers) - 1]]))
        if as_json:
            print_result(job.folder, {"stop_reason": "error", "message": str(error), "saved": False}, request)
        error.args = (f"{error}\nThe full log is {record.log_path}\n{resume_advice(job.folder, request)}",)
        raise
    status = "complete" if ending["complete"] else "interrupted" if ending["stop_reason"] == "interrupted" else "failed"
    record.end(status, ending["message"])
    return ending


def _workers(count: int, cluster: Cluster | None, settings: Settings) -> list[Cluster | None]:
    """The place in its cluster of each process to start here."""
    if count > 1 and cluster:
        raise InputError(
            "--workers starts a cluster of its own, and TF_CONFIG or Slurm already names one. Leave --workers out."
        )
    if count > 1 or cluster:
        require_loop(settings)
    return [*local_clusters(count)] if count > 1 else [cluster]


@contextmanager
def _together(team: Team, seconds: float) -> Iterator[None]:
    """The commands of a cluster meet before they read their data, so that a slow reader is not taken for missing."""
    team.on_failure(_thread.interrupt_main)
    if team.cluster:
        # A shell starts a background command with this signal ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with team.telling_errors():
            if team.cluster:
                note(f"Waiting for all {team.size} workers, for up to {seconds:g} s.")
            team.meet(seconds)
            yield
    except KeyboardInterrupt:
        team.check()
        raise
    finally:
        team.close()


def _hand_over(team: Team, training: bool) -> bool:
    """Whether the chief will train. From here on it is the training processes that talk."""
    training = team.gather(training)[0]
    team.close()
    return training
