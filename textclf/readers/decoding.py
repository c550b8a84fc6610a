"""Turns bytes into valid UTF-8, and warns of a guessed encoding and of bytes that did not decode."""

import codecs
import re
from collections import defaultdict
from collections.abc import Sequence

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers.files import Source
from textclf.readers.table import counted, shorten

# UTF-32's little-endian mark begins with UTF-16's, so it goes first.
_BYTE_ORDER_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}
_FAMILIAR_NAMES = {"cp950": "big5", "cp932": "shift-jis", "cp949": "euc-kr"}
# Files that go by the narrow name are nearly always written by Windows in the wider encoding.
_SUPERSETS = {"gbk": "gb18030", "gb2312": "gb18030", "big5": "cp950", "shift_jis": "cp932", "euc_kr": "cp949"}
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x19\x1c]")
_BLOCK_BYTES = 2**20
_SAMPLED_FILES = 50
_REPLACEMENT = "\ufffd"


def decode(sources: Sequence[Source], encoding: str | None) -> tuple[str, list[Finding]]:
    """Convert a file, or the files of a folder, to UTF-8 in place. Return the encoding used and the warnings.

    The data stays bytes, because one emoji would make a str four times the size.
    """
    given = _codec_named(encoding) if encoding else None
    declared = [_declared_encoding(source.data, given) for source in sources]
    unknown = [source for source, codec in zip(sources, declared, strict=True) if codec is None]
    shared = given or (_guess(unknown) if unknown else None)
    used = shared or next((codec for codec in declared if codec and codec != "utf-8"), "utf-8")
    used = _FAMILIAR_NAMES.get(used, used)
    warnings = [_guess_warning(unknown[0], used)] if unknown and not given else []
    losses = []
    for source, codec in zip(sources, declared, strict=True):
        for chunk in source.chunks:
            chunk.data, lost = (chunk.data, 0) if codec == "utf-8" else _transcode(chunk.data, codec or shared or used)
            if chunk.first_line == 1:
                chunk.data = chunk.data.removeprefix(codecs.BOM_UTF8)
            if lost:
                losses.append((lost, f"{source.name}, line {chunk.line_at(chunk.data.find(_REPLACEMENT.encode()))}"))
    if losses:
        warnings.append(_loss_warning(losses, sources, used, given=given is not None))
    return used, warnings


def is_binary(data: bytes) -> bool:
    return bool(_CONTROL_BYTE.search(data, 0, 4096)) and not _declared_encoding(data, None) and not _detect(data)[0]


def _detect(data: bytes) -> tuple[str | None, float]:
    """The likeliest encoding and its confidence. None means that the data is not text."""
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(data, encoding_era=era, max_bytes=len(data), prefer_superset=True, compat_names=False)
    return found["encoding"], found["confidence"]


def _guess(sources: Sequence[Source]) -> str:
    """The files of a folder share the guess with the most confidence in all: a short or damaged one misleads."""
    totals: dict[str, float] = defaultdict(float)
    for source in sources[:: max(1, len(sources) // _SAMPLED_FILES)]:
        encoding, confidence = _detect(source.data)
        if encoding:
            totals[encoding] += confidence
    if not totals:
        raise InputError(
            f"{sources[0].name}: this is not text, Excel or Parquet. Export it as CSV, or give --encoding."
        )
    return max(totals, key=totals.__getitem__)


def _codec_named(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name
        b"a".decode(name, "replace")
    except (LookupError, ValueError) as error:
        raise InputError(
            f"--encoding {encoding}: no such encoding. Try utf-8, utf-16, gb18030, big5, shift-jis or cp1252."
        ) from error
    return "utf-8" if name == "utf-8-sig" else _SUPERSETS.get(name, name)


def _declared_encoding(data: bytes, given: str | None) -> str | None:
    """The encoding where there is nothing to guess. A byte-order mark outranks a flag, which may serve many files."""
    for marks, name in _BYTE_ORDER_MARKS.items():
        if data.startswith(marks):
            return name
    if given not in (None, "utf-8") and not data.startswith(codecs.BOM_UTF8):
        return None
    # Zeros are valid UTF-8, and so is English in UTF-16.
    controls = len(_CONTROL_BYTE.findall(data, 0, 4096))
    is_text = controls < 8 or controls <= 0.3 * min(len(data), 4096)
    return "utf-8" if is_text and _utf8_error(data) is None else None


def _utf8_error(data: bytes) -> int | None:
    """The position of the first byte that is not valid UTF-8."""
    start = len(data) if data.isascii() else 0
    while start < len(data):
        stop = start + _BLOCK_BYTES
        try:
            start += codecs.utf_8_decode(data[start:stop], "strict", stop >= len(data))[1]
        except UnicodeDecodeError as error:
            return start + error.start
    return None


def _transcode(data: bytes, codec: str) -> tuple[bytes, int]:
    """UTF-8 bytes, and the number of byte sequences that did not decode."""
    try:
        return data.decode(codec).encode("utf-8", "replace"), 0
    except UnicodeDecodeError:
        text = data.decode(codec, "replace")
    return text.encode("utf-8", "replace"), text.count(_REPLACEMENT) - data.decode(codec, "ignore").count(_REPLACEMENT)


def _guess_warning(source: Source, encoding: str) -> Finding:
    """Quote the first line that is not UTF-8, so that a wrong guess shows."""
    chunk = next((chunk for chunk in source.chunks if _utf8_error(chunk.data) is not None), source.chunks[0])
    position = _utf8_error(chunk.data) or 0
    before = len(chunk.data[:position].decode(_codec_named(encoding), "ignore"))
    text = chunk.data[: position + 400].decode(_codec_named(encoding), "replace")
    line = re.split(r"[\r\n]", text[:before][-40:])[-1] + re.split(r"[\r\n]", text[before:])[0]
    return Finding(
        "encoding_guessed",
        f"{source.name}: not UTF-8, so the encoding {encoding} was guessed. Line {chunk.line_at(position)} reads "
        f"{shorten(line, 80)!r}. If that looks wrong, give --encoding.",
    )


def _loss_warning(losses: list[tuple[int, str]], sources: Sequence[Source], encoding: str, *, given: bool) -> Finding:
    """`losses` has a count and a first place for each file. A large loss is an error: the encoding is wrong."""
    lost, place = sum(count for count, _ in losses), losses[0][1]
    data = b"".join(source.data for source in sources)
    non_ascii = len(data) - len(data.translate(None, bytes(range(0xC0, 0x100))))
    if lost > 0.2 * non_ascii and (lost > 20 or (given and len(data) < 2**16)):
        remedy = "Leave --encoding out to have it detected" if given else "Name the encoding with --encoding"
        raise InputError(f"{place}: this is not {encoding} text. {remedy}, or save the file as UTF-8.")
    files = f" in {len(losses):,} files" if len(losses) > 1 else ""
    return Finding(
        "undecodable_bytes",
        f"{counted(lost, 'byte sequence')}{files} could not be read as {encoding} and became {_REPLACEMENT} "
        f"(first: {place}). Repair the text, or give --encoding if the encoding is wrong.",
    )
