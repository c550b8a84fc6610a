"""Markup, configuration and code are never taken for labelled rows, though a table's texts may be any of them."""

import json

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from textclf.errors import InputError
from textclf.readers import read

WORDS = ["kettle", "lamp", "works", "broke", "well,", "and", "The", "it", "again", "blue,", "week", "送餐", "#1"]
TEXT = st.lists(st.sampled_from(WORDS), min_size=2, max_size=9).map(" ".join)
ROWS = st.lists(st.tuples(TEXT, st.sampled_from(["good", "bad", "question"])), min_size=12, max_size=40)
# The name in the message, the suffix, what comes first, a record, and what comes last.
SYNTAXES = [
    ("XML", ".xml", '<?xml version="1.0"?>\n<rows>\n', '  <row label="{label}">{text}</row>\n', "</rows>\n"),
    ("XML", ".xml", "<rows>\n", "<row>\n\t<text>{text}</text>\n\t<label>{label}</label>\n</row>\n", "</rows>"),
    ("XML", ".xml", "", '<row id="{n}" label="{label}" text="{text}"/>\n', ""),
    ("YAML", ".yml", "", "- text: {text}\n  label: {label}\n", ""),
    ("YAML", ".yaml", "# rows\nrows:\n", "  - id: {n}\n    text: |\n      {text}\n    label: {label}\n", ""),
    ("YAML", ".yml", "", "---\ntext: {text}\nlabel: {label}\n", ""),
    ("YAML", ".yml", "", "title: {text}\nbody: {text}\n\n", ""),
    ("YAML", ".yml", "", "row_{n}: {text}\n", ""),
    ("YAML", ".yml", "", "{label}_{n}:\n- {text}\n- {text}\n", ""),
    ("YAML|source code", ".yml", "", '- {{text: "{text}", label: {label}}}\n', ""),
    ("INI", ".ini", "; rows\n", "[row{n}]\ntext = {text}\nlabel = {label}\n\n", ""),
    ("INI", ".cfg", "[rows]\n", "{label}: {text}\n", ""),
    ("INI", ".properties", "", "{label}.{n}={text}\n", ""),
    ("TOML", ".toml", "", '[[rows]]\ntext = "{text}"\nlabel = "{label}"\n', ""),
    (
        "SQL",
        ".sql",
        "CREATE TABLE rows (id, text, label);\n",
        "INSERT INTO rows VALUES ({n},'{text}','{label}');\n",
        "",
    ),
    ("SQL", ".sql", "", "insert into rows (text, label) values ('{text}', '{label}');\n", ""),
    ("SQL", ".sql", "-- dump\nINSERT INTO rows (text, label) VALUES\n", "('{text}','{label}'),\n", "('a','b');\n"),
    ("SQL", ".sql", "", "UPDATE rows SET label = '{label}' WHERE id = {n};\nSELECT text, label FROM rows;\n", ""),
    ("source code", ".py", "import os\n\n", 'def check_{n}(text, label):\n    return "{text}", "{label}"\n\n', ""),
    ("source code|INI", ".py", "ROWS = [\n", '    ("{text}", "{label}"),\n', "]\n"),
    ("source code", ".py", "", "{{'text': '{text}', 'label': '{label}'}}\n", ""),
    ("source code", ".js", "", 'function f{n}() {{\n\tconst a = "{text}";\n\tadd(a, "{label}");\n}}\n', ""),
    ("source code", ".c", "#include <stdio.h>\nint main() {\n", '  add("{text}",{label});\n', "}\n"),
    ("source code", ".sh", "#!/bin/sh\n", "echo {text}\n{label} {text}\n", ""),
    ("Markdown", ".md", "", "## intent:{label}\n- {text}\n- {text}\n\n", ""),
    ("ARFF", ".arff", "@relation rows\n@attribute text string\n@data\n", "'{text}',{label}\n", ""),
]


@pytest.mark.parametrize(("kind", "suffix", "first", "record", "last"), SYNTAXES, ids=range(len(SYNTAXES)))
@settings(max_examples=8, phases=[Phase.generate], suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(rows=ROWS, name=st.sampled_from([None, "", ".txt", ".csv"]), line_end=st.sampled_from(["\n", "\r\n"]))
def test_a_structured_file_is_refused_as_what_it_is(load, kind, suffix, first, record, last, rows, name, line_end):
    content = first + "".join(record.format(n=n, text=text, label=label) for n, (text, label) in enumerate(rows)) + last
    for labels in ("required", "optional"):
        with pytest.raises(InputError, match=f"this is [^\n]*({kind})"):
            load(content.replace("\n", line_end), f"data{suffix if name is None else name}", labels=labels)


def test_the_refusal_shows_the_first_lines_and_predict_still_reads_them(load):
    content = "- text: it works\n  label: good\n- text: it broke\n  label: bad\n"
    with pytest.raises(InputError, match=r"(?s)It begins:\n  - text: it works\n    label: good\n.*--format"):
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
    with pytest.raises(InputError, match=r"(?s)look like code or markup.*--label-column 3"):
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
