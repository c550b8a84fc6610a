"""`Trends`: what `textclf trends` finds. Its keys are part of the public interface."""

from dataclasses import asdict, dataclass, field
from typing import Any

from textclf.data.arguments import Label
from textclf.findings import Finding
from textclf.model.records import Estimate
from textclf.monitoring.accuracy import SURE_WITHIN


@dataclass(frozen=True)
class Share:
    # None if the model cannot measure the label.
    share: float | None
    # The 95% interval.
    low: float
    high: float
    # The texts that the model gave the label.
    counted: int


@dataclass(frozen=True)
class Period:
    name: str
    time: str | None
    group: str | None
    rows: int
    shares: dict[Label, Share]
    # For several labels a text, the micro-F1.
    estimated_accuracy: float
    drift: bool
    # If there is drift: how it shows, in words; the commonest unknown words; and the strangest texts.
    drift_signs: list[str]
    new_words: list[str]
    new_texts: list[str]
    # Some texts that the model gave each label, for the report.
    examples: dict[Label, list[str]] = field(repr=False)


@dataclass(frozen=True)
class Change:
    """A label's `share` in some periods, or in a group, differs beyond chance from that in the `other` ones."""

    label: Label
    # The group within which periods are compared.
    group: str | None
    name: str
    share: float
    other: str
    other_share: float

    def describe(self) -> str:
        within = f" in {self.group}" if self.group else ""
        return f"{self.label}{within}: {self.share:.1%} in {self.name}, against {self.other_share:.1%} in {self.other}"


@dataclass(frozen=True)
class Trends:
    periods: list[Period]
    # All the texts together.
    overall: Period
    changes: list[Change]
    # For each label that cannot be measured, why.
    unmeasured: dict[Label, str]
    # "accuracy" or "micro-F1"; its value on the validation rows; and on any labelled sample.
    measure: str
    validation_accuracy: float
    labelled_accuracy: Estimate | None
    rows_to_label: int
    warnings: list[Finding]
    is_ordered: bool = False

    @property
    def drift(self) -> bool:
        return bool(self.drifted)

    @property
    def drifted(self) -> list[Period]:
        """The periods with drift; or if it shows only in all of them together, that."""
        return [period for period in self.periods if period.drift] or [self.overall] * self.overall.drift

    @property
    def caveat(self) -> str:
        return (
            f"The estimated {self.measure} goes by the model's scores. It cannot see texts that the model gets wrong "
            "with confidence, as when a label's meaning has changed. To be sure to within "
            f"{100 * SURE_WITHIN:.0f} points, label {self.rows_to_label:,} random texts."
        )

    def labels_by_share(self) -> list[Label]:
        """Those that cannot be measured come last. A scale keeps its order."""
        shares = self.overall.shares
        if self.is_ordered:
            return list(shares)
        return sorted(shares, key=lambda label: (shares[label].share is None, -(shares[label].share or 0)))

    def to_dict(self) -> dict[str, Any]:
        record: dict[str, Any] = asdict(self)
        record |= {"drift": self.drift, "caveat": self.caveat}
        for period in (*record["periods"], record["overall"]):
            del period["examples"]
        return record
