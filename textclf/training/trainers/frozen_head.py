"""Fits a linear head on a frozen encoder's features, for the `head` trainer and as the start of fine-tuning."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from textclf.encoders.encoder import Encoder
from textclf.encoders.graphs import part_starts, scaling
from textclf.fitting.logistic import fit_change
from textclf.readers import Text
from textclf.support.budget import TimeBudget
from textclf.text.tokenizer import Tokenizer
from textclf.text.truncation import Truncation
from textclf.text.windows import MEAN, WindowPooling
from textclf.training.context import RunContext
from textclf.training.planning.plan import Plan
from textclf.training.replay.groups import StandIns
from textclf.training.replay.retention import Retention
from textclf.training.replay.vector_summary import VectorSummary
from textclf.training.trainers.few_labels import among_the_texts, balancing_weights, centre_head, inner_layer_weight
from textclf.training.trainers.label_support import support_seconds, support_weights
from textclf.training.trainers.linear import solve, usable_rows
from textclf.training.trainers.many_labels import has_many_labels, sampled_softmax, solve_on_shortlists
from textclf.training.trainers.window_pooling import fit_pooling

# A sample this large fits the head well enough for fine-tuning, and costs a small part of an epoch on large data.
_SAMPLE_TOKENS, _SAMPLE_ROWS_PER_LABEL = 150_000, 20
# The share of a time budget that the encoder gets: before fine-tuning, and when only the solver follows.
_SHARE_BEFORE_FINE_TUNING, _SHARE_BEFORE_SOLVER = 0.25, 0.92
_ROWS_BETWEEN_CLOCK_READINGS = 32
_PILOT_ROWS = 128
# The time is not known closely enough to leave out fewer rows than the rest of this.
_NEARLY_ALL = 0.98
_ROWS_TO_LEARN_POOLING = 40
# The solver's time for one feature of one row under one label. Few labels cost as much as this many.
_SOLVER_SECONDS, _LEAST_LABELS = 7e-9, 15
# With many labels, the solvers take as long as the usual one does with so many.
_LABELS_THAT_COST_AS_MANY = 50


class LinearHead(NamedTuple):
    kernel: np.ndarray
    bias: np.ndarray
    pooling: WindowPooling = MEAN

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.kernel + self.bias


def shared_encoder(plan: Plan, context: RunContext) -> Encoder:
    """The plan's encoder over its texts. It is made only once in a run, so that no text is computed twice."""
    checkpoint, sizes = plan.initialization.kept_encoder, plan.initialization.architecture
    assert checkpoint, "Recipes allow a head only with a checkpoint."
    inner_layers = sizes.get("inner_layers", [])

    def serves(known: Encoder) -> bool:
        theirs = known.checkpoint
        return (
            (theirs.name, theirs.tokenizer_definition) == (checkpoint.name, checkpoint.tokenizer_definition)
            and known.tokenizer.truncation == Truncation.of(plan.settings)
            and {*inner_layers, sizes["layers"]} <= {*known.inner_layers, theirs.architecture["layers"]}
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

    def fit(self, rows: np.ndarray) -> LinearHead:
        plan, pooling = self._plan, WindowPooling.of(self._plan.initialization.architecture)
        if plan.targets:
            heads = [fitter.fit(rows[own.weights[rows] > 0]) for own, fitter in self._by_target]
            return LinearHead(
                np.hstack([head.kernel for head in heads]), np.hstack([head.bias for head in heads]), pooling
            )
        if (old := self._earlier_head()) is not None:
            return self._changed(old._replace(pooling=pooling), rows)
        is_long = np.bincount(self.encoder.store.owners(rows)) > 1
        # Several targets share one member, and so one pooling.
        may_learn_pooling = plan.settings.trainer == "head" and plan.settings.learn_pooling and not plan.target
        if not may_learn_pooling or is_long.sum() < _ROWS_TO_LEARN_POOLING:
            return self._solved(rows)._replace(pooling=pooling)
        pooling, shift = self._learned_pooling(np.sort(rows))
        kernel, bias, _ = self._solved(rows, pooling)
        return LinearHead(kernel, bias + shift, pooling)

    @cached_property
    def _by_target(self) -> "list[tuple[Plan, HeadFitter]]":
        return [(own, HeadFitter(own, self._context)) for own in self._plan.by_target]

    def _solved(self, rows: np.ndarray, pooling: WindowPooling = MEAN) -> LinearHead:
        """Fitted on each row's mean vector, in which its windows have their shares under `pooling`."""
        plan, is_described = self._plan, np.isin(rows, self._plan.described_rows)
        features = among_the_texts(self.encoder.embed(rows, pooling), is_described)
        vectors = self._own_columns(features)
        centre, scale = self._scaling(vectors)
        vectors, inverse_penalty = (vectors - centre) / scale, plan.initialization.inverse_penalty
        emphasis = balancing_weights(self._targets(rows), plan.rows_per_label) if is_described.any() else 1.0
        if _doubts_model_labels(plan):
            labels, width = self._targets(rows).argmax(axis=1), plan.initialization.architecture["hidden_dim"]
            is_doubted = plan.rows.are_from("model")[rows]
            emphasis = emphasis * support_weights(vectors[:, :width], labels, is_doubted, self._context.check_in)
        solver = LogisticRegression(C=inverse_penalty, max_iter=200)
        if not has_many_labels(plan, rows):
            kernel, bias = solve(solver, vectors, plan, rows, self._context, emphasis)
        elif plan.space.labels_compete:
            kernel, bias = sampled_softmax(vectors, plan, rows, self._context, inverse_penalty, emphasis)
        else:
            sparse, bias = solve_on_shortlists(solver, vectors, plan, rows, self._context)
            kernel = sparse.toarray()
        kernel /= scale[:, None]
        return LinearHead(kernel, bias - centre @ kernel)

    def _learned_pooling(self, rows: np.ndarray) -> tuple[WindowPooling, np.ndarray]:
        """A head fits its own rows under any pooling, so each half of the rows is scored by a head on the other."""
        plan, store = self._plan, self.encoder.store
        # Copies of a text stay in one half.
        halves = [rows[plan.keys[rows] % 2 == half] for half in (0, 1)]
        if not all(map(len, halves)):
            return MEAN, np.zeros(len(plan.space.classes), np.float32)
        owners = np.concatenate([half[store.owners(half)] for half in halves])
        parts = [
            self._solved(other).logits(self._own_columns(self.encoder.embed_windows(half)))
            for half, other in (halves, halves[::-1])
        ]
        logits = np.concatenate(parts)[np.argsort(owners, kind="stable")]
        return fit_pooling(plan.space, plan.truth.subset(rows), logits, np.bincount(store.owners(rows)))

    def _changed(self, old: LinearHead, rows: np.ndarray) -> LinearHead:
        plan, features = self._plan, self.encoder.embed(rows, old.pooling)
        # Under a sharp pooling, a long text's logits are not those of its mean vector.
        offsets = self.logits(old, rows) - old.logits(self._own_columns(features))
        vectors = self._own_columns(among_the_texts(features, np.isin(rows, plan.described_rows)))
        targets, weights = self._targets(rows), plan.weights[rows]
        if self.earlier_summary and plan.base_model:
            # The stand-ins are to be answered as before, so at first they pull no way.
            drawn, labels = self._stand_ins, plan.base_model.labels
            answers = plan.space.probabilities(old.logits(drawn.features)[:, labels.columns]).astype(np.float32)
            vectors, targets = np.vstack([vectors, drawn.features]), np.vstack([targets, labels.widened(answers)])
            weights = np.append(weights, drawn.weights)
        centre, scale = self._scaling(vectors)
        kernel, bias = fit_change(
            plan.space,
            (vectors - centre) / scale,
            start=old.logits(vectors) + np.pad(offsets, ((0, len(vectors) - len(rows)), (0, 0))),
            targets=targets,
            weights=weights,
            inverse_penalty=plan.initialization.inverse_penalty,
            check_in=self._context.check_in,
        )
        kernel /= scale[:, None]
        return LinearHead(old.kernel + kernel, old.bias + bias - centre @ kernel, old.pooling)

    @cached_property
    def earlier_summary(self) -> VectorSummary | None:
        """That of the rows to replay."""
        base, earlier = self._plan.base_model, self._plan.initialization.earlier
        if not (base and earlier and earlier.summary and self._plan.replays):
            return None
        return VectorSummary.from_arrays(earlier.summary, base.labels)

    def retention(self, head: LinearHead) -> Retention | None:
        """Measured on other stand-ins than those that were fitted."""
        if not (self.earlier_summary and self._plan.base_model and (old := self._earlier_head())):
            return None
        drawn = self.earlier_summary.stand_ins(np.random.default_rng(self._plan.settings.seed + 1))
        before = old.logits(drawn.features)[:, self._plan.base_model.labels.columns]
        return Retention.of(self._plan, drawn.labels, drawn.weights, before, head.logits(drawn.features))

    def with_pool(self, head: LinearHead, rows: np.ndarray, pool: np.ndarray) -> LinearHead:
        """The head that was fitted on `rows`, with what the features of unlabelled texts add."""
        plan, width = self._plan, self._plan.initialization.architecture["hidden_dim"]
        vectors = among_the_texts(self.vectors(rows)[:, :width], np.isin(rows, plan.described_rows))
        kernel, bias = centre_head(vectors, self._targets(rows), pool[:, :width], plan.rows_per_label)
        kernel = np.pad(kernel, ((0, len(head.kernel) - len(kernel)), (0, 0)))
        return head._replace(kernel=head.kernel + kernel, bias=head.bias + bias)

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        """What the head reads."""
        return self._own_columns(self.encoder.embed(rows))

    def logits(self, head: LinearHead, rows: np.ndarray) -> np.ndarray:
        """What the network would give with this head."""
        return self._pooled(head, self.encoder.embed_windows(rows), self.encoder.store.owners(rows))

    def logits_of_texts(self, head: LinearHead, texts: list[Text]) -> np.ndarray:
        """The same, for texts that are none of the plan's rows."""
        return self._pooled(head, *self.encoder.embed_other(texts))

    def sample_for_fine_tuning(self, rows: np.ndarray) -> np.ndarray:
        """Enough of `rows` to give fine-tuning its head, with every label among them."""
        plan, settings = self._plan, self._plan.settings
        rows = rows[plan.weights[rows] > 0]
        shuffled = np.random.default_rng(settings.seed).permutation(rows)
        within_tokens = np.searchsorted(np.cumsum(self.encoder.new_tokens(shuffled)), _SAMPLE_TOKENS)
        chosen = shuffled[: max(within_tokens, _SAMPLE_ROWS_PER_LABEL * len(plan.space.classes))][: settings.max_rows]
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
        side_seconds = encoder.seconds_per_token * side_tokens(plan, encoder.tokenizer)
        affordable = int(np.searchsorted(seconds, budget.portion(_SHARE_BEFORE_SOLVER).remaining - side_seconds))
        return len(plan.final_rows) if affordable >= _NEARLY_ALL * len(rows) else max(_PILOT_ROWS, affordable)

    @cached_property
    def _stand_ins(self) -> StandIns:
        assert self.earlier_summary
        return self.earlier_summary.stand_ins(np.random.default_rng(self._plan.settings.seed))

    def _scaling(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sizes = self._plan.initialization.architecture
        width, inner_count = sizes["hidden_dim"], len(sizes.get("inner_layers", ()))
        centre, scale = scaling(vectors, width, inner_count)
        scale[len(scale) - width * inner_count :] /= inner_layer_weight(self._plan.rows_per_label)
        return centre, scale

    def _targets(self, rows: np.ndarray) -> np.ndarray:
        order = np.argsort(rows)
        return self._plan.truth.subset(rows[order]).dense(len(self._plan.space.classes))[np.argsort(order)]

    def _earlier_head(self) -> LinearHead | None:
        """The head to go on from. A frozen encoder with all its rows needs none: the solver's result is unique."""
        base, earlier = self._plan.base_model, self._plan.initialization.earlier
        if not (base and earlier) or (base.has_its_rows and self._plan.settings.trainer == "head"):
            return None
        kernel, bias = (earlier.weights_by_path()[f"logits/{name}"] for name in ("kernel", "bias"))
        if self._plan.space.labels_compete:
            # A new label then starts in the middle of the others.
            kernel = kernel - kernel.mean(axis=1, keepdims=True)
        return LinearHead(base.labels.widened(kernel), base.labels.widened(bias, bias.mean()))

    def _pooled(self, head: LinearHead, windows: np.ndarray, owners: np.ndarray) -> np.ndarray:
        return head.pooling.pooled(head.logits(self._own_columns(windows)), np.bincount(owners)).astype(np.float32)

    def _own_columns(self, features: np.ndarray) -> np.ndarray:
        """Those of a shared encoder's features that this plan's network has, in its order."""
        sizes, encoder, width = self._plan.initialization.architecture, self.encoder, features.shape[1]
        parts = np.split(np.arange(width), part_starts(width, sizes["hidden_dim"], len(encoder.inner_layers))[1:])
        by_depth = dict(zip([encoder.checkpoint.architecture["layers"], *encoder.inner_layers], parts, strict=True))
        columns = np.concatenate([by_depth[depth] for depth in (sizes["layers"], *sizes.get("inner_layers", ()))])
        return features if len(columns) == width else features[:, columns]

    def _embed_within(self, budget: TimeBudget, rows: np.ndarray) -> np.ndarray:
        """The first of the rows, as many as the encoder gets through in time."""
        step = _ROWS_BETWEEN_CLOCK_READINGS
        for end in range(step, len(rows), step) if budget.is_limited else ():
            self.encoder.embed_windows(rows[end - step : end])
            if budget.remaining < 0:
                return rows[:end]
        return rows


def _doubts_model_labels(plan: Plan) -> bool:
    """This is not tried both ways: judged by the model's own labels, a head that copies its mistakes would win."""
    return plan.teacher is not None and plan.space.labels_compete


def side_tokens(plan: Plan, tokenizer: Tokenizer) -> int:
    return len(tokenizer.encode([text for side in plan.side_rows for text in side.texts]).ids)


def solver_seconds(plan: Plan, width: int | None = None) -> float:
    """About what one fit of a head takes for each row. `width` is the number of features, if not the plan's own."""
    if plan.targets:
        return sum(solver_seconds(own, width) for own in plan.by_target)
    sizes, labels = plan.initialization.architecture, len(plan.space.classes)
    width = width or sizes["hidden_dim"] * (1 + len(sizes.get("inner_layers", ())))
    for_support = support_seconds(len(plan.training_rows)) if _doubts_model_labels(plan) else 0.0
    if has_many_labels(plan, plan.training_rows):
        return for_support + _SOLVER_SECONDS * width * _LABELS_THAT_COST_AS_MANY
    fits = len(list(plan.space.solver_problems(plan.y[plan.training_rows])))
    return for_support + _SOLVER_SECONDS * width * max(labels, _LEAST_LABELS, _LEAST_LABELS * fits / 3)
