"""Takes a training request from claiming the output folder to the end of the child process."""

import os
import shutil
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from textclf.errors import InputError, TextclfError
from textclf.runtime.folder_claim import claim
from textclf.runtime.model_folder import read_model
from textclf.training.checkpoint import checkpoint_path
from textclf.training.run_folder import decide_start
from textclf.training.run_record import RunRecord, read_run
from textclf.training.supervisor import Supervisor
from textclf.training.worker import Job

from . import recent_runs
from .progress import RunDisplay
from .terminal import note
from .training_request import Request
from .training_result import conclude, print_result, resume_advice

# A launcher that passes signals on, such as `timeout`, makes one Ctrl-C arrive twice within this time.
_ECHO_SECONDS = 0.02


def run_training(request: Request, out: Path | None, *, overwrite: bool, resume: bool, as_json: bool) -> None:
    if resume:
        out = out or recent_runs.newest_unfinished()
        if not request.data and (earlier := read_run(out)):
            request = request.filled_from(Request(**earlier["request"]))
    plan, data = request.plan()
    is_new = out is None or not os.path.lexists(out)
    folder = out or recent_runs.claim_next_folder(request.model_name)
    identity = plan.identity()
    with claim(folder):
        start = decide_start(folder, identity, overwrite=overwrite, resume=resume)
        if start.action == "nothing":
            read_model(folder)
            note(f"The run in {folder} is complete already, so there is nothing to do.")
            ending = {"complete": True, "saved": True}
        else:
            run = {"run_id": start.run_id, "request": asdict(request), "settings": plan.settings.flat()}
            record = RunRecord(folder, {**run, "identity": identity}, resumed=start.action == "resume")
            recent_runs.remember("started", folder)
            held_out = f"{len(plan.validation_rows):,} more validate" if len(plan.validation_rows) else "none validate"
            verb = "Resuming" if start.action == "resume" else "Training"
            rows = f"{len(plan.training_rows):,} rows with {len(plan.task.classes):,} labels"
            note(f"{verb} {folder} on {rows}; {held_out}.")
            job = Job(plan, folder, record.log_path, start.run_id, start.action == "resume", identity, data)
            try:
                ending = _supervise(job, record, request, as_json)
            except InputError:
                record.withdraw()
                if is_new and not checkpoint_path(folder).exists():
                    # The settings were refused before any training, so the folder would only be litter.
                    shutil.rmtree(folder, ignore_errors=True)
                raise
        if ending["complete"]:
            recent_runs.remember("completed", folder)
        conclude(folder, ending, request, as_json)


def _supervise(job: Job, record: RunRecord, request: Request, as_json: bool) -> dict[str, Any]:
    for finding in job.plan.findings:
        record.event({"event": "warning", **finding.to_dict()})
    display = RunDisplay()
    supervisor = Supervisor(job, record, display.show)
    try:
        with _signals_go_to(supervisor), display:
            ending = supervisor.run()
    except InputError:
        raise
    except TextclfError as error:
        record.end("failed", str(error))
        if as_json:
            print_result(job.folder, {"stop_reason": "error", "message": str(error), "saved": False})
        error.args = (f"{error}\nThe full log is {record.log_path}\n{resume_advice(job.folder, request)}",)
        raise
    status = "complete" if ending["complete"] else "interrupted" if ending["stop_reason"] == "interrupted" else "failed"
    record.end(status, ending["message"])
    return ending


@contextmanager
def _signals_go_to(supervisor: Supervisor) -> Iterator[None]:
    first = None

    def handle(number: int, _: object) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            supervisor.stop()
        elif number == signal.SIGINT and time.monotonic() - first > _ECHO_SECONDS:
            supervisor.kill()

    earlier = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
