"""What a user's own builder is told."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class BuilderSpec:
    """The argument of `builder(spec)`. An option can be read as `spec.options["name"]` or as `spec.name`."""

    vocabulary_size: int
    label_count: int
    pad_id: int
    options: Mapping[str, Any]

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["options"][name]
        except KeyError:
            raise AttributeError(f"The builder read spec.{name}, which is not set. Pass it in options.") from None
