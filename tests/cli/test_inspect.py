"""`textclf inspect`, as a user runs it."""

import json
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from textclf import read
from textclf.errors import InputError
from textclf_cli.commands.inspect import inspect


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(inspect)

    def run(content, *arguments):
        (tmp_path / "data.csv").write_text(content, encoding="utf-8")
        return CliRunner().invoke(app, ["data.csv", *arguments], catch_exceptions=False)

    return run


def test_json_accounts_for_every_row_and_fault(run):
    summary = json.loads(run("text,label\ngood,a\ngood,b\n,a\n\nno label,\n", "--json").stdout)
    assert (summary["rows"], summary["labels"]) == (3, {"a": 2, "b": 1})
    assert (summary["format"], summary["encoding"], summary["length"]["max"]) == ("csv", "utf-8", 4)
    assert [skip["line"] for skip in summary["skipped"]] == [5, 6]
    codes = [warning["code"] for warning in summary["warnings"]]
    assert codes == ["missing_labels", "empty_texts", "duplicates", "conflicting_labels", "tiny_classes"]


def test_reading_flags_reach_the_reader(run):
    flags = ["--text-column", "2", "--text-column", "3", "--label-column", "1", "--label-separator", "|", "--json"]
    summary = json.loads(run("x|y,a title,a body\nx,b title,b body\n", *flags).stdout)
    assert (summary["labels"], summary["length"]["min"]) == ({"x": 2, "y": 1}, len("a title a body"))


def test_overlap_is_counted_both_ways_even_if_the_other_file_is_unlike(run, tmp_path):
    (tmp_path / "train.jsonl").write_text('{"text": "one"}\n{"text": "one"}\n{"text": "three"}\n')
    arguments = ["--text-column", "body", "--against", "train.jsonl", "--json"]
    overlap = json.loads(run("body,label\none,a\ntwo,b\n", *arguments).stdout)["overlap"]
    assert (overlap["rows"], overlap["against_rows"]) == (1, 2)
    with pytest.raises(InputError, match="DATA itself"):
        run("text,label\none,a\n", "--against", "./data.csv")


def test_conflicts_between_two_files_are_counted(run, tmp_path):
    (tmp_path / "other.csv").write_text("text,label\nONE,b\ntwo,B\nthree,b\nfour,b\nfive,b\n")
    content = "text,label\none,a\ntwo,b\nthree,a\nthree,b\nsix,a\nsix,b\n"
    summary = json.loads(run(content, "--against", "other.csv", "--json").stdout)
    assert (summary["overlap"]["conflicts"], summary["conflicting_labels"]) == (2, 3)
    assert any("data.csv, line 2 and other.csv, line 2" in warning["message"] for warning in summary["warnings"])
    assert "3 texts under different labels; 2 between" in run(content, "--against", "other.csv").stdout


def test_train_refuses_nan_and_names_both_flags(refusal, textclf_command):
    (textclf_command.folder / "nan.csv").write_text("text,label\none text,a\ntwo texts,b\nthree texts,nan\n")
    message = " ".join(refusal("train", "nan.csv", "--model", "ngram").split())
    assert "--nan-labels skip" in message and "--nan-labels keep" in message


def test_the_report_shows_markup_and_escapes_as_text(run):
    result = run("text,label\none,[red]x[/oops]\ntwo,a\x1b[2Jb\n")
    assert "[red]x[/oops]" in result.stdout and "a\\x1b[2Jb" in result.stdout
    assert "\x1b" not in result.stdout + result.stderr


def test_hundreds_of_labels_fit_on_a_screen(run):
    result = run("text,label\n" + "".join(f"text {n},class {n % 700}\n" for n in range(1400)))
    assert "700 labels" in result.stdout and len(result.stdout.splitlines()) < 45


def test_inspect_imports_no_heavy_library(tmp_path):
    (tmp_path / "data.csv").write_text("text,label\none,a\n")
    code = (
        "import sys; from textclf_cli.commands.inspect import inspect;"
        "light = 'numpy' not in sys.modules; inspect('data.csv');"
        "sys.exit(not light or bool({'tensorflow', 'keras', 'sklearn', 'pandas', 'pyarrow'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True).returncode == 0


def test_pairs_are_compared_whole_and_measured_by_their_text(run):
    content = "text,aspect,label\ngood soup,soup,a\ngood soup,staff,b\n"
    summary = json.loads(run(content, "--pair-column", "aspect", "--json").stdout)
    assert (summary["pair_column"], summary["duplicates"], summary["length"]["max"]) == ("aspect", 0, 9)
    assert "pair from 'aspect'" in run(content, "--pair-column", "2").stdout


def test_a_command_names_flags_and_leaves_python_its_keywords(refusal, textclf_command):
    path = textclf_command.folder / "two_texts.csv"
    path.write_text("one,other side,label\n" + "".join(f"it is day {n},it is night {n},{n % 2}\n" for n in range(9)))
    assert "--text-column one --text-column 'other side' to join" in refusal("inspect", path, "--header")
    with pytest.raises(InputError, match=r"text_column=\['one', 'other side'\] to join"):
        read(path, header=True)
