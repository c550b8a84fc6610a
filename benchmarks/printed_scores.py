"""Checks the score that training prints, and --min-precision, against rows that were kept for the future.

python benchmarks/printed_scores.py DATA --parts splits auto twins misspelt recall time
"""

import random
import statistics
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import textclf
from textclf.evaluation.intervals import wilson

from suite import RESULTS, print_table, read_records, read_split, record, run_parts

SETS = (
    *("sst2", "trec", "banking77", "chnsenticorp", "waimai_10k"),
    *("tweets_de", "sib_hi", "fomc", "counterfactual_ja", "patient_survey"),
)
SAMPLE = Path(__file__).parent.parent / "data"
SPLITS, FUTURE_SHARE, PRECISION = 5, 0.3, 0.95

Split = tuple[list, list]


def past_and_future(folder: Path, seed: int) -> tuple[Split, Split]:
    records = [row for split in ("train", "dev", "test") for row in read_records(folder, split)]
    random.Random(seed).shuffle(records)
    texts, labels = [row["text"] for row in records], [row.get("topics", row.get("label")) for row in records]
    cut = round(FUTURE_SHARE * len(records))
    return (texts[cut:], labels[cut:]), (texts[:cut], labels[:cut])


def precision_of(classifier: textclf.TextClassifier, future: Split) -> dict[str, float | None]:
    """Neither figure is there if the validation rows cannot support the precision."""
    try:
        figures = classifier.evaluate(*future, min_precision=PRECISION).abstention
    except textclf.InputError:
        return {"precision": None, "coverage": None}
    return {"precision": figures["precision"], "coverage": figures["coverage"]}


def one_run(data: Path, name: str, seed: int, model: str, **options: object) -> dict:
    past, future = past_and_future(data / name, seed)
    classifier = textclf.TextClassifier(model, options=options, random_state=seed, verbose=False).fit(*past)
    report, result = classifier.validation_, classifier.evaluate(*future)
    printed = report.with_repeats or {"score": report.headline[1], "interval": report.interval, "rows": report.rows}
    (low, high), plain = printed["interval"], wilson(printed["score"], printed["rows"])
    run = {
        "set": name,
        "model": model,
        "seed": seed,
        "printed": printed["score"],
        "future": result.headline[1],
        "overlaps": low <= result.interval[1] and result.interval[0] <= high,
        "width_to_wilson": (high - low) / (plain[1] - plain[0]),
        **precision_of(classifier, future),
    }
    record(RESULTS / "printed_scores.jsonl", run)
    return run


def summary(name: str, runs: list[dict]) -> list[str]:
    accepted = [run for run in runs if run["precision"] is not None]
    return [
        name,
        *(f"{100 * statistics.mean(run[key] for run in runs):.1f}" for key in ("printed", "future")),
        f"{100 * statistics.mean(run['printed'] - run['future'] for run in runs):+.1f}",
        f"{sum(run['overlaps'] for run in runs)} of {len(runs)}",
        f"{max(run['width_to_wilson'] for run in runs):.2f}",
        f"{sum(run['precision'] >= PRECISION for run in accepted)} of {len(accepted)}",
        f"{100 * statistics.mean(run['coverage'] for run in accepted):.0f}" if accepted else "",
    ]


def splits(data: Path, sets: tuple[str, ...] = SETS, model: str = "ngram", **options: object) -> None:
    runs = {name: [one_run(data, name, seed, model, **options) for seed in range(SPLITS)] for name in sets}
    header = [
        "Set",
        "Printed",
        "Future",
        "Difference",
        "Intervals meet",
        "Widest, to Wilson's",
        "Precision met",
        "Coverage",
    ]
    rows = [summary(name, own) for name, own in runs.items()]
    print_table([header, *rows, summary("All", [run for own in runs.values() for run in own])])


def auto(data: Path) -> None:
    splits(data, ("tweets_de", "waimai_10k"), "auto", time_budget=60.0)


def twins(_: Path) -> None:
    train, test = (textclf.read(SAMPLE / name) for name in ("train.csv", "test.csv"))
    forms = {"!": "{}!", "a greeting and a signature": "Hello, {}\nThanks, Kim", "a reply": "Any news?\n\n> {}"}
    for name, form in forms.items():
        for model in ("ngram", "cnn"):
            texts = [*train.texts, *map(form.format, train.texts)]
            classifier = textclf.TextClassifier(model, verbose=False).fit(texts, 2 * train.labels)
            report, found = classifier.validation_, classifier.score(test.texts, test.labels)
            promised = precision_of(classifier, (test.texts, test.labels))
            print(
                f"A twin with {name}, {model}: validation {report.accuracy:.1%} on {report.rows} texts, with repeats "
                f"{report.with_repeats['score']:.1%}, test {found:.1%}, {promised}"
            )


def misspelt(data: Path) -> None:
    generator, (texts, labels) = random.Random(0), read_split(data / "banking77", "test")
    classifier = textclf.TextClassifier("ngram").fit(*read_split(data / "banking77", "train"))
    for share in (0, 0.06, 0.12):
        damaged = ["".join(character for character in text if generator.random() >= share) for text in texts]
        accuracy, scores = classifier.score(damaged, labels), classifier.predict_proba(damaged).max(axis=1)
        print(
            f"banking77 without {share:.0%} of its characters: accuracy {accuracy:.1%}, mean score {scores.mean():.1%}"
        )
    train, (texts, labels) = (
        zip(*read_split(data / "clinc150", "train"), strict=True),
        read_split(data / "clinc150", "test"),
    )
    classifier = textclf.TextClassifier("ngram").fit(
        *map(list, zip(*(row for row in train if row[1] != "oos"), strict=True))
    )
    area = roc_auc_score(np.array(labels) != "oos", classifier.predict_proba(texts).max(axis=1))
    print(f"clinc150: AUROC of the score for out-of-scope texts {area:.4f}")


def recall(data: Path) -> None:
    folder = data / "counterfactual_ja"
    classifier = textclf.TextClassifier("ngram").fit(*read_split(folder, "train"))
    rows, found = [row for split in ("dev", "test") for row in zip(*read_split(folder, split), strict=True)], []
    cut = len(read_records(folder, "dev"))
    for seed in range(41):
        classifier.calibrate(*map(list, zip(*rows[:cut], strict=True)), min_recall={"1": 0.9})
        scores = classifier.evaluate(*map(list, zip(*rows[cut:], strict=True))).per_label["1"]
        found.append((scores["recall"], scores["precision"]))
        random.Random(seed).shuffle(rows)
    print(
        "counterfactual_ja, for a recall of 90%: on its own splits, recall {:.1%} and precision {:.1%}".format(
            *found[0]
        )
    )
    print("  over 40 random ones, recall {:.1%} and precision {:.1%}".format(*np.mean(found[1:], axis=0)))


def time(data: Path) -> None:
    past, future = (
        [*read_records(data / "fomc", "train"), *read_records(data / "fomc", "dev")],
        read_split(data / "fomc", "test"),
    )
    texts, labels, years = ([row[key] for row in past] for key in ("text", "label", "year"))
    for name, times in (("at random", None), ("by time", years)):
        classifier = textclf.TextClassifier("ngram").fit(texts, labels, times=times)
        report = classifier.validation_
        print(f"fomc, {name}: validation {report.accuracy:.1%}, 2020 to 2022 {classifier.score(*future):.1%}")


def main() -> None:
    parts = {part.__name__: part for part in (splits, auto, twins, misspelt, recall, time)}
    run_parts(__doc__, parts)


if __name__ == "__main__":
    main()
