"""Which tensors of a checkpoint make each weight of the encoder."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_FAMILY_PREFIX = re.compile(r"^(bert|roberta|distilbert|ernie|mpnet|electra|model)\.")
# Heads for other tasks, and buffers that hold no learned values.
_UNUSED = re.compile(
    r"(cls|lm_head|classifier|pre_classifier|qa_outputs|pooler|vocab_transform|vocab_layer_norm|vocab_projector)\..*"
    r"|(discriminator_predictions|generator_predictions|generator_lm_head|head|decoder)\..*"
    r"|embeddings\.(position_ids|token_type_ids)"
)
_BERT_BLOCK = {
    "query_key_value": ("attention.self.query", "attention.self.key", "attention.self.value"),
    "attention_output": ("attention.output.dense",),
    "attention_norm": ("attention.output.LayerNorm",),
    "expansion": ("intermediate.dense",),
    "contraction": ("output.dense",),
    "output_norm": ("output.LayerNorm",),
}
_DISTILBERT_BLOCK = {
    "query_key_value": ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    "attention_output": ("attention.out_lin",),
    "attention_norm": ("sa_layer_norm",),
    "expansion": ("ffn.lin1",),
    "contraction": ("ffn.lin2",),
    "output_norm": ("output_layer_norm",),
}
_MPNET_BLOCK = _BERT_BLOCK | {
    "query_key_value": ("attention.attn.q", "attention.attn.k", "attention.attn.v"),
    "attention_output": ("attention.attn.o",),
    "attention_norm": ("attention.LayerNorm",),
}
_STACKS = {"distilbert": ("transformer", _DISTILBERT_BLOCK), "mpnet": ("encoder", _MPNET_BLOCK)}
# The dense layer, the norm and the bias of the head for masked tokens.
_LANGUAGE_HEADS = {
    "bert": ("cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm", "cls.predictions.bias"),
    "roberta": ("lm_head.dense", "lm_head.layer_norm", "lm_head.bias"),
    "mpnet": ("lm_head.dense", "lm_head.layer_norm", "lm_head.bias"),
    "electra": ("generator_predictions.dense", "generator_predictions.LayerNorm", "generator_lm_head.bias"),
    "model": ("head.dense", "head.norm", "decoder.bias"),
    "distilbert": ("vocab_transform", "vocab_layer_norm", "vocab_projector.bias"),
}


@dataclass(frozen=True)
class Source:
    """Tensors of one shape, to be joined along their first axis. PyTorch stores a kernel transposed."""

    names: tuple[str, ...]
    shape: tuple[int, ...]
    transposed: bool = False


def canonical_name(name: str) -> str:
    """A tensor's name without its family's prefix, and with old names for norms brought up to date."""
    return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", _FAMILY_PREFIX.sub("", name)))


def prefix(family: str) -> str:
    """What the names of a family's tensors start with, in a checkpoint that has a head."""
    return {"xlm-roberta": "roberta", "camembert": "roberta", "modernbert": "model"}.get(family, family)


def is_unused(name: str) -> bool:
    return bool(_UNUSED.fullmatch(name))


def sources(family: str, architecture: Mapping[str, Any]) -> dict[str, Source]:
    """For each weight, by its layer's name and its own, where it comes from."""
    if family == "modernbert":
        return _modernbert_sources(architecture)
    width, wide = architecture["hidden_dim"], architecture["intermediate_dim"]
    narrow, found = architecture.get("embedding_dim", width), {}

    def norm(ours: str, theirs: str, width: int = width) -> None:
        found[f"{ours}/gamma"] = Source((f"{theirs}.weight",), (width,))
        found[f"{ours}/beta"] = Source((f"{theirs}.bias",), (width,))

    def dense(ours: str, theirs: list[str], inputs: int, outputs: int) -> None:
        found[f"{ours}/kernel"] = Source(tuple(f"{name}.weight" for name in theirs), (outputs, inputs), transposed=True)
        found[f"{ours}/bias"] = Source(tuple(f"{name}.bias" for name in theirs), (outputs,))

    for ours, theirs, rows in (
        ("tokens", "word", "vocabulary_size"),
        ("positions", "position", "max_positions"),
        ("segments", "token_type", "segment_count"),
        ("tasks", "task_type", "task_count"),
    ):
        if architecture[rows]:
            found[f"encoder/{ours}"] = Source((f"embeddings.{theirs}_embeddings.weight",), (architecture[rows], narrow))
    norm("encoder/norm", "embeddings.LayerNorm", narrow)
    if narrow != width:
        dense("encoder/projection", ["embeddings_project"], narrow, width)
    if buckets := architecture.get("relative_buckets"):
        shape = buckets, architecture["heads"]
        found["encoder/distances"] = Source(("encoder.relative_attention_bias.weight",), shape)
    stack, block = _STACKS.get(family, ("encoder", _BERT_BLOCK))
    sizes = {"expansion": (width, wide), "contraction": (wide, width)}
    for depth in range(architecture["layers"]):
        for part, names in block.items():
            ours, full_names = f"encoder/block_{depth}/{part}", [f"{stack}.layer.{depth}.{name}" for name in names]
            if part.endswith("norm"):
                norm(ours, full_names[0])
            else:
                dense(ours, full_names, *sizes.get(part, (width, width)))
    if architecture["pooling"] == "pooler":
        dense("pooler", ["pooler.dense"], width, width)
    return found


def _modernbert_sources(architecture: Mapping[str, Any]) -> dict[str, Source]:
    width, wide = architecture["hidden_dim"], architecture["intermediate_dim"]
    found = {
        "encoder/tokens": Source(("embeddings.tok_embeddings.weight",), (architecture["vocabulary_size"], width)),
        "encoder/norm/gamma": Source(("embeddings.norm.weight",), (width,)),
        "encoder/last_norm/gamma": Source(("final_norm.weight",), (width,)),
    }
    for depth in range(architecture["layers"]):
        for ours, theirs, shape in (
            ("attention_norm/gamma", "attn_norm", (width,)),
            ("query_key_value/kernel", "attn.Wqkv", (3 * width, width)),
            ("attention_output/kernel", "attn.Wo", (width, width)),
            ("expansion_norm/gamma", "mlp_norm", (width,)),
            ("expansion/kernel", "mlp.Wi", (2 * wide, width)),
            ("contraction/kernel", "mlp.Wo", (width, wide)),
        ):
            source = Source((f"layers.{depth}.{theirs}.weight",), shape, transposed=len(shape) == 2)
            found[f"encoder/block_{depth}/{ours}"] = source
    del found["encoder/block_0/attention_norm/gamma"]
    return found


def language_head_sources(family: str, architecture: Mapping[str, Any]) -> dict[str, Source]:
    dense, norm, bias = _LANGUAGE_HEADS.get(prefix(family), _LANGUAGE_HEADS["bert"])
    width = architecture["hidden_dim"]
    found = {
        "language_head/dense/kernel": Source((f"{dense}.weight",), (width, width), transposed=True),
        "language_head/dense/bias": Source((f"{dense}.bias",), (width,)),
        "language_head/norm/gamma": Source((f"{norm}.weight",), (width,)),
        "language_head/norm/beta": Source((f"{norm}.bias",), (width,)),
        "language_head/bias": Source((bias,), (architecture["vocabulary_size"],)),
    }
    if family == "modernbert":
        del found["language_head/dense/bias"], found["language_head/norm/beta"]
    return found
