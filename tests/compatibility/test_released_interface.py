"""A program written against a release keeps working: nothing that a release offered is gone."""

import json
from pathlib import Path

import pytest

import released_interface

RECORDS = {
    path.parent: json.loads(path.read_bytes())
    for path in sorted(Path(__file__).parents[1].glob("fixtures/format-*/interface.json"))
}
# Each has its upgrade step in CHANGELOG.md.
REMOVED = {"textclf.Corpus.picked", "textclf.Corpus(picked)", "textclf.Corpus(picked at 13)", "auto refit_solvers"}


def each_release(having):
    releases = [release for release, record in RECORDS.items() if having in record]
    return pytest.mark.parametrize("release", releases, ids=lambda path: path.name)


def each_command(kind):
    cases = [
        pytest.param(release, command, id=f"{release.name}-{command}")
        for release, record in RECORDS.items()
        for command in record.get(kind, ())
    ]
    return pytest.mark.parametrize(("release", "command"), cases)


def gone(released, found):
    return sorted(set(released) - set(found) - REMOVED)


@each_release("flags")
@pytest.mark.parametrize("kind", ["flags", "settings", "python_names"])
def test_every_released_name_still_exists(release, kind):
    assert gone(RECORDS[release][kind], getattr(released_interface, kind)()) == []


@each_command("json_keys")
def test_every_released_json_key_is_still_printed(release, command, tmp_path, monkeypatch):
    printed = released_interface.json_keys(command, release, tmp_path / "copy", monkeypatch)
    assert gone(RECORDS[release]["json_keys"][command], printed) == []


@each_command("csv_columns")
def test_every_released_column_is_still_written(release, command, tmp_path, monkeypatch):
    written = released_interface.csv_columns(command, release, tmp_path / "copy", monkeypatch)
    assert gone(RECORDS[release]["csv_columns"][command], written) == []


@pytest.mark.slow
@each_release("logs")
def test_a_new_run_still_writes_the_released_logs(release, tmp_path, monkeypatch):
    found = released_interface.run_logs(release, tmp_path / "copy", monkeypatch)
    for kind, released in RECORDS[release]["logs"].items():
        assert gone(released, found[kind]) == [], kind


@pytest.mark.slow
@each_release("server")
def test_the_server_still_has_the_released_routes_keys_and_metrics(release):
    found = released_interface.server_names(release)
    for kind, released in RECORDS[release]["server"].items():
        assert gone(released, found[kind]) == [], kind
