"""A program written against a release keeps working: nothing that a release offered is gone."""

import json
from pathlib import Path

import pytest

import released_interface

RECORDS = sorted(Path(__file__).parents[1].glob("fixtures/format-*/interface.json"))
each_release = pytest.mark.parametrize("record", RECORDS, ids=lambda path: path.parent.name)


@each_release
@pytest.mark.parametrize("kind", ["flags", "settings", "python_names"])
def test_every_released_name_still_exists(record, kind):
    released = json.loads(record.read_bytes())[kind]
    assert sorted(set(released) - set(getattr(released_interface, kind)())) == []


@each_release
@pytest.mark.parametrize("command", released_interface.COMMANDS_WITH_JSON)
def test_every_released_json_key_is_still_printed(record, command, tmp_path, monkeypatch):
    released = json.loads(record.read_bytes())["json_keys"][command]
    printed = released_interface.json_keys(command, record.parent, tmp_path / "copy", monkeypatch)
    assert sorted(set(released) - set(printed)) == []
