"""Delimited tables, however they were saved."""

import csv
import io
import itertools

import pytest

from textclf.errors import InputError
from textclf.readers.formats.sniff import head_text

ROWS = [
    ("I love it, really", "pos"),
    ('He said "no" twice', "neg"),
    ("broke after 2 days; awful", "neg"),
    ("two\nlines of praise", "pos"),
    ("works as described", "pos"),
    ("never again from them", "neg"),
]
BODY = "good stuff here,pos\nbad thing there,neg\nvery nice indeed,pos\nawful and slow,neg\n"
BODY_ROWS = [tuple(line.split(",")) for line in BODY.splitlines()]


def written(rows, separator=",", line_end="\n"):
    lines = []
    for row in rows:
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=separator).writerow(row)
        lines.append(buffer.getvalue().removesuffix("\r\n") + line_end)
    return "".join(lines)


def rows_of(corpus):
    return list(zip(corpus.texts, corpus.labels, strict=True))


def codes(corpus):
    return [finding.code for finding in corpus.warnings]


@pytest.mark.parametrize(
    "header", [("text", "label"), (" TEXT", "Label "), ("评论", "标签"), ("Feed", "Verdict"), None]
)
def test_one_table_saved_in_many_ways_is_one_corpus(load, header):
    titles = [[], [("Customer survey",), ()], [("Exported", "2024-03-01"), ("", "")] if header else [()]]
    for separator, line_end, above, name in itertools.product(",;\t|", ["\n", "\r\n", "\r"], titles, ["a.csv", "a"]):
        rows = [*above, *([header] if header else []), *ROWS[:3], (), ("", ""), *ROWS[3:], ()]
        corpus = load(written(rows, separator, line_end), name)
        assert rows_of(corpus) == ROWS, (separator, line_end, above, name)
        assert len(corpus) + len(corpus.skipped) + bool(header) == len(rows)


@pytest.mark.parametrize(
    "content",
    [
        "sep=;\ntext;label\n" + BODY.replace(",", ";"),
        "text, label\n" + BODY.replace(",", ", "),
        "Team, Feed\n" + "".join(f"{b}, {a}\n" for a, b in BODY_ROWS).replace(" awful and slow", '"awful and slow"'),
        "text,label,,\n" + BODY.replace("\n", ",,\n"),
        ",text,,label\n" + "".join(f",{text},,{label}\n" for text, label in BODY_ROWS),
        ",0,1\n" + "".join(f"{n},{text},{label}\n" for n, (text, label) in enumerate(BODY_ROWS)),
        '"text","label"\n' + "".join(f'"{n}","{text}","{label}"\n' for n, (text, label) in enumerate(BODY_ROWS, 1)),
        "".join(f"{label}\tid{n}\t{text}\n" for n, (text, label) in enumerate(BODY_ROWS)),
        "'text','label'\n" + "".join(f"'{text}','{label}'\n" for text, label in BODY_ROWS),
        "| text | label |\n|---|---|\n" + "".join(f"| {text} | {label} |\n" for text, label in BODY_ROWS),
        "```csv\ntext,label\n" + BODY + "```\n",
        "# exported by a tool\ntext,label\n" + BODY.replace("\n", "\r\r\n"),
        "# Exported: 3 May, 2024\n# Source: shop\ntext,label\n" + BODY,
        "# Exported: 3 May, 2024\n# Source: shop\nFeed,Verdict\n" + BODY,
        "# Exported: 3 May, 2024\n# Source: shop\n" + BODY,
        "text,label\n" + BODY + "Total,\n",
        "id,text,label\n" + "".join(f"{n},{text},{label}\n" for n, (text, label) in enumerate(BODY_ROWS)) + "9,,\n",
        "label,text,,\n" + "".join(f"{b},{a},{'checked' * (n == 2)},\n" for n, (a, b) in enumerate(BODY_ROWS)),
        "text,label\n" + BODY.replace("very", "\ufefftext,label\nvery"),
    ],
)
def test_untidy_tables_give_the_tidy_rows(load, content):
    assert rows_of(load(content)) == BODY_ROWS


def test_each_skip_has_a_reason_and_a_line(load):
    corpus = load('Survey\n\ntext,label\n"a\nb",x\n\nc,\nd,y\n', labels="optional")
    assert [(skip.line, skip.reason) for skip in corpus.skipped] == [
        (1, "title above the table"),
        (2, "empty row"),
        (6, "empty row"),
        (7, "the label is empty"),
    ]
    assert corpus.place(1).endswith("data.csv, line 8")


def test_line_numbers_hold_deep_in_a_file_with_line_breaks_in_texts(load):
    rows = [(f"text\n{n}" if n % 7 == 0 else f"text {n}", "ab"[n % 2]) for n in range(2000)]
    content = written([("text", "label"), *rows])
    with pytest.raises(InputError, match=f"line {content.count(chr(10)) + 1}: the label is empty"):
        load(content + "last,\n")


def test_a_label_that_is_also_a_header_word_does_not_cost_the_first_row(load):
    corpus = load("question,how do I do it\ncomment,nice work there\nquestion,where is it\ncomment,this is bad\n")
    assert corpus.labels == ["question", "comment"] * 2


def test_a_rare_label_that_is_a_usual_header_word_does_not_make_a_header(load):
    assert load("What is a rowing machine for?,description\n" + BODY).labels[0] == "description"


def test_a_first_row_that_may_be_a_header_is_pointed_out(load):
    content = "kundentext,gruppe\n" + "".join(f"this is text {n},team{n}\n" for n in range(5))
    assert codes(load(content)) == ["possible_header"]
    assert len(load(content, label_column="gruppe")) == 5


def test_a_header_told_only_by_its_shape_is_announced(load):
    assert codes(load("Feed,Verdict\n" + BODY)) == ["header_guessed"]


@pytest.mark.parametrize("texts", [['"Hi" he said', '"Bye"', "plain"], ['"opens here', "plain", 'closes at 12"']])
def test_quotes_in_an_unquoted_tsv_are_text(load, texts):
    assert load("text\tlabel\n" + "".join(f"{text}\tpos\n" for text in [*texts, "x"]), "a.tsv").texts == [*texts, "x"]


def test_a_quote_that_never_closes_swallows_no_rows(load):
    corpus = load('text,label\n"unclosed,pos\n' + BODY + '"a, b",neg\n')
    assert rows_of(corpus) == [('"unclosed', "pos"), *BODY_ROWS, ("a, b", "neg")]
    assert codes(corpus) == ["stray_quote"]


@pytest.mark.parametrize("labels", ["required", "ignore"])
def test_rows_between_two_stray_quotes_are_never_one_text(load, labels):
    with pytest.raises(InputError, match="line 2: a quoted text takes in 5 more lines"):
        load('text,label\n"opens,pos\n' + BODY + 'closes at 12",neg\n', labels=labels)


def test_backslash_escapes_are_undone(load):
    assert load('text,label\n"say \\"hi\\", ok",pos\n').texts == ['say "hi", ok']


@pytest.mark.parametrize(
    "content", ["text,label\n" + BODY + "well, it is, fine,pos\n", BODY + "well, it is, fine,pos\n"]
)
def test_text_that_spilled_over_separators_is_joined_again(load, content):
    corpus = load(content)
    assert rows_of(corpus) == [*BODY_ROWS, ("well, it is, fine", "pos")]
    assert codes(corpus) == ["spilled_text"]


@pytest.mark.parametrize("content", ["text,label\na,x\nwell, so,other\n", "label\ttext\n1\tline one\nline two\n0\tb\n"])
def test_a_row_whose_label_is_in_doubt_is_refused_with_its_line(load, content):
    with pytest.raises(InputError, match=r"line 3: .* label is in doubt"):
        load(content)


def test_a_very_long_field_is_read_and_the_csv_module_is_left_as_it_was(load):
    limit, text = csv.field_size_limit(), "word, " * 200_000
    assert load(written([("text", "label"), (text, "a"), ("short", "b")])).texts == [text, "short"]
    assert csv.field_size_limit() == limit


def test_a_header_in_a_script_without_spaces_is_told_by_its_shape(load):
    rows = [("สินค้าดีมากส่งเร็ว", "บวก"), ("บริการแย่มากไม่ประทับใจ", "ลบ"), ("คุณภาพดีราคาถูก", "บวก"), ("ของเสียใช้งานไม่ได้", "ลบ")]
    assert rows_of(load(written([("ข้อความ", "ประเภท"), *rows]))) == rows


@pytest.mark.parametrize("separator", ",\t")
def test_a_huge_first_text_is_judged_by_its_ends(load, separator):
    rows = [('word, and "more" ' * 30_000, "pos"), *BODY_ROWS]
    content = written(rows, separator)
    assert len(head_text(content.encode())) < 10_000
    assert rows_of(load(content)) == rows
