"""Scores with the image's own transformers, and begins while the other servers still run."""

import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from rocm_images.common.errors import RocmImagesError
from rocm_images.common.progress import Progress
from rocm_images.smoke import host
from rocm_images.smoke.job import ServerSetup, SmokePlan
from rocm_images.smoke.job_file import Content, ModelFolder
from rocm_images.smoke.model_cache import fetch_served_model
from rocm_images.smoke.observed import Answers, Served
from rocm_images.smoke.scoring.cache import ScoreCache, cache_path, reference_code
from rocm_images.smoke.scoring.reference import Reference, score
from rocm_images.smoke.starting import Containers, Runner
from rocm_images.smoke.subject import ImageUnderTest
from rocm_images.store.workspace import Workspace

# Spinning threads would slow down whatever else runs on a shared host.
_VARIABLES = {"OMP_WAIT_POLICY": "passive", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


@dataclass(frozen=True)
class _LogOnly:
    """The status line belongs to the servers."""

    progress: Progress

    def status(self, text: str) -> None:
        pass

    def log(self, text: str) -> None:
        self.progress.log("\n".join(f"reference | {line}" for line in text.splitlines()))


def _without(served: list[Served], others: list[Served]) -> list[Served]:
    return [one for one in served if all(one is not each for each in others)]


class Scorer:
    def __init__(
        self, workspace: Workspace, subject: ImageUnderTest, plan: SmokePlan, progress: Progress
    ) -> None:
        self._workspace, self._subject, self._plan = workspace, subject, plan
        self._progress, self._containers = progress, Containers(workspace, subject)
        self._at_once = host.references_at_once(workspace)
        self._reference = Reference(self._start, self.weights, self._cache)
        self._threads = ThreadPoolExecutor(self._at_once)
        self._early: list[tuple[Served, Future[Answers]]] = []
        self._waited_seconds = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._containers:
            self._threads.shutdown(wait=False, cancel_futures=True)
        self._threads.shutdown()

    def _start(self, content: Content) -> AbstractContextManager[Runner]:
        more = {"start": "later", "at_once": self._at_once}
        return self._containers.start(content | more, _VARIABLES)

    @cached_property
    def _code(self) -> str:
        return reference_code(self._workspace, self._subject)

    def _cache(self, model: Path, adapter: str | None) -> ScoreCache:
        return ScoreCache(cache_path(self._workspace.settings.cache, self._code, model, adapter))

    def weights(self, setup: ServerSetup) -> Path | str:
        """Finds a server's model. Those found before the first score share one container."""
        try:
            folder = fetch_served_model(self._workspace.settings, setup, self._progress)
        except RocmImagesError as error:
            self._progress.log(f"{error.message}. {error.hint}")
            return error.message
        self._containers.lend(ModelFolder(folder))
        return folder

    def _score_early(self, served: Served) -> Answers:
        """Gives what it has scored. A reference that fails, perhaps for memory, is tried again."""
        job, seen = served
        trial = replace(seen, scores={}, _events=[])
        answers = Answers([Served(job, trial)])
        score(self._plan, answers, self._reference, _LogOnly(self._progress))
        if trial.no_reference:
            return Answers([])
        for number, each in trial.scores.items():
            seen.add({"event": "score", "id": number, **each.model_dump()})
        return replace(answers, served=[served])

    def begin(self, served: Served) -> None:
        """Scores a server's answers in the background."""
        self._early.append((served, self._threads.submit(self._score_early, served)))

    def _wait(self) -> None:
        started = time.monotonic()
        if running := [future for _, future in self._early if not future.done()]:
            self._progress.status("scoring with the reference")
            wait(running)
        self._waited_seconds += time.monotonic() - started

    def pause(self) -> None:
        """Returns when the reference is idle. What it has not begun is left to `finish`."""
        self._early = [each for each in self._early if not each[1].cancel()]
        self._wait()

    def finish(self, answers: Answers) -> None:
        """Adds the scores that the answers still lack."""
        if self._at_once == 1:
            self.pause()  # The rest goes faster together, with one load of each model.
        else:
            for served in _without(answers.served, [each for each, _ in self._early]):
                self.begin(served)
            self._wait()
        early = [future.result() for _, future in self._early if not future.exception()]
        rest = Answers(_without(answers.served, [one for each in early for one in each.served]))
        score(self._plan, rest, self._reference, self._progress)
        answers.reference_seconds += self._waited_seconds + rest.reference_seconds
        answers.reused_scores += sum(each.reused_scores for each in [*early, rest])
