"""A test's plan is a list of jobs, and a job is one server with the scenarios that it serves."""

import itertools
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rocm_images.evidence.records import ServerReport
from rocm_images.plan.matrix import CPU
from rocm_images.smoke.scenarios import runners
from rocm_images.smoke.scenarios.miniatures import Miniature
from rocm_images.smoke.scenarios.model import Margins, Scenario, Server, Split
from rocm_images.smoke.scenarios.soak import MOST_ROUNDS, ROUNDS
from rocm_images.smoke.scenarios.steps import Platform
from rocm_images.smoke.scenarios.traffic import SmokeRequest, Wave

SERVED_NAME = "smoke"
CACHE_SIZE = "kv-cache-memory-bytes"
TOTAL_SECONDS = 4 * 3600
_LONG_PAUSE_SECONDS = 20


@dataclass(frozen=True, kw_only=True)
class Overrides:
    """What the command line, or triage, changes for every server."""

    model: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    request_seconds: float | None = None
    start_seconds: float | None = None
    total_seconds: float | None = None
    soak_seconds: float | None = None
    seed: int = 0
    passes: int = 1
    """How often each scenario runs on its server, with the seeds from `seed` on."""
    fail_fast: bool = False

    @property
    def run_seconds(self) -> float:
        return self.total_seconds or TOTAL_SECONDS + MOST_ROUNDS / ROUNDS * (self.soak_seconds or 0)


@dataclass(frozen=True)
class ServerSetup:
    """All that makes one server differ from another."""

    model: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    parallel: int = 1
    adapter: str | None = None
    miniature: Miniature | None = None
    split: Split = "tensor"

    @property
    def label(self) -> str:
        label = self.model
        if runner := runners.forced_by(self.environment):
            label += f" on Model Runner {runner.upper()}"
        if self.parallel > 1:
            kind = "" if self.split == "tensor" else f"{self.split} "
            label += f" at {kind}parallel size {self.parallel}"
        return label

    @property
    def rounds(self) -> bool:
        """Whether it computes with fewer bits than the reference."""
        return self.arguments.get("dtype") not in ("float32", "float")

    @property
    def is_its_own_reference(self) -> bool:
        """Whether the image's plainest path scores its answers, as part of the job."""
        return self.miniature is not None and not self.miniature.in_transformers

    def flags(self) -> list[str]:
        arguments = dict(self.arguments)
        if self.parallel > 1:
            arguments[f"{self.split}-parallel-size"] = self.parallel
        return [flag(name, value) for name, value in arguments.items()]

    def described(self) -> dict[str, Any]:
        facts = {
            "model": self.model,
            "arguments": self.flags(),
            "environment": {**self.environment},
        }
        return facts | ({"miniature": self.miniature.report} if self.miniature else {})

    def is_described_by(self, report: ServerReport) -> bool:
        recorded = (report.model, report.arguments, report.environment)
        return recorded == (self.model, self.flags(), self.environment)


@dataclass(frozen=True)
class Run:
    """One scenario on one server."""

    name: str
    scenario: Scenario
    server: Server
    margins: Margins
    waves: tuple[Wave, ...]
    memory: float | None = None
    rounds: bool = True
    reaches: tuple[str, ...] = ()
    """The functions that must run."""
    seed: int = 0
    usual_margins: Margins | None = None
    """Those that the tool itself ships for it."""
    has_common_forms: bool = False
    """Its traffic is not the scenario's own, but what goes to every server."""

    @cached_property
    def requests(self) -> list[SmokeRequest]:
        spares = (spare for wave in self.waves for spare in wave.spares)
        return list(itertools.chain(*(wave.requests for wave in self.waves), *spares))

    @property
    def cost(self) -> float:
        """Roughly its seconds on a CPU, which reads text faster than it decodes a wave."""
        decoded = (max(r.body.get("max_tokens", 24) for r in w.requests) for w in self.waves)
        characters = sum(len(r.prompt) for wave in self.waves for r in wave.requests)
        paused = sum(wave.pause for wave in self.waves)
        return float(paused + sum(min(tokens, 400) for tokens in decoded) / 10 + characters / 1000)


@dataclass(frozen=True)
class Job:
    platform: Platform
    setup: ServerSetup
    runs: tuple[Run, ...]
    start_seconds: float
    request_seconds: float
    fail_fast: bool = False
    optional: bool = False
    """Its scenarios are capabilities."""

    @property
    def memory(self) -> float | None:
        """The GiB that each of its GPUs must have, where a scenario or the defaults tell."""
        return max(filter(None, (run.memory for run in self.runs)), default=None)

    @property
    def measures_the_host(self) -> bool:
        """Whether it has a metric, such as a speed, that another server beside it would spoil."""
        expected = (request.expect for run in self.runs for request in run.requests)
        return any(metric.same_host for each in expected for metric in each.figures.values())

    @property
    def can_have_company(self) -> bool:
        return self.setup.parallel == 1 and not self.measures_the_host and not self.fail_fast

    @property
    def has_a_long_pause(self) -> bool:
        return any(follows_a_long_pause(wave) for run in self.runs for wave in run.waves)


@dataclass(frozen=True)
class SmokePlan:
    """It suits a host of any size, which leaves out the jobs that need more GPUs than it has."""

    target: str
    jobs: Sequence[Job]
    scenarios: Mapping[str, str]
    """Each scenario, and why it cannot run. That is empty for one that can."""
    capabilities: Mapping[str, str] = field(default_factory=dict)
    known_issues: Collection[str] = ()
    seconds: float = TOTAL_SECONDS

    def is_decisive(self, job: Job) -> bool:
        """Whether the test cannot pass without it."""
        return not job.optional and not any(run.name in self.known_issues for run in job.runs)

    def seat_of(self, job: Job) -> float:
        """The GiB that it takes of a card which it may share, or 0 if it needs the card to itself.

        vLLM sizes a cache from the card's free memory, unless it is given the size. A server that
        harms its neighbours must be one that fails the test anyway.
        """
        is_sized = job.platform == "gpu" and CACHE_SIZE in job.setup.arguments
        is_apart = any(run.name in self.known_issues or run.scenario.soak for run in job.runs)
        if is_sized and job.can_have_company and not is_apart and not job.has_a_long_pause:
            return job.memory or 0
        return 0

    def guests_of(self, number: int) -> list[int]:
        """The jobs that may be served on that job's card while it pauses.

        The first server keeps its GPU, so that one pause of a test leaves the whole card idle.
        A guest that harms the card must be one that fails the test anyway. One that can share a
        card has better places.
        """
        host = self.jobs[number]

        def fits(job: Job) -> bool:
            return job.platform == "cpu" or 0 < (job.memory or 0) <= (host.memory or 0)

        keeps_its_card = number == 0 and host.platform == "gpu"
        if keeps_its_card or not host.has_a_long_pause or not host.can_have_company:
            return []
        return [
            other
            for other, job in enumerate(self.jobs)
            if job.can_have_company and not job.has_a_long_pause
            if fits(job) and self.is_decisive(job) and not self.seat_of(job)
        ]


def follows_a_long_pause(wave: Wave) -> bool:
    """Long enough for another server's work."""
    return wave.pause >= _LONG_PAUSE_SECONDS


def flag(name: str, value: Any) -> str:
    """Writes one argument of `vllm serve`."""
    if value is True:
        return f"--{name}"
    if value is False:
        return f"--no-{name}"
    if isinstance(value, dict | list):
        return f"--{name}={json.dumps(value)}"
    return f"--{name}={value}"


def platform_of(target: str) -> Platform:
    return "cpu" if target == CPU else "gpu"
