"""What `textclf train` was asked to do, and the reading that turns it into a plan."""

from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from textclf import recipe
from textclf.errors import InputError, SettingsError
from textclf.findings import Finding
from textclf.runtime.examples import Examples
from textclf.training.plan import Plan, plan_run

from .reading import ReadingOptions, load
from .sample import sample_path
from .terminal import note, warn


@dataclass(frozen=True)
class Request:
    """Holds JSON values only, so that the run's record can give it back to `--resume`."""

    data: list[str]
    model: str | None
    validation: str | None
    group_column: str | None
    overrides: dict[str, Any]
    reading: dict[str, Any]

    @property
    def model_name(self) -> str:
        return Path(self.model or "cnn").stem

    def filled_from(self, earlier: "Request") -> "Request":
        """This request, with all that it leaves unsaid taken from the run that it resumes."""
        if "-" in earlier.data:
            raise InputError(
                "That run read standard input. Repeat its whole command with --resume, and pipe the data in again."
            )
        return Request(
            earlier.data,
            self.model or earlier.model,
            self.validation or earlier.validation,
            self.group_column or earlier.group_column,
            earlier.overrides | self.overrides,
            earlier.reading | self.reading,
        )

    def plan(self) -> tuple[Plan, dict[str, Any]]:
        """The plan, and what the model should remember about its data."""
        settings = recipe.resolve(self.model or "cnn", self.overrides)
        if settings.tensorboard and find_spec("tensorboard") is None:
            raise SettingsError(
                'TensorBoard is not installed. In textclf\'s source folder, run: pip install ".[tensorboard]"'
            )
        reading = ReadingOptions(**self.reading)
        if self.data:
            corpus = load(self.data if len(self.data) > 1 else self.data[0], reading, group_column=self.group_column)
        else:
            corpus = reading.read(sample_path("train.csv"), group_column=self.group_column)
            corpus.source = "the bundled sample"
            note(f"No DATA was given, so this uses the bundled sample: {len(corpus)} model-labelled support messages.")
        shown: list[Finding] = list(corpus.warnings)
        validation = None
        if self.validation is not None:
            if any(_same_file(self.validation, source) for source in self.data):
                raise InputError(
                    f"{self.validation}: the validation file is DATA itself, so its score would mean nothing. "
                    "Give other rows in a file of their own, or leave --validation out."
                )
            held_out = load(self.validation, reading, like=corpus.layout)
            validation, shown = Examples.from_corpus(held_out), shown + held_out.warnings
        plan = plan_run(settings, Examples.from_corpus(corpus), validation)
        for finding in plan.findings:
            warn(finding)
        # Only file names are kept: a model folder gets shared, and paths say where its author's files are.
        data = {"sample": not self.data, "files": [Path(source).name for source in self.data], "layout": corpus.layout}
        return replace(plan, findings=shown + plan.findings), data


def _same_file(first: str, second: str) -> bool:
    return first == second or (Path(first).exists() and Path(second).exists() and Path(first).samefile(second))
