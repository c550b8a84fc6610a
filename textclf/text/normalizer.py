"""Rewrites a text so that spellings of the same word become equal, in steps that `tokenizers` and TensorFlow share."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache, partial
from operator import methodcaller
from typing import Any, Literal

from textclf.errors import ModelFolderError
from textclf.readers import Text
from textclf.settings import Settings
from textclf.text import rules, variants
from textclf.text.tokenizer_json import definition_of
from textclf.text.variants import CharacterMap, Replace

#: The names of the rules that a model applies. They are stored with it.
Rules = tuple[str, ...]
Step = Literal["NFKC", "NFKD", "NFC", "Lowercase"] | Replace | CharacterMap

#: The rules of a model that names none: those of format version 1, and of `fold_spellings=false`.
LOWERCASE_ONLY: Rules = ("lowercase",)
LATIN: dict[str, Sequence[Step]] = {"accents": variants.ACCENTS, "umlauts": variants.UMLAUTS, "tones": variants.TONES}
_JUDGED_TEXTS, _JUDGED_CHARACTERS = 20_000, 400
# The letters of Vietnamese and Yoruba, whose accents are tones and tell most words apart.
_TONE_LETTERS, _TONAL_SHARE = re.compile("[\u1ea0-\u1ef9ơư]"), 0.02
_UMLAUTS, _UMLAUT_SHARE = re.compile("[äöü]"), 0.003
_LETTERS = re.compile("[a-z\u00df-\u024f\u1e00-\u1eff]")


def choose_rules(settings: Settings, texts: Sequence[Text]) -> Rules:
    """The rules for these settings, and for the scripts that the training texts are in."""
    case = LOWERCASE_ONLY if settings.lowercase else ()
    if not settings.fold_spellings:
        return case
    some = (text if isinstance(text, str) else " ".join(text) for text in texts[:: 1 + len(texts) // _JUDGED_TEXTS])
    counts = Counter(unicodedata.normalize("NFC", " ".join(text[:_JUDGED_CHARACTERS] for text in some)).lower())

    def count(pattern: str | re.Pattern[str]) -> int:
        return sum(counts[character] for character in re.findall(pattern, "".join(counts)))

    is_tonal = count(_TONE_LETTERS) > _TONAL_SHARE * count(_LETTERS)
    folds_accents = not is_tonal if settings.fold_accents == "auto" else settings.fold_accents
    chosen = {
        "accents": folds_accents,
        "umlauts": folds_accents and count(_UMLAUTS) > _UMLAUT_SHARE * count(_LETTERS),
        "tones": is_tonal and not folds_accents,
        "han": count(variants.HAN),
        **{name: count(group.script) for name, group in variants.SCRIPTS.items()},
    }
    return (*case, "variants", *(name for name, applies in chosen.items() if applies))


def steps_of(names: Rules) -> list[Step]:
    if unknown := set(names) - {"lowercase", "variants", "han", *LATIN, *variants.SCRIPTS}:
        raise ModelFolderError(f"This textclf does not know the text rule {min(unknown)!r}. Upgrade textclf.")
    # Libraries disagree on when a capital sigma becomes a final one.
    lowering: list[Step] = ["Lowercase", Replace("ς", "σ")] if "lowercase" in names else []
    if "variants" not in names:
        return ["NFKC", *lowering, Replace(rules.INVISIBLE, "")]
    steps: list[Step] = [variants.simplified_han()] if "han" in names else []
    steps += ["NFKD", *lowering, Replace(rules.INVISIBLE, ""), *(variants.CAPITALS if lowering else ())]
    steps += [*variants.TYPOGRAPHY, *(step for name in LATIN if name in names for step in LATIN[name])]
    steps += [step for name, group in variants.SCRIPTS.items() if name in names for step in group.replacements]
    return [*steps, "NFC"]


@cache
def normalizer(names: Rules) -> Callable[[str], str]:
    """The steps as a Python function, for counting words and n-grams: `tokenizers` does not expose its normalizer."""
    steps = steps_of(names)
    in_ascii = [step for step in steps if step == "Lowercase" or (isinstance(step, Replace) and step.pattern.isascii())]
    for_ascii, for_all = (list(map(_as_function, some)) for some in (in_ascii, steps))

    def normalize(text: str) -> str:
        for function in for_ascii if text.isascii() else for_all:
            text = function(text)
        return text

    return normalize


def _as_function(step: Step) -> Callable[[str], str]:
    if isinstance(step, Replace):
        return partial(re.compile(step.pattern).sub, step.text)
    if isinstance(step, dict):
        return methodcaller("translate", str.maketrans(step))
    return str.lower if step == "Lowercase" else partial(unicodedata.normalize, step)


def to_json(steps: Iterable[Step], vocabulary: Container[str]) -> dict[str, object]:
    """The normalizer of a tokenizer.json. A Han character is left out if its simplified form is unknown anyway."""

    def replacement(pattern: dict[str, object], text: str) -> dict[str, object]:
        return {"type": "Replace", "pattern": pattern, "content": text}

    parts: list[dict[str, object]] = []
    for step in steps:
        if isinstance(step, Replace):
            parts.append(replacement({"Regex": step.pattern}, step.text))
        elif isinstance(step, dict):
            useful = (old for old, new in step.items() if new in vocabulary or not re.match(variants.HAN, new))
            parts += [replacement({"String": old}, step[old]) for old in useful]
        else:
            parts.append({"type": step})
    return {"type": "Sequence", "normalizers": parts}


def from_json(normalizer: dict[str, Any]) -> list[Step]:
    """The inverse of `to_json`. It also reads the normalizer of format version 1."""
    steps: list[Step] = []
    for part in normalizer["normalizers"]:
        if part["type"] != "Replace":
            steps.append(part["type"])
        elif regex := part["pattern"].get("Regex"):
            steps.append(Replace(regex, part["content"]))
        elif steps and isinstance(steps[-1], dict) and part["pattern"]["String"] not in steps[-1].values():
            steps[-1][part["pattern"]["String"]] = part["content"]
        else:
            steps.append({part["pattern"]["String"]: part["content"]})
    return steps


def without_han_table(definition: str) -> tuple[str, dict[int, str]]:
    """A tokenizer.json without the table that it starts with, and that table: `str.translate` is far faster."""
    if not re.search(rf'"normalizers": ?\[\{{[^\[\]]{{0,60}}"String": ?"{variants.HAN}"', definition[:2000]):
        return definition, {}
    parsed, table = json.loads(definition), {}
    parts = parsed["normalizer"]["normalizers"]
    while parts and len(old := parts[0].get("pattern", {}).get("String", "")) == 1:
        table[ord(old)] = parts.pop(0)["content"]
    return definition_of(parsed), table
