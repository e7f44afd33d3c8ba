"""Hands the cards of an exported job to its servers, whole or in shares."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Seats:
    def __init__(self, cards: list[str]) -> None:
        self._taken: dict[str, list[float]] = {card: [] for card in cards}
        self._changed = threading.Condition()

    def _emptiest(self) -> str:
        return min(self._taken, key=lambda card: sum(self._taken[card]))

    @contextmanager
    def taken(self, share: float) -> Iterator[list[str]]:
        """Waits for that share of a card. A job without cards waits for nothing."""
        if not self._taken:
            yield []
            return
        with self._changed:
            self._changed.wait_for(lambda: sum(self._taken[self._emptiest()]) + share <= 1)
            card = self._emptiest()
            self._taken[card].append(share)
        try:
            yield [card]
        finally:
            with self._changed:
                self._taken[card].remove(share)
                self._changed.notify_all()
