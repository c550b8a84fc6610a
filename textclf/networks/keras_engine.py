"""Computes logits with a Keras network."""

from functools import cached_property

import keras
import numpy as np
import tensorflow as tf

from textclf.devices.selection import prepare_device
from textclf.findings import warn_all
from textclf.layers import TransformerEncoder
from textclf.layers.ops.fast_ops import has_gpu
from textclf.networks.build import StoredNetwork, restored_network
from textclf.networks.custom import Builder
from textclf.networks.inputs import input_signature, structure_inputs
from textclf.networks.recovery import Recovery
from textclf.settings import MachineSettings
from textclf.support.tensorflow_start import require_no_fork
from textclf.text.batching import prediction_batches
from textclf.text.token_store import TokenStore

# In a batch. An encoder's activations are large, and on a CPU a larger batch is no quicker.
_TOKENS, _ENCODER_TOKENS = 8192, 1024


class KerasEngine:
    """Runs one graph, traced once for every batch size and length."""

    def __init__(self, network: keras.Model, recovery: Recovery) -> None:
        self.network = network
        self._recovery = recovery
        self._takes_states = any(tensor.name == "frozen_states" for tensor in getattr(network, "inputs", None) or ())
        has_encoder = any(isinstance(layer, TransformerEncoder) for layer in network.layers)
        self._batch_tokens = _ENCODER_TOKENS if has_encoder and not has_gpu() else _TOKENS
        self._graphs: dict[int, tf.types.experimental.ConcreteFunction] = {}

    @classmethod
    def open(
        cls, member: StoredNetwork, label_count: int, machine: MachineSettings, builder: Builder | None
    ) -> "KerasEngine":
        warn_all(prepare_device(machine).findings)
        network = restored_network(member, label_count, builder)
        return cls(network, Recovery.for_network(network, machine))

    def logits(self, store: TokenStore, rows: np.ndarray) -> np.ndarray:
        """The logits of the given rows, of which there is at least one, in their order."""
        require_no_fork()
        lengths = np.maximum(store.lengths(rows), store.padded_length)
        batches = list(prediction_batches(lengths, max_tokens=self._batch_tokens))
        outputs = np.concatenate([self._batch_logits(store, rows[batch], lengths[batch]) for batch in batches])
        return outputs[np.argsort(np.concatenate(batches))]

    def logits_and_vectors(self, store: TokenStore, rows: np.ndarray) -> list[np.ndarray]:
        """For an encoder and a store without windows: the logits, and what its head reads."""
        return np.split(self._with_vectors.logits(store, rows), [self.network.output.shape[-1]], axis=1)

    @cached_property
    def _with_vectors(self) -> "KerasEngine":
        both = [self.network.output, self.network.get_layer("logits").input]
        return KerasEngine(keras.Model(self.network.input, keras.ops.concatenate(both, axis=1)), self._recovery)

    def _batch_logits(self, store: TokenStore, rows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        logits = self._recovery.run(
            lengths, lambda parts: np.concatenate([self.call(store.padded(rows[part])) for part in parts])
        )
        return logits if store.row_starts is None else store.pooling.pooled(logits, np.bincount(store.owners(rows)))

    def call(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        def forward(inputs: dict[str, tf.Tensor]) -> tf.Tensor:
            return tf.cast(self.network(structure_inputs(self.network, inputs), training=False), tf.float32)

        inputs = {name: array for name, array in inputs.items() if self._takes_states or name != "frozen_states"}
        if (generation := self._recovery.generation) not in self._graphs:
            graph = tf.function(forward, autograph=False).get_concrete_function(input_signature(inputs))
            self._graphs = {generation: graph}
        return self._graphs[generation]({name: tf.constant(array) for name, array in inputs.items()}).numpy()
