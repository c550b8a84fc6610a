"""A trained model as plain data: what a model folder holds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from textclf.findings import Finding
from textclf.readers import Text
from textclf.runtime.tasks import Task
from textclf.settings import Settings
from textclf.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class Member:
    """One network with its own tokenizer. A model's probabilities are the weighted mean of its members'."""

    settings: Settings
    tokenizer: Tokenizer
    weights: dict[str, np.ndarray]
    # The builder's keywords that are not settings: the sizes of a checkpoint, and whether texts come in pairs.
    architecture: dict[str, Any]
    share: float = 1.0


@dataclass(frozen=True)
class StoredModel:
    task: Task
    members: list[Member]
    # The validation report, as `Evaluation.to_dict` gives it.
    validation: dict[str, Any] | None
    # How the run went: stop_reason, stop_message, epochs_run, best_epoch, seconds, history, fallbacks, warnings...
    training: dict[str, Any]
    # Hashes of the texts that it was trained on, to warn of test rows that it has seen.
    training_keys: np.ndarray
    # Made-up texts and their probabilities, checked again when the model is opened under other library versions.
    probe_texts: list[Text]
    probes: list[list[float]]
    versions: dict[str, str]
    # Where the command line got the data, and how it read it.
    data: dict[str, Any] = field(default_factory=dict)

    def findings(self) -> list[Finding]:
        """What anyone who uses the model should know."""
        if self.training["complete"]:
            return []
        message = f"This model comes from a run that did not finish. {self.training['stop_message']}"
        return [Finding("unfinished_model", f"{message} Go on with textclf train --resume, or train again.")]
