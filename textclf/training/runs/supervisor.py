"""Runs a job in child processes, so that a native crash or a hang can be explained."""

import queue
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from textclf import errors
from textclf.errors import TrainingError
from textclf.training.events import Event, Note, Raised, RunEnded, StepEnded, Warned
from textclf.training.runs import crashes
from textclf.training.runs.child_handle import ChildProcess, EventQueue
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
_DOCTOR = "`textclf doctor` checks the installation."


@dataclass
class _Silence:
    seconds: float = 0.0
    stalls: int = 0
    cpu_seconds: float = 0.0


class Supervisor:
    """Starts a process for each job, and shows the progress of the first.

    `stop` and `kill` may be called from a signal handler. No child outlives `run`.
    """

    def __init__(self, jobs: Sequence[Job], show: Callable[[Event], None]) -> None:
        self._jobs, self._show = jobs, show
        self._children: list[ChildProcess] = []
        self._events: EventQueue = queue.SimpleQueue()
        self._step = 0
        self.stopping = self._killed = False

    def stop(self) -> None:
        """Ask for a checkpoint and the best model so far, and for an end."""
        self.stopping = True
        self._events.put((None, Note("Saving a checkpoint. Press Ctrl-C again to end at once.")))

    def kill(self) -> None:
        self.stopping = self._killed = True

    @contextmanager
    def handling_signals(self) -> Iterator[None]:
        """Inside, the first Ctrl-C or SIGTERM calls `stop`, and a second Ctrl-C calls `kill`."""
        first = None

        def handle(number: int, _: object) -> None:
            nonlocal first
            if first is None:
                first = time.monotonic()
                self.stop()
            elif number == signal.SIGINT and time.monotonic() - first > _ECHO_SECONDS:
                self.kill()

        earlier = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def run(self) -> RunEnded:
        """Wait for the end of the run. A child's error, crash or hang is raised here."""
        with ExitStack() as stack:
            for job in self._jobs:
                self._children.append(ChildProcess(job, self._events))
                stack.callback(self._children[-1].end)
            child, last = self._follow()
            if _blames_another_worker(last):
                child, last = self._first_cause(child, last)
            status = child.end(grace=10) if last is None and not self._killed else 0
        if isinstance(last, RunEnded):
            return last
        if isinstance(last, Raised):
            raise self._relayed(child, last)
        if self._killed or (self.stopping and not self._step):
            return RunEnded(stop_reason="interrupted", message="Ended at once.")
        raise self._crash(child, status)

    def _follow(self) -> tuple[ChildProcess, Event | None]:
        """Show events until a child ends. Returns that child and its last event, which is None if it died."""
        # Silence is counted in ticks, not by the clock, so that a suspended laptop or a Ctrl-Z is not a stall.
        first, ticked = self._children[0], time.monotonic()
        silences = {child: _Silence() for child in self._children}
        while not self._killed:
            if time.monotonic() - ticked >= _TICK:
                ticked = time.monotonic()
                for each, silence in silences.items():
                    self._tick(each, silence)
            try:
                child, event = self._events.get(timeout=max(0.0, ticked + _TICK - time.monotonic()))
            except queue.Empty:
                continue
            if child is None:
                first.ask_to_stop()
            if event is None or isinstance(event, RunEnded | Raised):
                return child or first, event
            silences[child or first] = _Silence(cpu_seconds=silences[child or first].cpu_seconds)
            if child in (first, None):
                self._step = event.step if isinstance(event, StepEnded) else self._step
                self._show(event)
        return first, None

    def _tick(self, child: ChildProcess, silence: _Silence) -> None:
        limit = child.job.plan.settings.stall_seconds + _DUMP_SECONDS
        silence.seconds += _TICK
        if silence.seconds >= limit:
            earlier, silence.cpu_seconds = silence.cpu_seconds, child.cpu_seconds()
            silence.seconds, silence.stalls = 0.0, silence.stalls + 1
            self._stalled(child, silence.stalls, idle=silence.cpu_seconds - earlier < _IDLE_CPU_SHARE * limit)

    def _first_cause(self, witness: ChildProcess, report: Event | None) -> tuple[ChildProcess, Event | None]:
        """The worker at fault and its last event, if that worker is one of our children."""
        witnesses = {witness}
        while len(witnesses) < len(self._children):
            try:
                child, event = self._events.get(timeout=_CAUSE_SECONDS)
            except queue.Empty:
                break
            if child is None or child in witnesses:
                continue
            if _blames_another_worker(event):
                witnesses.add(child)
            elif event is None or isinstance(event, Raised):
                return child, event
        return witness, report

    def _stalled(self, child: ChildProcess, stalls: int, idle: bool) -> None:
        seconds = stalls * child.job.plan.settings.stall_seconds
        stack = crashes.main_stack(child.output())
        what = f"{(_name(child) or 'training').capitalize()} has made no progress for {seconds:g} s, {self._where()}."
        stack_text = (
            "\n".join(["Its stack, innermost first:", *stack]) if stack else "It gave no stack: it may be suspended."
        )
        if stalls == 1:
            message = (
                f"{what} It will be ended if it stays idle as long again; stall_seconds sets the time. {stack_text}"
            )
            self._show(Warned("stalled", message))
        elif idle or stalls >= _BUSY_STALLS:
            cause = "It was ended. Likely cause: a hung GPU driver or disk. If it is only slow, raise stall_seconds."
            raise TrainingError(f"{what} {cause} {stack_text}")

    def _crash(self, child: ChildProcess, status: int) -> TrainingError:
        (happened, cause), output = crashes.how_it_died(status), child.output()
        lines = [
            f"{(_name(child) or 'the training process').capitalize()} {happened} {self._where()}.",
            f"Likely cause: {cause}. {_DOCTOR}",
        ]
        if last := crashes.last_lines(output):
            lines += ["The last lines of its error output:", *(f"  {line}" for line in last)]
        if stack := crashes.main_stack(output):
            lines += ["Its stack, innermost first:", *stack[:4]]
        return TrainingError("\n".join(lines))

    def _relayed(self, child: ChildProcess, event: Raised) -> errors.TextclfError:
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
