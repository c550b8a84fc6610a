import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import textclf
from textclf.export import onnx_model
from textclf.export.companions import column_inputs
from textclf.export.formats import FORMATS, ExportOutput
from textclf.model.engines.onnx import new_session

from conftest import tiny_checkpoint
from exports import export
from model_kinds import ASKED, KINDS, fitted
from model_routes import command
from tiny_checkpoints import write_checkpoint, write_modern_checkpoint

AWKWARD = ["", " ", "好", "Ｓｏｕｐ\u200b, GOAL!", "ΟΔΟΣ straße\x01x", "tasty soup " * 3000, "酸菜鱼好吃 😀 knead"]

# The first two forms are used without textclf.
USE_EXPORTS = """
import json, sys
sys.modules["textclf"] = None
import numpy as np, onnxruntime, tensorflow as tf, tensorflow_text, tokenizers
texts = json.load(sys.stdin)
served = tf.saved_model.load("savedmodel").signatures["serving_default"]
assert served(texts=tf.constant([], tf.string))["probabilities"].shape == (0, 3)
print(json.dumps([label.decode() for label in served(texts=tf.constant(texts))["label"].numpy()]))
tokenizer = tokenizers.Tokenizer.from_file("onnx/tokenizer.json")
encodings = (tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer).encode_batch(texts)
ids, mask = np.array([e.ids for e in encodings]), np.array([e.attention_mask for e in encodings])
inputs = {"input_ids": ids, "attention_mask": mask}
scores = onnxruntime.InferenceSession("onnx/model.onnx").run(None, inputs)[0]
print(json.dumps([json.load(open("onnx/labels.json"))["labels"][best] for best in scores.argmax(axis=1)]))
del sys.modules["textclf"]
import keras, textclf.layers, zipfile
scores = keras.saving.load_model("model.keras").predict({"token_ids": ids, "padding_mask": mask}, 256, verbose=0)
labels = json.loads(zipfile.ZipFile("model.keras").read("labels.json"))["labels"]
print(json.dumps([labels[best] for best in scores.argmax(axis=1)]))
print(json.dumps(textclf.Predictor("int8").predict(texts).tolist()))
"""


def saved(classifier, tmp_path):
    classifier.save(tmp_path / "model")
    return tmp_path / "model"


def labels_from_exports(classifier, texts, tmp_path):
    """What each form answers in a fresh process, once the model folder is gone."""
    folder, forms = saved(classifier, tmp_path), ("savedmodel", "onnx", "keras", "int8")
    for form in forms:
        export(folder, form, tmp_path / ("model.keras" if form == "keras" else form), texts[-50:])
    shutil.rmtree(folder)
    result = subprocess.run(
        [sys.executable, "-c", USE_EXPORTS], cwd=tmp_path, input=json.dumps(texts), capture_output=True, text=True
    )
    assert not result.returncode, result.stderr
    return dict(zip(forms, map(json.loads, result.stdout.splitlines()), strict=True))


@pytest.mark.slow
def test_exports_of_an_overwritten_model_classify_raw_text_without_it_or_textclf(cnn, small, rows, tmp_path):
    """keras-hub #784: an export that cannot take text. PaddleNLP #1865: an export of stale weights."""
    texts, labels = rows(90)
    saved(cnn, tmp_path)
    second = small("cnn").fit(texts, [label.upper() for label in labels[1:] + labels[:1]])
    found, expected = labels_from_exports(second, [*texts, *AWKWARD], tmp_path), second.predict([*texts, *AWKWARD])
    assert found["savedmodel"] == found["onnx"] == expected.tolist()
    # Rounding and an empty text's want of a token can tip the near ties among the awkward texts.
    assert found["keras"][:90] == found["int8"][:90] == expected[:90].tolist()


@pytest.mark.slow
def test_pairs_that_a_keras_export_shortens_in_its_own_way_are_not_compared(small, rows, tmp_path, caplog):
    texts, labels = rows(60)
    classifier = small("cnn", max_length=40, epochs=1).fit([(text, "it") for text in texts], labels)
    with caplog.at_level("INFO", "textclf"):
        pairs = [("tasty soup", "it"), ("soup " * 60, "the " * 30 + "goal " * 40)]
        assert export(saved(classifier, tmp_path), "keras", tmp_path / "out.keras", pairs).texts == 1
    assert export(tmp_path / "model", "onnx", tmp_path / "out", pairs).texts == 2
    assert "1 of the 2 pairs" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "form"),
    [("rnn", "keras"), ("ernie", "onnx"), pytest.param("auto", "savedmodel", marks=pytest.mark.stress)],
)
def test_an_export_matches_its_model_on_awkward_texts(request, model, form, tmp_path):
    out = tmp_path / ("out.keras" if form == "keras" else "out")
    result = export(saved(request.getfixturevalue(model), tmp_path), form, out, AWKWARD)
    assert result.largest_gap < 1e-4 and result.texts == len(AWKWARD) and out.exists()


@pytest.mark.slow
def test_a_multi_label_saved_model_names_the_labels_that_apply(small, rows, tmp_path):
    import tensorflow as tf

    texts, labels = rows(90)
    classifier = small("ngram", max_length=5).fit(texts, [[label, "any"] for label in labels])
    export(saved(classifier, tmp_path), "savedmodel", tmp_path / "out", [*texts, *AWKWARD])
    found = tf.saved_model.load(tmp_path / "out").signatures["serving_default"](texts=tf.constant(texts))["label"]
    assert [[name.decode() for name in row if name] for row in found.numpy()] == classifier.predict(texts)


def declared(folder):
    graph = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(graph, full_check=True)
    assert [item.domain for item in graph.opset_import] == [""]
    return graph.graph, [item.name for item in graph.graph.input]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["recall", "ngram"])
def test_a_rule_and_ngrams_need_no_new_input_and_no_plug_in(kind, tmp_path):
    export(saved(fitted(kind), tmp_path), "onnx", tmp_path / "out")
    assert declared(tmp_path / "out")[1] == ["input_ids", "attention_mask"]
    session, texts = new_session((tmp_path / "out/model.onnx").read_bytes(), {}, 1), KINDS[kind].rows(*ASKED)[0]
    # As the manual says, the ids of such a model are the text's bytes.
    ids = np.array([text.encode() for text in texts]).view(np.uint8).reshape(len(texts), -1).astype(np.int64)
    for rows in (slice(None), slice(0)):
        (labels,) = session.run(["label"], {"input_ids": ids[rows], "attention_mask": np.sign(ids[rows])})
        assert fitted(kind).classes_[labels].tolist() == fitted(kind).predict(texts)[rows].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("write", [write_checkpoint, write_modern_checkpoint])
def test_an_int8_encoder_of_pairs_with_a_rule_stays_int8_and_takes_the_bytes_too(write, tmp_path):
    kind, options = KINDS["pairs"], {"max_length": 12, "long_text": "head_tail"}
    model = textclf.TextClassifier("frozen", pretrained=str(tiny_checkpoint(write)), options=options, verbose=False)
    model.fit(*kind.rows(300, 0)).calibrate(*kind.rows(300, 1), min_recall={"food": 0.97})
    pairs = [*kind.rows(*ASKED)[0], *zip(AWKWARD, AWKWARD[::-1], strict=True)]
    result = export(saved(model, tmp_path), "onnx", tmp_path / "out", pairs)
    assert (result.same_labels, result.left_out) == (1, []) and result.largest_gap < 1e-4
    assert declared(tmp_path / "out")[1][2:] == ["token_type_ids", "text_bytes", "pair_bytes"]
    check = kind.write(tmp_path / "check.jsonl", 300, 4)
    command("export", tmp_path / "model", "--to", "int8", "--out", tmp_path / "int8", "--check", *check)
    assert export(tmp_path / "int8", "onnx", tmp_path / "small", pairs).same_labels > 0.97
    assert onnx.TensorProto.INT8 in {tensor.data_type for tensor in declared(tmp_path / "small")[0].initializer}


@pytest.mark.slow
def test_a_keras_file_takes_numbers_and_decides_but_refuses_categories(small, tmp_path):
    records = KINDS["cnn"].records(300, 0)
    X = [{"text": item["text"], "Größe": len(item["topic"]), "logits": item["member"]} for item in records]
    y = [len(item["topic"]) + 2 * item["member"] for item in records]
    model = small("cnn", ordered=True, epochs=1).fit(X, y)
    export(saved(model, tmp_path), "keras", tmp_path / "out.keras")
    found = FORMATS["keras"].run(tmp_path / "out.keras", model._scorer.rows_of(X))
    assert model.scale_[found.arrays["label"]].tolist() == model.predict(X).tolist() and model.score(X, y) > 0.9
    model.fit([{"text": item["text"], "channel": item["channel"]} for item in records], y)
    with pytest.raises(textclf.InputError, match=r"categories of 'channel'.*--to onnx"):
        export(saved(model, tmp_path), "keras", tmp_path / "other.keras")


def test_a_column_whose_name_no_input_can_have_gets_another():
    names = ["age", "class", "label", "Größe", "feature_2", 3]
    model = SimpleNamespace(layout={"feature_columns": [{"column": name, "kind": "number"} for name in names]})
    inputs = [item["input"] for item in column_inputs(model)]
    assert inputs == ["age", "feature_2", "feature_3", "feature_4", "feature_5", "column_3"]


def test_berts_tokenizer_in_the_graph_closes_the_known_gaps(tmp_path):
    import tensorflow as tf

    pytest.importorskip("tensorflow_text", reason="tensorflow-text has no wheel for this platform")
    from textclf.checkpoints.checkpoint import Pretrained
    from textclf.export.graph_tokenizers import GraphTokenizer
    from textclf.text.tokenizer import Tokenizer
    from textclf.text.truncation import Truncation

    texts = [
        "好，吃！",
        "… ﬁ ² ™ ａ",
        "straße ΟΔΟΣ οδος",
        "ab\x01cd",
        "a\x00b",
        "so\ufffdup",
        "a\u2028b",
        "д" * 60,
        "д" * 101,
    ]
    texts += ["a[SEP]b [sep]", "Café\u00a0한글 😀 so\u00adup", "", "$5+a_b", "soup " * 99]
    letters = sorted(set("".join(texts).lower() + "σ,!se\u1112\u1161\u11ab\u1100\u1173\u11af") - set(" \u2028"))
    folder = write_checkpoint(tmp_path)
    definition = json.loads(Pretrained.open(str(folder)).tokenizer_definition)
    vocabulary = definition["model"]["vocab"]
    for token in (prefix + letter for prefix in ("", "##") for letter in letters):
        vocabulary.setdefault(token, len(vocabulary))
    tokenizer = Tokenizer(json.dumps(definition), Truncation(500))
    found = GraphTokenizer(tokenizer)(tf.constant(texts), tokenizer.truncation).to_list()
    assert found == [tokenizer.encode([text]).ids[1:-1].tolist() for text in texts]


def test_a_unigram_tokenizer_in_the_graph_gives_the_same_ids():
    import tensorflow as tf

    pytest.importorskip("tensorflow_text", reason="tensorflow-text has no wheel for this platform")
    from textclf.export.graph_tokenizers import GraphTokenizer
    from textclf.text.tokenizer import Tokenizer
    from textclf.text.truncation import Truncation

    special = ["<s>", "<pad>", "</s>", "<unk>"]
    pieces = ["▁", "▁soup", "▁so", "up", "s", "o", "u", "p", "好", "好吃", "吃", "▁" + "soup" * 40]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    first, last = {"SpecialToken": {"id": "<s>", "type_id": 0}}, {"SpecialToken": {"id": "</s>", "type_id": 0}}
    single = [first, {"Sequence": {"id": "A", "type_id": 0}}, last]
    metaspace = {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True}
    # As XLM-R's is published.
    published = {
        "version": "1.0",
        "added_tokens": [{"id": at, "content": token, "special": True, **flags} for at, token in enumerate(special)],
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, metaspace]},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, last, {"Sequence": {"id": "B", "type_id": 0}}, last],
            "special_tokens": {t: {"id": t, "ids": [special.index(t)], "tokens": [t]} for t in ("<s>", "</s>")},
        },
        "model": {
            "type": "Unigram",
            "unk_id": 3,
            "vocab": [[token, 0.0] for token in special] + [[piece, -2 - 0.1 * at] for at, piece in enumerate(pieces)],
        },
    }
    tokenizer = Tokenizer(json.dumps(published), Truncation(99), pad_id=1)
    texts = ["soups  soup", "好吃好", "soup </s> up", "so жж up", "soup" * 40, "", "soup " * 20]
    found = GraphTokenizer(tokenizer)(tf.constant(texts), tokenizer.truncation).to_list()
    assert found[0] == [5, 8, 5] and found == [tokenizer.encode([text]).ids[1:-1].tolist() for text in texts]


def test_int8_is_a_smaller_model_folder_whose_scores_do_not_depend_on_the_batch(small, rows, tmp_path):
    texts, labels = rows(90)
    classifier = small("ernie", {"hidden_dim": 64}, epochs=3, learning_rate=0.003).fit(texts, labels)
    result = export(saved(classifier, tmp_path), "int8", tmp_path / "int8", texts)
    sizes = [next((tmp_path / name).glob("weights-*")).stat().st_size for name in ("model", "int8")]
    assert sizes[1] < 0.33 * sizes[0]
    assert 0 < result.largest_gap < 0.05 and result.batch_gap < 0.01
    assert textclf.load(tmp_path / "int8").predict(texts).tolist() == classifier.predict(texts).tolist()
    with pytest.raises(textclf.InputError, match="int8 already"):
        export(tmp_path / "int8", "int8", tmp_path / "again")


def test_what_cannot_be_exported_or_would_be_lost_is_refused(auto, tmp_path):
    folder = saved(auto, tmp_path)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").write_text("mine")
    (tmp_path / "mine/export.json").write_text("[]")
    export(folder, "int8", tmp_path / "earlier")
    for form, out, message in (
        ("keras", "out.keras", "is a blend"),
        ("onxx", "out", "Did you mean 'onnx'"),
        ("keras", "out", "must end in .keras"),
        ("int8", "model", "holds the model itself"),
        ("int8", "mine", "no export of textclf's"),
        ("int8", "earlier", "Add --overwrite"),
    ):
        with pytest.raises(textclf.InputError, match=message):
            export(folder, form, tmp_path / out)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["earlier", "mine", "model"]


def test_an_export_that_does_not_match_leaves_the_earlier_one(model_folder, tmp_path, monkeypatch):
    export(model_folder, "onnx", tmp_path / "out")
    before = (tmp_path / "out/model.onnx").stat().st_mtime_ns
    run = onnx_model.run_onnx

    def in_reverse(*given):
        return ExportOutput({name: array[::-1] for name, array in run(*given).arrays.items()})

    monkeypatch.setattr(onnx_model, "run_onnx", in_reverse)
    with pytest.raises(textclf.TextclfError, match="does not match the model"):
        export(model_folder, "onnx", tmp_path / "out", overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert (tmp_path / "out/model.onnx").stat().st_mtime_ns == before


def test_truncated_weights_are_named_and_not_exported(model_folder, tmp_path):
    (weights,) = shutil.copytree(model_folder, tmp_path / "model").glob("weights-*")
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(textclf.ModelFolderError, match=weights.name):
        export(tmp_path / "model", "onnx", tmp_path / "out")
