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
from textclf.training.job import Job
from textclf.training.run_folder import decide_start, require_command
from textclf.training.run_record import RunRecord, read_run
from textclf.training.supervisor import Supervisor

from . import recent_runs
from .paths import same_file
from .progress import RunDisplay
from .request import Request
from .terminal import note
from .training_result import conclude, print_result, resume_advice

# A launcher that passes signals on, such as `timeout`, makes one Ctrl-C arrive twice within this time.
_ECHO_SECONDS = 0.02


def run_training(request: Request, out: Path | None, *, overwrite: bool, resume: bool, as_json: bool) -> None:
    if resume:
        out = out or recent_runs.newest_unfinished()
    if out is not None:
        require_command(out, request.command)
        if resume and not request.data and (earlier := read_run(out)):
            request = request.filled_from(earlier["request"])
    plan, data = request.plan()
    if out is not None and same_file(out, plan.settings.pretrained):
        raise InputError(f"{out} is also --pretrained, which would be lost. Choose another --out.")
    is_new = out is None or not os.path.lexists(out)
    folder = out or recent_runs.claim_next_folder(Path(request.options.get("model", "cnn")).stem)
    identity, trains_a_model = plan.identity(), request.product == "model"
    with claim(folder):
        start = decide_start(folder, identity, overwrite=overwrite, resume=resume)
        if start.action == "nothing":
            if trains_a_model:
                read_model(folder)
            note(f"The run in {folder} is complete already, so there is nothing to do.")
            ending = {"complete": True, "saved": True}
        else:
            resumed = start.action == "resume"
            run = {"command": request.command, "run_id": start.run_id, "request": asdict(request)}
            record = RunRecord(folder, {**run, "settings": plan.settings.flat(), "identity": identity}, resumed=resumed)
            if trains_a_model:
                recent_runs.remember("started", folder)
            note(f"{'Resuming' if resumed else 'Training'} {folder} on {plan.describe()}.")
            job = Job(type(request).work, plan, folder, record.log_path, start.run_id, resumed, identity, data)
            try:
                ending = _supervise(job, record, request, as_json)
            except InputError:
                record.withdraw()
                if is_new and not checkpoint_path(folder).exists():
                    # The settings were refused before any training, so the folder would only be litter.
                    shutil.rmtree(folder, ignore_errors=True)
                raise
        if ending["complete"] and trains_a_model:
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
            print_result(job.folder, {"stop_reason": "error", "message": str(error), "saved": False}, request)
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
