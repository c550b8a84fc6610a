"""Writes the recipe that repeats a search's choices with no time limit."""

import json
from collections.abc import Mapping

from textclf.recipe import SHARED_BY_CANDIDATES, resolve
from textclf.settings import MachineSettings, Settings
from textclf.training.strategies.auto.lineup import Lineup
from textclf.training.strategies.auto.trial import Trial


def chosen_recipe(settings: Settings, chosen: Lineup, teachers: list[Trial]) -> str:
    lines = ["# Trains the members that auto chose, for as many rows and steps, however long that takes."]
    # The data is read before any candidate, so the size from which it is sampled belongs up here.
    top_level = {key: getattr(settings, key) for key in (*SHARED_BY_CANDIDATES, "stream_megabytes")}
    search = {key: settings.network[key] for key in ("int8", "tolerance", "min_speed")}
    lines += _assignments({"model": "auto", "search": False, "cascade": bool(chosen.cascades), **search, **top_level})
    roles = [
        *((trial, f"teacher: {trial.name}", "teacher") for trial in teachers),
        *((trial, trial.name, "student" if trial.role == "student" else None) for trial in chosen.blend),
        *((trial, trial.name, "first stage") for trial in chosen.helpers),
    ]
    for trial, name, role in roles:
        used = trial.member.settings
        usual = resolve(used.builder, {"pretrained": used.pretrained}).flat()
        shared = (*top_level, *MachineSettings.model_fields)
        own = {key: value for key, value in used.flat().items() if value != usual[key] and key not in shared}
        named = {"name": name, "model": used.builder, "pretrained": used.pretrained, "role": role}
        lines += ["", "[[candidates]]", *_assignments(named | own)]
    return "\n".join(lines) + "\n"


def _assignments(values: Mapping[str, object]) -> list[str]:
    return [f"{key} = {_toml(value)}" for key, value in values.items() if value is not None]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
