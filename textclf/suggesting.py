"""Picks the texts that are most worth labelling next."""

import warnings
from collections.abc import Sequence
from typing import Literal, TypedDict

import numpy as np
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import HashingVectorizer

from textclf.checkpoints.trained_encoder import TrainedEncoder
from textclf.datasets.row_facts import text_keys
from textclf.encoders.pool import MOST_TEXTS, distinct_sample, pool_features
from textclf.errors import InputError
from textclf.findings import warn
from textclf.readers import Text, text_part
from textclf.runtime.arguments import Label
from textclf.runtime.prototypes import unit_rows
from textclf.runtime.records import given_labels
from textclf.runtime.scorer import Scorer
from textclf.spreadsheets import inert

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
    label: Label | list[Label] | None
    score: float


def suggest(
    scorer: Scorer, texts: list[Text], count: int, *, known: Sequence[Text] = (), seed: int = 0
) -> list[Suggestion]:
    """In a random order. The model's own rows are passed over, as are the `known` texts."""
    if not isinstance(count, int | np.integer) or not 1 <= count <= MOST_SUGGESTIONS:
        raise InputError(f"The count must be from 1 to {MOST_SUGGESTIONS:,} (got {count!r}). Label in several rounds.")
    if not texts:
        raise InputError("There are no texts to choose from. Give the unlabelled ones.")
    model, random = scorer.model, np.random.default_rng([seed, len(scorer.model.training_keys)])
    rows, logits, vectors = _read_pool(scorer, texts)
    if len(rows) < (distinct := len(np.unique(text_keys(texts)))):
        limit = f"at most {MOST_TEXTS:,}, and fewer if they are long"
        warn(
            "rows_sampled", f"The choice is among a random {len(rows):,} of the {distinct:,} different texts: {limit}."
        )
    is_free = _is_unlabelled(
        [texts[row] for row in rows], np.concatenate([model.training_keys, model.validation_keys, text_keys(known)])
    )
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
    missing = random.permutation(np.flatnonzero(np.array(model.training.get("label_rows", [1])) == 0))
    log_odds = model.trained_task.log_odds(logits)
    for label in np.tile(missing, _ROWS_PER_NEW_LABEL)[
        : min(int(np.ceil(_NEW_LABEL_SHARE * count)), count - len(reasons))
    ]:
        take(np.where(is_free, log_odds[:, label], -np.inf).argmax(axis=0, keepdims=True), "new label")
    wanted, free = count - len(reasons), np.flatnonzero(is_free)
    unsure = free[np.argsort(model.trained_task.sureness(logits[free]), kind="stable")[: _CANDIDATES_PER_ROW * wanted]]
    take(unsure[_varied(vectors[unsure], wanted, random)], "uncertain")

    places = random.permutation(list(reasons)).tolist()
    chosen, found = [texts[rows[place]] for place in places], list[Suggestion]()
    answers = (
        item for part in scorer.score_in_parts(chosen) for item in scorer.predictions(part, 1, None, explain=False)
    )
    for place, text, answer in zip(places, chosen, answers, strict=True):
        label = given_labels(answer) if model.task.multi_label else answer["label"]
        score = answer.get("score", answer["top"][0]["score"])
        found.append(Suggestion(index=int(rows[place]), text=text, reason=reasons[place], label=label, score=score))
    return found


def _read_pool(scorer: Scorer, texts: list[Text]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positions of the texts to choose among, their logits, and vectors that tell how alike they are."""
    model = scorer.model
    encoders = [member for member in model.members if member.settings.takes_encoder and member.share]
    if not encoders:
        rows = distinct_sample(texts)
        some = [texts[row] for row in rows]
        logits = np.concatenate([part.evidence.logits for part in scorer.score_in_parts(some, doubts=False)])
        return rows, logits, _word_vectors(some)
    # The encoder alone chooses. A frozen one's features are the same in every round.
    member = max(encoders, key=lambda member: member.settings.trainer == "head")
    settings = member.settings.model_copy(update=scorer.machine.model_dump(include={"device", "threads"}))
    rows, features = pool_features(TrainedEncoder.of(member), member.architecture, settings, texts)
    head = member.weights_by_path()
    logits = member.share * (features @ head["logits/kernel"] + head["logits/bias"]) + np.array(model.bias or 0.0)
    return rows, logits, features[:, : member.architecture["hidden_dim"]]


def _word_vectors(texts: list[Text]) -> np.ndarray:
    """Each text's character n-grams, hashed into a few signed columns."""
    hasher = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 4), n_features=_HASHED_COLUMNS, dtype=np.float32)
    return hasher.transform(text_part(text)[:400] for text in texts).toarray()


def _is_unlabelled(texts: list[Text], labelled_keys: np.ndarray) -> np.ndarray:
    # In a CSV, a text that looks like a formula comes back behind an apostrophe.
    written = [inert(text) if isinstance(text, str) else (inert(text[0]), inert(text[1])) for text in texts]
    is_labelled = np.isin(text_keys(texts), labelled_keys) | np.isin(text_keys(written), labelled_keys)
    return ~is_labelled & np.array([bool(text_part(text).strip()) for text in texts])


def _varied(vectors: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """The positions of `count` vectors, each the nearest to the centre of one cluster."""
    if count in (0, len(vectors)):
        return np.arange(count)
    clusters = KMeans(count, n_init=1, max_iter=20, random_state=int(random.integers(2**31)))
    # It warns if there are fewer different vectors than clusters.
    with warnings.catch_warnings(action="ignore"):
        distances = clusters.fit_transform(unit_rows(np.asarray(vectors)))
    chosen = []
    for to_centre in distances.T:
        chosen.append(int(to_centre.argmin()))
        distances[chosen[-1]] = np.inf
    return np.array(chosen)
