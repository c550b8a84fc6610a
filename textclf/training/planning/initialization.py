"""What a run starts from: nothing, a published checkpoint, word vectors, or a member of a trained model."""

import heapq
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
from textclf.text import rules
from textclf.text.fitting import fit_definition, grown_definition, is_fitted
from textclf.text.normalizer import Rules, choose_rules, normalizer
from textclf.text.tokenizer import Tokenizer
from textclf.text.truncation import Truncation
from textclf.text.windows import MEAN, WindowPooling

if TYPE_CHECKING:
    from textclf.checkpoints.checkpoint import Pretrained
    from textclf.checkpoints.encoder_table import ListedEncoder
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
_ROWS_TO_PROBE_FROM, _PROBE_LAYERS = 300, (0.33, 0.67)
_ROWS_FOR_A_PLAIN_ENCODER, _ROWS_PER_LABEL_FOR_IT = 300, 20
_LONGEST_TEXTS_TO_TRY = 100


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
        settings, encoder = self.settings, self.kept_encoder
        sizes = Architecture(**encoder.architecture) if encoder else Architecture()
        if encoder and self.encoder and (shares := settings.network.get("inner_layers")) is not None:
            sizes["inner_layers"] = [depth for depth in inner_depths(shares, self.encoder) if depth < sizes["layers"]]
        if encoder and settings.long_text == "windows" and settings.learn_pooling:
            # This is where the learning starts.
            sizes["window_pooling"] = MEAN._asdict()
        return {**sizes, "paired": True} if self.paired else sizes

    @property
    def kept_encoder(self) -> "Pretrained | None":
        """The encoder without the blocks above `kept_layers`."""
        if self.earlier or not self.encoder:
            return self.encoder
        share = self.settings.network.get("kept_layers", 1)
        return self.encoder.with_lower_blocks(max(1, round(share * self.encoder.architecture["layers"])))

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

    def with_settings(self, settings: Settings, texts: Sequence[Text]) -> "Initialization":
        """The same checkpoint, for another recipe."""
        return _checked(replace(self, settings=settings), texts)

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
        tokenizer = Tokenizer(definition, Truncation.of(self.settings), self.paired, pad_id)
        return tokenizer.with_pooling(WindowPooling.of(self.architecture))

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
            _check_for_a_search(name)
        return _checked(Initialization(settings, paired, text_rules), texts)
    findings: list[Finding] = []
    if name == "auto":
        listed, findings = _default_checkpoint(settings, texts, truth if settings.takes_encoder else None)
        is_whole = settings.network.get("kept_layers") == 1
        network = settings.network | ({"kept_layers": listed.kept_layers} if is_whole else {})
        name, settings = listed.name, settings.model_copy(update={"pretrained": listed.name, "network": network})
    if not settings.takes_encoder:
        table = _token_table(name)
        table = table.pruned(_parts(texts), settings.prune_vocabulary) if settings.prune_vocabulary else table
        return Initialization(settings, paired, text_rules, token_table=table, findings=findings)
    encoder = open_encoder(name, settings, texts)
    if encoder.prompt:
        logger.info("Each text gets the prompt %r. The setting prompt changes it.", encoder.prompt)
    return _checked(Initialization(settings, paired, text_rules, encoder, findings=findings), texts)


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
    return sorted({round(share * layers) for share in shares} - {layers}) if checkpoint.has_keras_form else []


def suits_a_plain_encoder(settings: Settings, row_count: int, label_count: int) -> bool:
    """Whether an encoder of one language, with no training on sentences, can serve: see `encoders_for`."""
    return settings.doubt_new_words and row_count > max(_ROWS_FOR_A_PLAIN_ENCODER, _ROWS_PER_LABEL_FOR_IT * label_count)


def _check_for_a_search(name: str) -> None:
    from textclf.checkpoints.hub import local_folder
    from textclf.checkpoints.weight_files import files_in, graph_among

    if not graph_among(files_in(local_folder(name, any_family=True))):
        _token_table(name)


def _token_table(name: str) -> "TokenTable":
    from textclf.checkpoints.token_table import TokenTable

    return TokenTable.open(name)


def _default_checkpoint(
    settings: Settings, texts: Sequence[Text], truth: LabelMatrix | None
) -> "tuple[ListedEncoder, list[Finding]]":
    """With labels, the best of the encoders for the texts' language. Without, the quickest."""
    from textclf.checkpoints.encoder_table import encoders_for
    from textclf.encoders.choice import best_encoder, fetch
    from textclf.encoders.encoder import Encoder

    for_a_head = truth is not None and suits_a_plain_encoder(settings, len(texts), len(truth.names))
    listed = encoders_for([text_part(text) for text in texts], for_a_head=for_a_head)[: 1 if truth is None else None]
    (names, findings), by_name = fetch(listed), {item.name: item for item in listed}
    if truth is None or len(names) == 1:
        message = "Chose the checkpoint %s for the language of the texts. %s names another."
        logger.info(message, names[0], option("pretrained"))
        return by_name[names[0]], findings
    rows = np.sort(np.random.default_rng(settings.seed).permutation(len(texts))[:_ROWS_TO_PROBE_FROM])
    # The command's own process must not start TensorFlow.
    long_text = "windows" if settings.long_text == "auto" else settings.long_text
    probing = settings.model_copy(update={"device": "cpu", "long_text": long_text})
    shares, sample = settings.network.get("inner_layers", _PROBE_LAYERS), [texts[row] for row in rows]
    checkpoints = [open_encoder(name, probing, sample) for name in names]
    encoders = [Encoder(checkpoint, probing, sample, inner_depths(shares, checkpoint)) for checkpoint in checkpoints]
    best = best_encoder(encoders, truth.subset(rows), np.arange(len(rows)), settings.seed, len(texts))
    return by_name[best.checkpoint.name], findings


def _checked(initialization: Initialization, texts: Sequence[Text]) -> Initialization:
    """Refuses what the encoder cannot do, and decides how long texts are read."""
    settings, encoder = initialization.settings, initialization.encoder
    if encoder and (settings.trainer != "head" or settings.network.get("kept_layers", 1) < 1):
        encoder.require_keras_form()
    sizes = {**settings.network, **initialization.architecture}
    longest = sizes.get("max_positions", settings.max_length) - sizes.get("position_offset", 0)
    if settings.max_length > longest:
        raise SettingsError(
            f"The encoder reads at most {longest} tokens, but max_length is {settings.max_length}. "
            "Lower it, and set long_text=windows for longer texts."
        )
    if settings.long_text != "auto":
        return initialization
    long_text = "windows" if _cuts_some(initialization, texts) else "head"
    return replace(initialization, settings=settings.model_copy(update={"long_text": long_text}))


def _cuts_some(initialization: Initialization, texts: Sequence[Text]) -> bool:
    longest = heapq.nlargest(_LONGEST_TEXTS_TO_TRY, texts, key=lambda text: len("".join(text)))
    if encoder := initialization.encoder:
        tokenizer = initialization.tokenizer_from(encoder.tokenizer_definition, encoder.pad_id)
        return tokenizer.encode(longest).truncated_rows > 0
    # No vocabulary has been fitted yet, but a word is at least one token.
    return any(len(rules.UNIT.findall(text_part(text))) > initialization.settings.max_length for text in longest)
