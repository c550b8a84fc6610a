"""Turns bytes into valid UTF-8, and warns of a guessed encoding and of bytes that did not decode."""

import codecs
import re
from collections.abc import Sequence
from copy import deepcopy
from heapq import nlargest

from textclf.errors import InputError, option
from textclf.findings import Finding
from textclf.readers.files import Source
from textclf.readers.table import counted, shorten

# A damaged byte rules out the true encoding, and chardet gives the one that is left about 0.01 at most.
_MIN_CONFIDENCE = 0.02
# A word in GBK can be valid UTF-8 by chance, but hardly a longer run, or an accent in a Latin word.
_NO_CHANCE = re.compile(r"[^\x00-\x7f]{4}|[a-z][^\x00-\x7f]|[^\x00-\x7f][a-z]")
_MIN_SHARE_OF_LINES = 0.05
_LINES_AT_AN_END = 50
_BYTES_AT_AN_END = 8192


def decode(sources: Sequence[Source], encoding: str | None) -> tuple[str, list[Finding]]:
    """Convert a file, or the files of a folder, to UTF-8 in place. Return the encoding used and the warnings."""
    given = _codec_named(encoding) if encoding else None
    declared = [_declared_encoding(source.data, given) for source in sources]
    unknown = [source for source, codec in zip(sources, declared, strict=True) if codec is None]
    guessed = _guess(unknown) if unknown and not given else None
    used = given or guessed or next((codec for codec in declared if codec and codec != "utf-8"), "utf-8")
    losses = []
    for source, codec in zip(sources, declared, strict=True):
        if codec != "utf-8":
            losses += _transcode(source, codec or used)
        if (head := source.chunks[0]).first_line == 1:
            head.data = head.data.removeprefix(codecs.BOM_UTF8)
    warnings = [_guess_warning(unknown[0], used)] if guessed else []
    if losses:
        warnings.append(_loss_warning(losses, sources, used, given=bool(given)))
    return used, warnings


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:4096] and not _declared_encoding(data, None) and not _detect(data)[0]


def _detect(data: bytes) -> tuple[str | None, float]:
    """The encoding and chardet's confidence. None if the data is not text, or if the answer is unsure."""
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(
        data, encoding_era=era, max_bytes=len(data), prefer_superset=True, compat_names=False, no_match_encoding=None
    )
    return found["encoding"] if found["confidence"] >= _MIN_CONFIDENCE else None, found["confidence"]


def _guess(sources: Sequence[Source]) -> str:
    files = [source.data for source in sources]
    data = b"".join(files)
    if is_mostly_utf8(data) and not _is_utf8(data):
        remedy = f"Repair it, or give {option('encoding', 'utf-8')} to read it as \ufffd."
        raise InputError(f"{_first_bad_line(sources)}: a byte here is not UTF-8, though the rest is. {remedy}")
    # One damaged file hides the encoding of a whole folder, which its longest files still show.
    for sample in dict.fromkeys([data, *nlargest(20, files, key=len)]):
        encoding, confidence = _detect(sample)
        if encoding:
            _refuse_if_misled(sources, sample, encoding, confidence)
            return encoding
    remedy = f"Save it as CSV in UTF-8, or give {option('encoding')}."
    raise InputError(f"{_first_bad_line(sources)}: this is not text, or its encoding is unclear. {remedy}")


def _refuse_if_misled(sources: Sequence[Source], data: bytes, guessed: str, confidence: float) -> None:
    """One byte that Greek's code page lacks makes Russian's the guess. It cannot be at both ends of the file."""
    if guessed.startswith("utf"):
        return
    lines = [line for line in data.splitlines() if not line.isascii()]
    count = min(len(lines) // 2, _LINES_AT_AN_END)
    for end in (lines[:count], lines[-count:]) if count > 1 else ():
        other, sureness = _detect(b"\n".join(end)[:_BYTES_AT_AN_END])
        if other and other != guessed and sureness > 1.5 * confidence and (losses := _losses(sources, other)):
            remedy = f"Repair it, or give {option('encoding', other)} to read it as \ufffd."
            raise InputError(f"{losses[0][1]}: a byte here is not {other}, though the rest seems to be. {remedy}")


def is_mostly_utf8(data: bytes) -> bool:
    """Whether there is more UTF-8 than a code page holds by chance. chardet takes damaged UTF-8 for a code page."""
    valid = data.decode("utf-8", "ignore")
    broken_bytes = len(data) - len(valid.encode())
    non_ascii_characters = len(valid) - len(valid.encode("ascii", "ignore"))
    if non_ascii_characters >= max(1, broken_bytes):
        return True
    # Files that were joined have whole lines in each encoding.
    lines = [line for line in data.splitlines() if not line.isascii()] if non_ascii_characters else []
    sure = sum(_is_utf8(line) and _NO_CHANCE.search(line.decode()) is not None for line in lines)
    return sure > _MIN_SHARE_OF_LINES * len(lines)


def _is_utf8(data: bytes) -> bool:
    try:
        # In blocks, because one emoji would make a str four times the size.
        all(codecs.iterdecode((data[start : start + 2**20] for start in range(0, len(data), 2**20)), "utf-8"))
    except UnicodeDecodeError:
        return False
    return True


def _losses(sources: Sequence[Source], codec: str) -> list[tuple[int, str]]:
    """What `_transcode` would lose."""
    return [loss for source in sources for loss in _transcode(deepcopy(source), codec)]


def _first_bad_line(sources: Sequence[Source]) -> str:
    return next((place for _, place in _losses(sources, "utf-8")), sources[0].name)


def _codec_named(encoding: str) -> str:
    try:
        b"a".decode(encoding, "replace")
    except (LookupError, ValueError) as error:
        raise InputError(
            f"{option('encoding', encoding)}: no such encoding. Try utf-8, utf-16, cp1252, gb18030, cp950 or cp932."
        ) from error
    return codecs.lookup(encoding).name.removesuffix("-sig")


def _declared_encoding(data: bytes, given: str | None) -> str | None:
    """The encoding where there is nothing to guess. A byte-order mark outranks a flag, which may serve many files."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # A flag may serve many files, and must not garble those that are UTF-8.
    if given not in (None, "utf-8", "cp1252") and not data.startswith(codecs.BOM_UTF8):
        return None
    if not _is_utf8(data):
        return None
    # Zeros are valid UTF-8, and so is English in UTF-16.
    is_wide = b"\0" in data[:4096] and (_detect(data[:4096])[0] or "").startswith(("utf-16", "utf-32"))
    return None if is_wide or data.startswith(bytes(4)) else "utf-8"


def _transcode(source: Source, codec: str) -> list[tuple[int, str]]:
    """For each chunk with byte sequences that did not decode, return their number and the first one's place."""
    losses = []
    for chunk in source.chunks:
        try:
            chunk.data = chunk.data.decode(codec).encode("utf-8", "replace")
        except UnicodeDecodeError as error:
            text, kept = chunk.data.decode(codec, "replace"), chunk.data.decode(codec, "ignore")
            position = len(chunk.data[: error.start].decode(codec, "ignore").encode("utf-8", "replace"))
            chunk.data = text.encode("utf-8", "replace")
            losses.append((len(text) - len(kept), f"{source.name}, line {chunk.line_at(position)}"))
    return losses


def _guess_warning(source: Source, encoding: str) -> Finding:
    """Quote the first line that is not ASCII, so that a wrong guess shows."""
    chunk = next((chunk for chunk in source.chunks if not chunk.data.isascii()), source.chunks[0])
    position = found.start() if (found := re.search(rb"[\x80-\xff]", chunk.data)) else 0
    before, after = chunk.data[max(0, position - 40) : position], chunk.data[position : position + 400]
    line = (re.split(rb"[\r\n]", before)[-1] + re.split(rb"[\r\n]", after)[0]).decode("utf-8", "ignore")
    return Finding(
        "encoding_guessed",
        f"{source.name}: not UTF-8, so the encoding {encoding} was guessed. Line {chunk.line_at(position)} reads "
        f"{shorten(line, 80)!r}. If that looks wrong, give {option('encoding')}.",
    )


def _loss_warning(losses: list[tuple[int, str]], sources: Sequence[Source], encoding: str, *, given: bool) -> Finding:
    """A large loss is an error: the encoding is wrong."""
    lost, place = sum(count for count, _ in losses), losses[0][1]
    data = b"".join(source.data for source in sources)
    non_ascii = len(data) - len(data.translate(None, bytes(range(0xC0, 0x100))))
    if lost > 0.2 * non_ascii and (lost > 20 or (given and len(data) < 2**16)):
        name = option("encoding")
        remedy = f"Leave {name} out to have it detected" if given else f"Name the encoding with {name}"
        raise InputError(f"{place}: this is not {encoding} text. {remedy}, or save the file as UTF-8.")
    files = f" in {len(losses):,} files" if len(losses) > 1 else ""
    return Finding(
        "undecodable_bytes",
        f"{counted(lost, 'byte sequence')}{files} could not be read as {encoding} and became \ufffd "
        f"(first: {place}). Repair the text, or give {option('encoding')} if the encoding is wrong.",
    )
