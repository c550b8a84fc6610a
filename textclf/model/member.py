"""`Member`: one network or linear model within a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from textclf.model.prototypes import Prototypes
from textclf.settings import Architecture, Settings
from textclf.text.ngrams import NgramHasher
from textclf.text.tokenizer import Tokenizer

# An int8 weight has its scales beside it, under its own name with this added.
SCALE_SUFFIX = ":scale"
# What a weight's name and shape take in a file's header or in the manifest.
_BYTES_PER_ENTRY = 160


@dataclass(frozen=True)
class Member:
    """A network with its tokenizer, or a linear model with its n-gram hasher."""

    settings: Settings
    tokenizer: Tokenizer | NgramHasher
    weights: dict[str, np.ndarray]
    architecture: Architecture
    # The network in ONNX, without its weights. None if it did not convert, or has not been saved yet.
    graph: bytes | None = None
    # For a pretrained encoder: where the training texts lie among its vectors.
    prototypes: Prototypes | None = None
    # Averages over groups of the training rows, which only an update reads. Formats 1 and 2 have none.
    summary: dict[str, np.ndarray] | None = None

    def float_weights(self) -> dict[str, np.ndarray]:
        """The weights, with those that are stored in 8 bits multiplied out."""
        stored = self.weights
        return {
            name: array * stored[name + SCALE_SUFFIX] if name + SCALE_SUFFIX in stored else array
            for name, array in stored.items()
            if not name.endswith(SCALE_SUFFIX)
        }

    def weights_by_path(self) -> dict[str, np.ndarray]:
        """`float_weights`, without the numbers that keep a network's in order."""
        return {key.rpartition(":")[2]: array for key, array in self.float_weights().items()}

    @property
    def is_int8(self) -> bool:
        return any(name.endswith(SCALE_SUFFIX) for name in self.weights)

    @property
    def runs_in_keras(self) -> bool:
        """Whether it has a Keras form, which a linear model and a publisher's ONNX graph do not."""
        return self.is_network and "graph_weights" not in self.architecture

    @property
    def is_network(self) -> bool:
        return isinstance(self.tokenizer, Tokenizer)


def arrays_by_target(arrays: Mapping[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    """A linear member has weights and a summary for each target. With several, a name starts with the number of one."""
    found: dict[int, dict[str, np.ndarray]] = {}
    for key, array in arrays.items():
        number, _, name = key.rpartition("/")
        found.setdefault(int(number or 0), {})[name] = array
    return [found[number] for number in sorted(found)]


def joined_arrays(by_target: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The reverse of `arrays_by_target`."""
    if len(by_target) == 1:
        return by_target[0]
    return {f"{number}/{name}": array for number, own in enumerate(by_target) for name, array in own.items()}


def shared_weights(members: Sequence[Member]) -> list[dict[str, tuple[int, str]]]:
    """For each member, its weights that an earlier one has too, with that one's number and its key there.

    A frozen and a fine-tuned encoder have the same token table and lower blocks.
    """
    found: list[dict[str, tuple[int, str]]] = []
    earlier: dict[str, tuple[int, str]] = {}
    for place, member in enumerate(members):
        paths = {key: key.partition(":")[2] for key in member.weights if member.is_network}
        same = {
            key: earlier[path]
            for key, path in paths.items()
            if path in earlier
            and np.array_equal(member.weights[key], members[earlier[path][0]].weights[earlier[path][1]])
        }
        found.append(same)
        earlier = {path: (place, key) for key, path in paths.items()} | earlier
    return found


def member_bytes(members: Sequence[Member]) -> int:
    """About the size of these members' files, and not less. What several have in common is stored once."""
    files = {content for member in members for content in (member.graph or b"", member.tokenizer.definition.encode())}
    arrays = [
        array
        for member, borrowed in zip(members, shared_weights(members), strict=True)
        for name, array in member.weights.items()
        if name not in borrowed
    ]
    arrays += [array for member in members if member.prototypes for array in member.prototypes.arrays().values()]
    arrays += [array for member in members for array in (member.summary or {}).values()]
    entries = sum(len(member.weights) + len(member.summary or ()) for member in members)
    return sum(map(len, files)) + sum(array.nbytes for array in arrays) + _BYTES_PER_ENTRY * entries
