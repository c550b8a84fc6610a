"""Chooses the columns of texts and labels: as asked, else as a model remembers, else by name, else by content."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from textclf.errors import InputError, option
from textclf.readers.columns.feature_columns import detect_kind, split_kind
from textclf.readers.columns.names import is_identifier, is_pair, is_sure_label, label_rank, name_key, text_rank
from textclf.readers.columns.profile import Profile
from textclf.readers.columns.repeated import are_one_field, columns_by_name
from textclf.readers.columns.votes import LABEL_STUDIO
from textclf.readers.corpus import Column, FeatureColumn
from textclf.readers.labels.keys import INDICATORS, label_key
from textclf.readers.options import Request
from textclf.readers.table import Table, cell_text, listed, shorten

_SAMPLE_CELLS = 30_000
_SHOWN_COLUMNS = 20
_RECOUNTED_ROWS = 300_000
_LONGEST_LABEL = 80
_BETWEEN_LABELS = re.compile(r"""[][{}()'",;|#>，、]""")


@dataclass(frozen=True)
class Choice:
    """The index of the column or columns in each role."""

    text: list[int]
    #: No column, one, or several: those of a list, or 0/1 columns that are each named after a label.
    label: list[int]
    group: int | None
    pair: int | None = None
    features: dict[int, FeatureColumn] = field(default_factory=dict)
    parents: list[int] = field(default_factory=list)
    #: Whether the label columns share a name, and each holds one of a row's labels.
    is_list: bool = False
    time: int | None = None


def _text_rank(name: str) -> int | None:
    """A report puts a path before each name: "Helpdesk Tickets Comment Body"."""
    return text_rank(" ".join(name.split()[-3:]) if name.istitle() else name)


def _loose(label: str) -> str:
    return label_key(unicodedata.normalize("NFKC", label)).casefold()


class ColumnChooser:
    def __init__(self, table: Table, request: Request) -> None:
        self.table, self.request = table, request
        self.names = table.names or [""] * len(table.columns)
        self.every_column = list(range(len(self.names)))
        self.repeated = columns_by_name(self.names)
        size = max(50, min(3000, _SAMPLE_CELLS // max(1, len(table.columns))))
        # Spread over the whole table, because files are often sorted by label; in runs, so that labels repeat.
        starts = range(0, len(table), max(10, len(table) * 10 // size))
        rows = [row for start in starts for row in range(start, min(start + 10, len(table)))]
        whole = [row for row in rows if row not in table.overflow] or rows
        self.samples = [[cell_text(column[row]) for row in whole] for column in table.columns]
        self.profiles = [Profile(sample) for sample in self.samples]
        for index, column in enumerate(table.columns if len(whole) * 2 < len(rows) else []):
            # Most texts spilled, but the columns to their left are right in every row.
            everywhere = Profile([cell_text(column[row]) for row in rows])
            self.profiles[index] = everywhere if everywhere.label_like else self.profiles[index]
        for first, same in self.repeated.items():
            cells = zip(*(self.samples[column] for column in same), strict=True)
            self.profiles[first] = Profile([next(filter(None, row), "") for row in cells])
        #: The columns without a name that few rows fill.
        self.notes = [c for c in self.every_column if not self.names[c] and self.profiles[c].sparse]
        evident = any(label_rank(name) == 0 for name in self.names)
        evident = evident or any(found.label_like and found.distinct > 1 for found in self.profiles)
        if len(rows) < len(table) and not table.fixed and not evident:
            for index in self.every_column[:_SHOWN_COLUMNS]:
                self._recount(index)

    def _recount(self, column: int) -> None:
        """With thousands of classes, a label that occurs once in the sample may repeat in the rest of the table."""
        found, sample = self.profiles[column], set(self.samples[column])
        if found.repeats or not found.filled or found.length > _LONGEST_LABEL:
            return
        counts = Counter(filter(sample.__contains__, islice(self.table.strings(column), _RECOUNTED_ROWS)))
        if sum(count > 1 for count in counts.values()) > 0.7 * len(counts):
            found.singletons = 0

    def choose(self) -> Choice:
        request, fixed = self.request, self.table.fixed
        pair = self._pair()
        text = [found for column in request.text_columns for found in self._find_all(column, "text_column")]
        group = None if request.group_column is None else self._find(request.group_column, "group_column")
        time = None if request.time_column is None else self._find(request.time_column, "time_column")
        label = self._asked_labels()
        features, parents = self._features(), self._parents()
        if fixed:
            return Choice(text or [0], label or ([1] if "label" in self.names else []), group, time=time)
        if set(text) & set(label):
            remedy = f"Change {option('text_column')} or {option('label_column')}."
            raise self._error("the texts and the labels cannot be the same column", remedy)
        if pair is not None and pair in (*text, *label):
            role = "text" if pair in text else "label"
            cause = f"{self.table.column_title(pair)} cannot be both the pair and the {role}"
            raise self._error(cause, f"Give {option('pair_column')} a column of its own.")
        roles = Counter([*{*text, *label, pair}, *features, *parents])
        if twice := [column for column, count in roles.items() if count > 1 and column is not None]:
            cause = f"{self.table.column_title(twice[0])} cannot be a feature or a parent, and something else too"
            raise self._error(cause, "Name each column once.")
        targets = [column for name in request.other_targets for column in self._whole(self._lookup(name))]
        if twice := [column for column in targets if column in roles]:
            cause = f"{self.table.column_title(twice[0])} cannot be a target and something else too"
            raise self._error(cause, "Name each column once.")
        taken = {*roles, *targets, group, time}
        # A repeated name is judged by its first column.
        taken.update(column for same in self.repeated.values() for column in same[1:] if same[0] not in roles)
        # A pair leaves the same choice between the other columns as a table without it would.
        two_columns = len(self.names) - len(self.notes) - (pair is not None) - len(features) - len(parents) == 2
        free = [column for column in self.every_column if column not in taken]
        unasked = [column for column in free if column not in self.table.questions]
        evident = [column for column in free if column == self.table.text_column]
        text = text or evident or self._remembered_text(free) or self._whole(self._guess_text(unasked, two_columns))
        free = [column for column in free if column not in text]
        label = label or self._choose_label(free, two_columns)
        unused = [column for column in free if column not in label]
        suggested = self._warn_of_unused_pair(unused) if pair is None and not request.follows_earlier_file else None
        if not request.text_columns and not request.follows_earlier_file:
            self._warn_of_unused_text(text, [column for column in unused if column != suggested])
        if not request.text_columns:
            self._warn_of_missing("text", text, text_rank)
        if request.label_column is None and not request.predicting and not self.table.questions:
            self._warn_of_missing("label", label, label_rank)
        is_list = bool(label) and label == self.repeated.get(label[0])
        samples = [self.samples[column] for column in label]
        if is_list and not request.predicting and not are_one_field(self.names[label[0]], samples):
            cause = f"several columns are called {self.names[label[0]]!r}, and they are not one list of labels"
            raise self._error(cause, f"Use a position: {option('label_column', label[0] + 1)}.")
        return Choice(text, label, group, pair, features, parents, is_list, time)

    def has_column(self, column: Column) -> bool:
        return bool(self._lookup(column))

    def _whole(self, columns: list[int]) -> list[int]:
        """With the other columns of the same names."""
        return [same for column in columns for same in self.repeated.get(column, [column])]

    def _find_all(self, column: Column, keyword: str) -> list[int]:
        """A name stands for every column that has it, and a position for one."""
        first = next((at for at in self._lookup(column) if not str(column).strip().isdecimal()), None)
        return self.repeated[first] if first in self.repeated else [self._find(column, keyword)]

    def _lookup(self, column: Column) -> list[int]:
        wanted = str(column)
        matches = [index for index, name in enumerate(self.names) if name and name == wanted]
        if not matches and wanted.strip().isdecimal() and len(wanted) < 9:
            return [int(wanted) - 1] if 1 <= int(wanted) <= len(self.names) else []
        key = name_key(wanted).replace("_", "")
        return matches or [c for c in self.every_column if key and name_key(self.names[c]).replace("_", "") == key]

    def _find(self, column: Column, keyword: str) -> int:
        matches = self._lookup(column)
        if len(matches) == 1:
            return matches[0]
        if matches:
            remedy = f"Use a position: {option(keyword, matches[0] + 1)}."
            raise self._error(f"several columns are called {column!r}", remedy)
        near = difflib.get_close_matches(str(column), self.names, 1)
        kinds = "a name or a position" if self.table.names else "a position"
        remedy = f"Give {option(keyword)} {kinds} from 1 to {len(self.names)}."
        raise self._error(f"there is no column {column!r}", f"Did you mean {near[0]!r}?" if near else remedy)

    def _pair(self) -> int | None:
        """The column asked for or remembered. It is never guessed: a wrong one would change every answer."""
        asked, remembered = self.request.pair_column, self.request.earlier.get("pair_column")
        if asked is None and remembered is None:
            return None
        if self.table.fixed:
            cause = "a pair was asked for" if asked is not None else "the earlier data had pairs of texts"
            raise InputError(
                f"{self.table.name}: {cause}, but this has no columns (read as {self.table.fixed}). "
                f"Give a table or JSON records, and name the column of second texts with {option('pair_column')}."
            )
        if asked is not None:
            return self._find(asked, "pair_column")
        if found := self._find_remembered([self.request.earlier["pair_column"]], self.every_column):
            return found[0]
        cause = f"the earlier data had its pairs in column {remembered!r}, which cannot be identified here"
        raise self._error(cause, f"Add that column, or name the one to use with {option('pair_column')}.")

    def _features(self) -> dict[int, FeatureColumn]:
        """Those that a model remembers, which must all be there, and those asked for."""
        table, features = self.table, dict[int, FeatureColumn]()
        for feature in self.request.earlier.get("feature_columns", ()):
            if not (found := self._find_remembered([feature["column"]], self.every_column)) or table.fixed:
                cause = f"the model also reads the column {feature['column']!r}, which is missing here"
                raise self._error(cause, "Add that column. Its cells may be empty.")
            features[found[0]] = feature
        for asked in self.request.feature_columns:
            name, kind = (str(asked), None) if self._lookup(asked) else split_kind(str(asked))
            column = self._find_beside_text(name, "feature_columns" if self.request.from_fit else "feature_column")
            if column not in features:
                kind = kind or detect_kind(table.columns[column])
                features[column] = FeatureColumn(column=table.reference(column), kind=kind)
            elif kind not in (None, earlier := features[column]["kind"]):
                raise InputError(
                    f"{table.name}: {name!r} was a {earlier} before, and must stay one. Leave :{kind} out."
                )
        return features

    def _parents(self) -> list[int]:
        """Remembered ones may be missing, since a model knows the parents of its labels."""
        request = self.request
        if request.predicting:
            return []
        if request.parent_columns:
            return [self._find_beside_text(column, "parent_column") for column in request.parent_columns]
        remembered = [] if self.table.fixed else request.earlier.get("parent_columns", [])
        return self._find_remembered(remembered, self.every_column)

    def _find_beside_text(self, column: Column, keyword: str) -> int:
        if self.table.fixed:
            raise InputError(
                f"{self.table.name}: it has no columns for {option(keyword)} (read as {self.table.fixed}). "
                "Give a table or JSON records."
            )
        return self._find(column, keyword)

    def _asked_labels(self) -> list[int]:
        asked = self.request.label_column
        if asked is None or (self.request.predicting and not self._lookup(asked)):
            return []
        parts = [asked] if self._lookup(asked) else str(asked).split(",")
        return [found for part in parts for found in self._find_all(part, "label_column")]

    def _find_remembered(self, columns: list[Column], free: list[int]) -> list[int]:
        """Where the columns of an earlier table are in this one: all of them, or none."""
        layout = self.request.earlier
        # A position means the same only in a table of the same shape, give or take its notes.
        widths = range(len(self.names) - len(self.notes), len(self.names) + 1)
        same_shape = layout.get("width") in widths and layout.get("header") == (self.table.names is not None)
        found = []
        for column in columns:
            matches = self._lookup(column) if isinstance(column, str) or same_shape else []
            whole = self._whole(matches[:1]) if isinstance(column, str) else matches
            if not matches or matches[0] not in free or not set(matches) <= set(whole):
                return []
            found += whole
        return list(dict.fromkeys(found))

    def _remembered_text(self, free: list[int]) -> list[int]:
        chosen = self._find_remembered(self.request.earlier.get("text_columns") or [], free)
        if self.table.names is None and chosen:
            # The same two columns may come in the other order.
            mine = [self.profiles[column] for column in chosen]
            elsewhere = any(self.profiles[column].prose for column in free if column not in chosen)
            if all(one.numeric for one in mine) or (elsewhere and not any(one.prose for one in mine)):
                return []
        return chosen

    def _by_name(self, free: list[int], rank: Callable[[str], int | None]) -> list[int]:
        ranks = {column: found for column in free if (found := rank(self.names[column])) is not None}
        return [column for column, found in ranks.items() if found == min(ranks.values())]

    def _guess_text(self, free: list[int], two_columns: bool) -> list[int]:
        profiles = self.profiles
        worded = [c for c in free if profiles[c].filled and not profiles[c].numeric and not profiles[c].dates]
        worded = [column for column in worded if column not in self.notes] or worded
        prose = [column for column in worded if profiles[column].prose]
        # "Subject" or "Question" may head a column of labels, and "Review" a column of stars.
        plausible = [c for c in worded if c in prose or not prose or not (profiles[c].repeats or profiles[c].codes)]
        named = self._by_name([c for c in free if c in plausible or text_rank(self.names[c]) == 0], _text_rank)
        if rivals := [c for c in prose if named and c not in named and self._rivals_text(c, named[0])]:
            raise self._several_texts_error(sorted([*named, *rivals]))
        unnamed = [c for c in worded if label_rank(self.names[c]) is None and not is_identifier(self.names[c])]
        candidates = named or [c for c in prose if c in unnamed] or unnamed or prose or (free if len(free) == 1 else [])
        if len(candidates) == 2 and two_columns:
            # One of the two is the label, however long.
            candidates = [c for c in candidates if not (profiles[c].repeats and len(prose) == 2)] or candidates
        if len(candidates) > 1:
            candidates = [c for c in candidates if not (profiles[c].id_like or profiles[c].label_words)] or candidates
            most = max(profiles[column].distinct for column in candidates)
            longest = max(profiles[column].length for column in candidates)
            # A column of long labels has far fewer values than the texts have.
            candidates = [c for c in candidates if profiles[c].distinct * 1.5 > most or profiles[c].length == longest]
        if len(candidates) == 2 and two_columns and not named and not prose:
            by_length = sorted(candidates, key=lambda column: profiles[column].length)
            if profiles[by_length[1]].length >= 1.5 * profiles[by_length[0]].length:
                return by_length[1:]
        if len(candidates) == 1:
            return candidates
        if not candidates:
            raise self._error("no column looks like text", f"Name it with {option('text_column')}.")
        raise self._several_texts_error(candidates)

    def _rivals_text(self, column: int, named: int) -> bool:
        """Whether a column has so much more text that the other's better name does not settle the choice."""
        own, other = self.profiles[column], self.profiles[named]
        if text_rank(self.names[named]) == 0 or own.distinct * 1.5 < other.distinct:
            return False
        if _text_rank(self.names[column]) is None:
            return other.sparse and not own.sparse and not own.label_like
        return own.filled > other.filled + 0.1 * own.rows or (own.length > other.length and not own.sparse)

    def _several_texts_error(self, candidates: list[int]) -> InputError:
        shown = self.table.references(self._whole(candidates[:3]))
        fullest = max(candidates, key=lambda column: self.profiles[column].filled * self.profiles[column].length)
        one = self.table.references(self._whole([fullest]))[0]
        remedy = f"Add {option('text_column', one)} for one, or {option('text_column', shown)} to join them."
        pairs = [self.table.reference(column) for column in candidates if is_pair(self.names[column])]
        if pairs and not self.request.from_fit:
            remedy += f" If each row is a pair of texts, add {option('pair_column', pairs[-1])}."
        if self.table.names is None and self.table.separator and self.request.predicting:
            remedy += f" If each line is one text, add {option('format', 'lines')}."
        titles = ", ".join(map(self.table.column_title, candidates[:_SHOWN_COLUMNS]))
        return self._error(f"several columns could be the text ({titles})", remedy)

    def _choose_label(self, free: list[int], two_columns: bool) -> list[int]:
        earlier = self.request.earlier
        remembered = self._find_remembered(earlier.get("label_columns") or [], free)
        if questions := [column for column in free if column in self.table.questions]:
            # Other data's column of labels may have been imported into the tool, to be labelled afresh.
            is_fresh = self.table.format == LABEL_STUDIO != earlier.get("format")
            is_chosen = remembered and (remembered[0] in questions or self.names[remembered[0]].startswith("imported."))
            return remembered if is_chosen and not is_fresh else self._only_label(questions)
        if "known_labels" not in earlier:
            return remembered or self._whole(self._guess_label(free, two_columns))
        names = [str(label) for label in (*earlier["known_labels"], *earlier.get("label_names", ()))]
        known = {_loose(level) for name in names for level in (name, name.rpartition(">")[2])}
        expected = remembered or self._whole([c for c in free if label_rank(self.names[c]) == 0])
        fitting = [column for column in expected or free if self._has_known_label(column, known)]
        if fitting or (expected and not any(self.profiles[column].filled for column in expected)):
            return remembered or self._whole(self._guess_label(free if expected else fitting, two_columns))
        if self.request.labels != "required":
            return []
        cause = f"{self.table.column_title(expected[0])} has none" if expected else "no column has any"
        remedy = (
            f"Add a column of those labels. If the labels are all new, name their column with {option('label_column')}."
        )
        raise self._error(f"{cause} of the model's labels ({listed(names[: len(earlier['known_labels'])])})", remedy)

    def _has_known_label(self, column: int, known: set[str]) -> bool:
        if self.names[column] in self.table.class_names or _loose(self.names[column]) in known:
            return True
        separator = self.request.label_separator or self.request.earlier.get("label_separator") or "\t"
        cells = {cell[:1000] for cell in self.samples[column]}
        pieces = (piece for cell in cells for piece in (cell, *cell.split(separator), *_BETWEEN_LABELS.split(cell)))
        return any(_loose(piece) in known for piece in pieces)

    def _guess_label(self, free: list[int], two_columns: bool) -> list[int]:
        profiles, required = self.profiles, self.request.labels == "required"
        if self.table.format == "prodigy" and "accept" in self.names:
            return [self.names.index("accept")]
        with_names = [c for c in free if self.names[c] in self.table.class_names]
        if len(with_names) == 1 and not any(label_rank(self.names[c]) == 0 for c in free):
            return with_names
        if self.table.text_column is not None:
            # A list beside the texts, such as the bot's responses, is a label only if it is named as one.
            lists = {c for c in free if any(isinstance(cell, list) for cell in self.table.columns[c])}
            free = [c for c in free if c not in lists or label_rank(self.names[c]) is not None]
        named = [c for c in free if label_rank(self.names[c]) in (0, 2) or profiles[c].label_like]
        candidates = self._by_name(named, label_rank)
        candidates = [c for c in candidates if profiles[c].filled] or candidates
        if len(candidates) > 1:
            candidates = [c for c in candidates if profiles[c].label_like and self._varies(c)] or candidates
        others = [c for c in free if profiles[c].filled and not self._is_bookkeeping(c)]
        indicators = [column for column in others if self._holds_indicators(column)]
        if len(indicators) > 2 and len(candidates) == 1 and candidates[0] in indicators:
            # Among 0/1 columns, "topic_news" is one label of several rather than the column of labels.
            candidates = indicators if label_rank(self.names[candidates[0]]) not in (0, 2) else candidates
        plausible = [c for c in others if profiles[c].label_like and not profiles[c].sparse]
        if len(candidates) == 1 and self._is_weak_label(candidates[0]):
            candidates = sorted({*candidates, *(c for c in plausible if self._varies(c) and not profiles[c].numeric)})
        if not candidates:
            candidates = [column for column in plausible if self._varies(column)] or plausible
        if not candidates and two_columns:
            candidates = [c for c in others if profiles[c].repeats and profiles[c].prose]
        few = len(self.table) < 10
        if not candidates and (required or few or self.request.label_separator):
            # Too few rows, or too many classes, for labels to repeat.
            short = [c for c in others if profiles[c].length < 4 and profiles[c].singletons < profiles[c].filled]
            candidates = [c for c in others if not profiles[c].id_like or (few and profiles[c].length < 3)] or short
            candidates = [c for c in candidates if profiles[c].words <= 6]
        return self._only_label(candidates)

    def _varies(self, column: int) -> bool:
        return self.profiles[column].distinct > 1 or self.names[column] in self.table.partitions

    def _is_weak_label(self, column: int) -> bool:
        """Whether the column's name is too little to prefer it to others that look like labels."""
        name, found = self.names[column], self.profiles[column]
        is_unused = not found.filled or (found.sparse and label_rank(name) != 0)
        return not is_sure_label(name) or (is_unused and self.request.labels == "required")

    def _only_label(self, candidates: list[int]) -> list[int]:
        if len(candidates) == 1 or self.request.predicting or (not candidates and self.request.labels != "required"):
            return candidates if len(candidates) == 1 else []
        if not candidates:
            remedy = f"Add a column 'label', or name one with {option('label_column')}."
            raise self._error("no column looks like labels", remedy)
        references = self.table.references(self._whole(candidates))
        remedy = f"Add {option('label_column', references[0])}, or another of them."
        if all(self.profiles[c].filled and self._holds_indicators(c) for c in candidates):
            remedy += f" If each marks one label, add {option('label_column', ','.join(map(str, references)))}."
        titles = ", ".join(self.table.column_title(column) for column in candidates[:_SHOWN_COLUMNS])
        raise self._error(f"several columns could be the label ({titles})", remedy)

    def _is_bookkeeping(self, column: int) -> bool:
        """Whether the column holds ids, the split that a row belongs to, or pandas' index, which has no name."""
        name = self.names[column]
        is_index = column == 0 and not name and self.table.names is not None and self.profiles[column].numeric
        return is_index or is_identifier(name) or name_key(name[:60]) in ("split", "fold")

    def _holds_indicators(self, column: int) -> bool:
        return all(label_key(cell) in INDICATORS for cell in set(self.samples[column]) - {""})

    def _warn_of_missing(self, role: str, chosen: list[int], rank: Callable[[str], int | None]) -> None:
        """Refuse, or say so, if a column that a model remembers by name is missing and no sure name stands in."""
        layout = self.request.earlier
        remembered = (layout.get("text_columns") if role == "text" else layout.get("label_columns")) or []
        missing = [name for name in remembered if isinstance(name, str) and not self._lookup(name)]
        if not missing or not chosen or self.table.names is None:
            return
        is_sure = rank(self.names[chosen[0]]) in (0, 2)
        if len(missing) < len(remembered) and (role == "label" or rank(self.names[chosen[0]]) != 0):
            remedy = f"Add them, or give {option(f'{role}_column')}."
            raise self._error(f"it lacks the {role} columns {listed(missing)}", remedy)
        if role == "label" and "known_labels" in layout:
            return
        if role == "label" and not is_sure and self.request.labels == "required":
            remedy = f"Add it, or name the one to use, as in {option('label_column', self.table.reference(chosen[0]))}."
            raise self._error(f"unlike the earlier data it has no column {listed(missing)}", remedy)
        if len(remembered) > 1 or (len(self.names) > 1 and not is_sure):
            message = f"{self.table.name}: unlike the earlier data it has no column {listed(missing)}, so the {role} "
            message += f"is read from {self.table.column_title(chosen[0])}."
            self.table.warn("columns_differ", f"{message} If that is wrong, give {option(f'{role}_column')}.")

    def _warn_of_unused_pair(self, unused: list[int]) -> int | None:
        """Suggest a column that is named as pairs are, and return it."""
        filled = (c for c in unused if self.profiles[c].filled and not self.profiles[c].numeric)
        column = next((c for c in filled if is_pair(self.names[c])), None)
        if column is None or self.request.predicting:
            return None
        title, remedy = self.table.column_title(column), option("pair_column", self.table.reference(column))
        message = f"{self.table.name}: {title} looks like the second text of a pair, and is not used."
        self.table.warn("unused_pair_column", f"{message} If the label depends on it, add {remedy}.")
        return column

    def _warn_of_unused_text(self, text: list[int], free: list[int]) -> None:
        named = [c for c in free if text_rank(self.names[c]) is not None and not self.profiles[c].id_like]
        named = [column for column in named if not self.profiles[column].sparse]
        if unused := [c for c in named if self.profiles[c].prose or text_rank(self.names[c]) == 1]:
            joined = [self.table.reference(column) for column in sorted([*text, unused[0]])]
            message = f"{self.table.name}: {self.table.column_title(unused[0])} also holds text, and is not used."
            self.table.warn("unused_text_column", f"{message} To join it, add {option('text_column', joined)}.")

    def _error(self, cause: str, remedy: str) -> InputError:
        lines = []
        for column, sample in enumerate(self.samples[:_SHOWN_COLUMNS]):
            values = [shorten(value, 32) for value in dict.fromkeys(sample) if value.strip()][:3]
            name = f"{shorten(self.names[column])}: " if self.names[column] else ""
            lines.append(f"  {column + 1}. {name}{listed(values) or '(empty)'}")
        if len(self.samples) > _SHOWN_COLUMNS:
            lines.append(f"  and {len(self.samples) - _SHOWN_COLUMNS:,} more")
        return InputError("\n".join([f"{self.table.name}: {cause}. The columns are:", *lines, remedy]))
