"""`LabelList`: a project's labels, which can be added, described, renamed and merged."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from textclf.errors import InputError
from textclf.readers.labels.keys import clean_label, spelling_key
from textclf.readers.labels.normalize import require_few_labels
from textclf.readers.table import shorten

from .project import Project


class Label(NamedTuple):
    id: int
    name: str
    description: str


class LabelList:
    """As they stand when it is made. Answers keep the ids that were chosen, so a merge or a new name rewrites none."""

    def __init__(self, project: Project) -> None:
        self._project, rows = project, project.rows("SELECT * FROM labels ORDER BY id")
        self._present = {row["id"]: row["merged_into"] or row["id"] for row in rows}
        self.by_id = {row["id"]: Label(*row[:3]) for row in rows if not row["merged_into"]}
        self._by_name = {spelling_key(label.name): label.id for label in self.by_id.values()}
        self._by_former_name = {
            spelling_key(name): self._present[row["id"]]
            for row in rows
            for name in (*json.loads(row["former_names"]), row["name"])
        }

    def present(self, ids: Iterable[int]) -> list[int]:
        """What these labels are now, after any merges."""
        try:
            return sorted({self._present[label] for label in ids})
        except KeyError as error:
            raise InputError(f"The project has no label number {error}. Reload the page.") from None

    def named(self, name: object) -> int | None:
        """Also by a name that it had, which a file or a model may still use."""
        return self._by_name.get(spelling_key(name), self._by_former_name.get(spelling_key(name)))

    def add(self, who: str, name: str, description: str = "") -> int:
        """If a label has that name already, as when two people add it, its id is given."""
        name = _checked(name)
        if (known := self._by_name.get(spelling_key(name))) is not None:
            return known
        require_few_labels(str(self._project.path), len(self.by_id) + 1)
        with self._project.writing():
            query = "INSERT INTO labels (name, description) VALUES (?, ?) RETURNING id"
            label: int = self._project.value(query, name, description.strip())
            self._changed(who, "label added", name=name, description=description.strip())
        self.by_id[label] = Label(label, name, description.strip())
        self._present[label] = self._by_name[spelling_key(name)] = label
        return label

    def edit(self, who: str, label: int, name: str, description: str) -> None:
        (label,), name, description = self.present([label]), _checked(name), description.strip()
        if self._by_name.get(spelling_key(name), label) != label:
            raise InputError(f"Another label is called {shorten(name)!r}. Choose another name, or merge the two.")
        old = self.by_id[label]
        with self._project.writing():
            if name != old.name:
                query = (
                    "UPDATE labels SET former_names = json_insert(former_names, '$[#]', name), name = ? WHERE id = ?"
                )
                self._project.rows(query, name, label)
                self._changed(who, "label renamed", name=old.name, to=name)
            if description != old.description:
                self._project.rows("UPDATE labels SET description = ? WHERE id = ?", description, label)
                self._changed(who, "label described", name=name, description=description)
        self.by_id[label] = Label(label, name, description)

    def merge(self, who: str, label: int, into: int) -> None:
        """The caller then decides the label's texts again."""
        gone, kept = (self.by_id[self.present([one])[0]] for one in (label, into))
        if gone == kept:
            raise InputError("A label cannot be merged into itself. Choose another.")
        description = "\n".join(filter(None, [kept.description, gone.description]))
        with self._project.writing():
            self._project.rows("UPDATE labels SET merged_into = ? WHERE ? IN (id, merged_into)", kept.id, gone.id)
            self._project.rows("UPDATE labels SET description = ? WHERE id = ?", description, kept.id)
            self._changed(who, "label merged", name=gone.name, to=kept.name)

    def _changed(self, who: str, kind: str, **detail: str) -> None:
        self._project.log(who, kind, **detail)
        self._project.revise()


def _checked(name: str) -> str:
    if not (cleaned := " ".join(clean_label(name).split())):
        raise InputError("A label needs a name. Type one.")
    return cleaned
