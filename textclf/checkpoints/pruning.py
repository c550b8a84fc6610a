"""Cuts a checkpoint's vocabulary down to what the languages of a corpus need."""

import json
import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np

from textclf.text.tokenizer_json import compiled, definition_of, set_templates, templates_of
from textclf.text.truncation import Truncation
from textclf.text.vocabulary import CONTINUATION

# A script is the corpus's own from this share of its letters on.
_MIN_SCRIPT_SHARE = 0.002
_WORD_START = "▁"
_TRUNCATION = Truncation(512)


def prune(definition: str, texts: Sequence[str], count: bool | int, usual: int) -> tuple[str, np.ndarray] | None:
    """A smaller tokenizer, and the old id of each of its tokens. None unless it is a large Unigram or WordPiece.

    It keeps the tokens of the texts, every single character, so that any text can still be spelled, and then those in
    the texts' scripts that are spelled most like them: `usual` in all, if `count` is True. A number is a hard limit,
    under which the characters that the texts lack go first, and then the texts' rarest tokens.
    """
    stored = json.loads(definition)
    model = stored["model"]
    is_unigram = model["type"] == "Unigram"
    small_enough = 1.5 * usual if count is True else count
    if model["type"] not in ("Unigram", "WordPiece") or len(model["vocab"]) <= small_enough:
        return None
    tokens = [token for token, _ in model["vocab"]] if is_unigram else sorted(model["vocab"], key=model["vocab"].get)
    added, templates = stored.get("added_tokens", []), templates_of(stored)
    # The two templates may share a part.
    parts = list({id(part): part for part in (*templates["single"], *templates["pair"]) if "ids" in part}.values())
    unknown = model["unk_id"] if is_unigram else model["vocab"][model["unk_token"]]
    special = [0, unknown, *(item["id"] for item in added), *(index for part in parts for index in part["ids"])]
    if max(special) >= len(tokens) or not (is_unigram or model["vocab"][tokens[-1]] == len(tokens) - 1):
        return None
    encodings = compiled(definition).encode_batch([_TRUNCATION.characters(text)[0] for text in texts])
    counts = np.bincount(np.concatenate([encoding.ids for encoding in encodings]), minlength=len(tokens))
    kept = _most_useful(tokens if is_unigram else list(map(_as_in_unigram, tokens)), counts, special, count, usual)

    if is_unigram:
        model["vocab"] = [model["vocab"][index] for index in kept.tolist()]
        model["unk_id"] = int(np.searchsorted(kept, unknown))
    else:
        model["vocab"] = {tokens[index]: number for number, index in enumerate(kept.tolist())}
    for item in added:
        item["id"] = int(np.searchsorted(kept, item["id"]))
    for part in parts:
        part["ids"] = np.searchsorted(kept, part["ids"]).tolist()
    set_templates(stored, templates)
    return definition_of(stored), kept


def _most_useful(
    tokens: list[str], counts: np.ndarray, special: list[int], count: bool | int, usual: int
) -> np.ndarray:
    likeness = np.array(_likeness(tokens, counts))
    is_character = np.array([len(token.removeprefix(_WORD_START)) <= 1 for token in tokens])
    is_first = is_character & np.array([token.removeprefix(_WORD_START).isascii() for token in tokens])
    is_first[special] = True
    order = np.lexsort([-likeness, ~is_character, -counts, ~is_first])
    needed = is_first | (counts > 0) | is_character
    limit = max(usual, needed.sum()) if count is True else max(count, is_first.sum())
    return np.sort(order[(needed | np.isfinite(likeness))[order]][:limit])


def _as_in_unigram(token: str) -> str:
    return token.removeprefix(CONTINUATION) if token.startswith(CONTINUATION) else _WORD_START + token


def _likeness(tokens: list[str], counts: np.ndarray) -> list[float]:
    """How common each token's runs of letters are in the corpus. Minus infinity for a token in another script."""
    scripts, runs = Counter[str](), Counter[str]()
    for index in np.flatnonzero(counts).tolist():
        for character in filter(str.isalpha, tokens[index]):
            scripts[_script(character)] += int(counts[index])
        runs.update(_runs(tokens[index]))
    own = {"", *(script for script, count in scripts.items() if count >= _MIN_SCRIPT_SHARE * scripts.total())}

    def likeness(token: str) -> float:
        if not own.issuperset(map(_script, token)):
            return -math.inf
        return sum(math.log(runs[run] + 0.1) for run in _runs(token)) / len(_runs(token))

    return list(map(likeness, tokens))


def _runs(token: str) -> list[str]:
    token = token.lower()
    return [token[start : start + 3] for start in range(max(1, len(token) - 2))]


@cache
def _script(character: str) -> str:
    """The first word of a letter's name, such as LATIN or CJK. Digits and punctuation belong to every script."""
    is_letter = character != _WORD_START and unicodedata.category(character)[0] in "LM"
    return unicodedata.name(character, "").partition(" ")[0] if is_letter else ""
