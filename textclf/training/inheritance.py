"""What an updated model takes over from the one that it goes on from, and how the two compare."""

from dataclasses import replace

import numpy as np

from textclf.evaluation.assessment import missed_goals
from textclf.evaluation.metrics import Evaluation, score
from textclf.findings import Finding
from textclf.model.head import Head
from textclf.model.labels.decision import Answers
from textclf.model.model import Model
from textclf.model.records import TrainingRecord
from textclf.model.scorer import Scorer
from textclf.training.context import RunContext
from textclf.training.planning.base_model import Base
from textclf.training.planning.plan import Plan
from textclf.training.spec import MIN_VALIDATION_ROWS


def with_faded_biases(head: Head, plan: Plan, base: Base) -> Head:
    """A multi-label model's biases make up for what its rows lacked, so they move together as it learns more rows."""
    if plan.space.labels_compete or head.calibration or not plan.replays:
        return head
    bias, earlier_rows = np.array(head.blend.bias), len(base.model.seen.training_keys)
    faded = bias.mean() + (bias - bias.mean()) * earlier_rows / (earlier_rows + len(plan.datasets[0]))
    return head.with_stage(replace(head.blend, bias=faded.tolist()))


def with_inheritance(model: Model, base: Base) -> Model:
    """What the base model has seen, this model has too."""
    earlier, head, seen = base.model, model.head, model.seen
    training: TrainingRecord = {**model.training, "parent": base.record}
    seen = replace(
        seen,
        training_keys=np.union1d(seen.training_keys, earlier.seen.training_keys),
        validation_keys=np.union1d(seen.validation_keys, earlier.seen.validation_keys),
    )
    if seen.row_keys is not None and earlier.seen.row_keys is not None:
        seen = replace(seen, row_keys=np.union1d(seen.row_keys, earlier.seen.row_keys))
    if not base.has_its_rows:
        # A detector that knew only the new rows would doubt every text of an old label.
        old, new = earlier.head.novelty_detector, head.novelty_detector
        old = old and old.with_rare_words_hashed(len(earlier.seen.training_keys))
        head = head.with_novelty(old and new and old.joined(new))
        if counts := earlier.training.get("label_rows"):
            training["label_rows"] = (base.labels.widened(np.array(counts)) + training["label_rows"]).tolist()
        training["rows"] = len(seen.training_keys)
    return replace(model, heads=[head], training=training, seen=seen)


def with_earlier_labels_validated(
    model: Model, plan: Plan, base: Base, validation: Evaluation | None, context: RunContext
) -> Model:
    """Adds how many of the validation rows' earlier labels the base model finds, and how many this one does."""
    earlier, truth = base.model.head, plan.validation_truth
    rows = np.unique(truth.rows[np.isin(truth.labels, base.labels.columns)])
    record = model.training["earlier_labels"].copy()
    if validation and len(rows) >= MIN_VALIDATION_ROWS:
        scorer = Scorer(base.model, plan.settings, builder=context.user.builder)
        answers = Answers.concat([part.answers for part in scorer.parts(plan.rows.take(plan.validation_rows[rows]))])

        def recall(result: Evaluation) -> float:
            found = [result.per_label[label] for label in earlier.member_space.classes]
            return float(np.average([own["recall"] or 0 for own in found], weights=[own["support"] for own in found]))

        before = recall(score(earlier.space.renumbered(truth.subset(rows)), answers))
        record.update({"validation_rows": len(rows), "recall_before": before, "recall_after": recall(validation)})
    return replace(model, training={**model.training, "earlier_labels": record})


def keeps_its_promise(plan: Plan, base: Base) -> bool:
    """Whether the scores mean what they did, so that the earlier validation rows still serve --min-precision."""
    is_refitted = plan.validates_every_label or plan.goals or len(base.labels.new_columns)
    return plan.replays and not is_refitted and base.model.head.precision_curve is not None


def inherited_calibration_findings(plan: Plan, head: Head, validation: Evaluation | None) -> list[Finding]:
    if not (plan.base_model and head.calibration and head.calibration.updates):
        return []
    what = f"calibration and the rule for {head.goals.describe()} carry" if head.goals else "calibration carries"
    message = (
        f"The {what} over from {plan.base_model.record['name']}. That was fitted on {head.calibration.describe()}. "
        "Calibrate again once you have labelled rows from the new model's use."
    )
    return [Finding("calibration_inherited", message), *(missed_goals(head.goals, validation) if validation else [])]
