"""`Dealer`: chooses each person's next text, without waiting for the model."""

import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .answers import RANDOM_SHARE, Reason
from .project import Project
from .rounds import Pick

# A text that someone has left on their screen then goes to the others.
_SECONDS_HELD = 30 * 60


class Deal(NamedTuple):
    text: int
    reason: Reason
    # With the model's suggestion, if that is shown.
    pick: Pick | None = None


class Dealer:
    """`picks` gives the texts that the model wants labelled. Who holds which text need not outlast the server."""

    def __init__(self, project: Project, picks: Callable[[], list[Pick]]) -> None:
        self._project, self._picks, self._lock = project, picks, threading.Lock()
        self._held: dict[str, tuple[Deal, float]] = {}

    def next_for(self, who: str) -> Deal | None:
        """The same one, until it is answered."""
        with self._lock:
            self._held = {name: held for name, held in self._held.items() if time.monotonic() - held[1] < _SECONDS_HELD}
            own = [self._held.pop(who)[0]] if who in self._held else []
            taken = {deal.text for deal, _ in self._held.values()}
            for deal in self._candidates(who, own, len(taken) + 1):
                is_free = deal.reason == "shared" or (deal.text not in taken and self._is_open(deal.text))
                if is_free and not self._has_answered(who, deal.text):
                    self._held[who] = deal, time.monotonic()
                    return deal
            return None

    def give_back(self, who: str, deal: Deal) -> None:
        """After an undo, the person has that text again."""
        with self._lock:
            self._held[who] = deal, time.monotonic()

    def _candidates(self, who: str, own: list[Deal], count: int) -> Iterator[Deal]:
        yield from own
        query = "SELECT count(*) FROM answers WHERE who = ? AND undone IS NULL"
        answered = self._project.value(query, who)
        if int(RANDOM_SHARE * (answered + 1)) > int(RANDOM_SHARE * answered):
            yield from self._by_lot("random", 0, RANDOM_SHARE, count)
        # Whoever joins late catches up on the shared texts at every other turn.
        if answered % 2:
            yield from self._shared(who)
        yield from (Deal(pick.text, pick.reason, pick) for pick in self._picks())
        # With no suggestion to show, a text may as well be one that measures.
        yield from self._by_lot("random", 0, RANDOM_SHARE, count)
        yield from self._by_lot("in turn", RANDOM_SHARE, 1, count)
        yield from self._shared(who)

    def _by_lot(self, reason: Reason, lowest: float, highest: float, count: int) -> list[Deal]:
        query = "SELECT lot, id FROM texts WHERE status = ? AND lot >= ? AND lot < ? ORDER BY lot LIMIT ?"
        rows = [
            tuple(row)
            for status in ("open", "model")
            for row in self._project.rows(query, status, lowest, highest, count)
        ]
        return [Deal(text, reason) for _, text in sorted(rows)]

    def _shared(self, who: str) -> list[Deal]:
        """One that others have labelled. The model has learned their answer, so its suggestion would give that away."""
        query = """SELECT id FROM texts WHERE status IN ('labelled', 'disputed') AND sharing_lot < ?
            AND NOT EXISTS (SELECT 1 FROM answers INDEXED BY answers_by_text
                WHERE text_id = texts.id AND who = ? AND undone IS NULL)
            AND reason NOT IN ('given', 'picked') LIMIT 1"""
        return [Deal(text, "shared") for (text,) in self._project.rows(query, self._project.setting("overlap"), who)]

    def _is_open(self, text: int) -> bool:
        return self._project.value("SELECT status FROM texts WHERE id = ?", text) in ("open", "model")

    def _has_answered(self, who: str, text: int) -> bool:
        query = "SELECT 1 FROM answers INDEXED BY answers_by_text WHERE text_id = ? AND who = ? AND undone IS NULL"
        return bool(self._project.value(query, text, who))
