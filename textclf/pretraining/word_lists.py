"""The few English and Chinese words that mining starts from, and the user's own lists."""

import re
from pathlib import Path

from textclf.errors import InputError

_POSITIVE = """good great excellent wonderful best love loved perfect amazing enjoyable beautiful nice fantastic
    delicious friendly happy recommend 不错 很好 喜欢 满意 好吃 很棒 推荐 优秀 漂亮 开心 舒服 值得
    好评 完美 感谢 谢谢 赞"""
_NEGATIVE = """bad terrible awful worst horrible poor hate boring disappointing disappointed rude dull waste useless
    annoying worse stupid 不好 失望 难吃 太差 很差 糟糕 垃圾 后悔 讨厌 差评 恶心 郁闷 难看 无语 差劲 生气 烂"""
#: Each word's polarity, as 1 or -1.
SEED_WORDS = dict.fromkeys(_POSITIVE.split(), 1) | dict.fromkeys(_NEGATIVE.split(), -1)

_NEGATIONS = "not no never t hardly without 不 没 没有 不太 不是 不够 不怎么 别"
NEGATIONS = frozenset(_NEGATIONS.split())
_FUNCTION_WORDS = """a about after all also an and any are as at be been but by can could did do does for from had has
    have he her here him his how i if in into is it its just more most much my n of on one only or our out really s she
    so some than that the their them then there these they this to too up us very was we were what when which who why
    will with would you your 的 了 是 很 也 都 就 还 和 在 我 你 他 她 它 这 那 有 啊 吧 呢 吗 太 挺 真 又 给 个 一 得
    非常 比较 特别 但是 就是 还是 而且 这个 那个 我们 真的 有点 一个 可以 因为 所以"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split()) | NEGATIONS

_SEED_LINE = re.compile(r"(.+?)[\s,]+(positive|negative)", re.IGNORECASE)


def read_phrases(path: Path) -> list[str]:
    """One phrase or name on each line."""
    return [line for _, line in _lines(path)]


def read_seed_words(path: Path) -> dict[str, int]:
    seeds = {}
    for number, line in _lines(path):
        if not (match := _SEED_LINE.fullmatch(line)):
            raise InputError(
                f"{path}, line {number}: {line[:60]!r} has no polarity. Write a word and then positive or negative."
            )
        seeds[match[1]] = 1 if match[2].lower() == "positive" else -1
    return seeds


def _lines(path: Path) -> list[tuple[int, str]]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: the list is not UTF-8 text. Save it as UTF-8.") from None
    if not (found := [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]):
        raise InputError(f"{path}: the list is empty. Put one entry on each line.")
    return found
