"""Files of kinds that textclf does not read, each of which holds texts and labels."""

from hypothesis import strategies as st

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


def written(syntax, rows):
    *_, first, record, last = syntax
    return first + "".join(record.format(n=n, text=text, label=label) for n, (text, label) in enumerate(rows)) + last
