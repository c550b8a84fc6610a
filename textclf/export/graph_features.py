"""The n-gram model and the doubt about new words, in TensorFlow operations."""

import numpy as np
import tensorflow as tf

from textclf.export.graph_tokenizers import WHITE_SPACE, find_all, first_characters, normalized, shortened
from textclf.model.engines.linear import SPARSE_KERNEL
from textclf.text import ngrams, private, rules
from textclf.text import novelty as novelty_detector
from textclf.text.misspelling import LEAST_LETTERS_TO_SHORTEN
from textclf.text.normalizer import steps_of

# More than a word can have.
_WORD_BYTES = 4096


class GraphNgramModel(tf.Module):
    """Maps strings to logits, as `NgramHasher` and `LinearEngine` do. Integers wrap around as they do there."""

    def __init__(self, hasher: ngrams.NgramHasher, weights: dict[str, np.ndarray]) -> None:
        super().__init__()
        self._hasher = hasher
        self._keys = tf.Variable(weights["keys"].astype(np.int64), trainable=False)
        self._idf, self._bias = (tf.Variable(weights[name], trainable=False) for name in ("idf", "bias"))
        parts = [weights[name] for name in (["kernel"] if "kernel" in weights else SPARSE_KERNEL)]
        self._kernel = [
            tf.Variable(part.astype(np.float32 if part.dtype.kind == "f" else np.int32), trainable=False)
            for part in parts
        ]

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        cells, _, counts = tf.unique_with_counts(self._cells(texts))
        rows, keys = cells // 2**32, cells % 2**32
        columns = tf.minimum(tf.searchsorted(self._keys, keys), self._keys.shape[0] - 1)
        known = tf.gather(self._keys, columns) == keys
        idf = tf.gather(self._idf, tf.where(known, columns, self._keys.shape[0]))
        values = (1 + tf.math.log(tf.cast(counts, tf.float32))) * idf
        groups, group = tf.unique(cells // 2**ngrams.KIND_SHIFT)
        values *= tf.gather(tf.math.rsqrt(tf.math.unsorted_segment_sum(values * values, group, tf.size(groups))), group)
        return self._products(rows, columns, tf.where(known, values, 0.0), tf.size(texts)) + self._bias

    def _products(self, rows: tf.Tensor, columns: tf.Tensor, values: tf.Tensor, row_count: tf.Tensor) -> tf.Tensor:
        """A sparse matrix of features, times the kernel."""
        if len(self._kernel) == 1:
            return tf.math.unsorted_segment_sum(tf.gather(self._kernel[0], columns) * values[:, None], rows, row_count)
        (weights, labels, starts), width = self._kernel, self._bias.shape[0]
        entries = tf.ragged.range(tf.gather(starts, columns), tf.gather(starts, columns + 1))
        terms = tf.gather(weights, entries.values) * tf.gather(values, entries.value_rowids())
        cells = tf.gather(tf.cast(rows, tf.int32), entries.value_rowids()) * width + tf.gather(labels, entries.values)
        return tf.reshape(tf.math.unsorted_segment_sum(terms, cells, row_count * width), (-1, width))

    def _cells(self, texts: tf.Tensor) -> tf.Tensor:
        hasher, unit = self._hasher, rules.UNIT_PATTERNS["auto"]
        texts = normalized(shortened(texts, hasher.truncation), steps_of(hasher.text_rules))
        texts = tf.strings.strip(tf.strings.regex_replace(texts, f"{WHITE_SPACE}+", " "))
        units = find_all(texts, f" ?(?:{unit})")
        kept = units[:, : hasher.truncation.max_length]
        is_cut = units.row_lengths() > hasher.truncation.max_length
        texts = tf.where(is_cut, tf.strings.reduce_join(kept, axis=1), texts)

        words = _Spans(tf.strings.reduce_join(tf.strings.strip(kept), axis=1, separator=" "))
        spaces = tf.where(words.is_space)[:, 0]
        lengths = range(1, hasher.longest_words + 1)
        cells = [words.cells(spaces[:-length], spaces[length:], ngrams.WORDS) for length in lengths]
        characters = _Spans(texts)
        spaces_up_to = tf.cumsum(tf.cast(characters.is_space, tf.int64))
        for length in hasher.character_lengths:
            firsts = tf.range(tf.maximum(tf.size(spaces_up_to, tf.int64) - length + 1, 0))
            firsts = firsts[tf.gather(spaces_up_to, firsts + max(0, length - 2)) == tf.gather(spaces_up_to, firsts)]
            cells.append(characters.cells(firsts, firsts + length - 1, ngrams.CHARACTERS))
        return tf.concat(cells, axis=0)


class _Spans:
    def __init__(self, texts: tf.Tensor) -> None:
        points = tf.strings.unicode_decode(tf.where(texts == "", " ", " " + texts + " "), "UTF-8")
        self._rows, values = points.value_rowids(), tf.cast(points.values, tf.int64)
        self.is_space = values == ord(" ")
        powers, self._inverses = (
            tf.math.cumprod(tf.fill(tf.shape(values), _signed(base)))
            for base in (ngrams.BASE, pow(ngrams.BASE, -1, 2**64))
        )
        self._sums = tf.pad(tf.cumsum(values * powers), [[1, 0]])

    def cells(self, firsts: tf.Tensor, lasts: tf.Tensor, kind: int) -> tf.Tensor:
        rows = tf.gather(self._rows, firsts)
        hashes = (tf.gather(self._sums, lasts + 1) - tf.gather(self._sums, firsts)) * tf.gather(self._inverses, firsts)
        hashes = tf.bitwise.bitwise_xor(hashes, _shifted(hashes, 31)) * _signed(ngrams.MIXER)
        cells = rows * 2**32 + (kind << ngrams.KIND_SHIFT) + _shifted(hashes, 64 - ngrams.KIND_SHIFT)
        return cells[rows == tf.gather(self._rows, lasts)]


def _signed(number: int) -> tf.Tensor:
    return tf.constant(np.uint64(number).view(np.int64))


def _shifted(values: tf.Tensor, bits: int) -> tf.Tensor:
    """To the right, with zeros coming in."""
    return tf.bitwise.bitwise_and(tf.bitwise.right_shift(values, bits), 2 ** (64 - bits) - 1)


class GraphDoubt(tf.Module):
    """Maps strings to `NoveltyDetector.doubt`, and to the share of each that is misspelt."""

    def __init__(self, known: novelty_detector.NoveltyDetector) -> None:
        super().__init__()
        self._weights, self._hashed = _weight_table(known.weights), _weight_table(known.hashed or {})
        self._familiar = _weight_table(dict.fromkeys(sorted(known.familiar_forms), 0.0))
        self._limit, self._text_rules = known.limit, tuple(known.text_rules)

    def __call__(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        texts = normalized(first_characters(texts, novelty_detector.CHARACTERS_READ), steps_of(tuple(self._text_rules)))
        unspaced = tf.strings.regex_replace(texts, rf"{rules.SPACED_LETTER}|[^\p{{L}}\p{{N}}]", " ")
        letters = tf.strings.unicode_split(unspaced, "UTF-8")
        pairs = letters[:, :-1].with_values(letters[:, :-1].values + letters[:, 1:].values)
        pairs = tf.ragged.boolean_mask(pairs, pairs.with_values(tf.strings.regex_full_match(pairs.values, "[^ ]+")))
        words = tf.concat([find_all(texts, novelty_detector.WORD_PATTERN), pairs], axis=1)
        rows, weights = words.value_rowids(), self._weights.lookup(words.values)
        weights = tf.where(weights < 1, weights, self._hashed.lookup(_hashes(words.values)))
        _, word, counts = tf.unique_with_counts(tf.strings.as_string(rows) + " " + words.values)
        once = 1 / tf.cast(tf.gather(counts, word), tf.float32)
        is_unknown, is_strange = tf.floor(weights), self._is_strange(words.values)
        new, misspelt, total = (
            tf.math.unsorted_segment_sum(part * once, rows, tf.size(texts))
            for part in (is_unknown * is_strange, is_unknown * (1 - is_strange), weights)
        )
        novelty = tf.where(total > 0, tf.math.divide_no_nan(new, total), 1.0)
        doubt = novelty_detector.MOST_DOUBT * tf.maximum(novelty - self._limit, 0) / (1 - self._limit)
        return doubt, tf.math.divide_no_nan(tf.maximum(misspelt - 1, 0), total)

    def _is_strange(self, words: tf.Tensor) -> tf.Tensor:
        """0 for a word that `is_misspelling`, and 1 for any other."""
        lengths = tf.strings.length(words, "UTF8_CHAR")
        places = tf.ragged.range(tf.where(lengths >= LEAST_LETTERS_TO_SHORTEN, lengths, 0))
        owners, left_out = places.value_rowids(), places.values
        start, end = (
            tf.strings.substr(tf.gather(words, owners), first, count, "UTF8_CHAR")
            for first, count in ((0 * left_out, left_out), (left_out + 1, tf.gather(lengths, owners) - left_out - 1))
        )
        shortened = tf.math.unsorted_segment_min(self._familiar.lookup(start + end), owners, tf.size(words))
        return tf.minimum(self._familiar.lookup(words), shortened)


def _weight_table(weights: dict[str, float]) -> tf.lookup.StaticHashTable:
    # A table cannot be empty, and no key is.
    weights = {"": 1.0, **weights}
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(list(weights), list(weights.values())), 1.0)


def _hashes(words: tf.Tensor) -> tf.Tensor:
    """The keys of the words in `NoveltyDetector.hashed`."""
    pattern = novelty_detector.NUMBER_PATTERN.replace(r"\d", r"\p{Nd}")
    parts = tf.strings.bytes_split(tf.strings.regex_replace(words, pattern, novelty_detector.NUMBER_START))
    rows = parts.value_rowids()
    values = tf.cast(tf.io.decode_raw(tf.strings.reduce_join(parts.values), tf.uint8), tf.int64)
    from_end = tf.gather(parts.row_limits(), rows) - 1 - tf.range(tf.size(rows, tf.int64))
    powers = [pow(256, place + private.HASH_PADDING_BYTES, private.HASH_MODULUS) for place in range(_WORD_BYTES)]
    terms = values * tf.gather(tf.constant(powers, tf.int64), tf.minimum(from_end, _WORD_BYTES - 1))
    return tf.strings.as_string(tf.math.unsorted_segment_sum(terms, rows, tf.size(words)) % private.HASH_MODULUS)
