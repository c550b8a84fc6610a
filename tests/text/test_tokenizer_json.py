"""What `tokenizers` 1.0 wrote for the first release must give the same ids in the format that all versions read."""

import json

import pytest
import tokenizers

from textclf.text.tokenizer_json import compiled, definition_of, portable

PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
BYTES = [*map(chr, PRINTABLE), *(chr(256 + number) for number in range(256 - len(PRINTABLE)))]
UNIGRAM = {"type": "Unigram", "unk_id": 0, "vocab": [[token, -1.0] for token in ("<unk>", "<s>", "▁", "▁a", "b", "a")]}
BPE = {
    "type": "BPE",
    "vocab": {token: number for number, token in enumerate(["<unk>", "<s>", *BYTES, "Ġa", "ab"])},
    "merges": [["Ġ", "a"], ["a", "b"]],
}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
ROBERTA = {"type": "RobertaProcessing", "cls": ["<s>", 1], "sep": ["<unk>", 0], "trim_offsets": True}
SPLITTERS = {
    "xlm-r": (UNIGRAM, {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, METASPACE]}),
    "metaspace": (UNIGRAM, METASPACE),
    "unsplit": (UNIGRAM, METASPACE | {"split": False, "prepend_scheme": "first"}),
    "roberta": (BPE, BYTE_LEVEL),
    "prefix space": (BPE, BYTE_LEVEL | {"add_prefix_space": True}),
}


@pytest.mark.skipif(tokenizers.__version__.startswith("0."), reason="only tokenizers 1.0 writes the newer format")
@pytest.mark.parametrize(("model", "splitter"), SPLITTERS.values(), ids=SPLITTERS)
def test_the_newer_format_converts_back_to_what_was_published(model, splitter):
    spaces = {"type": "Replace", "pattern": {"Regex": "b{2,}"}, "content": "b"}
    framing = ROBERTA | {"add_prefix_space": False}
    steps = {"model": model, "normalizer": spaces, "pre_tokenizer": splitter, "post_processor": framing}
    newer = tokenizers.Tokenizer.from_str(definition_of(steps)).to_str()
    converted = json.loads(portable(newer))
    assert (json.loads(newer)["version"], converted["version"]) == ("2.0", "1.0")
    assert (converted["pre_tokenizer"], converted["normalizer"]) == (splitter, spaces)
    texts = ["a abbb", "  a\tb é ", ("ab a", "b")]
    found, expected = (compiled(definition).encode_batch(texts) for definition in (portable(newer), newer))
    assert [(item.ids, item.type_ids) for item in found] == [(item.ids, item.type_ids) for item in expected]
