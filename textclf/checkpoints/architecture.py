"""Reads an encoder's sizes from the config.json of the transformers library."""

from typing import Any, cast

from textclf.errors import SettingsError
from textclf.settings import Architecture, RotaryAttention

_ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh", "relu": "relu"}
_DISTILBERT_KEYS = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
}
# These number their tokens from one past the padding id.
_OFFSET_FAMILIES = ("roberta", "xlm-roberta", "camembert", "mpnet")


def block_weights(sizes: Architecture) -> int:
    """The weights in the dense layers of an encoder's blocks, which is what its speed depends on."""
    if "graph_weights" in sizes:
        return sizes["graph_weights"]
    wide_matrices = 3 if "rotary_attention" in sizes else 2
    return sizes["layers"] * sizes["hidden_dim"] * (4 * sizes["hidden_dim"] + wide_matrices * sizes["intermediate_dim"])


def lower_blocks(sizes: Architecture, layers: int) -> Architecture:
    """The checkpoint's own pooling was trained for its last block, so a lower one's states are averaged."""
    if layers == sizes["layers"]:
        return sizes
    kept = {key: value for key, value in sizes.items() if key not in ("projections", "unpooled_tokens")}
    return cast(Architecture, kept | {"layers": layers, "pooling": "mean"})


def read_architecture(name: str, config: dict[str, Any]) -> Architecture:
    try:
        return _architecture(name, config)
    except KeyError as error:
        raise SettingsError(f"The config.json of {name} does not give {error}. Download it again.") from None


def _architecture(name: str, config: dict[str, Any]) -> Architecture:
    family = config["model_type"]
    if family == "distilbert":
        config = {**config, **{ours: config[theirs] for theirs, ours in _DISTILBERT_KEYS.items()}, "type_vocab_size": 0}
    if family == "modernbert":
        ours = {"hidden_act": config.get("hidden_activation", "gelu"), "layer_norm_eps": config.get("norm_eps", 1e-5)}
        # Its position_embedding_type is a leftover, which transformers ignores.
        config = {**config, **ours, "type_vocab_size": 0, "position_embedding_type": "absolute"}
        for key in ("attention_bias", "mlp_bias", "norm_bias"):
            _require_supported(name, config, key, False)
        _require_supported(name, config, "rope_scaling", None)
    _require_supported(name, config, "hidden_act", "gelu", *_ACTIVATIONS)
    _require_supported(name, config, "position_embedding_type", "absolute")
    _require_supported(name, config, "is_decoder", False)
    architecture: Architecture = {
        "vocabulary_size": config["vocab_size"],
        "hidden_dim": config["hidden_size"],
        "layers": config["num_hidden_layers"],
        "heads": config["num_attention_heads"],
        "intermediate_dim": config["intermediate_size"],
        "activation": _ACTIVATIONS[config.get("hidden_act", "gelu")],
        "norm_epsilon": config.get("layer_norm_eps", 1e-12),
        "max_positions": config["max_position_embeddings"],
        "position_offset": config.get("pad_token_id", 1) + 1 if family in _OFFSET_FAMILIES else 0,
        "segment_count": config.get("type_vocab_size", 2),
        "task_count": config.get("task_type_vocab_size", 3) if config.get("use_task_id") else 0,
    }
    if family == "mpnet":
        architecture |= {"segment_count": 0, "relative_buckets": config.get("relative_attention_num_buckets", 32)}
    if family == "electra":
        architecture["embedding_dim"] = config.get("embedding_size", 128)
    if family == "modernbert":
        architecture["rotary_attention"] = _rotary_attention(name, config)
    return architecture


def _rotary_attention(name: str, config: dict[str, Any]) -> list[RotaryAttention]:
    """transformers 5 lists each block's kind, and each kind's rotation. Before, three numbers said the same."""
    period = config.get("global_attn_every_n_layers", 3)
    usual = [
        "sliding_attention" if depth % period else "full_attention" for depth in range(config["num_hidden_layers"])
    ]
    by_kind = {}
    for kind, theta, reach in (
        ("full_attention", config.get("global_rope_theta", 160_000), 0),
        ("sliding_attention", config.get("local_rope_theta", 10_000), config.get("local_attention", 128) // 2),
    ):
        rotation = (config.get("rope_parameters") or {}).get(kind) or {}
        _require_supported(name, rotation, "rope_type", "default")
        by_kind[kind] = RotaryAttention(theta=float(rotation.get("rope_theta", theta)), reach=reach)
    return [by_kind[kind] for kind in config.get("layer_types") or usual]


def _require_supported(name: str, config: dict[str, Any], key: str, default: object, *others: object) -> None:
    if config.get(key, default) not in (default, *others):
        raise SettingsError(
            f"{name} has {key} = {config[key]!r}, which textclf's encoder lacks. Choose another checkpoint."
        )
