"""Reads several columns of labels from one source, each as if it were the only one."""

from collections.abc import Mapping
from dataclasses import replace

from textclf.errors import InputError, option
from textclf.findings import about_target
from textclf.readers.columns.choose import ColumnChooser
from textclf.readers.corpus import Corpus, Layout, layout_for_target
from textclf.readers.labels.names import LabelNames
from textclf.readers.options import Request
from textclf.readers.read import Readable, read_tables
from textclf.readers.table import listed

_ABOUT_TEXTS = ("text_columns", "pair_column", "feature_columns")


def read_targets(
    source: Readable,
    request: Request,
    several_labels: Mapping[str, bool | None],
    label_names: LabelNames | None = None,
    merge_label_case: bool | None = None,
) -> dict[str, Corpus]:
    """For each target, the rows that have it. `several_labels` says of each whether a row may, if that is known.

    Data for a trained model may lack some of its targets altogether. One without any has the texts, under "".
    """
    _require_flags_for_every_target(request, label_names)
    names = list(several_labels)
    whole = read_tables(source, replace(request, label_column=names[0]))
    choosers = [ColumnChooser(table, request) for table in whole.tables]
    earlier = Layout(targets={}) | request.earlier
    found: dict[str, Corpus] = {}

    def corpus_of(name: str | None, tables: list, layout: Layout) -> Corpus:
        is_multi = several_labels.get(name or "")
        own = replace(
            request,
            label_column=name,
            other_targets=tuple(other for other in names if other != name),
            labels="optional" if name else "ignore",
            label_separator=None if is_multi is False else request.label_separator,
            empty_lists=request.empty_lists or ("keep" if is_multi else None),
            earlier=layout,
        )
        return replace(whole, tables=[table.copy() for table in tables], request=own).corpus(None, merge_label_case)

    for name in names:
        tables = [chooser.table for chooser in choosers if chooser.has_column(name)]
        if not tables and name in earlier["targets"]:
            continue
        with about_target(name if tables else None):
            corpus = corpus_of(name, tables or whole.tables, layout_for_target(earlier, name))
        if corpus.labels is not None:
            found[name] = corpus
            earlier |= {key: value for key, value in corpus.layout.items() if key in _ABOUT_TEXTS}  # type: ignore[typeddict-item]
        elif name not in earlier["targets"]:
            raise InputError(
                f"{corpus.source}: no row has a label in {name!r}. Fill some in, or leave that target out."
            )
    texts = corpus_of(None, whole.tables, earlier)
    if not found and request.labels == "required":
        raise InputError(f"{texts.source}: no row has a label in {listed(names)}, which the model predicts. Add them.")
    return {"": texts, **found}


def _require_flags_for_every_target(request: Request, label_names: LabelNames | None) -> None:
    given = {
        "label_column": request.label_column,
        "label_names": label_names,
        "labels_from": request.labels_from,
        "parent_column": request.parent_columns,
    }
    if unfit := [name for name, value in given.items() if value]:
        remedy = f"Name one with {option('target')}" if "targets" in request.earlier else "Leave it out"
        raise InputError(f"{option(unfit[0])} is about one column of labels, and there are several targets. {remedy}.")
