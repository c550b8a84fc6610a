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
_TEXTS_TO_JUDGE = 2000


@dataclass(frozen=True)
class ListedEncoder:
    name: str
    languages: Literal["english", "any"]
    megabytes: int
    block_weights: int
    licence: str
    revision: str | None = None


def encoders_for(texts: Sequence[str]) -> list[ListedEncoder]:
    """The English encoders if the texts are nearly all English, and otherwise the multilingual ones."""
    languages = "english" if is_english(texts) else "any"
    return [ListedEncoder(**entry) for entry in _table()["encoders"] if entry["languages"] == languages]


def pinned_revision(repository: str) -> str | None:
    return next((entry["revision"] for entry in _table()["encoders"] if entry["name"] == repository), None)


def prompt_of(name: str) -> str:
    """The prompt of a checkpoint that does not state its own."""
    prompts = _table()["prompts"].items()
    return next((prompt for pattern, prompt in prompts if fnmatchcase(name.partition("@")[0], pattern)), "")


def is_english(texts: Sequence[str]) -> bool:
    sample = " ".join(text[:500] for text in texts[:: math.ceil(len(texts) / _TEXTS_TO_JUDGE)]).lower()
    words = re.findall(r"[^\W\d_]+", sample)
    letters = "".join(words)
    latin = len(letters.encode("ascii", "ignore")) >= 0.98 * len(letters)
    return latin and len(_ENGLISH_WORDS.findall(sample)) > _ENGLISH_SHARE * len(words)


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(recipe_text(ENCODER_TABLE))
