"""The dicts that are stored in a model folder or given to the user. Their keys are part of the public interface."""

from typing import Any, NotRequired, TypedDict

from textclf.data.arguments import Label
from textclf.findings import FindingRecord
from textclf.readers import Layout
from textclf.support.stop import StopRecord

History = dict[str, list[float | None]]


class RankedLabel(TypedDict):
    label: Label
    score: float
    # For multi-label: the score from which the label is given.
    threshold: NotRequired[float]


class Span(TypedDict):
    """Part of a text, and how far the explained label's log-odds fall without it."""

    start: int
    end: int
    text: str
    weight: float


class ColumnWeight(TypedDict):
    """A feature column's value, and how far the explained label's log-odds fall without it."""

    column: str
    value: float | str | None
    weight: float


class Prediction(TypedDict, total=False):
    """The answer for one text: `label` and `score`, or for multi-label `labels` and `scores`. None is an abstention."""

    label: Label | None
    score: float
    labels: list[Label] | None
    scores: list[float]
    top: list[RankedLabel]
    # Why the label is not the likeliest: "median", "path", "recall", "precision" or "fallback".
    reason: str
    # For a hierarchy: the answer at each level, from the coarsest down to the deepest that is sure enough.
    path: list[RankedLabel]
    # For ordered numbers: their mean under the probabilities.
    expected: float
    explained: Label
    spans: list[Span]
    columns: list[ColumnWeight]
    # For several targets, this is the only key: each one's own prediction, by its name.
    targets: dict[str, "Prediction"]


class LabelScores(TypedDict):
    precision: float | None
    recall: float | None
    f1: float | None
    support: int
    average_precision: NotRequired[float | None]


class ConfusionCell(TypedDict):
    true: Label
    predicted: Label
    count: int


class LevelScores(TypedDict):
    """The scores at one level of a hierarchy."""

    name: str
    labels: int
    accuracy: float
    macro_f1: float
    # Above the finest level.
    confusion: NotRequired[list[ConfusionCell]]
    # With a minimum precision: the share of the rows that are answered down to this level, and how often rightly.
    coverage: NotRequired[float]
    precision: NotRequired[float | None]


class Estimate(TypedDict):
    """The headline score on other rows than a report's own."""

    score: float | None
    interval: list[float] | None
    rows: int


class EvaluationRecord(TypedDict):
    """The keys of `Evaluation.to_dict` that are read by themselves."""

    rows: int
    accuracy: float
    log_loss: float | None
    used_for: list[str]
    models_compared: NotRequired[int]
    warnings: list[FindingRecord]


class Fingerprint(TypedDict):
    """What a resumed run must share with the one that it continues: digests of the data, and the settings."""

    data: dict[str, str]
    settings: dict[str, object]


class LeaderboardEntry(TypedDict, total=False):
    """How one candidate of `auto` did. A candidate that was skipped, or that failed, has no figures."""

    name: str
    status: str
    reason: str
    accuracy: float | None
    macro_f1: float | None
    log_loss: float | None
    seconds: float
    texts_per_second: float
    megabytes: float
    # For a cascade: the share of the texts that reach the encoder.
    passed_on: float


class EarlierLabels(TypedDict):
    """What an update did to the labels that the model had."""

    # "earlier rows", or "stand-ins" for them. Of the right answers there, the share that still are: in all, and for
    # the label that lost most.
    tried_on: str
    kept: float
    worst_label: Label
    worst_kept: float
    # If enough validation rows have those labels: how many, and the share that was found before and after.
    validation_rows: NotRequired[int]
    recall_before: NotRequired[float]
    recall_after: NotRequired[float]


class TrainerDetails(TypedDict, total=False):
    epochs_run: int | None
    best_epoch: int | None
    refitted: bool
    device: str
    fallbacks: list[str]
    history: History
    # What the logits of a network and of its solved linear branch were multiplied by: two numbers for each target.
    branch_shares: list[float]
    leaderboard: list[LeaderboardEntry]
    # The TOML that repeats the choices of `auto`.
    recipe: str
    earlier_labels: EarlierLabels
    # With several targets: by name, the keys of a `TrainingRecord` that differ between them.
    targets: dict[str, Any]


class BaseModelRecord(TypedDict):
    """The model that a run went on from: its folder's name, and the checksum of its manifest."""

    name: str
    checksum: str
    new_labels: list[Label]


class ColumnGain(TypedDict):
    """The main metric of the validation rows, without the feature columns and with them."""

    metric: str
    text_alone: float
    with_columns: float
    # As a share of the text's. On few rows it says more than the metric does.
    log_loss_saved: float
    # Unless they lowered the log loss beyond chance, they have no weight in the model.
    used: bool


class TrainingRecord(StopRecord, TrainerDetails):
    """How a run went. Only a run of the command line has `run_id` and its fingerprint, `identity`."""

    rows: NotRequired[int]
    # The training rows of each class, in the classes' order.
    label_rows: NotRequired[list[int]]
    parent: NotRequired[BaseModelRecord]
    column_gain: NotRequired[ColumnGain]
    # Where a model labelled rows: its own accuracy on those that people labelled too; or if they labelled none, the
    # agreement with it on held-out rows, in place of a validation report.
    teacher: NotRequired[Estimate]
    agreement: NotRequired[Estimate]
    run_id: NotRequired[str]
    identity: NotRequired[Fingerprint]


class DataRecord(TypedDict, total=False):
    """Where the command line got the data, and how it was read."""

    sample: bool
    files: list[str]
    layout: Layout
