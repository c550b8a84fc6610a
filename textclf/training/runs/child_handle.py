"""The supervisor's end of one training process: its pipes, its log and its processor time."""

import io
import json
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO

import psutil

from textclf.training.events import Event
from textclf.training.runs import child_main
from textclf.training.runs.job import Job

_TAIL_BYTES = 64 * 1024


class ChildProcess:
    """Calls `report`, from another thread, with each event that the process sends, and with None when it ends."""

    def __init__(self, job: Job, report: Callable[[Event | None], None]) -> None:
        self.job, self._report = job, report
        self._orders: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        # -P keeps a file such as random.py in the user's folder from being imported in place of a library.
        command = [sys.executable, "-P", "-c", f"from {child_main.__name__} import main; main()"]
        with job.log_path.open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
        threading.Thread(target=self._write, args=(self._process.stdin,), daemon=True).start()
        threading.Thread(target=self._read, args=(self._process.stdout,), daemon=True).start()

    def ask_to_stop(self) -> None:
        self._orders.put(b"s")

    def end(self, grace: float = 0.0) -> int:
        """Kill it, unless it ends within `grace` seconds. Returns its exit status."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=grace)
        self._process.kill()
        status = self._process.wait()
        self._orders.put(b"")
        return status

    def output(self) -> list[str]:
        """The last lines that it wrote to its error output. The run's record shares the chief's log."""
        with suppress(OSError), self.job.log_path.open("rb") as file:
            file.seek(max(self._log_start, file.seek(0, io.SEEK_END) - _TAIL_BYTES))
            lines = file.read().decode("utf-8", "replace").splitlines()
            return [line for line in lines if line.strip() and "+00:00 textclf " not in line[:40]]
        return []

    def cpu_seconds(self) -> float:
        try:
            # On Windows a virtual environment's python.exe is a launcher, and its own child does the work.
            child = psutil.Process(self._process.pid)
            return float(sum(sum(process.cpu_times()[:2]) for process in [child, *child.children()]))
        except psutil.Error:
            return 0.0

    def _write(self, pipe: IO[bytes]) -> None:
        # A child that has died is noticed by the reader.
        with suppress(OSError), pipe:
            pickle.dump(self.job, pipe)
            pipe.flush()
            while order := self._orders.get():
                pipe.write(order)
                pipe.flush()

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            for line in pipe:
                # A start-up hook may print before the child takes the pipe over, and a crash may cut a line short.
                with suppress(ValueError, KeyError, TypeError):
                    self._report(Event.from_dict(json.loads(line)))
        self._report(None)
