"""`textclf-slim`, in processes that can import only what its dependencies bring."""

import json
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import textclf

ROOT = Path(__file__).parents[1]
FULL, SLIM = (tomllib.loads((ROOT / folder / "pyproject.toml").read_text("utf-8")) for folder in (".", "slim"))
# Each model takes the columns that it knows.
ROWS = [
    {"text": text, "pair": "soup", "channel": "web", "age": "40,5", "member": "yes"}
    for text in ("tasty soup", "比赛 goal", "")
]

PROGRAM = """
import contextlib, io, json, pathlib, sys
hidden, fixtures, rows = json.load(sys.stdin)
sys.modules.update(dict.fromkeys(set(hidden) - sys.modules.keys()))
import textclf, textclf.serving.app, textclf.serving.server
from textclf_cli.main import main

def command(*arguments):
    sys.argv[1:] = arguments
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        try:
            main()
        except SystemExit as end:
            return end.code, " ".join(errors.getvalue().split())

results = {"scores": {}, "errors": []}
for path in pathlib.Path(fixtures).glob("format-*/*/model.json"):
    results["scores"][str(path.parent)] = textclf.Predictor(path.parent).predict_proba(rows).tolist()
model, data = f"{fixtures}/format-1/cnn", f"{fixtures}/format-1/data.csv"
results["allowed"] = [
    command("predict", model, data, "--explain", "--out", "out.xlsx"),
    command("evaluate", model, data, "--min-precision", "0.5"),
    command("inspect", data),
]
results["refused"] = [
    command("train", data),
    command("pretrain", data, "--out", "encoder"),
    command("export", model, "--to", "onnx", "--out", "onnx"),
    command("doctor"),
    command("calibrate", model, data, "--out", "calibrated"),
    command("compare", model, model, data),
    command("inspect", data, "--find-label-errors"),
    command("predict", model, data, "--device", "gpu"),
]
results["report"] = command("evaluate", model, data, "--report", "report.html")
for name in ("TextClassifier", "load", "from_keras", "builders", "layers", "callbacks"):
    try:
        getattr(textclf, name)
    except ImportError as error:
        results["errors"].append(str(error))
pathlib.Path("results.json").write_text(json.dumps(results))
"""


def installed_with(requirements, found):
    for need in map(Requirement, requirements):
        name = canonicalize_name(need.name)
        if name not in found and (need.marker is None or need.marker.evaluate({"extra": ""})):
            found.add(name)
            installed_with(metadata.requires(name) or [], found)
    return found


@pytest.fixture(scope="module")
def slim(tmp_path_factory):
    project, folder = SLIM["project"], tmp_path_factory.mktemp("slim")
    present = installed_with([*project["dependencies"], *project["optional-dependencies"]["serve"]], {"textclf"})
    modules = metadata.packages_distributions().items()
    hidden = [module for module, names in modules if present.isdisjoint(map(canonicalize_name, names))]
    assert {"tensorflow", "keras", "sklearn", "scipy", "onnx"} <= set(hidden)
    given = json.dumps([hidden, str(ROOT / "tests/fixtures"), ROWS])
    result = subprocess.run([sys.executable, "-c", PROGRAM], cwd=folder, input=given, capture_output=True, text=True)
    assert not result.returncode, result.stderr
    assert sorted(path.name for path in folder.iterdir()) == ["out.xlsx", "results.json"]
    return json.loads((folder / "results.json").read_bytes())


def test_its_requirements_and_packages_are_among_those_of_the_full_install():
    assert set(SLIM["project"]["dependencies"]) < set(FULL["project"]["dependencies"])
    assert SLIM["project"]["optional-dependencies"].items() <= FULL["project"]["optional-dependencies"].items()
    folders = FULL["tool"]["setuptools"]["package-dir"]
    assert SLIM["tool"]["setuptools"]["package-dir"] == {name: f"../{folder}" for name, folder in folders.items()}


@pytest.mark.slow
def test_it_gives_the_full_installs_probabilities_for_every_fixture(slim):
    assert len(slim["scores"]) > 10
    for folder, found in slim["scores"].items():
        np.testing.assert_array_equal(found, textclf.Predictor(folder).predict_proba(ROWS))


@pytest.mark.slow
def test_it_predicts_evaluates_and_inspects_and_otherwise_says_what_to_install(slim):
    assert [status for status, _ in slim["allowed"]] == [0, 0, 0], slim["allowed"]
    assert [(status, message.endswith("pip install .")) for status, message in slim["refused"]] == [(2, True)] * 8
    assert [message.endswith("pip install .") for message in slim["errors"]] == [True] * 6
    assert 'pip install "./slim[report]"' in slim["report"][1]
