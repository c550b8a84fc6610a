"""Guesses the legacy encoding under which some bytes look most like writing.

charset-normalizer's own verdict takes short Chinese for Korean and a lone £ for Japanese. So only its letter
frequencies are used, and every candidate is scored on the non-ASCII characters alone.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from functools import lru_cache

from charset_normalizer.constant import COMMON_CJK_CHARACTERS, FREQUENCIES

_WESTERN = "cp1252"
# The accented letters of each language that a Latin code page serves. A real text keeps to one of them.
_ALPHABETS = {
    _WESTERN: ["éèêàçùâîôûëïœ", "äöüßé", "áéíóúñüºª", "ãõáéíóúâêôàçºª", "àèéìòù", "åäöé", "æøåé", "éëïèöü"],
    "cp1250": ["ąćęłńóśźż", "áčďéěíňóřšťúůýž", "áäčďéíľňóôšťúýž", "áéíóöőúüű", "čćđšž", "ăâîşţ"],
    "cp1254": ["çğıöşüâİ"],
    "cp1257": ["ąčęėįšųūž", "āčēģīķļņšūž", "äöõüšž"],
    "cp1258": ["àáâãèéêìíòóôõùúýăđơư\u0300\u0301\u0303\u0309\u0323"],
}
_SCRIPTS = {"cp1251": "Russian", "cp1253": "Greek", "cp1255": "Hebrew", "cp1256": "Arabic", "cp874": "Thai"}
# For each East Asian encoding, the byte ranges of the characters that its standards call everyday ones.
_EVERYDAY = {
    "gb18030": [("gb2312", b"\xb0\xa1", b"\xd7\xf9"), ("big5", b"\xa4\x40", b"\xc6\x7e")],
    "cp950": [("big5", b"\xa4\x40", b"\xc6\x7e")],
    "cp932": [("shift_jis", b"\x88\x9f", b"\x98\x72")],
    "cp949": [("euc_kr", b"\xb0\xa1", b"\xc8\xfe")],
    "euc_jp": [("shift_jis", b"\x88\x9f", b"\x98\x72")],
}
_CANDIDATES = [_WESTERN, *_EVERYDAY, *_SCRIPTS, *list(_ALPHABETS)[1:]]
_COMMON_HANGUL = (
    "이다는에가고을하지의한도기로서나리은사어아를니요자시대만게정들그해수보있없것인스라적면내일화영말좋너무습했"
)
_SIGNS = "’‘“”„–—…•£€°«»¿¡©®™§·´×½\xa0،؟؛№"
_SIGNS_INSIDE_WORDS = "’‘´–—…\xa0"
_WIDE_PUNCTUATION = "，。！？、：；（）「」『』《》【】“”‘’…—～・ー\u3000"
_WORD = re.compile(r"(?:[^\W\d_]|[\u0300-\u036f\u0e31-\u0e4e])+")
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
# An accented letter and its neighbour decode as one ideograph, which then stands alone against a Latin word.
_STRANDED = re.compile(r"(?<=[A-Za-z])[^\x00-\x7f](?![^\x00-\x7f])|(?<![^\x00-\x7f])[^\x00-\x7f](?=[a-z])")
# Below this score nothing reads as language, and the commonest code page is the best guess.
_CONVINCING = 0.4


def guess_code_page(sample: bytes) -> str:
    """The likeliest encoding of `sample`, which is not UTF-8."""
    scores = {encoding: _score(sample.decode(encoding, "replace"), encoding) for encoding in _CANDIDATES}
    # Many bytes mean the same in several Latin code pages; a rarer one must explain clearly more.
    scores[_WESTERN] += 0.04
    best = max(scores, key=scores.__getitem__)
    if scores[best] < _CONVINCING:
        return _WESTERN
    # Hong Kong's Big5 has thousands of characters that Taiwan's lacks.
    related = [best, "big5hkscs"] if best == "cp950" else [best]
    return min(related, key=lambda encoding: sample.decode(encoding, "replace").count("\ufffd"))


def _score(text: str, encoding: str) -> float:
    """The mean plausibility of the non-ASCII characters, at most 1."""
    total = len(_NON_ASCII.findall(text))
    if encoding in _EVERYDAY:
        points = _east_asian_points(text, encoding)
    else:
        points = _sign_points(text) + _letter_points(text, encoding)
    return (points - 2 * text.count("\ufffd")) / max(total, 1)


def _east_asian_points(text: str, encoding: str) -> float:
    counts = Counter(_NON_ASCII.findall(text))
    points = sum(_character_points(character, encoding) * count for character, count in counts.items())
    return points - 0.6 * len(_STRANDED.findall(text))


@lru_cache(maxsize=2**15)
def _character_points(character: str, encoding: str) -> float:
    if character in _WIDE_PUNCTUATION:
        return 1.0
    if "ぁ" <= character <= "ヶ":
        return 1.0 if encoding in ("cp932", "euc_jp") else 0.0
    for rank, (standard, first, last) in enumerate(_EVERYDAY[encoding]):
        if first <= character.encode(standard, "ignore") <= last:
            common = character in (_COMMON_HANGUL if encoding == "cp949" else COMMON_CJK_CHARACTERS)
            return 1.0 if common else 0.4 if rank else 0.7
    return 0.0


def _sign_points(text: str) -> float:
    points = 0.0
    for match in re.finditer(f"[{_SIGNS}]", text):
        before, after = text[match.start() - 1 : match.start()], text[match.end() : match.end() + 1]
        inside_word = before.isalpha() and after.isalpha()
        if not inside_word or (match[0] in _SIGNS_INSIDE_WORDS and (before + after).isascii()):
            points += 0.8 if (before + after).isascii() else 0.5
    return points


def _letter_points(text: str, encoding: str) -> float:
    letters: defaultdict[str, float] = defaultdict(float)
    for word, count in Counter(_WORD.findall(text)).items():
        foreign = _NON_ASCII.findall(word)
        if not foreign or not (word == word.lower() or word.isupper() or word.istitle()):
            continue
        if encoding in _SCRIPTS:
            plausible = len(foreign) == len(word) > 1 and (len(word) <= 20 or encoding == "cp874")
        else:
            plausible = len(foreign) < len(word) or len(word) == 1
        if plausible:
            for letter in foreign:
                # Text in the wrong code page is often all capitals; real text seldom is.
                letters[letter if letter == "İ" else letter.lower()] += count * (0.6 if word.isupper() else 1)
    if encoding in _ALPHABETS:
        return 0.9 * max(sum(letters[letter] for letter in alphabet) for alphabet in _ALPHABETS[encoding])
    frequent = FREQUENCIES[_SCRIPTS[encoding]]
    bare = {letter: unicodedata.normalize("NFD", letter)[0] for letter in letters}
    return sum(
        count * (1.0 if bare[letter] in frequent[:12] else 0.6 if bare[letter] in frequent else 0.1)
        for letter, count in letters.items()
    )
