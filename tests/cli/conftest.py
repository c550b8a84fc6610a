import json
import logging
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from textclf_cli.main import main

SMALL = ["--set", "embedding_dim=16", "--set", "filters=8", "--batch-size", "16", "--learning-rate", "0.02"]


@pytest.fixture(autouse=True, scope="session")
def commands_receive_ctrl_c():
    """A shell's background job ignores SIGINT, and each command would inherit that from the test run."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@dataclass
class Command:
    """The installed command, run in a folder of its own."""

    folder: Path

    def start(self, *arguments, env=None, **options):
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "textclf_cli", *map(str, arguments)],
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            encoding="utf-8",
            **{"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )

    def __call__(self, *arguments, status=0, stdin="", **options):
        return self.finish(self.start(*arguments, **options), status, stdin)

    def finish(self, process, status, stdin=""):
        try:
            output, errors = process.communicate(stdin, timeout=300)
        finally:
            process.kill()
        assert process.returncode == status, errors
        assert "Traceback" not in errors or "--debug" in process.args
        return subprocess.CompletedProcess(process.args, status, output, errors)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def training(self, *arguments):
        """The arguments that train a small network on the folder's data.csv."""
        return ["train", "data.csv", *SMALL, *arguments]

    def wait_for(self, process, condition):
        """Poll until `condition()` holds, and give the command's training process."""
        deadline = time.monotonic() + 200
        while not condition():
            assert process.poll() is None, process.communicate()[1]
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return psutil.Process(process.pid).children()[-1]


@pytest.fixture(scope="session")
def command_in(rows, write_csv):
    def make(folder):
        write_csv(folder / "data.csv", *rows(200))
        return Command(folder)

    return make


@pytest.fixture
def textclf_command(command_in, tmp_path):
    return command_in(tmp_path)


@pytest.fixture
def refusal(textclf_command, monkeypatch, capfd):
    """Runs a command that must be refused, in this process, which is far quicker. Gives its one error message."""
    logger = logging.getLogger("textclf")
    monkeypatch.chdir(textclf_command.folder)
    # `main` sets these up for a process of its own.
    for name, value in {"handlers": [], "propagate": logger.propagate}.items():
        monkeypatch.setattr(logger, name, value)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["textclf", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        logger.handlers.clear()
        output, errors = capfd.readouterr()
        assert (ended.value.code, output, errors.count("Error: ")) == (2, "", 1), errors
        return errors.partition("Error: ")[2]

    yield run
    logger.setLevel(logging.NOTSET)
