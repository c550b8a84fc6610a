"""Turns bytes in any usual encoding into valid UTF-8, and says what was guessed or lost."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from textclf.errors import InputError
from textclf.findings import Finding
from textclf.readers.code_pages import guess_code_page
from textclf.readers.table import counted

# UTF-32's little-endian mark begins with UTF-16's, so it goes first.
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_FAMILIAR_NAMES = {"cp950": "big5", "cp932": "shift-jis", "cp949": "euc-kr", "euc_jp": "euc-jp"}
# Files that go by the narrow name are nearly always written by Windows in the wider encoding.
_SUPERSETS = {"gbk": "gb18030", "gb2312": "gb18030", "big5": "cp950", "shift_jis": "cp932", "euc_kr": "cp949"}
_HIGH_BYTE = re.compile(rb"[\x80-\xff]")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x19\x1c]")
_LINE_END = re.compile(rb"[\r\n]")
# Two-byte characters that are not inside a Latin word, and planes that nobody writes in.
_ACCIDENTAL_UTF8 = re.compile(rb"[\xc6-\xdf\xf1-\xf4]|(?<![A-Za-z])[\xc2-\xc5][\x80-\xbf](?![ -~])")
_CONTINUATION = bytes(range(0x80, 0xC0))
_BLOCK = 2**20
_LOST = "\ufffd"


@dataclass
class Decoded:
    #: Valid UTF-8 without a mark. It stays bytes, because one emoji would make a str four times the size.
    pieces: list[bytes]
    encoding: str
    warnings: list[Finding] = field(default_factory=list)


def decode(pieces: Sequence[bytes], names: Sequence[str], source: str, encoding: str | None) -> Decoded:
    """Decode the files of one source. They share one guess, since a short file alone gives too little to go on."""
    forced = _codec(encoding) if encoding else None
    found = [_unicode_encoding(piece, forced) for piece in pieces]
    warnings, legacy = [], forced
    if forced is None and (unknown := [piece for piece, own in zip(pieces, found, strict=True) if own is None]):
        legacy = _guess(unknown)
    if forced is None and legacy not in (None, "utf-8"):
        familiar = _FAMILIAR_NAMES.get(str(legacy), legacy)
        message = f"{source}: not UTF-8, so the encoding {familiar} was guessed. If texts look wrong, give --encoding."
        warnings.append(Finding("encoding_guessed", message))
    results, lost, places = [], 0, []
    for piece, name, own in zip(pieces, names, found, strict=True):
        codec = own or legacy or "utf-8"
        if own == "utf-8" and legacy and not forced and not _is_surely_utf8(piece, legacy):
            own, codec = None, legacy
        if own == "utf-8":
            results.append(piece.removeprefix(codecs.BOM_UTF8))
            continue
        if own in ("utf-16-le", "utf-16-be") and not forced:
            warnings.append(Finding("encoding_guessed", f"{name}: it has no byte-order mark, so {own} was guessed."))
        if own is None and not forced and _mixes_utf8(piece, codec):
            result, count = _by_line(piece, codec)
            if codec != "utf-8":
                message = f"{name}: some lines are UTF-8 and some are not; each was read in its own encoding."
                warnings.append(Finding("mixed_encodings", f"{message} Save the file as UTF-8 to be sure."))
        else:
            result, count = _transcode(piece, codec)
        results.append(result.removeprefix(codecs.BOM_UTF8))
        if count:
            lost += count
            before = result[: result.find(_LOST.encode())]
            places.append(f"{name}, line {(before.count(10) or before.count(13)) + 1}")
    chosen = legacy or next((own for own in found if own != "utf-8"), None) or "utf-8"
    chosen = _FAMILIAR_NAMES.get(chosen, chosen)
    if lost:
        warnings.append(_loss(lost, places, chosen, results, forced=forced is not None))
    return Decoded(results, chosen, warnings)


def is_binary(data: bytes) -> bool:
    head = data[:4096]
    controls = len(_CONTROL_BYTE.findall(head))
    if controls < 8 or controls < 0.05 * len(head) or _wide_encoding(data):
        return False
    return controls > 0.3 * len(head) or not _is_utf8(data)


def _codec(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name
        b"a".decode(name, "replace")
    except (LookupError, ValueError) as error:
        raise InputError(
            f"--encoding {encoding}: no such encoding. Try utf-8, utf-16, gb18030, big5, shift-jis or cp1252."
        ) from error
    return "utf-8" if name == "utf-8-sig" else _SUPERSETS.get(name, name)


def _unicode_encoding(data: bytes, forced: str | None) -> str | None:
    """The encoding that the bytes declare or prove, if any."""
    if forced not in (None, "utf-8"):
        # A mark is certain, whereas a flag often serves several files.
        marked = next((name for mark, name in _MARKS if data.startswith(mark)), None)
        return marked or ("utf-8" if data.startswith(codecs.BOM_UTF8) and _is_utf8(data) else None)
    return _wide_encoding(data) or ("utf-8" if _is_utf8(data) else None)


def _wide_encoding(data: bytes) -> str | None:
    for mark, name in _MARKS:
        if data.startswith(mark):
            return name
    head = data[: min(len(data), 8192) // 2 * 2]
    if b"\x00" not in head or (len(_CONTROL_BYTE.findall(head)) < 0.25 * len(head) and _is_utf8(head)):
        return None
    texts = {name: head.decode(name, "replace") for name in ("utf-16-le", "utf-16-be")}
    plain = {name: len(re.findall(r"[\t\r\n -~]", text)) for name, text in texts.items()}
    name = max(plain, key=plain.__getitem__)
    odd = len(re.findall("[\x00-\x08\ue000-\uf8ff\ufffd]", texts[name]))
    has_lines = "\n" in texts[name] or "\r" in texts[name] or plain[name] * 4 > len(head)
    return name if has_lines and odd <= len(head) // 200 else None


def _is_utf8(data: bytes) -> bool:
    if data.isascii():
        return True
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for start in range(0, len(data), _BLOCK):
            decoder.decode(data[start : start + _BLOCK], final=start + _BLOCK >= len(data))
    except UnicodeDecodeError:
        return False
    return True


def _foreign_lines(data: bytes, most: int) -> list[bytes]:
    """Up to `most` lines, or starts of lines, with non-ASCII bytes, from all over `data`."""
    lines, position, stride = [], 0, len(data) // most
    while match := _HIGH_BYTE.search(data, position):
        # The line is entered a little before its first high byte, where every encoding is still in step.
        start = max(position, match.start() - 20)
        end = _LINE_END.search(data, match.start())
        stop = end.start() if end else len(data)
        line = data[start:stop]
        lines.append(line if len(line) <= 400 else line[:400].rstrip(_CONTINUATION)[:-1] or line[:400])
        end = _LINE_END.search(data, max(stop, position + stride))
        position = end.end() if end else len(data)
    return lines


def _guess(pieces: list[bytes]) -> str:
    spread = pieces[:: max(1, len(pieces) // 200)]
    lines = [line for piece in spread for line in _foreign_lines(piece, max(1, 200 // len(spread)))]
    invalid = [line for line in lines if not _is_utf8(line)]
    if not invalid:
        invalid = [line[:400] for line in spread[0].splitlines() if not _is_utf8(line)][:200]
    sample = b"\n".join(invalid)
    text = sample.decode("utf-8", "replace")
    lost = text.count(_LOST)
    # Lines with a character cut in half are still mostly valid; other encodings are so only by rare accident.
    if len(re.findall(r"[^\x00-\x7f]", text)) - lost > lost:
        return "utf-8"
    return guess_code_page(sample)


def _mixes_utf8(data: bytes, codec: str) -> bool:
    lines = _foreign_lines(data, 400)
    valid = sum(_is_surely_utf8(line, codec) for line in lines)
    return data.startswith(codecs.BOM_UTF8) or valid > 0.02 * len(lines)


def _is_surely_utf8(data: bytes, rival: str) -> bool:
    """A few legacy bytes can be valid UTF-8 by accident: 谢谢 in GBK is лл."""
    if not _is_utf8(data):
        return False
    high = len(_HIGH_BYTE.findall(data, 0, 4096))
    if rival == "utf-8" or high == 0 or high > 12 or data.startswith(codecs.BOM_UTF8):
        return True
    return not _ACCIDENTAL_UTF8.search(data) or _transcode(data, rival)[1] > 0


def _by_line(data: bytes, codec: str) -> tuple[bytes, int]:
    done = [(line, 0) if _is_surely_utf8(line, codec) else _transcode(line, codec) for line in data.splitlines(True)]
    return b"".join(line for line, _ in done), sum(count for _, count in done)


def _transcode(data: bytes, codec: str) -> tuple[bytes, int]:
    """UTF-8 bytes, and the number of places that did not decode."""
    try:
        return data.decode(codec).encode("utf-8", "replace"), 0
    except UnicodeDecodeError:
        text = data.decode(codec, "replace")
    return text.encode("utf-8", "replace"), text.count(_LOST) - data.decode(codec, "ignore").count(_LOST)


def _loss(lost: int, places: list[str], encoding: str, results: list[bytes], *, forced: bool) -> Finding:
    characters = sum(len(result) - len(result.translate(None, bytes(range(0xC0, 0x100)))) for result in results)
    if lost > 0.2 * characters and (lost > 20 or (forced and sum(map(len, results)) < 2**16)):
        remedy = "Leave --encoding out to have it detected" if forced else "Name the encoding with --encoding"
        raise InputError(f"{places[0]}: this is not {encoding} text. {remedy}, or save the file as UTF-8.")
    files = f" in {len(places):,} files" if len(places) > 1 else ""
    return Finding(
        "undecodable_bytes",
        f"{counted(lost, 'byte sequence')}{files} could not be read as {encoding} and became {_LOST} "
        f"(first: {places[0]}). Repair the text, or give --encoding if the encoding is wrong.",
    )
