"""`Limits`: the largest and the slowest model that a search may give, and the settings that keep within them."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from textclf.errors import SettingsError
from textclf.model.member import member_bytes
from textclf.model.model import Model
from textclf.model.storage.folder import to_files
from textclf.settings import Settings
from textclf.training.planning.plan import Plan
from textclf.training.strategies.auto.lineup import Lineup
from textclf.training.strategies.auto.trial import Trial
from textclf.training.trainers import ngram_update, token_features

if TYPE_CHECKING:
    from textclf.checkpoints.checkpoint import Pretrained

# What later candidates add to the manifest and to the records of the run.
_RECORD_BYTES = 40_000
_LEAST_NGRAMS, _LEAST_TOKENS = 200, 500
# A member's graph and its files' headers.
_FILE_BYTES = 12_000
_TOKEN_BYTES, _BAG_WIDTH, _NUMBERS_PER_BUCKET = 24, 16, 24
# Of a network's room, its tokens get at most this share. The rest is for its n-grams.
_TOKEN_SHARE = 0.6
# No other model is this many times as fast as the n-gram model, so past it nothing slow is worth training.
_HOPELESS_SPEEDUP = 8


class Limits:
    def __init__(self, plan: Plan) -> None:
        network = plan.settings.network
        self.max_megabytes: float = network["max_megabytes"]
        self.min_speed: float = network["min_speed"]
        self._labels, self._weight_bytes = len(plan.space.classes), 1 if network["int8"] else 4
        self._widths = [len(own.space.classes) for own in plan.by_target]
        # All of a model folder but its members.
        self._other_bytes = 0

    def __bool__(self) -> bool:
        return bool(self.max_megabytes or self.min_speed)

    def measure_folder(self, model: Model) -> None:
        """Learn, from the first candidate's model, what a folder holds besides its members."""
        self._other_bytes = sum(map(len, to_files(model).values())) - member_bytes(model.members) + _RECORD_BYTES
        if self._room < (least := _FILE_BYTES + _LEAST_NGRAMS * sum(map(self._ngram_bytes, self._widths))):
            raise self._refusal("max_megabytes", (self._other_bytes + least) / 1e6)

    def megabytes(self, lineup: Lineup) -> float:
        return lineup.megabytes + self._other_bytes / 1e6

    def has_room_for(self, lineup: Lineup) -> bool:
        return not self.max_megabytes or self.megabytes(lineup) <= self.max_megabytes

    def allow(self, lineup: Lineup) -> bool:
        return self.has_room_for(lineup) and lineup.texts_per_second >= self.min_speed

    def rule_out(self, encoder: "Pretrained") -> bool:
        """Whether it is too large even with only half of its blocks."""
        sizes = encoder.architecture
        table = sizes["vocabulary_size"] * sizes.get("embedding_dim", sizes["hidden_dim"])
        return self._weight_bytes * (table + encoder.block_weights / 2) > self._room

    def are_hopeless(self, trials: list[Trial]) -> bool:
        speeds = [trial.texts_per_second for trial in trials if not trial.member.is_network]
        return bool(speeds) and self.min_speed > _HOPELESS_SPEEDUP * max(speeds)

    def refusal(self, trials: list[Trial]) -> SettingsError:
        """The error for limits that none of the trials keeps."""
        lineups = [Lineup([trial]) for trial in trials]
        if small := list(filter(self.has_room_for, lineups)):
            return self._refusal("min_speed", max(lineup.texts_per_second for lineup in small))
        return self._refusal("max_megabytes", min(map(self.megabytes, lineups)))

    def max_weights(self) -> int:
        """The setting with which an n-gram model fits."""
        return int((self._room - _FILE_BYTES) / sum(self._ngram_bytes(width) / width for width in self._widths))

    def shrunk(self, settings: Settings) -> Settings:
        """The settings of a `cnn` or `rnn`, with as few tokens and buckets as it takes to fit."""
        if not self.max_megabytes or "ngram_buckets" not in settings.network:
            return settings
        network, size, labels = settings.network, self._weight_bytes, self._labels
        width, filters = network["embedding_dim"], network.get("filters", 6 * network["hidden_dim"])
        layers = size * width * filters * sum(network.get("kernel_sizes", [2])) + 4 * labels * (width + 3 * filters)
        room = self._room / (1 + token_features.SUMMARY_SHARE) - _FILE_BYTES - layers
        # A row of the linear branch is either a solver's or the bag's, whichever the trainer will choose.
        solved_row, bag_row = labels * size + 8, _BAG_WIDTH * size + 4
        token_bytes = width * size + 4 + _TOKEN_BYTES + max(solved_row, bag_row)
        is_table = settings.starts_pretrained and not Path(settings.pretrained).expanduser().is_file()
        most = settings.prune_vocabulary if is_table else settings.vocabulary_size
        tokens = min(most if most > 1 else math.inf, max(_LEAST_TOKENS, int(_TOKEN_SHARE * room / token_bytes)))
        bucket_bytes = max(_NUMBERS_PER_BUCKET * solved_row / (labels + 1), bag_row)
        buckets = min(network["ngram_buckets"], max(0, int((room - tokens * token_bytes) / bucket_bytes)))
        vocabulary = "prune_vocabulary" if is_table else "vocabulary_size"
        return settings.model_copy(update={vocabulary: tokens, "network": network | {"ngram_buckets": buckets}})

    @property
    def _room(self) -> float:
        return 1e6 * self.max_megabytes - self._other_bytes if self.max_megabytes else math.inf

    def _ngram_bytes(self, labels: int) -> float:
        """Its key, its weight in a text, its weight for each label, and its share of the summary."""
        return 8 + labels * self._weight_bytes + ngram_update.SUMMARY_SHARE * (8 + labels)

    def _refusal(self, name: str, nearest: float) -> SettingsError:
        if name == "min_speed":
            found = f"the fastest reads {math.floor(nearest):,} texts a second here"
        else:
            found = f"the smallest takes {math.ceil(100 * nearest) / 100:g} MB"
        return SettingsError(f"No model keeps {name} = {getattr(self, name):g}: {found}. Ease the limit to that.")
