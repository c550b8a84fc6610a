"""Chooses among the default encoders, by trying each on a few hundred rows."""

import logging
import math
from collections.abc import Callable, Sequence

import numpy as np

from textclf.checkpoints.encoder_table import ListedEncoder
from textclf.checkpoints.hub import is_at_hand, local_folder
from textclf.encoders.encoder import Encoder
from textclf.errors import SettingsError
from textclf.findings import Finding
from textclf.runtime.label_matrix import LabelMatrix

logger = logging.getLogger("textclf")

_PROBE_ROWS, _PROBE_TOKENS, _MIN_PROBE_ROWS = 300, 15_000, 60
_PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0)


def fetch(
    listed: Sequence[ListedEncoder], download: Callable[[str], object] = local_folder
) -> tuple[list[str], list[Finding]]:
    """The names of those that are cached or can be downloaded. It is an error only if there is none."""
    if missing := [encoder for encoder in listed if not is_at_hand(encoder.name)]:
        sizes = " and ".join(f"{encoder.name} ({encoder.megabytes} MB)" for encoder in missing)
        only_one = "--pretrained NAME uses only that one, and " if len(listed) > 1 else ""
        logger.info("This needs %s. %s--pretrained scratch downloads nothing.", sizes, only_one)
    names, failure = [encoder.name for encoder in listed if encoder not in missing], None
    for encoder in missing:
        try:
            download(encoder.name)
        except SettingsError as error:
            failure = error
            break
        names.append(encoder.name)
    if failure and not names:
        raise failure
    findings = [Finding("offline", f"Going on with {' and '.join(names)}. {failure}")] if failure else []
    return [encoder.name for encoder in listed if encoder.name in names], findings


def best_encoder(encoders: Sequence[Encoder], truth: LabelMatrix, rows: np.ndarray, seed: int) -> Encoder:
    """The encoders come quickest first. A slower one must fit the labels of some of `rows` clearly better."""
    best = encoders[0]
    if len(encoders) == 1:
        return best
    rows = np.random.default_rng(seed).permutation(rows)[:_PROBE_ROWS]
    rows = rows[: max(_MIN_PROBE_ROWS, int(np.searchsorted(np.cumsum(best.store.lengths(rows)), _PROBE_TOKENS)))]
    some = truth.subset(rows := np.sort(rows))
    present, columns = np.unique(some.labels, return_inverse=True)
    targets = np.zeros((len(rows), len(present)))
    targets[some.rows, columns] = 1
    lowest = _held_out_errors(best.standardized(rows), targets)
    for encoder in encoders[1:]:
        errors = _held_out_errors(encoder.standardized(rows), targets)
        if (lowest - errors).mean() > (lowest - errors).std() / math.sqrt(len(rows)):
            best, lowest = encoder, errors
    logger.info("Chose %s, of %d encoders tried on %d rows.", best.checkpoint.name, len(encoders), len(rows))
    return best


def _held_out_errors(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each row's squared error under a ridge regression on all other rows, which has a closed form."""
    features = features.astype(np.float64)
    gram = features @ features.T
    values, vectors = np.linalg.eigh(gram / (np.diag(gram).mean() or 1.0) + 1)
    inverses = ((vectors / (values + penalty)) @ vectors.T for penalty in _PENALTIES)
    return min(
        (np.square(inverse @ targets / np.diag(inverse)[:, None]).sum(axis=1) for inverse in inverses), key=np.mean
    )
