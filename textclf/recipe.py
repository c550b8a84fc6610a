"""Turns a recipe and the user's overrides into checked settings."""

import json
import os
import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import PydanticUndefined

from textclf.errors import SettingsError, option
from textclf.findings import warn
from textclf.settings import (
    FROM_KERAS,
    FROM_SCRATCH,
    OWN_BUILDER,
    TOKENIZER,
    WHOLE_SEARCH,
    CandidateKeys,
    MachineSettings,
    NetworkSettings,
    Settings,
)
from textclf.support.bundled import model_names, recipe_text
from textclf.support.path_aliases import with_paths

Model = TypeVar("Model", bound=BaseModel)

_COMMON = [name for name in Settings.model_fields if name not in ("builder", "network", "pretrained_part")]
_TOKENIZER = Settings.names_with(TOKENIZER)
_CANDIDATE_KEYS = tuple(CandidateKeys.model_fields)
SHARED_BY_CANDIDATES = Settings.names_with(WHOLE_SEARCH)
_SEARCH_KEYS = (*SHARED_BY_CANDIDATES, *MachineSettings.model_fields, "pretrained", "trainer", "time_budget")
# A search fits a blend for every set of its candidates.
_MOST_CANDIDATES = 10
# Earlier releases wrote these into the recipes and models that they stored. They have no effect.
_RETIRED = ("refit_solvers",)
_SECTIONS = ("training", "text", "network", "machine")


def resolve(model: object, overrides: Mapping[str, object]) -> Settings:
    """The settings for `model`: a bundled recipe's name, the path of a recipe file, or the user's own builder."""
    overrides = given_settings(overrides)
    if callable(model):
        common = {key: value for key, value in overrides.items() if key in _COMMON}
        network = {key: value for key, value in overrides.items() if key not in _COMMON}
        _require_json(network)
        if common.get("pretrained", FROM_SCRATCH) != FROM_SCRATCH:
            raise SettingsError("Your own builder cannot start from a checkpoint. Leave pretrained out.")
        if common.get("trainer", "loop") != "loop":
            raise SettingsError("Your own builder is trained in the loop. Leave trainer out.")
        return _validated(Settings, {**common, "builder": OWN_BUILDER, "network": network})
    if not isinstance(model, str | os.PathLike):
        raise SettingsError(
            f"model must be a name, a recipe file or a builder function (got {type(model).__name__}). "
            f"The names are {', '.join(model_names())}."
        )
    name = os.fspath(model)
    if name.lower().endswith(".toml"):
        recipe = with_paths(_recipe_file(Path(name)))
        bases = [recipe.pop(key) for key in ("builder", "model") if key in recipe]
        try:
            if not bases:
                raise SettingsError('it does not name its network. Start it with a line such as builder = "cnn".')
            _bundled_settings(
                str(bases[0]), recipe | {key: overrides[key] for key in overrides.keys() & {"pretrained"}}
            )
        except SettingsError as error:
            raise SettingsError(f"{name}: {error}") from None
        return _bundled_settings(str(bases[0]), {**recipe, **overrides})
    return _bundled_settings(name, overrides)


def candidate_settings(search: Settings, candidate: Mapping[str, Any], pretrained: str) -> Settings:
    own = {key: value for key, value in candidate.items() if key not in _CANDIDATE_KEYS}
    if pretrained != FROM_SCRATCH and not _is_file(pretrained):
        own = {key: value for key, value in own.items() if key not in _TOKENIZER}
    shared = {key: getattr(search, key) for key in (*SHARED_BY_CANDIDATES, *MachineSettings.model_fields)}
    return resolve(candidate["model"], {**own, **shared, "pretrained": pretrained})


def with_settings(values: Mapping[str, object], overrides: Mapping[str, object]) -> Settings:
    """A model's stored settings, with some that are not its network's replaced."""
    if unknown := [key for key in overrides if key not in _COMMON]:
        raise SettingsError(f"This model has no setting {unknown[0]!r}. {suggestion(unknown[0], _COMMON)}")
    return _validated(Settings, {**values, **overrides})


def machine_settings(**values: object) -> MachineSettings:
    return _validated(MachineSettings, given_settings(values))


def given_settings(values: Mapping[str, object]) -> dict[str, object]:
    """The settings that are given, as TOML would give them."""
    return {key: _as_toml_value(value) for key, value in values.items() if value is not None}


def parse_assignments(assignments: Iterable[str]) -> dict[str, object]:
    """Read `KEY=VALUE` strings. A value is TOML, or else a bare string."""
    values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise SettingsError(f"--set {assignment}: expected KEY=VALUE, as in --set filters=64.")
        if key in values:
            warn("repeated_flag", f"--set {key} is given several times, and only the last value, {text!r}, is used.")
        try:
            values[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            values[key] = text
    return values


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a misspelt word, or all of them."""
    choices = sorted(choices)
    nearest = get_close_matches(word, choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"The choices are {', '.join(choices)}."


def _bundled_settings(name: str, overrides: Mapping[str, object]) -> Settings:
    if name == FROM_KERAS:
        raise SettingsError(
            "A classifier from from_keras has no recipe to train by. Train its Keras model, and call from_keras again."
        )
    if name not in model_names():
        raise SettingsError(f"There is no model named {name!r}. {suggestion(name, model_names())}")
    recipe = _for_initialization(name, _flattened(tomllib.loads(recipe_text(name))), overrides)
    trainers = [recipe.get("trainer", "loop")]
    if trainers == ["loop"] and overrides.get("pretrained", recipe.get("pretrained")) not in (None, FROM_SCRATCH):
        trainers += [] if recipe.get("pretrained_part") == "vectors" else ["head"]
    if overrides.get("trainer", trainers[0]) not in trainers:
        raise SettingsError(f"For this {name} model, trainer must be {' or '.join(trainers)}. Leave it out.")
    overrides = {key: value for key, value in overrides.items() if key not in _RETIRED}
    network_keys = [key for key in recipe if key in NetworkSettings.model_fields]
    for key in overrides:
        if key in ("max_megabytes", "min_speed") and key not in network_keys:
            remedy = f"Use {option('model', 'auto')}, or leave it out."
            raise SettingsError(f"Only auto can choose a model within {key}. {remedy}")
        if key in NetworkSettings.model_fields and key not in network_keys:
            raise SettingsError(
                f"The {name} model has no setting {key!r}. Its network takes {', '.join(network_keys)}."
            )
        if key not in _COMMON and key not in network_keys:
            raise SettingsError(f"Unknown setting {key!r}. {suggestion(key, [*_COMMON, *network_keys])}")
    if "max_length" in overrides and recipe.get("long_text") == "auto":
        # Whoever sets a length means to save the time that the rest would take.
        recipe["long_text"] = "head"
    values = {**recipe, **overrides}
    network = _validated(NetworkSettings, {key: values.pop(key) for key in network_keys})
    settings = _validated(Settings, {**values, "network": network.model_dump(exclude_unset=True)})
    return _with_candidates(settings, overrides) if network.candidates else settings


def _for_initialization(name: str, recipe: dict[str, Any], overrides: Mapping[str, object]) -> dict[str, Any]:
    """The recipe, with its section for a start from scratch or from pretrained vectors applied or left out."""
    scratch, vectors = recipe.pop(FROM_SCRATCH, {}), recipe.pop("vectors", None)
    pretrained = overrides.get("pretrained", recipe.get("pretrained", FROM_SCRATCH))
    if pretrained == FROM_SCRATCH and recipe.get("trainer") == "head":
        raise SettingsError(f"The {name} model needs a checkpoint. Leave pretrained out, or use ngram or cnn.")
    if pretrained == FROM_SCRATCH or "candidates" in recipe:
        return recipe | scratch
    if vectors is None and "pretrained" not in recipe:
        raise SettingsError(
            f"The {name} model cannot start from a checkpoint. Leave pretrained out, or use cnn or ernie."
        )
    fixed = [key for key in scratch if key not in {*recipe, *_COMMON}] + ([] if _is_file(pretrained) else [*_TOKENIZER])
    if given := [key for key in overrides if key in fixed]:
        remedy = f"Leave it out, or use {option('pretrained', FROM_SCRATCH)}."
        raise SettingsError(f"{given[0]} is fixed by the checkpoint. {remedy}")
    return recipe if vectors is None else recipe | vectors | {"pretrained_part": "vectors"}


def _with_candidates(search: Settings, overrides: Mapping[str, object]) -> Settings:
    """The settings, with each candidate checked and given those that are meant for it."""
    passed = {key: value for key, value in overrides.items() if key in _COMMON and key not in _SEARCH_KEYS}
    if search.network["search"] and len(search.network["candidates"]) > _MOST_CANDIDATES:
        raise SettingsError(f"A search compares at most {_MOST_CANDIDATES} candidates. Leave some out.")
    candidates: list[dict[str, Any]] = []
    for number, given in enumerate(search.network["candidates"], 1):
        candidate = {"name": given.get("model"), **given, **passed}
        try:
            if "model" not in candidate:
                raise SettingsError('it names no model. Add a line such as model = "cnn".')
            _validated(CandidateKeys, {key: value for key, value in candidate.items() if key in _CANDIDATE_KEYS})
            if misplaced := [key for key in candidate if key in (*SHARED_BY_CANDIDATES, "time_budget")]:
                raise SettingsError(f"{misplaced[0]} holds for all candidates. Move it above them.")
            if candidate["name"] in [earlier["name"] for earlier in candidates]:
                raise SettingsError(f"another is named {candidate['name']!r} too. Give each a name of its own.")
            pretrained = candidate.get("pretrained", "auto" if candidate["model"] == "frozen" else FROM_SCRATCH)
            candidate |= {} if pretrained == FROM_SCRATCH else {"pretrained": pretrained}
            if candidate_settings(search, candidate, pretrained).trainer == "search":
                raise SettingsError("a search cannot be a candidate. List its models instead.")
        except SettingsError as error:
            raise SettingsError(f"Candidate {number}: {error}") from None
        candidates.append(candidate)
    return search.model_copy(update={"network": {**search.network, "candidates": candidates}})


def _is_file(pretrained: object) -> bool:
    return isinstance(pretrained, str) and Path(pretrained).expanduser().is_file()


def _recipe_file(path: Path) -> dict[str, Any]:
    try:
        return _flattened(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise SettingsError(f"{path}: the recipe cannot be read ({error.strerror}). Check the path.") from None
    except ValueError as error:
        raise SettingsError(f"{path}: the recipe is not valid UTF-8 TOML: {error}.") from None


def _flattened(recipe: dict[str, Any]) -> dict[str, Any]:
    # Sections only help the reader: every setting has one name of its own.
    flat: dict[str, Any] = {}
    for key, value in recipe.items():
        flat.update(value if key in _SECTIONS and isinstance(value, dict) else {key: value})
    return flat


def _as_toml_value(value: object) -> object:
    """NumPy numbers and tuples, as a grid search passes them, become what TOML would give."""
    if isinstance(value, list | tuple):
        return [_as_toml_value(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _as_toml_value(item) for key, item in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _require_json(options: Mapping[str, object]) -> None:
    for key, value in options.items():
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise SettingsError(
                f"Option {key!r} cannot be stored with the model (got {value!r}). "
                "Use numbers, strings, booleans, lists and dicts."
            ) from None


def _validated(model: type[Model], values: Mapping[str, object]) -> Model:
    try:
        return model(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "value_error":
            raise SettingsError(str(problem["ctx"]["error"])) from None
        key = str(problem["loc"][0])
        rule = problem["msg"].replace("Input should", "must").replace("List should", "must")
        default = model.model_fields[key].default
        remedy = (
            "Leave it out to get the recipe's value."
            if default in (None, PydanticUndefined)
            else f"The default is {default!r}."
        )
        raise SettingsError(f"{key} {rule} (got {values[key]!r}). {remedy}") from None
