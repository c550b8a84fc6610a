"""Reads what sentence-transformers does around an encoder: the prompt, the pooling, and the layers after it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from textclf.checkpoints.files import StoredTensor, optional_json, read_json, stored_tensors
from textclf.errors import SettingsError
from textclf.settings import Projection

MODULES_FILE, POOLING_FILE, PROMPTS_FILE = "modules.json", "1_Pooling/config.json", "config_sentence_transformers.json"
TRANSFORMER_FILE = "sentence_bert_config.json"
SENTENCE_FILES = (MODULES_FILE, PROMPTS_FILE, TRANSFORMER_FILE, "[0-9]_*/*.json", "[0-9]_*/model.safetensors")
# textclf's name for each pooling, and its two names in sentence-transformers, in the order in which they are joined.
POOLINGS = {
    "first": ("cls", "pooling_mode_cls_token"),
    "max": ("max", "pooling_mode_max_tokens"),
    "mean": ("mean", "pooling_mode_mean_tokens"),
    "root_mean": ("mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"),
    "weighted_mean": ("weightedmean", "pooling_mode_weightedmean_tokens"),
    "last": ("lasttoken", "pooling_mode_lasttoken"),
}
_ACTIVATIONS = {"Identity": "linear", "Tanh": "tanh", "ReLU": "relu", "GELU": "gelu"}
_VECTOR = "sentence_embedding"


@dataclass(frozen=True)
class SentenceModules:
    poolings: list[str]
    pools_prompt: bool
    lowercase: bool
    projections: list[Projection | Literal["normalize"]] = field(default_factory=list)
    # By the name of a weight of the network. PyTorch stores a kernel transposed.
    tensors: dict[str, StoredTensor] = field(default_factory=dict)

    @classmethod
    def read(cls, name: str, folder: Path, hidden_dim: int, *, pooling_only: bool) -> "SentenceModules | None":
        """None for a checkpoint that is no sentence encoder."""
        if pooling_only or not (folder / MODULES_FILE).exists():
            path = folder / POOLING_FILE
            return cls(*_pooling(name, read_json(path)), lowercase=False) if path.exists() else None
        listed = [(_kind(item), folder / str(item.get("path"))) for item in read_json(folder / MODULES_FILE, list)]
        if (kinds := [kind for kind, _ in listed])[:2] != ["Transformer", "Pooling"]:
            raise _unsupported(name, f"the modules {', '.join(kinds)}")
        lowercase = optional_json(folder / TRANSFORMER_FILE).get("do_lower_case", False)
        modules = cls(*_pooling(name, read_json(listed[1][1] / "config.json")), lowercase=lowercase)
        width = hidden_dim * len(modules.poolings)
        for kind, path in listed[2:]:
            if kind == "Dense":
                width = modules._add_dense(name, path, width)
            elif kind == "Normalize":
                modules.projections.append("normalize")
            elif kind != "Dropout":
                raise _unsupported(name, f"a {kind} module")
        return modules

    def _add_dense(self, name: str, folder: Path, inputs: int) -> int:
        config = read_json(folder / "config.json")
        activation = str(config.get("activation_function", "Tanh")).rpartition(".")[2]
        ends = {config.get(key) or _VECTOR for key in ("module_input_name", "module_output_name")}
        if activation not in _ACTIVATIONS or config.get("use_residual") or ends != {_VECTOR}:
            raise _unsupported(name, f"a Dense module with the options in {folder.name}/config.json")
        units, use_bias = config.get("out_features", 0), config.get("bias", True)
        stored = {tensor.name: tensor for tensor in stored_tensors(folder)}
        layer = f"projection_{len(self.projections)}"
        for ours, theirs, shape in [("kernel", "weight", (units, inputs)), ("bias", "bias", (units,))][: 1 + use_bias]:
            if (tensor := stored.get(f"linear.{theirs}")) is None or tensor.shape != shape:
                raise SettingsError(
                    f"{name} has no tensor of shape {shape} in {folder.name}/model.safetensors, and pickles are not "
                    "opened. Save it again with sentence-transformers, and pass that folder."
                )
            self.tensors[f"{layer}/{ours}"] = tensor
        self.projections.append(Projection(units=units, activation=_ACTIVATIONS[activation], use_bias=use_bias))
        return units


def stated_prompt(folder: Path) -> str | None:
    """The prompt that the checkpoint gives for classification, or else its default one."""
    config = optional_json(folder / PROMPTS_FILE)
    prompts = {key.lower(): prompt for key, prompt in (config.get("prompts") or {}).items()}
    return prompts.get("classification") or prompts.get(str(config.get("default_prompt_name")).lower())


def _kind(module: dict[str, Any]) -> str:
    """A class of sentence-transformers by its own name, and any other by its whole path."""
    path = str(module.get("type"))
    return path.rpartition(".")[2] if path.startswith("sentence_transformers.") else path


def _pooling(name: str, config: dict[str, Any]) -> tuple[list[str], bool]:
    ours = {theirs: mode for mode, names in POOLINGS.items() for theirs in names}
    flags = [key for key, value in config.items() if key.startswith("pooling_mode_") and value]
    stated = config.get("pooling_mode") or sorted(flags, key=lambda flag: [*ours, flag].index(flag)) or "mean"
    stated = [stated] if isinstance(stated, str) else stated
    if unknown := [mode for mode in stated if mode not in ours]:
        raise _unsupported(name, f"the pooling {unknown[0]!r}")
    return [ours[mode] for mode in stated], config.get("include_prompt", True)


def _unsupported(name: str, what: str) -> SettingsError:
    return SettingsError(f"{name} was trained with {what}, which textclf cannot reproduce. Choose another checkpoint.")
