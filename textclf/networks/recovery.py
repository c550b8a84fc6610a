"""Runs a graph on a batch, and recovers from a GPU library that fails or runs out of memory."""

import math
from collections.abc import Callable
from typing import Self, TypedDict, TypeVar

import keras
import numpy as np
import tensorflow as tf

from textclf.callbacks import ConvAlgorithmFallback
from textclf.devices.gpu_errors import is_out_of_memory
from textclf.errors import DeviceError
from textclf.findings import Finding, FindingRecord, warn
from textclf.settings import MachineSettings
from textclf.workers.group import WorkerGroup

Result = TypeVar("Result")

# The name of the part of a graph that changes weights. An error names the node in which it arose.
COMMIT_SCOPE = "commit_weights"


class RecoveryState(TypedDict):
    token_limit: int | None
    findings: list[FindingRecord]


class Recovery:
    """Retries a failed batch in smaller parts, or with the next fallback."""

    def __init__(self, fallback: ConvAlgorithmFallback, heartbeat: Callable[[], None] = lambda: None) -> None:
        self.heartbeat = heartbeat
        self.fallback = fallback
        self.findings: list[Finding] = []
        # The most padded tokens that one call may hold, once memory has run out.
        self.token_limit: int | None = None

    @classmethod
    def for_network(
        cls,
        network: keras.Model,
        settings: MachineSettings,
        *,
        heartbeat: Callable[[], None] = lambda: None,
        worker_count: int = 1,
    ) -> Self:
        """With the default fallback. A worker cannot leave its GPU, since the others expect its share from there."""
        fallback = ConvAlgorithmFallback(allow_cpu=settings.device != "gpu" and worker_count == 1)
        fallback.set_model(network)
        return cls(fallback, heartbeat)

    def run(
        self, lengths: np.ndarray, attempt: Callable[[list[np.ndarray]], Result], min_parts: int = 1, devices: int = 1
    ) -> Result:
        """Call `attempt` with the batch's positions, in as few parts as fit. A failed call must change nothing.

        Each part is shared by `devices`, so it has at least that many rows.
        """
        self.heartbeat()
        longest = int(lengths.max())
        while True:
            size = len(lengths) if self.token_limit is None else max(1, self.token_limit // longest) * devices
            count = min(len(lengths) // devices, max(min_parts, math.ceil(len(lengths) / size)))
            parts = np.array_split(np.arange(len(lengths)), count)
            try:
                with self.fallback.device_scope():
                    return attempt(parts)
            except tf.errors.OpError as error:
                if COMMIT_SCOPE in error.message:
                    raise DeviceError(
                        "A step failed while it was changing the weights, so it cannot be tried again. "
                        "If memory ran out, lower the network's size or close other programs."
                    ) from error
                if is_out_of_memory(error.message):
                    self._halve(len(parts[0]) // devices, longest, error)
                else:
                    self.fallback.recover(error)

    def synchronize(self, group: WorkerGroup) -> None:
        """Adopt every fallback and batch limit that any worker has needed, so that all run the same graphs."""
        for state, moves in group.gather([self.get_state(), self.fallback.get_state()[0]]):
            if state["token_limit"] and state["token_limit"] < (self.token_limit or math.inf):
                for finding in [] if self.findings else state["findings"]:
                    warn(finding["code"], finding["message"])
                self.set_state(state)
            self.fallback.follow(moves["moves"], [Finding(**item) for item in moves["findings"]])

    def get_state(self) -> RecoveryState:
        return {"token_limit": self.token_limit, "findings": [finding.to_dict() for finding in self.findings]}

    def set_state(self, state: RecoveryState) -> None:
        self.token_limit, self.findings = state["token_limit"], [Finding(**item) for item in state["findings"]]

    @property
    def generation(self) -> int:
        """Changes whenever graphs that were traced earlier must be traced again."""
        return len(self.fallback.moves)

    def _halve(self, rows: int, longest: int, error: tf.errors.OpError) -> None:
        if rows == 1:
            raise DeviceError(
                f"Out of memory on a single text of {longest:,} tokens. Lower max_length or the network's size, "
                "close other programs that use the GPU, or use --device cpu."
            ) from error
        self.token_limit = math.ceil(rows / 2) * longest
        if not self.findings:
            message = (
                f"Out of memory on {rows} texts of up to {longest:,} tokens. Such batches now run in parts, and in "
                "training their gradients are added up, so the effective batch size is unchanged."
            )
            self.findings.append(warn("batch_split", message))
