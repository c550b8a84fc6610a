"""Finds what a model must not give away: e-mail addresses, long numbers and folder paths."""

import os
import re

from textclf.text.rules import SPACED_LETTER

LONG_NUMBER = re.compile(r"\d{6,}")
# A card or telephone number that is written in groups. A date has fewer digits.
_GROUPED_NUMBER = r"\d(?:[ -]?\d){8,}"
_IN_AN_ADDRESS = rf"(?:{SPACED_LETTER}|[._%+-])"
_ADDRESS = rf"(?<!{_IN_AN_ADDRESS}){_IN_AN_ADDRESS}+@{_IN_AN_ADDRESS}*{SPACED_LETTER}"
_NUMBER = f"{_GROUPED_NUMBER}|{LONG_NUMBER.pattern}"
# The start of a path that is not relative. The slashes of a URL and of a closing tag are none.
_ROOT = r"(?<![0-9A-Za-z:/\\.<])(?:[A-Za-z]:|~\w*|\.\.?)?[/\\]+(?=[^\s/\\])"
# A folder's name may have spaces, so it runs to the next slash, unless a file's name or a clause ends first.
_FOLDER = r"(?:(?!\.[A-Za-z]\w*[\s,:;)]|[.:;] )[^/\\\n]){0,80}[^\s/\\][/\\]+"
_PRIVATE = rf"{_ADDRESS}|{_NUMBER}|{_ROOT}(?:{_FOLDER})+[^\s/\\]*"
_FOLDERS = rf"(?:(?P<root>{_ROOT})|(?<![\w/\\:.-])(?P<first>[\w.-]+)[/\\]+)(?:{_FOLDER})*"
_FILE_NAME = r"(?:[^\s/\\]+ ){0,4}[^\s/\\]+\.[A-Za-z]"
# Most texts have none of these, which is quick to tell.
_HINT = re.compile(r"[@/\\]|\d[ -]?\d[ -]?\d")

# Saved models depend on these numbers: they decide which hash a word gets.
HASH_MODULUS, HASH_PADDING_BYTES = 3_141_592_661, 8


def private_parts(text: str) -> list[str]:
    # The long patterns are compiled on first use, since prediction has no need of them.
    return re.findall(_PRIVATE, text) if _HINT.search(text) else []


def redacted(message: str) -> str:
    """A message without its addresses and long numbers, and with only the last name of each path."""

    def unless_a_path(match: re.Match[str]) -> str:
        # "0/1" and a name on the hub have a slash too.
        is_relative_path = os.path.isdir(match["first"] or "") or re.match(_FILE_NAME, message[match.end() :])  # noqa: PTH112
        return "" if match["root"] or is_relative_path else match[0]

    without_folders = re.sub(_FOLDERS, unless_a_path, message)
    return re.sub(_NUMBER, "<number>", re.sub(_ADDRESS, "<address>", without_folders))


def lookup_hash(word: str) -> int:
    """What a model stores in place of a word or a category that it only looks up."""
    return (int.from_bytes(word.encode("utf-8", "replace")) << 8 * HASH_PADDING_BYTES) % HASH_MODULUS
