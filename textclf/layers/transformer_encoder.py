"""The encoder of ERNIE, BERT, MiniLM, DistilBERT, RoBERTa and XLM-R."""

import keras
from keras import ops

from textclf.errors import SettingsError
from textclf.layers.encoder_block import EncoderBlock
from textclf.layers.fast_ops import take
from textclf.layers.masking import Shape, Tensor, lowest, real_positions, serializable, zero_padding


@serializable
class TransformerEncoder(keras.layers.Layer):
    """Maps right-padded `(batch, length)` token ids to `(batch, length, hidden_dim)` states; zeros under the mask.

    The dense layers run on the real tokens only, so padding costs next to nothing.

    Args:
        vocabulary_size: The number of token ids.
        hidden_dim: The size of a state.
        layers: The number of blocks.
        heads: Attention heads in a block. They must divide `hidden_dim`.
        intermediate_dim: The width of the feed-forward part. By default, four times `hidden_dim`.
        activation: `"gelu"`, `"gelu_tanh"` or `"relu"`, which ERNIE 1.0 uses.
        norm_epsilon: Of each layer norm.
        max_positions: The rows of the position table.
        position_offset: The row of the first token, which is 2 in RoBERTa.
        segment_count: The rows of the segment table, or 0 for none. A higher segment id takes the last row.
        task_count: The rows of ERNIE 3.0's task table, or 0 for none. Classification uses task 0.
        dropout: On embeddings, attention weights and each part's output.
        freeze_embeddings: Whether the token table stays as it is.
        freeze_layers: How many of the lowest blocks stay as they are, together with all below them; or, as a float,
            their share. What is frozen this way has no dropout.
    """

    def __init__(
        self,
        vocabulary_size: int,
        hidden_dim: int = 128,
        layers: int = 2,
        heads: int = 4,
        intermediate_dim: int | None = None,
        activation: str = "gelu",
        norm_epsilon: float = 1e-12,
        max_positions: int = 512,
        position_offset: int = 0,
        segment_count: int = 2,
        task_count: int = 0,
        dropout: float = 0.1,
        freeze_embeddings: bool = False,
        freeze_layers: int | float = 0,
        **kwargs: object,
    ) -> None:
        super().__init__(**kwargs)
        if hidden_dim < heads or hidden_dim % heads:
            raise SettingsError(f"hidden_dim must be a multiple of heads (got {hidden_dim} and {heads}).")
        freeze_layers = round(freeze_layers * layers) if isinstance(freeze_layers, float) else freeze_layers
        if not 0 <= freeze_layers <= layers:
            raise SettingsError(f"freeze_layers must be from 0 to the encoder's {layers} layers (got {freeze_layers}).")
        self.vocabulary_size = vocabulary_size
        self.hidden_dim = hidden_dim
        self.heads = heads
        self.intermediate_dim = intermediate_dim or 4 * hidden_dim
        self.activation_name = activation
        self.norm_epsilon = norm_epsilon
        self.max_positions = max_positions
        self.position_offset = position_offset
        self.segment_count = segment_count
        self.task_count = task_count
        self.dropout = dropout
        self.freeze_embeddings = freeze_embeddings
        self.freeze_layers = freeze_layers
        self.seed_generator = keras.random.SeedGenerator()
        self.norm = keras.layers.LayerNormalization(epsilon=norm_epsilon, dtype=self.dtype_policy, name="norm")
        self.blocks = [
            EncoderBlock(
                heads,
                self.intermediate_dim,
                activation,
                norm_epsilon,
                dropout,
                dtype=self.dtype_policy,
                name=f"block_{depth}",
            )
            for depth in range(layers)
        ]
        self.supports_masking = True
        # The number of real tokens depends on the data, which XLA cannot compile for.
        self.supports_jit = keras.config.backend() == "jax"

    def build(self, token_ids_shape: Shape) -> None:
        def table(name: str, rows: int, frozen: bool = False) -> Tensor:
            initializer, trainable = keras.initializers.RandomNormal(stddev=0.02), not (frozen or self.freeze_layers)
            shape = (rows, self.hidden_dim)
            return self.add_weight(name=name, shape=shape, initializer=initializer, trainable=trainable, autocast=False)

        self.tokens = table("tokens", self.vocabulary_size, self.freeze_embeddings)
        self.positions = table("positions", self.max_positions)
        self.segments = table("segments", self.segment_count) if self.segment_count else None
        self.tasks = table("tasks", self.task_count) if self.task_count else None
        for layer in (self.norm, *self.blocks):
            layer.build((None, self.hidden_dim))
        for layer in (self.norm, *self.blocks[: self.freeze_layers]) if self.freeze_layers else ():
            layer.trainable = False

    def call(
        self,
        token_ids: Tensor,
        mask: Tensor | None = None,
        segment_ids: Tensor | None = None,
        training: bool | None = False,
    ) -> Tensor:
        mask = real_positions(ops.expand_dims(token_ids, -1), mask)
        # JAX needs shapes that do not depend on the data, so there every position is kept.
        kept = ops.reshape(ops.ones_like(mask) if keras.config.backend() == "jax" else mask, (-1,))
        everything = ops.arange(ops.shape(kept)[0], dtype="int32")
        pack = everything if keras.config.backend() == "jax" else take(everything, ops.nonzero(kept)[0])
        unpack = ops.reshape(ops.maximum(ops.cumsum(ops.cast(kept, "int32")) - 1, 0), ops.shape(mask))

        def packed(ids: Tensor) -> Tensor:
            return take(ops.reshape(ops.cast(ids, "int32"), (-1,)), pack)

        rows = take(self.tokens.value, packed(token_ids))
        rows = rows + take(self.positions.value, ops.mod(pack, ops.shape(mask)[1]) + self.position_offset)
        if self.segments is not None:
            segments = ops.zeros_like(pack) if segment_ids is None else packed(segment_ids)
            rows = rows + take(self.segments.value, ops.minimum(segments, self.segment_count - 1))
        if self.tasks is not None:
            rows = rows + self.tasks[0]
        rows = self.norm(rows)
        if training and self.dropout and not self.freeze_layers:
            rows = keras.random.dropout(rows, self.dropout, seed=self.seed_generator)
        penalty = ops.where(mask, ops.zeros((), rows.dtype), lowest(rows.dtype))[:, None, None, :]
        for depth, block in enumerate(self.blocks):
            rows = block(rows, unpack, pack, penalty, training=bool(training) and depth >= self.freeze_layers)
        return zero_padding(take(rows, unpack), mask)

    def compute_output_spec(
        self,
        token_ids: Tensor,
        mask: Tensor | None = None,
        segment_ids: Tensor | None = None,
        training: bool | None = False,
    ) -> Tensor:
        return keras.KerasTensor((*token_ids.shape, self.hidden_dim), dtype=self.compute_dtype)

    def get_config(self) -> dict[str, object]:
        names = (
            *("vocabulary_size", "hidden_dim", "heads", "intermediate_dim", "norm_epsilon", "max_positions"),
            *("position_offset", "segment_count", "task_count", "dropout", "freeze_embeddings", "freeze_layers"),
        )
        own = {name: getattr(self, name) for name in names}
        return {**super().get_config(), **own, "layers": len(self.blocks), "activation": self.activation_name}
