"""Evaluates a model on a cached corpus, a part at a time."""

import numpy as np

from textclf.evaluation.assessment import Scored, evaluation_of
from textclf.evaluation.metrics import Evaluation, Tally
from textclf.findings import Finding
from textclf.runtime.examples import Examples
from textclf.runtime.predictor import Predictor
from textclf.streaming.corpus import CachedCorpus

_REPORT_ROWS, _REPORT_MEGABYTES = 20_000, 16
# The scores that are in memory at once.
_MAX_SCORES = 2**22


def assess_cached(predictor: Predictor, corpus: CachedCorpus, min_precision: float | None) -> tuple[Evaluation, Scored]:
    """The scores are those of every row. What a report shows of single rows comes from a sample."""
    task = predictor._stored.task
    rule = None if min_precision is None else predictor._stored.abstention(min_precision)
    labels, sample = corpus.labels(task), corpus.sample(_REPORT_MEGABYTES, _REPORT_ROWS, 0)
    tally, kept, cuts = Tally(task, labels.names), [], []
    for part in corpus.parts():
        for rows in np.array_split(part, min(len(part), -(-len(part) * len(task.classes) // _MAX_SCORES))):
            texts = corpus.texts(rows)
            probabilities, cut = predictor._scores(texts)
            tally.add(labels.of(rows), probabilities, predictor._stored.floors(rule, texts))
            kept.append(probabilities[np.isin(rows, sample)])
            cuts.append(cut)
    cut_rows = np.sum(cuts, axis=0).tolist()
    result = evaluation_of(predictor, tally, rule, cut_rows, corpus.facts(), corpus.about.source, corpus.place)
    return result, Scored(Examples.from_corpus(corpus.take(sample)), labels.of(sample), np.concatenate(kept))


def report_findings(result: Evaluation, scored: Scored) -> list[Finding]:
    message = (
        f"The scores are those of all {result.rows:,} rows. The report's interval, matrix, plots and examples come "
        f"from a random {scored.truth.row_count:,} of them."
    )
    return [Finding("report_sampled", message)] if scored.truth.row_count < result.rows else []
