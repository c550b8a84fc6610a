"""`Journal`: keeps each answer on disk as it comes, so that a run that is killed need not ask for it again."""

import hashlib
import json
import os
import threading
from contextlib import suppress
from pathlib import Path

from textclf.support.atomic import write_error


class Journal:
    """A line of JSON for each answer, under the hash of its question. It holds no text of the user's."""

    def __init__(self, path: Path) -> None:
        self.path, self._writing, self.entries = path, threading.Lock(), dict[str, object]()
        with suppress(FileNotFoundError):
            for line in path.read_bytes().splitlines():
                # A kill or a full disk can leave half a line.
                with suppress(ValueError, TypeError):
                    key, value = json.loads(line)
                    self.entries[key] = value

    def add(self, key: str, value: object) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self._writing, self.path.open("ab") as file:
                # The line break comes first, in case the last line is such a half.
                file.write(b"\n" + json.dumps([key, value]).encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise write_error(self.path, error) from error
        self.entries[key] = value


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
