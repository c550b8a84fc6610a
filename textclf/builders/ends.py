"""The inputs and the head that every network shares."""

import keras

from textclf.errors import SettingsError
from textclf.layers.masking import Tensor


def text_inputs() -> tuple[Tensor, Tensor]:
    return (
        keras.Input((None,), dtype="int32", name="token_ids"),
        keras.Input((None,), dtype="bool", name="padding_mask"),
    )


def classifier(
    name: str, token_ids: Tensor, padding_mask: Tensor, features: list[Tensor], label_count: int, dropout: float
) -> keras.Model:
    """Finish a network: join its pooled features and map them to one logit per label."""
    joined = features[0] if len(features) == 1 else keras.layers.Concatenate(name="features")(features)
    joined = keras.layers.Dropout(dropout, name="dropout")(joined)
    logits = keras.layers.Dense(label_count, dtype="float32", name="logits")(joined)
    return keras.Model({"token_ids": token_ids, "padding_mask": padding_mask}, logits, name=name)


def require_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise SettingsError(f"{name} must be one of {', '.join(choices)} (got {value!r}).")
