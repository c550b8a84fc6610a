"""The forms in which a model can be exported. Each names the module that writes it and runs it again."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    import numpy as np

    from textclf.data.rows import Rows
    from textclf.model.labels.decision import Answers
    from textclf.model.model import Model
    from textclf.model.scorer import Scorer

# In an exported folder: how it compared with the model, and which files it has.
RECORD = "export.json"


@dataclass(frozen=True)
class ExportOutput:
    # Each of the export's outputs, by name. `label` has a number for each row, or a truth for each row and class.
    arrays: "dict[str, np.ndarray]"
    # For each target, what the names of its outputs start with.
    prefixes: Sequence[str] = ("",)

    @classmethod
    def of_batches(
        cls, run: "Callable[[Rows], dict[str, np.ndarray]]", rows: "Rows", size: int, prefixes: Iterable[str]
    ) -> Self:
        """Texts of like length share a batch."""
        import numpy as np

        order = np.argsort([len("".join(text)) for text in rows.texts], kind="stable")
        parts = [run(rows.take(order[start : start + size])) for start in range(0, len(rows), size)]
        return cls(
            {name: np.concatenate([part[name] for part in parts])[np.argsort(order)] for name in parts[0]},
            list(prefixes),
        )

    @property
    def probabilities(self) -> "np.ndarray":
        """The columns of several targets stand side by side, here and in `labels`."""
        import numpy as np

        return np.hstack([self.arrays[f"{prefix}probabilities"] for prefix in self.prefixes])

    @property
    def labels(self) -> "np.ndarray":
        """For each row and class, whether the export gives that label."""
        import numpy as np

        pairs = ((self.arrays[f"{prefix}label"], self.arrays[f"{prefix}probabilities"]) for prefix in self.prefixes)
        return np.hstack(
            [label > 0 if label.ndim > 1 else label[:, None] == range(scores.shape[1]) for label, scores in pairs]
        )

    @classmethod
    def of_answers(cls, by_target: "list[Answers]") -> Self:
        """What a graph should give."""
        arrays = {}
        for number, answers in enumerate(by_target):
            arrays[f"{number}probabilities"] = answers.probabilities
            arrays[f"{number}label"] = answers.labels.dense(answers.probabilities.shape[1], bool)
        return cls(arrays, list(map(str, range(len(by_target)))))


@dataclass(frozen=True)
class ExportFormat:
    name: str
    # The module of this package that has its functions. Most load TensorFlow, so only one is imported.
    module: str
    # The suffix of an export that is a single file. The others are folders.
    suffix: str | None = None
    # It is a model folder with rounded weights: it holds every stage, and its scores may move a little.
    is_model_folder: bool = False
    # The network is built again from its recipe, which a network of the user's own builder does not have.
    rebuilds_network: bool = False
    accepts_int8: bool = False
    # The export splits texts with another implementation of the tokenizer.
    has_own_tokenizer: bool = False
    # Its tokenizer file shortens a long pair, which such a file cannot do as textclf does.
    cuts_pairs_otherwise: bool = False

    def held(self, model: "Model") -> "Model":
        """What a graph holds of the model, which is all that its labels depend on. Or else the model is refused."""
        return self._function("held_by")(model)

    def write(self, scorer: "Scorer", path: Path) -> None:
        self._function("write")(scorer, path)

    def run(self, path: Path, rows: "Rows") -> ExportOutput:
        """What the export at `path` gives, to a user who has only its own files."""
        return self._function("run")(path, rows)

    def _function(self, verb: str) -> Callable[..., Any]:
        return getattr(import_module(f"{__package__}.{self.module}"), f"{verb}_{self.name}")


FORMATS = {
    form.name: form
    for form in (
        ExportFormat("onnx", "onnx_model", accepts_int8=True),
        ExportFormat("savedmodel", "saved_model", rebuilds_network=True, has_own_tokenizer=True),
        ExportFormat("keras", "keras_file", suffix=".keras", rebuilds_network=True, cuts_pairs_otherwise=True),
        ExportFormat("int8", "int8_folder", is_model_folder=True),
    )
}
