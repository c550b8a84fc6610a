"""Knows what people call their columns."""

import re
import unicodedata
from functools import lru_cache

from textclf.readers.labels.keys import visible


def _tiers(*tiers: str) -> dict[str, int]:
    return {name: rank for rank, tier in enumerate(tiers) for name in tier.split()}


#: The column in which `suggest` says why it chose a row.
SUGGESTED_AS = "suggested_as"
#: The column that has a person's name, or for a label that a model gave this and the model's name.
LABELLED_BY, BY_A_MODEL = "labelled_by", "model:"
#: Beside `predicted_label`: that model, in the rows that it was asked about.
PREDICTED_BY = "predicted_by"

# A lower rank is a surer name. Ranks go in steps of two: a known word inside a longer name ranks one below the word.
_TEXT = _tiers(
    "text texts text_a sentence 文本 句子 texte texto testo tekst текст テキスト 텍스트 النص teks metin 문장 טקסט",
    "review content message body comment tweet utterance question query document doc article post feedback phrase "
    "sms email narrative input prompt sentences reviews comments messages tweets sentence1 txt "
    "内容 內容 正文 评论 評論 评价 評價 留言 问题 問題 语句 短信 微博 本文 レビュー コメント 내용 리뷰 "
    "commentaire avis comentario comentário mensaje kommentar nachricht inhalt отзыв комментарий сообщение "
    "opinia yorum ulasan recensione التعليق",
    "title headline subject summary description abstract data 标题 標題 摘要 描述 titre titel título",
)
_LABEL = _tiers(
    "label labels 标签 標籤 标注 ラベル 레이블 étiquette etiqueta etichetta метка etiket etykieta nhãn 라벨 תווית",
    "class classes category categories target sentiment intent tag tags topic topics polarity emotion emotions "
    "cats cat classification y choice choices 类别 類別 分类 分類 类型 類型 情感 情绪 意图 主题 极性 カテゴリ 분류 "
    "classe catégorie categorie clase categoría categoria klasse kategorie класс категория kategoria kategori "
    "sentimen sentimiento sentimento κατηγορία التصنيف 種別 감정",
)
_PAIR = re.compile(
    r"(text|sentence|sent|question)_?(pair|b|2)|pair|hypothesis|aspect(_?(term|category))?|方面|评价对象|句子2|文本2"
)
_PREDICTED = re.compile("sentim|intent|emotion|polarity|topic|情感|情绪|意图|极性|主题|감정")
_IDENTIFIER = re.compile(
    r"(.*_)?(id|ids|qid|guid|uuid|uid|idx|hash|url)|index|no|nr|row|unnamed_\d+|序号|编号|序號|編號"
)
_OTHER_HEADER = re.compile(
    r"(v|x|col|column|field|var)_?\d+|date|time|timestamp|rating|score|stars|author|user|日期|时间|评分"
)
# Words that turn a name into a fact about the column: "label_confidence" is not the label.
_QUALIFIERS = {"confidence", "conf", "prob", "probability", "score", "count", "len", "length", "predicted", "pred"}


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """A name apart from letter case, spacing and punctuation: "Review Text" and "reviewText" give "review_text"."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]|I[Dd]$)", "_", unicodedata.normalize("NFKC", visible(name)))
    return re.sub(r"[\W_]+", "_", spaced.casefold()).strip("_")


def text_rank(name: str) -> int | None:
    """How surely `name` means the texts (0 is surest), or None."""
    if _rank(name, _LABEL) == 1 or is_identifier(name):
        return None
    return _rank(name, _TEXT)


def label_rank(name: str) -> int | None:
    """How surely `name` means the labels (0 is surest), or None."""
    return _rank(name, _LABEL)


def is_sure_label(name: str) -> bool:
    """Whether `name` alone settles it. "airline_sentiment" does, but "Status Category" may be one field of many."""
    rank = label_rank(name)
    return rank is not None and (rank < 3 or _PREDICTED.search(name_key(name)) is not None)


def is_pair(name: str) -> bool:
    """Whether `name` usually heads the second text of a pair."""
    return len(name) < 60 and _PAIR.fullmatch(name_key(name)) is not None


def is_identifier(name: str) -> bool:
    return len(name) < 60 and _IDENTIFIER.fullmatch(name_key(name)) is not None


def is_known(name: str) -> bool:
    """Whether `name` is, as a whole, a usual header."""
    if len(name) >= 60:
        return False
    key = name_key(name)
    return key in _TEXT or key in _LABEL or bool(_OTHER_HEADER.fullmatch(key)) or (is_identifier(name) and key != "no")


def _rank(name: str, ranks: dict[str, int]) -> int | None:
    if len(name) >= 60:
        return None
    key = name_key(name)
    if (rank := ranks.get(key, ranks.get(key.replace("_", "")))) is not None:
        return 2 * rank
    words = key.split("_")
    if len(words) > 3 or _QUALIFIERS.intersection(words):
        return None
    inside = [ranks[word] for word in (words[0], words[-1]) if word in ranks and len(word) > 1]
    if not key.isascii() and len(key) <= 6:
        inside += [rank for word, rank in ranks.items() if not word.isascii() and word in key]
    return 2 * min(inside) + 1 if inside else None
