"""Files in which a row is not one text beside one plain label, and the flags that overrule a guess."""

import io
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from textclf import read
from textclf.errors import InputError

LABELS = ["good", "bad", "question"] * 4
TEXTS = [f"The kettle number {n} works, or so they say" for n in range(12)]
CSV = "text,label\n" + "".join(f'"{text}",{label}\n' for text, label in zip(TEXTS, LABELS, strict=True))
RASA = """version: "3.1"
nlu:
- intent: yes
  examples: |
    - sure, to [Berlin](city)
    - ok [two]{"entity": "count", "value": "2"} [sic]
    forgot the dash
- synonym: Berlin
  examples: |
    - BER
- intent: 007
  examples:
  - text: |
      shaken, not stirred
    metadata: {sentiment: neutral}
"""


def codes(corpus):
    return [finding.code for finding in corpus.warnings]


def test_rasa_examples_lose_their_entity_marks_and_keep_their_lines(load):
    corpus = load(RASA, "nlu.yml")
    assert corpus.texts == ["sure, to Berlin", "ok two [sic]", "shaken, not stirred"]
    assert (corpus.labels, [corpus.line(row) for row in range(3)]) == (["yes", "yes", "007"], [5, 6, 13])
    assert [skip.line for skip in corpus.skipped] == [7, 8]
    assert load(RASA, "nlu.yml", labels="ignore").texts == corpus.texts


def test_broken_yaml_and_endless_aliases_are_refused(load):
    with pytest.raises(InputError, match=r"line \d+: not valid YAML"):
        load(RASA + "- intent: [a\n", "nlu.yml")
    block = "nlu:\n- intent: a\n  examples: &all |\n" + "    - some words of an example\n" * 500
    with pytest.raises(InputError, match="aliases"):
        load(block + "- {intent: b, examples: *all}\n" * 500, "nlu.yml")


@pytest.mark.parametrize("name", ["text", "message", "mail_body"])
def test_a_header_may_be_named_like_a_label(load, name):
    content = f"{name},spam\n" + "".join(f'"{text}",{"spam" if n % 3 else "ham"}\n' for n, text in enumerate(TEXTS))
    assert load(content).texts == load(content, label_column="spam").texts == TEXTS
    assert load(content, header=False).texts == [name, *TEXTS]


def test_an_unknown_header_beside_a_label_is_doubted_and_settled_by_a_flag(load):
    content = "Zuschrift,spam\n" + "".join(f'"{text}",{"spam" if n % 3 else "ham"}\n' for n, text in enumerate(TEXTS))
    assert codes(load(content)) == ["possible_header"]
    for options in ({"header": True}, {"label_column": "spam"}, {"like": load(content, header=True).layout}):
        assert (load(content, **options).texts, codes(load(content, **options))) == (TEXTS, [])
    assert load("first\nsecond\n", "a.txt", header=True, labels="ignore").texts == ["second"]


def class_label_file(labels, feature):
    about = {"huggingface": json.dumps({"info": {"features": {"text": {"_type": "Value"}, "label": feature}}})}
    buffer = io.BytesIO()
    pq.write_table(pa.table({"text": TEXTS[: len(labels)], "label": labels}).replace_schema_metadata(about), buffer)
    return buffer.getvalue()


def test_a_parquet_file_names_its_own_labels(load):
    feature = {"names": ["bad", "good"], "_type": "ClassLabel"}
    content = class_label_file([1, 0, -1, 1], feature)
    corpus = load(content, "a.parquet")
    assert (corpus.labels, [skip.line for skip in corpus.skipped]) == (["good", "bad", "good"], [3])
    assert codes(corpus) == ["skipped_rows"]
    renamed = load(content, "a.parquet", label_names=["no", "yes"])
    assert renamed.labels == load(content, "a.parquet", like=renamed.layout).labels == ["yes", "no", "yes"]
    assert len(load(content, "a.parquet", labels="ignore")) == 4
    assert load(class_label_file([-1, -1], feature), "a.parquet", labels="optional").labels is None
    several = class_label_file([[0, 1], [1]], {"feature": feature, "_type": "List"})
    assert load(several, "a.parquet").labels == [["bad", "good"], ["good"]]


def test_names_that_are_numbers_are_not_renamed_twice(load):
    content = class_label_file([0, 1, 2], {"names": ["1", "2", "3"], "_type": "ClassLabel"})
    assert load(content, "a.parquet", like=load(content, "a.parquet").layout).labels == ["1", "2", "3"]


@pytest.mark.parametrize("cell", ['{"choices": ["good", "urgent"]}', '["good", "urgent"]', "['good', 'urgent']"])
def test_some_cells_may_spell_a_list_while_others_are_bare(load, cell):
    quoted = cell.replace('"', '""')
    corpus = load(f'id,text,topic\n1,it works,"{quoted}"\n2,it broke,bad\n3,is it blue,question\n')
    assert corpus.labels == [["good", "urgent"], ["bad"], ["question"]]


@pytest.mark.parametrize(("label", "texts"), [("tag", "patterns"), ("name", "examples"), ("intent", "lines")])
def test_a_record_may_hold_many_texts(load, label, texts):
    records = [{label: name, texts: TEXTS[n::3], "context": [""]} for n, name in enumerate(LABELS[:3])]
    if texts == "patterns":
        records = [{**record, "responses": ["Thanks a lot, we will see"]} for record in records]
    content = json.dumps({"intents": [*records, {label: "none", texts: []}]})
    corpus = load(content, "a.json", **({"text_column": texts} if texts == "lines" else {}))
    assert sorted(zip(corpus.texts, corpus.labels, strict=True)) == sorted(zip(TEXTS, LABELS, strict=True))
    assert [skip.line for skip in corpus.skipped] == [4]
    assert load(content, "a.json", like=corpus.layout).texts == corpus.texts


def test_the_words_of_one_text_are_still_joined_unless_a_flag_says_otherwise(load):
    content = json.dumps([{"text": text.split(), "label": label} for text, label in zip(TEXTS, LABELS, strict=True)])
    assert load(content, "a.json").texts == TEXTS
    assert len(load(content, "a.json", format="intents")) == 12 * 9


def test_parallel_files_are_paired_by_a_flag_and_never_taken_for_classes(save):
    texts = save("\n".join([*TEXTS[:5], "", *TEXTS[6:]]) + "\n\n", "set/train_text.txt")
    labels = save("\r\n".join(LABELS), "set/train_labels.txt")
    for source in (texts, texts.parent):
        corpus = read(source, labels_from=labels)
        assert (corpus.labels, corpus.texts[5:7]) == (LABELS, ["", TEXTS[6]])
    for source in (texts.parent, [texts, labels]):
        with pytest.raises(InputError, match=r"labels_from='\S*train_labels.txt"):
            read(source)
    with pytest.raises(InputError, match=r"has 12 texts, but \S* has 11 labels"):
        read(texts, labels_from=save("\n".join(LABELS[1:]), "short.txt"))
    with pytest.raises(InputError, match=r"gap.txt, line 2: the label is empty"):
        read(texts, labels_from=save("\n".join(["a", "", *LABELS[2:]]), "gap.txt"))


def test_parallel_tables_as_pandas_saves_them(save):
    texts = save(",text\n" + "".join(f'{n},"{text}"\n' for n, text in enumerate(TEXTS)), "X.csv")
    labels = save(",label\n" + "".join(f"{n},{label}\n" for n, label in enumerate(LABELS)), "y.csv")
    corpus = read(texts, labels_from=labels)
    assert (corpus.texts, corpus.labels) == (TEXTS, LABELS)


@pytest.mark.parametrize("separator", ["@", "_!_", "§"])
def test_any_separator_can_be_named_and_is_remembered(load, separator):
    texts = [*TEXTS[:-1], f"write to me{separator}home, or call"]
    content = "".join(f"{text}{separator}{label}\n" for text, label in zip(texts, LABELS, strict=True))
    corpus = load(content, "a.txt", separator=separator)
    assert (corpus.texts, corpus.labels) == (texts, LABELS)
    assert load(content, "a.txt", like=corpus.layout).labels == LABELS
    assert load(CSV, like=corpus.layout).labels == LABELS
    assert load("\n".join(texts), "a.txt", like=corpus.layout, labels="ignore").texts == texts


def test_lines_without_labels_are_shown_with_the_flag_that_would_split_them(load):
    with pytest.raises(InputError, match=r"(?s)It begins:\n  The kettle number 0.*separator='@' "):
        load("".join(f"{text} .@{label}\n" for text, label in zip(TEXTS, LABELS, strict=True)), "a.txt")
    with pytest.raises(InputError, match="'@' does not occur"):
        load(CSV, separator="@")


def zipped(**files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_a_zip_of_one_data_file_is_read(load):
    content = zipped(**{"set/a.csv": CSV, "__MACOSX/set/._a.csv": "x", "README.md": "about"})
    assert load(content, "set.zip").labels == LABELS
    with pytest.raises(InputError, match=r"zip archive of 2 files \('train.csv', 'test.csv'\)"):
        load(zipped(**{"train.csv": CSV, "test.csv": CSV}), "set.zip")
