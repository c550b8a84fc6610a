"""Functions that each return an uncompiled `keras.Model` from `token_ids` and `padding_mask` to logits."""

from textclf.support.installs import require_full_install

require_full_install(__name__, ("keras",))

from textclf.builders.cnn import build_cnn
from textclf.builders.ernie import build_ernie
from textclf.builders.pretrained import pretrained_ernie
from textclf.builders.rnn import build_rnn
from textclf.builders.spec import BuilderSpec

__all__ = ["BuilderSpec", "build_cnn", "build_ernie", "build_rnn", "pretrained_ernie"]
