"""Picks the texts that are most worth labelling next."""

import warnings
from typing import Any, Literal, NotRequired, TypedDict, cast

import numpy as np
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import HashingVectorizer

from textclf.data.arguments import Label
from textclf.data.row_facts import row_keys, text_keys
from textclf.data.rows import Rows
from textclf.devices.threads import one_thread_if_small
from textclf.encoders.pool import MOST_TEXTS, pool_features
from textclf.encoders.trained_encoder import TrainedEncoder
from textclf.errors import InputError
from textclf.findings import warn
from textclf.model.labels.decision import Answers, margins
from textclf.model.model import Seen
from textclf.model.prototypes import unit_rows
from textclf.model.scorer import Scorer
from textclf.model.stages.blend import members_by_target
from textclf.model.stages.novelty import Novelty
from textclf.model.stages.stage import MemberOutputs
from textclf.readers import Text, text_part
from textclf.text.windows import WindowPooling

Reason = Literal["random", "uncertain", "new label"]

MOST_SUGGESTIONS = 2000
_RANDOM_SHARE, _NEW_LABEL_SHARE, _ROWS_PER_NEW_LABEL = 0.15, 0.1, 3
# The least sure texts are clustered, this many for each that is wanted.
_CANDIDATES_PER_ROW = 10
_HASHED_COLUMNS = 512


class Suggestion(TypedDict):
    """A text to label, by its position among those given, with the model's answer for it."""

    index: int
    text: Text
    reason: Reason
    label: NotRequired[Label | list[Label] | None]
    score: NotRequired[float]
    # For several targets, in place of those two: each one's `label` and `score`, by its name.
    targets: NotRequired[dict[str, dict[str, Any]]]


def suggest(scorer: Scorer, given: Rows, count: int, *, known: Rows | None = None, seed: int = 0) -> list[Suggestion]:
    """In a random order. The model's own rows are passed over, as are the `known` ones."""
    if not isinstance(count, int | np.integer) or not 1 <= count <= MOST_SUGGESTIONS:
        raise InputError(f"The count must be from 1 to {MOST_SUGGESTIONS:,} (got {count!r}). Label in several rounds.")
    if not len(given):
        raise InputError("There are no texts to choose from. Give the unlabelled ones.")
    model = scorer.model
    random, (rows, logits, vectors) = (
        np.random.default_rng([seed, len(model.seen.training_keys)]),
        _read_pool(scorer, given),
    )
    if len(rows) < (distinct := len(np.unique(row_keys(given)))):
        limit = f"at most {MOST_TEXTS:,}, and fewer if they are long"
        warn(
            "rows_sampled", f"The choice is among a random {len(rows):,} of the {distinct:,} different texts: {limit}."
        )
    is_free = _is_unlabelled(given.take(rows), model.seen, known or Rows([]))
    if not is_free.any():
        raise InputError("Every text is empty or has been labelled already. Give more texts.")
    if is_free.sum() < count:
        warn(
            "few_texts",
            f"Only {is_free.sum():,} different texts have no label yet, so those are all that is suggested.",
        )
    count, reasons = min(count, int(is_free.sum())), dict[int, Reason]()

    def take(places: np.ndarray, reason: Reason) -> None:
        reasons.update(dict.fromkeys(places.tolist(), reason))
        is_free[places] = False

    # These come first, so that they are a fair sample.
    take(random.permutation(np.flatnonzero(is_free))[: round(_RANDOM_SHARE * count)], "random")
    label_rows = [own.training.get("label_rows", [1] * len(own.head.blend.bias)) for own in model.by_target]
    missing = random.permutation(np.flatnonzero(np.concatenate(label_rows) == 0))
    log_odds = np.hstack([head.member_space.log_odds(own) for head, own in zip(model.heads, logits, strict=True)])
    for label in np.tile(missing, _ROWS_PER_NEW_LABEL)[
        : min(int(np.ceil(_NEW_LABEL_SHARE * count)), count - len(reasons))
    ]:
        take(np.where(is_free, log_odds[:, label], -np.inf).argmax(axis=0, keepdims=True), "new label")
    wanted, free = count - len(reasons), np.flatnonzero(is_free)
    sureness = [
        margins(own[free], head.decision.label_thresholds) for head, own in zip(model.heads, logits, strict=True)
    ]
    # A text counts by its place in the order of the target that is least sure of it.
    ranks = np.argsort(np.argsort(sureness, kind="stable"), kind="stable").min(axis=0)
    unsure = free[np.argsort(ranks, kind="stable")[: _CANDIDATES_PER_ROW * wanted]]
    take(unsure[_varied(vectors[unsure], wanted, random)], "uncertain")

    places = random.permutation(list(reasons))
    chosen = given.take(rows[places])
    by_target = list(zip(*map(_labels_and_scores, scorer.answers(chosen)), strict=True))
    names = model.target_names
    answers = [{"targets": dict(zip(names, own, strict=True))} if names else own[0] for own in by_target]
    return [
        cast(Suggestion, {"index": int(rows[place]), "text": text, "reason": reasons[place], **answer})
        for place, text, answer in zip(places.tolist(), chosen.texts, answers, strict=True)
    ]


def _labels_and_scores(answers: Answers) -> list[dict[str, Any]]:
    """Whoever labels a text is shown even an answer that would be withheld."""
    records = answers.with_abstention(None).records()
    scores = answers.probabilities[np.arange(len(records)), answers.first].tolist()
    return [
        {"label": record.get("label", record.get("labels")), "score": score}
        for record, score in zip(records, scores, strict=True)
    ]


def _read_pool(scorer: Scorer, given: Rows) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
    """The positions of the rows to choose among, each target's logits, and vectors to tell like texts by."""
    model, rows = scorer.model, np.unique(row_keys(given), return_index=True)[1][:MOST_TEXTS]
    heads, pool = [head.without(Novelty) for head in model.heads], given.take(rows)
    encoders = [number for number, member in enumerate(model.members) if member.settings.takes_encoder]
    if not encoders:
        by_part = ([part.scores.logits for part in parts] for parts in scorer.parts_by_target(pool, heads))
        return rows, list(map(np.concatenate, zip(*by_part, strict=True))), _word_vectors(pool.texts)
    # A frozen encoder's features are the same in every round, and so are found in the cache.
    cached = max(encoders, key=lambda number: model.members[number].settings.trainer == "head")
    member, keys = model.members[cached], text_keys(pool.texts)
    settings = member.settings.model_copy(update=scorer.machine.model_dump(include={"device", "threads"}))
    encoded = pool_features(TrainedEncoder.of(member), member.architecture, settings, pool.texts)
    weights = member.weights_by_path()
    by_window = encoded.windows @ weights["logits/kernel"] + weights["logits/bias"]
    logits = WindowPooling.of(member.architecture).pooled(by_window, encoded.counts)
    is_encoded = np.isin(keys, keys[encoded.rows])
    rows, places = rows[is_encoded], np.searchsorted(keys[encoded.rows], keys[is_encoded])
    others = scorer.members_on(pool := given.take(rows))

    def members(numbers: list[int], positions: np.ndarray | slice) -> MemberOutputs:
        span = model.logit_span
        found = [logits[places[positions], span] if n == cached else others([n], positions).logits[0] for n in numbers]
        return MemberOutputs(found, None)

    shared = members_by_target(members, [head.blend for head in heads])
    by_target = [head.score(pool, own).logits for head, own in zip(heads, shared, strict=True)]
    return rows, by_target, encoded.features[places, : member.architecture["hidden_dim"]]


def _word_vectors(texts: list[Text]) -> np.ndarray:
    """Each text's character n-grams, hashed into a few signed columns."""
    hasher = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 4), n_features=_HASHED_COLUMNS, dtype=np.float32)
    return hasher.transform(text_part(text)[:400] for text in texts).toarray()


def _is_unlabelled(rows: Rows, seen: Seen, known: Rows) -> np.ndarray:
    is_empty = np.array([not text_part(text).strip() for text in rows.texts])
    return ~(is_empty | np.isin(row_keys(rows), row_keys(known)) | seen.has(rows))


def _varied(vectors: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """The positions of `count` vectors, each the nearest to the centre of one cluster."""
    if count in (0, len(vectors)):
        return np.arange(count)
    clusters = KMeans(count, n_init=1, max_iter=20, random_state=int(random.integers(2**31)))
    # It warns if there are fewer different vectors than clusters.
    with one_thread_if_small(vectors.size * count), warnings.catch_warnings(action="ignore"):
        distances = clusters.fit_transform(unit_rows(np.asarray(vectors)))
    chosen = []
    for to_centre in distances.T:
        chosen.append(int(to_centre.argmin()))
        distances[chosen[-1]] = np.inf
    return np.array(chosen)
