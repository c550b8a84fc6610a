"""The registry of stages. A manifest that names another is refused."""

from textclf.model.stages import activate, blend, columns, doubt, fallback, novelty, rescale, saturate
from textclf.model.stages.stage import Stage

STAGES: list[type[Stage]] = [
    blend.Blend,
    saturate.Saturate,
    columns.Columns,
    rescale.Rescale,
    activate.Activate,
    novelty.Novelty,
    doubt.Doubt,
    fallback.Fallback,
]
