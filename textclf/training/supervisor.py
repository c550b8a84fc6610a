"""Runs a job in a child process, so that a native crash or a hang can be explained."""

import json
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import psutil

from textclf import errors
from textclf.errors import TrainingError
from textclf.training import crashes
from textclf.training.job import Job
from textclf.training.run_record import RunRecord

Event = dict[str, Any]

_TICK = 0.1
# The child dumps its stack when the stall time is up. This is how long that is given to reach the log.
_DUMP_SECONDS = 0.5
_IDLE_CPU_SHARE = 0.05
# A child that is using the processor may only be slow, so it gets this many times as long.
_BUSY_STALLS = 12
_DOCTOR = "`textclf doctor` checks the installation."


class Supervisor:
    """`stop` and `kill` may be called from a signal handler. No child outlives `run`."""

    def __init__(self, job: Job, record: RunRecord, show: Callable[[Event], None]) -> None:
        self._job, self._record, self._show = job, record, show
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._orders: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._step = 0
        self.stopping = self._killed = False

    def stop(self) -> None:
        """Ask the child to write a checkpoint and the best model so far, and to end."""
        self.stopping = True
        self._orders.put(b"s")
        self._events.put({"event": "note", "message": "Saving a checkpoint. Press Ctrl-C again to end at once."})

    def kill(self) -> None:
        self.stopping = self._killed = True

    def run(self) -> Event:
        """The child's last word: `stop_reason`, `message`, `complete` and `saved`. Its errors are raised here."""
        # -P keeps a file such as random.py in the user's folder from being imported in place of a library.
        command = [sys.executable, "-P", "-c", "from textclf.training.worker import main; main()"]
        with self._job.log_path.open("ab") as log:
            child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
        threading.Thread(target=self._write, args=(child.stdin,), daemon=True).start()
        threading.Thread(target=self._read, args=(child.stdout,), daemon=True).start()
        try:
            last = self._follow(child)
        finally:
            child.kill()
            child.wait()
            self._orders.put(b"")
        if last is None and (self._killed or (self.stopping and not self._step)):
            return {"stop_reason": "interrupted", "message": "Ended at once.", "complete": False, "saved": False}
        if last is None:
            raise self._crash(child.returncode)
        if last["event"] == "error":
            raise self._relayed(last)
        return last

    def _follow(self, child: subprocess.Popen[bytes]) -> Event | None:
        # Silence is counted in ticks, not by the clock, so that a suspended laptop or a Ctrl-Z is not a stall.
        silence, stalls, cpu_seconds = 0.0, 0, 0.0
        limit = self._job.plan.settings.stall_seconds + _DUMP_SECONDS
        while not self._killed:
            try:
                event = self._events.get(timeout=_TICK)
            except queue.Empty:
                silence += _TICK
                if silence >= limit:
                    earlier, cpu_seconds = cpu_seconds, _cpu_seconds(child.pid)
                    silence, stalls = 0.0, stalls + 1
                    self._stalled(stalls, idle=cpu_seconds - earlier < _IDLE_CPU_SHARE * limit)
                continue
            if event is None:
                with suppress(subprocess.TimeoutExpired):
                    child.wait(timeout=10)
                return None
            silence, stalls = 0.0, 0
            if event["event"] in ("done", "error"):
                return event
            self._step = event.get("step", self._step)
            self._pass_on(event)
        return None

    def _pass_on(self, event: Event) -> None:
        if event["event"] not in ("step", "alive"):
            self._record.event(event)
        self._show(event)

    def _stalled(self, stalls: int, idle: bool) -> None:
        seconds = stalls * self._job.plan.settings.stall_seconds
        stack = crashes.main_stack(self._record.native_output())
        what = f"Training has made no progress for {seconds:g} s, {self._where()}."
        stack_text = (
            "\n".join(["Its stack, innermost first:", *stack]) if stack else "It gave no stack: it may be suspended."
        )
        if stalls == 1:
            message = (
                f"{what} It will be ended if it stays idle as long again; stall_seconds sets the time. {stack_text}"
            )
            self._pass_on({"event": "warning", "code": "stalled", "message": message})
        elif idle or stalls >= _BUSY_STALLS:
            cause = "It was ended. Likely cause: a hung GPU driver or disk. If it is only slow, raise stall_seconds."
            raise TrainingError(f"{what} {cause} {stack_text}")

    def _crash(self, status: int) -> TrainingError:
        happened, cause = crashes.how_it_died(status)
        output = self._record.native_output()
        lines = [
            f"The training process {happened} {self._where()}.",
            f"Likely cause: {cause}. {_DOCTOR}",
        ]
        if last := crashes.last_lines(output):
            lines += ["The last lines of its error output:", *(f"  {line}" for line in last)]
        if stack := crashes.main_stack(output):
            lines += ["Its stack, innermost first:", *stack[:4]]
        return TrainingError("\n".join(lines))

    def _relayed(self, event: Event) -> errors.TextclfError:
        if event["ours"]:
            error = getattr(errors, event["kind"])(event["message"])
        else:
            # A TensorFlow error gives the whole stack first and its cause near the end.
            cause = "\n".join([line.strip()[:300] for line in event["message"].splitlines() if line.strip()][-3:])
            error = TrainingError(f"Training failed {self._where()} with {event['kind']}: {cause}\n{_DOCTOR}")
        error.add_note(f"In the training process:\n{event['trace']}")
        return error

    def _where(self) -> str:
        return f"after step {self._step:,}" if self._step else "before its first step"

    def _write(self, pipe: IO[bytes]) -> None:
        # A child that has died is noticed by the reader.
        with suppress(OSError), pipe:
            pickle.dump(self._job, pipe)
            pipe.flush()
            while order := self._orders.get():
                pipe.write(order)
                pipe.flush()

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            for line in pipe:
                # A start-up hook may print before the child takes the pipe over, and a crash may cut a line short.
                with suppress(ValueError):
                    event = json.loads(line)
                    if isinstance(event, dict) and "event" in event:
                        self._events.put(event)
        self._events.put(None)


def _cpu_seconds(pid: int) -> float:
    try:
        # On Windows a virtual environment's python.exe is a launcher, and its own child does the work.
        parent = psutil.Process(pid)
        return float(sum(sum(process.cpu_times()[:2]) for process in [parent, *parent.children()]))
    except psutil.Error:
        return 0.0
