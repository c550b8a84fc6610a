"""The hash of `text/token_ngrams.py`, on every Keras backend."""

import keras
from keras import ops

from textclf.layers.ops.masking import Tensor
from textclf.text.token_ngrams import HASH_FACTOR


def wide_ids(token_ids: Tensor) -> Tensor:
    """The ids in the widest integers that the backend has."""
    return ops.cast(token_ids, "int32" if keras.config.backend() == "jax" else "int64")


def extended_hashes(hashes: Tensor, token_ids: Tensor, modulus: int) -> Tensor:
    """`(hashes * HASH_FACTOR + token_ids) % modulus`, for `wide_ids` and a modulus below 2**31."""
    if keras.config.backend() != "jax":
        # On PyTorch, `ops.mod` would narrow the product to 32 bits first.
        return (hashes * HASH_FACTOR + token_ids) % modulus
    # JAX has no 64-bit integers by default, so the product is made by doubling and adding, within 32 bits.
    term, total = (ops.cast(ops.mod(part, modulus), "uint32") for part in (hashes, token_ids))
    for bit in range(HASH_FACTOR.bit_length()):
        total = (total + term) % modulus if HASH_FACTOR >> bit & 1 else total
        term = (term + term) % modulus
    return ops.cast(total, "int32")
