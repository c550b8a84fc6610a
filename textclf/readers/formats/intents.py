"""Gives each text a row where a record holds a label and a list of its texts, as a chatbot's intents do."""

from textclf.readers.columns.names import label_rank, name_key, text_rank
from textclf.readers.columns.profile import Profile
from textclf.readers.corpus import Cell
from textclf.readers.options import Request
from textclf.readers.table import Table

_LISTS_OF_TEXTS = {"patterns", "examples", "utterances", "samples", "training_phrases", "sample_utterances"}
_FORMAT = "intents"


def spread_texts(table: Table, request: Request) -> None:
    """Leave the table as it is if its lists are labels, or the words or paragraphs of one text."""
    column = _column_of_lists(table, request)
    if column is None:
        return
    table.drop({row: "its list of texts is empty" for row, cell in enumerate(table.columns[column]) if not cell})
    lists = [_texts_in(cell) for cell in table.columns[column]]
    table.take([row for row, texts in enumerate(lists) for _ in texts])
    table.columns[column] = [text for texts in lists for text in texts]
    table.format, table.text_column = _FORMAT, column


def _column_of_lists(table: Table, request: Request) -> int | None:
    names = table.names or []
    lists = [
        column
        for column, cells in enumerate(table.columns)
        if label_rank(names[column]) is None and any(cells) and all(not cell or _is_list(cell) for cell in cells)
    ]
    remembered = [column for column in request.earlier.get("text_columns", ()) if column in names]
    asked = [str(column) for column in request.text_columns or remembered]
    named = [column for column in lists if name_key(names[column]) in _LISTS_OF_TEXTS]
    if asked:
        lists = [column for column in lists if asked in ([names[column]], [str(column + 1)])]
    elif any(text_rank(name) == 0 for column, name in enumerate(names) if column not in lists):
        return None
    else:
        lists = named or [column for column in lists if text_rank(names[column]) is not None] or lists
    if len(lists) != 1:
        return None
    known_format = request.format or request.earlier.get("format")
    if known_format == _FORMAT or (lists[0] in named and request.format is None):
        return lists[0]
    is_new_data = not request.follows_earlier_file and not request.predicting
    return lists[0] if is_new_data and _has_one_record_per_label(table, lists[0]) else None


def _has_one_record_per_label(table: Table, column: int) -> bool:
    """Joined, such records would give one text for each label, from which nothing can be learned."""
    texts = Profile([text for cell in table.columns[column][:100] for text in _texts_in(cell)])
    names = table.names or []
    scalars = [other for other, cells in enumerate(table.columns) if not isinstance(cells[0], list | dict)]
    labels = [other for other in scalars if label_rank(names[other]) is not None] or scalars
    distinct = bool(labels) and all(len(set(table.strings(other))) == len(table) for other in labels)
    return distinct and texts.words > 1.2 and len(table) > 1


def _is_list(cell: Cell) -> bool:
    return isinstance(cell, list) and len(_texts_in(cell)) == len(cell)


def _texts_in(cell: Cell) -> list[str]:
    """An item is a text, or an object with a `text`."""
    items = (item.get("text") if isinstance(item, dict) else item for item in cell) if isinstance(cell, list) else ()
    return [item for item in items if isinstance(item, str)]
