"""Asks a model, or another pickled object, what a release's record holds of it. It uses only the public interface."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pytest

import textclf

PRECISIONS = (0.6, 0.9)
# An explanation's weights are log-odds, rounded to four places.
WEIGHT_TOLERANCE = 1e-3
EVALUATION = (
    *("rows", "accuracy", "majority_baseline", "macro_f1", "micro_f1", "log_loss", "calibration_error", "multi_label"),
    *("per_label", "confusion", "used_for", "unvalidated_rows", "abstention", "per_label_answered", "levels"),
    *("mean_absolute_error", "quadratic_weighted_kappa"),
)
VALIDATION = ("rows", "accuracy", "macro_f1", "levels", "mean_absolute_error")
COMPARISON = ("verdict", "rows", "changed", "difference", "interval", "p_value", "fixed", "broken", "per_label")


def answers(model, texts):
    """What a `Predictor` and a fitted `TextClassifier` both give. JSON has a list for each pair."""
    texts = [tuple(text) if isinstance(text, list) else text for text in texts]
    found = {
        "texts": texts,
        "classes": model.classes_,
        "labels": model.predict(texts),
        "probabilities": model.predict_proba(texts),
        "classify": model.classify(texts, top_k=3),
        "explain": model.explain(texts[:2]),
        "min_precision": {},
    }
    for precision in PRECISIONS:
        # A precision that the validation rows do not support is refused.
        with suppress(textclf.InputError):
            promise = of_abstention(model.abstention(precision))
            found["min_precision"][precision] = {**promise, "classify": model.classify(texts, min_precision=precision)}
    with suppress(textclf.InputError):
        found["threshold"] = model.abstention(0.5).threshold
    return plain(found)


def fitted_attributes(classifier):
    validation = classifier.validation_
    return plain(
        {
            "validation_": validation and _attributes(validation, VALIDATION),
            "warnings_": [warning.code for warning in classifier.warnings_],
            **_attributes(classifier, ("stop_reason_", "best_epoch_")),
        }
    )


def parameters(classifier):
    found = classifier.get_params(deep=False)
    return plain({**found, "callbacks": found["callbacks"] and [type(item).__name__ for item in found["callbacks"]]})


def of_abstention(abstention):
    own = _attributes(abstention, ("min_precision", "threshold", "expected_precision", "expected_coverage"))
    return own | ({"parents": list(map(of_abstention, abstention.parents))} if abstention.parents else {})


def of_evaluation(evaluation):
    warnings = [_attributes(warning, ("code", "message")) for warning in evaluation.warnings]
    return {**_attributes(evaluation, EVALUATION), "warnings": warnings}


def of_comparison(comparison):
    return {
        **_attributes(comparison, (*COMPARISON, "old_cost", "new_cost")),
        "old": of_evaluation(comparison.old),
        "new": of_evaluation(comparison.new),
        "transitions": comparison.transitions(),
        "changed_rows": [_attributes(row, ("row", "old", "new", "truth", "change")) for row in comparison.changed_rows],
    }


def of_corpus(corpus):
    """The values of feature columns are recorded by what a model makes of them, so run this among the fixtures."""
    found = _attributes(corpus, ("texts", "labels", "parents", "layout", "source", "format", "encoding", "multi_label"))
    found |= {"place": corpus.place(3), "skipped": [_attributes(row, ("line", "reason")) for row in corpus.skipped]}
    if "feature_columns" in corpus.layout:
        found["texts"] = [row["text"] for row in corpus.texts]
        found["probabilities"] = textclf.Predictor("columns").predict_proba(corpus.texts)
    return found


def of_tokenizer(tokenizer):
    texts = ["tasty SÓUP, 電腦 and zebras", ""]
    inputs = tokenizer([(text, "goal") for text in texts] if tokenizer.paired else texts)
    return {**_attributes(tokenizer, ("vocabulary_size", "pad_id", "max_length", "padded_length", "paired")), **inputs}


def contents(name, value):
    """Of a pickled object that is no fitted model. The last word of its name says what it is."""
    readers = {
        "abstention": of_abstention,
        "classifier": parameters,
        "comparison": of_comparison,
        "corpus": of_corpus,
        "evaluation": of_evaluation,
        "tokenizer": of_tokenizer,
    }
    return plain(readers[name.rpartition("-")[2]](value))


def plain(value):
    """The value as it comes back from JSON, with no more digits than a comparison needs."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return round(value, 7) if isinstance(value, float) else value


def differences(found, released, tolerance=1e-5, place=""):
    """Each place where `found` lacks a released key or value. A later release may add keys."""
    if isinstance(released, dict) and isinstance(found, dict):
        lines = [f"{place}.{key} is gone" for key in released if key not in found]
        for key in filter(found.__contains__, released):
            allowed = max(tolerance, WEIGHT_TOLERANCE) if key == "weight" else tolerance
            lines += differences(found[key], released[key], allowed, f"{place}.{key}")
        return lines
    if isinstance(released, list) and isinstance(found, list) and len(found) == len(released):
        pairs = enumerate(zip(found, released, strict=True))
        return [line for index, pair in pairs for line in differences(*pair, tolerance, f"{place}[{index}]")]
    # The labels 1, 1.0 and True are equal in Python, but not to a program that stores them.
    wanted = pytest.approx(released, abs=tolerance) if isinstance(released, float) else released
    return [] if type(found) is type(released) and found == wanted else [f"{place} was {released!r}, and is {found!r}"]


def _attributes(value, names):
    return {name: getattr(value, name) for name in names}
