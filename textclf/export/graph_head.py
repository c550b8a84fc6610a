"""Says what of a model's head a graph can hold. A model whose answers need more is refused."""

from dataclasses import replace

import numpy as np

from textclf.errors import InputError
from textclf.export.formats import ExportFormat
from textclf.model.head import Head
from textclf.model.model import Model
from textclf.model.stages.activate import Activate
from textclf.model.stages.blend import Blend
from textclf.model.stages.columns import Columns
from textclf.model.stages.doubt import Doubt
from textclf.model.stages.fallback import Fallback
from textclf.model.stages.novelty import Novelty
from textclf.model.stages.rescale import Rescale
from textclf.readers.table import listed
from textclf.support.installs import SLIM_ADVICE

_IN_A_GRAPH = (Blend, Rescale, Activate, Novelty, Doubt)


def as_a_graph_holds_it(model: Model, form: ExportFormat) -> tuple[Model, list[str]]:
    """The model without the doubts that the graph cannot compute, which change no label; and those, in words."""
    if lacking := _what_a_graph_lacks(model.head, form):
        raise InputError(
            f"The {form.name} export would not give this model's answers, since the model {' and '.join(lacking)}. "
            f"Ship the model folder or its int8 export. {SLIM_ADVICE}"
        )
    left_out, head = [], model.head
    if form.takes_token_ids and head.stage(Novelty):
        left_out, head = ["texts that are full of new or misspelt words"], head.without(Novelty)
    left_out += ["texts that are far from the training texts"] * any(member.prototypes for member in model.members)
    members = [replace(member, prototypes=None) for member in model.members]
    return replace(model.with_head(head), members=members), left_out


def rescaling(head: Head) -> tuple[float, np.ndarray]:
    """What a graph multiplies the blend's logits by, and then adds."""
    stage = head.stage(Rescale) or Rescale(1.0, [0.0] * len(head.blend.bias))
    return stage.scale, np.array(stage.bias)


def _what_a_graph_lacks(head: Head, form: ExportFormat) -> list[str]:
    lacking = []
    for stage in head.stages:
        if isinstance(stage, Columns):
            lacking.append(f"also reads {listed(stage.names)}")
        elif isinstance(stage, Fallback):
            lacking.append(f"has the fallback {head.goals.fallback!r}")
        elif not isinstance(stage, _IN_A_GRAPH):
            lacking.append(f"has a {stage.kind} stage")
    if head.blend.cascade and form.takes_token_ids:
        lacking.append("has a cascade, which cascade=false trains without")
    return lacking + head.decision.extras()
