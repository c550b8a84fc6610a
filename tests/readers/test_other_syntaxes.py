"""Markup, configuration and code are never taken for labelled rows, though a table's texts may be any of them."""

import json

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from other_syntaxes import ROWS, SYNTAXES, written

from textclf import read
from textclf.errors import InputError


@pytest.mark.parametrize("syntax", SYNTAXES, ids=range(len(SYNTAXES)))
@settings(max_examples=8, phases=[Phase.generate], suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(rows=ROWS, name=st.sampled_from([None, "", ".txt", ".csv"]), line_end=st.sampled_from(["\n", "\r\n"]))
def test_a_structured_file_is_refused_as_what_it_is(load, syntax, rows, name, line_end):
    (kind, suffix, *_), content = syntax, written(syntax, rows)
    for labels in ("required", "optional"):
        with pytest.raises(InputError, match=f"this is [^\n]*({kind})"):
            load(content.replace("\n", line_end), f"data{suffix if name is None else name}", labels=labels)


def test_the_refusal_shows_the_first_lines_and_predict_still_reads_them(load):
    content = "- text: it works\n  label: good\n- text: it broke\n  label: bad\n"
    with pytest.raises(InputError, match=r"(?s)It begins:\n  - text: it works\n    label: good\n.*format="):
        load(content, "rows.yml")
    assert load(content, "rows.yml", labels="ignore").texts == content.splitlines()
    assert len(load(content, "rows.yml", labels="optional", format="lines")) == 4


def test_a_folder_of_source_files_is_not_one_class_per_file(save):
    for name in ("server", "client"):
        folder = save("".join(f"def {name}_{n}():\n    return {n}\n" for n in range(20)), f"code/{name}.py").parent
    with pytest.raises(InputError, match="no labels"):
        read(folder)


def test_a_syntax_that_has_no_name_is_refused_by_its_labels(load):
    content = "".join(f"row<{n}|it works well {n}|{label}}}\n" for n, label in enumerate(["good", "bad"] * 9))
    with pytest.raises(InputError, match=r"(?s)look like code or markup.*label_column=3"):
        load(content, "rows.txt")
    assert len(load(content, "rows.txt", label_column=3)) == 18


@pytest.mark.parametrize("record", ["{text},{label}\n", "{label}\t{text}\n", "__label__{label} {text}\n"])
@pytest.mark.parametrize("text", ["SELECT a FROM t{n};", "<p>row {n} is here</p>", "total = add(a + {n});"])
def test_texts_may_be_code(load, record, text):
    labels = ["safe", "attack"] * 10
    content = "".join(record.format(text=text.format(n=n), label=label) for n, label in enumerate(labels))
    assert load(content, "rows.txt").labels == labels


@pytest.mark.parametrize("pair", [("+", "-"), ("billing:", "returns:"), ("[bug]", "[idea]"), (":)", ":(")])
def test_a_first_word_may_be_a_sign_or_have_a_colon(load, pair):
    labels = [pair[n % 3 == 0] for n in range(30)]
    assert load("".join(f"{label} order {n} came late\n" for n, label in enumerate(labels)), "a.txt").labels == labels


def test_comments_in_json_lines_are_reported_skips(load):
    records = "".join(json.dumps({"text": f"row {n}, really", "label": "ab"[n % 2]}) + "\n" for n in range(30))
    for name in ("a.jsonl", "a.txt"):
        corpus = load(f"# exported by the shop\n{records}// end\n", name)
        assert (len(corpus), [skip.line for skip in corpus.skipped], corpus.line(0)) == (30, [1, 32], 2)
        assert "Skipped 2 rows: a comment" in corpus.warnings[0].message
        with pytest.raises(InputError, match="line 1: not valid JSON"):
            load(f"exported by the shop\n{records}", name)
