"""What a run starts from: nothing, a published checkpoint, or word vectors."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from textclf.checkpoints.vectors import WordVectors
from textclf.errors import SettingsError
from textclf.readers import Text, text_part
from textclf.settings import FROM_SCRATCH, Architecture, Settings
from textclf.text.fitting import fit_definition
from textclf.text.normalizer import Rules, choose_rules, normalizer
from textclf.text.tokenizer import Tokenizer
from textclf.text.truncation import Truncation

if TYPE_CHECKING:
    from textclf.checkpoints.checkpoint import Pretrained

logger = logging.getLogger("textclf")

_RATE_FROM_SCRATCH = 0.003
# Wider encoders need smaller steps. For single texts this gives 1e-4 for MiniLM and 5e-5 for BERT-base.
_RATE_TIMES_WIDTH = 0.0384
# An encoder has yet to learn how the texts of a pair relate, so it must move further, and its frozen features make a
# poor guide. Encoders of BERT-base's width and more keep their rate: they are known to diverge at higher ones.
_PAIR_RATE_FACTOR = 3
_PAIR_HEAD_FACTOR = 0.03
_BASE_WIDTH = 768


class VocabularyOptions(TypedDict):
    """The keywords of `fit_definition`."""

    truncation: Truncation
    kind: str
    vocabulary_size: int
    min_count: int
    text_rules: Rules
    reserved: list[str]
    more_words: list[str]


@dataclass(frozen=True)
class Initialization:
    """Where the weights and the tokenizer come from. In `settings`, `pretrained=auto` is replaced by its choice."""

    settings: Settings
    paired: bool
    text_rules: Rules
    checkpoint: "Pretrained | None" = None
    vectors: WordVectors | None = None

    @property
    def encoder(self) -> "Pretrained | None":
        """The checkpoint, if the network is its encoder and does not only take its token vectors."""
        return self.checkpoint if self.settings.takes_encoder else None

    @property
    def architecture(self) -> Architecture:
        sizes = self.encoder.architecture if self.encoder else Architecture()
        return {**sizes, "paired": True} if self.paired else sizes

    @property
    def learning_rate(self) -> float:
        if self.settings.learning_rate or not self.encoder:
            return self.settings.learning_rate or _RATE_FROM_SCRATCH
        width = self.architecture["hidden_dim"]
        return _RATE_TIMES_WIDTH / width * (_PAIR_RATE_FACTOR if self.paired and width < _BASE_WIDTH else 1)

    @property
    def inverse_penalty(self) -> float:
        """scikit-learn's `C` for a head on frozen features, also the one that fine-tuning starts from."""
        fine_tunes_pairs = self.paired and self.settings.trainer != "head"
        return self.settings.inverse_penalty * (_PAIR_HEAD_FACTOR if fine_tunes_pairs else 1)

    def tokenizer(self, training_texts: Sequence[Text], reserved: Sequence[str] = ()) -> Tokenizer:
        if self.checkpoint:
            return self.tokenizer_from(self.checkpoint.tokenizer_definition, self.checkpoint.pad_id)
        return self.tokenizer_from(fit_definition(training_texts, **self.vocabulary_options(reserved)))

    def tokenizer_from(self, definition: str, pad_id: int = 0) -> Tokenizer:
        return Tokenizer(definition, Truncation.of(self.settings), self.paired, pad_id)

    def vocabulary_options(self, reserved: Sequence[str]) -> VocabularyOptions:
        return {
            "truncation": Truncation.of(self.settings),
            "kind": self.settings.tokenizer,
            "vocabulary_size": self.settings.vocabulary_size,
            "min_count": self.settings.min_count,
            "text_rules": self.text_rules,
            "reserved": list(reserved),
            "more_words": list(self.vectors.words) if self.vectors else [],
        }


def find_initialization(settings: Settings, texts: Sequence[Text]) -> Initialization:
    """Downloads and checks the checkpoint or the vectors, if there are any."""
    paired, name, searching = not isinstance(texts[0], str), settings.pretrained, settings.trainer == "search"
    text_rules = choose_rules(settings, texts)
    if (path := Path(name).expanduser()).is_file() and settings.starts_pretrained and not settings.takes_encoder:
        truncation = Truncation.of(settings)
        parts = (
            truncation.characters(part)[0] for text in texts for part in ([text] if isinstance(text, str) else text)
        )
        vectors = WordVectors.read(path, parts, settings.vocabulary_size, normalizer(text_rules))
        return Initialization(settings, paired, text_rules, vectors=vectors)
    if searching:
        # A search fetches its own choice only if there is time to use it. The user's choice is checked now.
        if name not in ("auto", FROM_SCRATCH) and not path.is_file():
            _checkpoint(name, texts)
        return Initialization(settings, paired, text_rules)
    checkpoint = _checkpoint(name, texts) if settings.starts_pretrained else None
    if checkpoint:
        settings = settings.model_copy(update={"pretrained": checkpoint.name})
    initialization = Initialization(settings, paired, text_rules, checkpoint)
    sizes = {**settings.network, **initialization.architecture}
    longest = sizes.get("max_positions", settings.max_length) - sizes.get("position_offset", 0)
    if settings.max_length > longest:
        raise SettingsError(
            f"The encoder reads at most {longest} tokens, but max_length is {settings.max_length}. "
            "Lower it, and set long_text=windows for longer texts."
        )
    return initialization


def _checkpoint(name: str, texts: Sequence[Text]) -> "Pretrained":
    # Imported here so that a run from scratch does not wait for the hub library.
    from textclf.checkpoints.checkpoint import Pretrained
    from textclf.checkpoints.hub import default_checkpoint

    if name == "auto":
        name = default_checkpoint([text_part(text) for text in texts])
        logger.info("Chose the checkpoint %s for the language of the texts. --pretrained names another.", name)
    return Pretrained.open(name)
