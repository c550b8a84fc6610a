import json
import shutil
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import textclf
from textclf import ModelFolderError, WriteError
from textclf.model.storage import folder as folders
from textclf.model.storage.lock import lock_folder

FIXTURES = Path(__file__).parents[1] / "fixtures"
# Those that have been released.
VERSIONS = range(1, len(list(FIXTURES.glob("format-*"))) + 1)


@pytest.fixture
def folder(model_folder, tmp_path):
    return Path(shutil.copytree(model_folder, tmp_path / "model"))


def edit_manifest(folder, edit, forge_checksum=False):
    manifest = json.loads((folder / "model.json").read_bytes())
    edit(manifest)
    if forge_checksum:
        manifest["checksum"] = folders._checksum(manifest)
    (folder / "model.json").write_text(json.dumps(manifest))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("version", "model"),
    [
        *((version, model) for version in VERSIONS for model in ("cnn", "rnn", "ernie", "ngram", "auto")),
        *((version, model) for version in VERSIONS[1:] for model in ("frozen", "cascade")),
    ],
)
def test_a_model_of_every_format_version_opens_whole(version, model):
    expected = json.loads((FIXTURES / f"format-{version}" / "expected.json").read_bytes())
    classifier = textclf.load(FIXTURES / f"format-{version}" / model)
    assert classifier.classes_.tolist() == expected["classes"]
    # An encoder in int8 may round otherwise on another processor.
    tolerance = 0.02 if model == "cascade" else 1e-5
    np.testing.assert_allclose(classifier.predict_proba(expected["texts"]), expected[model], atol=tolerance)
    assert classifier.validation_.rows > 0


@pytest.mark.parametrize("version", VERSIONS[1:])
@pytest.mark.parametrize("model", ["calibrated", "from-keras", "table", "ordered"])
def test_rules_own_networks_columns_levels_and_orders_of_every_format_version_open_whole(version, model):
    def nearly(records):
        return json.loads(json.dumps(records), parse_float=lambda digits: pytest.approx(float(digits), abs=1e-5))

    expected = json.loads((FIXTURES / f"format-{version}" / "expected.json").read_bytes())
    classifier = textclf.load(FIXTURES / f"format-{version}" / model)
    assert classifier.classify(expected["rows"], top_k=2) == nearly(expected[model])


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_a_tokenizer_of_every_format_version_gives_the_same_ids(version):
    expected = json.loads((FIXTURES / f"format-{version}" / "expected.json").read_bytes())
    tokenizer = textclf.Tokenizer.load(FIXTURES / f"format-{version}/tokenizer.json")
    assert tokenizer(expected["texts"])["token_ids"].tolist() == expected["tokenizer"]


@pytest.mark.parametrize("pattern", ["weights-*", "tokenizer-*", "seen-*", "words-*", "claims-*", "model.json"])
@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(path.read_bytes()[:-20]), Path.unlink])
def test_a_damaged_or_missing_file_is_named(folder, pattern, damage):
    (path,) = folder.glob(pattern)
    damage(path)
    with pytest.raises(ModelFolderError, match=path.name):
        textclf.load(folder)


@pytest.mark.parametrize(
    ("edit", "forged", "message"),
    [
        (lambda manifest: manifest.update(format_version=99), False, "format version 99, from a newer textclf"),
        (lambda manifest: manifest.update(format="other"), False, "not written by textclf"),
        (lambda manifest: manifest["heads"][0]["labels"]["classes"].reverse(), False, "damaged or was edited"),
        (lambda manifest: manifest["members"][0].update(weights="../x.safetensors"), True, "not a file of the folder"),
        (lambda manifest: manifest["members"][0]["settings"]["network"].update(filters=10**9), True, "have shapes"),
        (lambda manifest: manifest["members"][0]["settings"]["network"].update(colour=1), True, "colour"),
        (
            lambda manifest: manifest["members"][0]["settings"].update(builder="os.system"),
            True,
            "no 'os.system' network",
        ),
        (lambda manifest: manifest.pop("heads"), True, "does not describe a usable model"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(folder, edit, forged, message):
    edit_manifest(folder, edit, forged)
    with pytest.raises(ModelFolderError, match=message):
        textclf.load(folder).summary()


@pytest.mark.parametrize(
    ("part", "value"),
    [
        (lambda manifest: manifest, {"novel": 1}),
        (lambda manifest: manifest["settings"], {"novel": 1}),
        (lambda manifest: manifest["data"], {"layout": {"novel": 1}}),
        (lambda manifest: manifest["members"][0], {"novel": 1}),
        (lambda manifest: manifest["members"][0], {"kind": "novel"}),
        (lambda manifest: manifest["members"][0]["architecture"], {"novel": 1}),
        (lambda manifest: manifest["heads"][0], {"novel": 1}),
        (lambda manifest: manifest["heads"][0]["labels"], {"kind": "novel"}),
        (lambda manifest: manifest["heads"][0]["labels"], {"novel": 1}),
        (lambda manifest: manifest["heads"][0]["stages"][0], {"novel": 1}),
        (lambda manifest: manifest["heads"][0]["stages"][1], {"kind": "novel"}),
        (lambda manifest: manifest["heads"][0]["decision"], {"pick": "novel"}),
        (lambda manifest: manifest["heads"][0]["decision"], {"novel": 1}),
        (lambda manifest: manifest["heads"][0]["goals"], {"novel": 1}),
    ],
)
def test_what_a_later_release_might_add_is_refused(folder, part, value):
    edit_manifest(folder, lambda manifest: part(manifest).update(value), True)
    with pytest.raises(ModelFolderError, match=r"novel.*Upgrade textclf"):
        textclf.Predictor(folder)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda manifest: manifest.update(novel=1), "novel"),
        (lambda manifest: manifest["task"].update(novel=1), "novel"),
        (lambda manifest: manifest["probes"][0].__setitem__(0, 2.0), r"Install textclf 0\.1\.0"),
    ],
)
def test_an_upgrade_drops_no_key_and_checks_the_probes(version, edit, message, tmp_path):
    folder = shutil.copytree(FIXTURES / f"format-{version}/ngram", tmp_path / "model")
    edit_manifest(folder, edit, True)
    with pytest.raises(ModelFolderError, match=message):
        textclf.Predictor(folder)


def test_labels_keep_their_types_and_any_characters(small, tmp_path):
    for labels in (["\ud83d", "1"], [True, False], [1.0, 2.0], [0, 2**40]):
        small("ngram").fit(["tasty soup", "goal match"] * 10, labels * 10).save(tmp_path)
        assert [(type(label), label) for label in textclf.Predictor(tmp_path).predict(["soup", "goal"]).tolist()] == [
            (type(label), label) for label in labels
        ]


def test_probes_are_rechecked_when_library_versions_differ(folder):
    edit_manifest(folder, lambda manifest: manifest["probes"]["versions"].update(keras="3.0.0"), True)
    assert textclf.load(folder).predict(["soup tasty"]) == ["food"]
    edit_manifest(folder, lambda manifest: manifest["probes"]["probabilities"][0].__setitem__(0, 2.0), True)
    with pytest.raises(ModelFolderError, match=r"Install keras 3\.0\.0"):
        textclf.load(folder)


def test_overwriting_leaves_the_new_model_and_the_users_own_files(folder, rnn):
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(ModelFolderError, match="already holds a model"):
        rnn.save(folder, overwrite=False)
    rnn.save(folder)
    assert textclf.load(folder).model == "rnn"
    assert (folder / "notes.txt").read_text() == "mine"
    assert len(list(folder.glob("weights-*"))) == 1


def test_a_folder_that_is_not_textclfs_is_never_used(cnn, tmp_path):
    (tmp_path / "model.json").write_text("{}")
    with pytest.raises(ModelFolderError, match="not textclf's"):
        cnn.save(tmp_path)
    assert contents(tmp_path) == {"model.json": b"{}"}


def test_two_writers_cannot_share_a_folder(cnn, folder):
    with lock_folder(folder), pytest.raises(ModelFolderError, match="being written by another run"):
        cnn.save(folder)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_failed_write_leaves_the_old_model_whole(folder, rnn):
    import resource

    before, limits = contents(folder), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(WriteError, match="Free some space"):
            rnn.save(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(folder) == before


def test_a_load_during_saves_sees_one_whole_model(folder):
    stored = folders.read_model(folder)

    def numbered(number):
        weights = {name: np.full_like(array, number) for name, array in stored.members[0].weights.items()}
        return replace(stored, members=[replace(stored.members[0], weights=weights)], data={"number": number})

    folders.write_model(folder, numbered(0))
    writer = threading.Thread(target=lambda: [folders.write_model(folder, numbered(number)) for number in range(1, 60)])
    writer.start()
    while True:
        seen = folders.read_model(folder)
        assert all((array == seen.data["number"]).all() for array in seen.members[0].weights.values())
        if not writer.is_alive():
            break
