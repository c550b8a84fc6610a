"""What `textclf pretrain` was asked to do."""

from dataclasses import replace
from pathlib import Path

from textclf.data.opening import announce, open_dataset
from textclf.errors import InputError
from textclf.findings import warn_all
from textclf.pretraining.job import PretrainingJob
from textclf.pretraining.mining import Objective
from textclf.pretraining.plan import plan_pretraining, pretraining_settings
from textclf.pretraining.word_lists import read_phrases, read_seed_words
from textclf.settings import Settings
from textclf.training.runs.request import RunRequest


class PretrainingRequest(RunRequest):
    command = "pretrain"
    product = "encoder"

    def settings(self) -> Settings:
        return pretraining_settings(self.overrides)

    def job(self, settings: Settings) -> PretrainingJob:
        if not self.data:
            raise InputError("CORPUS is missing. Name a file of texts: textclf pretrain texts.txt --out my-encoder")
        options = self.options
        objective = Objective(
            options.get("objective", "knowledge"),
            read_phrases(Path(options["phrases"])) if "phrases" in options else (),
            read_seed_words(Path(options["seed_words"])) if "seed_words" in options else None,
        )
        data = announce(open_dataset(self.source, settings.stream_megabytes, **self.reading, labels="ignore"))
        # The file's other columns would only take memory, in every worker.
        data.about.columns = None
        plan = plan_pretraining(settings, objective, data)
        plan = replace(plan, findings=[*data.about.warnings, *warn_all(plan.findings)])
        return PretrainingJob(plan=plan, fingerprint=plan.fingerprint())
