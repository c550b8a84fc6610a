"""What `textclf train` was asked to do."""

import logging
import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from textclf.data.dataset import Dataset
from textclf.data.examples import Examples
from textclf.data.opening import announce, in_memory, open_dataset, open_sample
from textclf.data.rows import Rows
from textclf.errors import InputError, option
from textclf.findings import warn_all
from textclf.model.goals import RuleGoals
from textclf.model.records import DataRecord
from textclf.model.storage.folder import read_model
from textclf.readers.descriptions import project_descriptions
from textclf.readers.files import open_source
from textclf.readers.formats import project
from textclf.settings import OWN_BUILDER, Settings
from textclf.support.paths import same_file
from textclf.training.planning.planner import plan_run
from textclf.training.runs.job import TrainingJob
from textclf.training.runs.request import RunRequest
from textclf.training.spec import TrainSpec

_FOR_THE_SPLIT = ("group_column", "time_column")


def _name_and_kind(flag: str) -> tuple[str, str | None]:
    name, _, kind = flag.rpartition(":")
    return (name, kind) if kind in ("ordered", "multi") and ":" in flag else (flag, None)


class TrainingRequest(RunRequest):
    command = "train"
    product = "model"

    def with_targets(self, flags: list[str]) -> Self:
        """The request with these columns to predict, each of which may end in :ordered or :multi."""
        if not flags:
            return self
        kinds = dict(map(_name_and_kind, flags))
        if len(kinds) < len(flags) or "label_column" in self.reading or not all(kinds):
            raise InputError(
                f"Give each column to predict once, with {option('target')}, and no {option('label_column')}."
            )
        overrides = dict(self.overrides)
        for kind, setting in (("ordered", "ordered"), ("multi", "multi_label")):
            if marked := {name: True for name in kinds if kinds[name] == kind}:
                given = overrides.get(setting)
                overrides[setting] = (
                    (given or True) if len(kinds) == 1 else marked | given if isinstance(given, dict) else marked
                )
        if len(kinds) == 1:
            return replace(self, overrides=overrides, reading=self.reading | {"label_column": next(iter(kinds))})
        return replace(self, overrides=overrides, options=self.options | {"target_columns": list(kinds)})

    def with_project(self) -> Self:
        """A labelling project trains as its page's model does, unless another is asked for."""
        path = next((source for source in self.data if project.is_project_file(Path(source))), None)
        has_other_labels = self.reading.get("label_column", "label") != "label" or "target_columns" in self.options
        if path is None or has_other_labels or "parent" in self.options:
            return self
        with project.opened(open_source(Path(path))) as database:
            overrides: dict[str, object] = {"multi_label": True} if project.is_multi_label(database) else {}
            options: dict[str, object] = {}
            if self.options.get("model", "frozen") == "frozen":
                descriptions = project_descriptions(database)
                options = {"unlabelled": path, **({"label_descriptions": descriptions} if descriptions else {})}
                if "pretrained" not in self.overrides and (encoder := project.encoder_of(database)):
                    overrides["pretrained"] = encoder
        return replace(self, options=options | self.options, overrides=overrides | self.overrides)

    def settings(self) -> Settings:
        return self._spec.settings

    @cached_property
    def _spec(self) -> TrainSpec:
        options, base = self.options, None
        if (folder := options.get("parent")) is not None:
            base = read_model(Path(folder))
            if base.settings.builder == OWN_BUILDER:
                raise InputError(f"{folder} came from your own builder. Go on from it in Python, with warm_start=True.")
            if not self.data:
                raise InputError(f"--from needs DATA: the rows that {folder} is to learn.")
        return TrainSpec(
            options.get("model"),
            self.overrides,
            base_model=base,
            base_name=Path(folder).resolve().name if folder else "",
            label_descriptions=options.get("label_descriptions"),
            has_unlabelled_texts="unlabelled" in options,
            goals=RuleGoals(**options.get("targets", {})),
            has_times="time_column" in options,
            labels_are_named="label_column" in self.reading,
        )

    def job(self, settings: Settings) -> TrainingJob:
        started = time.time()
        data = self._training_data(settings)
        validation = self._validation_data(settings, data)
        plan = plan_run(self._spec, data, validation, self._unlabelled_texts(settings, data), started=started)
        reading_warnings = [*data.about.warnings, *(validation.about.warnings if validation else [])]
        plan = replace(plan, findings=[*reading_warnings, *warn_all(plan.findings)])
        # Only file names are kept: a model folder gets shared, and paths say where its author's files are.
        files = [Path(source).name for source in self.data]
        record = DataRecord(
            sample=not (self.data or "label_descriptions" in self.options), files=files, layout=plan.layout
        )
        return TrainingJob(plan=plan, fingerprint=plan.fingerprint(), data=record)

    def _training_data(self, settings: Settings) -> Dataset:
        options = {**self.reading, **{name: self.options.get(name) for name in _FOR_THE_SPLIT}}
        if targets := self.options.get("target_columns"):
            options["targets"] = self._may_have_several_labels(targets, settings)
        if settings.multi_label is True:
            options.setdefault("empty_lists", "keep")
        if base := self._spec.base_model:
            options["like"] = base.layout
            if targets and set(targets) != set(base.target_names):
                raise InputError(
                    f"A model goes on with the targets that it has. Leave {option('target')} out, or train afresh."
                )
        if "validation_labels_from" in self.options and "validation" not in self.options:
            raise InputError(
                f"{option('validation_labels_from')} needs the texts too. Add {option('validation', 'FILE')}."
            )
        if any(same_file(path, self.options["unlabelled"]) for path in self.data if "unlabelled" in self.options):
            return self._labelled_part(settings, options)
        if self.data:
            return announce(open_dataset(self.source, settings.stream_megabytes, **options))
        self._require_no_flag_for_data()
        if "label_descriptions" in self.options:
            return Examples.unlabelled(Rows([]), self.options["label_descriptions"])
        data = open_sample("train.csv", "the bundled sample", **options)
        logging.getLogger("textclf").info(
            "No DATA was given, so this uses the bundled sample: %d model-labelled support messages.", len(data)
        )
        return data

    def _may_have_several_labels(self, targets: list[str], settings: Settings) -> dict[str, bool | None]:
        """A separator is for the targets that are marked as multi-label, or else for all that are not ordered."""
        marked, ordered = (
            value if isinstance(value, dict) else {} for value in (settings.multi_label, settings.ordered)
        )
        return {name: bool(marked.get(name)) if marked or name in ordered else None for name in targets}

    def _require_no_flag_for_data(self) -> None:
        """Without DATA, a flag about the user's own rows shows that DATA was left out by mistake."""
        named = [*self.reading, *self.options.keys() & {*_FOR_THE_SPLIT, "unlabelled", "validation"}]
        named += ["target"] * ("target_columns" in self.options)
        if "label_descriptions" in self.options:
            # The other flags serve for the unlabelled texts and the validation rows.
            named = [name for name in named if name in (*_FOR_THE_SPLIT, "feature_column", "parent_column")]
        if named := sorted(set(named) - {"merge_label_case"}):
            descriptions = f", or their labels with {option('label_descriptions', 'FILE')}" * ("unlabelled" in named)
            raise InputError(
                f"DATA is missing, and {option(named[0])} is about your own data, so the bundled sample is not used. "
                f"Name the labelled texts{descriptions}."
            )

    def _labelled_part(self, settings: Settings, options: dict[str, object]) -> Dataset:
        """The rows with a label, of data whose other rows are the unlabelled texts."""
        data = open_dataset(self.source, settings.stream_megabytes, **options, labels="optional")
        data.about.warnings = [item for item in data.about.warnings if item.code != "missing_labels"]
        return announce(data) if data.facts().label_counts else Examples.unlabelled(Rows([]), data.about.source)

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
