"""`TrainSpec`: what to train. The command and `TextClassifier.fit` both build one, and so get the same model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from textclf import recipe
from textclf.errors import SettingsError
from textclf.findings import Finding
from textclf.model.goals import RuleGoals
from textclf.model.model import Model
from textclf.readers.descriptions import Descriptions, GivenDescriptions, read_descriptions
from textclf.settings import FIXED, FROM_KERAS, ONE_RUN, MachineSettings, Settings
from textclf.support.path_aliases import with_aliases

# Fewer held-out rows than this say too little to be worth taking from training.
MIN_VALIDATION_ROWS = 10


@dataclass(frozen=True)
class TrainSpec:
    # A recipe's name or path, or the user's builder. None is the base model's, or else the default for the data.
    model: object = None
    # The settings that the user gave.
    overrides: Mapping[str, object] = field(default_factory=dict)
    # The model to go on from, and what to call it in messages.
    base_model: Model | None = None
    base_name: str = ""
    label_descriptions: "GivenDescriptions | None" = None
    has_unlabelled_texts: bool = False
    # Whether the rows have dates, so that the latest validate.
    has_times: bool = False
    goals: RuleGoals = field(default_factory=RuleGoals)
    # Whether the user said which labels to learn, so that they are trusted even if they look like ids.
    labels_are_named: bool = False
    min_validation_rows: int = MIN_VALIDATION_ROWS
    # Five folds, whatever the number of rows.
    cross_validate: bool = False

    @property
    def given_settings(self) -> Mapping[str, object]:
        """The latest rows are the most like those to come, so a model must not be left without them."""
        return {"refit": True, **self.overrides} if self.has_times else self.overrides

    @cached_property
    def settings(self) -> Settings:
        if self.base_model:
            return self._inherited_settings(self.base_model.settings)
        starts_from_little = self.label_descriptions is not None or self.has_unlabelled_texts
        default = "frozen" if starts_from_little else "cnn"
        return recipe.resolve(default if self.model is None else self.model, self.given_settings)

    @cached_property
    def descriptions(self) -> tuple[Descriptions, list[Finding]]:
        return ({}, []) if self.label_descriptions is None else read_descriptions(self.label_descriptions)

    def _inherited_settings(self, earlier: Settings) -> Settings:
        name, stored, given = self.base_name, earlier.flat(), recipe.given_settings(self.given_settings)
        if earlier.builder == FROM_KERAS:
            raise SettingsError(f"{name} came from from_keras. Train its Keras model further, and call that again.")
        if self.model is not None and (builder := recipe.resolve(self.model, {}).builder) != earlier.builder:
            raise SettingsError(
                f"{name} is a {earlier.builder} model, so it cannot go on as {builder}. Name no model, or train afresh."
            )
        # A search's candidates are stored with what it added to them, and only its members go on.
        for key in given.keys() - changeable(earlier, given).keys() - {"candidates"}:
            if with_aliases(given[key], key) not in (with_aliases(stored[key], key), "auto"):
                raise SettingsError(
                    f"{key} is {stored[key]!r:.60} in {name}, and cannot change when training goes on from it. "
                    "Leave it out, or train afresh."
                )
        return inherited(earlier, given)


def changeable(earlier: Settings, overrides: Mapping[str, object]) -> dict[str, object]:
    """Those of the settings that do not decide what a trained model's weights mean."""
    fixed = {*Settings.names_with(FIXED), *earlier.network}
    return {key: value for key, value in recipe.given_settings(overrides).items() if key not in fixed}


def inherited(earlier: Settings, overrides: Mapping[str, object]) -> Settings:
    """A model's or a member's settings for the run that goes on from it."""
    kept = earlier.model_dump(exclude={*MachineSettings.model_fields, *Settings.names_with(ONE_RUN)})
    return recipe.with_settings(kept, changeable(earlier, overrides))
