"""What `textclf train` was asked to do."""

import logging
import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from textclf import recipe
from textclf.cache.opening import announce, in_memory, open_dataset, open_sample
from textclf.datasets.in_memory import Examples
from textclf.datasets.protocol import Dataset
from textclf.errors import InputError
from textclf.findings import Finding, warn_all
from textclf.paths import same_file
from textclf.readers.descriptions import Descriptions, read_descriptions
from textclf.runtime.decision_rule import Targets
from textclf.runtime.model_folder import read_model
from textclf.runtime.records import DataRecord
from textclf.settings import OWN_BUILDER, Settings
from textclf.training.planning.parent import WarmStart
from textclf.training.planning.planner import OtherSources, plan_run, with_rule_targets
from textclf.training.runs.job import TrainingJob
from textclf.training.runs.request import RunRequest


class TrainingRequest(RunRequest):
    command = "train"
    product = "model"

    def _settings(self) -> Settings:
        if self._warm_start:
            return self._warm_start.settings()
        return recipe.resolve(
            self.options.get("model", "frozen" if self._starts_from_little else "cnn"), self.overrides
        )

    @property
    def _starts_from_little(self) -> bool:
        return "label_descriptions" in self.options or "unlabelled" in self.options

    @cached_property
    def _warm_start(self) -> WarmStart | None:
        if (folder := self.options.get("parent")) is None:
            return None
        model = read_model(Path(folder))
        builder, given = model.settings.builder, self.options.get("model")
        if builder == OWN_BUILDER:
            raise InputError(f"{folder} came from your own builder. Go on from it in Python, with warm_start=True.")
        if given not in (None, builder):
            raise InputError(f"{folder} is a {builder} model, so it cannot go on as {given}. Leave --model out.")
        if not self.data:
            raise InputError(f"--from needs DATA: the rows that {folder} is to learn.")
        return WarmStart(model, Path(folder).resolve().name, self.overrides)

    def job(self, settings: Settings) -> TrainingJob:
        started = time.time()
        data = self._training_data(settings)
        validation = self._validation_data(settings, data)
        descriptions, findings = Descriptions(), list[Finding]()
        if path := self.options.get("label_descriptions"):
            descriptions, findings = read_descriptions(path)
        unlabelled = self._unlabelled_texts(settings, data)
        others = OtherSources(warm_start=self._warm_start, descriptions=descriptions, unlabelled=unlabelled)
        is_named = "label_column" in self.reading
        plan = plan_run(settings, data, validation, others, column_is_named=is_named, started=started)
        if targets := self.options.get("targets"):
            plan = with_rule_targets(plan, Targets(**targets))
        reading_warnings = [*data.about.warnings, *(validation.about.warnings if validation else [])]
        plan = replace(plan, findings=[*reading_warnings, *warn_all([*findings, *plan.findings])])
        # Only file names are kept: a model folder gets shared, and paths say where its author's files are.
        files = [Path(source).name for source in self.data]
        record = DataRecord(sample=not (self.data or descriptions), files=files, layout=plan.layout)
        return TrainingJob(plan=plan, fingerprint=plan.fingerprint(), data=record)

    def _training_data(self, settings: Settings) -> Dataset:
        options = {**self.reading, "group_column": self.options.get("group_column")}
        if self._warm_start:
            options["like"] = self._warm_start.model.layout
        if any(same_file(path, self.options["unlabelled"]) for path in self.data if "unlabelled" in self.options):
            return self._labelled_part(settings, options)
        if self.data:
            return announce(open_dataset(self.source, settings.stream_megabytes, **options))
        if "label_descriptions" in self.options:
            return Examples.unlabelled([], self.options["label_descriptions"])
        data = open_sample("train.csv", "the bundled sample", **options)
        logging.getLogger("textclf").info(
            "No DATA was given, so this uses the bundled sample: %d model-labelled support messages.", len(data)
        )
        return data

    def _labelled_part(self, settings: Settings, options: dict[str, object]) -> Dataset:
        """The rows with a label, of data whose other rows are the unlabelled texts."""
        data = open_dataset(self.source, settings.stream_megabytes, **options, labels="optional")
        data.about.warnings = [item for item in data.about.warnings if item.code != "missing_labels"]
        return announce(data) if data.facts().label_counts else Examples.unlabelled([], data.about.source)

    def _validation_data(self, settings: Settings, training_data: Dataset) -> Examples | None:
        if (path := self.options.get("validation")) is None:
            return None
        if any(path == source or same_file(path, source) for source in self.data):
            raise InputError(
                f"{path}: the validation file is DATA itself, so its score would mean nothing. "
                "Give other rows in a file of their own, or leave --validation out."
            )
        reading = self.reading | {"labels_from": self.options.get("validation_labels_from")}
        data = open_dataset(path, settings.stream_megabytes, **reading, like=training_data.about.layout)
        return in_memory(announce(data), "Validation", settings.stream_megabytes)

    def _unlabelled_texts(self, settings: Settings, training_data: Dataset) -> Examples | None:
        if (path := self.options.get("unlabelled")) is None:
            return None
        labelled_only = ("labels_from", "label_column", "feature_column", "parent_column")
        reading = {key: value for key, value in self.reading.items() if key not in labelled_only}
        like = {**training_data.about.layout, "feature_columns": []}
        data = open_dataset(path, settings.stream_megabytes, **reading, labels="ignore", like=like)
        return in_memory(announce(data), "Learning from unlabelled texts", settings.stream_megabytes)
