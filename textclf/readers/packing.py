"""Unpacks gzip, bzip2, xz, and a zip archive of one data file, within the limits on size."""

import bz2
import gzip
import io
import lzma
import math
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, BinaryIO

from textclf.errors import InputError
from textclf.readers import options

ZIP_SIGNATURE = b"PK\x03\x04"
#: The names of what a system or an editor leaves in a folder, and of the files that describe data.
SYSTEM_FILES = re.compile(r"(?i)\..*|__macosx|__pycache__|thumbs\.db|desktop\.ini|~\$.*")
README = re.compile(r"(?i)(.*[._-])?(readme|licen[cs]e|citation)([._-].*)?")

_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz")
_DECOMPRESSORS: dict[bytes, Callable[[BinaryIO], io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_BLOCK_BYTES = 2**22
# A row takes several times the memory of a cell.
_CELLS_PER_LINE = 4


def is_packed(path: Path) -> bool:
    return path.suffix.lower() in (*_SUFFIXES, ".zip")


def unpacked_name(path: Path) -> str:
    if path.suffix.lower() == ".zip" and path.is_file():
        with suppress(OSError, zipfile.BadZipFile, IndexError), zipfile.ZipFile(path) as archive:
            return _data_members(archive)[0].filename
    return path.stem if is_packed(path) else path.name


def unpack(data: bytes, name: str) -> bytes:
    """The data as it is, unless it is packed."""
    if _open_packed(io.BytesIO(data), name) is None:
        return data
    check_size(io.BytesIO(data), name, options.MAX_UNPACKED_BYTES)
    unpacked = io.BytesIO()
    unpacked.writelines(unpacked_blocks(io.BytesIO(data), name, _BLOCK_BYTES))
    return unpacked.getvalue()


def check_size(file: BinaryIO, name: str, limit: float = math.inf) -> None:
    """Unpack the file once without keeping any of it, so that a refusal takes no memory."""
    if _open_packed(file, name) is None:
        return
    ratio_limit, size, cells = options.unpacked_limit(file.seek(0, os.SEEK_END)), 0, 0
    for block in unpacked_blocks(file, name, _BLOCK_BYTES):
        size += len(block)
        if size > min(limit, ratio_limit):
            raise past_limit(name, int(min(limit, ratio_limit)), "unpack it first")
        cells += _CELLS_PER_LINE * (block.count(b"\n") or block.count(b"\r")) + block.count(b",")
        # A table of zeros and ones has two bytes in a cell, and passes.
        if size < 1.5 * cells and cells * options.LEAST_CELL_BYTES > ratio_limit:
            raise InputError(
                f"{name}: it unpacks to millions of lines or cells with next to nothing in them, which is past the "
                "limit for a packed file of this size. If that is expected, unpack it first."
            )


def past_limit(name: str, limit: int, remedy: str) -> InputError:
    return InputError(
        f"{name}: it unpacks to more than {limit // 2**20:,} MiB, the limit for a packed file of this size. "
        f"If that is expected, {remedy}."
    )


def unpacked_blocks(file: BinaryIO, name: str, block_bytes: int) -> Iterator[bytes]:
    """The file's bytes, unpacked if it is packed. `check_size` comes first."""
    if (stream := _open_packed(file, name)) is None:
        yield from iter(lambda: file.read(block_bytes), b"")
        return
    try:
        with stream:
            yield from iter(lambda: stream.read(block_bytes), b"")
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{name}: the packed file is damaged or cut short ({error}). Fetch it again.") from error


def _open_packed(file: BinaryIO, name: str) -> io.BufferedIOBase | IO[bytes] | None:
    """None if the file is not packed, or is a workbook. It is then at its start."""
    file.seek(0)
    start = file.read(16)
    stream = _open_zip(file, name) if start.startswith(ZIP_SIGNATURE) else None
    file.seek(0)
    return next((opener(file) for mark, opener in _DECOMPRESSORS.items() if start.startswith(mark)), stream)


def _open_zip(file: BinaryIO, name: str) -> IO[bytes] | None:
    try:
        archive = zipfile.ZipFile(file)
        if any(member.startswith("xl/") or member == "content.xml" for member in archive.namelist()):
            return None
        members = _data_members(archive)
        if len(members) == 1:
            return archive.open(members[0])
    except zipfile.BadZipFile as error:
        raise InputError(
            f"{name}: the zip archive or workbook is damaged or cut short ({error}). Save or fetch it again."
        ) from error
    except (RuntimeError, NotImplementedError) as error:
        cause = "it has a password" if "password" in str(error) else error
        raise InputError(f"{name}: this zip archive cannot be opened ({cause}). Unpack it first.") from error
    found = "".join(f"{member.filename[:60]!r}, " for member in members[:5]) + "..." * (len(members) > 5)
    raise InputError(
        f"{name}: this is a zip archive of {len(members):,} files ({found.removesuffix(', ') or 'none'}), not of one. "
        "Unpack it and give what is inside."
    )


def _data_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    files = [member for member in archive.infolist() if not member.is_dir()]
    files = [member for member in files if not any(map(SYSTEM_FILES.fullmatch, member.filename.split("/")))]
    return [member for member in files if not README.fullmatch(member.filename.rpartition("/")[2])] or files
