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
from typing import Any, BinaryIO

from textclf.errors import TextclfError
from textclf.training.extras import Extras
from textclf.workers.team import Team

_PR_SET_PDEATHSIG = 1


class _Channel(logging.Handler):
    """Sends events and log records to the parent. Silence for `stall_seconds` dumps every thread's stack."""

    def __init__(self) -> None:
        super().__init__()
        # Whatever a library prints must not get between the events, so descriptor 1 now leads to the log.
        self._pipe = os.fdopen(os.dup(1), "w", encoding="ascii")
        os.dup2(2, 1)
        self.stall_seconds: float | None = None
        self._armed = 0.0
        self._sending = threading.RLock()

    def send(self, event: str, **details: Any) -> None:
        with self._sending:
            self._pipe.write(json.dumps({"event": event, **details}) + "\n")
            self._pipe.flush()
        if self.stall_seconds and event != "step":
            self._armed = time.monotonic()
            faulthandler.dump_traceback_later(min(self.stall_seconds, threading.TIMEOUT_MAX / 2))

    def heartbeat(self) -> None:
        if self.stall_seconds and time.monotonic() - self._armed > self.stall_seconds / 10:
            self.send("alive")

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self.send("warning", code=getattr(record, "code", "warning"), message=record.getMessage())
        else:
            self.send("note", message=record.getMessage())


def main() -> None:
    # Importing TensorFlow and tracing make millions of objects that stay, which Python would keep sweeping.
    gc.set_threshold(100_000)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    faulthandler.enable()
    if sys.platform == "linux":
        # The kernel then ends this process with its parent, even while native code holds the interpreter.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    channel = _Channel()
    # On Windows a pending read on standard input blocks every library that looks at it while loading.
    orders = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    job = pickle.load(orders)
    threading.Thread(target=_obey_parent, args=(orders, stop), daemon=True).start()
    # The parent writes to the log too, and on Windows an inherited file does not stay in append mode.
    for descriptor in (1, 2):
        os.dup2(os.open(job.log_path, os.O_WRONLY | os.O_APPEND), descriptor)
    logger = logging.getLogger("textclf")
    logger.addHandler(channel)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    channel.stall_seconds = job.plan.settings.stall_seconds
    channel.send("ready")
    team = Team(job.cluster, channel.heartbeat)
    extras = Extras(
        send=channel.send,
        log_folder=job.log_path.parent if team.is_chief else None,
        interrupted=stop.is_set,
        heartbeat=channel.heartbeat,
        team=team,
    )
    # The main thread may be deep in native code, and the parent ends a process once it has reported an error.
    team.on_failure(lambda: channel.send("error", kind="WorkerError", ours=True, message=team.failure, trace=""))
    try:
        with team.telling_errors():
            team.meet(job.plan.settings.worker_seconds)
            # Every worker ends as the chief does, and none before the model is saved.
            ending = team.gather(job.work(job, extras))[0]
        team.close()
        channel.send("done", **ending)
    except Exception as error:
        traceback.print_exc()
        team.close()
        kind = type(error).__name__
        channel.send(
            "error", kind=kind, ours=isinstance(error, TextclfError), message=str(error), trace=traceback.format_exc()
        )
    sys.stderr.flush()
    # Everything is on disk, and shutting TensorFlow down takes a second and can crash.
    os._exit(0)


def _obey_parent(orders: BinaryIO, stop: threading.Event) -> None:
    while orders.read(1):
        stop.set()
    os._exit(1)
