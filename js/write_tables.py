"""Writes src/tables.js from Python's own tables and patterns: python js/write_tables.py"""

import json
import sys
from pathlib import Path

import numpy as np

from textclf.readers import Layout
from textclf.readers.labels import keys
from textclf.settings import Architecture, Settings
from textclf.text import normalizer, novelty, rules, variants

PATH = Path(__file__).parent / "src/tables.js"


def source() -> str:
    groups = normalizer.LATIN | {name: group.replacements for name, group in variants.SCRIPTS.items()}
    white_space = "".join(filter(str.isspace, map(chr, range(sys.maxunicode + 1))))
    tables = {
        "KNOWN": {
            "settings": [*Settings.model_fields],
            "architecture": [*Architecture.__annotations__],
            "layout": [*Layout.__annotations__],
        },
        "PATTERNS": {
            "unit": rules.UNIT.pattern,
            "spacedLetter": rules.SPACED_LETTER,
            "invisible": rules.INVISIBLE,
            "emoji": novelty.EMOJI,
            "whiteSpace": f"[{white_space}]",
            "hiddenInCells": keys.INVISIBLE.pattern,
            "oddSpace": keys.ODD_SPACE.pattern,
        },
        "RULES": {"capitals": variants.CAPITALS, "typography": variants.TYPOGRAPHY, "groups": groups},
        # As differences between neighbours, the characters take half the room once they are compressed.
        "HAN_STEPS": [
            ",".join(np.base_repr(step, 36).lower() for step in np.diff([0, *map(ord, side)]))
            for side in zip(*sorted(variants.simplified_han().items()), strict=True)
        ],
    }
    lines = [
        "// Written by write_tables.py. Do not edit it.",
        "// The Han table is from Unihan and CLDR. Copyright Unicode, Inc., under the Unicode License.",
    ]
    for name, table in tables.items():
        lines += ['/** @type {Record<string, import("./types.d.ts").Json>} */'] * isinstance(table, dict)
        lines.append(f"export const {name} = {json.dumps(table, separators=(',', ':'))};")
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    PATH.write_text(source(), encoding="utf-8")
