"""What a run starts from: nothing, or a published checkpoint."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from textclf.errors import SettingsError
from textclf.readers import Text, text_part
from textclf.settings import FROM_SCRATCH, Settings
from textclf.text.cutting import Cutting
from textclf.text.fitting import fit_definition
from textclf.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from textclf.pretrained.checkpoint import Pretrained

logger = logging.getLogger("textclf")

_RATE_FROM_SCRATCH = 0.003
# Wider encoders need smaller steps. This gives 1e-4 for MiniLM and 5e-5 for BERT-base.
_RATE_TIMES_WIDTH = 0.0384


@dataclass(frozen=True)
class Start:
    """In `settings`, a checkpoint that was chosen automatically has its name."""

    settings: Settings
    paired: bool
    checkpoint: "Pretrained | None" = None

    @property
    def architecture(self) -> dict[str, Any]:
        """The builder's keywords that are not settings."""
        return (self.checkpoint.architecture if self.checkpoint else {}) | ({"paired": True} if self.paired else {})

    @property
    def learning_rate(self) -> float:
        default = _RATE_TIMES_WIDTH / self.architecture["hidden_dim"] if self.checkpoint else _RATE_FROM_SCRATCH
        return self.settings.learning_rate or default

    def tokenizer(self, training_texts: Sequence[Text], reserved: Sequence[str] = ()) -> Tokenizer:
        settings = self.settings
        cutting = Cutting(settings.max_length, settings.long_text, settings.max_windows)
        if self.checkpoint:
            return Tokenizer(self.checkpoint.tokenizer_definition, cutting, self.paired, self.checkpoint.pad_id)
        definition = fit_definition(
            training_texts,
            cutting,
            kind=settings.tokenizer,
            vocabulary_size=settings.vocabulary_size,
            min_count=settings.min_count,
            reserved=reserved,
        )
        return Tokenizer(definition, cutting, self.paired)


def find_start(settings: Settings, texts: Sequence[Text]) -> Start:
    """Downloads and checks the checkpoint, if there is one."""
    checkpoint = None if settings.pretrained == FROM_SCRATCH else _checkpoint(settings.pretrained, texts)
    if checkpoint:
        settings = settings.model_copy(update={"pretrained": checkpoint.name})
    start = Start(settings, not isinstance(texts[0], str), checkpoint)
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
