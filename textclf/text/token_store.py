"""The token ids of many texts, indexable by row."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class TokenStore:
    """All rows' ids end to end, so that a long text costs the others nothing. Every row has at least one token."""

    ids: np.ndarray
    offsets: np.ndarray
    pad_id: int
    cut_rows: int = 0

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def padded(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The network's inputs for these rows, padded on the right to the longest of them."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        positions = np.arange(lengths.max(initial=1))
        mask = positions < lengths[:, None]
        token_ids = np.full(mask.shape, self.pad_id, dtype=np.int32)
        token_ids[mask] = self.ids[(starts[:, None] + positions)[mask]]
        return {"token_ids": token_ids, "padding_mask": mask}
