"""Every setting, with its range and default."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import BaseModel, ConfigDict, Field, field_validator

# The builder name of a network that comes from the user's own function.
OWN_BUILDER = "custom"
# That of a trained Keras model which `from_keras` took over.
FROM_KERAS = "keras"
FROM_SCRATCH = "scratch"
# Files larger than this are streamed.
STREAM_MEGABYTES = 32.0

# What a saved model or run that lacks one of these settings was made with.
EARLIER_DEFAULTS: dict[str, object] = {
    "fold_spellings": False,
    "prompt": "",
    "sentence_modules": False,
    "solve_ngrams": False,
}

Count = Annotated[int, Field(ge=1, le=2**31 - 1)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]


class Projection(TypedDict):
    """A dense layer that follows a sentence encoder's pooling."""

    units: int
    activation: str
    use_bias: bool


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
    pooling: str | list[str]
    unpooled_tokens: int
    projections: list[Projection | Literal["normalize"]]
    inner_layers: list[int]
    solved_buckets: int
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
    pretrained: Annotated[str, Field(min_length=1)] = FROM_SCRATCH
    # What the builder takes of it. The recipe decides.
    pretrained_part: Literal["encoder", "vectors"] = "encoder"
    # None takes the checkpoint's own.
    prompt: str | None = None
    sentence_modules: bool = True
    # A number is the tokens to keep.
    prune_vocabulary: bool | Count = False
    trainer: Literal["loop", "svm", "head", "search"] = "loop"
    seed: Annotated[int, Field(ge=0, le=2**32 - 1)] = 0

    epochs: Count | None = None
    min_epochs: Count = 6
    min_steps: Annotated[int, Field(ge=0)] = 400
    max_steps: Count | None = None
    batch_size: Count = 64
    accumulation_steps: Count = 1
    length_pool: Count = 16
    learning_rate: Positive | None = None
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    warmup_fraction: Share = 0.05
    optimizer: Literal["adam", "adamw", "momentum"] = "adam"
    epsilon: float = 1e-8
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    clip_norm: Annotated[float, Field(ge=0)] = 5.0
    label_smoothing: Share = 0.1
    class_weight: Literal["none", "balanced"] | dict[str, Annotated[float, Field(ge=0)]] = "none"
    patience: Annotated[int, Field(ge=0)] = 4
    monitor: Literal["val_macro_f1", "val_accuracy", "val_loss", "loss"] = "val_macro_f1"
    validation_fraction: Share = 0.1
    refit: bool = False
    time_budget: Positive | None = None
    max_rows: Count | None = None
    stream_megabytes: Positive = STREAM_MEGABYTES
    solve_ngrams: bool = True
    inverse_penalty: Positive = 10.0
    # None goes by the form of the labels.
    multi_label: bool | None = None
    # True orders numbers by value, and named labels as their names are listed. A list is the order itself.
    ordered: bool | list[str | int | float] = False
    calibrate: bool = True
    doubt_new_words: bool = True

    lowercase: bool = True
    fold_spellings: bool = True
    fold_accents: bool | Literal["auto"] = "auto"
    tokenizer: Literal["auto", "characters"] = "auto"
    vocabulary_size: Annotated[int, Field(ge=3)] = 50_000
    min_count: Count = 2
    max_length: Count = 512
    long_text: Literal["head", "head_tail", "windows"] = "head"
    max_windows: Count = 16

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        return cls(**{**EARLIER_DEFAULTS, **values})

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
    refit_solvers: bool | None = None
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
    unless: str | None = None
    role: Literal["member", "first stage", "teacher", "student"] = "member"
