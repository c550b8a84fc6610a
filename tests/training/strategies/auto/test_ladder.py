"""The default encoders are two tiny checkpoints here: a first one that is half blind, and its larger relative."""

import numpy as np
import pytest

import textclf
from textclf.checkpoints import encoder_table
from textclf.checkpoints.encoder_table import encoders_for
from textclf.data.examples import Examples
from textclf.support.budget import TimeBudget
from textclf.training.context import RunContext
from textclf.training.planning.planner import plan_run
from textclf.training.spec import TrainSpec
from textclf.training.strategies.auto.candidate import Unavailable
from textclf.training.strategies.auto.costs import Costs
from textclf.training.strategies.auto.downloads import Downloads
from textclf.training.strategies.auto.ladder import Ladder, Rung
from textclf.training.strategies.auto.planner import Planner
from textclf.training.strategies.auto.shortfalls import Shortfalls

from tiny_checkpoints import seeded_tensors, write_checkpoint

FROZEN = [{"model": "frozen"}, {"name": "larger", "model": "frozen", "larger_encoder": True}]


@pytest.fixture
def table(tmp_path, monkeypatch):
    blind = seeded_tensors()
    blind["embeddings.word_embeddings.weight"][12:] = 0
    first, larger = str(write_checkpoint(tmp_path / "first", blind)), str(write_checkpoint(tmp_path / "larger"))
    common = {"languages": "any", "megabytes": 1, "licence": "MIT", "block_weights": 14_336}
    entries = [{"name": first, "larger": larger, **common}, {"name": larger, "depths": [0.5, 1.0], **common}]
    monkeypatch.setattr(encoder_table, "_table", lambda: {"encoders": entries, "prompts": {}})
    return entries


def searched(rows, candidates=FROZEN, **options):
    options = {"candidates": candidates, "time_budget": 9999.0, **options}
    return textclf.TextClassifier("auto", options=options, verbose=False).fit(*rows(300), validation_data=rows(150, 1))


def test_with_time_it_climbs_to_the_larger_encoder_and_its_recipe_repeats_that(table, rows, tmp_path):
    classifier = searched(rows)
    assert [entry["status"] for entry in classifier.leaderboard_] == ["dropped", "kept"]
    assert "More time" not in classifier._scorer.model.training["stop_message"]
    classifier.save(tmp_path / "model")
    again = textclf.TextClassifier(tmp_path / "model/chosen-recipe.toml", verbose=False)
    again.fit(*rows(300), validation_data=rows(150, 1))
    np.testing.assert_allclose(again.predict_proba(rows(9, 2)[0]), classifier.predict_proba(rows(9, 2)[0]), atol=1e-5)


def test_without_the_time_it_stays_below_and_says_what_more_would_do(table, rows):
    table[1]["block_weights"] = 10**15
    classifier = searched(rows)
    first, larger = classifier.leaderboard_
    assert first["status"] == "kept" and larger["reason"].startswith("it needs at least")
    assert "More time may help: time_budget=" in classifier._scorer.model.training["stop_message"]


def test_a_checkpoint_that_the_user_names_is_the_only_one(table, rows):
    first, larger = searched(rows, pretrained=table[0]["name"]).leaderboard_
    assert first["status"] == "kept" and larger["reason"] == "only a default encoder has a larger relative"


def test_more_time_never_means_fewer_blocks(table, rows):
    table[1]["block_weights"] = 10**12
    plan, context = plan_run(TrainSpec("auto", {}), Examples.from_python(*rows(300))), RunContext()
    settings, costs = TrainSpec("frozen", {}).settings, Costs(plan)

    def ladder(seconds):
        return Ladder(plan, context, Downloads(plan, context, TimeBudget()), costs, lambda: seconds)

    whole = ladder(0).seconds_for(Rung(encoder_table.listed_encoder(table[1]["name"]), 1.0))
    assert [ladder(share * whole).second_rung(settings).kept_layers for share in (0.7, 1.0, 1.3, 9)] == [0.5, 0.5, 1, 1]
    with pytest.raises(Unavailable, match="it needs at least"):
        ladder(0.4 * whole).second_rung(settings)


@pytest.mark.stress
def test_with_a_refit_the_lower_blocks_are_fine_tuned_and_go_on_with_the_validation_rows(table, rows):
    table[0] = {**table.pop(), "depths": [0.5]}
    tuned = {"model": "ernie", "pretrained": "auto", "epochs": 2}
    model = searched(rows, [tuned], refit=True)._scorer.model
    assert model.members[0].architecture["layers"] == 1 and model.training["complete"]
    assert model.training["refitted"] and model.training["rows"] == 450
    assert "epochs = 2" in model.training["recipe"] and "kept_layers = 0.5" in model.training["recipe"]


def test_the_advice_names_the_smallest_budget_that_takes_a_step():
    shortfalls = Shortfalls(300)
    shortfalls.add("do what was done", -5)
    assert shortfalls.advice() == ""
    shortfalls.add("go far", 5000)
    shortfalls.add("go near", 400)
    assert shortfalls.advice() == " More time may help: time_budget=1200 would let it go near."


@pytest.mark.parametrize(
    ("text", "languages"),
    [
        ("送餐太慢了，味道还不错，下次再用iPhone点", "chinese"),
        ("這家餐廳的服務很好", "chinese"),
        ("この商品は本当に最高品質", "any"),
        ("my parcel is late 快递还没到", "any"),
        ("what is the time", "english"),
    ],
)
def test_only_chinese_with_rows_to_learn_from_starts_on_the_chinese_encoder(text, languages):
    assert {encoder.languages for encoder in encoders_for([text], for_a_head=True)} == {languages}
    assert "chinese" not in {encoder.languages for encoder in encoders_for([text])}


def test_candidates_that_wait_for_an_encoder_are_skipped_once_it_is(table, rows, monkeypatch):
    def never_in_time(self, settings):
        raise Unavailable("there is no time")

    monkeypatch.setattr(Planner, "_encoder_gain", lambda self: 0.0)
    monkeypatch.setattr(Ladder, "first_rung", never_in_time)
    cnn = {"model": "cnn", "embedding_dim": 4, "filters": 4, "epochs": 1}
    bundled = TrainSpec("auto", {}).settings.network["candidates"]
    leaderboard = searched(rows, [*bundled[:6], cnn]).leaderboard_
    assert sum(entry["status"] == "skipped" for entry in leaderboard) == 5
