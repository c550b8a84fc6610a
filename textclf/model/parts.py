"""Turns a part of a model, which is a dataclass, into JSON and files, and back."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import safetensors.numpy
from pydantic import PlainSerializer, PlainValidator, TypeAdapter, ValidationError

from textclf.errors import ModelFolderError

RESTORE = "Restore the folder from a copy, or train again."
# A file is named for its content, so a new model never writes over a file of the old one.
FILE_NAME = re.compile(
    r"(weights|tokenizer|graph|seen|words|claims|baseline|prototypes|summary|columns|array)-[0-9a-f]{12}\.(safetensors|json|onnx)"
)


class UnknownPart(ValueError):
    """The manifest holds something that this release cannot apply."""


@dataclass(frozen=True)
class FileWriter:
    write: Callable[[str, bytes], None]
    checksums: dict[str, str] = field(default_factory=dict)

    def store(self, kind: str, suffix: str, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        self.write(name := f"{kind}-{digest[:12]}.{suffix}", content)
        self.checksums[name] = digest
        return name

    def store_arrays(self, kind: str, arrays: Mapping[str, np.ndarray | None]) -> str:
        present = {name: array for name, array in arrays.items() if array is not None}
        return self.store(kind, "safetensors", safetensors.numpy.save(present))


@dataclass(frozen=True)
class FileReader:
    folder: Path
    read: Callable[[Path], bytes]
    checksums: dict[str, str]

    def content(self, name: str) -> bytes:
        if not FILE_NAME.fullmatch(name):
            raise ModelFolderError(f"{self.folder} names {name!r}, which is not a file of the folder. {RESTORE}")
        stored = self.read(self.folder / name)
        if hashlib.sha256(stored).hexdigest() != self.checksums[name]:
            raise ModelFolderError(f"{self.folder / name} is damaged: its checksum does not match. {RESTORE}")
        return stored

    def arrays(self, name: str) -> dict[str, Any]:
        return safetensors.numpy.load(self.content(name))


#: A field that is stored in a safetensors file of its own, as the only tensor there.
Array = Annotated[
    np.ndarray,
    PlainValidator(lambda name, info: next(iter(info.context.arrays(name).values()))),
    PlainSerializer(lambda array, info: info.context.store_arrays("array", {"array": np.ascontiguousarray(array)})),
]


def json_file(kind: str, dataclass_type: type) -> tuple[PlainValidator, PlainSerializer]:
    """The annotations of a field that is stored in a JSON file of its own."""

    def content(value: object) -> bytes:
        return json.dumps({item.name: getattr(value, item.name) for item in fields(dataclass_type)}).encode()

    return (
        PlainValidator(lambda name, info: dataclass_type(**json.loads(info.context.content(name)))),
        PlainSerializer(lambda value, info: info.context.store(kind, "json", content(value))),
    )


def to_record(part: Any, files: FileWriter, exclude: set[str] | None = None) -> dict[str, Any]:
    return _adapter(part.__class__).dump_python(part, context=files, exclude=exclude)


def from_record(kind: Any, record: dict[str, Any], files: FileReader) -> Any:
    try:
        return _adapter(kind).validate_python(record, context=files, extra="forbid")
    except ValidationError as error:
        problem = error.errors()[0]
        if isinstance(cause := problem.get("ctx", {}).get("error"), ModelFolderError):
            raise cause from None
        place = f"{'.'.join(map(str, problem['loc']))!r} in {kind.__name__}"
        if problem["type"] in ("unexpected_keyword_argument", "literal_error"):
            raise UnknownPart(place) from None
        raise ValueError(f"{place}: {problem['msg']}") from None


def require_known(names: Iterable[str], known: Iterable[str], what: str) -> None:
    if unknown := sorted(set(names) - set(known)):
        raise UnknownPart(f"the {what} {unknown[0]!r:.60}")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
