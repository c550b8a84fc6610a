"""A list of labels gives its labels, however it was typed or saved."""

import io
import json

import pandas as pd
import pytest

from textclf.errors import InputError
from textclf.readers.descriptions import read_descriptions
from textclf.readers.label_list import read_label_list

DESCRIBED = {"roads": "holes, signs and lights", "water": "leaks: pipes or drains", "noise": "loud neighbours at night"}
EXPECTED = {label: [label, text] for label, text in DESCRIBED.items()}
FRAME = pd.DataFrame({"id": [1, 2, 3], "Description": DESCRIBED.values(), "Label": DESCRIBED.keys(), "Owner": "city"})


def listed(pattern):
    return "".join(pattern.format(label, text) + "\n" for label, text in DESCRIBED.items())


def workbook():
    FRAME.to_excel(buffer := io.BytesIO(), index=False, startrow=1)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        *(listed(f"{{}}{mark}{{}}") for mark in ("\t", ";", ",", ", ", " | ", ": ", " - ", " = ")),
        listed('{},"{}"'),
        listed("- {}: {}"),
        listed("{}\t{}\tchecked"),
        "tag,description\n" + listed("{},{}"),
        "Our topics\n\n" + listed("{}\t{}"),
        "Topics:\n" + listed("{};{}"),
        "# Exported: 3 May, 2024\n" + listed("{}\t{}") + "# the end\n",
        "sep=;\nKategorie;Beschreibung\n" + listed("{};{}"),
        "Our topics\t\nlabel\tdescription\n" + listed("{}\t{}"),
        "```\n| label | description |\n|---|---|\n" + listed("| {} | {} |") + "```\n",
        FRAME.to_csv(index=False),
        FRAME.to_json(orient="records"),
        json.dumps(DESCRIBED),
        workbook(),
    ],
    ids=lambda content: repr(content[:20]) if isinstance(content, str) else "workbook",
)
def test_one_list_written_in_many_ways_has_the_same_labels(save, content):
    assert read_descriptions(save(content, "labels.txt")) == (EXPECTED, [])


def test_descriptions_may_stand_before_their_labels(save):
    assert list(read_descriptions(save(listed("all about {1}\t{0}"), "labels.txt"))[0]) == list(DESCRIBED)


@pytest.mark.parametrize(
    "names",
    [
        ["Arts, Culture", "Sport", "Money"],
        ["Hardware - Laptop", "Hardware - Phone", "Software - Mail"],
        ["#sport", "#1 priority", "C#"],
        ["cat", "dog", "bird"],
        ["Card arrival", "Lost card", "Refund"],
    ],
)
def test_a_list_of_names_keeps_every_name_whole(save, names):
    assert list(read_descriptions(save("\n".join(names), "labels.txt"))[0]) == names


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Our topics\n" + listed("{}\t{}"), "line 1: 'Our topics' may be a title or a label"),
        ("Our topics\n" + listed("{}"), "may be a title or a label"),
        (listed("roads: {1}"), "may end the label or be part of it"),
        (listed("{}\t{}") + "\tsomething else\n", "line 4: it has a description but no label"),
    ],
)
def test_a_list_that_can_be_read_in_two_ways_is_refused(save, content, cause):
    with pytest.raises(InputError, match=cause):
        read_descriptions(save(content, "labels.txt"))


@pytest.mark.parametrize("line", ["- **{}**: {}", "**{}:** {}", "`{}` - {}", "{:12}{}", "{}:\n  {}"])
def test_the_way_in_which_a_list_is_laid_out_is_no_part_of_its_labels(save, line):
    listed = [("roads", "holes, signs and lights"), ("tap water", "leaks, taste and pressure")]
    assert read_label_list(save("\n".join(line.format(*row) for row in listed), "labels.txt")) == (listed, [])
