"""Serves in containers of this host, side by side. A card is held only while a server is on it."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Any

from rocm_images.common.errors import RocmImagesError
from rocm_images.common.progress import Progress
from rocm_images.common.redaction import learn_named
from rocm_images.gpu import access
from rocm_images.gpu.memory import kept_free_gib
from rocm_images.gpu.model import Gpu
from rocm_images.gpu.serving import SHARED_MEMORY_GIB
from rocm_images.smoke import host
from rocm_images.smoke.follow import watch_server
from rocm_images.smoke.job import Job, SmokePlan
from rocm_images.smoke.job_file import Content, ModelFolder, job_content, place_in_image
from rocm_images.smoke.judge.record import may_pass
from rocm_images.smoke.judge.results import STOPPED_EARLY, has_failed
from rocm_images.smoke.model_cache import fetch_served_model
from rocm_images.smoke.observed import Answers, Observed, Served, untestable
from rocm_images.smoke.scoring.scorer import Scorer
from rocm_images.smoke.starting import HOME, Containers
from rocm_images.smoke.subject import ImageUnderTest
from rocm_images.smoke.supplies import fetch_supplies
from rocm_images.smoke.turns import in_turn
from rocm_images.store.workspace import Workspace

_CACHES = f"{HOME}/caches"


@dataclass(frozen=True)
class _Numbered:
    """Marks one server's lines in a log that several write to, as Compose does."""

    progress: Progress
    number: int

    def status(self, text: str) -> None:
        self.progress.status(text)

    def log(self, text: str) -> None:
        self.progress.log("\n".join(f"server-{self.number} | {line}" for line in text.splitlines()))


def _wait_until_at_most(running: int, started: Sequence[Future[None]]) -> None:
    """Waits until no more than that many servers run, and raises the first error of any."""
    pending = set(started)
    while len(pending) > running:
        ended, pending = wait(pending, return_when=FIRST_COMPLETED)
        for future in ended:
            future.result()


class _Servers:
    def __init__(
        self,
        workspace: Workspace,
        subject: ImageUnderTest,
        plan: SmokePlan,
        containers: Containers,
        caches: str,
        progress: Progress,
        scorer: Scorer | None,
    ) -> None:
        """`caches` is the container whose folder they share."""
        self._workspace, self._subject, self._plan = workspace, subject, plan
        self._containers, self._caches, self._progress = containers, caches, progress
        self._gpus = host.gpus_of(workspace, plan.target)
        self._cards = access.CardPool(self._gpus, access.lock_folder(), progress)
        self._at_once = host.servers_at_once(workspace, self._gpus)
        self._sharers_at_once = host.sharers_at_once(workspace) if self._gpus else 1
        self._scorer = scorer if host.has_room_for_the_reference(workspace, self._gpus) else None
        self._abandoned, self._hopeless, self._stopped = (threading.Event() for _ in range(3))
        unserved = [Served(job, untestable(STOPPED_EARLY)) for job in plan.jobs]
        self.answers = Answers(unserved, host.ranks(workspace, plan.target))
        self._waiting: dict[int, Content] = {}
        """The folders of each job that has yet to start."""

    def _fetch(self, job: Job) -> Content | Observed:
        """Fetches a job's folders, or says why it cannot run. An optional one raises no error."""
        workspace, subject, progress = self._workspace, self._subject, self._progress
        needed = job.memory and job.memory + kept_free_gib(subject.release)
        if obstacle := host.why_misled(subject, job):
            return untestable(obstacle)
        if obstacle := host.why_too_small(workspace, self._gpus, needed):
            return untestable(obstacle, too_large=True)
        try:
            supplies = fetch_supplies(
                workspace.settings, job, subject.vllm.python_version, progress
            )
            model = fetch_served_model(workspace.settings, job.setup, progress)
        except RocmImagesError as error:
            if not job.optional:
                raise
            progress.log(f"{error.message}. {error.hint}")
            return untestable(error.message)
        if self._scorer:
            self._scorer.weights(job.setup)
        self._containers.lend(ModelFolder(model))
        for folder in supplies.values():
            self._containers.lend(folder)
        return {"weights": ModelFolder(model), "supplies": supplies}

    def _options(self, devices: Sequence[str]) -> dict[str, Any]:
        options: dict[str, Any] = {
            "shm_size": f"{SHARED_MEMORY_GIB}g",
            "volumes_from": [self._caches],
        }
        if devices:
            options |= access.container_options(devices)
            if self._workspace.engine.facts().is_rootless:
                # The host's group numbers do not exist in a user's namespace. Podman's API has no
                # `keep-groups`, so that comes from the user's containers.conf.
                options["group_add"] = []
        return options

    def _share(self, job: Job) -> float:
        """How much it takes of each of its cards."""
        if not (seat := self._plan.seat_of(job)):
            return 1
        needed = seat + kept_free_gib(self._subject.release)
        return host.share_of_a_card(self._workspace, self._gpus, needed)

    def _guests_of(self, number: int) -> list[int]:
        is_limited = self._workspace.settings.max_servers
        return [] if is_limited else [n for n in self._plan.guests_of(number) if n in self._waiting]

    def _watch(
        self, number: int, folders: Content, gpus: Sequence[Gpu], end: float, progress: Progress
    ) -> Observed:
        job, subject = self._plan.jobs[number], self._subject
        if time.monotonic() >= end:
            return untestable("the run's time limit had passed")

        def fill_pause(seconds: float) -> None:
            until = time.monotonic() + seconds
            for guest in self._guests_of(number):
                is_over = time.monotonic() >= until or self._abandoned.is_set()
                if not is_over and (lent := self._waiting.pop(guest, None)):
                    marked = _Numbered(self._progress, guest + 1)
                    self._keep(guest, self._watch(guest, lent, gpus, end, marked))

        devices = access.device_nodes(gpus) if gpus else []
        place = place_in_image(subject, self._plan.target, job, devices)
        place |= {"caches": _CACHES, "start": "later", "lends": bool(self._guests_of(number))}
        content, options = job_content(job) | place | folders, self._options(devices)
        progress.log(f"vllm serve {job.setup.model} {' '.join(job.setup.flags())}")
        with self._containers.start(content, job.setup.environment, **options) as runner:
            return watch_server(job, runner, end, progress, self._abandoned, fill_pause)

    def _keep(self, number: int, seen: Observed) -> None:
        """Notes a job's outcome, and whether it leaves the other jobs worth starting."""
        job = self._plan.jobs[number]
        self.answers.served[number] = Served(job, seen)
        if job.fail_fast and any(has_failed(job, n, seen) for n in range(len(job.runs))):
            self._stopped.set()
        if not job.optional and self._plan.capabilities:
            own = replace(self._plan, scenarios={run.name: "" for run in job.runs})
            if not may_pass(own, Answers([Served(job, seen)], self.answers.ranks)):
                self._hopeless.set()
        if self._scorer and seen.answers:
            self._scorer.begin(self.answers.served[number])

    def _serve(
        self, number: int, folders: Content, gpus: Sequence[Gpu], end: float, progress: Progress
    ) -> None:
        taken = time.monotonic()
        try:
            seen = self._watch(number, folders, gpus, end, progress)
        finally:
            self._cards.give_back(gpus, self._share(self._plan.jobs[number]))
        seconds = time.monotonic() - taken
        seen.add({"event": "held", "seconds": seconds, "machine": host.machine_mark(gpus)})
        self._keep(number, seen)

    def _start_all(self, threads: ThreadPoolExecutor) -> None:
        """Starts each job when there is room. With `fail_fast`, none follows a failure."""
        # The limit leaves out the waits for other runs.
        end = time.monotonic() + self._plan.seconds
        started: list[Future[None]] = []
        is_single = len(self._waiting) == 1
        for number in list(self._waiting):
            job = self._plan.jobs[number]
            at_once = self._sharers_at_once if self._plan.seat_of(job) else self._at_once
            alone = job.fail_fast or job.measures_the_host or at_once == 1 or is_single
            _wait_until_at_most(0 if alone else at_once - 1, started)
            if self._stopped.is_set() or (job.optional and self._hopeless.is_set()):
                break
            if job.measures_the_host and self._scorer:
                self._scorer.pause()
            if not (folders := self._waiting.pop(number, None)):
                continue  # It has been another's guest.
            if not started:
                folders["start"] = "only" if is_single else "first"
            gpus = self._cards.take(job.setup.parallel if self._gpus else 0, self._share(job))
            progress = self._progress if alone else _Numbered(self._progress, number + 1)
            own_end = end + self._cards.idle_seconds
            started.append(threads.submit(self._serve, number, folders, gpus, own_end, progress))
            if alone:
                started[-1].result()
        _wait_until_at_most(0, started)

    def serve(self) -> None:
        """Serves the jobs as far as the host has the GPUs. A container needs all their folders."""
        for number in in_turn(self._plan):
            job = self._plan.jobs[number]
            if job.setup.parallel > self.answers.ranks:
                continue
            need = self._fetch(job)
            if isinstance(need, Observed):
                self._keep(number, need)
            else:
                self._waiting[number] = need
        with ThreadPoolExecutor(max(self._at_once, self._sharers_at_once)) as threads:
            try:
                self._start_all(threads)
            except BaseException:
                self._abandoned.set()
                raise


def serve_here(
    workspace: Workspace,
    subject: ImageUnderTest,
    plan: SmokePlan,
    progress: Progress,
    scorer: Scorer | None = None,
) -> Answers:
    """The servers share their imports and compile caches, which end with the test."""
    learn_named(subject.image.environment)
    with (
        workspace.engine.shared_folder(subject.image, _CACHES) as caches,
        Containers(workspace, subject) as containers,
    ):
        servers = _Servers(workspace, subject, plan, containers, caches, progress, scorer)
        servers.serve()
    answers = servers.answers
    product = next(filter(None, (seen.product for _, seen in answers.served)), "")
    tested_on = host.describe_host(workspace, host.gpus_of(workspace, plan.target), product)
    return Answers(answers.served, answers.ranks, tested_on)
