"""Rows on which another implementation of a model is most likely to go wrong. Python's answers are the truth."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest

JAVASCRIPT = Path(__file__).parents[1] / "js"

TEXTS = [
    *("", " ", "\t\n", "a", "constructor __proto__ toString", "Ｓｏｕｐ\u200b, GOAL!", "ab\x01cd\x00e \x85f\ufeffg"),
    *("ΟΔΟΣ οδος ᾂ Straße İYİ KIRIK schoeeen œuvre", "Vie\u0302\u0323t hòa thúy q\u0307\u0323 ё й ﬁ ² ™ ㍿"),
    *("酸菜鱼好吃 😀 knead", "這個軟體很好用𠮷野家", "ｶﾞｷﾞ カタカナ ひらがな〜", "한글 \u1112\u1161\u11ab ᄒ"),
    *("كتاب ها ها ها می روم إلى المدرسةِ ١٢٣٤٥٦٧", "שָׁלוֹם", "हिन्दी ज़रूर है। ௌ কোন", "เเเม่ น้ำ่่่่่่ สวัสดี", "ሐኀ ሠላም"),
    *(
        "👍🏽👨‍👩‍👧 ❤️ ❶❷ 🏳️‍🌈🏽",
        "order 12345678 and x9876543210y or 12345",
        "x" * 70,
        "tsty sooup recpe delicous footbal",
    ),
    *("[SEP] a [UNK] <s> ##b", "tasty soup " * 3000, " " * 25_000 + "goal", "好吃，" * 700 + "goal", "soup\x01 " * 600),
]
NUMBERS = [None, "", "n/a", 0, -3, 2.5, 1e300, -1e-300, "15%", "(20)", "$1,234.50", " 42 ", "１２", "3e1", True]
BOOLEANS = [None, "", "N/A", True, False, 0, 1, "Yes", " n ", "1.0", "TRUE"]


def categories(known):
    changes = (str.upper, str.title, " {}\u200b ".format, "{}.".format, "00{}".format, "{}.0".format)
    return [
        None,
        "",
        "unheard of",
        "Ｗｅｂ",
        7,
        "STRASSE",
        *(change(str(name)) for name in known for change in changes),
    ]


def awkward_rows(model):
    """In the form that this `Model` takes."""
    texts = [*zip(TEXTS, TEXTS[::-1], strict=True), ("soup", "soup")] if model.takes_pairs else TEXTS
    if not (features := model.layout.get("feature_columns")):
        return list(texts)
    draw, rows = random.Random(0), [{"text": text, "other key": 1} for text in TEXTS * 2]
    points = {column.name: column.points for stage in model.head.stages for column in getattr(stage, "columns", ())}
    for item in features:
        cells = {"number": NUMBERS, "boolean": BOOLEANS}.get(item["kind"]) or categories(points[item["column"]][:3])
        for row, cell in zip(rows, draw.sample(cells * len(rows), len(rows)), strict=True):
            row[item["column"]] = cell
    return rows


def mixed_texts(count, seed):
    """Made of pieces of the short `TEXTS`, cut at any code point."""
    draw, source = random.Random(seed), " ".join(text for text in TEXTS if len(text) < 100) + " tasty soup goal laptop"
    starts = ([draw.randrange(len(source)) for _ in range(draw.randint(1, 30))] for _ in range(count))
    return ["".join(source[start : start + draw.randint(1, 6)] for start in own) for own in starts]


def needs_node():
    if not (shutil.which("node") and (JAVASCRIPT / "node_modules").exists()):
        pytest.skip("js/ needs Node, and npm install")


def in_javascript(*cases):
    """What `js/` answers to each case of a `folder`, `rows` and any `options`. An error is `{name: message}`."""
    needs_node()
    command, given = ["node", JAVASCRIPT / "test/answer.js"], json.dumps(cases, default=str)
    result = subprocess.run(command, input=given, capture_output=True, encoding="utf-8", timeout=300)
    assert not result.returncode, result.stderr
    return json.loads(result.stdout)
