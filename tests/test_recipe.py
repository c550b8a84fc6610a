import inspect
import re
from pathlib import Path

import numpy as np
import pytest

from textclf import SettingsError, builders, recipe
from textclf.settings import NetworkSettings, Settings


def test_overrides_beat_a_recipe_file_which_beats_the_bundled_recipe(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('builder = "rnn"\nepochs = 3\n[network]\ncell = "lstm"\nhidden_dim = 9\n')
    settings = recipe.resolve(path, {"hidden_dim": np.int64(5)}).flat()
    assert (settings["epochs"], settings["cell"], settings["hidden_dim"]) == (3, "lstm", 5)
    assert settings["max_length"] == recipe.resolve("rnn", {}).max_length


def test_a_value_is_toml_or_else_a_bare_string():
    values = recipe.parse_assignments(["kernel_sizes=[2, 3]", "cell=lstm", "dropout = 0.5", "refit=true"])
    assert values == {"kernel_sizes": [2, 3], "cell": "lstm", "dropout": 0.5, "refit": True}


@pytest.mark.parametrize(
    ("model", "overrides", "message"),
    [
        ("cnn", {"epsilon": 0}, "epsilon must be above 0 .got 0.: Adam would divide 0 by 0"),
        ("cnn", {"fliters": 3}, "Unknown setting 'fliters'. Did you mean 'filters'?"),
        ("cnn", {"cell": "gru"}, "The cnn model has no setting 'cell'"),
        ("cnn", {"dropout": 1.0}, r"dropout must be less than 1 \(got 1.0\)"),
        ("cnn", {"learning_rate": float("nan")}, "learning_rate must be a finite number"),
        ("cnn", {"epochs": True}, "epochs must be a valid integer"),
        ("cnn", {"kernel_sizes": []}, "kernel_sizes must have at least 1"),
        ("cnn", {"optimizer": "sgd"}, "optimizer must be 'adam', 'adamw' or 'momentum'"),
        ("ngram", {"pretrained": "some/name"}, "cannot start from a checkpoint"),
        ("cnn", {"pretrained": "some/name", "min_count": 1}, "min_count is fixed by the checkpoint"),
        ("cnn", {"trainer": "head"}, "trainer must be loop"),
        ("ernie", {"trainer": "head", "pretrained": "scratch"}, "trainer must be loop"),
        ("auto", {"candidates": [{"model": "cnn", "fliters": 3}]}, "Candidate 1: Unknown setting 'fliters'"),
        ("auto", {"candidates": [{"model": "cnn"}, {"model": "cnn"}]}, "Candidate 2: another is named 'cnn'"),
        ("auto", {"candidates": [{"model": "auto"}]}, "a search cannot be a candidate"),
        ("auto", {"candidates": [{"name": "x"}]}, "names no model"),
        ("ernie", {"layers": 3}, "layers is fixed by the checkpoint"),
        ("ernie", {"vocabulary_size": 99}, "vocabulary_size is fixed by the checkpoint"),
        ("cnm", {}, "Did you mean 'cnn'?"),
        ("missing.toml", {}, "missing.toml: the recipe cannot be read"),
        (print, {"units": object()}, "cannot be stored"),
    ],
)
def test_a_bad_setting_is_refused_by_name(model, overrides, message):
    with pytest.raises(SettingsError, match=message):
        recipe.resolve(model, overrides)


def test_a_fault_in_a_recipe_file_names_the_file(tmp_path):
    (tmp_path / "mine.toml").write_text('builder = "cnn"\nepoch = 3\n')
    with pytest.raises(SettingsError, match=r"mine\.toml: Unknown setting 'epoch'"):
        recipe.resolve(tmp_path / "mine.toml", {})


@pytest.mark.parametrize("name", ["cnn", "rnn"])
def test_a_builder_called_alone_has_its_recipes_defaults(name):
    not_settings = ("paired", "solved_buckets")
    parameters = inspect.signature(getattr(builders, f"build_{name}")).parameters.values()
    defaults = {
        item.name: item.default
        for item in parameters
        if item.kind is item.KEYWORD_ONLY and item.name not in not_settings
    }
    assert recipe.resolve(name, defaults) == recipe.resolve(name, {})
    assert defaults.keys() == recipe.resolve(name, {}).network.keys()


def test_the_manual_lists_every_setting_with_its_default():
    page = (Path(__file__).parents[1] / "docs" / "settings.md").read_text(encoding="utf-8")
    listed, columns = {model: [] for model in recipe.model_names()}, []
    page = "\n".join(table for table in page.split("\n\n") if table.startswith("| Setting"))
    for first, *cells in (line.split("|")[1:-2] for line in page.splitlines() if line.startswith("| ")):
        columns = [cell.strip() for cell in cells] if first.strip() == "Setting" else columns
        for models, cell in zip(columns, cells, strict=True):
            for model in listed if models == "Default" else [models]:
                listed[model] += [f"{first.strip(' `')}={cell.strip(' `')}"] if "`" in cell else []
    names = set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE))
    assert names == {*Settings.model_fields, *NetworkSettings.model_fields} - {"builder", "network", "pretrained_part"}
    for model, assignments in listed.items():
        stated, actual = recipe.parse_assignments(assignments), recipe.resolve(model, {}).flat()
        assert stated == {name: actual[name] for name in stated}
        usual = {name: field.default for name, field in Settings.model_fields.items()}
        assert {name for name, value in actual.items() if value != usual.get(name)} - stated.keys() <= {
            "builder",
            "candidates",
        }
