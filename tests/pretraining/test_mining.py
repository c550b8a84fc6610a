import json

import numpy as np
import pytest

import textclf
from textclf.pretraining.word_lists import read_seed_words
from textclf.pretraining.words import as_words
from textclf.text.tokenizer import Tokenizer
from textclf.text.truncation import Truncation


def column(plan, table, index=1):
    return {row[0]: row[index] for row in plan.tables[table][1:]}


def test_phrases_are_mined_whole_in_english_and_chinese(planned, reviews):
    found = column(planned(reviews), "phrases.tsv")
    assert {"ice cream", "hot dog stand", "宫保鸡丁"} <= found.keys()
    assert not {"hot dog", "保鸡", "宫保鸡"} & found.keys()
    assert not [phrase for phrase in found if phrase.startswith("w") and phrase[1].isdigit()]


def test_names_and_listed_phrases_count_even_if_seen_once(planned, reviews):
    extra = ["The Blue Lagoon Cafe, w3 w4 w5, 《宫丁》", "blue, lagoon, cafe"]
    plan = planned([*reviews, *extra], phrases=["W3 w4 w5", "never said"])
    found = column(plan, "phrases.tsv")
    assert (found["blue lagoon cafe"], found["宫丁"], found["w3 w4 w5"]) == ("entity", "entity", "listed")
    (finding,) = plan.findings
    assert "1 of the listed phrases" in finding.message and "never said" in finding.message


def test_sentiment_words_and_their_aspects_follow_from_the_seeds(planned, reviews):
    plan = planned(reviews, "sentiment")
    lexicon = column(plan, "lexicon.tsv")
    assert [lexicon.pop(word) for word in ("great", "crispy", "awful", "soggy")] == ["positive"] * 2 + ["negative"] * 2
    # Of some 160 neutral words, chance may let one or two in.
    assert len(lexicon) <= 2
    assert {row[0] for row in plan.tables["pairs.tsv"][1:]} >= {"fries", "wings", "toast", "rolls", "chips"}


def test_a_negated_seed_counts_for_the_other_side(planned):
    texts = [f"w{n}, good, x{n}, crisp" for n in range(40)] + [f"w{n}, never good, x{n}, limp" for n in range(4)]
    texts += [f"w{n}, {negation} good, limp" for n, negation in enumerate(["not", "no", "hardly", "without"] * 4)]
    assert column(planned(texts, "sentiment"), "lexicon.tsv")["limp"] == "negative"


def test_another_language_needs_seed_words_of_its_own(planned, reviews, tmp_path):
    texts = [text.replace("great", "lecker").replace("awful", "eklig") for text in reviews]
    with pytest.raises(textclf.InputError, match=r"0 texts have a positive seed.*--seed-words"):
        planned(texts, "sentiment")
    (tmp_path / "seeds.txt").write_text("Lecker positive\n\neklig,negative\n")
    plan = planned(texts, "sentiment", seed_words=read_seed_words(tmp_path / "seeds.txt"))
    assert column(plan, "lexicon.tsv")["soggy"] == "negative"
    (tmp_path / "seeds.txt").write_text("lecker positive\neklig\n")
    with pytest.raises(textclf.InputError, match="line 2"):
        read_seed_words(tmp_path / "seeds.txt")


def test_words_are_found_under_a_tokenizer_that_marks_their_starts():
    pieces = ["<pad>", "<unk>", "▁", "a", "▁un", "believ", "able", "▁food", ",", "好吃", "很", "ok"]
    marks = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    model = {"type": "Unigram", "unk_id": 1, "vocab": [[piece, -1.0] for piece in pieces]}
    definition = {"version": "1.0", "added_tokens": [], "pre_tokenizer": marks, "decoder": marks, "model": model}
    found = as_words(Tokenizer(json.dumps(definition), Truncation(64)), ["unbelievable food,ok 很好吃"])
    assert found == [("unbelievable", "food", ",", "ok", "很", "好吃")]


@pytest.mark.parametrize("objective", ["knowledge", "tokens"])
def test_a_phrase_is_masked_whole_only_with_knowledge(planned, reviews, objective):
    plan = planned(reviews, objective)
    masker, rows = plan.masker, np.arange(len(reviews))
    original = masker.store.padded(rows)["token_ids"]
    in_phrase = np.isin(original, [plan.tokenizer.token_id(character) for character in "宫保鸡丁"])
    inputs = masker.inputs(rows, 1)
    asked = inputs["token_targets"] >= 0
    assert (((asked & in_phrase).sum(axis=1) == 4).sum() > 1) == (objective == "knowledge")
    assert 0.13 < asked.sum() / inputs["padding_mask"].sum() < 0.18
    assert 0.7 < (inputs["token_ids"][asked] == masker.mask_id).mean() < 0.9
    np.testing.assert_array_equal(masker.vocabulary[inputs["token_targets"][asked]], original[asked])
    np.testing.assert_array_equal(inputs["token_ids"][~asked], original[~asked])
    assert not asked[~inputs["padding_mask"]].any()


def test_a_row_has_the_same_masks_in_any_batch_and_others_in_another_step(planned, reviews):
    masker = planned(reviews, "sentiment").masker
    together, alone = masker.inputs(np.arange(20), 3), masker.inputs(np.array([7]), 3)
    for name, array in alone.items():
        np.testing.assert_array_equal(together[name][7, : array.shape[1]], array[0])
    assert (masker.inputs(np.arange(20), 4)["token_targets"] != together["token_targets"]).any()


@pytest.mark.parametrize(
    ("texts", "settings", "message"),
    [(["", " "], {}, "no text"), (["a a a"] * 3, {}, "nothing to predict"), (["a b"], {"refit": True}, "classifiers")],
)
def test_what_cannot_be_pre_trained_is_refused(planned, texts, settings, message):
    with pytest.raises(textclf.InputError, match=message):
        planned(texts, settings={"pretrained": "scratch", **settings})
