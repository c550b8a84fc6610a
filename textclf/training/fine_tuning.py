"""What a pretrained encoder needs before its first step: its weights, a fitted head, and a rate for each depth."""

import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import keras
import numpy as np

from textclf.errors import SettingsError
from textclf.layers import TransformerEncoder
from textclf.runtime.tasks import MultiLabel, SingleLabel
from textclf.training.engine import KerasEngine
from textclf.training.plan import Plan
from textclf.training.recovery import Recovery
from textclf.training.step import TrainingData

if TYPE_CHECKING:
    from textclf.pretrained.checkpoint import Pretrained

# A sample this large fits the head well enough, and costs a small part of an epoch on large data.
_HEAD_TOKENS = 150_000
_HEAD_ROWS_PER_LABEL = 20
_ROWS_BETWEEN_CHECKS = 128
_INVERSE_PENALTY = 10.0


def named_weights(layers: Iterable[keras.layers.Layer], prefix: str = "") -> dict[str, keras.Variable]:
    """The layers' weights, under the names that `tensor_names` uses."""
    found = {}
    for layer in layers:
        own = (*layer._trainable_variables, *layer._non_trainable_variables)
        found |= {f"{prefix}{layer.name}/{weight.name}": weight for weight in own}
        found |= named_weights(layer._layers, f"{prefix}{layer.name}/")
    return found


def load_checkpoint(network: keras.Model, checkpoint: "Pretrained") -> None:
    """Every weight below the head is set, or this fails."""
    unset = named_weights(layer for layer in network.layers if layer.name != "logits")
    for path, array in checkpoint.weights():
        if not np.isfinite(array).all():
            raise SettingsError(f"{checkpoint.name} holds NaN or infinity in {path}. Download it again.")
        unset.pop(path).assign(array)
    if unset:
        raise SettingsError(f"{checkpoint.name} has no tensor for {min(unset)}. Choose another checkpoint.")


def rate_factors(network: keras.Model, decay: float) -> dict[int, float]:
    """By the `id` of a weight, what its learning rate is multiplied by: `decay` once for each block above it."""
    factors: dict[int, float] = {}
    for encoder in (layer for layer in network.layers if isinstance(layer, TransformerEncoder)):
        factors |= {id(weight): decay ** len(encoder.blocks) for weight in encoder.weights}
        for above, block in enumerate(reversed(encoder.blocks)):
            factors |= {id(weight): decay**above for weight in block.weights}
    return factors


def fit_head(
    network: keras.Model,
    plan: Plan,
    data: TrainingData,
    rows: np.ndarray,
    recovery: Recovery,
    interrupted: Callable[[], bool],
) -> bool:
    """Fit the last layer on the frozen encoder's features, so that a random head's gradients do not wreck them.

    Returns False, with the head unchanged, if the run was interrupted.
    """
    head = network.get_layer("logits")
    rows = _sample(plan, data, rows[data.weights[rows] > 0])
    engine, parts = KerasEngine(keras.Model(network.input, head.input), recovery), []
    for start in range(0, len(rows), _ROWS_BETWEEN_CHECKS):
        if interrupted():
            return False
        parts.append(engine.logits(data.store, rows[start : start + _ROWS_BETWEEN_CHECKS]))
    features = np.concatenate(parts)
    centre = features.mean(axis=0)
    scale = float(np.sqrt(np.square(features - centre).sum(axis=1).mean())) or 1.0
    kernel, bias = np.zeros(head.kernel.shape), head.bias.numpy()
    _FITTERS[plan.task.name]((features - centre) / scale, data.targets[rows], data.weights[rows], kernel, bias)
    head.set_weights([kernel / scale, bias - centre @ kernel / scale])
    return True


def _sample(plan: Plan, data: TrainingData, rows: np.ndarray) -> np.ndarray:
    """Some of `rows`, with every label among them, from short to long."""
    shuffled = np.random.default_rng(plan.settings.seed).permutation(rows)
    within_budget = np.searchsorted(np.cumsum(data.store.lengths(shuffled)), _HEAD_TOKENS)
    chosen = shuffled[: max(within_budget, _HEAD_ROWS_PER_LABEL * len(plan.task.classes))]
    truth = plan.truth.subset(rows)
    chosen = np.union1d(chosen, rows[truth.rows[np.unique(truth.labels, return_index=True)[1]]])
    return chosen[np.argsort(data.store.lengths(chosen), kind="stable")]


def _logistic(features: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.linear_model import LogisticRegression

    # A head that has not quite converged is still a good start, and many labels are no mistake here.
    with warnings.catch_warnings(action="ignore"):
        model = LogisticRegression(C=_INVERSE_PENALTY, max_iter=200).fit(features, targets, sample_weight=weights)
    return model.coef_.T, model.intercept_


def _fit_one_of(
    features: np.ndarray, targets: np.ndarray, weights: np.ndarray, kernel: np.ndarray, bias: np.ndarray
) -> None:
    present = np.unique(targets)
    if len(present) > 1:
        # For two classes scikit-learn gives only the second one's logit, against 0 for the first.
        columns = present[1:] if len(present) == 2 else present
        kernel[:, columns], bias[columns] = _logistic(features, targets, weights)


def _fit_each(
    features: np.ndarray, targets: np.ndarray, weights: np.ndarray, kernel: np.ndarray, bias: np.ndarray
) -> None:
    for label in np.flatnonzero(targets.any(axis=0) & ~targets.all(axis=0)):
        kernel[:, [label]], bias[[label]] = _logistic(features, targets[:, label], weights)


_FITTERS: dict[str, Callable[..., None]] = {SingleLabel.name: _fit_one_of, MultiLabel.name: _fit_each}
