"""Runs the probes in a child process, so that a crash or a hang is one more finding."""

import json
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import IO, Any

from textclf.devices import nvidia
from textclf.devices.gpu_errors import backend_failure, is_out_of_memory
from textclf.doctor.check import Check
from textclf.training.runs import crashes

_REINSTALL = "Reinstall in a new virtual environment: pip install . in textclf's source folder."


class ProbeRunner:
    """Each probe has `seconds`. After one crashes or hangs, a new child takes the rest.

    Attributes:
        gpu_count: The GPUs that TensorFlow lists, or None if it did not start.
        messages: The last lines that TensorFlow wrote.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._done: list[str] = []
        self.gpu_count: int | None = None
        self.messages: list[str] = []

    def __iter__(self) -> Iterator[Check]:
        while True:
            unfinished = yield from self._run_child()
            if unfinished in (None, "TensorFlow"):
                return

    def _run_child(self) -> Generator[Check, None, str | None]:
        """Yields the checks of one child, and returns the name of the probe that it did not finish, if any."""
        command = [sys.executable, "-P", "-c", "from textclf.doctor.probes import main; main()", *self._done]
        with tempfile.TemporaryFile() as log:
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log)
            lines: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
            threading.Thread(target=_read, args=(child.stdout, lines), daemon=True).start()
            running: str | None = "TensorFlow"
            try:
                while (line := lines.get(timeout=self._seconds)) is not None:
                    running = None if "gpus" in line else line["name"]
                    if running is None and line["name"] not in self._done:
                        self._done.append(line["name"])
                        yield self._result(line)
                happened, cause = crashes.how_it_died(child.wait(self._seconds))
            except (queue.Empty, subprocess.TimeoutExpired):
                happened = f"gave no answer in {self._seconds:g} s"
                cause = "a hung driver, or a machine too busy for --timeout"
            finally:
                child.kill()
                child.wait()
            log.seek(0)
            self.messages = crashes.last_lines(log.read().decode("utf-8", "replace").strip().splitlines())
        if running is not None:
            self._done.append(running)
            yield Check(running, "failed", f"the process {happened}", f"Likely cause: {cause}. {_remedy(running, '')}")
        return running

    def _result(self, line: dict[str, Any]) -> Check:
        if "error" in line:
            lines = [text.strip() for text in line["error"].splitlines() if text.strip()]
            detail = backend_failure(line["error"]) or " ... ".join(dict.fromkeys([lines[0], lines[-1]]))[:400]
            return Check(line["name"], "failed", detail, _remedy(line["name"], line["error"]))
        self.gpu_count = line["gpus"]
        return Check(line["name"], "ok", line["detail"])


def _remedy(name: str, error: str) -> str:
    if "GPU" not in name:
        return _REINSTALL
    if is_out_of_memory(error):
        return "Close other programs that use the GPU; nvidia-smi lists them."
    meanwhile = "--set conv_algorithm=matmul" if name.startswith("native") else "--device cpu"
    return f"Free GPU memory and update the driver. {nvidia.cuda_remedy()} Meanwhile, train with {meanwhile}."


def _read(pipe: IO[bytes], lines: queue.SimpleQueue[dict[str, Any] | None]) -> None:
    with pipe:
        for line in pipe:
            with suppress(ValueError):
                if isinstance(value := json.loads(line), dict):
                    lines.put(value)
    lines.put(None)
