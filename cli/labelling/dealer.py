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
                if self._is_due(who, deal) and (deal.reason == "shared" or deal.text not in taken):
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
            yield from self._at_random(count)
        # Whoever joins late catches up on the shared texts at every other turn.
        if answered % 2:
            yield from self._shared(who)
        yield from (Deal(pick.text, pick.reason, pick) for pick in self._picks())
        # With no suggestion to show, a text may as well be one that measures.
        yield from self._at_random(count)
        yield from (Deal(text, "in turn") for _, text in self._unanswered(RANDOM_SHARE, 1, count))
        yield from self._shared(who)

    def _at_random(self, count: int) -> list[Deal]:
        """A text that someone has searched out comes up too, or the sample would lack those of its kind."""
        unanswered = self._unanswered(0, RANDOM_SHARE, count)
        query = "SELECT id FROM texts WHERE status = 'labelled' AND lot < ? AND reason = 'searched' LIMIT ?"
        searched = self._project.rows(query, unanswered[0][0] if unanswered else RANDOM_SHARE, count)
        return [Deal(row[-1], "random") for row in (*searched, *unanswered)]

    def _unanswered(self, lowest: float, highest: float, count: int) -> list[tuple[float, int]]:
        """The first lots in this range, each with its text."""
        query = "SELECT lot, id FROM texts WHERE status = ? AND lot >= ? AND lot < ? ORDER BY lot LIMIT ?"
        rows = [
            row for status in ("open", "model") for row in self._project.rows(query, status, lowest, highest, count)
        ]
        return sorted((lot, text) for lot, text in rows)

    def _shared(self, who: str) -> list[Deal]:
        """One that others have labelled. The model has learned their answer, so its suggestion would give that away."""
        query = """SELECT id FROM texts WHERE status IN ('labelled', 'disputed') AND sharing_lot < ?
            AND NOT EXISTS (SELECT 1 FROM answers INDEXED BY answers_by_text
                WHERE text_id = texts.id AND who = ? AND undone IS NULL)
            AND reason NOT IN ('given', 'picked') LIMIT 1"""
        return [Deal(text, "shared") for (text,) in self._project.rows(query, self._project.setting("overlap"), who)]

    def _is_due(self, who: str, deal: Deal) -> bool:
        if deal.reason == "shared":
            query = "SELECT 1 FROM answers INDEXED BY answers_by_text WHERE text_id = ? AND who = ? AND undone IS NULL"
            return not self._project.value(query, deal.text, who)
        ((status, reason),) = self._project.rows("SELECT status, reason FROM texts WHERE id = ?", deal.text)
        return status in ("open", "model") or (status, reason, deal.reason) == ("labelled", "searched", "random")
