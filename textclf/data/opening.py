"""Opens the user's files as a `Dataset`: in memory, or through the cache if they are large."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from textclf.data.cache.reading import read_if_large
from textclf.data.dataset import Dataset
from textclf.data.examples import Examples
from textclf.data.rows import Rows
from textclf.data.targets import from_corpora
from textclf.errors import InputError
from textclf.findings import Finding, warn, warn_all
from textclf.readers import Corpus
from textclf.readers.chunks import read_in_parts
from textclf.readers.columns.names import label_rank
from textclf.readers.columns.votes import LABEL_STUDIO
from textclf.readers.corpus import settled_layout
from textclf.readers.labels.missing import refuse_nan_labels
from textclf.readers.options import Request
from textclf.readers.read import make_request, read_request
from textclf.readers.targets import read_targets
from textclf.settings import STREAM_MEGABYTES
from textclf.support.bundled import sample_path

logger = logging.getLogger("textclf")

Data = TypeVar("Data", bound=Dataset)


def open_dataset(source: str | list[str], megabytes: float = STREAM_MEGABYTES, **options: Any) -> Dataset:
    """`options` are the keywords of `textclf.read`. Files of more than `megabytes` in all go to the cache.

    Several targets are read in memory: those of `like`, or else `targets`, as `read_targets` takes them.
    """
    label_names, merge_case = options.pop("label_names", None), options.pop("merge_label_case", None)
    targets = options.pop("targets", None)
    request = _labelled_request(options, label_names)
    if known := request.earlier.get("targets"):
        targets = {name: layout.get("multi_label") for name, layout in known.items()}
    if targets and not request.predicting:
        return from_corpora(read_targets(source, request, targets, label_names, merge_case))
    cached = read_if_large(source, request, megabytes, label_names, merge_case)
    return cached or Examples.from_corpus(read_request(source, request, label_names, merge_case))


def _labelled_request(options: dict[str, Any], label_names: object) -> Request:
    """Numbers that are yet to be named cannot be compared with a model's labels."""
    request = make_request(**options)
    return request if label_names is None else replace(request, earlier=settled_layout(request.earlier, {}))


def read_to_predict(source: str, **options: Any) -> Iterator[Corpus]:
    """The texts, a part at a time, whatever their size. Each kind of warning is logged once."""
    for name in ("label_names", "merge_label_case"):
        options.pop(name, None)
    logged, row_count, part = set[str](), 0, None
    for part in read_in_parts(source, make_request(**options, labels="ignore")):
        logged |= {item.code for item in warn_all(item for item in part.warnings if item.code not in logged)}
        row_count += len(part)
        yield part
    if part is not None:
        logger.info("Read %s", part.describe(row_count))


def read_texts(source: str, **options: Any) -> Corpus:
    """Every record with its columns."""
    label_names, _ = options.pop("label_names", None), options.pop("merge_label_case", None)
    pool = read_request(source, _labelled_request({**options, "labels": "ignore"}, label_names))
    logger.info("Read %s", pool.describe())
    warn_all(pool.warnings)
    return pool


def read_pool(source: str, **options: Any) -> tuple[Corpus, Examples]:
    """Every record with its columns, and those that people have labelled already."""
    pool, nothing = read_texts(source, **options), Examples.unlabelled(Rows([]), source)
    targets = (options.get("like") or {}).get("targets")
    # A column that only looks like labels, such as a channel, must not hide its rows.
    asked = options.get("label_column") or options.get("labels_from")
    remembered = (options.get("like") or {}).get("label_columns", ())
    names = [
        name for name in pool.layout.get("label_columns", ()) if name in remembered or label_rank(str(name)) in (0, 2)
    ]
    if source == "-" or not (asked or names or targets or pool.format == LABEL_STUDIO):
        return pool, nothing
    # With no limit on its size, it is all in memory.
    data = cast(Examples, open_dataset(source, math.inf, **options, labels="optional"))
    is_whole = [not targets or len(row) == len(targets) for row in data.labels.values]
    return pool, data.take(np.flatnonzero(is_whole & ~data.rows.are_from("model"))) if is_whole else nothing


def open_sample(file_name: str, shown_name: str, **options: object) -> Dataset:
    """A split of the bundled sample, which the commands use when they are given no data."""
    data = open_dataset(sample_path(file_name), STREAM_MEGABYTES, **options)
    data.about.source = shown_name
    return data


def announce(data: Dataset, *, uses_labels: bool = True) -> Dataset:
    """Log how the data was read, and the reader's warnings. Labels that may be missing ones are refused."""
    if uses_labels:
        refuse_nan_labels(data.about)
    logger.info("Read %s", data.about.describe(len(data), data.skipped_count))
    warn_all(data.about.warnings)
    return data


def in_memory(data: Dataset, purpose: str, megabytes: float = STREAM_MEGABYTES) -> Examples:
    """The data, or a sample of large data, with a warning that `purpose` uses only that."""
    _, sample = data.sample(megabytes)
    if len(sample) == len(data):
        return sample
    message = f"{purpose} uses a random {len(sample):,} of the {len(data):,} rows of {sample.name}."
    warnings = [*sample.about.warnings, warn("rows_sampled", message)]
    return replace(sample, about=replace(sample.about, warnings=warnings))


def representative(data: Data, purpose: str) -> tuple[Data | Examples, list[Finding]]:
    """The rows that stand for the texts that a model will meet. Only those may serve `purpose`, such as "validate"."""
    if data.is_representative:
        return data, []
    whole = in_memory(data, "This")
    kept = np.flatnonzero(whole.rows.is_representative)
    message = (
        f"{len(whole) - len(kept):,} of the {len(whole):,} rows of {whole.name} were picked for being hard, made up or "
        f"labelled by a model, so they cannot {purpose} one."
    )
    if not len(kept):
        raise InputError(f"{message} Label a random sample of the texts.")
    return whole.take(kept), [Finding("rows_left_out", f"{message} They are left out.")]
