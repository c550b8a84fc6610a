"""Finds the categories in a sample of the different texts, and then gives every text one."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.preprocessing import normalize

from textclf.data.row_facts import text_keys
from textclf.discovery import known_labels, naming
from textclf.discovery.boilerplate import without_boilerplate
from textclf.discovery.clustering import NeighbourGraph
from textclf.discovery.mapping import places_of
from textclf.discovery.result import Category, Discovery, Overlap, TextMap
from textclf.encoders.sentences import SentenceEncoder
from textclf.errors import InputError, option
from textclf.findings import warn
from textclf.readers.descriptions import Descriptions, as_words
from textclf.readers.labels.keys import visible
from textclf.readers.table import counted
from textclf.support.progress import tracked
from textclf.text.near_duplicates import families
from textclf.text.novelty import words_of

MOST_CATEGORIES = 1000
_FEWEST_TEXTS, _TEXTS_TO_GROUP, _TEXTS_ON_THE_MAP = 8, 10_000, 3000
# The start of a text says what it is about.
_TOKENS_READ = 128
_SHARED_WORDS = 0.6
_ROWS_AT_A_TIME, _VOTERS = 1000, 7
_EXAMPLES, _LEAST_OVERLAP, _MOST_OVERLAPS = 5, 0.1, 20
# Beside labels that were given, smaller groups keep a new kind of text apart from a known one.
_MORE_GROUPS = 1.3


@dataclass(frozen=True)
class _Texts:
    """Copies, and texts that differ only in boilerplate or little else, are one family, and count once."""

    # For each text the number of its family, or -1 if it is blank.
    family_of: np.ndarray
    # For each family: its shortest text, and that without its boilerplate.
    originals: list[str]
    cleaned: list[str]

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        filled = np.flatnonzero([bool(visible(text)) for text in texts])
        # In the order of their hashes, the result does not depend on that of the rows.
        keys = text_keys(texts[row] for row in filled.tolist())
        distinct_keys, firsts = np.unique(keys, return_index=True)
        copies = np.searchsorted(distinct_keys, keys)
        distinct = [texts[row] for row in filled[firsts]]
        cleaned = without_boilerplate(distinct)
        by_length = np.argsort(list(map(len, distinct)), kind="stable")
        _, shortest, numbers = np.unique(_close_families(cleaned)[by_length], return_index=True, return_inverse=True)
        family_of, chosen = np.full(len(texts), -1), by_length[shortest].tolist()
        family_of[filled] = numbers[np.argsort(by_length)][copies]
        return cls(family_of, [distinct[row] for row in chosen], [cleaned[row] for row in chosen])


def _close_families(texts: list[str]) -> np.ndarray:
    """Where texts follow templates, a chain of near-duplicates can lead to another subject. Such a member leaves."""
    numbers, firsts = families(texts), dict[int, set[str]]()
    for row in np.flatnonzero(np.bincount(numbers)[numbers] > 1).tolist():
        words = {word for word in words_of(texts[row].casefold()) if not word.isdecimal()}
        first = firsts.setdefault(int(numbers[row]), words)
        if len(words & first) < _SHARED_WORDS * len(words | first):
            numbers[row] = len(texts) + row
    return numbers


def discover(
    texts: Sequence[str], count: int | None, known: Descriptions, *, pretrained: str | None, seed: int
) -> Discovery:
    """`count` includes the `known` labels."""
    different = _Texts.of(texts)
    _require_enough(len(different.cleaned), count, len(known))
    order = np.random.default_rng(seed).permutation(len(different.cleaned))
    sample, rest = order[:_TEXTS_TO_GROUP], order[_TEXTS_TO_GROUP:]
    cleaned, originals = ([own[row] for row in sample] for own in (different.cleaned, different.originals))
    encoder = SentenceEncoder(cleaned, pretrained, max_length=_TOKENS_READ, allow_int8=True)
    logging.getLogger("textclf").info("Grouping %s different texts, with %s.", f"{len(sample):,}", encoder.name)
    space = _Space(encoder, cleaned)
    graph = NeighbourGraph(cleaned, space.vectors, seed, count)
    groups = _beside_known_labels(space, graph, known, count) if known else graph.groups(count or graph.natural_count())

    by_family = np.empty(len(order), np.int64)
    by_family[sample] = groups
    for rows in tracked("Labelling", np.array_split(rest, 1 + len(rest) // _ROWS_AT_A_TIME)) if len(rest) else ():
        by_family[rows] = space.nearest_groups([different.cleaned[row] for row in rows], groups)
    total = max(groups.max() + 1, len(known))
    sizes = np.bincount(by_family[different.family_of[different.family_of >= 0]], minlength=total)
    ranks = np.argsort(np.append(np.arange(len(known)), len(known) + np.argsort(-sizes[len(known) :], kind="stable")))
    groups, by_family, sizes = ranks[groups], ranks[by_family], sizes[np.argsort(ranks)]

    categories, centres = _categories(space, originals, groups, sizes, known), space.centres(groups, total)
    names, shown, findings = [category.name for category in categories], slice(_TEXTS_ON_THE_MAP), []
    if blank := int((different.family_of < 0).sum()):
        findings.append(warn("empty_texts", f"{counted(blank, 'row')} with no text got no category."))
    return Discovery(
        labels=categories,
        text_labels=[names[by_family[family]] if family >= 0 else None for family in different.family_of.tolist()],
        overlaps=_overlaps(graph.overlaps(groups, total), names),
        encoder=encoder.name,
        warnings=findings,
        map=TextMap(originals[shown], places_of(space.vectors[shown], groups[shown], centres, seed), groups[shown]),
    )


def _require_enough(text_count: int, count: int | None, known_count: int) -> None:
    least = max(2, known_count)
    if count is not None and not (isinstance(count, int | np.integer) and least <= count <= MOST_CATEGORIES):
        includes = f", which include the {known_count:,} that were given" * bool(known_count)
        raise InputError(
            f"{option('count', count)}: there can be {least:,} to {MOST_CATEGORIES:,} categories{includes}."
        )
    if text_count < (needed := max(_FEWEST_TEXTS, 2 * ((count or 0) - known_count))):
        remedy = f"Give more texts, or a lower {option('count')}." if count else "Give more texts."
        raise InputError(f"There are only {text_count:,} different texts, and this needs {needed:,}. {remedy}")


class _Space:
    """The vectors of the texts that are grouped, and of others in the same way."""

    def __init__(self, encoder: SentenceEncoder, texts: list[str]) -> None:
        self.encoder, self.texts = encoder, texts
        vectors = normalize(encoder.own_vectors())
        # What all the texts have in common tells none from another.
        self.origin = vectors.mean(axis=0)
        self.vectors = normalize(vectors - self.origin)

    def vectors_of(self, texts: list[str]) -> np.ndarray:
        return normalize(normalize(self.encoder.vectors(texts)) - self.origin)

    def centres(self, groups: np.ndarray, count: int) -> np.ndarray:
        sums = np.zeros((count, self.vectors.shape[1]), np.float32)
        np.add.at(sums, groups, self.vectors)
        return normalize(sums)

    def nearest_groups(self, texts: list[str], groups: np.ndarray) -> np.ndarray:
        """For further texts, the group of their nearest neighbours."""
        similar = self.vectors_of(texts) @ self.vectors.T
        voters, votes = np.argpartition(similar, -_VOTERS)[:, -_VOTERS:], np.zeros((len(texts), groups.max() + 1))
        np.add.at(
            votes, (np.arange(len(texts))[:, None], groups[voters]), np.exp(5 * np.take_along_axis(similar, voters, 1))
        )
        return votes.argmax(axis=1)


def _beside_known_labels(space: _Space, graph: NeighbourGraph, known: Descriptions, count: int | None) -> np.ndarray:
    """Each text's group: the known labels in their order, and then the new ones."""
    lines = [(number, line) for number, (label, own) in enumerate(known.items()) for line in _lines(str(label), own)]
    owners, descriptions = np.array([number for number, _ in lines]), [line for _, line in lines]
    wanted = max(count or 0, graph.natural_count(), round(_MORE_GROUPS * len(known)))
    groups = graph.groups(max(2, min(wanted, len(space.texts) // 2)))
    described = known_labels.description_vectors(normalize(space.encoder.vectors(descriptions)), space.origin)
    similar = described @ space.centres(groups, groups.max() + 1).T
    labels = known_labels.matched(similar, owners, count and count - len(known))
    is_new = labels == known_labels.NEW
    labels[is_new] = len(known) + np.arange(is_new.sum())
    # A label that is too rare for a group of its own gets the texts that are as near to it as texts usually are.
    found, to_lines = labels[groups], space.vectors @ described.T
    nearest, closeness = owners[to_lines.argmax(axis=1)], to_lines.max(axis=1)
    usual = np.median(closeness[nearest == found]) if (nearest == found).any() else np.inf
    return np.where(~np.isin(nearest, labels) & (closeness >= usual) & (found < len(known)), nearest, found)


def _lines(label: str, descriptions: list[str]) -> list[str]:
    """Each description with the label's name before it, or the name alone."""
    name = as_words(label) or label
    return [f"{name}: {text}" for text in descriptions if text != name] or [name]


def _categories(
    space: _Space, originals: list[str], groups: np.ndarray, sizes: np.ndarray, known: Descriptions
) -> list[Category]:
    phrases, centres = naming.Phrases(space.texts, groups, len(sizes)), space.centres(groups, len(sizes))
    ranked, given = [phrases.ranked(group) for group in range(len(sizes))], list(map(str, known))
    names = [*given, *naming.names(ranked[len(known) :], centres[len(known) :], space.vectors_of, given)]
    described = [[text for text in own if text != as_words(label)] for label, own in known.items()]
    categories = []
    for group, name in enumerate(names):
        rows = np.flatnonzero(groups == group)
        typical = rows[np.argsort(-space.vectors[rows] @ centres[group], kind="stable")[:_EXAMPLES]]
        words, examples = naming.keywords(ranked[group][:100]), [originals[row] for row in typical]
        categories.append(
            Category(name, int(sizes[group]), words, examples, described[group] if group < len(known) else None)
        )
    return categories


def _overlaps(shares: np.ndarray, names: list[str]) -> list[Overlap]:
    """Each pair once, in the direction in which it overlaps more."""
    firsts, seconds = np.nonzero((shares >= _LEAST_OVERLAP) & (shares > shares.T - np.tri(len(names), k=-1) * 1e-9))
    found = [Overlap(names[a], names[b], float(shares[a, b])) for a, b in zip(firsts, seconds, strict=True) if a != b]
    return sorted(found, key=lambda overlap: -overlap.share)[:_MOST_OVERLAPS]
