"""Refuses data that cannot be learned from, and warns of settings that will do nothing."""

from textclf import recipe
from textclf.datasets.in_memory import Examples
from textclf.errors import InputError
from textclf.findings import Finding
from textclf.runtime.tasks import Task
from textclf.settings import OWN_BUILDER, Settings

_LOOP_SETTINGS = (
    *("epochs", "min_epochs", "min_steps", "max_steps", "batch_size", "accumulation_steps", "length_pool", "patience"),
    *("learning_rate", "layer_decay", "schedule", "warmup_fraction", "optimizer", "epsilon", "weight_decay"),
    *("clip_norm", "label_smoothing", "monitor", "tokenizer", "vocabulary_size"),
)
_UNIQUE_LABEL_SHARE = 0.9
_ROWS_TO_JUDGE_UNIQUENESS = 20


def require_learnable(data: Examples, task: Task) -> None:
    rows, classes = len(data.texts), task.classes
    if not classes:
        raise InputError(f"{data.name}: no row has a label. Check the label column.")
    if len(classes) == 1 and all(label != [] for label in data.labels.values):
        raise InputError(
            f"{data.name}: every row has the label {classes[0]!r:.60}, so there is nothing to tell apart. "
            "Add rows of another class, or check the label column."
        )
    if not data.labels.multi_label and rows >= _ROWS_TO_JUDGE_UNIQUENESS and len(classes) > _UNIQUE_LABEL_SHARE * rows:
        raise InputError(
            f"{data.name}: {rows:,} rows have {len(classes):,} different labels, such as {classes[0]!r:.60}. They look "
            "like ids or texts, not classes. Check the label column."
        )
    if not any((text if isinstance(text, str) else "".join(text)).strip() for text in data.texts):
        raise InputError(f"{data.name}: every text is empty. Check the text column.")


def unused_setting_findings(settings: Settings) -> list[Finding]:
    if settings.trainer == "search" or settings.builder == OWN_BUILDER:
        return []
    names: tuple[str, ...] = _LOOP_SETTINGS
    if settings.trainer == "loop":
        names = () if settings.takes_encoder else ("max_rows", "inverse_penalty")
    usual = recipe.resolve(settings.builder, {"pretrained": settings.pretrained})
    unused = [name for name in names if getattr(settings, name) != getattr(usual, name)]
    how = "step by step, not by a solver" if settings.trainer == "loop" else "by a solver, not step by step"
    message = f"This model is fitted {how}, so {', '.join(unused)} will have no effect."
    return [Finding("unused_setting", message)] if unused else []
