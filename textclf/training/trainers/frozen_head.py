"""Fits a linear head on a frozen encoder's features, for the `head` trainer and as the start of fine-tuning."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from textclf.budget import TimeBudget
from textclf.encoders.encoder import Encoder
from textclf.encoders.graphs import part_starts
from textclf.text.truncation import Truncation
from textclf.training.context import RunContext
from textclf.training.planning.plan import Plan
from textclf.training.trainers.few_labels import among_the_texts, balancing_weights, centre_head, inner_layer_weight
from textclf.training.trainers.linear import solve, solve_change, usable_rows

# A sample this large fits the head well enough for fine-tuning, and costs a small part of an epoch on large data.
_SAMPLE_TOKENS, _SAMPLE_ROWS_PER_LABEL = 150_000, 20
# The share of a time budget that the encoder gets: before fine-tuning, and when only the solver follows.
_SHARE_BEFORE_FINE_TUNING, _SHARE_BEFORE_SOLVER = 0.25, 0.92
_ROWS_BETWEEN_CLOCK_READINGS = 32
_PILOT_ROWS = 128
# The solver's time for one feature of one row under one label. Few labels cost as much as this many.
_SOLVER_SECONDS, _LEAST_LABELS = 7e-9, 15


class Head(NamedTuple):
    kernel: np.ndarray
    bias: np.ndarray


def shared_encoder(plan: Plan, context: RunContext) -> Encoder:
    """The plan's encoder over its texts. It is made only once in a run, so that no text is computed twice."""
    checkpoint, sizes = plan.initialization.encoder, plan.initialization.architecture
    assert checkpoint, "Recipes allow a head only with a checkpoint."
    inner_layers = sorted({*sizes.get("inner_layers", ()), sizes["layers"]} - {checkpoint.architecture["layers"]})

    def serves(known: Encoder) -> bool:
        theirs = known.checkpoint
        return (
            (theirs.name, theirs.prompt, theirs.architecture)
            == (checkpoint.name, checkpoint.prompt, checkpoint.architecture)
            and known.tokenizer.truncation == Truncation.of(plan.settings)
            and set(inner_layers) <= set(known.inner_layers)
        )

    if not any(map(serves, context.encoders)):
        context.encoders.append(Encoder(checkpoint, plan.settings, plan.texts, inner_layers))
    encoder = next(filter(serves, context.encoders))
    encoder.check_in = context.check_in
    return encoder


class HeadFitter:
    """Fits heads on the encoder's features of the plan's rows."""

    def __init__(self, plan: Plan, context: RunContext) -> None:
        self.encoder, self._plan, self._context = shared_encoder(plan, context), plan, context

    def fit(self, rows: np.ndarray) -> Head:
        plan, is_described = self._plan, np.isin(rows, self._plan.described_rows)
        features = among_the_texts(self.encoder.embed(rows), is_described)
        columns = self._columns(features.shape[1])
        centre, scale = (part[columns] for part in self.encoder.scaling(features))
        sizes = plan.initialization.architecture
        scale[len(scale) - sizes["hidden_dim"] * len(sizes.get("inner_layers", ())) :] /= inner_layer_weight(
            plan.rows_per_label
        )
        standardized = (features[:, columns] - centre) / scale
        if (old := self._earlier_head()) is None:
            solver = LogisticRegression(C=plan.initialization.inverse_penalty, max_iter=200)
            emphasis = balancing_weights(self._targets(rows), plan.rows_per_label) if is_described.any() else 1.0
            kernel, bias = solve(solver, standardized, plan, rows, self._context, emphasis)
            kernel /= scale[:, None]
            return Head(kernel, bias - centre @ kernel)
        start = features[:, columns] @ old.kernel + old.bias
        kernel, bias = solve_change(standardized, start, plan, rows, plan.initialization.inverse_penalty, self._context)
        kernel /= scale[:, None]
        return Head(old.kernel + kernel, old.bias + bias - centre @ kernel)

    def with_pool(self, head: Head, rows: np.ndarray, pool: np.ndarray) -> Head:
        """The head that was fitted on `rows`, with what the features of unlabelled texts add."""
        plan, width = self._plan, self._plan.initialization.architecture["hidden_dim"]
        vectors = among_the_texts(self.vectors(rows)[:, :width], np.isin(rows, plan.described_rows))
        kernel, bias = centre_head(vectors, self._targets(rows), pool[:, :width], plan.rows_per_label)
        return Head(head.kernel + np.pad(kernel, ((0, len(head.kernel) - len(kernel)), (0, 0))), head.bias + bias)

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        """What the head reads."""
        features = self.encoder.embed(rows)
        return features[:, self._columns(features.shape[1])]

    def logits(self, head: Head, rows: np.ndarray) -> np.ndarray:
        """What the network would give with this head, its windows pooled in the same way."""
        windows = self.encoder.embed_windows(rows)
        columns = self._columns(windows[0].shape[1])
        by_row = (vectors[:, columns] @ head.kernel + head.bias for vectors in windows)
        return np.array([np.logaddexp.reduce(logits) - np.log(len(logits)) for logits in by_row], np.float32)

    def sample_for_fine_tuning(self, rows: np.ndarray) -> np.ndarray:
        """Enough of `rows` to give fine-tuning its head, with every label among them."""
        plan, settings = self._plan, self._plan.settings
        rows = rows[plan.weights[rows] > 0]
        shuffled = np.random.default_rng(settings.seed).permutation(rows)
        within_tokens = np.searchsorted(np.cumsum(self.encoder.new_tokens(shuffled)), _SAMPLE_TOKENS)
        chosen = shuffled[: max(within_tokens, _SAMPLE_ROWS_PER_LABEL * len(plan.task.classes))][: settings.max_rows]
        budget = TimeBudget(settings.time_budget).portion(_SHARE_BEFORE_FINE_TUNING)
        return np.union1d(self._embed_within(budget, chosen), plan.one_of_each_label(rows))

    def affordable_rows(self, budget: TimeBudget) -> int:
        """How many training rows can be embedded in time. The validation rows, needed in any case, show the speed."""
        plan, encoder = self._plan, self.encoder
        if plan.cross_validates or not budget.is_limited:
            return len(plan.final_rows)
        encoder.embed_windows(np.union1d(plan.validation_rows, usable_rows(plan, _PILOT_ROWS)))
        # In the order in which `usable_rows` takes them.
        rows = np.random.default_rng(plan.settings.seed).permutation(usable_rows(plan, None))
        seconds = np.cumsum(encoder.seconds_per_token * encoder.new_tokens(rows) + 2 * solver_seconds(plan))
        affordable = int(np.searchsorted(seconds, budget.portion(_SHARE_BEFORE_SOLVER).remaining))
        return len(plan.final_rows) if affordable == len(rows) else max(_PILOT_ROWS, affordable)

    def _targets(self, rows: np.ndarray) -> np.ndarray:
        order = np.argsort(rows)
        return self._plan.truth.subset(rows[order]).dense(len(self._plan.task.classes))[np.argsort(order)]

    def _earlier_head(self) -> Head | None:
        """The head to go on from. A frozen encoder with all its rows needs none: the solver's result is unique."""
        parent, earlier, count = self._plan.parent, self._plan.initialization.earlier, len(self._plan.task.classes)
        if not (parent and earlier) or (parent.has_its_rows and self._plan.settings.trainer == "head"):
            return None
        kernel, bias = (earlier.weights_by_path()[f"logits/{name}"] for name in Head._fields)
        return Head(parent.widened(kernel, count), parent.widened(bias, count, bias.mean()))

    def _columns(self, width: int) -> np.ndarray:
        """Those of a shared encoder's `width` features that this plan's network has, in its order."""
        sizes, encoder = self._plan.initialization.architecture, self.encoder
        parts = np.split(np.arange(width), part_starts(width, sizes["hidden_dim"], len(encoder.inner_layers))[1:])
        by_depth = dict(zip([encoder.checkpoint.architecture["layers"], *encoder.inner_layers], parts, strict=True))
        return np.concatenate([by_depth[depth] for depth in (sizes["layers"], *sizes.get("inner_layers", ()))])

    def _embed_within(self, budget: TimeBudget, rows: np.ndarray) -> np.ndarray:
        """The first of the rows, as many as the encoder gets through in time."""
        step = _ROWS_BETWEEN_CLOCK_READINGS
        for end in range(step, len(rows), step) if budget.is_limited else ():
            self.encoder.embed_windows(rows[end - step : end])
            if budget.remaining < 0:
                return rows[:end]
        return rows


def solver_seconds(plan: Plan) -> float:
    """About what one fit of a head takes for each row."""
    sizes = plan.initialization.architecture
    width = sizes["hidden_dim"] * (1 + len(sizes.get("inner_layers", ())))
    labels = len(plan.task.classes)
    return (
        _SOLVER_SECONDS * width * (_LEAST_LABELS * labels / 3 if plan.task.multi_label else max(labels, _LEAST_LABELS))
    )
