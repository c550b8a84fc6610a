"""The text-reading parts of a graph, in ONNX Runtime, against the Python that training uses."""

import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from onnx import helper

from textclf.export.onnx_graph import Graph
from textclf.export.tracing.array import Traced
from textclf.export.tracing.in_onnx import OnnxOperators
from textclf.export.whole_model.characters import END, Texts
from textclf.export.whole_model.columns import category_logits, number_logits
from textclf.export.whole_model.linear import linear_logits
from textclf.export.whole_model.normalizing import normalized
from textclf.export.whole_model.novelty import unknown_shares
from textclf.export.whole_model.segments import Ragged
from textclf.export.whole_model.sequences import network_inputs
from textclf.export.whole_model.word_pieces import word_pieces
from textclf.model.engines.linear import LinearEngine
from textclf.model.engines.onnx import new_session
from textclf.model.stages.columns import Column
from textclf.readers.columns.feature_columns import feature_values
from textclf.text import variants
from textclf.text.fitting import fit_definition
from textclf.text.ngrams import NgramHasher
from textclf.text.normalizer import LATIN, normalizer, steps_of
from textclf.text.novelty import NoveltyDetector
from textclf.text.private import lookup_hash
from textclf.text.tokenizer import Tokenizer
from textclf.text.truncation import Truncation

from awkward_rows import TEXTS, categories, mixed_texts

ALL_RULES = ("lowercase", "variants", "han", "accents", "umlauts", *variants.SCRIPTS)
RULES = ("lowercase", "variants", "accents")
ASKED = [*TEXTS, *mixed_texts(300, 0)]
PAIRS = list(zip(ASKED, ASKED[::-1], strict=True))
TRUNCATIONS = [Truncation(9), Truncation(9, "head_tail"), Truncation(9, "windows", 3)]


def in_onnx(function, *arguments):
    """Its results, for arguments that are arrays, or lists of strings which it gets as `Texts`."""
    graph, feeds, traced = Graph(), {}, []
    operators = OnnxOperators(graph)

    def given(array):
        feeds[name := f"input{len(feeds)}"] = array
        return Traced(operators, name, array.dtype, (None,))

    for argument in arguments:
        if isinstance(argument, np.ndarray):
            traced.append(given(argument))
            continue
        encoded = [text.encode() for text in argument]
        values, lengths = np.array(list(b"".join(encoded)), np.int64), np.array(list(map(len, encoded)))
        traced.append(Texts.from_utf8(Ragged(given(values), given(lengths))))
    model = graph.model({}, [helper.make_empty_tensor_value_info(item.value) for item in function(*traced)])
    for name, array in feeds.items():
        model.graph.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), [None])
        )
    return new_session(model.SerializeToString(), {}, 1).run(None, feeds)


def strings(points):
    return ["".join(map(chr, part[:-1])) for part in np.split(points, np.flatnonzero(points == END)[:-1] + 1)]


@pytest.mark.parametrize("form", ["NFC", "NFKC", "NFKD"])
def test_unicodes_normal_forms_are_pythons(form):
    changed = [letter for letter in map(chr, range(0x30000)) if not unicodedata.is_normalized("NFKD", letter)]
    marks = [letter for letter in map(chr, range(0x3100)) if unicodedata.combining(letter)]
    draw = np.random.default_rng(0)
    jumbles = ["".join(draw.choice([*"aeouαω" * 20, *marks[:80], *draw.choice(marks, 9)], 8)) for _ in range(2000)]
    texts = [unicodedata.normalize("NFD", "".join(changed)), "".join(changed), *jumbles]
    (points,) = in_onnx(lambda given: [normalized(given, [form]).points], texts)
    assert strings(points) == [unicodedata.normalize(form, text) for text in texts]


@pytest.mark.parametrize("names", [ALL_RULES, ("variants", "tones"), ("lowercase",)])
def test_spelling_rules_give_the_same_text(names):
    assert {*LATIN, *variants.SCRIPTS} <= {*ALL_RULES, "tones"}
    (points,) = in_onnx(lambda given: [normalized(given, steps_of(names)).points], ASKED)
    assert strings(points) == list(map(normalizer(names), ASKED))


@pytest.mark.parametrize(
    ("truncation", "lengths", "paired"),
    [*((item, (2, 3, 5), False) for item in TRUNCATIONS), (Truncation(500), (1, 4), True), (Truncation(9), (), False)],
)
def test_ngram_logits_are_the_linear_engines(truncation, lengths, paired):
    hasher, texts = NgramHasher(3, lengths, truncation, paired, RULES), PAIRS if paired else ASKED
    store, draw = hasher.encode(texts), np.random.default_rng(0)
    keys = np.unique(store.keys)[::2]
    shapes = {"idf": len(keys) + 1, "kernel": (len(keys), 3), "bias": 3}
    weights = {"keys": keys} | {name: draw.uniform(0.5, 2, shape).astype(np.float32) for name, shape in shapes.items()}
    parts = zip(*texts, strict=True) if paired else [texts]
    (logits,) = in_onnx(lambda *given: [linear_logits(hasher, [weights], *given)], *parts)
    np.testing.assert_allclose(logits, LinearEngine(weights, 3).logits(store, np.arange(len(texts))), rtol=1e-5)


@pytest.mark.parametrize(
    ("truncation", "kind", "paired"),
    [
        *((item, "auto", True) for item in TRUNCATIONS),
        (Truncation(90), "auto", False),
        (Truncation(90), "characters", False),
    ],
)
def test_a_fitted_tokenizer_gives_the_same_inputs(truncation, kind, paired):
    options = {"kind": kind, "vocabulary_size": 400, "min_count": 2, "text_rules": RULES}
    tokenizer = Tokenizer(fit_definition(mixed_texts(200, 1), Truncation(500), **options), truncation, paired)
    texts = PAIRS if paired else ASKED
    expected = tokenizer.encode(texts).padded(np.arange(len(texts)))

    def traced(*parts):
        return network_inputs(tokenizer, *(word_pieces(tokenizer, part) for part in parts))[0].values()

    found = in_onnx(traced, *(zip(*texts, strict=True) if paired else [texts]))
    assert [array.tolist() for array in found] == [array.tolist() for array in expected.values()]


def test_new_and_misspelt_words_are_found_alike():
    common = [f"tasty soup recipe delicious football 好吃 {number}" for number in range(9)]
    detector = NoveltyDetector.fit([*common, *mixed_texts(200, 1), "order 12399999", "123000000 order"], RULES)
    # A word of every text weighs nothing, and is no new one.
    detector = replace(detector, weights=detector.weights | {"a": 0.0})
    expected = detector.unknown_shares(ASKED)
    assert detector.hashed and expected.misspelt.any()
    np.testing.assert_allclose(in_onnx(lambda given: unknown_shares(detector, given), ASKED), expected, atol=1e-12)


def test_a_category_finds_the_same_row():
    names = ["web", "7", "-12", "straße", "i̇stanbul", "a b", "0", "好。"]
    column = Column("c", False, [*names, lookup_hash("a@b.org")])
    cells = [str(cell or "") for cell in categories([*names, "a@b.org", "İSTANBUL", "a  b", "07", "7.", ".", "7.5"])]
    values, _ = feature_values([{"column": "c", "kind": "category"}], [cells], str)
    (rows,) = in_onnx(lambda given: [category_logits(column, np.arange(column.size), given)], cells)
    assert dict(zip(cells, rows, strict=True)) == dict(zip(cells, column.positions(values["c"]).lower, strict=True))


@pytest.mark.parametrize("points", [[], [3.0], [-1.0, 0.5, 40.0]])
def test_a_number_is_interpolated_alike(points):
    column, numbers = Column("n", True, points), [None, -1e300, -1, 0, 3, 39.9, 1e300]
    table = np.random.default_rng(0).normal(size=(column.size, 2))
    lower, upper, fraction = column.positions(numbers)
    (logits,) = in_onnx(lambda given: [number_logits(column, table, given)], np.array(numbers, float))
    np.testing.assert_allclose(logits, table[lower] + fraction[:, None] * (table[upper] - table[lower]))


def test_a_traced_array_cannot_fix_one_batch_in_the_graph():
    array = Traced(OnnxOperators(Graph()), "x", np.dtype(float), (None,))
    for use in (bool, len, np.sort):
        with pytest.raises(TypeError):
            use(array)
