"""Measures feature columns, ordered labels and a hierarchy.

python benchmarks/whole_table.py DATA --parts columns noise hierarchy
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import textclf

from suite import read_records

NUMBERS, CATEGORIES = ["age", "recommended", "helpful_votes"], ["department"]


def splits(folder: Path, test: str) -> list[pd.DataFrame]:
    return [pd.DataFrame(read_records(folder, name)) for name in ("train", test)]


def stack() -> StackingClassifier:
    """A logistic regression over the held-out scores of an SVM of the text and of a regression of the columns."""
    text = make_column_transformer(
        (TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), "text"),
        (TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True), "text"),
    )
    columns = make_column_transformer((StandardScaler(), NUMBERS), (OneHotEncoder(handle_unknown="ignore"), CATEGORIES))
    members = {
        "text": make_pipeline(text, LinearSVC(C=0.5, random_state=0)),
        "columns": make_pipeline(columns, LogisticRegression()),
    }
    return StackingClassifier(list(members.items()), LogisticRegression(max_iter=1000))


def feature_columns(data: Path, split: str, models: list[str]) -> None:
    train, test = splits(data / "clothing", split)

    def report(name: str, model: textclf.TextClassifier | StackingClassifier, columns: list[str]) -> None:
        given = model.fit(train[columns], train.label).predict(test[columns])
        errors = np.abs(given.astype(int) - test.label.astype(int))
        print(f"clothing, {name}: accuracy {(errors == 0).mean():.1%}, mean absolute error {errors.mean():.3f}")

    report("scikit-learn stack", stack(), ["text", *NUMBERS, *CATEGORIES])
    for model in models:
        for columns in (["text"], ["text", *NUMBERS, *CATEGORIES]):
            for ordered in (False, True):
                classifier = textclf.TextClassifier(model, ordered=ordered, verbose=False)
                report(f"{model}{', columns' * (len(columns) > 1)}{', ordered' * ordered}", classifier, columns)


def noise(data: Path, split: str, models: list[str]) -> None:
    train, test = splits(data / "sst2", split)

    def with_noise(rows: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
        numbers = {f"number {index}": random.normal(size=len(rows)) for index in range(3)}
        categories = {f"one of {size}": random.integers(size, size=len(rows)).astype(str) for size in (2, 10, 200)}
        return rows[["text"]].assign(**numbers, **{name: np.char.add("c", cells) for name, cells in categories.items()})

    for model in models:
        classifier = textclf.TextClassifier(model, verbose=False)
        print(f"sst2, {model}: {classifier.fit(train.text, train.label).score(test.text, test.label):.2%}")
        for random in map(np.random.default_rng, range(3)):
            classifier.fit(with_noise(train, random), train.label)
            print(f"  with six columns of noise: {classifier.score(with_noise(test, random), test.label):.2%}")


def hierarchy(data: Path, split: str, models: list[str]) -> None:
    train, test = splits(data / "trec_fine", split)
    parents = dict(zip(train.label, train.parent, strict=True))
    for model in models:
        classifier = textclf.TextClassifier(model, verbose=False).fit(train.text, train.label, parents=train.parent)
        paths = [[level["label"] for level in record["path"]] for record in classifier.classify(test.text)]
        coarse, fine = np.array(paths).T
        print(
            f"trec_fine, {model}: fine {(fine == test.label).mean():.1%}, coarse {(coarse == test.parent).mean():.1%}, "
            f"{sum(parents[label] != parent for parent, label in paths)} contradict. {classifier.stop_message_}"
        )


def main() -> None:
    parts = {"columns": feature_columns, "noise": noise, "hierarchy": hierarchy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--models", nargs="+", default=["ngram"])
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    arguments = parser.parse_args()
    logging.getLogger("textclf").setLevel(logging.ERROR)
    for part in arguments.parts:
        parts[part](arguments.data, arguments.split, arguments.models)


if __name__ == "__main__":
    main()
