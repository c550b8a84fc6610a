"""Chooses among the default encoders, by trying each on a few hundred rows."""

import logging
import math
from collections.abc import Callable, Sequence

import numpy as np

from textclf.checkpoints.encoder_table import ListedEncoder
from textclf.checkpoints.hub import is_downloaded, local_folder
from textclf.data.label_matrix import LabelMatrix
from textclf.devices.threads import one_thread_if_small
from textclf.encoders.encoder import Encoder
from textclf.errors import OfflineError
from textclf.findings import Finding

logger = logging.getLogger("textclf")

_PROBE_ROWS, _PROBE_TOKENS, _MIN_PROBE_ROWS = 300, 15_000, 60
# Of long texts, those tokens would be too few rows to tell, so up to this share of the data is read.
_PROBE_SHARE = 0.08
_ROWS_TO_COMPARE, _STANDARD_ERRORS = 1200, 1.5
_PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0)


def fetch(
    listed: Sequence[ListedEncoder], download: Callable[[str], object] = local_folder
) -> tuple[list[str], list[Finding]]:
    """The names of those that are cached or can be downloaded. Offline, it is an error only if none is cached."""
    if missing := [encoder for encoder in listed if not is_downloaded(encoder.name)]:
        sizes = " and ".join(f"{encoder.name} ({encoder.megabytes} MB)" for encoder in missing)
        only_one = "--pretrained NAME uses only that one, and " if len(listed) > 1 else ""
        logger.info("This needs %s. %s--pretrained scratch downloads nothing.", sizes, only_one)
    for place, encoder in enumerate(missing):
        try:
            download(encoder.name)
        except OfflineError as error:
            if not (names := [other.name for other in listed if other not in missing[place:]]):
                raise
            return names, [Finding("offline", f"Going on with {' and '.join(names)}. {error}")]
    return [encoder.name for encoder in listed], []


def best_encoder(
    encoders: Sequence[Encoder], truth: LabelMatrix, rows: np.ndarray, seed: int, row_count: int | None = None
) -> Encoder:
    """The encoders come quickest first. A slower one must fit the labels of some of `rows` clearly better.

    `row_count` is the size of the data, if `rows` are a sample of it.
    """
    best = encoders[0]
    if len(encoders) == 1:
        return best
    tokens = max(_PROBE_TOKENS, _PROBE_SHARE * best.store.lengths(rows).mean() * (row_count or len(rows)))
    rows = np.random.default_rng(seed).permutation(rows)[:_PROBE_ROWS]
    rows = rows[: max(_MIN_PROBE_ROWS, int(np.searchsorted(np.cumsum(best.store.lengths(rows)), tokens)))]
    targets = _targets(truth, rows := np.sort(rows))
    lowest = _held_out_errors(best.standardized(rows), targets)
    for encoder in encoders[1:]:
        errors = _held_out_errors(encoder.standardized(rows), targets)
        if (lowest - errors).mean() > (lowest - errors).std() / math.sqrt(len(rows)):
            best, lowest = encoder, errors
    logger.info("Chose %s, of %d encoders tried on %d rows.", best.checkpoint.name, len(encoders), len(rows))
    return best


def sure_gain(before: Encoder, after: Encoder, truth: LabelMatrix, rows: np.ndarray, seed: int) -> float:
    """The share by which `after` lowers the error on those of `rows` that both have read. 0 if that may be chance."""
    rows = rows[(before.new_tokens(rows) == 0) & (after.new_tokens(rows) == 0)]
    if len(rows := np.sort(np.random.default_rng(seed).permutation(rows)[:_ROWS_TO_COMPARE])) < _MIN_PROBE_ROWS:
        return 0.0
    targets = _targets(truth, rows)
    old, new = (_held_out_errors(encoder.standardized(rows), targets) for encoder in (before, after))
    is_sure = (old - new).mean() > _STANDARD_ERRORS * (old - new).std() / math.sqrt(len(rows))
    return float(1 - new.mean() / old.mean()) if is_sure else 0.0


def _targets(truth: LabelMatrix, rows: np.ndarray) -> np.ndarray:
    """A column for each label that the rows have."""
    some = truth.subset(rows)
    present, columns = np.unique(some.labels, return_inverse=True)
    targets = np.zeros((len(rows), len(present)))
    targets[some.rows, columns] = 1
    return targets


def _held_out_errors(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each row's squared error under a ridge regression on all other rows, which has a closed form."""
    features = features.astype(np.float64)
    gram = features @ features.T
    with one_thread_if_small():
        values, vectors = np.linalg.eigh(gram / (np.diag(gram).mean() or 1.0) + 1)
        inverses = ((vectors / (values + penalty)) @ vectors.T for penalty in _PENALTIES)
        errors = (np.square(inverse @ targets / np.diag(inverse)[:, None]).sum(axis=1) for inverse in inverses)
        return min(errors, key=np.mean)
