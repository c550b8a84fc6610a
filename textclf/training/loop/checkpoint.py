"""The one file from which a run resumes."""

import json
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple, TypedDict

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from textclf.errors import ModelFolderError
from textclf.model.records import Fingerprint
from textclf.model.storage.folder import require_known_version
from textclf.model.storage.manifest import FORMAT_VERSION
from textclf.support.atomic import PARTIAL_SUFFIX, open_atomic, write_error
from textclf.workers.group import WorkerGroup

Moment = Literal["step", "epoch", "interruption"]

# An epoch's checkpoint is left out while it would take more than this share of the time since the last one.
_TIME_SHARE = 0.02
# A guess at what the first one takes, with the optimizer's state. Later ones are measured.
_WEIGHTS_PER_SECOND = 20e6
_BEFORE_REFIT = "before-refit.safetensors"


class State(NamedTuple):
    """What a checkpoint holds of a run: JSON values, and named arrays."""

    values: dict[str, Any]
    arrays: dict[str, np.ndarray]


class Header(TypedDict):
    format_version: int
    run_id: str
    identity: Fingerprint
    crc: int
    state: dict[str, Any]


def checkpoint_path(folder: Path) -> Path:
    return folder / "checkpoint" / "state.safetensors"


def read_header(folder: Path) -> Header | None:
    """The folder's checkpoint without its arrays, or None if there is none."""
    return _header(checkpoint_path(folder)) if checkpoint_path(folder).exists() else None


def remove_checkpoint(folder: Path) -> None:
    path = checkpoint_path(folder)
    path.unlink(missing_ok=True)
    _remove_partials(path.parent)
    path.with_name(_BEFORE_REFIT).unlink(missing_ok=True)
    with suppress(OSError):
        path.parent.rmdir()


@dataclass
class Checkpoints:
    """Replaces a run's checkpoint after an epoch, when `seconds` have passed, and when the run is interrupted.

    Only the chief touches the folder. It hands what it reads to the other workers.
    """

    folder: Path
    run_id: str
    fingerprint: Fingerprint
    seconds: float
    resumed: bool
    group: WorkerGroup = field(default_factory=WorkerGroup)

    def __post_init__(self) -> None:
        # Until its first step shows that a new run can work, the checkpoint of the run that it replaces stays.
        self._holds_another_run = not self.resumed
        self._last_end = time.monotonic()
        self._last_cost: float | None = None

    def load(self) -> State | None:
        """The state to resume from, or None for a new run."""
        sent = self.group.from_chief(self._load)
        return State(*sent) if sent else None

    def _load(self) -> State | None:
        path = checkpoint_path(self.folder)
        if self._holds_another_run or not path.exists():
            return None
        _remove_partials(path.parent)
        return _read(path)

    def save_before_refit(self, state: State) -> None:
        """Keep the model that a refit is to replace, in case the refit does not get to its end."""
        if self.group.is_chief:
            self._write(checkpoint_path(self.folder).with_name(_BEFORE_REFIT), state)

    def load_before_refit(self) -> State:
        sent = self.group.from_chief(lambda: _read(checkpoint_path(self.folder).with_name(_BEFORE_REFIT)))
        assert sent is not None
        return State(*sent)

    def _write(self, path: Path, state: State) -> None:
        self._clear_other_run()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise write_error(path.parent, error) from error
        run = {"format_version": FORMAT_VERSION, "run_id": self.run_id, "identity": self.fingerprint}
        header = json.dumps({**run, "crc": _crc(state.arrays), "state": state.values})
        with open_atomic(path) as file:
            _write_safetensors(file, state.arrays, {"textclf": header})

    def _clear_other_run(self) -> None:
        if self._holds_another_run:
            remove_checkpoint(self.folder)
            self._holds_another_run = False

    def offer(self, moment: Moment, get_state: Callable[[], State], weight_count: int) -> None:
        """Write a checkpoint if one is due. Only then is `get_state` called."""
        if not self.group.is_chief:
            return
        self._clear_other_run()
        start = time.monotonic()
        elapsed = start - self._last_end
        cost = weight_count / _WEIGHTS_PER_SECOND if self._last_cost is None else self._last_cost
        affordable = moment == "epoch" and cost <= _TIME_SHARE * elapsed
        if not (moment == "interruption" or elapsed >= self.seconds or affordable):
            return
        self._write(checkpoint_path(self.folder), get_state())
        self._last_end = time.monotonic()
        self._last_cost = self._last_end - start


def _write_safetensors(file: BinaryIO, arrays: dict[str, np.ndarray], metadata: dict[str, str]) -> None:
    """Write without copying. The library copies every array twice, which would be the peak of a run's memory."""
    names, header, end = sorted(arrays, key=lambda name: -arrays[name].itemsize), {}, 0
    for name in names:
        array, start, end = arrays[name], end, end + arrays[name].nbytes
        kind = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": [start, end]}
    text = json.dumps({"__metadata__": metadata, **header}).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for name in names:
        file.write(np.ascontiguousarray(arrays[name]).data)


def _header(path: Path) -> Header:
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["textclf"])
    except (OSError, SafetensorError, ValueError, KeyError, TypeError) as error:
        raise _damaged(path, str(error)) from None
    require_known_version(path, header.get("format_version"))
    return header


def _read(path: Path) -> State:
    header, arrays = _header(path), safetensors.numpy.load_file(path)
    if _crc(arrays) != header["crc"]:
        raise _damaged(path, "its checksum does not match")
    return State(header["state"], arrays)


def _crc(arrays: dict[str, np.ndarray]) -> int:
    crc = 0
    for name in sorted(arrays):
        crc = zlib.crc32(np.ascontiguousarray(arrays[name]).data, crc)
    return crc


def _remove_partials(folder: Path) -> None:
    for path in folder.glob(f".*{PARTIAL_SUFFIX}"):
        path.unlink(missing_ok=True)


def _damaged(path: Path, cause: str) -> ModelFolderError:
    return ModelFolderError(f"{path} is damaged ({cause}). Start again with --overwrite in place of --resume.")
