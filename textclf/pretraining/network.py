"""The encoder under the heads of the pre-training objectives."""

import math

import keras
import numpy as np
from keras import ops

from textclf.layers import MaskedMeanPooling, SequenceSumCost, TransformerEncoder
from textclf.layers.encoder_block import ACTIVATIONS
from textclf.layers.ops.fast_ops import take
from textclf.layers.ops.masking import Tensor
from textclf.pretraining.masking import NO_TARGET, Masker


class LanguageHead(keras.layers.Layer):
    """BERT's head for masked tokens. It shares the encoder's token table, of which it uses only the given rows."""

    def __init__(self, encoder: TransformerEncoder, vocabulary: np.ndarray) -> None:
        super().__init__(name="language_head")
        self._vocabulary, self._activation = vocabulary, ACTIVATIONS[encoder.activation_name]
        has_biases = encoder.blocks[0].has_biases
        self.dense = _dense(encoder.hidden_dim, encoder.hidden_dim, "dense", 0.0 if has_biases else None)
        self.norm = keras.layers.LayerNormalization(epsilon=encoder.norm_epsilon, center=has_biases, name="norm")
        self.norm.build((None, encoder.hidden_dim))
        self.bias = self.add_weight(name="bias", shape=(encoder.vocabulary_size,), initializer="zeros")
        self.built = True

    def start_from_frequencies(self, ids: np.ndarray) -> None:
        """A new head would otherwise spend its first steps, and bend the encoder, on which tokens are common."""
        counts = np.bincount(ids, minlength=self.bias.shape[0]) + 1
        self.bias.assign(np.log(counts / counts.mean()))

    def call(self, states: Tensor, token_vectors: Tensor) -> Tensor:
        vectors = self.norm(self._activation(self.dense(states)))
        return ops.matmul(vectors, ops.transpose(token_vectors)) + take(self.bias.value, self._vocabulary)


class PretrainingNetwork(keras.Model):
    """Maps the inputs of a `Masker` to `(batch, objectives)`: each row's summed loss under each of `loss_names`."""

    def __init__(self, encoder: TransformerEncoder, masker: Masker, first_token_pools: bool) -> None:
        super().__init__(name="pretraining")
        self.encoder = encoder
        self.language_head = LanguageHead(encoder, masker.vocabulary)
        self._vocabulary, self._first_token_pools = masker.vocabulary, first_token_pools
        self._sum, self._mean = SequenceSumCost(), MaskedMeanPooling()
        width, pair_tokens = encoder.hidden_dim, len(masker.pair_vocabulary)
        self.polarity_head = _dense(width, 2, "polarity_head") if masker.lexicon else None
        self.pair_head = _dense(width, pair_tokens, "pair_head", -math.log(pair_tokens)) if pair_tokens else None
        self.loss_names = ("token", "polarity", "pair")[: 1 + bool(masker.lexicon) + bool(pair_tokens)]
        self.built = True

    def call(self, inputs: dict[str, Tensor], training: bool | None = False) -> Tensor:
        states = self.encoder(inputs["token_ids"], mask=inputs["padding_mask"], training=training)
        # Under mixed precision the heads stay in float32.
        states = ops.cast(states, "float32")
        token_vectors = take(self.encoder.tokens.value, self._vocabulary)
        losses = [self._loss(states, inputs["token_targets"], self.language_head, token_vectors)]
        if self.polarity_head is not None:
            losses.append(self._loss(states, inputs["polarities"], self.polarity_head))
        if self.pair_head is not None:
            pooled = states[:, 0] if self._first_token_pools else self._mean(states, mask=inputs["padding_mask"])
            losses.append(self._pair_loss(self.pair_head(pooled), inputs["pair_targets"]))
        return ops.stack(losses, axis=1)

    def _loss(self, states: Tensor, targets: Tensor, head: keras.layers.Layer, *arguments: Tensor) -> Tensor:
        """Cross-entropy, summed over each sequence. Only positions with a target go through `head`."""
        asked = ops.not_equal(targets, NO_TARGET)
        flat = ops.reshape(targets, (-1,))
        # Position 0 goes along, so that the head never gets an empty batch, which some GPU kernels refuse.
        positions = ops.concatenate([ops.zeros((1,), "int32"), ops.cast(ops.nonzero(flat - NO_TARGET)[0], "int32")])
        logits = head(take(ops.reshape(states, (-1, states.shape[-1])), positions), *arguments)
        costs = ops.sparse_categorical_crossentropy(ops.maximum(take(flat, positions), 0), logits, from_logits=True)
        places = ops.reshape(ops.cumsum(ops.cast(ops.reshape(asked, (-1,)), "int32")), ops.shape(targets))
        return self._sum(take(costs, places), mask=asked)

    def _pair_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Multi-label: every token of the masked pairs is asked of the whole text's vector at once."""
        rows, positions = ops.nonzero(targets - NO_TARGET)[0], ops.nonzero(ops.reshape(targets - NO_TARGET, (-1,)))[0]
        cells = ops.stack([ops.cast(rows, "int32"), take(ops.reshape(targets, (-1,)), positions)], axis=1)
        present = ops.minimum(ops.scatter(cells, ops.ones_like(rows, logits.dtype), ops.shape(logits)), 1)
        has_pair = ops.broadcast_to(ops.max(present, axis=1, keepdims=True), ops.shape(logits))
        return self._sum(ops.binary_crossentropy(present, logits, from_logits=True), mask=has_pair)


def _dense(inputs: int, outputs: int, name: str, bias: float | None = 0.0) -> keras.layers.Dense:
    layer = keras.layers.Dense(
        outputs,
        use_bias=bias is not None,
        kernel_initializer=keras.initializers.TruncatedNormal(stddev=0.02),
        bias_initializer=keras.initializers.Constant(bias or 0.0),
        name=name,
    )
    layer.build((None, inputs))
    return layer
