"""Measures models that start from few labels or none, and how far `suggest` stretches each label.

python benchmarks/few_labels.py DATA --parts names shots suggest sentiment --plot docs/labels-spent.png
"""

import argparse
import logging
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import textclf

SEEDS, ROUND, ROUNDS = range(3), 100, 10
Rows = tuple[np.ndarray, np.ndarray]


def splits(folder: Path) -> Iterator[Rows]:
    for name in ("train", "test"):
        corpus = textclf.read(folder / f"{name}.jsonl")
        texts, labels = np.array(corpus.texts, object), np.array(corpus.labels, object)
        yield texts[labels != "oos"], labels[labels != "oos"]


def described(labels: np.ndarray, seed: int = 0) -> textclf.TextClassifier:
    return textclf.TextClassifier("frozen", label_descriptions=sorted(set(labels)), random_state=seed, verbose=False)


def report(name: str, scores: list[float]) -> None:
    print(f"{name}: {np.mean(scores):.1%} ({', '.join(f'{score:.1%}' for score in scores)})", flush=True)


def each_label(labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    return np.concatenate([random.permutation(np.flatnonzero(labels == label))[:count] for label in np.unique(labels)])


def names(data: Path) -> None:
    """Nothing is drawn at random here but the lopsided pools."""
    for name in ("banking77", "clinc150"):
        (texts, labels), (test, truth) = splits(data / name)
        right = described(labels).fit([], []).predict(test) == truth
        report(f"{name}, names only", [right.mean()])
        report(f"{name}, with unlabelled texts", [described(labels).fit([], [], unlabelled=texts).score(test, truth)])
        for seed in SEEDS:
            random, classes = np.random.default_rng(seed), np.unique(labels)
            most = np.unique(labels, return_counts=True)[1]
            # From 3 texts of the rarest label to 90 of the commonest, or as many as there are.
            counts = np.minimum(random.permutation(np.geomspace(3, 90, len(classes)).round().astype(int)), most)
            pool = np.concatenate(
                [random.permutation(texts[labels == c])[:n] for c, n in zip(classes, counts, strict=True)]
            )
            found, weights = (
                described(labels).fit([], [], unlabelled=pool).predict(test) == truth,
                counts[np.searchsorted(classes, truth)],
            )
            print(
                f"{name}, lopsided pool {seed}: {found.mean():.1%}. With the test rows as lopsided, "
                f"{np.average(found, weights=weights):.1%}, "
                f"against {np.average(right, weights=weights):.1%} for names only"
            )


def shots(data: Path) -> None:
    (texts, labels), test = splits(data / "banking77")
    one, ten = ([each_label(labels, count, seed) for seed in SEEDS] for count in (1, 10))
    report(
        "one row a label, and names", [described(labels).fit(texts[rows], labels[rows]).score(*test) for rows in one]
    )
    auto = textclf.TextClassifier("auto", verbose=False)
    report("ten rows a label, auto", [auto.fit(texts[rows], labels[rows]).score(*test) for rows in ten])


def sentiment(data: Path) -> None:
    (texts, labels), test = splits(data / "sst2")
    for seed in SEEDS:
        rows, started = np.random.default_rng(seed).permutation(len(texts))[:100], time.perf_counter()
        model = textclf.TextClassifier("auto", verbose=False).fit(texts[rows], labels[rows])
        seconds = time.perf_counter() - started
        print(f"sst2, 100 rows: {model.score(*test):.1%} in {seconds:.0f} s. {model.stop_message_}", flush=True)


def suggestions(data: Path) -> dict[str, np.ndarray]:
    """The training labels play the person who fills in each round. Accuracy after 0, 100, 300, 600 and 1,000 labels."""
    (texts, labels), test = splits(data / "banking77")
    curves: dict[str, list[list[float]]] = {"suggest": [], "at random": []}
    for seed in SEEDS:
        rows, order = np.zeros(0, int), np.random.default_rng(seed).permutation(len(texts))
        for curve in curves.values():
            curve.append([])
        for number in range(ROUNDS + 1):
            started, model = (
                time.perf_counter(),
                described(labels, seed).set_params(options={"validation_fraction": 0.0}),
            )
            model.fit(texts[rows], labels[rows], unlabelled=texts)
            chosen = [item["index"] for item in model.suggest(texts, ROUND)]
            seconds = time.perf_counter() - started
            if number in (0, 1, 3, 6, 10):
                curves["suggest"][-1].append(model.score(*test))
                model.fit(texts[order[: len(rows)]], labels[order[: len(rows)]], unlabelled=texts)
                curves["at random"][-1].append(model.score(*test))
                print(
                    f"seed {seed}, {len(rows)} labels, {seconds:.0f} s:",
                    *(f"{name} {curve[-1][-1]:.1%}" for name, curve in curves.items()),
                    flush=True,
                )
            rows = np.append(rows, chosen)
    return {name: np.mean(curve, axis=0) for name, curve in curves.items()}


def plot(curves: dict[str, np.ndarray], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.add_subplot(xlabel="Labels spent", ylabel="Test accuracy on banking77, %")
    for name, curve in curves.items():
        print(name, np.round(100 * curve, 1))
        axes.plot([0, 100, 300, 600, 1000], 100 * curve, "o-", label=f"Chosen {'by ' * (name == 'suggest')}{name}")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", default=["names", "shots", "sentiment", "suggest"])
    parser.add_argument("--plot", type=Path, default=Path("labels-spent.png"))
    arguments = parser.parse_args()
    logging.getLogger("textclf").setLevel(logging.ERROR)
    for part in arguments.parts:
        if part == "suggest":
            plot(suggestions(arguments.data), arguments.plot)
        else:
            {"names": names, "shots": shots, "sentiment": sentiment}[part](arguments.data)


if __name__ == "__main__":
    main()
