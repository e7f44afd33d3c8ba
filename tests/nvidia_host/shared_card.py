"""Goes into an exported job's runner, so that many servers share an NVIDIA card.

Starts and scenarios hold the lock `busy` together. A scenario that is to have the card alone waits
until it has that lock to itself, and then takes `quiet`, which the reference waits for.
"""

import fcntl
import json
import math
import os
import time
from contextlib import contextmanager
from pathlib import Path

from runner import exported, gpus, main
from runner.events import announce, emit

LONG_WAIT = 1800
_SECONDS_FOR_A_SCORE = 0.5
_SHARE, _SPARE_GIB = "--gpu-memory-utilization=", 0.3


@contextmanager
def lock(name, kind):
    with Path(os.environ["CARD_LOCKS"], name).open("w") as file:
        fcntl.flock(file, kind)
        yield


@contextmanager
def the_card(*, alone):
    announce("waiting for the card", LONG_WAIT)
    with lock("busy", fcntl.LOCK_EX if alone else fcntl.LOCK_SH):
        if not alone:
            yield
            return
        with lock("quiet", fcntl.LOCK_EX):
            time.sleep(_SECONDS_FOR_A_SCORE)
            yield


def _take_slots(count):
    """All of them or none, so that two processes cannot each wait for the other's."""
    taken = []
    with lock("taking", fcntl.LOCK_EX):
        for path in Path(os.environ["CARD_LOCKS"]).glob("slot-*"):
            slot = os.open(path, os.O_RDONLY)
            try:
                fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(slot)
                continue
            taken.append(slot)
            if len(taken) == count:
                return True
        for slot in taken:
            os.close(slot)
    return False


def reserve_memory(gibibytes):
    """Waits for that much of the card, a slot for each GiB, and keeps it until the process ends."""
    announce("waiting for the card's memory", LONG_WAIT)
    os.environ.pop("HIP_VISIBLE_DEVICES", None)
    os.environ["CUDA_VISIBLE_DEVICES"] = "0"
    while not _take_slots(math.ceil(gibibytes)):
        time.sleep(1)


class SharingSession(main.Session):
    is_alone = False

    def __init__(self, job, folder):
        if os.environ["CARD_COUNT"] != "1":
            job["start"] = "only"  # No server follows on its card, so templates would be in vain.
        super().__init__(job, folder)

    def gibibytes(self):
        if self.job["miniature"]:  # Its cache is set, so it leaves the rest of its share unused.
            return self.job["memory"]
        (flag,) = (each for each in self.job["serve"] if each.startswith(_SHARE))
        return float(flag.removeprefix(_SHARE)) * float(os.environ["CARD_GIB"])

    def start(self):
        reserve_memory(self.gibibytes() + _SPARE_GIB)
        with the_card(alone=False):
            super().start()

    def run_scenario(self, index, scenario):
        shared = len(self.job["runs"]) * (1 - float(os.environ["CARD_SHARE_ALONE"]))
        self.is_alone = index >= round(shared)
        with the_card(alone=self.is_alone):
            super().run_scenario(index, scenario)

    def send_together(self, requests):
        wave = super().send_together(requests)
        lead = wave._flights[0]
        if lead.tokens > 50 and requests[0]["body"].get("n", 1) == 1:
            step = (lead.last_output - lead.first_output) / lead.tokens
            emit("log", line=f"a step took {step * 1000:.1f} ms, alone: {self.is_alone}")
        return wave


def look(devices, environment):
    """The job sees several small cards, and each server one of them, or else all see the one."""
    size = int(float(environment["CARD_GIB"]) * 2**30)
    count = 1 if "SMOKE_IMPORTS" in environment else int(environment["CARD_COUNT"])
    return [gpus.Card("gfx1100", "NVIDIA", size - 600 * 2**20, size)] * count


class ReportingTest(exported.ExportedTest):
    """Leaves each server's events as it ends, so that drive.py can score them meanwhile."""

    def _serve(self, number, cards):
        super()._serve(number, cards)
        if number in self._events:
            draft = self._folder / f"{number}.draft"
            draft.write_text(json.dumps(self._events[number]))
            draft.rename(draft.with_suffix(".ended"))


gpus.look, main.Session, exported.ExportedTest = look, SharingSession, ReportingTest
