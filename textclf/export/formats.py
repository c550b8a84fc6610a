"""The forms in which a model can be exported. Each names the module that writes it and runs it again."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import numpy as np

    from textclf.data.rows import Rows
    from textclf.model.scorer import Scorer

# In an exported folder: how it compared with the model, and which files it has.
RECORD = "export.json"


class ExportOutput(NamedTuple):
    probabilities: "np.ndarray"
    # For each row and class, whether a user of the export would give that label.
    labels: "np.ndarray"


@dataclass(frozen=True)
class ExportFormat:
    name: str
    # The module of this package that has `write_NAME` and `run_NAME`. Most load TensorFlow, so only one is imported.
    module: str
    # The suffix of an export that is a single file. The others are folders.
    suffix: str | None = None
    # It is a model folder with rounded weights: it holds every stage, and its scores may move a little.
    is_model_folder: bool = False
    # Such an export never sees the words, so it cannot lower its scores for new ones.
    takes_token_ids: bool = False
    # The network is built again from its recipe, which a network of the user's own builder does not have.
    rebuilds_network: bool = False
    accepts_int8: bool = False
    # The export splits texts with another implementation of the tokenizer.
    has_own_tokenizer: bool = False

    def write(self, scorer: "Scorer", path: Path) -> None:
        getattr(import_module(f"{__package__}.{self.module}"), f"write_{self.name}")(scorer, path)

    def run(self, path: Path, rows: "Rows") -> ExportOutput:
        """What the export at `path` gives, to a user who has only its own files."""
        return getattr(import_module(f"{__package__}.{self.module}"), f"run_{self.name}")(path, rows)


FORMATS = {
    form.name: form
    for form in (
        ExportFormat("onnx", "token_formats", takes_token_ids=True, accepts_int8=True),
        ExportFormat("savedmodel", "saved_model", rebuilds_network=True, has_own_tokenizer=True),
        ExportFormat("keras", "token_formats", suffix=".keras", takes_token_ids=True, rebuilds_network=True),
        ExportFormat("int8", "int8_folder", is_model_folder=True),
    )
}
