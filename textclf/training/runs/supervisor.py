"""Runs a job in child processes, so that a native crash or a hang can be explained."""

import queue
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from textclf import errors
from textclf.errors import TrainingError
from textclf.support.progress import reporting
from textclf.training.events import Event, Note, Raised, RunEnded, Status, StepEnded, Warned
from textclf.training.runs import crashes
from textclf.training.runs.child_handle import ChildProcess
from textclf.training.runs.job import Job

_TICK = 0.1
# The child dumps its stack when the stall time is up. This is how long that is given to reach the log.
_DUMP_SECONDS = 0.5
# When one worker reports that another has failed, that one's own report is given this long to arrive.
_CAUSE_SECONDS = 3.0
_IDLE_CPU_SHARE = 0.05
# A child that is using the processor may only be slow, so it gets this many times as long.
_BUSY_STALLS = 12
# A launcher that passes signals on, such as `timeout`, makes one Ctrl-C arrive twice within this time.
_ECHO_SECONDS = 0.02
# Before a network's first step there is no checkpoint to save, so a child gets only this long to stop by itself.
_STOP_SECONDS = 3.0
_DOCTOR = "`textclf doctor` checks the installation."
_STACK = "Its stack, innermost first:"
# The supervisor's own event, which goes through the queue because a signal handler must not print.
_STOPPING = Note("Stopping, and saving what there is. Press Ctrl-C again to end at once.")


@dataclass
class _Silence:
    seconds: float = 0.0
    stalls: int = 0
    cpu_seconds: float = 0.0


class Supervisor:
    """Starts a process for each job, and shows the progress of the first. No child outlives `run`."""

    def __init__(self, jobs: Sequence[Job], show: Callable[[Event], None]) -> None:
        self._jobs, self._show = jobs, show
        self._children: list[ChildProcess] = []
        # The number of a child, with an event of its own, or with None when it has ended.
        self._events: queue.SimpleQueue[tuple[int, Event | None]] = queue.SimpleQueue()
        self._step, self._status = 0, ""
        self._stop_time: float | None = None
        self._killed = False

    @contextmanager
    def handling_signals(self) -> Iterator[None]:
        """Inside, Ctrl-C or SIGTERM asks for a checkpoint and the best model so far. A second Ctrl-C ends at once."""

        def handle(number: int, _: object) -> None:
            if self._stop_time is None:
                self._stop_time = time.monotonic()
                self._events.put((0, _STOPPING))
            elif number == signal.SIGINT and time.monotonic() - self._stop_time > _ECHO_SECONDS:
                self._killed = True

        earlier = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def run(self) -> RunEnded:
        """Wait for the end of the run. A child's error, crash or hang is raised here."""
        with ExitStack() as stack:
            stack.enter_context(reporting(lambda: self._status or "Training."))
            for index, job in enumerate(self._jobs):
                self._children.append(ChildProcess(job, partial(self._receive, index)))
                stack.callback(self._children[-1].end)
            index, last = self._follow()
            if _blames_another_worker(last):
                index, last = self._first_cause(index, last)
            child = self._children[index]
            status = child.end(grace=10) if last is None and not self._killed else 0
        if isinstance(last, RunEnded):
            return last
        if isinstance(last, Raised):
            raise self._child_error(child, last)
        if self._killed or (self._stop_time is not None and not self._step):
            return RunEnded(stop_reason="interrupted", message="Ended at once.")
        raise self._crash_error(child, status)

    def _receive(self, index: int, event: Event | None) -> None:
        if not isinstance(event, Status):
            self._events.put((index, event))
        elif index == 0:
            self._status = event.text

    def _follow(self) -> tuple[int, Event | None]:
        """Show events until a child ends. Returns its number and its last event, which is None if it died."""
        # Silence is counted in ticks, not by the clock, so that a suspended laptop or a Ctrl-Z is not a stall.
        silences, ticked = [_Silence() for _ in self._children], time.monotonic()
        while not self._killed:
            if time.monotonic() - ticked >= _TICK:
                ticked = time.monotonic()
                for child, silence in zip(self._children, silences, strict=True):
                    self._tick(child, silence)
                if self._stop_time is not None and not self._step and ticked - self._stop_time > _STOP_SECONDS:
                    self._killed = True
            try:
                index, event = self._events.get(timeout=max(0.0, ticked + _TICK - time.monotonic()))
            except queue.Empty:
                continue
            if event is _STOPPING:
                self._children[0].ask_to_stop()
            if event is None or isinstance(event, RunEnded | Raised):
                return index, event
            silences[index] = _Silence(cpu_seconds=silences[index].cpu_seconds)
            if index == 0:
                self._step = event.step if isinstance(event, StepEnded) else self._step
                self._show(event)
        return 0, None

    def _tick(self, child: ChildProcess, silence: _Silence) -> None:
        limit = child.job.plan.settings.stall_seconds + _DUMP_SECONDS
        silence.seconds += _TICK
        if silence.seconds >= limit:
            earlier, silence.cpu_seconds = silence.cpu_seconds, child.cpu_seconds()
            silence.seconds, silence.stalls = 0.0, silence.stalls + 1
            self._stalled(child, silence.stalls, idle=silence.cpu_seconds - earlier < _IDLE_CPU_SHARE * limit)

    def _first_cause(self, witness: int, report: Event | None) -> tuple[int, Event | None]:
        """The worker at fault and its last event, if that worker is one of our children."""
        witnesses = {witness}
        while len(witnesses) < len(self._children):
            try:
                index, event = self._events.get(timeout=_CAUSE_SECONDS)
            except queue.Empty:
                break
            if _blames_another_worker(event):
                witnesses.add(index)
            elif index not in witnesses and (event is None or isinstance(event, Raised)):
                return index, event
        return witness, report

    def _stalled(self, child: ChildProcess, stalls: int, idle: bool) -> None:
        seconds = stalls * child.job.plan.settings.stall_seconds
        stack = crashes.main_stack(child.output())
        what = f"{(_name(child) or 'training').capitalize()} has made no progress for {seconds:g} s, {self._where()}."
        stack_text = "\n".join([_STACK, *stack]) if stack else "It gave no stack: it may be suspended."
        if stalls == 1:
            outlook = "It will be ended if it stays idle as long again; stall_seconds sets the time."
            self._show(Warned("stalled", f"{what} {outlook} {stack_text}"))
        elif idle or stalls >= _BUSY_STALLS:
            cause = "It was ended. Likely cause: a hung GPU driver or disk. If it is only slow, raise stall_seconds."
            raise TrainingError(f"{what} {cause} {stack_text}")

    def _crash_error(self, child: ChildProcess, status: int) -> TrainingError:
        (happened, cause), output = crashes.how_it_died(status), child.output()
        lines = [
            f"{(_name(child) or 'the training process').capitalize()} {happened} {self._where()}.",
            f"Likely cause: {cause}. {_DOCTOR}",
        ]
        if last := crashes.last_lines(output):
            lines += ["The last lines of its error output:", *(f"  {line}" for line in last)]
        if stack := crashes.main_stack(output):
            lines += [_STACK, *stack[:4]]
        return TrainingError("\n".join(lines))

    def _child_error(self, child: ChildProcess, event: Raised) -> errors.TextclfError:
        name, kind = _name(child), getattr(errors, event.kind, None) if event.is_textclf_error else None
        if kind is None:
            # A TensorFlow error gives the whole stack first and its cause near the end.
            cause = "\n".join([line.strip()[:300] for line in event.message.splitlines() if line.strip()][-3:])
            where = f"on {name} {self._where()}" if name else self._where()
            error = TrainingError(f"Training failed {where} with {event.kind}: {cause}\n{_DOCTOR}")
        else:
            own = name and not issubclass(kind, errors.WorkerError | errors.InputError)
            error = kind(f"On {name}: {event.message}" if own else event.message)
        error.add_note(f"In {name or 'the training process'}:\n{event.trace}")
        return error

    def _where(self) -> str:
        return f"after step {self._step:,}" if self._step else "before its first step"


def _blames_another_worker(event: Event | None) -> bool:
    return isinstance(event, Raised) and event.kind == errors.WorkerError.__name__


def _name(child: ChildProcess) -> str | None:
    cluster = child.job.cluster
    return cluster.name(cluster.index) if cluster else None
