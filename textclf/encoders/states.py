"""Keeps each token's state after an encoder's frozen blocks, so that fine-tuning computes them only once."""

import shutil
import tempfile
import weakref
from dataclasses import dataclass

import numpy as np

from textclf.text.token_store import TokenStore

_MOST_BYTES, _SHARE_OF_FREE_SPACE = 4 * 2**30, 0.25
_TYPE = np.dtype(np.float16)


class StateFile:
    """A temporary file with a row for each token. In memory, the states would outweigh all the rest of a run."""

    def __init__(self, width: int) -> None:
        self.width, self._file = width, tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @staticmethod
    def has_room(tokens: int, width: int) -> bool:
        free = shutil.disk_usage(tempfile.gettempdir()).free
        return tokens * width * _TYPE.itemsize <= min(_MOST_BYTES, _SHARE_OF_FREE_SPACE * free)

    def write(self, start: int, states: np.ndarray) -> None:
        self._file.seek(start * self.width * _TYPE.itemsize)
        self._file.write(states.astype(_TYPE).tobytes())

    def read(self, start: int, count: int) -> np.ndarray:
        self._file.seek(start * self.width * _TYPE.itemsize)
        return np.frombuffer(self._file.read(count * self.width * _TYPE.itemsize), _TYPE).reshape(count, self.width)


@dataclass(frozen=True, kw_only=True)
class StoreWithStates(TokenStore):
    """Adds to a batch each token's state after the frozen blocks."""

    states: StateFile

    def padded(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        inputs = super().padded(rows)
        states = np.zeros((*inputs["padding_mask"].shape, self.states.width), np.float32)
        for own, number in zip(states, self.sequences(rows).tolist(), strict=True):
            start, end = self.offsets[number : number + 2].tolist()
            own[: end - start] = self.states.read(start, end - start)
        return inputs | {"frozen_states": states}
