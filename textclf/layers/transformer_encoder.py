"""The encoder of ERNIE, BERT, MiniLM, DistilBERT, RoBERTa, XLM-R, CamemBERT, MPNet, ELECTRA and ModernBERT."""

from collections.abc import Sequence

import keras
from keras import ops

from textclf.errors import SettingsError
from textclf.layers.encoder_block import EncoderBlock, RotaryBlock
from textclf.layers.ops.fast_ops import has_gpu, take
from textclf.layers.ops.masking import Shape, Tensor, lowest, real_positions, serializable, zero_padding
from textclf.settings import RotaryAttention
from textclf.text.distances import MAX_DISTANCE, distance_buckets

# On a CPU, TensorFlow compiles and keeps megabytes of code for each shape of a product. So training rounds up the
# number of rows, and the length that attention sees: to a quarter of its power of two, or at least to this multiple.
_ROW_MULTIPLE, _LENGTH_MULTIPLE = 32, 8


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
        embedding_dim: The width of the tables, if it is not `hidden_dim` and a dense layer follows, as in ELECTRA.
        relative_buckets: The rows of MPNet's table of attention biases by distance, or 0 for none.
        inner_layers: Numbers of blocks. If there are any, a second output joins the states after that many.
        rotary_attention: For ModernBERT, the `theta` and the `reach` of each block. The encoder then has no position
            table and no biases, and every state that it gives has been through one last norm.

    Call it with `frozen_states`, the states after the frozen blocks, to skip computing those again.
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
        embedding_dim: int | None = None,
        relative_buckets: int = 0,
        inner_layers: Sequence[int] = (),
        rotary_attention: Sequence[RotaryAttention] = (),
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
        self.embedding_dim = embedding_dim or hidden_dim
        self.relative_buckets = relative_buckets
        self.inner_layers = list(inner_layers)
        self.rotary_attention = [dict(attention) for attention in rotary_attention]
        self.seed_generator = keras.random.SeedGenerator()
        norm_options = {"epsilon": norm_epsilon, "center": not rotary_attention, "dtype": self.dtype_policy}
        self.norm = keras.layers.LayerNormalization(**norm_options, name="norm")
        self.projection = None
        if self.embedding_dim != hidden_dim:
            self.projection = keras.layers.Dense(hidden_dim, dtype=self.dtype_policy, name="projection")

        def block(depth: int) -> EncoderBlock:
            sizes = heads, self.intermediate_dim, activation, norm_epsilon, dropout
            options = {"dtype": self.dtype_policy, "name": f"block_{depth}"}
            if rotary_attention:
                return RotaryBlock(*sizes, **rotary_attention[depth], is_first=depth == 0, **options)
            return EncoderBlock(*sizes, **options)

        self.blocks = [block(depth) for depth in range(layers)]
        self.last_norm = keras.layers.LayerNormalization(**norm_options, name="last_norm") if rotary_attention else None
        self.supports_masking = True
        # The number of real tokens depends on the data, which XLA cannot compile for.
        self.supports_jit = keras.config.backend() == "jax"

    def build(self, token_ids_shape: Shape) -> None:
        def table(name: str, rows: int, width: int = self.embedding_dim, frozen: bool = False) -> Tensor:
            initializer, trainable = keras.initializers.RandomNormal(stddev=0.02), not (frozen or self.freeze_layers)
            shape = (rows, width)
            return self.add_weight(name=name, shape=shape, initializer=initializer, trainable=trainable, autocast=False)

        self.tokens = table("tokens", self.vocabulary_size, frozen=self.freeze_embeddings)
        self.positions = None if self.rotary_attention else table("positions", self.max_positions)
        self.segments = table("segments", self.segment_count) if self.segment_count else None
        self.tasks = table("tasks", self.task_count) if self.task_count else None
        self.distances = table("distances", self.relative_buckets, self.heads) if self.relative_buckets else None
        below_blocks = [self.norm, *filter(None, [self.projection])]
        for layer in (*below_blocks, *self.blocks, *filter(None, [self.last_norm])):
            layer.build((None, self.embedding_dim if layer in below_blocks else self.hidden_dim))
        for layer in (*below_blocks, *self.blocks[: self.freeze_layers]) if self.freeze_layers else ():
            layer.trainable = False

    def call(
        self,
        token_ids: Tensor,
        mask: Tensor | None = None,
        segment_ids: Tensor | None = None,
        training: bool | None = False,
        frozen_states: Tensor | None = None,
    ) -> Tensor:
        mask = real_positions(ops.expand_dims(token_ids, -1), mask)
        length, is_rounded = ops.shape(mask)[1], bool(training) and keras.config.backend() == "tensorflow"
        attention_mask = _with_rounded_length(mask) if is_rounded and not has_gpu() else mask
        pack, _ = _packing(mask, is_rounded)
        attention_pack, unpack = _packing(attention_mask, is_rounded)

        if frozen_states is None:
            rows = self._embedded(token_ids, segment_ids, pack, bool(training))
        else:
            rows = ops.cast(take(ops.reshape(frozen_states, (-1, self.hidden_dim)), pack), self.compute_dtype)
        penalty = ops.where(attention_mask, ops.zeros((), rows.dtype), lowest(rows.dtype))[:, None, None, :]
        if self.distances is not None:
            penalty = penalty + ops.cast(self._distance_biases(self.distances, ops.shape(unpack)[1]), rows.dtype)
        start = 0 if frozen_states is None else self.freeze_layers
        by_depth = {start: rows}
        for depth in range(start, len(self.blocks)):
            has_dropout = bool(training) and depth >= self.freeze_layers
            rows = self.blocks[depth](rows, unpack, attention_pack, penalty, training=has_dropout)
            by_depth[depth + 1] = rows
        if self.last_norm is not None:
            by_depth = {depth: self.last_norm(by_depth[depth]) for depth in (*self.inner_layers, len(self.blocks))}
        unpack = unpack if attention_mask is mask else unpack[:, :length]
        states = zero_padding(take(by_depth[len(self.blocks)], unpack), mask)
        if not self.inner_layers:
            return states
        inner = ops.concatenate([by_depth[depth] for depth in self.inner_layers], axis=-1)
        return states, zero_padding(take(inner, unpack), mask)

    def _embedded(self, token_ids: Tensor, segment_ids: Tensor | None, pack: Tensor, training: bool) -> Tensor:
        def packed(ids: Tensor) -> Tensor:
            return take(ops.reshape(ops.cast(ids, "int32"), (-1,)), pack)

        rows = take(self.tokens.value, packed(token_ids))
        if self.positions is not None:
            rows = rows + take(self.positions.value, ops.mod(pack, ops.shape(token_ids)[1]) + self.position_offset)
        if self.segments is not None:
            segments = ops.zeros_like(pack) if segment_ids is None else packed(segment_ids)
            rows = rows + take(self.segments.value, ops.minimum(segments, self.segment_count - 1))
        if self.tasks is not None:
            rows = rows + self.tasks[0]
        rows = self.norm(rows)
        if training and self.dropout and not self.freeze_layers:
            rows = keras.random.dropout(rows, self.dropout, seed=self.seed_generator)
        return rows if self.projection is None else self.projection(rows)

    def _distance_biases(self, table: keras.Variable, length: Tensor) -> Tensor:
        """What is added to the attention scores, `(heads, length, length)`."""
        places = ops.arange(length, dtype="int32")
        distances = ops.clip(places[None, :] - places[:, None], -MAX_DISTANCE, MAX_DISTANCE) + MAX_DISTANCE
        buckets = take(ops.convert_to_tensor(distance_buckets(self.relative_buckets)), distances)
        return ops.transpose(take(table.value, buckets), (2, 0, 1))

    def compute_output_spec(
        self,
        token_ids: Tensor,
        mask: Tensor | None = None,
        segment_ids: Tensor | None = None,
        training: bool | None = False,
        frozen_states: Tensor | None = None,
    ) -> Tensor:
        states, inner = (
            keras.KerasTensor((*token_ids.shape, count * self.hidden_dim), dtype=self.compute_dtype)
            for count in (1, len(self.inner_layers))
        )
        return (states, inner) if self.inner_layers else states

    def get_config(self) -> dict[str, object]:
        names = (
            *("vocabulary_size", "hidden_dim", "heads", "intermediate_dim", "norm_epsilon", "max_positions"),
            *("position_offset", "segment_count", "task_count", "dropout", "freeze_embeddings", "freeze_layers"),
            *("embedding_dim", "relative_buckets", "inner_layers", "rotary_attention"),
        )
        own = {name: getattr(self, name) for name in names}
        return {**super().get_config(), **own, "layers": len(self.blocks), "activation": self.activation_name}


def _packing(mask: Tensor, rounds_rows: bool) -> tuple[Tensor, Tensor]:
    """The flat position of each real token, and for each position its row among those tokens."""
    # JAX needs shapes that do not depend on the data, so there every position is kept.
    kept = ops.reshape(ops.ones_like(mask) if keras.config.backend() == "jax" else mask, (-1,))
    everything = ops.arange(ops.shape(kept)[0], dtype="int32")
    pack = everything if keras.config.backend() == "jax" else take(everything, ops.nonzero(kept)[0])
    if rounds_rows:
        # The extra rows repeat the first token, and nothing reads them.
        pack = ops.pad(pack, [[0, ops.mod(-ops.shape(pack)[0], _ROW_MULTIPLE)]])
    return pack, ops.reshape(ops.maximum(ops.cumsum(ops.cast(kept, "int32")) - 1, 0), ops.shape(mask))


def _with_rounded_length(mask: Tensor) -> Tensor:
    length = ops.shape(mask)[1]
    doublings = ops.maximum(ops.floor(ops.log2(ops.cast(length, "float32") / (4 * _LENGTH_MULTIPLE))), 0)
    multiple = _LENGTH_MULTIPLE * ops.cast(2**doublings, "int32")
    return ops.pad(mask, [[0, 0], [0, ops.mod(-length, multiple)]], constant_values=False)
