"""Chooses the columns of texts and labels: as asked, else as a model remembers, else by name, else by content."""

import difflib
import shlex
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice

from textclf.errors import InputError
from textclf.readers.columns.feature_columns import detect_kind, split_kind
from textclf.readers.columns.names import is_identifier, is_pair, label_rank, name_key, text_rank
from textclf.readers.columns.profile import Profile, profile
from textclf.readers.corpus import Column, FeatureColumn
from textclf.readers.labels.keys import INDICATORS, label_key
from textclf.readers.options import Request
from textclf.readers.table import Table, cell_text, listed, shorten

_SAMPLE_CELLS = 30_000
_SHOWN_COLUMNS = 20
_RECOUNTED_ROWS = 300_000
_LONGEST_LABEL = 80


@dataclass(frozen=True)
class Choice:
    """The index of the column or columns in each role."""

    text: list[int]
    #: No column, one, or several 0/1 columns that are each named after a label.
    label: list[int]
    group: int | None
    pair: int | None = None
    features: dict[int, FeatureColumn] = field(default_factory=dict)
    parents: list[int] = field(default_factory=list)


def choose_columns(table: Table, request: Request) -> Choice:
    return _Chooser(table, request).choose()


class _Chooser:
    def __init__(self, table: Table, request: Request) -> None:
        self.table, self.request = table, request
        self.names = table.names or [""] * len(table.columns)
        size = max(50, min(3000, _SAMPLE_CELLS // max(1, len(table.columns))))
        # Spread over the whole table, because files are often sorted by label; in runs, so that labels repeat.
        starts = range(0, len(table), max(10, len(table) * 10 // size))
        rows = [row for start in starts for row in range(start, min(start + 10, len(table)))]
        whole = [row for row in rows if row not in table.overflow] or rows
        self.samples = [[cell_text(column[row]) for row in whole] for column in table.columns]
        self.profiles: list[Profile] = [profile(sample) for sample in self.samples]
        for index, column in enumerate(table.columns if len(whole) * 2 < len(rows) else []):
            # Most texts spilled, but the columns to their left are right in every row.
            everywhere = profile([cell_text(column[row]) for row in rows])
            self.profiles[index] = everywhere if everywhere.label_like else self.profiles[index]
        evident = any(label_rank(name) == 0 for name in self.names)
        evident = evident or any(found.label_like and found.distinct > 1 for found in self.profiles)
        if len(rows) < len(table) and not table.fixed and not evident:
            self.profiles = [self._recounted(column) for column in range(len(self.names))]

    def _recounted(self, column: int) -> Profile:
        """With thousands of classes, a label that occurs once in the sample may repeat in the rest of the table."""
        found, sample = self.profiles[column], set(self.samples[column])
        if found.repeats or not found.filled or found.length > _LONGEST_LABEL or column >= _SHOWN_COLUMNS:
            return found
        counts = Counter(filter(sample.__contains__, islice(self.table.strings(column), _RECOUNTED_ROWS)))
        repeated = sum(count > 1 for count in counts.values())
        return replace(found, singletons=0) if repeated > 0.7 * len(counts) else found

    def choose(self) -> Choice:
        request, fixed = self.request, self.table.fixed
        pair = self._pair()
        text = [self._find(column, "--text-column") for column in request.text_columns]
        group = None if request.group_column is None else self._find(request.group_column, "--group-column")
        label = self._asked_labels()
        features, parents = self._features(), self._parents()
        if fixed:
            return Choice(text=text or [0], label=label or ([1] if "label" in self.names else []), group=group)
        if set(text) & set(label):
            raise self._error("the texts and the labels cannot be the same column", "Change one of the two flags.")
        if pair is not None and pair in (*text, *label):
            cause = (
                f"{self.table.column_title(pair)} cannot be both the pair and the {'text' if pair in text else 'label'}"
            )
            raise self._error(cause, "Give --pair-column a column of its own.")
        roles = Counter([*{*text, *label, pair}, *features, *parents])
        if twice := [column for column, count in roles.items() if count > 1 and column is not None]:
            cause = f"{self.table.column_title(twice[0])} cannot be a feature or a parent, and something else too"
            raise self._error(cause, "Name each column once.")
        taken = {*roles, group}
        # A pair leaves the same choice between the other columns as a table without it would.
        two_columns = len(self.names) - (pair is not None) - len(features) - len(parents) == 2
        free = [column for column in range(len(self.names)) if column not in taken]
        evident = [column for column in free if column == self.table.text_column]
        text = text or evident or self._remembered_text(free) or self._guess_text(free, two_columns)
        free = [column for column in free if column not in text]
        label = (
            label
            or self._find_remembered(request.like.get("label_columns") or [], free)
            or self._guess_label(free, two_columns)
        )
        unused = [column for column in free if column not in label]
        suggested = self._warn_of_unused_pair(unused) if pair is None and not request.like else None
        if not request.text_columns and not request.like:
            self._warn_of_unused_text(text, [column for column in unused if column != suggested])
        if not request.text_columns:
            self._warn_of_missing("text", text, text_rank)
        if request.label_column is None and not request.predicting:
            self._warn_of_missing("label", label, label_rank)
        return Choice(text=text, label=label, group=group, pair=pair, features=features, parents=parents)

    def _lookup(self, column: Column) -> list[int]:
        wanted = str(column)
        matches = [index for index, name in enumerate(self.names) if name and name == wanted]
        if not matches and wanted.strip().isdecimal() and len(wanted) < 9:
            return [int(wanted) - 1] if 1 <= int(wanted) <= len(self.names) else []
        key = name_key(wanted).replace("_", "")
        return matches or [
            index for index, name in enumerate(self.names) if key and name_key(name).replace("_", "") == key
        ]

    def _find(self, column: Column, flag: str) -> int:
        matches = self._lookup(column)
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise self._error(f"several columns are called {column!r}", f"Use a position: {flag} {matches[0] + 1}.")
        near = difflib.get_close_matches(str(column), self.names, 1)
        remedy = f"Give {flag} {'a name or ' if self.table.names else ''}a position from 1 to {len(self.names)}."
        raise self._error(f"there is no column {column!r}", f"Did you mean {near[0]!r}?" if near else remedy)

    def _pair(self) -> int | None:
        """The column asked for or remembered. It is never guessed: a wrong one would change every answer."""
        asked, remembered = self.request.pair_column, self.request.like.get("pair_column")
        if asked is None and remembered is None:
            return None
        if self.table.fixed:
            cause = "a pair was asked for" if asked is not None else "the earlier data had pairs of texts"
            raise InputError(
                f"{self.table.name}: {cause}, but this has no columns (read as {self.table.fixed}). "
                "Give a table or JSON records, and name the column of second texts with --pair-column."
            )
        if asked is not None:
            return self._find(asked, "--pair-column")
        if found := self._find_remembered([self.request.like["pair_column"]], list(range(len(self.names)))):
            return found[0]
        cause = f"the earlier data had its pairs in column {remembered!r}, which cannot be identified here"
        raise self._error(cause, "Add that column, or name the one to use with --pair-column.")

    def _features(self) -> dict[int, FeatureColumn]:
        """Those that a model remembers, which must all be there, and those asked for."""
        table, features = self.table, dict[int, FeatureColumn]()
        for feature in self.request.like.get("feature_columns", ()):
            if not (found := self._find_remembered([feature["column"]], list(range(len(self.names))))) or table.fixed:
                cause = f"the model also reads the column {feature['column']!r}, which is missing here"
                raise self._error(cause, "Add that column. Its cells may be empty.")
            features[found[0]] = feature
        for asked in self.request.feature_columns:
            name, kind = (str(asked), None) if self._lookup(asked) else split_kind(str(asked))
            column = self._find_beside_text(name, "--feature-column")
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
            return [self._find_beside_text(column, "--parent-column") for column in request.parent_columns]
        remembered = [] if self.table.fixed else request.like.get("parent_columns", [])
        return self._find_remembered(remembered, list(range(len(self.names))))

    def _find_beside_text(self, column: Column, flag: str) -> int:
        if self.table.fixed:
            raise InputError(
                f"{self.table.name}: it has no columns for {flag} (read as {self.table.fixed}). "
                "Give a table or JSON records."
            )
        return self._find(column, flag)

    def _asked_labels(self) -> list[int]:
        asked = self.request.label_column
        if asked is None or (self.request.predicting and not self._lookup(asked)):
            return []
        parts = [asked] if self._lookup(asked) else str(asked).split(",")
        return [self._find(part, "--label-column") for part in parts]

    def _find_remembered(self, columns: list[Column], free: list[int]) -> list[int]:
        """Where the columns of an earlier table are in this one: all of them, or none."""
        like = self.request.like
        # A position means the same only in a table of the same shape.
        same_shape = like.get("width") == len(self.names) and like.get("header") == (self.table.names is not None)
        found = [self._lookup(column) if isinstance(column, str) or same_shape else [] for column in columns]
        if not all(len(matches) == 1 and matches[0] in free for matches in found):
            return []
        return [matches[0] for matches in found]

    def _remembered_text(self, free: list[int]) -> list[int]:
        chosen = self._find_remembered(self.request.like.get("text_columns") or [], free)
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
        prose = [column for column in worded if profiles[column].prose]
        # "Subject" or "Question" may head a column of labels, and "Review" a column of stars.
        plausible = [
            c for c in worded if profiles[c].prose or not prose or not (profiles[c].repeats or profiles[c].codes)
        ]
        named = self._by_name([c for c in free if c in plausible or text_rank(self.names[c]) == 0], text_rank)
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
            raise self._error("no column looks like text", "Name it with --text-column.")
        flags = [self._flag("--text-column", column) for column in candidates[:3]]
        remedy = f"Add {flags[-1]} for one, or {' '.join(flags)} to join them."
        if pairs := [column for column in candidates if is_pair(self.names[column])]:
            remedy += f" If each row is a pair of texts, add {self._flag('--pair-column', pairs[-1])}."
        if self.table.names is None and self.table.separator and self.request.predicting:
            remedy += " If each line is one text, add --format lines."
        raise self._error("several columns could be the text", remedy)

    def _guess_label(self, free: list[int], two_columns: bool) -> list[int]:
        profiles, required = self.profiles, self.request.labels == "required"
        if self.table.format == "prodigy" and "accept" in self.names:
            return [self.names.index("accept")]
        if len(with_names := [c for c in free if self.names[c] in self.table.class_names]) == 1 and not any(
            label_rank(self.names[c]) == 0 for c in free
        ):
            return with_names
        if self.table.text_column is not None:
            # A list beside the texts, such as the bot's responses, is a label only if it is named as one.
            lists = {c for c in free if any(isinstance(cell, list) for cell in self.table.columns[c])}
            free = [c for c in free if c not in lists or label_rank(self.names[c]) is not None]
        named = [c for c in free if label_rank(self.names[c]) in (0, 2) or profiles[c].label_like]
        candidates = self._by_name([c for c in named if profiles[c].filled] or named, label_rank)
        if len(candidates) > 1:
            candidates = [c for c in candidates if profiles[c].label_like and profiles[c].distinct > 1] or candidates
        others = [c for c in free if profiles[c].filled and not self._is_bookkeeping(c)]
        indicators = [column for column in others if self._holds_indicators(column)]
        if len(indicators) > 2 and len(candidates) == 1 and candidates[0] in indicators:
            # Among 0/1 columns, "topic_news" is one label of several rather than the column of labels.
            candidates = indicators if label_rank(self.names[candidates[0]]) not in (0, 2) else candidates
        if not candidates:
            candidates = [c for c in others if profiles[c].label_like and profiles[c].filled * 2 > profiles[c].rows]
            candidates = [column for column in candidates if profiles[column].distinct > 1] or candidates
        if not candidates and two_columns:
            candidates = [c for c in others if profiles[c].repeats and profiles[c].prose]
        if not candidates:
            # Too few rows, or too many classes, for labels to repeat.
            few = len(self.table) < 10
            candidates = [c for c in others if not profiles[c].id_like or (few and profiles[c].length < 3)]
            candidates = candidates or [
                c for c in others if profiles[c].length < 4 and profiles[c].singletons < profiles[c].filled
            ]
            candidates = [
                c for c in candidates if (required or few or self.request.label_separator) and profiles[c].words <= 6
            ]
        if len(candidates) == 1 or self.request.predicting or (not candidates and not required):
            return candidates if len(candidates) == 1 else []
        if not candidates:
            raise self._error("no column looks like labels", "Add a column 'label', or name one with --label-column.")
        remedy = f"Add {self._flag('--label-column', candidates[0])}, or another of them."
        if set(candidates) <= set(indicators):
            together = shlex.quote(",".join(str(self.table.reference(column)) for column in candidates))
            remedy += f" If each marks one label, add --label-column {together}."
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
        """Warn if a column that a model remembers by name is missing, and no sure name stands in for it."""
        like = self.request.like
        remembered = (like.get("text_columns") if role == "text" else like.get("label_columns")) or []
        missing = [name for name in remembered if isinstance(name, str) and not self._lookup(name)]
        if not missing or not chosen or self.table.names is None:
            return
        if role == "label" and len(missing) < len(remembered):
            raise self._error(f"it lacks the label columns {listed(missing)}", "Add them, or give --label-column.")
        if len(remembered) > 1 or (len(self.names) > 1 and rank(self.names[chosen[0]]) not in (0, 2)):
            message = f"{self.table.name}: unlike the earlier data it has no column {listed(missing)}, so the {role} "
            message += f"is read from {self.table.column_title(chosen[0])}. If that is wrong, give --{role}-column."
            self.table.warn("columns_differ", message)

    def _warn_of_unused_pair(self, unused: list[int]) -> int | None:
        """Suggest a column that is named as pairs are, and return it."""
        filled = (c for c in unused if self.profiles[c].filled and not self.profiles[c].numeric)
        column = next((c for c in filled if is_pair(self.names[c])), None)
        if column is None or self.request.predicting:
            return None
        message = (
            f"{self.table.name}: {self.table.column_title(column)} looks like the second text of a pair, and is not "
        )
        message += f"used. If the label depends on it, add {self._flag('--pair-column', column)}."
        self.table.warn("unused_pair_column", message)
        return column

    def _warn_of_unused_text(self, text: list[int], free: list[int]) -> None:
        named = [c for c in free if text_rank(self.names[c]) is not None and not self.profiles[c].id_like]
        named = [column for column in named if self.profiles[column].filled * 2 > self.profiles[column].rows]
        if unused := [c for c in named if self.profiles[c].prose or text_rank(self.names[c]) == 1]:
            flags = " ".join(self._flag("--text-column", column) for column in sorted([*text, unused[0]]))
            message = f"{self.table.name}: {self.table.column_title(unused[0])} also holds text, and is not used."
            self.table.warn("unused_text_column", f"{message} To join it, add {flags}.")

    def _flag(self, flag: str, column: int) -> str:
        name = str(self.table.reference(column))
        return f"{flag} {name if name.replace('.', '').replace('_', '').isalnum() else shlex.quote(name)}"

    def _error(self, cause: str, remedy: str) -> InputError:
        lines = []
        for column, sample in enumerate(self.samples[:_SHOWN_COLUMNS]):
            values = [shorten(value, 32) for value in dict.fromkeys(sample) if value.strip()][:3]
            name = f"{shorten(self.names[column])}: " if self.names[column] else ""
            lines.append(f"  {column + 1}. {name}{listed(values) or '(empty)'}")
        if len(self.samples) > _SHOWN_COLUMNS:
            lines.append(f"  and {len(self.samples) - _SHOWN_COLUMNS:,} more")
        return InputError("\n".join([f"{self.table.name}: {cause}. The columns are:", *lines, remedy]))
