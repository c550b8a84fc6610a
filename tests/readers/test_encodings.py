"""Encodings are detected, guesses are announced, and nothing is replaced in silence."""

import pytest

from textclf import read
from textclf.errors import InputError
from textclf.readers.chunks import read_in_parts
from textclf.readers.read import make_request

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
        "If that looks wrong, give encoding=."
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


def test_damaged_utf8_is_refused_and_the_flag_saves_the_rest(load):
    damaged = table(CHINESE).encode().replace("再点".encode(), "再点".encode()[:-1])
    with pytest.raises(InputError, match=r"line 3: .* give encoding='utf-8'"):
        load(damaged)
    corpus = load(damaged, encoding="utf-8")
    assert corpus.texts == [text.replace("点", "\ufffd") for text in CHINESE]
    assert codes(corpus) == ["undecodable_bytes"] and "line 3" in corpus.warnings[0].message


@pytest.mark.parametrize("texts", [*TEXTS.values(), ["It costs £5", "plain"], ["cut off \ufffd", "plain"]])
def test_utf8_with_one_latin1_byte_is_never_read_as_a_code_page(load, texts):
    with pytest.raises(InputError, match=rf"line {len(texts) + 2}: a byte here is not UTF-8.* encoding='utf-8'"):
        load(table(texts).encode() + "0\tcafé\n".encode("latin-1"))


@pytest.mark.parametrize("encoding", ["cp1252", "cp1251"])
def test_stray_bytes_in_the_first_part_of_a_large_file_do_not_garble_the_others(save, encoding):
    first = TEXTS[encoding][1]
    path = save(table([first, *["plain words " * 9] * 11_000]).encode(encoding) + "1\tit’s\n".encode())
    assert [text for part in read_in_parts(str(path), make_request()) for text in part.texts][-1] == "it’s"


@pytest.mark.parametrize("encoding", ["cp1252", "cp1251", "gb18030"])
def test_files_that_were_joined_in_two_encodings_are_refused(load, encoding):
    with pytest.raises(InputError, match="line 3: a byte here is not UTF-8"):
        load(table(["a café"]).encode() + "".join(f"1\t{text}\n" for text in TEXTS[encoding] * 3).encode(encoding))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", *TEXTS])
@pytest.mark.parametrize("byte", [b"\xe9", b"\x81"])
def test_one_bad_byte_leaves_the_other_rows_right_or_the_file_refused(load, encoding, byte):
    texts = TEXTS.get(encoding, CHINESE) * 20
    try:
        assert load(table([*texts, "cut"]).encode(encoding) + byte, labels="optional").texts[: len(texts)] == texts
    except InputError as error:
        assert "line" in str(error) and "encoding=" in str(error)


def test_a_stray_byte_in_a_folder_of_utf8_names_its_file(save, tmp_path):
    save(CHINESE[0], "a/1.txt")
    save(CHINESE[1].encode() + b"\ncaf\xe9", "b/2.txt")
    with pytest.raises(InputError, match=r"2\.txt, line 2: a byte here is not UTF-8"):
        read(tmp_path)


def test_an_unsure_guess_is_refused_and_the_flag_reads_the_file(load):
    damaged = table(CHINESE * 9).encode("gbk") + b"1\tcut \xff\n"
    with pytest.raises(InputError, match=r"line 2: .* encoding is unclear.* encoding="):
        load(damaged)
    assert load(damaged, encoding="gbk").texts == [*CHINESE * 9, "cut \ufffd"]


def test_a_zero_in_a_text_is_kept_and_a_file_of_zeros_is_refused(load):
    assert load(table(["one\0two", "three"])).texts == ["one\0two", "three"]
    with pytest.raises(InputError, match="not text"):
        load(bytes(500))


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
