"""Finds labels that a model can read off its texts, which make a score too good to be true."""

import re
from collections import Counter
from collections.abc import Sequence

from textclf.data.label_matrix import LabelMatrix
from textclf.findings import Finding
from textclf.readers import Text, text_part
from textclf.readers.labels.markup import markup_labels
from textclf.readers.table import listed

#: The codes of these findings.
LEAKS = ("labels_like_markup", "label_in_text", "column_gives_label")
_JUDGED_ROWS, _FEWEST_ROWS = 500, 20
_MOST_LABELS_COMPARED = 50
_WORD = re.compile(r"[^\W_]+")


def leak_findings(texts: Sequence[Text], truth: LabelMatrix) -> list[Finding]:
    if markup := markup_labels(Counter(dict(zip(truth.names, truth.counts().tolist(), strict=True)))):
        message = (
            f"The labels {listed(markup, 3)} look like pieces of code or markup. If they are, the score only shows "
            "that the model has learned the file's syntax. Check how the file is read, with textclf inspect."
        )
        return [Finding("labels_like_markup", message)]
    stride = 1 + len(texts) // _JUDGED_ROWS
    names = [_spaced_words(str(name)) for name in truth.names]
    own = others = rows = 0
    for text, labels in list(zip(texts, truth.by_row(), strict=True))[::stride]:
        if labels:
            words, rows = _spaced_words(f"{text_part(text)[:1000]} {text_part(text)[-1000:]}"), rows + 1
            own += all(names[label].strip() and names[label] in words for label in labels)
            rest = (name for label, name in enumerate(names[:_MOST_LABELS_COMPARED]) if label not in labels)
            others += any(name in words and not any(name in names[label] for label in labels) for name in rest)
    if rows < _FEWEST_ROWS or own < 0.95 * rows or others > 0.5 * rows:
        return []
    message = (
        f"{own / rows:.0%} of the texts have their own label written in them, so the score is too good to be true "
        "unless new texts will too. Remove the label from the texts, or check the text column."
    )
    return [Finding("label_in_text", message)]


def _spaced_words(text: str) -> str:
    return f" {' '.join(_WORD.findall(text.lower()))} "
