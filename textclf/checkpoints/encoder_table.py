"""The table of default encoders, and which of them suit some texts."""

import math
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, Literal

from textclf.support.bundled import ENCODER_TABLE, recipe_text

# Frequent in English, and rare in other languages of the Latin script.
_ENGLISH_WORDS = re.compile(
    r"\b(the|and|of|you|it|that|with|this|what|my|how|are|not|have|but|be|can|from|your|why|new|after|out|up|says)\b"
)
_ENGLISH_SHARE = 0.03
_HAN = re.compile("[\u3400-\u9fff]")
_HAN_PER_LATIN_WORD, _HAN_PER_OTHER_LETTER = 10, 50
_TEXTS_TO_JUDGE = 2000


@dataclass(frozen=True)
class ListedEncoder:
    """An entry of models/encoders.toml, which explains the fields."""

    name: str
    languages: Literal["english", "chinese", "any"]
    megabytes: int
    block_weights: int
    licence: str
    revision: str | None = None
    larger: str | None = None
    depths: Sequence[float] = (1.0,)
    kept_layers: float = 1.0
    tokens: int | None = None


def encoders_for(texts: Sequence[str], *, for_a_head: bool = False) -> list[ListedEncoder]:
    """Those to begin with: the English ones if the texts are nearly all English, and otherwise the multilingual one.

    The Chinese one is no sentence encoder: its vectors are of use only `for_a_head` that has enough rows to learn from.
    """
    languages = "english" if is_english(texts) else "chinese" if for_a_head and is_chinese(texts) else "any"
    entries = _table()["encoders"]
    later = {entry.get("larger") for entry in entries}
    return [ListedEncoder(**item) for item in entries if item["languages"] == languages and item["name"] not in later]


def listed_encoder(name: str) -> ListedEncoder:
    return next(ListedEncoder(**entry) for entry in _table()["encoders"] if entry["name"] == name)


def is_larger_relative(name: str, other: str) -> bool:
    return any((entry.get("larger"), entry["name"]) == (name, other) for entry in _table()["encoders"])


def pinned_revision(repository: str) -> str | None:
    return next((entry["revision"] for entry in _table()["encoders"] if entry["name"] == repository), None)


def prompt_of(name: str) -> str:
    """The prompt of a checkpoint that does not state its own."""
    prompts = _table()["prompts"].items()
    return next((prompt for pattern, prompt in prompts if fnmatchcase(name.partition("@")[0], pattern)), "")


def is_english(texts: Sequence[str]) -> bool:
    sample = _sample(texts)
    words = re.findall(r"[^\W\d_]+", sample)
    letters = "".join(words)
    latin = len(letters.encode("ascii", "ignore")) >= 0.98 * len(letters)
    return latin and len(_ENGLISH_WORDS.findall(sample)) > _ENGLISH_SHARE * len(words)


def is_chinese(texts: Sequence[str]) -> bool:
    """Chinese texts often have a few words in Latin letters. Japanese ones have kana, and Korean ones Hangul."""
    sample = _sample(texts)
    han, latin_words = len(_HAN.findall(sample)), len(re.findall("[a-z]+", sample))
    others = len(re.findall(r"[^\W\d_a-z]", sample)) - han
    return han > _HAN_PER_LATIN_WORD * latin_words + _HAN_PER_OTHER_LETTER * others


def _sample(texts: Sequence[str]) -> str:
    return " ".join(text[:500] for text in texts[:: math.ceil(len(texts) / _TEXTS_TO_JUDGE)]).lower()


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(recipe_text(ENCODER_TABLE))
