"""Opens a stored task as the class that it names."""

from textclf.runtime.hierarchy import Hierarchy
from textclf.runtime.ordered import Ordered
from textclf.runtime.tasks import MultiLabel, SingleLabel, Task, TaskRecord

_KINDS: dict[str, type[Task]] = {kind.name: kind for kind in (SingleLabel, MultiLabel, Hierarchy, Ordered)}


def task_from_dict(stored: TaskRecord) -> Task:
    return _KINDS[stored["name"]].from_record(stored)
