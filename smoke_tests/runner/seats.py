"""Hands the cards of an exported job to its servers, whole or in shares."""

import threading
from typing import NamedTuple


class Seat(NamedTuple):
    cards: list[str]
    share: float


class Seats:
    def __init__(self, cards: list[str]) -> None:
        self._cards, self._taken = cards, list[Seat]()
        self._changed = threading.Condition()

    def _used(self, card: str) -> float:
        return sum(seat.share for seat in self._taken if card in seat.cards)

    def take(self, count: int, share: float, at_once: int) -> Seat:
        """Waits for that share of the emptiest cards, and until fewer than `at_once` are seated."""
        with self._changed:
            while True:
                cards = sorted(self._cards, key=self._used)[:count]
                if len(self._taken) < at_once and all(self._used(c) + share <= 1 for c in cards):
                    self._taken.append(Seat(cards, share))
                    return self._taken[-1]
                self._changed.wait()

    def give_back(self, seat: Seat) -> None:
        with self._changed:
            self._taken.remove(seat)
            self._changed.notify_all()
