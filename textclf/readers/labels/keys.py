"""Decides when two spellings are the same label."""

import re
import unicodedata

#: A DataFrame's labels keep their type. From a file they are strings.
Label = str | int | float

# Control characters, soft hyphens, zero-width characters, direction marks, variation selectors and byte-order marks.
INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1a\x1c-\x1f\x7f-\x84\x86-\x9f\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f"
    "\u3164\ufe00-\ufe0f\ufeff]"
)
# Joiners and variation selectors that shape an emoji or a Persian or Indic word.
_SHAPING = re.compile(
    "(?<=[\u0600-\u0dff\u2190-\u2bff\ufe0f\U0001f000-\U0001faff])[\u200c\u200d](?=\\S)|(?<=[\u2190-\u2bff\U0001f000-\U0001faff])\ufe0f"
)
ODD_SPACE = re.compile("[\xa0\u2000-\u200a\u202f\u205f\u3000]")
_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
#: The meaning of a cell in a 0/1 column, by its `label_key`.
INDICATORS = {"1": True, "true": True, "0": False, "false": False}


def visible(value: str) -> str:
    """`value` as a person sees it: without invisible characters or outer spaces, and with accents composed."""
    if value.isascii() and value.isprintable():
        return value.strip()
    return unicodedata.normalize("NFC", ODD_SPACE.sub(" ", INVISIBLE.sub("", value))).strip()


def clean_label(value: str) -> str:
    """`value` without outer spaces or invisible characters, except those that shape an emoji or a word."""
    if value.isascii():
        return visible(value)
    kept = INVISIBLE.sub(lambda match: match[0] if _SHAPING.match(value, match.start()) else "", value)
    return unicodedata.normalize("NFC", ODD_SPACE.sub(" ", kept)).strip()


def label_key(label: object) -> str:
    """The form by which a label from a file matches one given in Python: 1, 1.0 and "1"; True and "TRUE"."""
    key = visible(str(label))
    if key.lower() in ("true", "false"):
        return key.lower()
    whole = _WHOLE_NUMBER.fullmatch(key)
    return whole[1] if whole else key


def spelling_key(label: object) -> str:
    """A label or a category apart from letter case, full-width forms, repeated spaces and a full stop at its end."""
    # The capital of a Turkish i folds to an i with a second dot.
    words = " ".join(unicodedata.normalize("NFKC", visible(str(label))).casefold().replace("i\u0307", "i").split())
    return label_key(words.rstrip(".。") or words)
