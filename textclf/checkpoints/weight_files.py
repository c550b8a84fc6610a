"""Which of a checkpoint's files hold the weights that textclf runs: its safetensors, or else its ONNX graph."""

import re
from collections.abc import Sequence
from pathlib import Path

from textclf.checkpoints.files import optional_json
from textclf.errors import SettingsError

# Those for which textclf has blocks of its own.
FAMILIES = ("bert", "camembert", "distilbert", "electra", "ernie", "modernbert", "mpnet", "roberta", "xlm-roberta")
# The folder in which sentence-transformers keeps a model that is only a token table.
STATIC_MODULE = "0_StaticEmbedding"
SAFETENSORS = re.compile(r"model(?:-\d+-of-(\d+)|-.*)?\.safetensors")
GRAPHS = ("onnx/model.onnx", "model.onnx")


def safetensors_among(files: Sequence[str]) -> list[str]:
    return [file for file in files if SAFETENSORS.fullmatch(file.removeprefix(f"{STATIC_MODULE}/"))]


def graph_among(files: Sequence[str]) -> list[str]:
    """The graph, and then any files in which it keeps its weights."""
    graph = next((file for file in GRAPHS if file in files), None)
    return sorted(file for file in files if graph and file.startswith(graph))


def files_in(folder: Path) -> list[str]:
    patterns = ("*", "onnx/*", f"{STATIC_MODULE}/*")
    return [path.relative_to(folder).as_posix() for pattern in patterns for path in folder.glob(pattern)]


def encoder_files(name: str, files: Sequence[str], family: object) -> list[str]:
    if not (family in FAMILIES and safetensors_among(files)) and (graph := graph_among(files)):
        return graph
    require_safetensors(name, files)
    if family not in FAMILIES:
        raise SettingsError(
            f"{name} is a {family!r} model, and textclf's encoder can be {', '.join(FAMILIES)}. "
            f"Any other can be a frozen encoder if it has an ONNX graph as {GRAPHS[0]}."
        )
    return safetensors_among(files)


def graph_to_run(name: str, folder: Path) -> Path | None:
    """None for a checkpoint whose tensors go into textclf's own blocks."""
    first = encoder_files(name, files_in(folder), optional_json(folder / "config.json").get("model_type"))[0]
    return folder / first if first in GRAPHS else None


def require_safetensors(name: str, files: Sequence[str]) -> None:
    if safetensors_among(files):
        return
    if any(file.endswith(".pdparams") for file in files):
        raise SettingsError(
            f"{name} is a Paddle checkpoint. Convert it with the script of github.com/nghuyong/ERNIE-Pytorch, "
            "save it with transformers' save_pretrained, and pass that folder."
        )
    if any(file.endswith((".bin", ".pt", ".pth")) for file in files):
        raise SettingsError(
            f"{name} has its weights only as a pickle, which can run code, so textclf does not open it. The hub "
            "often has a conversion, as a pull request named 'Adding safetensors variant': for number N, pass "
            f"{name.partition('@')[0]}@refs/pr/N. Or, if you trust it, call transformers' from_pretrained and then "
            "save_pretrained(folder) on AutoModel and on AutoTokenizer, and pass that folder."
        )
    raise SettingsError(f"{name} has no model.safetensors. Give a checkpoint of the transformers library.")
