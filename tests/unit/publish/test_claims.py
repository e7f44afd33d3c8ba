"""However their requests interleave, publishers agree on one digest for an immutable tag."""

import random
import threading
from queue import SimpleQueue

from rocm_images.publish import tag_agreement


class Publisher(threading.Thread):
    """Stands in for a store's notes, and makes each request only when it is given a turn."""

    def __init__(self, notes, digest):
        super().__init__(daemon=True)
        self.notes, self.digest, self.winner = notes, digest, None
        self.turns, self.paused = SimpleQueue(), SimpleQueue()
        self.start()
        self.running = self.paused.get()

    def run(self):
        try:
            self.winner = tag_agreement.agree_on_digest(self, "tag", self.digest)
        finally:
            self.paused.put(False)

    def step(self):
        self.turns.put(None)
        self.running = self.paused.get()

    def _await_turn(self):
        self.paused.put(True)
        self.turns.get()

    def save_note(self, name, data):
        self._await_turn()
        self.notes[name] = data

    def load_note(self, name):
        self._await_turn()
        return self.notes.get(name)

    def note_names(self, prefix):
        self._await_turn()
        return [name for name in self.notes if name.startswith(prefix)]


def winners(digests, seed, notes):
    chance, publishers = random.Random(seed), [Publisher(notes, digest) for digest in digests]
    while running := [publisher for publisher in publishers if publisher.running]:
        chosen = chance.choice(running)
        # A long turn is, to the others, the same as having died.
        for _ in range(chance.choice([1, 1, 1, 2, 3, 100])):
            if chosen.running:
                chosen.step()
    return {publisher.winner for publisher in publishers}


def test_all_agree_on_one_of_their_digests(monkeypatch):
    monkeypatch.setattr(tag_agreement, "_passed_as", lambda store, digest, tag: True)
    outcomes = {frozenset(winners("abca"[: 2 + seed % 3], seed, {})) for seed in range(200)}
    assert outcomes == {frozenset(digest) for digest in "abc"}


def test_a_claim_stands_until_its_digest_is_deleted(monkeypatch):
    notes, stored = {}, {"a", "b"}
    monkeypatch.setattr(tag_agreement, "_passed_as", lambda store, digest, tag: digest in stored)
    assert winners("a", 0, notes) == winners("b", 0, notes) == {"a"}
    stored.remove("a")
    assert winners("b", 0, notes) == {"b"}
