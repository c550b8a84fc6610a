"""What `textclf train` was asked to do, and how its result is shown."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.text import Text

from textclf import recipe
from textclf.errors import InputError
from textclf.evaluation.metrics import Evaluation
from textclf.findings import Finding
from textclf.readers import Corpus
from textclf.runtime.examples import Examples
from textclf.runtime.model_folder import RECIPE, read_manifest
from textclf.runtime.tasks import MultiLabel
from textclf.settings import Settings
from textclf.training import job
from textclf.training.large_plan import plan_large_run
from textclf.training.plan import Plan, plan_run

from .leaderboard import show_leaderboard
from .paths import same_file
from .reading import ReadingOptions, about, in_memory, load
from .report import headline, note_reuse
from .request import Request, command_line
from .sample import sample_path
from .terminal import note, safe, stdout, warn


class TrainingRequest(Request):
    command = "train"
    product = "model"
    work = staticmethod(job.train)

    def _settings(self) -> Settings:
        return recipe.resolve(self.options.get("model", "cnn"), self.overrides)

    def plan(self, settings: Settings) -> tuple[Plan, dict[str, Any]]:
        started = time.time()
        reading, group_column = ReadingOptions(**self.reading), self.options.get("group_column")
        if self.data:
            corpus = load(self.source, reading, settings.stream_megabytes, group_column=group_column)
        else:
            corpus = reading.read(sample_path("train.csv"), group_column=group_column)
            corpus.source = "the bundled sample"
            note(f"No DATA was given, so this uses the bundled sample: {len(corpus)} model-labelled support messages.")
        shown: list[Finding] = list(about(corpus).warnings)
        validation = None
        if (path := self.options.get("validation")) is not None:
            if any(path == source or same_file(path, source) for source in self.data):
                raise InputError(
                    f"{path}: the validation file is DATA itself, so its score would mean nothing. "
                    "Give other rows in a file of their own, or leave --validation out."
                )
            held_out = load(path, reading, settings.stream_megabytes, like=about(corpus).layout)
            held_out = in_memory(held_out, "Validation", settings.stream_megabytes)
            validation, shown = Examples.from_corpus(held_out), shown + held_out.warnings
        if isinstance(corpus, Corpus):
            plan = plan_run(settings, Examples.from_corpus(corpus), validation, started=started)
        else:
            plan = plan_large_run(settings, corpus, validation, started)
        for finding in plan.findings:
            warn(finding)
        # Only file names are kept: a model folder gets shared, and paths say where its author's files are.
        files = [Path(source).name for source in self.data]
        data = {"sample": not self.data, "files": files, "layout": about(corpus).layout}
        return replace(plan, findings=shown + plan.findings), data

    def result(self, folder: Path) -> dict[str, Any]:
        manifest = read_manifest(folder)
        report = manifest["validation"] and {"model_dir": str(folder), "data": "validation", **manifest["validation"]}
        return {**manifest["training"], "validation": report}

    def show_result(self, folder: Path, result: dict[str, Any]) -> None:
        validation = read_manifest(folder)["validation"]
        if "leaderboard" in result:
            show_leaderboard(result["leaderboard"], read_manifest(folder)["task"]["name"] == MultiLabel.name)
        chose_epoch = validation and result["best_epoch"] and not (result["refitted"] or "leaderboard" in result)
        stdout.print(safe(result["stop_message"] + (f" Kept epoch {result['best_epoch']}." if chose_epoch else "")))
        if validation:
            report = Evaluation.from_dict(validation, [])
            stdout.print(Text(f"Validation: {headline(report)}", style="bold"))
            note_reuse(report)
        stdout.print(safe(f"Saved the model to {folder}, after {result['seconds']:.0f} s of training."))
        if "recipe" in result:
            note(f"To repeat these choices, use --model {folder / RECIPE}")
        evaluate = "textclf evaluate" if validation or not self.data else "textclf evaluate DATA"
        texts = "DATA" if self.reading.get("pair_column") else '--text "some text"'
        note(f"Next: {evaluate}, or {command_line('predict', str(folder))} {texts}")
