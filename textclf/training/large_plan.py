"""Plans a run on data too large for memory.

The plan itself is made of a sample, which is checked, split and validated on like any small data. The loop trains on
the whole, from the cache. The other trainers use the sample, and say so.
"""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from textclf.errors import SettingsError
from textclf.evaluation.data_checks import FAULT_CODES, check_overlap, chunks, describe_faults, find_faults
from textclf.findings import Finding
from textclf.runtime.examples import Examples
from textclf.settings import Settings
from textclf.streaming.corpus import CachedCorpus
from textclf.streaming.split import Split
from textclf.streaming.stream import Stream
from textclf.streaming.tokens import CachedTokens, cached_definition
from textclf.text.fitting import fit_definition
from textclf.training.plan import Plan, class_weights, plan_run, row_weights
from textclf.training.start import Start

_SAMPLE_ROWS = 100_000


def plan_large_run(settings: Settings, corpus: CachedCorpus, validation: Examples | None, started: float) -> Plan:
    streams = settings.trainer == "loop"
    if streams and settings.refit and validation is not None:
        raise SettingsError(
            f"{corpus.about.source} is streamed, and a refit cannot add the validation file to it. "
            "Give that file as more DATA, or leave --refit out."
        )
    sample = corpus.sample(settings.stream_megabytes, _SAMPLE_ROWS if streams else None, settings.seed)
    plan, facts = (
        plan_run(settings, Examples.from_corpus(corpus.take(sample)), validation, started=started),
        corpus.facts(),
    )
    findings = describe_faults(find_faults(facts), corpus.place)
    findings += [item for item in plan.findings if item.code not in (*FAULT_CODES, "overlap")]
    if validation is not None:
        findings += check_overlap(plan.keys[plan.validation_rows], facts.keys, validation.name, corpus.about.source)
    if not streams:
        return replace(plan, findings=[*findings, *sample_findings(settings.builder, corpus, len(sample))])
    held_out = sample[plan.validation_rows] if validation is None else sample[:0]
    split, labels = Split.of(corpus, held_out), corpus.labels(plan.task)
    if left_out := len(corpus) - len(held_out) - len(split):
        message = f"{left_out:,} rows have the text or the group of a validation row, so they are not trained on."
        findings.append(Finding("rows_held_back", f"{message} --refit or --validation FILE uses every row."))
    counts = np.array([facts.label_counts[name] for name in labels.names])
    by_class = class_weights(settings, corpus.about.source, plan.task, counts)
    mean = sum(row_weights(by_class, labels.of(rows)).sum() for rows in chunks(len(corpus))) / len(corpus)
    stream = Stream(corpus, cached_tokens(plan.start, corpus), split, by_class, float(mean))
    return replace(plan, findings=findings, stream=stream)


def cached_tokens(start: Start, corpus: CachedCorpus, reserved: tuple[str, ...] = ()) -> CachedTokens:
    """The vocabulary is that of all rows, so that runs with other seeds share the tokens."""
    if start.checkpoint:
        return CachedTokens.of(corpus, start.tokenizer([]))
    options: dict[str, Any] = start.fitting_options(reserved)
    key = {**options, "cutting": asdict(options["cutting"])}
    return CachedTokens.of(
        corpus, start.tokenizer_of(cached_definition(corpus, key, partial(fit_definition, **options)))
    )


def sample_findings(user: str, corpus: CachedCorpus, used: int) -> list[Finding]:
    message = (
        f"{user} uses a random {used:,} of the {len(corpus):,} rows of {corpus.about.source}, since it holds its data "
        "in memory. stream_megabytes sets how much."
    )
    return [Finding("rows_sampled", message)] if used < len(corpus) else []
