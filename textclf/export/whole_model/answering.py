"""Traces a model's own stages and decision over a graph's inputs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from textclf.data.rows import Rows
from textclf.errors import InputError
from textclf.export.companions import column_inputs, output_prefixes
from textclf.export.tracing.array import Array
from textclf.export.whole_model.characters import Texts
from textclf.export.whole_model.columns import category_logits, number_logits
from textclf.export.whole_model.linear import linear_logits
from textclf.export.whole_model.novelty import unknown_shares
from textclf.export.whole_model.segments import Ragged
from textclf.export.whole_model.sequences import network_inputs, pooled
from textclf.model.head import Head
from textclf.model.member import Member, arrays_by_target
from textclf.model.model import Model
from textclf.model.stages.blend import members_by_target
from textclf.model.stages.columns import Columns
from textclf.model.stages.stage import MemberOutputs, Members, Scores
from textclf.support.installs import SLIM_ADVICE
from textclf.text.ngrams import NgramHasher
from textclf.text.windows import MEAN

#: The text of one more row, which goes along so that no array is empty. A category's cell has it too.
FILLER_TEXT = "a"


@dataclass(frozen=True)
class GraphInputs(ABC):
    """A batch of rows whose last is the filler, and the networks that read them, in one kind of graph."""

    # By the names of the graph's inputs.
    arrays: Mapping[str, Array]

    def take(self, rows: Array) -> Self:
        return replace(self, arrays={name: array[rows] for name, array in self.arrays.items()})

    @abstractmethod
    def texts(self) -> list[Texts]:
        """The texts, and any pairs."""

    @abstractmethod
    def token_ids(self, member: Member) -> list[Ragged]:
        """Those of the texts and of any pairs, without special tokens."""

    @abstractmethod
    def column(self, name: str) -> Array | Texts:
        """The numbers or the categories of the feature column whose input has this name."""

    @abstractmethod
    def run_network(self, number: int, inputs: Mapping[str, Array]) -> tuple[Array, Array | None]:
        """The logits of the member with this number and, if it has prototypes, the vectors that its head reads."""


def require_traceable(heads: list[Head]) -> None:
    if stage := next((stage for head in heads for stage in head.stages if not stage.is_traceable), None):
        raise InputError(
            f"No graph would give this model's answers, since the model has a {stage.kind} stage. "
            f"Ship the model folder or its int8 export. {SLIM_ADVICE}"
        )


def model_outputs(model: Model, inputs: GraphInputs) -> dict[str, Array]:
    """The graph's outputs, without the filler's row."""
    columns = {item["name"]: inputs.column(item["input"]) for item in column_inputs(model)}
    by_target = members_by_target(partial(_member_outputs, model, inputs), [head.blend for head in model.heads])
    # The targets know the same words.
    detector, outputs = model.heads[0].novelty_detector, dict[str, Array]()
    signals = unknown_shares(detector, inputs.texts()[0])._asdict() if detector else {}
    for head, members, prefix in zip(model.heads, by_target, output_prefixes(model), strict=True):
        outputs |= {prefix + name: array[:-1] for name, array in head_outputs(head, members, columns, signals).items()}
    return outputs


def head_outputs(
    head: Head, members: Members, columns: Mapping[str, Array | Texts], signals: Mapping[str, Array]
) -> dict[str, Array]:
    """`probabilities`, and then the decision's outputs."""
    signals = dict(signals)
    if stage := head.stage(Columns):
        for column, table in zip(stage.columns, stage.tables, strict=True):
            values = columns[column.name]
            signals[column.signal] = (category_logits if isinstance(values, Texts) else number_logits)(
                column, table.astype(float), values
            )
    scores = head.score(Rows([]), members, Scores(signals=signals))
    outputs = head.decision.graph_outputs(scores.probabilities, scores.signals.get("doubt"))
    outputs = {"probabilities": scores.probabilities, **outputs}
    return {name: array.astype(np.float32) if array.dtype.kind == "f" else array for name, array in outputs.items()}


def _member_outputs(model: Model, inputs: GraphInputs, numbers: list[int], rows: Array | slice) -> MemberOutputs:
    """Rows that a cascade passes on get a filler of their own."""
    if not isinstance(rows, slice):
        last = next(iter(inputs.arrays.values())).length - 1
        logits, remoteness = _member_outputs(
            model, inputs.take(np.concatenate([rows, last[None]])), numbers, slice(None)
        )
        return MemberOutputs([own[:-1] for own in logits], None if remoteness is None else remoteness[:-1])
    outputs = [_logits_and_remoteness(model.members[number], number, inputs) for number in numbers]
    measured = [remoteness for _, remoteness in outputs if remoteness is not None]
    mean: Array = sum(measured) / len(measured) if measured else None
    return MemberOutputs([logits for logits, _ in outputs], mean)


def _logits_and_remoteness(member: Member, number: int, inputs: GraphInputs) -> tuple[Array, Array | None]:
    if isinstance(tokenizer := member.tokenizer, NgramHasher):
        return linear_logits(tokenizer, arrays_by_target(member.weights), *inputs.texts()), None
    sequences, windows = network_inputs(tokenizer, *inputs.token_ids(member))
    logits, vectors = inputs.run_network(number, sequences)
    if tokenizer.truncation.long_text == "windows":
        pool = partial(pooled, counts=windows.counts, most=tokenizer.truncation.max_windows)
        logits = pool(logits, pooling=tokenizer.pooling)
        vectors = None if vectors is None else pool(vectors, pooling=MEAN)
    if member.prototypes is None or vectors is None:
        return logits, None
    return logits, member.prototypes.remoteness(vectors[:, np.arange(len(member.prototypes.origin))])
