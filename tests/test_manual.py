import http.client
import json
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
import typer

from textclf.devices import gpu_errors
from textclf_cli.app import app
from textclf_cli.reading import ReadingOptions

from exports import export
from tiny_checkpoints import write_checkpoint

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(encoding="utf-8"), re.DOTALL):
        exec(example, names)
    assert names["classifier"].predict(names["texts"]).tolist() == names["labels"]
    assert len(names["model"].history.epoch) == 3


@pytest.mark.slow
def test_the_keras_notebook_is_the_guide_and_runs_from_raw_text_to_a_served_model(tmp_path, monkeypatch):
    cells = json.loads((ROOT / "examples/keras_guide.ipynb").read_bytes())["cells"]
    code = ["".join(cell["source"]).replace("../data/", "data/") for cell in cells if cell["cell_type"] == "code"]
    assert code == re.findall(r"```python\n(.*?)\n```", (ROOT / "docs/keras.md").read_text("utf-8"), re.DOTALL)
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    # A folder of that name takes the place of the download.
    write_checkpoint(tmp_path / "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    names = {}
    for cell in code:
        exec(cell, names)
    assert names["answer"]["predictions"][0]["label"] == "billing"
    assert names["classifier"].validation_.accuracy > 0.6 and not names["classifier"].warnings_


def test_the_python_of_the_whole_table_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/tables.md").read_text("utf-8"), re.DOTALL)[1], names)
    assert names["model"].validation_.accuracy > 0.8 and len(names["levels"].validation_.levels) == 2


@pytest.mark.slow
def test_the_python_of_the_exports_runs(cnn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cnn.save("model")
    for form in ("onnx", "savedmodel"):
        export(Path("model"), form, Path(f"cnn-{form}"))
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/exports.md").read_text("utf-8"), re.DOTALL):
        exec(example, names := {})
        assert names["labels"] == cnn.predict(["I was charged twice"]).tolist()


def test_every_known_gpu_error_can_be_found_on_the_troubleshooting_page():
    page = (ROOT / "docs/troubleshooting.md").read_text(encoding="utf-8")
    assert [text for text in (*gpu_errors.BACKEND_MESSAGES, *gpu_errors.MEMORY_MESSAGES) if text not in page] == []


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
            headings = (
                re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE) if anchor else []
            )
            assert not anchor or anchor in [title.lower().replace(" ", "-") for title in headings], (
                f"{page.name}: {anchor}"
            )


def test_the_architecture_page_names_files_that_exist():
    paths = re.findall(r"`([a-z_/]+(?:\.py|\.html|/))`", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"))
    files = [
        path.as_posix() + "/" * path.is_dir() for folder in ROOT.glob("[a-z]*") for path in [folder, *folder.rglob("*")]
    ]
    assert len(paths) > 50
    assert [path for path in paths if not any(file.endswith(f"/{path}") for file in files)] == []


def flags_by_command():
    commands = typer.main.get_command(app).commands.items()
    return {
        name: {flag for item in command.params for flag in item.opts if flag.startswith("--")}
        for name, command in commands
    }


def examples(page):
    lines = re.findall(r"^\$ (?:.* )?textclf ([^;\n]*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def test_the_table_of_flags_is_that_of_the_commands():
    reading = {f"--{field.name.replace('_', '-')}" for field in fields(ReadingOptions)}
    assert reading <= set(re.findall(r"--[a-z-]+", (ROOT / "docs/input.md").read_text(encoding="utf-8")))
    table = (ROOT / "docs/commands.md").read_text(encoding="utf-8").partition("## Every flag")[2]
    listed = {
        name: {"--debug", *flags.replace("`", "").split(), *(reading if reads.strip() else ())}
        for name, flags, reads in re.findall(r"^\| `(\w+)` \|(.*)\|(.*)\|", table, re.MULTILINE)
    }
    assert listed == flags_by_command()


def test_every_example_uses_commands_and_flags_that_exist():
    known = flags_by_command()
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for command, *arguments in examples(page):
            assert {item for item in arguments if item.startswith("--")} <= known[command], page.name


@pytest.mark.slow
def test_the_tutorial_runs_from_a_csv_to_a_served_model(tmp_path):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    *steps, serve = ([sys.executable, "-P", "-m", "textclf_cli", *step] for step in examples(ROOT / "docs/tutorial.md"))
    for step in steps:
        result = subprocess.run(step, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
    body = re.search(r"-d '(.*)'", (ROOT / "docs/tutorial.md").read_text(encoding="utf-8"))[1]
    with subprocess.Popen([*serve, "--port", "0"], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(found[1] for line in server.stderr if (found := re.search(r"127\.0\.0\.1:(\d+)", line)))
            connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=60)
            connection.request("POST", "/predict", body.encode())
            assert json.load(connection.getresponse())["predictions"][0]["label"] == "billing"
        finally:
            server.kill()


@pytest.mark.slow
def test_the_month_of_one_model_runs(tmp_path, monkeypatch):
    page, names = ROOT / "docs/after-training.md", {}
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        exec(example, names)
    for step in (step for step in examples(page) if step[0] != "serve"):
        result = subprocess.run([sys.executable, "-P", "-m", "textclf_cli", *step], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
    assert re.search(r"Difference \+\d", result.stdout)


@pytest.mark.slow
def test_the_python_of_the_pile_of_texts_runs(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEXTCLF_CACHE", str(tmp_path / "cache"))
    write_checkpoint(tmp_path / "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/from-texts.md").read_text("utf-8"), re.DOTALL)[1], names)
    assert len(names["vectors"]) == 690 and set(names["model"].classes_) == set(names["found"].text_labels)
