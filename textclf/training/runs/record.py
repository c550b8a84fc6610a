"""The record of a run, kept in its folder's `logs/`: settings, history, events and the full log."""

import csv
import io
import json
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from textclf.model.records import Fingerprint
from textclf.support.atomic import copy_permissions, write_atomic, write_error
from textclf.training.events import EpochEnded, Event
from textclf.version import library_versions

_RUN, _EVENTS, _HISTORY, _LOG = "run.json", "events.jsonl", "history.csv", "run.log"


class RunDescription(TypedDict):
    """What `run.json` holds."""

    status: str
    command: str
    run_id: str
    # The fields of the `RunRequest`.
    request: dict[str, Any]
    settings: dict[str, object]
    identity: Fingerprint
    versions: NotRequired[dict[str, str]]


def read_run(folder: Path) -> RunDescription | None:
    try:
        run = json.loads((folder / "logs" / _RUN).read_bytes())
    except (OSError, ValueError):
        return None
    is_whole = isinstance(run, dict) and {"run_id", "status", "identity", "request"} <= run.keys()
    return run if is_whole else None


class RunRecord:
    """A resumed run adds to its record; a new run in the same folder starts a new one.

    Once the run is under way, a failure to write the record is ignored: it would hide the error that matters.
    """

    def __init__(self, folder: Path, run: RunDescription, *, resumed: bool) -> None:
        self.folder = folder / "logs"
        self._replaced = folder / ".logs-replaced"
        self.log_path = self.folder / _LOG
        self._run = {**run, "versions": library_versions()}
        try:
            if not resumed and self.folder.exists():
                shutil.rmtree(self._replaced, ignore_errors=True)
                self.folder.rename(self._replaced)
            self.folder.mkdir(exist_ok=True)
            self.log_path.touch()
        except OSError as error:
            raise write_error(self.folder, error) from error
        self._epochs = {(event.refit, event.epoch): event.logs for event in self._earlier_epochs()}
        self._write_status(run["status"])
        self._log({"event": "resumed" if resumed else "started"})
        copy_permissions(self._replaced, self.folder)

    def add(self, event: Event) -> None:
        self._log(event.to_dict())
        if isinstance(event, EpochEnded):
            self._epochs[event.refit, event.epoch] = event.logs
            with suppress(OSError):
                self._write_history()

    def end(self, status: str, message: str) -> None:
        self._log({"event": status, "message": message})
        with suppress(OSError):
            self._write_status(status)
        copy_permissions(self._replaced, self.folder)
        shutil.rmtree(self._replaced, ignore_errors=True)

    def withdraw(self) -> bool:
        """Put back the record that this one replaced, since the run leaves nothing. Says whether there was one."""
        if not self._replaced.exists():
            return False
        shutil.rmtree(self.folder, ignore_errors=True)
        with suppress(OSError):
            self._replaced.rename(self.folder)
        return True

    def _log(self, entry: dict[str, object]) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        self._append(_EVENTS, json.dumps({"time": time, **entry}))
        details = entry.get("message") or json.dumps({key: entry[key] for key in entry if key != "event"})
        self._append(_LOG, f"{time} textclf {entry['event']}: {details}")

    def _write_status(self, status: str) -> None:
        write_atomic(self.folder / _RUN, json.dumps({**self._run, "status": status}, indent=1).encode())

    def _write_history(self) -> None:
        names = list(dict.fromkeys(name for logs in self._epochs.values() for name in logs))
        text = io.StringIO()
        writer = csv.DictWriter(text, ["epoch", *names, "refit"])
        writer.writeheader()
        writer.writerows({"epoch": key[1], **self._epochs[key], "refit": key[0]} for key in sorted(self._epochs))
        write_atomic(self.folder / _HISTORY, text.getvalue().encode())

    def _append(self, name: str, line: str) -> None:
        with suppress(OSError), (self.folder / name).open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(line.replace("\n", " ") + "\n")

    def _earlier_epochs(self) -> list[EpochEnded]:
        epochs = []
        with suppress(OSError):
            for line in (self.folder / _EVENTS).read_bytes().splitlines():
                # A kill or a full disk can leave half a line.
                with suppress(ValueError):
                    if (entry := json.loads(line)).pop("event") == EpochEnded.name:
                        del entry["time"]
                        epochs.append(EpochEnded(**entry))
        return epochs
