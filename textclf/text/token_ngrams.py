"""Gives each token, and each run of two or three, a row of one table. NumPy, Keras and ONNX do it alike."""

import numpy as np

# Saved models depend on these numbers: they decide which row a run of tokens gets.
HASH_FACTOR = 1_000_003
HASH_MODULUS = 2**31 - 1
LONGEST_RUN = 3


def run_rows(ids: np.ndarray, vocabulary_size: int, buckets: int) -> list[np.ndarray]:
    """For each length from 1 on, the row of the run that starts at each of `ids`."""
    rows, hashes = [ids], ids.astype(np.int64)
    for start in range(1, LONGEST_RUN):
        hashes = (hashes[:-1] * HASH_FACTOR + ids[start:]) % HASH_MODULUS
        rows.append(vocabulary_size + hashes % buckets)
    return rows
