"""What a plan made on a sample needs of the whole: a stream for the loop, or a warning for the other trainers."""

from dataclasses import asdict, replace

import numpy as np

from textclf.data.cache.corpus import CachedCorpus
from textclf.data.cache.split import Split
from textclf.data.cache.stream import Stream
from textclf.data.cache.tokens import CachedTokens, cached_definition
from textclf.data.dataset import Dataset
from textclf.data.row_facts import chunks
from textclf.findings import Finding
from textclf.readers import text_part
from textclf.text.fitting import fit_definition
from textclf.training.planning.initialization import Initialization
from textclf.training.planning.plan import Plan
from textclf.training.planning.weights import class_weights, row_weights

# The sample of a streamed corpus only validates and calibrates.
STREAM_SAMPLE_ROWS = 100_000


def with_stream(plan: Plan, corpus: CachedCorpus, numbers: np.ndarray) -> Plan:
    """The plan, training on every row of the corpus that is not held out. `numbers` are those of its sample there."""
    split, labels, findings = _split(plan, corpus, numbers), corpus.encode_labels(plan.space), list(plan.findings)
    held_out = len(numbers) - len(plan.training_rows)
    if not plan.settings.refit and (left_out := len(corpus) - held_out - len(split)):
        message = f"{left_out:,} rows have the text or the group of a validation row, so they are not trained on."
        findings.append(Finding("rows_held_back", f"{message} --refit or --validation FILE uses every row."))
    label_counts = corpus.facts().label_counts
    counts = np.array([label_counts[name] for name in labels.names])
    by_class = class_weights(plan.settings, corpus.about.source, plan.space, counts)
    mean = sum(row_weights(by_class, labels.subset(rows)).sum() for rows in chunks(len(corpus))) / len(corpus)
    tokens = cached_tokens(plan.initialization, corpus)
    stream = Stream(corpus, tokens, split, class_weights=by_class, mean_weight=float(mean))
    return replace(plan, findings=findings, stream=stream)


def repeats_in_stream(corpus: CachedCorpus, numbers: np.ndarray, plan: Plan) -> np.ndarray:
    """Flags the validation rows that have a near-duplicate among the rows of the corpus that would be trained on."""
    texts = list(map(text_part, plan.texts_of(plan.validation_rows)))
    return _split(replace(plan, folds=[]), corpus, numbers).repeats(corpus, texts)


def _split(plan: Plan, corpus: CachedCorpus, numbers: np.ndarray) -> Split:
    held_back, validating = np.setdiff1d(np.arange(len(numbers)), plan.training_rows), plan.validation_rows
    # A late row that does not validate leaves the earlier rows of its group in training.
    if plan.rows.groups is not None:
        held_back = held_back[~np.isin(plan.rows.groups[held_back], plan.rows.groups[plan.training_rows])]
    held_out = numbers[validating[validating < len(numbers)]]
    return Split.of(corpus, held_out, set_aside=numbers[held_back], before=_start(plan))


def _start(plan: Plan) -> np.datetime64 | None:
    """The time from which no row trains."""
    times = plan.rows.times
    return None if times is None or len(plan.training_rows) == len(times) else times[plan.training_rows].max() + 1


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
