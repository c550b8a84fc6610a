"""Says whether a model's answers on some rows reach the precisions and recalls that were asked for."""

import math
from dataclasses import dataclass
from typing import Literal

from textclf.data.arguments import Label
from textclf.evaluation.metrics import Evaluation
from textclf.model.goals import RuleGoals


@dataclass(frozen=True)
class GoalCheck:
    measure: Literal["precision", "recall"]
    # None if the goal is for the answers as a whole.
    label: Label | None
    wanted: float
    # The measure on these rows, and the number of answers or rows of which it is a share.
    value: float | None
    count: int

    @property
    def name(self) -> str:
        return f"{self.measure} of {'the answers' if self.label is None else repr(self.label)}"

    @property
    def is_met(self) -> bool:
        return self.value is not None and self.value >= self.wanted

    @property
    def is_clearly_missed(self) -> bool:
        """By more than two standard errors."""
        if self.value is None:
            return False
        return self.value < self.wanted - 2 * math.sqrt(self.wanted * (1 - self.wanted) / self.count)

    @property
    def outcome(self) -> str:
        if self.value is None:
            return "No rows to tell" if self.measure == "recall" else "No answers to tell"
        return "Met" if self.is_met else "Missed" if self.is_clearly_missed else "Missed, perhaps by chance"


def check_goals(goals: RuleGoals, result: Evaluation) -> list[GoalCheck]:
    """Those of the model's rule, and the precision of any abstention that `result` reports on."""
    checks = check_rule(goals, result)
    if figures := result.abstention:
        answered = round((figures["coverage"] or 0) * result.rows)
        checks.insert(0, GoalCheck("precision", None, figures["min_precision"] or 0, figures["precision"], answered))
    return checks


def check_rule(goals: RuleGoals, result: Evaluation) -> list[GoalCheck]:
    """The goals that a rule reaches by giving other labels, and not by withholding them."""
    checks, per_label = [], result.per_label_answered or result.per_label
    if goals.min_precision and goals.fallback is not None:
        checks += [
            GoalCheck("precision", None, goals.min_precision, *precision_beside_fallback(result, goals.fallback))
        ]
    for label, wanted in goals.label_recall:
        checks.append(GoalCheck("recall", label, wanted, per_label[label]["recall"], per_label[label]["support"]))
    for label, wanted in goals.label_precision:
        precision, right = (
            per_label[label]["precision"],
            (per_label[label]["recall"] or 0) * per_label[label]["support"],
        )
        # If none was right, the scores do not tell how many answers there were.
        checks.append(GoalCheck("precision", label, wanted, precision, round(right / precision) if precision else 1))
    return checks


def precision_beside_fallback(result: Evaluation, fallback: Label) -> tuple[float | None, int]:
    """The share of the answers other than the fallback that are right, and their number."""
    cells = [cell for cell in result.confusion if cell["predicted"] != fallback]
    count = sum(cell["count"] for cell in cells)
    return sum(cell["count"] for cell in cells if cell["true"] == cell["predicted"]) / count if count else None, count
