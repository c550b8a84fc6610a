"""Keras layers for text. Each works alone in a stock Keras model, and padding never changes its result."""

from textclf.support.installs import require_full_install

require_full_install(__name__, ("keras",))

from textclf.layers import as_logits  # noqa: F401  A .keras export may hold its layer.
from textclf.layers.branch_average import BranchAverage
from textclf.layers.masked_bidirectional import MaskedBidirectional
from textclf.layers.ngram_bag import NgramBag
from textclf.layers.ngram_logits import NgramLogits
from textclf.layers.pooling.attention_pooling import AttentionPooling
from textclf.layers.pooling.masked_max_pooling import MaskedMaxPooling
from textclf.layers.pooling.masked_mean_pooling import MaskedMeanPooling
from textclf.layers.pooling.sentence_pooling import SentencePooling
from textclf.layers.safe_batch_norm import SafeBatchNorm
from textclf.layers.sequence_sum_cost import SequenceSumCost
from textclf.layers.text_convolution import TextConvolution
from textclf.layers.token_embedding import TokenEmbedding
from textclf.layers.transformer_encoder import TransformerEncoder

__all__ = [
    "AttentionPooling",
    "BranchAverage",
    "MaskedBidirectional",
    "MaskedMaxPooling",
    "MaskedMeanPooling",
    "NgramBag",
    "NgramLogits",
    "SafeBatchNorm",
    "SentencePooling",
    "SequenceSumCost",
    "TextConvolution",
    "TokenEmbedding",
    "TransformerEncoder",
]
