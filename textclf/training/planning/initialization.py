"""What a run starts from: nothing, a published checkpoint, word vectors, or a member of a trained model."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from textclf.checkpoints.vectors import WordVectors
from textclf.data.label_matrix import LabelMatrix
from textclf.errors import SettingsError, option
from textclf.findings import Finding
from textclf.model.member import Member
from textclf.readers import Text, text_part
from textclf.settings import FROM_SCRATCH, Architecture, Settings
from textclf.text.fitting import fit_definition, grown_definition, is_fitted
from textclf.text.normalizer import Rules, choose_rules, normalizer
from textclf.text.tokenizer import Tokenizer
from textclf.text.truncation import Truncation

if TYPE_CHECKING:
    from textclf.checkpoints.checkpoint import Pretrained
    from textclf.checkpoints.token_table import TokenTable

logger = logging.getLogger("textclf")

_RATE_FROM_SCRATCH = 0.003
# Wider encoders need smaller steps. For single texts this gives 1e-4 for MiniLM and 5e-5 for BERT-base.
_RATE_TIMES_WIDTH = 0.0384
# An encoder has yet to learn how the texts of a pair relate, so it must move further, and its frozen features make a
# poor guide. Encoders of BERT-base's width and more keep their rate: they are known to diverge at higher ones.
_PAIR_RATE_FACTOR = 3
_PAIR_HEAD_FACTOR = 0.03
_BASE_WIDTH = 768
_ROWS_TO_PROBE_FROM, _PROBE_LENGTH, _PROBE_LAYERS = 300, 128, (0.33, 0.67)


@dataclass(frozen=True)
class Initialization:
    """Where the weights and the tokenizer come from. In `settings`, `pretrained=auto` is replaced by its choice."""

    settings: Settings
    paired: bool
    text_rules: Rules
    encoder: "Pretrained | None" = None
    token_table: "TokenTable | None" = None
    vectors: WordVectors | None = None
    earlier: Member | None = None
    findings: list[Finding] = field(default_factory=list)

    @property
    def checkpoint(self) -> "Pretrained | TokenTable | None":
        """What the tokenizer comes from, unless it is fitted."""
        return self.encoder or self.token_table

    @property
    def architecture(self) -> Architecture:
        if self.earlier:
            return self.earlier.architecture
        sizes = self.encoder.architecture if self.encoder else Architecture()
        if self.encoder and (shares := self.settings.network.get("inner_layers")) is not None:
            sizes = {**sizes, "inner_layers": inner_depths(shares, self.encoder)}
        if self.encoder and (share := self.settings.network.get("kept_layers", 1)) < 1:
            sizes = _lower_blocks(sizes, max(1, round(share * sizes["layers"])))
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

    def with_settings(self, settings: Settings) -> "Initialization":
        """The same checkpoint, for another recipe."""
        return _checked_max_length(replace(self, settings=settings))

    def tokenizer(self, training_texts: Sequence[Text], reserved: Sequence[str] = ()) -> Tokenizer:
        if self.checkpoint:
            return self.tokenizer_from(self.checkpoint.tokenizer_definition, self.checkpoint.pad_id)
        known = self.earlier.tokenizer if self.earlier else None
        if isinstance(known, Tokenizer) and not is_fitted(known.definition):
            return known
        definition = fit_definition(training_texts, **self.vocabulary_options(reserved))
        if isinstance(known, Tokenizer):
            definition = grown_definition(known.definition, definition, self.settings.vocabulary_size)
        return self.tokenizer_from(definition)

    def tokenizer_from(self, definition: str, pad_id: int = 0) -> Tokenizer:
        return Tokenizer(definition, Truncation.of(self.settings), self.paired, pad_id)

    def vocabulary_options(self, reserved: Sequence[str]) -> dict[str, Any]:
        """The keywords of `fit_definition`."""
        return {
            "truncation": Truncation.of(self.settings),
            "kind": self.settings.tokenizer,
            "vocabulary_size": self.settings.vocabulary_size,
            "min_count": self.settings.min_count,
            "text_rules": self.text_rules,
            "reserved": list(reserved),
            "more_words": list(self.vectors.words) if self.vectors else [],
        }


def find_initialization(settings: Settings, texts: Sequence[Text], truth: LabelMatrix | None = None) -> Initialization:
    """Downloads and checks the checkpoint or the vectors, if there are any. The labels help to choose an encoder."""
    paired, name, searching = not isinstance(texts[0], str), settings.pretrained, settings.trainer == "search"
    text_rules = choose_rules(settings, texts)
    if (path := Path(name).expanduser()).is_file() and settings.starts_pretrained and not settings.takes_encoder:
        truncation = Truncation.of(settings)
        parts = (truncation.characters(part)[0] for part in _parts(texts))
        vectors = WordVectors.read(path, parts, settings.vocabulary_size, normalizer(text_rules))
        return Initialization(settings, paired, text_rules, vectors=vectors, findings=vectors.findings())
    if searching or not settings.starts_pretrained:
        # A search fetches its own choice only if there is time to use it. The user's choice is checked now.
        if name not in ("auto", FROM_SCRATCH) and not path.is_file():
            _token_table(name)
        return _checked_max_length(Initialization(settings, paired, text_rules))
    findings: list[Finding] = []
    if name == "auto":
        name, findings = _default_checkpoint(settings, texts, truth if settings.takes_encoder else None)
        settings = settings.model_copy(update={"pretrained": name})
    if not settings.takes_encoder:
        table = _token_table(name)
        table = table.pruned(_parts(texts), settings.prune_vocabulary) if settings.prune_vocabulary else table
        return Initialization(settings, paired, text_rules, token_table=table, findings=findings)
    encoder = open_encoder(name, settings, texts)
    if encoder.prompt:
        logger.info("Each text gets the prompt %r. The setting prompt changes it.", encoder.prompt)
    return _checked_max_length(Initialization(settings, paired, text_rules, encoder, findings=findings))


def going_on_from(member: Member, settings: Settings, run: Initialization) -> Initialization:
    """`run` is the initialization of the run as a whole."""
    encoder = None
    if settings.takes_encoder:
        from textclf.encoders.trained_encoder import TrainedEncoder

        encoder = TrainedEncoder.of(member)
    bag = member.weights_by_path().get("ngrams/embeddings") if isinstance(member.tokenizer, Tokenizer) else None
    if bag is not None and "ngram_buckets" in settings.network:
        # A larger vocabulary would otherwise get more of them, and its pairs other rows.
        buckets = len(bag) - cast(Tokenizer, member.tokenizer).vocabulary_size
        settings = settings.model_copy(update={"network": {**settings.network, "ngram_buckets": buckets}})
    return Initialization(settings, run.paired, run.text_rules, encoder, earlier=member)


def open_encoder(name: str, settings: Settings, texts: Sequence[Text]) -> "Pretrained":
    # Imported here so that a run from scratch does not wait for the hub library.
    from textclf.checkpoints.checkpoint import Pretrained

    checkpoint = Pretrained.open(name, settings.prompt, sentence_modules=settings.sentence_modules)
    return checkpoint.pruned(_parts(texts), settings.prune_vocabulary) if settings.prune_vocabulary else checkpoint


def _parts(texts: Sequence[Text]) -> list[str]:
    return [part for text in texts for part in ([text] if isinstance(text, str) else text)]


def inner_depths(shares: Sequence[float], checkpoint: "Pretrained") -> list[int]:
    """The numbers of blocks that these shares of the encoder's depth come to."""
    layers = checkpoint.architecture["layers"]
    return sorted({round(share * layers) for share in shares} - {layers})


def _lower_blocks(sizes: Architecture, layers: int) -> Architecture:
    """The checkpoint's own pooling was trained for its last block, so a lower one's states are averaged."""
    if layers == sizes["layers"]:
        return sizes
    kept = {key: value for key, value in sizes.items() if key not in ("projections", "unpooled_tokens")}
    inner = [depth for depth in sizes.get("inner_layers", ()) if depth < layers]
    return cast(Architecture, kept | {"layers": layers, "pooling": "mean", "inner_layers": inner})


def _token_table(name: str) -> "TokenTable":
    from textclf.checkpoints.token_table import TokenTable

    return TokenTable.open(name)


def _default_checkpoint(
    settings: Settings, texts: Sequence[Text], truth: LabelMatrix | None
) -> tuple[str, list[Finding]]:
    """With labels, the best of the encoders for the texts' language. Without, the quickest."""
    from textclf.checkpoints.encoder_table import encoders_for
    from textclf.encoders.choice import best_encoder, fetch
    from textclf.encoders.encoder import Encoder

    names, findings = fetch(encoders_for([text_part(text) for text in texts])[: 1 if truth is None else None])
    if truth is None or len(names) == 1:
        message = "Chose the checkpoint %s for the language of the texts. %s names another."
        logger.info(message, names[0], option("pretrained"))
        return names[0], findings
    rows = np.sort(np.random.default_rng(settings.seed).permutation(len(texts))[:_ROWS_TO_PROBE_FROM])
    # The command's own process must not start TensorFlow, and the last positions matter little here.
    probing = settings.model_copy(update={"device": "cpu", "max_length": min(settings.max_length, _PROBE_LENGTH)})
    shares, sample = settings.network.get("inner_layers", _PROBE_LAYERS), [texts[row] for row in rows]
    checkpoints = [open_encoder(name, probing, sample) for name in names]
    encoders = [Encoder(checkpoint, probing, sample, inner_depths(shares, checkpoint)) for checkpoint in checkpoints]
    return best_encoder(encoders, truth.subset(rows), np.arange(len(rows)), settings.seed).checkpoint.name, findings


def _checked_max_length(initialization: Initialization) -> Initialization:
    settings = initialization.settings
    sizes = {**settings.network, **initialization.architecture}
    longest = sizes.get("max_positions", settings.max_length) - sizes.get("position_offset", 0)
    if settings.max_length > longest:
        raise SettingsError(
            f"The encoder reads at most {longest} tokens, but max_length is {settings.max_length}. "
            "Lower it, and set long_text=windows for longer texts."
        )
    return initialization
