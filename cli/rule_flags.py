"""The flags that ask for a decision rule, which `train` and `calibrate` share."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated

from textclf.errors import InputError

from .flags import option

if TYPE_CHECKING:
    from textclf.model.goals import RuleGoals

_flag = partial(option, "The decision rule")


@dataclass(frozen=True, kw_only=True)
class RuleFlags:
    min_precision: Annotated[
        list[str] | None,
        _flag("[LABEL=]P", "The least share of the answers, or of a label's, that must be right. Can be repeated."),
    ] = None
    min_recall: Annotated[
        list[str] | None, _flag("LABEL=R", "The least share of a label's rows that must be found. Can be repeated.")
    ] = None
    fallback: Annotated[
        str | None, _flag("LABEL", "The answer for texts that belong to no label. It need not be a training label.")
    ] = None

    def goals(self) -> "RuleGoals":
        from textclf.model.goals import RuleGoals

        precisions = [_parsed("--min-precision", item) for item in self.min_precision or ()]
        recalls = [_parsed("--min-recall", item) for item in self.min_recall or ()]
        if len(overall := [value for label, value in precisions if not label]) > 1:
            raise InputError("--min-precision is given twice without a label. Keep one, or write LABEL=P.")
        if not all(label for label, _ in recalls):
            raise InputError("--min-recall needs a label, as in --min-recall spam=0.9.")
        return RuleGoals(next(iter(overall), None), [pair for pair in precisions if pair[0]], [*recalls], self.fallback)


def _parsed(flag: str, given: str) -> tuple[str, float]:
    # A label may itself hold an equals sign.
    label, _, number = given.rpartition("=")
    try:
        return label, float(number)
    except ValueError:
        raise InputError(f"{flag} {given}: {number!r} is not a number. Write a share, as in spam=0.9.") from None
