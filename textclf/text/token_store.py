"""The token ids of many texts, indexable by row."""

from dataclasses import dataclass, replace

import numpy as np

from textclf.text.windows import LOG_MEAN_EXP, WindowPooling


@dataclass(frozen=True)
class TokenStore:
    """All sequences' ids end to end, so that a long text costs the others nothing. No sequence is empty."""

    ids: np.ndarray
    offsets: np.ndarray
    pad_id: int
    truncated_rows: int = 0
    # Where long texts become several windows: each row's first sequence, and then the number of sequences.
    row_starts: np.ndarray | None = None
    # For pairs: the position in each sequence at which its second segment starts.
    pair_starts: np.ndarray | None = None
    # A batch is padded to at least this many tokens.
    padded_length: int = 1
    pooling: WindowPooling = LOG_MEAN_EXP

    def __len__(self) -> int:
        return len(self.offsets if self.row_starts is None else self.row_starts) - 1

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        """The tokens of each row, over all its windows."""
        if self.row_starts is None:
            return self.offsets[rows + 1] - self.offsets[rows]
        return self.offsets[self.row_starts[rows + 1]] - self.offsets[self.row_starts[rows]]

    def owners(self, rows: np.ndarray) -> np.ndarray:
        """For each sequence of `padded(rows)`, the position of its row in `rows`."""
        counts = 1 if self.row_starts is None else self.row_starts[rows + 1] - self.row_starts[rows]
        return np.repeat(np.arange(len(rows), dtype=np.int32), counts)

    def sequences(self, rows: np.ndarray) -> np.ndarray:
        if self.row_starts is None:
            return rows
        owners = self.owners(rows)
        return self.row_starts[rows][owners] + np.arange(len(owners)) - np.searchsorted(owners, owners)

    def subset(self, sequences: np.ndarray) -> "TokenStore":
        """These sequences of a store without windows or pairs, in memory."""
        inputs = self.padded(sequences)
        offsets = np.append(0, np.cumsum(inputs["padding_mask"].sum(axis=1)))
        return TokenStore(inputs["token_ids"][inputs["padding_mask"]], offsets, self.pad_id)

    def followed_by(self, later: "TokenStore") -> "TokenStore":
        """These rows and then the `later` ones, which have no windows."""
        more = np.arange(1, len(later) + 1)
        pair_starts = [starts for starts in (self.pair_starts, later.pair_starts) if starts is not None]
        return replace(
            self,
            ids=np.append(self.ids, later.ids),
            offsets=np.append(self.offsets, self.offsets[-1] + later.offsets[1:]),
            row_starts=None if self.row_starts is None else np.append(self.row_starts, self.row_starts[-1] + more),
            pair_starts=np.concatenate(pair_starts) if pair_starts else None,
        )

    def padded(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The network's inputs for these rows' sequences, padded on the right to the longest of them."""
        if len(rows) == len(self.offsets) - 1 == self.padded_length == 1 and self.pair_starts is None:
            token_ids = np.array(self.ids, np.int32, ndmin=2)
            return {"token_ids": token_ids, "padding_mask": np.ones(token_ids.shape, bool)}
        sequences = self.sequences(rows)
        starts = self.offsets[sequences]
        lengths = self.offsets[sequences + 1] - starts
        positions = np.arange(lengths.max(initial=self.padded_length))
        mask = positions < lengths[:, None]
        token_ids = np.full(mask.shape, self.pad_id, dtype=np.int32)
        token_ids[mask] = self.ids[(starts[:, None] + positions)[mask]]
        inputs = {"token_ids": token_ids, "padding_mask": mask}
        if self.pair_starts is not None:
            inputs["segment_ids"] = (mask & (positions >= self.pair_starts[sequences, None])).astype(np.int32)
        return inputs
