"""Tables as helpdesks, survey tools and Spark export them."""

import csv
import datetime
import io
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from textclf import read
from textclf.errors import InputError

LABELS = ["roads", "water", "noise"] * 4
TEXTS = [f"Something is wrong in street number {n}" for n in range(12)]
ROWS = [
    (n, text, label, f"2025-03-{n + 10} 09:00:00") for n, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True))
]
EXTRA = [["urgent", "repeat"], [], ["urgent"], []] * 3
LISTS = [[label, *extra] for label, extra in zip(LABELS, EXTRA, strict=True)]
OPTIONS = ["roads", "water", "noise", "urgent", "repeat"]


def written(*rows):
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue()


def ticked(row):
    return [option if option in LISTS[row] else "" for option in OPTIONS]


def test_columns_of_one_name_are_one_list_of_labels(load, save):
    content = written(["Summary", *["Labels"] * 3], *([text, *LISTS[n], "", ""][:4] for n, text, _, _ in ROWS))
    corpus = load(content)
    assert (corpus.labels, corpus.warnings) == (LISTS, [])
    assert load(content, label_column="Labels").labels == read(pd.read_csv(save(content))).labels == LISTS
    assert load(content, label_column=2).labels == LABELS
    assert len(load(content, labels="ignore").columns) == 4
    narrower = written(["Labels", "Labels", "Summary"], ["roads", "urgent", TEXTS[0]], ["water", "", TEXTS[1]])
    assert load(narrower, like=corpus.layout).labels == [["roads", "urgent"], ["water"]]


def test_two_peoples_columns_of_one_name_are_not_a_list(load):
    content = written(["text", "label", "label"], *([text, label, "roads"] for _, text, label, _ in ROWS))
    with pytest.raises(InputError, match=r"(?s)several columns are called 'label'.*label_column=2"):
        load(content)


def test_columns_of_text_with_one_name_are_joined(load):
    corpus = load("Comment,Comment,label\nit broke,and then leaked,a\nit works,,b\n")
    assert (corpus.texts, corpus.layout["text_columns"]) == (["it broke and then leaked", "it works"], ["Comment"])
    assert load("text,label,text\nit broke,a,it broke\n").texts == ["it broke"]


QUALTRICS = [
    ["StartDate", "Progress", "Duration (in seconds)", "Q1", "Q2"],
    ["Start Date", "Progress", "Duration (in seconds)", "Choose a topic.", "Tell us about it in a few words."],
    ['{"ImportId":"startDate","timeZone":"Z"}', *(f'{{"ImportId":"{key}"}}' for key in "abcd")],
    *([date, 100, 40 + n, label, text] for n, text, label, date in ROWS),
]
SURVEYS = {
    "Qualtrics": QUALTRICS,
    "Qualtrics, as a workbook has it": [*QUALTRICS[:2], *QUALTRICS[3:]],
    "Qualtrics, cut to two columns": [row[3:] for row in QUALTRICS],
    "SurveyMonkey": [
        ["Respondent ID", "Collector ID", "Start Date", "Choose a topic.", "Tell us about it."],
        ["", "", "", "Response", "Open-Ended Response"],
        *([1000 + n, 7, date, label, text] for n, text, label, date in ROWS),
    ],
    "a form in any language": [
        ["Zeitstempel", "Bitte wählen Sie ein Thema.", "Erzählen Sie uns, was passiert ist."],
        *([date, label, text] for _, text, label, date in ROWS),
    ],
    "units": [["id", "price", "label", "text"], ["", "EUR", "", ""], *([n, 9, b, a] for n, a, b, _ in ROWS)],
}


@pytest.mark.parametrize("tool", SURVEYS)
def test_no_row_of_a_surveys_header_is_a_record(load, tool):
    content = written(*SURVEYS[tool])
    corpus = load(content, label_column=len(SURVEYS[tool][0]) - 1)
    assert (corpus.texts, corpus.labels, corpus.warnings) == (TEXTS, LABELS, [])
    assert len(corpus) + len(corpus.skipped) + 1 == len(SURVEYS[tool])
    assert load(content, labels="ignore").texts == TEXTS


@pytest.mark.parametrize("first", [["", "", "rare", "a text that lacks its id"], ["x1", "n/a", "roads", "hi"]])
def test_a_first_record_with_gaps_is_no_part_of_the_header(load, first):
    corpus = load(written(["id", "date", "label", "text"], first, *([n, d, b, a] for n, a, b, d in ROWS)))
    assert corpus.texts == [first[-1], *TEXTS]


def test_a_short_first_text_without_its_numbers_gets_an_answer(load):
    content = written(["text", "age", "price"], ["thanks", "", ""], *([text, n, n * 2.5] for n, text, _, _ in ROWS))
    assert load(content, labels="ignore").texts == ["thanks", *TEXTS]


def test_ticked_options_are_a_list_of_labels(load):
    under_a_question = written(
        ["Respondent ID", "Start Date", "Tell us about it.", "What is it about?", "", "", "", ""],
        ["", "", "Open-Ended Response", *OPTIONS],
        *([1000 + n, date, text, *ticked(n)] for n, text, _, date in ROWS),
    )
    assert load(under_a_question).labels == load(under_a_question, label_column="What is it about?").labels == LISTS
    by_option = written(
        ["#", "Tell us about it.", *OPTIONS, "Submit Date (UTC)"],
        *([f"k{n}x", text, *ticked(n), date] for n, text, _, date in ROWS),
    )
    assert load(by_option, label_column=OPTIONS).labels == LISTS


@pytest.mark.parametrize("note", [["Annex", ""], ["", "Annex"]])
def test_unnamed_columns_that_few_rows_fill_cost_no_row_and_no_cell(load, note):
    rows = [*([text, label, "", ""] for _, text, label, _ in ROWS), *[["The hedge is too high", "parks", *note]] * 2]
    corpus = load(written(["text", "label", "", ""], *rows))
    assert (corpus.labels, corpus.warnings) == ([*LABELS, "parks", "parks"], [])
    corpus = load(written(["text", "label", "", ""], *rows), labels="ignore")
    assert (corpus.texts[-1], list(corpus.columns.values())[-1][-1]) == ("The hedge is too high", "Annex")


def test_a_reports_long_names_are_its_header(load):
    reasons = ["Where is the water?", "Too much noise", "Holes in the road"] * 4
    header = ["City Tickets Comment Body", "City Tickets Reason", "City Tickets Summary"]
    content = written(header, *([text, reasons[n], "in a few words" * (n == 5)] for n, text, _, _ in ROWS))
    corpus = load(content)
    assert (corpus.texts, corpus.labels, corpus.warnings) == (TEXTS, reasons, [])
    assert load(content, labels="ignore").texts == TEXTS


def test_a_weak_name_does_not_choose_among_a_helpdesks_columns(load):
    content = written(
        ["Summary", "Issue Type", "Created", "Comment", "Status Category"],
        *(
            [a, b, f"{n + 10}/Mar/25 9:00 AM", f"we went to see it {n}" * (n < 3), ["To Do", "Done"][n % 2]]
            for n, a, b, _ in ROWS
        ),
    )
    with pytest.raises(InputError, match=r"could be the text \('Summary', 'Comment'\)"):
        load(content)
    with pytest.raises(InputError, match=r"could be the label \('Issue Type', 'Status Category'\)"):
        load(content, text_column="Summary")


def test_parquet_with_nanoseconds_is_read_without_pandas(load, monkeypatch):
    times, buffer = pa.array([1_000_000_001] * 12, pa.timestamp("ns")), io.BytesIO()
    nested = pa.StructArray.from_arrays([pa.array([[1]] * 12, pa.list_(pa.duration("ns")))], ["waits"])
    pq.write_table(pa.table({"text": TEXTS, "label": LABELS, "at": times, "meta": nested}), buffer)
    monkeypatch.setitem(sys.modules, "pandas", None)
    corpus = load(buffer.getvalue(), "a.parquet", labels="ignore")
    assert corpus.texts == TEXTS
    # pandas would have given its own subclass.
    assert type(first := corpus.columns["at"][0]) is datetime.datetime and first.second == 1


def test_a_folder_of_parts_is_one_table(tmp_path, save):
    table = pa.table({"text": TEXTS, "team": LABELS})
    save("", "flat/_SUCCESS")
    save("x", "flat/.part-00000.snappy.parquet.crc")
    for number, part in enumerate([table[:0], table[:7], table[7:]]):
        pq.write_table(part, tmp_path / f"flat/part-0000{number}-3f2a9c1e-77ab-c000.snappy.parquet")
    assert (read(tmp_path / "flat").labels, read(tmp_path / "flat", labels="ignore").texts) == (LABELS, TEXTS)
    pq.write_to_dataset(table, tmp_path / "by team", partition_cols=["team"], use_threads=False)
    corpus = read(tmp_path / "by team")
    assert sorted(zip(corpus.texts, corpus.labels, strict=True)) == sorted(zip(TEXTS, LABELS, strict=True))


def test_a_folder_of_parquet_splits_is_not_one_table(tmp_path):
    for split in ("train", "test"):
        pq.write_table(pa.table({"text": TEXTS, "label": LABELS}), tmp_path / f"{split}-00000-of-00001.parquet")
    with pytest.raises(InputError, match="Name one"):
        read(tmp_path)


def test_labels_that_fill_all_their_columns_are_still_one_list(load):
    content = written(["Summary", "Labels", "Labels"], *([text, label, "urgent"] for _, text, label, _ in ROWS))
    assert load(content).labels == [[label, "urgent"] for label in LABELS]


@pytest.mark.parametrize(
    ("header", "below"),
    [
        (["Q2", "Q1"], ["Tell us what happened.", "Please pick a team."]),
        (["Story", "Team", "StartDate"], ["Tell us what happened.", "Team name", "Start Date"]),
    ],
)
def test_a_surveys_questions_are_no_record_without_the_row_of_import_ids(load, header, below):
    content = written(header, below, *(row[1 : 1 + len(header)] for row in ROWS))
    assert load(content, text_column=header[0], label_column=header[1]).labels == LABELS


def test_a_first_record_with_a_doubtful_remark_is_kept(load):
    rows = ([text, label, "check" * (n % 4 == 1)] for n, text, label, _ in ROWS)
    content = written(["text", "label", "note"], ["A tree fell over", "parks", "is this right?"], *rows)
    assert load(content).labels == ["parks", *LABELS]


@pytest.mark.parametrize("count", [1, len(ROWS)])
def test_texts_that_begin_as_comments_do_are_kept(load, count):
    texts = [f"# Bug: {text}" if n < count else text for n, text in enumerate(TEXTS)]
    assert load(written(*zip(texts, LABELS, strict=True))).texts == texts


def test_a_users_columns_are_not_taken_for_those_that_textclf_writes(load):
    rows = [[text, "shop", ["yes", "no"][n % 2], label] for n, text, label, _ in ROWS]
    assert load(written(["review", "place", "suggested", "sentiment"], *rows)).labels == LABELS
    with pytest.raises(InputError, match="several columns could be the label"):
        load(written(["text", "old_label", "new_label"], *([text, new, old] for text, _, new, old in rows)))


def test_a_failed_lookup_of_a_label_is_skipped_when_asked(tmp_path):
    path = tmp_path / "data.xlsx"
    pd.DataFrame({"text": TEXTS, "label": ["#N/A", *LABELS[1:]]}).to_excel(path, index=False)
    with pytest.raises(InputError, match=r"nan.labels"):
        read(path)
    assert read(path, nan_labels="skip").labels == LABELS[1:]


@pytest.mark.parametrize("inside", ["\tsent\n", "\t5\n", "\ta\r\nb\tc\r\n"])
@pytest.mark.parametrize("extra", [[], ["score"]])
def test_texts_of_a_quoted_tsv_may_share_a_tab_and_a_line_break(load, inside, extra):
    texts, buffer = [f"{text}{inside}from my phone" for text in TEXTS], io.StringIO()
    rows = [("text", "label"), *zip(texts, LABELS, strict=True)]
    csv.writer(buffer, delimiter="\t").writerows([*row, *extra] for row in rows)
    assert load(buffer.getvalue(), "data.tsv").texts == texts
