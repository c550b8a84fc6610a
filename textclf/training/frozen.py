"""The features that a frozen encoder gives, and a head fitted on them."""

import time
from dataclasses import replace

import keras
import numpy as np
from sklearn.linear_model import LogisticRegression

from textclf.text.token_store import TokenStore
from textclf.training.engine import KerasEngine
from textclf.training.extras import Extras
from textclf.training.observers import SECONDS_TO_ESTIMATE, note_long_wait
from textclf.training.plan import Plan
from textclf.training.recovery import Recovery
from textclf.training.solving import check_in, solve

# A sample this large fits the head well enough for fine-tuning, and costs a small part of an epoch on large data.
HEAD_TOKENS = 150_000
HEAD_ROWS_PER_LABEL = 20
_ROWS_BETWEEN_CHECKS = 128
# Of a time budget, the rest is for fine-tuning. The clock is read after each so many rows.
_HEAD_SHARE, _TIMED_ROWS = 0.25, 32

Head = tuple[np.ndarray, np.ndarray]


class FrozenFeatures:
    """Computes each row once, also for all the runs that share `extras.features`."""

    def __init__(self, network: keras.Model, plan: Plan, store: TokenStore, recovery: Recovery, extras: Extras) -> None:
        self._plan, self._store, self._extras = plan, store, extras
        self._engine = KerasEngine(keras.Model(network.input, network.get_layer("logits").input), recovery)
        self._known = {} if extras.features is None else extras.features.setdefault(plan.start.features_key, {})

    def windows(self, rows: np.ndarray) -> list[np.ndarray]:
        """For each row, a vector for each of its windows."""
        store, flat = self._store, replace(self._store, row_starts=None)
        missing = np.array([row for row in rows.tolist() if row not in self._known], dtype=np.int64)
        missing = missing[np.argsort(store.lengths(missing), kind="stable")]
        tokens, started, estimated = store.lengths(missing), time.monotonic(), False
        for start in range(0, len(missing), _ROWS_BETWEEN_CHECKS):
            check_in(self._extras)
            if start and not estimated and (elapsed := time.monotonic() - started) > SECONDS_TO_ESTIMATE:
                estimated = True
                note_long_wait("the frozen encoder", elapsed * tokens[start:].sum() / tokens[:start].sum())
            some = missing[start : start + _ROWS_BETWEEN_CHECKS]
            vectors = self._engine.logits(flat, store.sequences(some))
            parts = np.split(vectors, np.flatnonzero(np.diff(store.owners(some))) + 1)
            self._known.update(zip(some.tolist(), parts, strict=True))
        return [self._known[row] for row in rows.tolist()]

    def fit_head(self, rows: np.ndarray) -> Head:
        features = np.array([vectors.mean(axis=0) for vectors in self.windows(rows)])
        centre = features.mean(axis=0)
        scale = float(np.sqrt(np.square(features - centre).sum(axis=1).mean())) or 1.0

        def new_solver() -> LogisticRegression:
            return LogisticRegression(C=self._plan.start.inverse_penalty, max_iter=200)

        kernel, bias = solve(new_solver, (features - centre) / scale, self._plan, rows, self._extras)
        return kernel / scale, bias - centre @ kernel / scale

    def logits(self, head: Head, rows: np.ndarray) -> np.ndarray:
        """What the network would give with this head."""
        each = (vectors @ head[0] + head[1] for vectors in self.windows(rows))
        return np.array([np.logaddexp.reduce(logits) - np.log(len(logits)) for logits in each], np.float32)

    def sample(self, rows: np.ndarray) -> np.ndarray:
        """Enough of `rows` to give fine-tuning its head, with every label among them."""
        plan = self._plan
        rows = rows[plan.weights[rows] > 0]
        shuffled = np.random.default_rng(plan.settings.seed).permutation(rows)
        within_budget = np.searchsorted(np.cumsum(self._store.lengths(shuffled)), HEAD_TOKENS)
        chosen = shuffled[: max(within_budget, HEAD_ROWS_PER_LABEL * len(plan.task.classes))][: plan.settings.max_rows]
        if plan.settings.time_budget:
            chosen = self._within(_HEAD_SHARE * plan.settings.time_budget, chosen)
        return np.union1d(chosen, plan.one_of_each_label(rows))

    def _within(self, seconds: float, rows: np.ndarray) -> np.ndarray:
        """The first of the rows, as many as the encoder gets through in this time."""
        deadline = time.monotonic() + seconds
        for end in range(_TIMED_ROWS, len(rows), _TIMED_ROWS):
            self.windows(rows[end - _TIMED_ROWS : end])
            if time.monotonic() > deadline:
                return rows[:end]
        return rows
