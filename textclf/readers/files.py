"""Gets the bytes of a file or of standard input, unpacked."""

import bz2
import difflib
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from textclf.errors import InputError
from textclf.readers import options

STANDARD_INPUT = "standard input"

_PACKERS: list[tuple[re.Pattern[bytes], Callable[[BinaryIO], Any]]] = [
    (re.compile(rb"\x1f\x8b"), gzip.open),
    (re.compile(rb"BZh[1-9]1AY&SY"), bz2.open),
    (re.compile(rb"\xfd7zXZ\x00"), lzma.open),
]
_PACKED_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz")
_EXPORT = "Export the texts and labels as CSV or JSON Lines"
_FOREIGN = [
    (rb"%PDF-", "a PDF", _EXPORT),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "an image", _EXPORT),
    (rb"SQLite format 3\x00", "an SQLite database", _EXPORT),
    (rb"\x80[\x02-\x05][\x95}\]c(]", "a Python pickle, which is unsafe to open", _EXPORT),
    (rb"ARROW1\x00", "an Arrow or Feather file", "Save it as Parquet or CSV"),
    (rb"\{\\rtf", "rich text", "Save it as plain text"),
    (rb"Rar!\x1a|7z\xbc\xaf|\x28\xb5\x2f\xfd|(?s:.{257})ustar(\x00|  \x00)", "an archive", "Unpack it first"),
    (rb"version https://git-lfs", "a Git LFS pointer, not the data", "Run `git lfs pull`"),
]
_MARKUP = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html[ >]|\?xml )")


@dataclass
class Payload:
    name: str
    #: In lower case, and without the packer's: ".csv" for "Reviews.CSV.gz".
    suffix: str
    data: bytes


def open_payload(path: Path | None) -> Payload:
    """Read a file, or standard input for None."""
    if path is None:
        return Payload(STANDARD_INPUT, "", unpacked(_standard_input(), STANDARD_INPUT))
    return Payload(str(path), plain_suffix(path), unpacked(read_bytes(path), str(path)))


def is_packed(path: Path) -> bool:
    return path.suffix.lower() in _PACKED_SUFFIXES


def plain_suffix(path: Path) -> str:
    return (Path(path.stem) if is_packed(path) else path).suffix.lower()


def blocks_of(path: Path, size: int) -> Iterator[bytes]:
    """A file's bytes, unpacked, `size` at a time."""
    with path.open("rb") as file:
        opener, most = (
            _opener(file.peek(16)),
            max(options.RATIO_CHECK_BYTES, options.MAX_COMPRESSION_RATIO * path.stat().st_size),
        )
        yield from _unpacking(opener, file, str(path), size, most) if opener else iter(lambda: file.read(size), b"")


def read_bytes(path: Path) -> bytes:
    try:
        if path.is_char_device() or path.is_block_device():
            raise InputError(f"{path}: this is a device, not a file. Give a file, or - for standard input.")
        return path.read_bytes()
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file or folder. {_remedy_for_missing(path)}") from error
    except InputError:
        raise
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read ({cause}). Check the path and its permissions.") from error


def refuse_foreign(payload: Payload) -> None:
    """Name the common kinds of file that would otherwise be taken for lines of text."""
    for signature, kind, remedy in _FOREIGN:
        if re.match(signature, payload.data):
            raise InputError(f"{payload.name}: this is {kind}. {remedy}.")
    if payload.name != STANDARD_INPUT and _MARKUP.match(payload.data):
        raise InputError(f"{payload.name}: this is HTML or XML. If it is a download, fetch the raw file. {_EXPORT}.")
    if payload.suffix == ".spacy":
        raise InputError(f"{payload.name}: this is spaCy's binary format. Export JSON Lines with 'text' and 'cats'.")


def _remedy_for_missing(path: Path) -> str:
    if path.parts and path.parts[0] in ("http:", "https:", "s3:", "gs:", "hf:"):
        return "Only local files are read; download it first."
    with suppress(OSError):
        if near := difflib.get_close_matches(path.name, [entry.name for entry in path.parent.iterdir()], 1, 0.75):
            return f"Did you mean {path.with_name(near[0])}?"
    return "Check the path."


def _standard_input() -> bytes:
    if sys.stdin is None:
        return b""
    # Notebooks and tests replace stdin by a text stream that has no bytes beneath it.
    return sys.stdin.buffer.read() if hasattr(sys.stdin, "buffer") else sys.stdin.read().encode("utf-8", "replace")


def unpacked(data: bytes, name: str) -> bytes:
    if (opener := _opener(data)) is None:
        return data
    most = min(options.MAX_UNPACKED_BYTES, max(options.RATIO_CHECK_BYTES, options.MAX_COMPRESSION_RATIO * len(data)))
    plain = io.BytesIO()
    plain.writelines(_unpacking(opener, io.BytesIO(data), name, 2**22, most))
    return plain.getvalue()


def _opener(start: bytes) -> Callable[[BinaryIO], Any] | None:
    return next((opener for signature, opener in _PACKERS if signature.match(start)), None)


def _unpacking(opener: Callable[[BinaryIO], Any], file: BinaryIO, name: str, size: int, most: int) -> Iterator[bytes]:
    try:
        with opener(file) as stream:
            while block := stream.read(size):
                if stream.tell() > most:
                    raise InputError(
                        f"{name}: it unpacks to more than {most // 2**20:,} MiB, the limit for a packed file of this "
                        "size. If that is expected, unpack it first."
                    )
                yield block
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{name}: the packed file is damaged or cut short ({error}). Fetch it again.") from error
