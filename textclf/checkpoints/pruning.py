"""Cuts a multilingual vocabulary down to what the languages of a corpus need."""

import json
import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np
import tokenizers

from textclf.text.truncation import Truncation

_KEPT_TOKENS = 50_000
# A script is the corpus's own from this share of its letters on.
_MIN_SCRIPT_SHARE = 0.002
_WORD_START = "▁"
_READ = Truncation(512)


def prune(definition: str, texts: Sequence[str]) -> tuple[str, np.ndarray] | None:
    """A smaller tokenizer, and the old id of each of its tokens. None unless it is a large SentencePiece vocabulary.

    It keeps the tokens of the texts, every single character, so that any text can still be spelled, and then those in
    the texts' scripts that are spelled most like them.
    """
    stored = json.loads(definition)
    model = stored["model"]
    if model["type"] != "Unigram" or len(model["vocab"]) < 1.5 * _KEPT_TOKENS:
        return None
    tokens, compiled = [token for token, _ in model["vocab"]], tokenizers.Tokenizer.from_str(definition).compile()
    encodings = compiled.encode_batch([_READ.characters(text)[0] for text in texts])
    counts = np.bincount(np.concatenate([encoding.ids for encoding in encodings]), minlength=len(tokens))
    added, templates = stored.get("added_tokens", []), stored.get("post_processor") or {}
    parts = [part for name in ("single", "pair") for part in templates.get(name, ()) if "ids" in part]
    special = [model["unk_id"], *(item["id"] for item in added), *(index for part in parts for index in part["ids"])]
    if max(special) >= len(tokens):
        return None
    needed = (counts > 0) | np.array([len(token) == 1 for token in tokens])
    needed[special] = True
    likeness = np.where(needed, -np.inf, _likeness(tokens, counts))
    best = np.argsort(-likeness, kind="stable")[: max(0, _KEPT_TOKENS - needed.sum())]
    kept = np.union1d(np.flatnonzero(needed), best[np.isfinite(likeness[best])])

    model["vocab"] = [model["vocab"][index] for index in kept.tolist()]
    model["unk_id"] = int(np.searchsorted(kept, model["unk_id"]))
    for item in added:
        item["id"] = int(np.searchsorted(kept, item["id"]))
    for part in parts:
        part["ids"] = np.searchsorted(kept, part["ids"]).tolist()
    return tokenizers.Tokenizer.from_str(json.dumps(stored)).to_str(), kept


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
