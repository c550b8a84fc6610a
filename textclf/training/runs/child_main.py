"""The child process in which the command line trains: a job comes in on stdin, and events go out as JSON lines."""

import ctypes
import faulthandler
import gc
import json
import logging
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from typing import BinaryIO

from textclf.devices.threads import limited_threads
from textclf.errors import WorkerError, options_as_flags
from textclf.support.progress import every, status
from textclf.training.context import Progress, RunContext
from textclf.training.events import Event, Heartbeat, Note, Raised, Ready, Status, StepEnded, Warned
from textclf.training.runs.job import Job
from textclf.workers.group import WorkerGroup

_PR_SET_PDEATHSIG = 1
_STATUS_SECONDS = 1.0


class _Channel(logging.Handler):
    """Sends events and log records to the supervisor. Silence for `stall_seconds` dumps every thread's stack."""

    def __init__(self) -> None:
        super().__init__()
        # Whatever a library prints must not get between the events, so descriptor 1 now leads to the log.
        self._pipe = os.fdopen(os.dup(1), "w", encoding="ascii")
        os.dup2(2, 1)
        self.stall_seconds: float | None = None
        self._armed = 0.0
        self._sending = threading.RLock()

    def send(self, event: Event) -> None:
        with self._sending:
            self._pipe.write(json.dumps(event.to_dict()) + "\n")
            self._pipe.flush()
        if self.stall_seconds and not isinstance(event, StepEnded | Status):
            self._armed = time.monotonic()
            faulthandler.dump_traceback_later(min(self.stall_seconds, threading.TIMEOUT_MAX / 2))

    def heartbeat(self) -> None:
        if self.stall_seconds and time.monotonic() - self._armed > self.stall_seconds / 10:
            self.send(Heartbeat())

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.send(Warned(getattr(record, "code", "warning"), record.getMessage()))
        else:
            self.send(Note(record.getMessage()))


@options_as_flags()
def main() -> None:
    # Importing TensorFlow and tracing make millions of objects that stay, which Python would keep sweeping.
    gc.set_threshold(100_000)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    faulthandler.enable()
    if sys.platform == "linux":
        # The kernel then ends this process with its supervisor, even while native code holds the interpreter.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    channel = _Channel()
    # On Windows a pending read on standard input blocks every library that looks at it while loading.
    orders = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    job: Job = pickle.load(orders)
    threading.Thread(target=_obey_supervisor, args=(orders, stop), daemon=True).start()
    # The supervisor writes to the log too, and on Windows an inherited file does not stay in append mode.
    for descriptor in (1, 2):
        os.dup2(os.open(job.log_path, os.O_WRONLY | os.O_APPEND), descriptor)
    logger = logging.getLogger("textclf")
    logger.addHandler(channel)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    channel.stall_seconds = job.plan.settings.stall_seconds
    channel.send(Ready())
    with limited_threads(job.plan.settings.threads), every(_STATUS_SECONDS, lambda: channel.send(Status(status()))):
        _carry_out(job, channel, stop)
    sys.stderr.flush()
    # Everything is on disk, and shutting TensorFlow down takes a second and can crash.
    os._exit(0)


def _carry_out(job: Job, channel: _Channel, stop: threading.Event) -> None:
    """Do the job, and send the supervisor its end or its error."""
    group = WorkerGroup(job.cluster, channel.heartbeat)
    log_folder = job.log_path.parent if group.is_chief else None
    progress = Progress(send=channel.send, log_folder=log_folder, heartbeat=channel.heartbeat)
    context = RunContext(progress=progress, interrupted=stop.is_set, group=group, checkpoints=job.checkpoints(group))
    # The main thread may be deep in native code, and the supervisor ends a process once it has reported an error.
    group.on_failure(lambda: channel.send(Raised.of(WorkerError(group.failure))))
    try:
        with group.sharing_errors():
            group.connect(job.plan.settings.worker_seconds)
            # Every worker ends as the chief does, and none before the model is saved.
            chiefs_ending = group.gather(job.carry_out(context).to_dict())[0]
        group.close()
        channel.send(Event.from_dict(chiefs_ending))
    except Exception as error:
        traceback.print_exc()
        group.close()
        channel.send(Raised.of(error, trace=traceback.format_exc()))


def _obey_supervisor(orders: BinaryIO, stop: threading.Event) -> None:
    while orders.read(1):
        stop.set()
    os._exit(1)
