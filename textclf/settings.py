"""Every setting, declared once: its range, its default and its traits."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, Any, Literal, TypedDict

from pydantic import BaseModel, ConfigDict, Field, field_validator

# The builder name of a network that comes from the user's own function.
OWN_BUILDER = "custom"
# That of a trained Keras model which `from_keras` took over.
FROM_KERAS = "keras"
FROM_SCRATCH = "scratch"
# Files larger than this are streamed.
STREAM_MEGABYTES = 32.0


class Trait(Enum):
    """What else is true of a setting. It stands in the setting's annotation, and `Settings.names_with` finds it."""

    # It decides what the stored weights mean, so it cannot change when training goes on from a model.
    FIXED = auto()
    # It is about one run or its machine, so a run that goes on from the model does not inherit it.
    ONE_RUN = auto()
    # It belongs to a search as a whole. Any other setting that a search is given goes to each candidate.
    WHOLE_SEARCH = auto()
    # Only the training loop reads it, and no solver.
    LOOP_ONLY = auto()
    # It shapes the tokenizer, which a checkpoint brings along.
    TOKENIZER = auto()


FIXED, ONE_RUN, WHOLE_SEARCH, LOOP_ONLY, TOKENIZER = Trait


@dataclass(frozen=True)
class IfNotStored:
    """The value of a setting for a model or a run that was saved before the setting existed."""

    value: object


Count = Annotated[int, Field(ge=1, le=2**31 - 1)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Order = bool | list[str | int | float]


class Projection(TypedDict):
    """A dense layer that follows a sentence encoder's pooling."""

    units: int
    activation: str
    use_bias: bool


class RotaryAttention(TypedDict):
    """How a block of ModernBERT attends."""

    # The base of the rotations' wavelengths.
    theta: float
    # How many places away a token can be and still be seen. 0 is no limit.
    reach: int


class Architecture(TypedDict, total=False):
    """The builder's keywords that are not settings: a checkpoint's sizes, and whether texts come in pairs."""

    paired: bool
    vocabulary_size: int
    hidden_dim: int
    layers: int
    heads: int
    intermediate_dim: int
    activation: str
    norm_epsilon: float
    max_positions: int
    position_offset: int
    segment_count: int
    task_count: int
    embedding_dim: int
    relative_buckets: int
    rotary_attention: list[RotaryAttention]
    # Only for an encoder that runs as its publisher's ONNX graph: the weights in its matrix products.
    graph_weights: int
    pooling: str | list[str]
    unpooled_tokens: int
    projections: list[Projection | Literal["normalize"]]
    inner_layers: list[int]
    solved_buckets: int
    # The fields of a `WindowPooling`.
    window_pooling: dict[str, float]
    # From `from_keras`: the length of every batch, the activation that the user's model ends in, and the network.
    padded_length: int
    final_activation: str
    keras_config: dict[str, Any]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class MachineSettings(_Strict):
    """Settings that say where and how a run happens, not what it learns. A resumed run may change them."""

    device: Literal["auto", "cpu", "gpu"] = "auto"
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    gpu_memory_limit: Count | None = None
    mixed_precision: bool | Literal["float16", "bfloat16"] = False
    tensorboard: bool = False
    checkpoint_seconds: Positive = 60.0
    stall_seconds: Positive = 300.0
    worker_seconds: Annotated[float, Field(ge=1)] = 45.0


class Settings(MachineSettings):
    """All that a run needs to know besides its data. `network` holds the builder's arguments."""

    builder: str
    network: dict[str, Any] = Field(default_factory=dict)
    pretrained: Annotated[str, Field(min_length=1), FIXED] = FROM_SCRATCH
    # What the builder takes of it. The recipe decides.
    pretrained_part: Literal["encoder", "vectors"] = "encoder"
    # None takes the checkpoint's own.
    prompt: Annotated[str | None, FIXED, IfNotStored("")] = None
    sentence_modules: Annotated[bool, FIXED, IfNotStored(False)] = True
    # A number is the tokens to keep.
    prune_vocabulary: Annotated[bool | Count, FIXED] = False
    trainer: Annotated[Literal["loop", "svm", "head", "search"], FIXED] = "loop"
    seed: Annotated[int, Field(ge=0, le=2**32 - 1), WHOLE_SEARCH] = 0

    epochs: Annotated[Count | None, ONE_RUN, LOOP_ONLY] = None
    min_epochs: Annotated[Count, LOOP_ONLY] = 6
    min_steps: Annotated[int, Field(ge=0), LOOP_ONLY] = 400
    max_steps: Annotated[Count | None, ONE_RUN, LOOP_ONLY] = None
    batch_size: Annotated[Count, LOOP_ONLY] = 64
    accumulation_steps: Annotated[Count, LOOP_ONLY] = 1
    length_pool: Annotated[Count, LOOP_ONLY] = 16
    learning_rate: Annotated[Positive | None, LOOP_ONLY] = None
    layer_decay: Annotated[float, Field(gt=0, le=1), LOOP_ONLY] = 1.0
    schedule: Annotated[Literal["linear", "cosine", "constant"], LOOP_ONLY] = "linear"
    warmup_fraction: Annotated[Share, LOOP_ONLY] = 0.05
    optimizer: Annotated[Literal["adam", "adamw", "momentum"], LOOP_ONLY] = "adam"
    epsilon: Annotated[float, LOOP_ONLY] = 1e-8
    weight_decay: Annotated[float, Field(ge=0), LOOP_ONLY] = 0.0
    clip_norm: Annotated[float, Field(ge=0), LOOP_ONLY] = 5.0
    label_smoothing: Annotated[Share, LOOP_ONLY] = 0.1
    class_weight: Annotated[Literal["none", "balanced"] | dict[str, Annotated[float, Field(ge=0)]], WHOLE_SEARCH] = (
        "none"
    )
    patience: Annotated[int, Field(ge=0), LOOP_ONLY] = 4
    monitor: Annotated[Literal["val_macro_f1", "val_accuracy", "val_loss", "loss"], LOOP_ONLY] = "val_macro_f1"
    validation_fraction: Annotated[Share, WHOLE_SEARCH] = 0.1
    refit: Annotated[bool, ONE_RUN, WHOLE_SEARCH] = False
    time_budget: Annotated[Positive | None, ONE_RUN] = None
    max_rows: Annotated[Count | None, ONE_RUN] = None
    stream_megabytes: Positive = STREAM_MEGABYTES
    solve_ngrams: Annotated[bool, FIXED, IfNotStored(False)] = True
    inverse_penalty: Positive = 10.0
    # None goes by the form of the labels. With several targets, this and `ordered` may be dicts by target.
    multi_label: Annotated[bool | dict[str, bool] | None, FIXED, WHOLE_SEARCH] = None
    # True orders numbers by value, and named labels as their names are listed. A list is the order itself.
    ordered: Annotated[Order | dict[str, Order], FIXED, WHOLE_SEARCH] = False
    calibrate: Annotated[bool, WHOLE_SEARCH] = True
    doubt_new_words: Annotated[bool, WHOLE_SEARCH] = True

    lowercase: Annotated[bool, FIXED, TOKENIZER] = True
    fold_spellings: Annotated[bool, FIXED, WHOLE_SEARCH, IfNotStored(False)] = True
    fold_accents: Annotated[bool | Literal["auto"], FIXED, WHOLE_SEARCH] = "auto"
    tokenizer: Annotated[Literal["auto", "characters"], FIXED, LOOP_ONLY, TOKENIZER] = "auto"
    vocabulary_size: Annotated[int, Field(ge=3), LOOP_ONLY, TOKENIZER] = 50_000
    min_count: Annotated[Count, TOKENIZER] = 2
    max_length: Annotated[Count, FIXED] = 512
    # Planning turns "auto" into "windows" if a training text is over `max_length`, and else into "head".
    long_text: Annotated[Literal["auto", "head", "head_tail", "windows"], FIXED] = "head"
    max_windows: Count = 16
    learn_pooling: Annotated[bool, FIXED, IfNotStored(False)] = True

    @classmethod
    def names_with(cls, trait: Trait) -> tuple[str, ...]:
        return tuple(name for name, field in cls.model_fields.items() if trait in field.metadata)

    @classmethod
    def missing_from(cls, stored: Mapping[str, object]) -> dict[str, object]:
        """The settings that are newer than these stored ones, with the values that they had in effect."""
        marks = ((name, mark) for name, field in cls.model_fields.items() for mark in field.metadata)
        return {name: mark.value for name, mark in marks if isinstance(mark, IfNotStored) and name not in stored}

    @field_validator("epsilon")
    @classmethod
    def _epsilon_is_positive(cls, epsilon: float) -> float:
        if epsilon <= 0:
            raise ValueError(
                f"epsilon must be above 0 (got {epsilon:g}): Adam would divide 0 by 0 for a weight with no "
                "gradient yet. The default is 1e-8."
            )
        return epsilon

    @property
    def starts_pretrained(self) -> bool:
        return self.pretrained != FROM_SCRATCH

    @property
    def takes_encoder(self) -> bool:
        return self.starts_pretrained and self.pretrained_part == "encoder"

    def flat(self) -> dict[str, object]:
        """Each setting under the name that `--set` takes."""
        return {**self.model_dump(exclude={"network", "pretrained_part"}), **self.network}


class NetworkSettings(_Strict):
    """The ranges of the builders' arguments. A recipe lists the ones that its builder takes, with their values."""

    embedding_dim: Count | None = None
    hidden_dim: Annotated[int, Field(ge=0, le=2**31 - 1)] | None = None
    dropout: Share | None = None
    embedding_dropout: Share | None = None
    token_dropout: Share | None = None
    ngram_buckets: Annotated[int, Field(ge=0, le=2**31 - 1)] | None = None
    filters: Count | None = None
    kernel_sizes: Annotated[list[Annotated[int, Field(ge=1, le=64)]], Field(min_length=1)] | None = None
    conv_algorithm: Literal["auto", "native", "matmul", "lookup"] | None = None
    batch_norm: Literal["tokens", "pooled", "none"] | None = None
    cell: Literal["gru", "lstm"] | None = None
    layers: Annotated[int, Field(ge=1, le=16)] | None = None
    pooling: Literal["max", "mean", "attention"] | None = None
    max_positions: Count | None = None
    heads: Count | None = None
    freeze_embeddings: bool | None = None
    freeze_layers: Annotated[int, Field(ge=0)] | Share | None = None
    inner_layers: Annotated[list[Share], Field(max_length=8)] | None = None
    kept_layers: Annotated[float, Field(gt=0, le=1)] | None = None
    word_ngrams: Annotated[int, Field(ge=1, le=8)] | None = None
    character_ngrams: list[Annotated[int, Field(ge=1, le=16)]] | None = None
    ngram_weights: Literal["auto", "idf"] | None = None
    max_weights: Count | None = None
    search: bool | None = None
    cascade: bool | None = None
    int8: bool | None = None
    tolerance: Annotated[float, Field(ge=0, le=100)] | None = None
    # 0 is no limit.
    max_megabytes: Annotated[float, Field(ge=0)] | None = None
    min_speed: Annotated[float, Field(ge=0)] | None = None
    candidates: Annotated[list[dict[str, Any]], Field(min_length=1)] | None = None


class CandidateKeys(_Strict):
    """What a candidate of `auto` may hold besides its model's settings."""

    name: str
    model: str
    time_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    english_only: bool = False
    larger_encoder: bool = False
    unless: str | None = None
    role: Literal["member", "first stage", "teacher", "student"] = "member"
