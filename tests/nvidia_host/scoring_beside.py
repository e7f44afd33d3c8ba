"""The scorer of a release, with processes of this host in place of containers."""

import json
import os
import time
from types import SimpleNamespace

from rocm_images.smoke.observed import Observed, Served
from rocm_images.smoke.scoring.cache import ScoreCache
from rocm_images.smoke.scoring.scorer import Scorer


class ScorerBeside(Scorer):
    def __init__(self, plan, reference, progress):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        facts = SimpleNamespace(cores=os.cpu_count(), memory_bytes=memory)
        self._given, self.weights, self.ended = reference, reference.weights, {}
        workspace = SimpleNamespace(engine=SimpleNamespace(facts=lambda: facts))
        super().__init__(workspace, None, plan, progress)

    def _start(self, content):
        return self._given.start(content | {"start": "later", "at_once": self._at_once})

    def _cache(self, model, adapter):
        return ScoreCache(None)

    def _score_early(self, served):
        started = time.monotonic()
        scored = super()._score_early(served)
        self._progress.log(f"scored {served.job.setup.label} in {time.monotonic() - started:.0f} s")
        return scored

    def begin_those_in(self, folder):
        """Takes the events that shared_card.py has left."""
        for path in folder.glob("*.ended"):
            if (number := int(path.stem)) not in self.ended:
                seen = Observed.of(json.loads(path.read_bytes()))
                self.ended[number] = Served(self._plan.jobs[number], seen)
                self.begin(self.ended[number])

    def finish(self, answers):
        for number, served in self.ended.items():
            answers.served[number] = served
        super().finish(answers)
