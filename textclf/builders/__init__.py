"""Functions that each return an uncompiled `keras.Model` from `token_ids` and `padding_mask` to logits."""

from textclf.builders.cnn import build_cnn
from textclf.builders.ernie import build_ernie
from textclf.builders.rnn import build_rnn
from textclf.builders.spec import BuilderSpec

__all__ = ["BuilderSpec", "build_cnn", "build_ernie", "build_rnn"]
