"""Encodings are detected, guesses are announced, and nothing is replaced in silence."""

import pytest

from textclf.errors import InputError
from textclf.readers import read

CHINESE = ["送餐很快，味道也不错", "太慢了，以后不会再点", "谢谢"]
TEXTS = {
    "gb18030": CHINESE,
    "big5": ["這間酒店環境不錯", "房間太小，不會再來"],
    "cp932": ["とても美味しかったです", "配達が遅すぎる"],
    "cp949": ["정말 재미있는 영화", "별로였다 너무 지루해요"],
    "cp1250": ["Przesyłka dotarła bardzo późno", "Świetna jakość, dziękuję"],
    "cp1251": ["Очень хороший товар", "Доставка опоздала"],
    "cp1252": ["It costs £5", "it’s a café, très bon"],
    "cp1253": ["Πολύ καλό προϊόν", "Η παράδοση άργησε"],
    "cp1254": ["Ürün çok güzel, teşekkürler", "Kargo yavaş ve dağınık"],
    "cp1255": ["מוצר מצוין ושירות טוב", "המשלוח איחר מאוד"],
    "cp1256": ["المنتج ممتاز والخدمة جيدة", "التوصيل تأخر كثيرا"],
    "cp874": ["อาหารอร่อยมาก", "ส่งของช้าเกินไป"],
}


def table(texts):
    return "label\ttext\n" + "".join(f"{n % 2}\t{text}\n" for n, text in enumerate(texts))


def codes(corpus):
    return [finding.code for finding in corpus.warnings]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_one_file_in_several_encodings_is_one_corpus(load, encoding):
    corpus = load(table(CHINESE).encode(encoding))
    assert (corpus.texts, corpus.labels) == (CHINESE, ["0", "1", "0"])


@pytest.mark.parametrize("encoding", TEXTS)
def test_a_legacy_encoding_is_guessed_from_two_rows_and_announced(load, encoding):
    corpus = load(table(TEXTS[encoding]).encode(encoding))
    assert (corpus.texts, codes(corpus)) == (TEXTS[encoding], ["encoding_guessed"])


def test_one_accent_at_the_end_of_a_long_file_is_noticed(load):
    assert load(table(["plain words"] * 5000 + ["café"]).encode("cp1252")).texts[-1] == "café"


def test_a_guess_gives_the_encoding_the_first_line_that_needed_it_and_the_flag(load):
    [warning] = load(table(["plain words", "it’s a café, très bon", "£5"]).encode("cp1252")).warnings
    assert warning.message.endswith(
        "data.csv: not UTF-8, so the encoding cp1252 was guessed. Line 3 reads '1\\tit’s a café, très bon'. "
        "If that looks wrong, give --encoding."
    )


@pytest.mark.parametrize(
    ("encoding", "warnings"), [("utf-8-sig", []), ("utf-16", []), ("utf-16-le", ["encoding_guessed"])]
)
def test_a_byte_order_mark_is_no_guess(load, encoding, warnings):
    texts = ["plain words", "more plain words"]
    corpus = load(table(texts).encode(encoding))
    assert (corpus.texts, codes(corpus)) == (texts, warnings)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_outranks_the_flag(load, encoding):
    assert load(table(CHINESE).encode(encoding), encoding="cp1252").texts == CHINESE


def test_damaged_utf8_is_announced_and_the_flag_saves_the_rest(load):
    damaged = table(CHINESE).encode().replace("再点".encode(), "再点".encode()[:-1])
    assert "Line 3 reads" in load(damaged).warnings[0].message
    corpus = load(damaged, encoding="utf-8")
    assert corpus.texts == [text.replace("点", "\ufffd") for text in CHINESE]
    assert codes(corpus) == ["undecodable_bytes"] and "line 3" in corpus.warnings[0].message


def test_the_files_of_a_folder_share_one_guess_and_utf8_files_keep_their_encoding(save, tmp_path):
    save(CHINESE[0].encode("gbk"), "a/1.txt")
    save(CHINESE[1].encode("gbk"), "a/2.txt")
    save(CHINESE[0].encode("gbk") + b"\xff ", "b/1.txt")
    save(CHINESE[1], "b/2.txt")
    corpus = read(tmp_path)
    assert corpus.texts == [*CHINESE[:2], CHINESE[0] + "\ufffd ", CHINESE[1]]
    assert codes(corpus) == ["encoding_guessed", "undecodable_bytes"]


def test_a_given_encoding_is_used_without_a_guess_and_refused_if_it_cannot_be_right(load):
    assert load(table(CHINESE).encode("gbk"), encoding="gbk").warnings == []
    with pytest.raises(InputError, match="line 2: this is not utf-8"):
        load(table(CHINESE).encode("gbk"), encoding="utf-8")
    with pytest.raises(InputError, match="no such encoding"):
        load(table(CHINESE), encoding="base64")
