"""What `textclf pretrain` was asked to do, and how its result is shown."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from textclf.errors import InputError
from textclf.pretraining import job
from textclf.pretraining.mining import Objective
from textclf.pretraining.plan import (
    PretrainingPlan,
    check_objective,
    plan_large_pretraining,
    plan_pretraining,
    pretraining_settings,
)
from textclf.pretraining.word_lists import read_phrases, read_seed_words
from textclf.readers import Corpus, text_part
from textclf.settings import Settings
from textclf.training.run_folder import read_result

from .reading import ReadingOptions, about, load
from .request import Request, command_line
from .terminal import note, safe, stdout, warn


class PretrainingRequest(Request):
    command = "pretrain"
    product = "encoder"
    work = staticmethod(job.pretrain)

    def _settings(self) -> Settings:
        return pretraining_settings(self.overrides)

    def plan(self, settings: Settings) -> tuple[PretrainingPlan, dict[str, Any]]:
        if not self.data:
            raise InputError("CORPUS is missing. Name a file of texts: textclf pretrain texts.txt --out my-encoder")
        options = self.options
        objective = Objective(
            options.get("objective", "knowledge"),
            read_phrases(Path(options["phrases"])) if "phrases" in options else (),
            read_seed_words(Path(options["seed_words"])) if "seed_words" in options else None,
        )
        check_objective(objective)
        corpus = load(self.source, ReadingOptions(**self.reading), settings.stream_megabytes, labels="ignore")
        if isinstance(corpus, Corpus):
            corpus.columns = None
            texts = [text_part(text) for text in corpus.texts]
            plan = plan_pretraining(settings, objective, texts, corpus.source, corpus.place)
        else:
            plan = plan_large_pretraining(settings, objective, corpus)
        for finding in plan.findings:
            warn(finding)
        return replace(plan, findings=[*about(corpus).warnings, *plan.findings]), {}

    def result(self, folder: Path) -> dict[str, Any]:
        return read_result(folder)

    def show_result(self, folder: Path, result: dict[str, Any]) -> None:
        stdout.print(safe(result["stop_message"]))
        if losses := result["history"].get("val_loss"):
            best = result["best_epoch"]
            stdout.print(f"Kept epoch {best}, with a validation loss of {losses[best - 1]:.3f} for each masked token.")
        stdout.print(safe(f"Saved the encoder to {folder}, after {result['seconds']:.0f} s of training."))
        if tables := sorted(path.name for path in folder.glob("*.tsv")):
            note(f"What was mined is there too, in {', '.join(tables)}.")
        note(f"Next: {command_line('train', 'DATA', '--model', 'ernie', '--pretrained', str(folder))}")
