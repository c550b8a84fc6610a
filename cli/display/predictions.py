"""Shows predictions as a table, with the words behind them in colour if they were explained."""

from typing import TYPE_CHECKING

from rich.text import Text

from .evaluation import percent, table
from .terminal import note, safe, show_target, stdout

if TYPE_CHECKING:
    from textclf import readers
    from textclf.model.head import Head
    from textclf.model.records import Prediction

_SHOWN_CHARACTERS = 120
# By a prediction's `reason`: why its label is not the likeliest.
_REASONS = {
    "median": "the median of the scale",
    "path": "its parent is likelier",
    "recall": "given for its target recall",
    "precision": "a likelier label is too unsure",
    "fallback": "the fallback, as no label is sure",
}


def one_line(text: "readers.Text", characters: int) -> str:
    """A text or a pair, shortened and safe to print."""
    whole = text if isinstance(text, str) else f"[{text[1]}] {text[0]}"
    return safe(whole[:characters]) + "…" * (len(whole) > characters)


def note_abstentions(heads: "list[Head]") -> None:
    for head in heads:
        if abstention := head.decision.abstention:
            note(f"For {head.target!r}: " * bool(head.target) + abstention.describe())


def show_predictions(texts: "list[readers.Text]", predictions: "list[Prediction]") -> None:
    """Several targets share one table, unless each has words of its own to show."""
    targets = predictions[0].get("targets", {}) if predictions else {}
    if not targets:
        _show_one_target(texts, predictions)
    elif any("spans" in own for own in targets.values()):
        for name in targets:
            show_target(name)
            _show_one_target(texts, [prediction["targets"][name] for prediction in predictions])
    else:
        _show_side_by_side(texts, predictions, list(targets))


def _show_side_by_side(texts: "list[readers.Text]", predictions: "list[Prediction]", targets: list[str]) -> None:
    grid = table("Text", *map(safe, targets), numeric_from=1 + len(targets))
    for text, prediction in zip(texts, predictions, strict=True):
        cells = [
            Text("\n").join(
                Text.assemble((safe(label), "bold"), f" {percent(score)}" * (score is not None))
                for label, score in _answers(own)
            )
            for own in prediction["targets"].values()
        ]
        grid.add_row(Text(one_line(text, _SHOWN_CHARACTERS)), *cells)
    stdout.print(grid)


def _show_one_target(texts: "list[readers.Text]", predictions: "list[Prediction]") -> None:
    has_expected = bool(predictions) and "expected" in predictions[0]
    grid = table("Text", "Label", "Score", *["Expected"] * has_expected, numeric_from=2)
    grid.columns[0].max_width = None
    if has_reasons := any("reason" in prediction for prediction in predictions):
        grid.add_column("Why not the likeliest label")
    for text, prediction in zip(texts, predictions, strict=True):
        labels, scores = zip(*_answers(prediction), strict=True)
        shown = _coloured(text, prediction) if "spans" in prediction else Text(one_line(text, _SHOWN_CHARACTERS))
        answer = Text("\n".join(map(safe, labels)), style="bold"), "\n".join(map(percent, scores))
        expected = [f"{prediction['expected']:.2f}"] if has_expected else []
        reason = [_REASONS.get(prediction.get("reason", ""), "")] if has_reasons else []
        grid.add_row(shown, *answer, *expected, *reason)
    stdout.print(grid)
    if predictions and "spans" in predictions[0]:
        green, red = ("Green", "green"), ("red", "red")
        stdout.print(
            Text.assemble(green, " words speak for the label in the first line, and ", red, " ones against it.")
        )


def _answers(prediction: "Prediction") -> list[tuple[object, float | None]]:
    """The lines of one row: each a label with its score."""
    top: list[tuple[object, float | None]] = [(item["label"], item["score"]) for item in prediction.get("top", ())]
    if path := prediction.get("path"):
        levels = [(f"{'› ' * bool(depth)}{item['label']}", item["score"]) for depth, item in enumerate(path)]
        others = [(f"(not given) {label}", score) for label, score in top if label != prediction["label"]]
        return [*levels, *others]
    if prediction.get("label", prediction.get("labels")) is None:
        return [("(not sure)", prediction.get("score")), *top]
    if "labels" not in prediction:
        # A rule, or the median of ordered labels, may give another than the likeliest.
        return [(prediction["label"], prediction["score"]), *(item for item in top if item[0] != prediction["label"])]
    labels = prediction["labels"] or []
    given: list[tuple[object, float | None]] = [*zip(labels, prediction["scores"], strict=True)] or [("(none)", None)]
    return given + [(f"(not given) {label}", score) for label, score in top if label not in labels]


def _coloured(text: "readers.Text", prediction: "Prediction") -> Text:
    """The strongest words are also listed, for a screen without colour."""
    from textclf.model.explanations import pieces

    spans = prediction["spans"]
    shown = Text("" if isinstance(text, str) else safe(f"[{text[1]}] "))
    for piece, strength in pieces(text if isinstance(text, str) else text[0], spans):
        colour = "green" if strength > 0 else "red"
        style = f"bold reverse {colour}" if abs(strength) >= 0.6 else colour if abs(strength) >= 0.2 else ""
        shown.append(safe(piece), style)
    strongest = sorted(spans, key=lambda span: -abs(span["weight"]))[:3]
    listed = "  ".join(f"{safe(span['text'][:20])} {span['weight']:+.1f}" for span in strongest)
    for column in prediction.get("columns", ()):
        listed += f"  [{safe(column['column'])}] {column['weight']:+.1f}"
    return shown.append(f"\n{listed}", "dim")
