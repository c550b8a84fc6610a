"""`Shortfalls`: what a search left undone for lack of time, and the budget that would have done it."""

import math

from textclf.errors import option

_MARGIN = 1.2
_BUDGETS = (30, 60, 120, 300, 600, 1200, 1800, 3600)


class Shortfalls:
    def __init__(self, budget: float) -> None:
        self._budget, self._found = budget, list[tuple[float, str]]()

    def add(self, what: str, lacking_seconds: float) -> None:
        if lacking_seconds > 0:
            self._found.append((lacking_seconds, what))

    def advice(self) -> str:
        """A sentence on the nearest step up, with a space before it; or nothing, if time was no limit."""
        if not self._found:
            return ""
        seconds, what = min(self._found)
        needed = self._budget + _MARGIN * seconds
        budget = next((step for step in _BUDGETS if step >= needed), 3600 * math.ceil(needed / 3600))
        return f" More time may help: {option('time_budget', budget)} would let it {what}."
