"""Reads a checkpoint's JSON and safetensors files."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

# Importing it teaches NumPy bfloat16, in which many checkpoints are stored.
import ml_dtypes  # noqa: F401
import numpy as np
from safetensors import SafetensorError, safe_open

from textclf.errors import SettingsError

_ROWS_AT_A_TIME = 16_384


class StoredTensor(NamedTuple):
    path: Path
    name: str
    shape: tuple[int, ...]

    def read(self, rows: np.ndarray | None = None) -> np.ndarray:
        """All of it, or some rows in rising order. A multilingual token table would take 1.5 GB to read whole."""
        if rows is None:
            return self._read(slice(None))
        blocks = np.split(rows, np.flatnonzero(np.diff(rows // _ROWS_AT_A_TIME)) + 1)
        return np.concatenate([self._read(slice(int(own[0]), int(own[-1]) + 1))[own - own[0]] for own in blocks])

    def _read(self, span: slice) -> np.ndarray:
        with safe_open(self.path, "numpy") as file:
            array = file.get_tensor(self.name) if span.start is None else file.get_slice(self.name)[span]
            array = array.astype(np.float32, copy=False)
        if not np.isfinite(array).all():
            raise SettingsError(f"{self.path} holds NaN or infinity in {self.name}. Download it again.")
        return array


def read_json(path: Path, kind: type = dict) -> Any:
    try:
        return kind(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise SettingsError(f"{path} cannot be read ({error}). Download the checkpoint again.") from None


def optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}


def stored_tensors(folder: Path) -> Iterable[StoredTensor]:
    whole = folder / "model.safetensors"
    for path in [whole] if whole.exists() else sorted(folder.glob("model-*.safetensors")):
        try:
            with safe_open(path, "numpy") as file:
                for name in file.keys():  # noqa: SIM118
                    yield StoredTensor(path, name, tuple(file.get_slice(name).get_shape()))
        except (OSError, SafetensorError) as error:
            raise SettingsError(f"{path} is damaged ({error}). Delete it and download the checkpoint again.") from None
