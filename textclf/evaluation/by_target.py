"""Does for each of a model's targets what is done for a model with one, and holds the results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from html import escape
from typing import Any, Generic, TypeVar

from textclf.data.dataset import Dataset
from textclf.data.examples import Examples
from textclf.data.targets import by_target
from textclf.findings import about_target, warn
from textclf.model.scorer import Scorer

Result = TypeVar("Result")
Data = TypeVar("Data", bound=Dataset)
#: A result for each target by its name, or for a model with one target a single result under None.
Results = Mapping[str | None, Result]


@dataclass(frozen=True)
class ByTarget(Generic[Result]):
    """The result for a model with several targets. Each of `targets` is as that of a model with one."""

    targets: dict[str, Result]

    def __getitem__(self, key: str) -> Any:
        return self.targets if key == "targets" and key not in self.targets else self.targets[key]

    def to_dict(self) -> dict[str, Any]:
        return {"targets": {name: result.to_dict() for name, result in self.targets.items()}}  # type: ignore[attr-defined]

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        return "".join(
            f"<h4>{escape(name)}</h4>{getattr(result, '_repr_html_', lambda own=result: escape(repr(own)))()}"
            for name, result in self.targets.items()
        )


def as_one(results: Results[Result]) -> Any:
    """What a caller gets: the result itself if there is one target, and else a `ByTarget`."""
    return results[None] if None in results else ByTarget({str(name): own for name, own in results.items()})


def scorers_by_name(scorer: Scorer) -> dict[str | None, Scorer]:
    return dict(zip(scorer.model.by_name, scorer.by_target, strict=True))


def for_each_target(
    scorer: Scorer, data: Data, work: Callable[[Scorer, Data | Examples], Result]
) -> dict[str | None, Result]:
    """`work` gets each target's scorer, and the rows that have a label for it; or all, if none has any."""
    if not scorer.model.target_names:
        return {None: work(scorer, data)}
    rows = by_target(data) if isinstance(data, Examples) else {}
    results: dict[str | None, Result] = {}
    for name, own in scorers_by_name(scorer).items():
        if rows and name not in rows:
            warn("target_left_out", f"{data.about.source} has no labels for {name!r}, so that target is left out.")
            continue
        with about_target(name):
            results[name] = work(own, rows[str(name)].data if rows else data)
    return results
