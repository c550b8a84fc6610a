"""What attention knows of the distance between two tokens: its bucket, as in MPNet, or a rotation, as in ModernBERT."""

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


def rotation_frequencies(theta: float, head_dim: int) -> np.ndarray:
    """For rotary positions: the angle by which each pair of a head's features turns from one token to the next."""
    return 1 / np.float32(theta) ** (np.arange(0, head_dim, 2, dtype=np.float32) / head_dim)
