"""What a run starts from: nothing, a published checkpoint, or word vectors."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textclf.errors import SettingsError
from textclf.pretrained.vectors import WordVectors
from textclf.readers import Text, text_part
from textclf.settings import FROM_SCRATCH, Settings
from textclf.text.cutting import Cutting
from textclf.text.fitting import fit_definition
from textclf.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from textclf.pretrained.checkpoint import Pretrained

logger = logging.getLogger("textclf")

_RATE_FROM_SCRATCH = 0.003
# Wider encoders need smaller steps. For single texts this gives 1e-4 for MiniLM and 5e-5 for BERT-base.
_RATE_TIMES_WIDTH = 0.0384
# An encoder has yet to learn how the texts of a pair relate, so it must move further, and its frozen features make a
# poor guide. Encoders of BERT-base's width and more keep their rate: they are known to diverge at higher ones.
_PAIR_RATE_FACTOR = 3
_PAIR_HEAD_FACTOR = 0.03
_BASE_WIDTH = 768


@dataclass(frozen=True)
class Start:
    """In `settings`, a checkpoint that was chosen automatically has its name."""

    settings: Settings
    paired: bool
    checkpoint: "Pretrained | None" = None
    vectors: WordVectors | None = None

    @property
    def encoder(self) -> "Pretrained | None":
        """The checkpoint, if the network is its encoder and does not only take its token vectors."""
        return self.checkpoint if self.settings.takes_encoder else None

    @property
    def architecture(self) -> dict[str, Any]:
        """The builder's keywords that are not settings."""
        return (self.encoder.architecture if self.encoder else {}) | ({"paired": True} if self.paired else {})

    @property
    def learning_rate(self) -> float:
        if self.settings.learning_rate or not self.encoder:
            return self.settings.learning_rate or _RATE_FROM_SCRATCH
        width: int = self.architecture["hidden_dim"]
        return _RATE_TIMES_WIDTH / width * (_PAIR_RATE_FACTOR if self.paired and width < _BASE_WIDTH else 1)

    @property
    def inverse_penalty(self) -> float:
        """That of the head on frozen features, be it the model's own or the start of fine-tuning."""
        fine_tunes_pairs = self.paired and self.settings.trainer != "head"
        return self.settings.inverse_penalty * (_PAIR_HEAD_FACTOR if fine_tunes_pairs else 1)

    @property
    def features_key(self) -> tuple[str, Cutting]:
        """Runs with the same key get the same features from their frozen encoders."""
        return self.settings.pretrained, Cutting.of(self.settings)

    def tokenizer(self, training_texts: Sequence[Text], reserved: Sequence[str] = ()) -> Tokenizer:
        if self.checkpoint:
            return self.tokenizer_of(self.checkpoint.tokenizer_definition, self.checkpoint.pad_id)
        return self.tokenizer_of(fit_definition(training_texts, **self.fitting_options(reserved)))

    def tokenizer_of(self, definition: str, pad_id: int = 0) -> Tokenizer:
        return Tokenizer(definition, Cutting.of(self.settings), self.paired, pad_id)

    def fitting_options(self, reserved: Sequence[str]) -> dict[str, Any]:
        """The keywords of `fit_definition`."""
        return {
            "cutting": Cutting.of(self.settings),
            "kind": self.settings.tokenizer,
            "vocabulary_size": self.settings.vocabulary_size,
            "min_count": self.settings.min_count,
            "reserved": list(reserved),
            "more_words": list(self.vectors.words) if self.vectors else [],
        }


def find_start(settings: Settings, texts: Sequence[Text]) -> Start:
    """Downloads and checks the checkpoint or the vectors, if there are any."""
    paired, name, searching = not isinstance(texts[0], str), settings.pretrained, settings.trainer == "search"
    if (path := Path(name).expanduser()).is_file() and settings.starts_pretrained and not settings.takes_encoder:
        cutting = Cutting.of(settings)
        parts = (cutting.characters(part)[0] for text in texts for part in ([text] if isinstance(text, str) else text))
        return Start(settings, paired, vectors=WordVectors.read(path, parts, settings.vocabulary_size))
    if searching:
        # A search fetches its own choice only if there is time to use it. The user's choice is checked now.
        if name not in ("auto", FROM_SCRATCH) and not path.is_file():
            _checkpoint(name, texts)
        return Start(settings, paired)
    checkpoint = _checkpoint(name, texts) if settings.starts_pretrained else None
    if checkpoint:
        settings = settings.model_copy(update={"pretrained": checkpoint.name})
    start = Start(settings, paired, checkpoint)
    sizes = settings.network | start.architecture
    longest = sizes.get("max_positions", settings.max_length) - sizes.get("position_offset", 0)
    if settings.max_length > longest:
        raise SettingsError(
            f"The encoder reads at most {longest} tokens, but max_length is {settings.max_length}. "
            "Lower it, and set long_text=windows for longer texts."
        )
    return start


def _checkpoint(name: str, texts: Sequence[Text]) -> "Pretrained":
    # Imported here so that a run from scratch does not wait for the hub library.
    from textclf.pretrained.checkpoint import Pretrained
    from textclf.pretrained.hub import default_checkpoint

    if name == "auto":
        name = default_checkpoint([text_part(text) for text in texts])
        logger.info("Chose the checkpoint %s for the language of the texts. --pretrained names another.", name)
    return Pretrained.open(name)
