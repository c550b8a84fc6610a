"""Groups the distances between two tokens, for attention that depends on them, as in MPNet and T5."""

import numpy as np

MAX_DISTANCE = 128


def distance_buckets(buckets: int) -> np.ndarray:
    """The bucket of each distance from -MAX_DISTANCE to MAX_DISTANCE. Near ones have their own, far ones share."""
    signed = np.arange(-MAX_DISTANCE, MAX_DISTANCE + 1)
    distances, half, exact = np.abs(signed), buckets // 2, buckets // 4
    # In float32, as in training: a few distances lie just on the edge of a bucket.
    logs = np.log(np.maximum(distances, 1).astype(np.float32) / exact) / np.float32(np.log(MAX_DISTANCE / exact))
    far = np.minimum(exact + (logs * (half - exact)).astype(np.int32), half - 1)
    return (half * (signed > 0) + np.where(distances < exact, distances, far)).astype(np.int32)
