"""`Cascade`: the rule by which a model's quick members answer alone where they are sure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Cascade:
    """The first stage of a model. A text of which it is not sure enough goes on to the whole blend."""

    # For each member, what its logits are multiplied by in the first stage: 0 for one that is not in it.
    shares: list[float]
    bias: list[float]
    # The first stage answers from this `Task.sureness` on.
    min_sureness: float
    # The share of the validation rows that went on.
    passed_on: float

    def logits(self, members: Sequence[np.ndarray]) -> np.ndarray:
        parts = (share * logits for share, logits in zip(self.shares, members, strict=True) if share)
        return sum(parts, np.array(self.bias))
