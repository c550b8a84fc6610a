"""What a plan made on a sample needs of the whole: a stream for the loop, or a warning for the other trainers."""

from dataclasses import asdict, replace

import numpy as np

from textclf.cache.corpus import CachedCorpus
from textclf.cache.split import Split
from textclf.cache.stream import Stream
from textclf.cache.tokens import CachedTokens, cached_definition
from textclf.datasets.protocol import Dataset
from textclf.datasets.row_facts import chunks
from textclf.findings import Finding
from textclf.text.fitting import fit_definition
from textclf.training.planning.initialization import Initialization
from textclf.training.planning.plan import Plan
from textclf.training.planning.weights import class_weights, row_weights

# The sample of a streamed corpus only validates and calibrates.
STREAM_SAMPLE_ROWS = 100_000


def with_stream(plan: Plan, corpus: CachedCorpus, held_out: np.ndarray) -> Plan:
    """The plan, training on every row of the corpus but those `held_out` and their copies."""
    split, labels, findings = Split.of(corpus, held_out), corpus.encode_labels(plan.task), list(plan.findings)
    if left_out := len(corpus) - len(held_out) - len(split):
        message = f"{left_out:,} rows have the text or the group of a validation row, so they are not trained on."
        findings.append(Finding("rows_held_back", f"{message} --refit or --validation FILE uses every row."))
    label_counts = corpus.facts().label_counts
    counts = np.array([label_counts[name] for name in labels.names])
    by_class = class_weights(plan.settings, corpus.about.source, plan.task, counts)
    mean = sum(row_weights(by_class, labels.subset(rows)).sum() for rows in chunks(len(corpus))) / len(corpus)
    tokens = cached_tokens(plan.initialization, corpus)
    stream = Stream(corpus, tokens, split, class_weights=by_class, mean_weight=float(mean))
    return replace(plan, findings=findings, stream=stream)


def cached_tokens(initialization: Initialization, corpus: CachedCorpus, reserved: tuple[str, ...] = ()) -> CachedTokens:
    """The token ids of the corpus. The vocabulary is that of all rows, so that runs with other seeds share them."""
    if initialization.checkpoint:
        return CachedTokens.of(corpus, initialization.tokenizer([]))
    options = initialization.vocabulary_options(reserved)
    key = {**options, "truncation": asdict(options["truncation"])}
    definition = cached_definition(corpus, key, lambda texts: fit_definition(texts, **options))
    return CachedTokens.of(corpus, initialization.tokenizer_from(definition))


def sample_findings(model_name: str, data: Dataset, used: int) -> list[Finding]:
    message = (
        f"{model_name} uses a random {used:,} of the {len(data):,} rows of {data.about.source}, since it holds its "
        "data in memory. stream_megabytes sets how much."
    )
    return [Finding("rows_sampled", message)] if used < len(data) else []
