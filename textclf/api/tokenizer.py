"""`Tokenizer`: raw texts into the inputs of your own Keras model."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from textclf import recipe
from textclf.data.arguments import Texts, as_texts, as_weights
from textclf.errors import InputError, SettingsError
from textclf.findings import warn_all
from textclf.model.storage.folder import require_known_version
from textclf.model.storage.manifest import FORMAT_VERSION
from textclf.readers import Text
from textclf.settings import Settings
from textclf.support.atomic import write_atomic
from textclf.support.installs import require_full_install
from textclf.text import tokenizer as text_tokenizer
from textclf.text.normalizer import choose_rules
from textclf.text.token_store import TokenStore
from textclf.text.truncation import Truncation
from textclf.training.planning.initialization import Initialization

if TYPE_CHECKING:
    import keras

_FORMAT_NAME = "textclf-tokenizer"
_FILE_IN_FOLDER = "textclf-tokenizer.json"
_SAVED_FIELDS = ("paired", "pad_id", "padded_length", "definition")
_PRETRAINED_MAX_LENGTH = 256


class Tokenizer:
    """Turns texts, or `(text, pair)` tuples, into token ids. Make one with `fit`, `from_pretrained` or `load`.

    Attributes:
        vocabulary_size: The number of token ids, for an embedding layer.
        pad_id: The id of the padding. It is 0 after `fit`, which suits `Embedding(mask_zero=True)`.
        max_length: The most tokens that are kept of a text.
        padded_length: A call pads to at least this many tokens. After `fit`, those of the longest training text.
        paired: Whether it takes pairs.
    """

    def __init__(self, inner: text_tokenizer.Tokenizer) -> None:
        self._inner = inner
        self.vocabulary_size, self.pad_id, self.paired = inner.vocabulary_size, inner.pad_id, inner.paired
        self.max_length, self.padded_length = inner.truncation.max_length, inner.padded_length

    @classmethod
    def fit(
        cls,
        texts: Texts,
        *,
        vocabulary_size: int = 50_000,
        min_count: int = 2,
        max_length: int = 512,
        long_text: str = "head",
        lowercase: bool = True,
        fold_spellings: bool = True,
        fold_accents: bool | str = "auto",
        characters: bool = False,
    ) -> Self:
        """Learn a vocabulary, as training does. The keywords are settings, and `characters` is `tokenizer`'s choice."""
        if not (rows := as_texts(texts, "texts")):
            raise InputError("There are no texts to learn a vocabulary from. Pass the training texts.")
        settings = _settings(
            vocabulary_size=vocabulary_size,
            min_count=min_count,
            max_length=max_length,
            long_text=long_text,
            lowercase=lowercase,
            fold_spellings=fold_spellings,
            fold_accents=fold_accents,
            tokenizer="characters" if characters else "auto",
        )
        paired = not isinstance(rows[0], str)
        fitted = Initialization(settings, paired, choose_rules(settings, rows)).tokenizer(rows)
        longest = int(np.diff(fitted.encode(rows).offsets).max())
        return cls(text_tokenizer.Tokenizer(fitted.definition, fitted.truncation, paired, padded_length=longest))

    @classmethod
    def from_pretrained(
        cls,
        name: str | os.PathLike[str],
        *,
        paired: bool = False,
        max_length: int | None = None,
        long_text: str = "head",
        prompt: str | None = None,
    ) -> Self:
        """The tokenizer of an encoder's checkpoint: a folder, or `NAME[@REVISION]` on the Hugging Face hub.

        It adds the checkpoint's own `prompt` unless another is given. `max_length` is 256 if the encoder allows that.
        """
        # Imported here so that `fit` and `load` do not wait for the hub library.
        require_full_install("Tokenizer.from_pretrained", ("huggingface_hub", "ml_dtypes"))
        from textclf.checkpoints.checkpoint import Pretrained

        checkpoint = Pretrained.open(os.fspath(name), prompt)
        positions = checkpoint.architecture["max_positions"] - checkpoint.architecture["position_offset"]
        max_length = min(positions, _PRETRAINED_MAX_LENGTH) if max_length is None else max_length
        truncation = Truncation.of(_settings(max_length=max_length, long_text=long_text))
        if max_length > positions:
            raise SettingsError(f"{name} reads at most {positions} tokens, but max_length is {max_length}. Lower it.")
        return cls(text_tokenizer.Tokenizer(checkpoint.tokenizer_definition, truncation, paired, checkpoint.pad_id))

    def __call__(self, texts: Texts) -> dict[str, np.ndarray]:
        """`token_ids`, `padding_mask` and, for pairs, `segment_ids`: a row for each text, padded on the right."""
        store = self._encode(as_texts(texts, "texts"))
        return store.padded(np.arange(len(store)))

    def dataset(
        self,
        texts: Texts,
        y: ArrayLike | None = None,
        *,
        batch_size: int = 64,
        sample_weight: ArrayLike | None = None,
        shuffle: bool | None = None,
        seed: int = 0,
    ) -> "keras.utils.PyDataset":
        """Batches for `fit`, `evaluate` or `predict`, each padded only as far as its own texts need.

        With `y`, the targets that the loss takes, each epoch shuffles the rows and groups them by length. Without it,
        or with `shuffle=False`, they keep their order, as `predict` needs.
        """
        require_full_install("Tokenizer.dataset", ("keras",))
        from textclf.networks.batches import TokenBatches

        if not (rows := as_texts(texts, "texts")):
            raise InputError("There are no texts to make batches of. Pass at least one.")
        if y is None and sample_weight is not None:
            raise InputError("sample_weight needs y. Pass the targets too.")
        settings = _settings(batch_size=batch_size, seed=seed)
        columns = [] if y is None else [_as_targets(y, len(rows))]
        columns += [] if sample_weight is None else [as_weights(sample_weight, len(rows)).astype(np.float32)]
        return TokenBatches(
            replace(self._encode(rows), padded_length=1),
            columns,
            batch_size=settings.batch_size,
            max_length=self.max_length,
            seed=settings.seed if (y is not None if shuffle is None else shuffle) else None,
        )

    def tokenize(self, text: Text) -> list[str]:
        """The tokens of one text, to look at."""
        return self._inner.tokenize(as_texts([text], "text")[0])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one JSON file: `path`, or `textclf-tokenizer.json` in it if it is a folder."""
        write_atomic(_file(path), json.dumps(self.__getstate__(), ensure_ascii=False).encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The tokenizer that `save` wrote to `path`."""
        file, remedy = _file(path), "Give the path that Tokenizer.save wrote."
        try:
            state = json.loads(file.read_bytes())
        except OSError as error:
            raise InputError(f"{file} cannot be read ({error.strerror}). {remedy}") from None
        except ValueError as error:
            raise InputError(f"{file} is not valid JSON ({error}). {remedy}") from None
        if not isinstance(state, dict) or state.get("format") != _FORMAT_NAME:
            raise InputError(f"{file} is no tokenizer of textclf's. {remedy} For a checkpoint, use from_pretrained.")
        require_known_version(file, state.get("format_version"))
        return cls(_from_state(state))

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": _FORMAT_NAME,
            "format_version": FORMAT_VERSION,
            "truncation": asdict(self._inner.truncation),
            **{name: getattr(self._inner, name) for name in _SAVED_FIELDS},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Tokenizer.__init__(self, _from_state(state))

    def __repr__(self) -> str:
        return f"Tokenizer(vocabulary_size={self.vocabulary_size}, max_length={self.max_length}, paired={self.paired})"

    def _encode(self, texts: Sequence[Text]) -> TokenStore:
        if texts and isinstance(texts[0], str) == self.paired:
            takes, given = ("pairs", "single texts") if self.paired else ("single texts", "pairs")
            raise InputError(
                f"This tokenizer takes {takes}, but these are {given}. Fit it on texts of this form, or pass "
                f"paired={not self.paired} to from_pretrained."
            )
        store = self._inner.encode(texts)
        warn_all(self._inner.truncation_findings(store.truncated_rows, len(texts)))
        return store


def _settings(**values: object) -> Settings:
    if values.get("long_text") == "windows":
        raise SettingsError("A Tokenizer gives one row for each text, so long_text must be head or head_tail.")
    return recipe.resolve("cnn", values)


def _from_state(state: dict[str, Any]) -> text_tokenizer.Tokenizer:
    fields = {name: state[name] for name in _SAVED_FIELDS}
    return text_tokenizer.Tokenizer(truncation=Truncation(**state["truncation"]), **fields)


def _file(path: str | os.PathLike[str]) -> Path:
    return Path(path) / _FILE_IN_FOLDER if Path(path).is_dir() else Path(path)


def _as_targets(y: ArrayLike, row_count: int) -> np.ndarray:
    targets = np.asarray(y)
    if targets.dtype.kind not in "biuf":
        raise InputError(
            "y must hold numbers, as a Keras loss takes them. For labels that are strings, use "
            "classes, y = numpy.unique(labels, return_inverse=True)."
        )
    if targets.shape[:1] != (row_count,):
        raise InputError(f"There are {row_count} texts, but y has shape {targets.shape}. Give each text its target.")
    return targets
