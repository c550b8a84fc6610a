"""What a tokenizer and an n-gram hasher share: the form of their texts, and made-up texts in that form."""

from collections.abc import Sequence

from textclf.errors import InputError
from textclf.readers import Text

_IN_MANY_SCRIPTS = ["The order arrived late!", "送餐太慢了，味道还不错。", "Ça coûte 12,50 €? สวัสดี Привет 👍"]


def as_probes(own: list[str], paired: bool) -> list[Text]:
    texts = [*own, *_IN_MANY_SCRIPTS]
    return [*zip(texts, reversed(texts), strict=True)] if paired else [*texts]


def require_form(texts: Sequence[Text], paired: bool) -> None:
    if texts and isinstance(texts[0], str) == paired:
        had, have = ("pairs of texts", "single texts") if paired else ("single texts", "pairs")
        remedy = "Give (text, pair) tuples, --pair, or a file with --pair-column" if paired else "Leave the pair out"
        raise InputError(f"The model is trained on {had}, but these are {have}. {remedy}.")
