"""`Trial`: a candidate that has been trained."""

from dataclasses import dataclass

import numpy as np

from textclf.model.member import Member
from textclf.training.trainers.output import TrainerOutput


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate that was fitted, in the form in which it would be stored, with its time and its speed."""

    name: str
    output: TrainerOutput
    seconds: float
    texts_per_second: float
    role: str = "member"
    # For a member in int8: its validation logits in float32.
    float_logits: np.ndarray | None = None

    @property
    def member(self) -> Member:
        return self.output.members[0]

    @property
    def logits(self) -> np.ndarray:
        return self.output.logits[0]

    @property
    def has_encoder(self) -> bool:
        return self.member.settings.takes_encoder
