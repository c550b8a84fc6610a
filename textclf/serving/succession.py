"""Lets one model follow another only if the requests that worked go on working, with answers of the same form."""

from dataclasses import replace

from textclf.errors import ModelFolderError
from textclf.model.model import Model
from textclf.model.scorer import Scorer
from textclf.readers import Layout
from textclf.readers.corpus import FeatureColumn, column_name
from textclf.readers.table import listed


def as_successor(new: Scorer, old: Scorer) -> Scorer:
    """`new`, reading a request as `old` does: with the same names for its text and pair, and the same decimal marks."""
    if fault := _fault_in_requests(new.model, old.model) or _fault_in_answers(new, old):
        raise ModelFolderError(f"{fault}, which would break the clients. Update them, and restart the server.")
    features, layout = _features(old.model), old.model.layout
    kept = Layout(feature_columns=[features[name] for name in _features(new.model)])
    kept["text_columns"] = layout.get("text_columns") or ["text"]
    if "pair_column" in layout:
        kept["pair_column"] = layout["pair_column"]
    if new.model.target_names:
        kept["targets"] = new.model.data["layout"]["targets"]
    return new.with_model(replace(new.model, data={**new.model.data, "layout": kept}))


def _fault_in_requests(new: Model, old: Model) -> str | None:
    if new.takes_pairs != old.takes_pairs:
        return "It takes pairs" if new.takes_pairs else "It takes no pairs"
    new_texts, old_texts = (model.layout.get("text_columns") or ["text"] for model in (new, old))
    if len(new_texts) != len(old_texts):
        return f"Its text is made of {listed(list(map(column_name, new_texts)))}"
    features = _features(old)
    for name, column in _features(new).items():
        if name not in features:
            return f"It needs the new column {name!r}"
        if column["kind"] != features[name]["kind"]:
            return f"It reads {name!r} as a {column['kind']}, and not as a {features[name]['kind']}"
    return None


def _fault_in_answers(new: Scorer, old: Scorer) -> str | None:
    lost = sorted(_answer_keys(old) - _answer_keys(new))
    return f"Its answers lack {listed(lost)}" if lost else None


def _features(model: Model) -> dict[str, FeatureColumn]:
    return {column_name(column["column"]): column for column in model.layout.get("feature_columns", ())}


def _answer_keys(scorer: Scorer) -> set[str]:
    """Those that every answer has."""
    rows = scorer.model.synthetic_rows(scorer.model.probes.texts[:1])
    prediction = scorer.classify(rows, 1, None)[0]
    by_target = {f"{name}.": own for name, own in prediction.get("targets", {}).items()} or {"": prediction}
    return {start + key for start, own in by_target.items() for key in own if key != "reason"}
