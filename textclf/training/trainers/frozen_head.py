"""The `head` trainer: fits a linear head on a frozen encoder. Fine-tuning starts from such a head too."""

from math import inf
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from textclf.budget import TimeBudget
from textclf.encoders.encoder import Encoder
from textclf.encoders.graphs import classifier_graph, part_starts
from textclf.findings import warn_all
from textclf.runtime.members import open_engine
from textclf.runtime.stored_model import Member
from textclf.stop import Stop
from textclf.text.truncation import Truncation
from textclf.training.context import Interrupted, RunContext
from textclf.training.planning.plan import Plan
from textclf.training.result import TrainerOutput
from textclf.training.trainers.linear import cross_fit, sample_findings, solve, solve_change, usable_rows
from textclf.training.trainers.prototypes import fit_prototypes

# A sample this large fits the head well enough for fine-tuning, and costs a small part of an epoch on large data.
_SAMPLE_TOKENS, _SAMPLE_ROWS_PER_LABEL = 150_000, 20
# The share of a time budget that the encoder gets: before fine-tuning, and when only the solver follows.
_SHARE_BEFORE_FINE_TUNING, _SHARE_BEFORE_SOLVER = 0.25, 0.92
_ROWS_BETWEEN_CLOCK_READINGS = 32
_PILOT_ROWS, _PROTOTYPE_ROWS = 128, 4000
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
        features = self.encoder.embed(rows)
        columns = self._columns(features.shape[1])
        centre, scale = (part[columns] for part in self.encoder.scaling(features))
        standardized, plan = (features[:, columns] - centre) / scale, self._plan
        if (old := self._earlier_head()) is None:
            solver = LogisticRegression(C=plan.initialization.inverse_penalty, max_iter=200)
            kernel, bias = solve(solver, standardized, plan, rows, self._context)
            kernel /= scale[:, None]
            return Head(kernel, bias - centre @ kernel)
        start = features[:, columns] @ old.kernel + old.bias
        kernel, bias = solve_change(standardized, start, plan, rows, plan.initialization.inverse_penalty, self._context)
        kernel /= scale[:, None]
        return Head(old.kernel + kernel, old.bias + bias - centre @ kernel)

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


def train_head(plan: Plan, context: RunContext) -> TrainerOutput:
    settings, architecture, clock = (
        plan.settings,
        plan.initialization.architecture,
        TimeBudget(plan.settings.time_budget),
    )
    fitter = HeadFitter(plan, context)
    encoder, label_count = fitter.encoder, len(plan.task.classes)
    findings = warn_all(encoder.tokenizer.truncation_findings(encoder.store.truncated_rows, len(encoder.store)))
    try:
        limit, cause = settings.max_rows, "as max_rows says"
        if (affordable := fitter.affordable_rows(context.allowance or clock)) < min(limit or inf, len(plan.final_rows)):
            limit, cause = affordable, "to keep within time_budget"
        usable = usable_rows(plan, limit)
        if limit != settings.max_rows:
            # The validation rows have been computed in any case.
            usable = np.union1d(usable, np.intersect1d(usable_rows(plan, None), plan.validation_rows))
        fitted = cross_fit(plan, usable, fitter.fit, fitter.logits)
    except Interrupted:
        return TrainerOutput(Stop("interrupted", "Interrupted before the head was fitted."))
    arrays = {path: encoder.weights[path] for path in encoder.checkpoint.weight_paths(architecture)}
    arrays |= {"logits/kernel": fitted.model.kernel, "logits/bias": fitted.model.bias}
    weights = {f"{number:04d}:{path}": array for number, (path, array) in enumerate(arrays.items())}
    used, device = settings.model_copy(update={"max_rows": limit}), encoder.runner.description
    graph = classifier_graph(architecture, weights, label_count)
    prototypes = fit_prototypes(plan, usable, _PROTOTYPE_ROWS, fitter.vectors)
    member = Member(used, encoder.tokenizer, weights, architecture, graph=graph, prototypes=prototypes)
    return TrainerOutput(
        Stop("solved", "Fitted a head on the frozen encoder."),
        members=[member],
        engines=[open_engine(member, label_count, settings, use_keras=not encoder.runs_in_onnx)],
        logits=fitted.logits,
        rows=fitted.rows,
        seconds=clock.elapsed,
        findings=[*findings, *sample_findings(plan, usable, cause)],
        details={"refitted": fitted.refitted, "device": device},
    )
