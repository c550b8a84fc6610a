"""A trained model's encoder in the form of a checkpoint, so that going on from it downloads nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import numpy as np

from textclf.checkpoints.checkpoint import Pretrained
from textclf.model.member import Member
from textclf.settings import Architecture
from textclf.text.tokenizer import Tokenizer

_NOT_THE_ENCODERS = ("inner_layers", "paired", "window_pooling")


@dataclass(frozen=True)
class TrainedEncoder(Pretrained):
    # The weights below the head, by their paths.
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, member: Member) -> "TrainedEncoder":
        sizes = {key: value for key, value in member.architecture.items() if key not in _NOT_THE_ENCODERS}
        arrays = {path: array for path, array in member.weights_by_path().items() if not path.startswith("logits/")}
        tokenizer = cast(Tokenizer, member.tokenizer)
        return cls(
            name=member.settings.pretrained,
            folder=Path(),
            config={},
            architecture=cast(Architecture, sizes),
            tokenizer_definition=tokenizer.definition,
            pad_id=tokenizer.pad_id,
            # Any prompt is part of the tokenizer.
            prompt="",
            tensors={},
            modules=None,
            has_language_head=False,
            arrays=arrays,
        )

    def weights(self) -> Iterator[tuple[str, np.ndarray]]:
        return iter(self.arrays.items())

    def weight_paths(self, architecture: Architecture) -> list[str]:
        return list(self.arrays)
