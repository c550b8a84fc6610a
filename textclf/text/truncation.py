"""What is kept of a text that is longer than the network reads."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from textclf.findings import Finding
from textclf.settings import Settings

Token = TypeVar("Token")

# Text is cut to this many characters for each allowed token before it is tokenized, so a huge text costs little.
_CHARACTERS_PER_TOKEN = 40
_SURROGATES = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Truncation:
    max_length: int
    long_text: str = "head"
    max_windows: int = 1

    @classmethod
    def of(cls, settings: Settings) -> "Truncation":
        long_text = "head" if settings.long_text == "auto" else settings.long_text
        return cls(settings.max_length, long_text, settings.max_windows)

    @staticmethod
    def stride(room: int) -> int:
        """Windows overlap, so that no phrase is seen only in halves."""
        return room - room // 8

    @cached_property
    def character_limit(self) -> int:
        return self.max_length * _CHARACTERS_PER_TOKEN * (self.max_windows if self.long_text == "windows" else 1)

    def characters(self, text: str) -> tuple[str, bool]:
        """The part of `text` that is worth tokenizing, and whether anything was left out."""
        limit = self.character_limit
        if len(text) <= limit and text.isascii():
            return text, False
        if len(text) > limit:
            text = text.strip()
        cut = len(text) > limit
        if cut:
            text = f"{text[: limit // 2]} {text[-limit // 2 :]}" if self.long_text == "head_tail" else text[:limit]
        # Half of a surrogate pair, as left by text cut in the middle of an emoji, cannot be handed to Rust.
        return text if text.isascii() else _SURROGATES.sub("\ufffd", text), cut

    def tokens(self, tokens: list[Token], room: int) -> tuple[list[list[Token]], bool]:
        """One or more windows of at most `room` tokens, and whether anything was left out."""
        if len(tokens) <= room:
            return [tokens], False
        if self.long_text == "head":
            return [tokens[:room]], True
        if self.long_text == "head_tail":
            tail = room // 2
            return [tokens[: room - tail] + tokens[len(tokens) - tail :]], True
        # The last window ends where the text does.
        starts = [*range(0, len(tokens) - room, self.stride(room)), len(tokens) - room]
        return [tokens[start : start + room] for start in starts[: self.max_windows]], len(starts) > self.max_windows

    def findings(self, truncated_rows: int, rows: int, more: str = "") -> list[Finding]:
        if not truncated_rows:
            return []
        if self.long_text == "windows":
            what = f"need more than {self.max_windows} windows, and lose their ends. Raise max_windows to read them"
        else:
            kept = "first" if self.long_text == "head" else "first and last"
            what = (
                f"are longer than max_length, so only their {kept} {self.max_length:,} tokens are used. "
                "If the rest matters, train with a larger max_length or with long_text=windows"
            )
        share = truncated_rows / rows
        return [Finding("texts_cut", f"{truncated_rows:,} of {rows:,} texts ({share:.1%}) {what}.{more}")]
