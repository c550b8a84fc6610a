"""Runs a model on rows. `Predictor`, `TextClassifier`, the commands and the server all go through it."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self, TypedDict, TypeVar

import numpy as np

from textclf.data.arguments import Label, Texts
from textclf.data.rows import Rows
from textclf.data.tables import as_rows
from textclf.devices.threads import limited_threads
from textclf.errors import InputError, ModelFolderError
from textclf.findings import Finding, about_target, warn_all
from textclf.model import explanations
from textclf.model.abstention import Abstention
from textclf.model.engines.running import Engine, logits_and_vectors, open_engine, raw_logits
from textclf.model.head import Head
from textclf.model.labels.decision import Answers
from textclf.model.model import Model, Probes
from textclf.model.records import Prediction, Span
from textclf.model.stages.blend import members_by_target
from textclf.model.stages.columns import Columns
from textclf.model.stages.doubt import Doubt
from textclf.model.stages.fallback import Fallback
from textclf.model.stages.novelty import Novelty
from textclf.model.stages.stage import MemberOutputs, Scores
from textclf.model.storage.folder import from_files, to_files
from textclf.settings import MachineSettings
from textclf.version import library_versions

if TYPE_CHECKING:
    import keras

# A part of the rows has at most this many, and at most this many scores.
_PART_ROWS, _PART_SCORES = 2**15, 2**22
_PROBE_TOLERANCE = 5e-3
# In 8 bits, a difference in the last digit can tip a rounding.
_INT8_PROBE_TOLERANCE = 0.15
_OPENING = threading.Lock()

Explanation = TypeVar("Explanation")


class ScorerState(TypedDict):
    """What a pickle holds: the files of a model folder, and no class of ours that could be moved or renamed."""

    files: dict[str, bytes]
    machine: dict[str, object]
    builder: "Callable[..., keras.Model] | None"


@dataclass(frozen=True)
class Part:
    """Some consecutive rows, with what the model makes of them."""

    # Their positions among all the rows that were given.
    positions: slice
    rows: Rows
    scores: Scores
    answers: Answers
    # For each member, how many of the texts it truncated.
    truncated_rows: np.ndarray


class MemberRunner:
    """The `Members` of a head's blend, which run on these rows as they are asked."""

    def __init__(self, model: Model, engines: list[Engine], rows: Rows, threads: int | None) -> None:
        self._model, self._engines, self._rows, self._threads = model, engines, rows, threads
        self.truncated_rows = np.zeros(len(engines), int)
        # Fitting a head asks the same again.
        self._known: dict[tuple[object, ...], MemberOutputs] = {}

    def __call__(self, numbers: list[int], positions: np.ndarray | slice) -> MemberOutputs:
        key = (*numbers, repr(positions) if isinstance(positions, slice) else positions.tobytes())
        outputs = self._known.get(key) or self._known.setdefault(key, self._run(numbers, positions))
        return outputs._replace(logits=[own[:, self._model.logit_span] for own in outputs.logits])

    def _run(self, numbers: list[int], positions: np.ndarray | slice) -> MemberOutputs:
        texts, logits, remoteness = self._rows.take(positions).texts, [], []
        for number in numbers:
            member, engine = self._model.members[number], self._engines[number]
            if not texts:
                own = np.zeros((0, self._model.logit_count), np.float32)
            elif member.prototypes:
                own, vectors, self.truncated_rows[number] = logits_and_vectors(member, engine, texts)
                remoteness.append(member.prototypes.remoteness(vectors))
            else:
                own, self.truncated_rows[number] = raw_logits(member, engine, texts, self._threads)
            logits.append(own)
        return MemberOutputs(logits, np.mean(remoteness, axis=0) if remoteness else None)


class Scorer:
    """Opens an engine for each member of a model when it is first needed. Threads may share it.

    Args:
        model: The model.
        machine: The device and the threads.
        builder: The user's function, for a network of their own that has no ONNX form.
        engines: The members' engines, if training has left them open.
        use_keras: Run networks in Keras even on a CPU, so that the user can reach and change them.
    """

    def __init__(
        self,
        model: Model,
        machine: MachineSettings | None = None,
        *,
        builder: "Callable[..., keras.Model] | None" = None,
        engines: list[Engine] | None = None,
        use_keras: bool = False,
    ) -> None:
        self.model = model
        self.machine, self._builder, self._engines = machine or MachineSettings(), builder, engines
        self._use_keras = use_keras or self.machine.device == "gpu"
        self._announced: set[Abstention] = set()

    def open(self) -> Self:
        """Report whatever is wrong with the model now, and not at the first prediction."""
        self.engines()
        warn_all(self.model.findings())
        return self

    def with_model(self, model: Model) -> "Scorer":
        """A scorer of a model with the same members, which shares their engines."""
        return Scorer(model, self.machine, builder=self._builder, engines=self.engines(), use_keras=self._use_keras)

    @property
    def by_target(self) -> "list[Scorer]":
        """A scorer for each of the model's targets. If it has one, that is this scorer."""
        if not self.model.target_names:
            return [self]
        scorers = list(map(self.with_model, self.model.by_target))
        for scorer in scorers:
            scorer._announced = self._announced
        return scorers

    def with_precision(self, min_precision: float | None) -> "Scorer":
        """A scorer that withholds answers for this precision. With None, that is as the model does."""
        if min_precision is None:
            return self
        heads = [scorer.model.head.with_abstention(scorer.abstention(min_precision)) for scorer in self.by_target]
        return self.with_model(replace(self.model, heads=heads))

    def abstention(self, min_precision: float) -> Abstention:
        """The model's threshold for this precision. The first call warns of labels that it would wipe out."""
        head = self.model.head
        with about_target(head.target):
            abstention = head.abstention(min_precision)
            if abstention not in self._announced and head.precision_curve:
                self._announced.add(abstention)
                warn_all(head.precision_curve.findings(abstention, head.space.classes))
        return abstention

    def rows_of(self, given: Texts, name: str = "X") -> Rows:
        """A caller's texts or table, checked."""
        layout = self.model.layout
        return as_rows(given, {"pair_column": "pair", **layout} if self.model.takes_pairs else layout, name)

    def members_on(self, rows: Rows) -> MemberRunner:
        return MemberRunner(self.model, self.engines(), rows, self.machine.threads)

    def parts(self, rows: Rows, head: Head | None = None) -> Iterator[Part]:
        """The answers, a part of bounded size at a time. No rows make one empty part."""
        return (part for (part,) in self.parts_by_target(rows, [head or self.model.head]))

    def parts_by_target(self, rows: Rows, heads: list[Head] | None = None) -> Iterator[list[Part]]:
        """As `parts`, with one for each target. `heads` take the place of the model's own."""
        heads = heads or self.model.heads
        size = max(1, min(_PART_ROWS, _PART_SCORES // sum(len(head.space.classes) for head in heads)))
        for start in range(0, max(1, len(rows)), size):
            some, parts = rows.take(slice(start, start + size)) if len(rows) > size else rows, []
            members = self.members_on(some)
            with limited_threads(self.machine.threads):
                by_target = _scores_by_target(heads, some, members)
            for head, scores in zip(heads, by_target, strict=True):
                if len(bad := np.flatnonzero(~np.isfinite(scores.probabilities).all(axis=1))):
                    raise ModelFolderError(
                        f"The model gives NaN for text {start + bad[0] + 1} of {len(rows)}, so its weights have "
                        "overflowed. Train again with a lower learning_rate."
                    )
                answers = head.answers(scores)
                parts.append(Part(slice(start, start + size), some, scores, answers, members.truncated_rows))
            yield parts

    def answers(self, rows: Rows) -> list[Answers]:
        """For each target, the answers to all the rows."""
        return [Answers.concat([part.answers for part in own]) for own in zip(*self.parts_by_target(rows), strict=True)]

    def predict_proba(self, rows: Rows) -> np.ndarray:
        """The columns of several targets stand side by side."""
        by_part = self.parts_by_target(rows)
        return np.concatenate([np.hstack([part.scores.probabilities for part in parts]) for parts in by_part])

    def predict(self, rows: Rows) -> list[np.ndarray | list[list[Label]]]:
        """For each target, the labels in the form that its training labels had."""
        by_part = self.parts_by_target(rows, [head.for_labels_alone() for head in self.model.heads])
        return [
            np.concatenate(own) if isinstance(own[0], np.ndarray) else [row for part in own for row in part]
            for own in zip(*([part.answers.predictions() for part in parts] for parts in by_part), strict=True)
        ]

    def classify(
        self, rows: Rows, top_k: int, min_precision: float | None, *, explain: bool = False
    ) -> list[Prediction]:
        require_top_k(top_k)
        by_part, listed = self.with_precision(min_precision).parts_by_target(rows), top_k if top_k > 1 else None
        return [record for parts in by_part for record in self.records(parts, listed, explain=explain)]

    def records(self, parts: list[Part], top_k: int | None, *, explain: bool) -> list[Prediction]:
        """One for each row, with its `top_k` likeliest labels if that is given. There is a part for each target."""
        found = [own._records(part, top_k, explain) for own, part in zip(self.by_target, parts, strict=True)]
        if not (names := self.model.target_names):
            return found[0]
        return [Prediction(targets=dict(zip(names, row, strict=True))) for row in zip(*found, strict=True)]

    def _records(self, part: Part, top_k: int | None, explain: bool) -> list[Prediction]:
        records, head = part.answers.records(top_k), self.model.head
        if not explain:
            return records
        labels = part.answers.first.tolist()
        for record, label, spans in zip(records, labels, self.spans(part.rows, labels), strict=True):
            record.update({"explained": head.space.classes[label], "spans": spans})
        if columns := head.stage(Columns):
            weigh = partial(explanations.explain_columns, names=columns.names)
            for record, weights in zip(records, self._explained(weigh, part.rows, labels), strict=True):
                record["columns"] = weights
        return records

    def spans(self, rows: Rows, labels: list[int]) -> list[list[Span]]:
        """For each text, how much each of its parts speaks for the class with the given number."""
        limit = max(member.tokenizer.truncation.character_limit for member in self.model.members)
        return self._explained(partial(explanations.explain, limit=limit), rows, labels)

    def truncation_findings(self, truncated_rows: np.ndarray, row_count: int) -> list[Finding]:
        """The warnings for the sum of several parts' `truncated_rows`."""
        members = zip(self.model.members, truncated_rows.tolist(), strict=True)
        findings = [
            item for member, count in members for item in member.tokenizer.truncation_findings(count, row_count)
        ]
        return list(dict.fromkeys(findings))

    def probe(self, engines: list[Engine] | None = None) -> np.ndarray:
        """The probabilities of the model's probe texts. NaN is returned, not refused."""
        rows = self.model.synthetic_rows(self.model.probes.texts)
        members = MemberRunner(self.model, engines or self.engines(), rows, self.machine.threads)
        return np.hstack([scores.probabilities for scores in _scores_by_target(self.model.heads, rows, members)])

    def probed(self) -> Model:
        """The model with what its probe texts give here and now, which is how it is to be saved."""
        return replace(self.model, probes=Probes(self.model.probes.texts, self.probe().tolist()))

    def networks(self) -> "list[keras.Model | None]":
        """Each member's Keras network, or None for a linear member."""
        return [getattr(engine, "network", None) for engine in self.in_keras().engines()]

    def in_keras(self, engines: list[Engine] | None = None) -> "Scorer":
        """A scorer of the same model whose networks run in Keras, in `engines` if they are still open."""
        if self._use_keras:
            return self
        pairs = zip(self.model.members, engines or (), strict=False)
        engines = (
            engines if all(hasattr(engine, "network") for member, engine in pairs if member.runs_in_keras) else None
        )
        return Scorer(self.model, self.machine, builder=self._builder, engines=engines, use_keras=True)

    @property
    def uses_keras(self) -> bool:
        """Whether a member runs in Keras now, so that the user may have changed its weights."""
        return any(hasattr(engine, "network") for engine in self._engines or ())

    def engines(self) -> list[Engine]:
        if self._engines is not None:
            return self._engines
        with _OPENING:
            if self._engines is None:
                count, options = self.model.logit_count, (self.machine, self._builder)
                engines = [open_engine(item, count, *options, use_keras=self._use_keras) for item in self.model.members]
                self._check_probes(engines)
                self._engines = engines
            return self._engines

    def get_state(self) -> ScorerState:
        machine = self.machine.model_dump(include=set(MachineSettings.model_fields))
        return ScorerState(files=to_files(self.model), machine=machine, builder=self._builder)

    @classmethod
    def from_state(cls, state: ScorerState) -> Self:
        machine = MachineSettings.model_validate(state["machine"])
        return cls(from_files(state["files"]), machine, builder=state["builder"])

    def _explained(self, explain: Callable[..., list[Explanation]], rows: Rows, labels: list[int]) -> list[Explanation]:
        # Doubt is no reason for a label, except for the fallback.
        has_fallback = self.model.head.stage(Fallback) is not None
        head = self.model.head if has_fallback else self.model.head.without(Novelty, Doubt)

        def log_odds(variants: Rows, passed_on: bool) -> np.ndarray:
            route = Scores(signals={"passed_on": np.full(len(variants), passed_on)})
            scores = head.score(variants, self.members_on(variants), route)
            return head.space.log_odds(
                np.log(np.maximum(scores.probabilities, 1e-300)) if has_fallback else scores.logits
            )

        # A text is explained by the members that answered it, whichever would answer once a word is gone.
        routes, found = np.ones(len(rows), bool), dict[int, Explanation]()
        if head.blend.cascade:
            routes = head.score(rows, self.members_on(rows)).signals["passed_on"]
        for route in np.unique(routes).tolist():
            own = np.flatnonzero(routes == route)
            some = rows.take(own), [labels[row] for row in own]
            found.update(zip(own.tolist(), explain(partial(log_odds, passed_on=route), *some), strict=True))
        return [found[row] for row in range(len(rows))]

    def _check_probes(self, engines: list[Engine]) -> None:
        """Under other library versions, or with the user's builder, make sure that the model still answers alike."""
        probes, versions = self.model.probes, library_versions()
        if not probes.probabilities or (probes.versions == versions and self._builder is None):
            return
        gap = np.abs(self.probe(engines) - probes.probabilities).max()
        if not gap <= (_INT8_PROBE_TOLERANCE if self.model.is_int8 else _PROBE_TOLERANCE):
            then = [f"{name} {version}" for name, version in probes.versions.items() if versions.get(name) != version]
            remedies = ["Pass the builder that it was trained with."] if self._builder else []
            remedies += [f"Install {', '.join(then)}, with which it was saved, or train again."] if then else []
            raise ModelFolderError(
                f"The model no longer gives the probabilities that were saved with it: they differ by {gap:.3f}. "
                + " ".join(remedies)
            )


def _scores_by_target(heads: list[Head], rows: Rows, members: MemberRunner) -> list[Scores]:
    shared = members_by_target(members, [head.blend for head in heads])
    return [head.score(rows, own) for head, own in zip(heads, shared, strict=True)]


def require_top_k(top_k: object) -> None:
    if not isinstance(top_k, int | np.integer) or top_k < 1:
        raise InputError(f"top_k must be a whole number, at least 1 (got {top_k!r}).")
