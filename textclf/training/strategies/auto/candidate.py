"""A candidate of a search, and the two ways in which it can be turned away."""

from typing import Any, Self

#: An entry of the recipe's `candidates`.
Candidate = dict[str, Any]


class Unavailable(Exception):
    """A candidate cannot be tried. The message says why, for the leaderboard."""

    # How many more seconds would have let it be tried.
    lacking_seconds = 0.0

    @classmethod
    def for_lack_of_time(cls, needed: float, left: float) -> Self:
        error = cls(f"it needs at least {needed:,.0f} s, and only {max(left, 0):,.0f} s were left")
        error.lacking_seconds = needed - left
        return error


class Postponed(Exception):
    """Later candidates promise more for their time, so this one waits for them."""


def is_larger(candidate: Candidate) -> bool:
    """Whether it takes the larger relative of the first encoder."""
    return bool(candidate.get("larger_encoder"))
