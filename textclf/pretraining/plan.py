"""Checks, tokenizes and mines a corpus, before TensorFlow is imported or anything is written."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from textclf import recipe
from textclf.data.cache.corpus import CachedCorpus
from textclf.data.cache.split import Split
from textclf.data.cache.stream import Stream
from textclf.data.dataset import Dataset
from textclf.data.examples import Examples
from textclf.data.row_facts import text_keys
from textclf.errors import InputError, SettingsError
from textclf.findings import Finding
from textclf.model.records import Fingerprint
from textclf.pretraining.masking import Masker
from textclf.pretraining.mining import Objective, Table, mine
from textclf.readers import text_part
from textclf.settings import FROM_SCRATCH, Settings
from textclf.text.tokenizer import Tokenizer
from textclf.text.vocabulary import BLANK, MASK
from textclf.training.planning.fingerprint import digest, run_fingerprint
from textclf.training.planning.initialization import Initialization, find_initialization
from textclf.training.planning.sampled import cached_tokens

logger = logging.getLogger("textclf")

# These take the place of the values in the ernie recipe.
_DEFAULTS = {"long_text": "windows", "max_windows": 1000, "max_length": 128, "validation_fraction": 0.02}
_FROM_A_CHECKPOINT = {"freeze_layers": 0}
_FROM_SCRATCH = {"batch_size": 64, "learning_rate": 0.002, "min_epochs": 10, "min_steps": 1500}
_FOR_CLASSIFIERS = (
    "class_weight",
    "label_smoothing",
    "monitor",
    "refit",
    "trainer",
    "max_rows",
    "inverse_penalty",
    "calibrate",
    "doubt_new_words",
)
_MASK_TOKENS = (MASK, "<mask>")
_MIN_VALIDATION_SEQUENCES = 10
_MAX_VALIDATION_TEXTS = 1000
# Mining takes some 30 times the memory of its text.
_MINED_SHARE, _MINED_ROWS = 0.25, 100_000


@dataclass(frozen=True)
class PretrainingPlan:
    """Here a row is a sequence: a text, or one window of a long text."""

    initialization: Initialization
    objective: Objective
    tokenizer: Tokenizer
    masker: Masker
    training_rows: np.ndarray
    validation_rows: np.ndarray
    tables: dict[str, Table]
    findings: list[Finding]
    # Each row's text, and where a text is in the user's file.
    owners: np.ndarray
    text_place: Callable[[int], str]
    # For a corpus too large for memory: all of it, of which the rows above are a sample.
    stream: Stream | None = None

    @property
    def settings(self) -> Settings:
        return self.initialization.settings

    def place(self, row: int) -> str:
        """Where a row of the training loop is."""
        if self.stream:
            starts = self.stream.tokens.store().row_starts
            return self.stream.corpus.place(row if starts is None else int(np.searchsorted(starts, row, "right")) - 1)
        return self.text_place(int(self.owners[row]))

    def describe(self) -> str:
        tokens = self.masker.store.lengths(self.training_rows).sum()
        held_out = f"{len(self.validation_rows):,} more validate" if len(self.validation_rows) else "none validate"
        if self.stream:
            return f"{len(self.stream.split):,} streamed sequences; {held_out}"
        return f"{len(self.training_rows):,} sequences of {tokens:,} tokens in all; {held_out}"

    def fingerprint(self) -> Fingerprint:
        store, objective = self.masker.store, self.objective
        texts = self.stream.corpus.content_digest if self.stream else digest(store.ids, store.offsets)
        data = {"texts": texts, "tokens": texts, "word lists": digest(objective.phrases, objective.seed_words)}
        if BLANK in self.tokenizer.definition and not self.stream:
            # A run of an earlier release has "texts" alone, from a tokenizer that still had the private tokens.
            del data["texts"]
        return run_fingerprint(self.initialization, data, objective=objective.name)


def pretraining_settings(overrides: Mapping[str, object]) -> Settings:
    if unused := [key for key in _FOR_CLASSIFIERS if key in overrides]:
        raise SettingsError(
            f"{unused[0]} is a setting of classifiers, and has no effect on pre-training. Leave it out."
        )
    if overrides.get("kept_layers", 1) != 1:
        raise SettingsError("Pre-training writes a whole checkpoint. Leave kept_layers out, and give it to train.")
    own = _FROM_SCRATCH if overrides.get("pretrained") == FROM_SCRATCH else _FROM_A_CHECKPOINT
    return recipe.resolve("ernie", {**_DEFAULTS, **own, **overrides})


def plan_pretraining(settings: Settings, objective: Objective, data: Dataset) -> PretrainingPlan:
    """Of a cached corpus, a sample is mined for phrases and sentiment words, and gives the validation rows."""
    rows, sample = data.sample(settings.stream_megabytes * _MINED_SHARE, _MINED_ROWS, settings.seed)
    texts = [text_part(text) for text in sample.rows.texts]
    if not any(text.strip() for text in texts):
        raise InputError(f"{sample.name}: there is no text to pre-train on. Check the text column.")
    initialization = find_initialization(settings, texts)
    sizes = initialization.architecture
    if sizes.get("embedding_dim", sizes.get("hidden_dim")) != sizes.get("hidden_dim"):
        raise SettingsError(
            f"The token vectors of {settings.pretrained} are narrower than its states, which pre-training does not "
            "support. Fine-tune it as it is, or choose another checkpoint."
        )
    if not isinstance(data, CachedCorpus):
        return _plan(initialization, objective, initialization.tokenizer(texts, reserved=[MASK]), texts, sample)
    tokens = cached_tokens(initialization, data, (MASK,))
    plan = _plan(initialization, objective, tokens.tokenizer, texts, sample)
    if objective.name != "tokens" and len(rows) < len(data):
        logger.info("That is from a random %s of the %s texts. All are trained on.", f"{len(rows):,}", f"{len(data):,}")
    store = tokens.store()
    held_out = rows[np.unique(plan.owners[plan.validation_rows])]
    split = Split.of(data, held_out, (tokens.entry.folder.name, store.sequences))
    findings = tokens.tokenizer.truncation_findings(store.truncated_rows, len(store))
    findings += [item for item in plan.findings if item.code not in {other.code for other in findings}]
    masker = replace(plan.masker, vocabulary=np.setdiff1d(tokens.entry["present"], plan.masker.special_ids))
    return replace(plan, masker=masker, findings=findings, stream=Stream(data, tokens, split))


def _plan(
    initialization: Initialization, objective: Objective, tokenizer: Tokenizer, texts: list[str], data: Examples
) -> PretrainingPlan:
    settings = initialization.settings
    mask_id = next((index for token in _MASK_TOKENS if (index := tokenizer.token_id(token)) is not None), None)
    if mask_id is None:
        raise SettingsError(f"The tokenizer of {settings.pretrained} has no mask token. Choose another checkpoint.")
    windows = tokenizer.encode(texts)
    store, owners = replace(windows, row_starts=None), windows.owners(np.arange(len(texts)))
    mined = mine(objective, texts, data.name, tokenizer, store)
    special_ids = sorted({*tokenizer.special_ids, mask_id})
    vocabulary = np.setdiff1d(store.ids, special_ids)
    if len(vocabulary) < 2:
        raise InputError(
            f"{data.name}: the tokenizer finds fewer than two different known tokens, so there is nothing to predict. "
            "Check the text column, or choose a checkpoint for the texts' language."
        )
    masker = Masker(store, mined.levels, mined.lexicon, special_ids, mask_id, settings.seed, vocabulary, mined.pair_ids)
    held_out = _held_out(settings, text_keys(texts))[owners]
    held_out &= held_out.sum() >= _MIN_VALIDATION_SEQUENCES
    return PretrainingPlan(
        initialization=initialization,
        objective=objective,
        tokenizer=tokenizer,
        masker=masker,
        training_rows=np.flatnonzero(~held_out),
        validation_rows=np.flatnonzero(held_out),
        tables=mined.tables,
        findings=[*tokenizer.truncation_findings(windows.truncated_rows, len(windows)), *mined.findings],
        owners=owners,
        text_place=data.place,
    )


def _held_out(settings: Settings, keys: np.ndarray) -> np.ndarray:
    """For each text, whether it validates. Copies of a text stay on one side."""
    distinct = np.unique(keys)
    count = min(int(settings.validation_fraction * len(distinct)), _MAX_VALIDATION_TEXTS)
    return np.isin(keys, np.random.default_rng(settings.seed).permutation(distinct)[:count])
