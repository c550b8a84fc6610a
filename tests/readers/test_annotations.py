"""Each annotation tool's export gives the answers of the majority."""

import json

import pandas as pd
import pytest

from textclf.data.opening import open_dataset
from textclf.errors import InputError

# What each person chose for a text. The last has no majority.
VOTES = {
    "the bus was late again": ["delay", "price", "delay"],
    "a ticket costs too much": ["price", "price"],
    "we waited for an hour": ["delay"],
    "late and dear as well": ["delay", "price"],
}
MAJORITY = [
    ("the bus was late again", "delay"),
    ("a ticket costs too much", "price"),
    ("we waited for an hour", "delay"),
]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def task(text, *annotations):
    def results(answers):
        return [
            {"from_name": name, "type": "choices", "value": {"choices": chosen}} for name, chosen in answers.items()
        ]

    return {"data": {"text": text, "label": "old"}, "annotations": [{"result": results(one)} for one in annotations]}


def flat(**others):
    return [
        {
            "id": number,
            "text": text,
            **others,
            "topic": vote,
            "annotator": user,
            "annotation_id": f"{number}{user}",
            "lead_time": 2.5,
        }
        for number, (text, votes) in enumerate(VOTES.items())
        for user, vote in enumerate(votes)
    ]


ARGILLA_FLAT = [
    {
        "text": text,
        "status": "completed",
        "topic.responses": [*votes, "noise"],
        "topic.responses.users": list("abcd")[: len(votes) + 1],
        "topic.responses.status": [*["submitted"] * len(votes), "discarded"],
        "topic.suggestion": "noise",
    }
    for text, votes in VOTES.items()
]
EXPORTS = {
    "Label Studio": json.dumps([task(text, *({"topic": [v]} for v in votes)) for text, votes in VOTES.items()]),
    "Label Studio, JSON-MIN": json.dumps(flat()),
    "Label Studio, CSV": pd.DataFrame(flat()).to_csv(index=False),
    "Argilla": json.dumps(
        [
            {
                "fields": {"text": text},
                "suggestions": {"label": {"value": "noise"}},
                "responses": {"topic": [{"value": vote, "user_id": user} for user, vote in enumerate(votes)]},
            }
            for text, votes in VOTES.items()
        ]
    ),
    "Argilla, flattened": lines(ARGILLA_FLAT),
    "Argilla, Parquet": pd.DataFrame(ARGILLA_FLAT).to_parquet(),
    "Argilla, CSV": pd.DataFrame(ARGILLA_FLAT).to_csv(index=False),
    "labels listed by user": lines(
        {"text": text, "annotations": [{"label": vote, "user": user} for user, vote in enumerate(votes)]}
        for text, votes in VOTES.items()
    ),
    "Prodigy": lines(
        {
            "text": row["text"],
            "accept": [row["topic"]],
            "answer": "accept",
            "_task_hash": row["id"],
            "_annotator_id": row["annotator"],
        }
        for row in flat()
    ),
}


def rows_of(corpus):
    return list(zip(corpus.texts, corpus.labels, strict=True))


@pytest.mark.parametrize("tool", EXPORTS)
def test_several_peoples_answers_give_one_label(load, tool):
    corpus = load(EXPORTS[tool], "export")
    assert rows_of(corpus) == rows_of(load(EXPORTS[tool], "export", like=corpus.layout)) == MAJORITY
    assert [finding.code for finding in corpus.warnings] == ["skipped_rows"]
    assert "no majority" in corpus.warnings[0].message
    assert set(load(EXPORTS[tool], "export", labels="ignore").texts) == set(VOTES)


@pytest.mark.parametrize("tool", [tool for tool in EXPORTS if tool.startswith(("Label", "Argilla"))])
def test_a_question_is_chosen_by_its_name(load, tool):
    assert rows_of(load(EXPORTS[tool], "export", label_column="topic")) == MAJORITY


def test_of_two_questions_one_is_asked_for_and_each_has_its_own_majority(load):
    tasks = [
        task(text, *({"topic": [vote], "mood": [str(user)]} for user, vote in enumerate(votes)))
        for text, votes in VOTES.items()
    ]
    for like in (None, {"format": "csv", "label_columns": ["label"]}):
        with pytest.raises(InputError, match=r"could be the label \('topic', 'mood'\)"):
            load(json.dumps(tasks), like=like)
    corpus = load(json.dumps(tasks), label_column="topic")
    assert rows_of(corpus) == rows_of(load(json.dumps(tasks), like=corpus.layout)) == MAJORITY


def test_an_imported_label_is_not_taken_for_the_answer_in_a_flat_export(load):
    content = pd.DataFrame(flat(label="old")).to_csv(index=False)
    with pytest.raises(InputError, match=r"could be the label \('label', 'topic'\)"):
        load(content)


def test_an_empty_submission_is_a_vote_for_no_label(load):
    both, one = {"topic": ["delay", "price"]}, {"topic": ["delay"]}
    tasks = [task("a", both), task("b", {}, {}, one), task("c", both, one, {"topic": ["delay", "noise"]}), task("d")]
    assert rows_of(load(json.dumps(tasks))) == [("a", ["delay", "price"]), ("b", []), ("c", ["delay"])]
    assert rows_of(load(json.dumps([task("a", one), task("b", {}, {}, one)]))) == [("a", "delay")]


def test_a_label_that_most_people_rejected_in_prodigy_is_not_accepted(load):
    verdicts = {"a": ["accept", "reject", "reject"], "b": ["ignore", "accept"]}
    content = lines(
        {"text": text, "label": "DELAY", "answer": answer, "_task_hash": text, "_session_id": user}
        for text, answers in verdicts.items()
        for user, answer in enumerate(answers)
    )
    assert load(content, label_column="label").texts == ["b"]
    assert load(content, label_column="answer").labels == ["reject", "accept"]


def test_a_list_of_peoples_reactions_does_not_outrank_the_label(load):
    reactions = [{"user": "ann", "value": "+1"}]
    content = lines({"text": text, "label": label, "reactions": reactions} for text, label in MAJORITY)
    assert load(content, "data.jsonl").labels == [label for _, label in MAJORITY]
    assert load(content, "data.jsonl", label_column="reactions").labels == ["+1"] * len(MAJORITY)


def test_votes_that_lie_far_apart_in_a_large_prodigy_export_are_counted(save):
    records = (
        {"text": f"ticket {n} {'word ' * 900}", "_task_hash": n, "_annotator_id": who, "accept": [label]}
        for who, label in enumerate(["delay", "price", "price"])
        for n in range(100)
    )
    path = save(lines({**record, "answer": "accept"} for record in records), "data.jsonl")
    assert open_dataset(str(path), 0).facts().label_counts == {"price": 100}


def test_suggested_rows_keep_their_hierarchy_through_label_studios_csv(load):
    layout = {"text_columns": ["text"], "parent_columns": ["team"]}
    paths = {"label_paths": {"delay": ["service", "delay"], "price": ["sales", "price"]}}
    rows = [
        {"id": n, "annotator": 1, "annotation_id": n, "text": text, "label": label, "suggested_as": "random"}
        | {"predicted_from": json.dumps(layout if n else layout | paths)}
        for n, (text, label) in enumerate(MAJORITY)
    ]
    assert load(pd.DataFrame(rows).to_csv(index=False)).layout["label_paths"] == paths["label_paths"]
