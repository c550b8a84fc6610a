"""Takes the chosen columns out of a Table, and accounts for every row that has no label."""

from collections import Counter
from collections.abc import Sequence
from typing import cast

from textclf.errors import InputError, option
from textclf.readers import options
from textclf.readers.columns.choose import Choice, ColumnChooser
from textclf.readers.columns.feature_columns import feature_values
from textclf.readers.columns.header import could_be_header
from textclf.readers.columns.names import LABELLED_BY, SUGGESTED_AS
from textclf.readers.columns.numbers import RELEASED_GUESS
from textclf.readers.columns.overflow import refuse_swallowed_rows, repair_overflow
from textclf.readers.columns.own_files import by_a_model, read_back
from textclf.readers.columns.profile import NUMBER, Profile, word_count
from textclf.readers.columns.repeated import gather_labels, hold_their_names, without_copies
from textclf.readers.columns.unusable import drop_unusable_rows
from textclf.readers.columns.votes import count_votes
from textclf.readers.corpus import Cell, Corpus, Layout, Source, Text, column_name
from textclf.readers.labels.keys import clean_label, visible
from textclf.readers.labels.markup import markup_labels
from textclf.readers.labels.names import name_numbered_labels
from textclf.readers.labels.parse import RowLabels, is_written_list, read_labels
from textclf.readers.options import Request
from textclf.readers.table import EMPTY_ROW, SURROGATE, Table, cell_text, counted, listed, shorten, show_lines

NO_LABEL = "the label is empty"


def extract_corpus(table: Table, request: Request) -> Corpus | None:
    """None if the table has no rows. Skipped rows and warnings are added to the table."""
    count_votes(table, request)
    request = read_back(table, request)
    if not request.predicting:
        table.drop(table.unanswered)
    if not table.columns:
        table.drop(dict.fromkeys(range(len(table)), EMPTY_ROW))
    if not len(table):
        return None
    choice = ColumnChooser(table, request).choose()
    repair_overflow(table, choice, request)
    refuse_swallowed_rows(table, choice, choice.text[-1])
    if choice.pair is not None:
        refuse_swallowed_rows(table, choice, choice.pair)
    drop_unusable_rows(table, choice, request)
    if not len(table):
        return None
    label_columns = choice.label
    if len(label_columns) > 1 and not request.predicting and (choice.is_list or hold_their_names(table, label_columns)):
        gather_labels(table, label_columns)
        label_columns = label_columns[:1]
    labels, multi_label, label_names = None, False, {}
    if choice.label and not request.predicting:
        label_names = name_numbered_labels(table, choice.label[0], request)
        if not len(table):
            return None
        labels, multi_label = read_labels(table, label_columns, request)
        labels = _without_missing(table, labels, request)
        if table.names is None and request.header is None:
            _warn_of_possible_header(table, choice)
        if table.names is None and request.detects_format and request.label_column is None:
            _refuse_markup(table, choice.label[0])
    elif request.labels == "required":
        raise _no_labels_error(table)
    layout = Layout(format=table.format, header=table.names is not None, width=len(table.columns))
    if label_names:
        layout["label_names"] = label_names
    if table.separator and table.separator in (request.separator, request.earlier.get("separator")):
        layout["separator"] = table.separator
    if not table.fixed:
        layout["text_columns"] = table.references(choice.text)
        layout["label_columns"] = table.references(choice.label)
    if choice.pair is not None:
        layout["pair_column"] = table.reference(choice.pair)
    texts = _texts(table, choice.text)
    paired = texts if choice.pair is None else list(zip(texts, _pairs(table, choice.pair), strict=True))
    features, parents = None, None
    if choice.features:
        cells = [table.columns[column] for column in choice.features]
        mark = RELEASED_GUESS if request.as_released and not request.earlier else request.decimal_mark
        features, layout["feature_columns"] = feature_values([*choice.features.values()], cells, table.place, mark)
    if choice.parents and labels is not None:
        layout["parent_columns"] = [table.reference(column) for column in choice.parents]
        parents = list(zip(*(map(clean_label, table.strings(column)) for column in choice.parents), strict=True))
    return Corpus(
        texts=paired,
        features=features,
        parents=parents,
        # Only a DataFrame's labels can be other than strings.
        labels=cast(list[str] | list[list[str]] | None, labels),
        source=table.name,
        format=table.format,
        multi_label=multi_label,
        groups=None if choice.group is None else _groups(table, choice.group),
        times=None if choice.time is None else list(table.columns[choice.time]),
        layout=layout,
        choice=_describe_choice(table, choice, labelled=labels is not None),
        columns=_all_columns(table) if request.predicting else None,
        sources=_sources(table),
        model_answers=_model_answers(table, choice),
        origins=[(0, table.origin)],
    )


def _no_labels_error(table: Table) -> InputError:
    found = f"{table.name}: found texts but no labels (read as {table.fixed})."
    remedy = "Give each text a label, as in a CSV with the columns text and label. If the labels are there, say how"
    if table.format == "documents":
        return InputError(f"{found} {remedy} with {option('format', 'file-per-class')}.")
    lines = table.strings(0)[:300]
    separator = option("separator", _likely_separator(lines) or "CHARACTER")
    return InputError(
        f"{found} It begins:\n{show_lines(lines)}\n{remedy}: {separator} if that "
        f"stands between text and label, {option('format', 'label-first')} if each line starts with its label, or "
        f"{option('labels_from', 'FILE')} if they are in a file of their own."
    )


def _likely_separator(lines: list[str]) -> str | None:
    """A mark that every line has, with something like a label before the first one or after the last."""
    marks = [mark for mark in dict.fromkeys(lines[0][:1000]) if not mark.isalnum() and not mark.isspace()]
    for mark in reversed([mark for mark in marks if all(mark in line for line in lines)]):
        ends = [line.partition(mark)[0] for line in lines], [line.rpartition(mark)[2] for line in lines]
        if any(found.label_like and found.words < 2 and found.distinct > 1 for found in map(Profile, ends)):
            return mark
    return None


def _refuse_markup(table: Table, column: int) -> None:
    """With no header and no flag, only the labels themselves can show that the lines are rows of a table."""
    if table.separator and (found := markup_labels(Counter(cell.strip() for cell in table.strings(column)[:5000]))):
        if all(map(is_written_list, found)):
            return
        lines = [table.separator.join(table.row(row)) for row in range(min(3, len(table)))]
        raise InputError(
            f"{table.name}: split at {table.separator!r}, its labels would be {listed(found, 3)}, which look like code "
            f"or markup. It begins:\n{show_lines(lines)}\nExport the texts and labels as CSV or JSON Lines. If those "
            f"are the labels, add {option('label_column', column + 1)}; if each line is one text, "
            f"{option('format', 'lines')}."
        )


def _warn_of_possible_header(table: Table, choice: Choice) -> None:
    if len(table) < 3:
        return
    first, labels, texts = table.row(0), table.columns[choice.label[0]], table.columns[choice.text[0]]
    label = cell_text(labels[0])
    if not could_be_header(first) or NUMBER.fullmatch(label):
        return
    if labels.count(labels[0]) == 1:
        doubt = f"no other row has the label {shorten(label)!r}"
    elif word_count(cell_text(texts[0])) <= 1 and all(word_count(cell_text(text)) > 2 for text in texts[1:200]):
        doubt = f"its text, {shorten(cell_text(texts[0]))!r}, is one word unlike those below"
    else:
        return
    remedy = f"If it is a header, add {option('header', True)}."
    table.warn("possible_header", f"{table.place(0)}: read as data, but {doubt}. {remedy}")


def _describe_choice(table: Table, choice: Choice, *, labelled: bool) -> str:
    words = table.fixed or "text from " + " + ".join(dict.fromkeys(map(table.column_title, choice.text)))
    if choice.pair is not None:
        words += f", pair from {table.column_title(choice.pair)}"
    if labelled and not table.fixed:
        words += ", label from " + shorten(", ".join(dict.fromkeys(map(table.column_title, choice.label))), 100)
    if labelled and choice.parents:
        words += ", under " + " > ".join(map(table.column_title, choice.parents))
    if choice.features:
        features = (f"{column_name(one['column'])!r} ({one['kind']})" for one in choice.features.values())
        words += ", features from " + ", ".join(features)
    if choice.time is not None:
        words += f", time from {table.column_title(choice.time)}"
    return words if choice.group is None else f"{words}, group from {table.column_title(choice.group)}"


def _pairs(table: Table, column: int) -> list[str]:
    pairs = _texts(table, [column])
    if empty := [row for row, pair in enumerate(pairs) if not pair.strip()]:
        message = f"The pair is empty in {counted(len(empty), 'row')} (first: {table.place(empty[0])})."
        table.warn("empty_pairs", f"{message} Fill in {table.column_title(column)} if that is not meant.")
    return pairs


def _texts(table: Table, columns: list[int]) -> list[str]:
    parts = [_text_column(table, column) for column in without_copies(table, columns)]
    texts = parts[0] if len(parts) == 1 else [" ".join(filter(None, cells)) for cells in zip(*parts, strict=True)]
    if max(map(len, texts), default=0) > options.MAX_TEXT_CHARACTERS:
        row = next(row for row, text in enumerate(texts) if len(text) > options.MAX_TEXT_CHARACTERS)
        raise InputError(
            f"{table.place(row)}: the text has {len(texts[row]):,} characters; the limit is "
            f"{options.MAX_TEXT_CHARACTERS:,}. Split it, or look for a quotation mark that is never closed."
        )
    # JSON can spell half of an emoji, which no tokenizer accepts.
    if table.typed and (broken := [r for r, t in enumerate(texts) if not t.isascii() and SURROGATE.search(t)]):
        for row in broken:
            texts[row] = SURROGATE.sub("\ufffd", texts[row])
        message = f"Broken characters in {counted(len(broken), 'text')} became \ufffd (first: {table.place(broken[0])})"
        table.warn("undecodable_bytes", f"{message}. The export probably cut an emoji in half.")
    return texts


def _text_column(table: Table, column: int) -> list[str]:
    if not table.typed:
        return table.strings(column)
    # A list of strings is a text in tokens or in paragraphs.
    lists = (row for row, cell in enumerate(table.columns[column]) if type(cell) is list and len(cell) > 1)
    if (row := next(lists, None)) is not None:
        message = f"{table.place(row)}: {table.column_title(column)} holds a list, which is joined into one text."
        table.warn("joined_texts", f"{message} If the items are separate texts, add {option('format', 'intents')}.")
    return [
        " ".join(cell) if type(cell) is list and all(isinstance(part, str) for part in cell) else cell_text(cell)
        for cell in table.columns[column]
    ]


def _without_missing(table: Table, labels: list[RowLabels], request: Request) -> list[RowLabels] | None:
    """Refuse or skip the rows without a label. None if labels are optional and no row has one."""
    if all(labels) or None not in labels:
        return labels
    missing = [row for row, label in enumerate(labels) if label is None]
    if request.labels == "required":
        others = f" It is also empty in {counted(len(missing) - 1, 'more row')}." if len(missing) > 1 else ""
        raise InputError(f"{table.place(missing[0])}: the label is empty.{others} Fill it in or remove the row.")
    if len(missing) == len(labels):
        return None
    message = f"The label is empty in {counted(len(missing), 'row')} (first: {table.place(missing[0])})."
    table.warn("missing_labels", f"{message} Fill them in or remove the rows before training.")
    table.drop(dict.fromkeys(missing, NO_LABEL))
    return [label for label in labels if label is not None]


def _sources(table: Table) -> list[Source] | None:
    if not {SUGGESTED_AS, LABELLED_BY} & {*(names := table.names or [])}:
        return None
    reasons = table.strings(names.index(SUGGESTED_AS)) if SUGGESTED_AS in names else [""] * len(table)
    sources: dict[str, Source] = {"": "given", "random": "random"}
    rows = zip(by_a_model(table), reasons, strict=True)
    return ["model" if is_models else sources.get(reason.strip(), "picked") for is_models, reason in rows]


def _model_answers(table: Table, choice: Choice) -> dict[Text, RowLabels] | None:
    if table.model_answers is None:
        return None
    asked, answers = table.model_answers
    texts = _texts(asked, choice.text)
    paired = texts if choice.pair is None else zip(texts, _texts(asked, [choice.pair]), strict=True)
    return dict(zip(paired, answers, strict=True))


def _groups(table: Table, column: int) -> list[str]:
    # A row without a group is related to no other, so it gets one of its own.
    return [visible(cell) or f"({table.place(row)})" for row, cell in enumerate(table.strings(column))]


def _all_columns(table: Table) -> dict[str, Sequence[Cell]]:
    columns: dict[str, Sequence[Cell]] = {}
    for position, cells in enumerate(table.columns, 1):
        name = table.names[position - 1] if table.names else ""
        name = name or ("text" if len(table.columns) == 1 else f"column_{position}")
        while name in columns:
            name += f"_{position}"
        columns[name] = cells
    return columns
