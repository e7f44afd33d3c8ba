"""Injects faults into real vLLM, and counts those that the gate and a peer-style check stop.

    python tests/faults/smoke_faults.py IMAGE [--server float32] [--passes 10]

IMAGE is the cpu image. Faults are switched at run time, so each server starts once. Healthy passes
go between the faults, each with other markers and filler. The peer-style check asks for France's
capital twice, and wants two equal answers that are not empty.
"""

import argparse
import dataclasses
import itertools
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from command_line import opened, parser_for

from rocm_images.cli.output import print_table
from rocm_images.common.progress import Progress
from rocm_images.patchfile.trial import apply_series
from rocm_images.plan.project_files import read_patch
from rocm_images.smoke.job import SERVED_NAME, Job, Overrides, Run, SmokePlan
from rocm_images.smoke.judge.results import RunResult, judge_job
from rocm_images.smoke.observed import Observed
from rocm_images.smoke.pipeline import ImageTest
from rocm_images.smoke.plan import plan_jobs
from rocm_images.smoke.scenarios.files import choose_scenarios, load_defaults
from rocm_images.smoke.scenarios.model import Scenario
from rocm_images.smoke.scenarios.steps import Step
from rocm_images.smoke.scenarios.traffic import make_waves
from rocm_images.smoke.subject import ImageUnderTest
from rocm_images.store.workspace import Workspace

FAULTS_DIR = Path(__file__).with_name("sets")
HEALTHY = "none"
FLUENT = {"queries-scaled": "repeat", "values-zeroed": "repeat", "positions-zeroed": "repeat"}
MAIN = ["burst", "repeat", "streaming", "prefix-cache", "long-context"]
SPECULATIVE = "speculative-structured"


@dataclasses.dataclass(frozen=True)
class Bench:
    scenarios: list[str]
    faults: dict[str, str]
    """The scenario that has to stop each. One that ends the server comes last."""
    dtype: str = "float32"


BENCHES = {
    "float32": Bench(
        MAIN,
        {
            "garbage-from-second": "repeat",
            "garbage-after-idle": "repeat",
            "logprobs-lost": "repeat",
            **FLUENT,
            "answers-swapped": "burst",
            "padded-row-wrong": "burst",
            "stream-loses-text": "streaming",
            "wrong-on-cache-hit": "prefix-cache",
            "wrong-past-2048": "long-context",
        },
    ),
    "speculative": Bench(
        [SPECULATIVE],
        dict.fromkeys(
            ["drafts-always-accepted", "drafts-never-accepted", "schema-ignored", "memory-fault"],
            SPECULATIVE,
        ),
    ),
    "parallel": Bench(["parallel"], {"wrong-at-parallel-2": "parallel", "worker-dies": "parallel"}),
    "bfloat16": Bench(MAIN, {**FLUENT, "hang-first-batch-14": "burst"}, "bfloat16"),
}


@contextmanager
def changed_copy(
    workspace: Workspace, subject: ImageUnderTest, command: list[str], files: dict[str, bytes]
) -> Iterator[ImageUnderTest]:
    """The image after it has got the files and run the command."""
    with workspace.engine.container(subject.image, command, files) as container:
        container.wait()
        faulty = container.commit()
    try:
        image = dataclasses.replace(subject.image, id=str(faulty.id))
        yield dataclasses.replace(subject, image=image)
    finally:
        faulty.remove(force=True, noprune=True)


def with_faults(
    workspace: Workspace, subject: ImageUnderTest, hooks: Path, module: Path
) -> AbstractContextManager[ImageUnderTest]:
    """A copy of the image with the patch `hooks` applied, and `module` added to vLLM."""
    engine, patch = workspace.engine, read_patch(hooks)
    site = Path(subject.vllm.package_dir).parent
    files = {f"{site}/vllm/{module.name}": module.read_bytes()}
    with tempfile.TemporaryDirectory() as folder:
        paths = {file.paths[0]: Path(folder, file.paths[0]) for file in patch.files}
        for name, path in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(engine.run(subject.image, ["cat", f"{site}/{name}"], timeout=60).stdout)
        apply_series(Path(folder), [patch])
        files |= {f"{site}/{name}": path.read_bytes() for name, path in paths.items()}
    return changed_copy(workspace, subject, ["true"], files)


def serve_and_score(
    workspace: Workspace, subject: ImageUnderTest, job: Job, progress: Progress
) -> Observed:
    """Takes a job through the servers and the reference that a release uses."""
    test = ImageTest(workspace, subject, "cpu", Overrides(), progress)
    return test.serve_and_score(SmokePlan("cpu", [job], {})).served[0].seen


class JobBuilder:
    """One job in which each round is: switch, the peer's check, switch afresh, the scenarios."""

    def __init__(self, workspace: Workspace, bench: Bench, timeout: float) -> None:
        self.workspace, self.bench, self.timeout = workspace, bench, timeout
        self.numbers = itertools.count()
        self.runs: list[Run] = []
        self.rounds: list[tuple[str, int, range]] = []
        self.template = self._plan(bench.scenarios, 0)

    def _plan(self, names: list[str], seed: int) -> Job:
        project, dtype = self.workspace.project, {"dtype": self.bench.dtype}
        overrides = Overrides(arguments=dtype, seed=seed, request_seconds=self.timeout)
        scenarios = choose_scenarios(project, names)
        (job,) = plan_jobs(scenarios, load_defaults(project), "cpu", overrides)
        return job

    def _add(self, run: Run, steps: list[Step], seed: str = "") -> None:
        waves = make_waves(steps, SERVED_NAME, seed, self.numbers)
        self.runs.append(dataclasses.replace(run, waves=waves))

    def _add_own(self, name: str, step: Step) -> None:
        scenario = Scenario(format=1, traffic=(step,))
        self._add(dataclasses.replace(self.template.runs[0], name=name, scenario=scenario), [step])

    def add_round(self, fault: str, names: list[str]) -> None:
        number = len(self.rounds)
        switch = Step(completion="Hi", parameters={"max_tokens": 1, "cache_salt": f"fault:{fault}"})
        peer = Step(completion="The capital of France is", times=2, parameters={"max_tokens": 8})
        self._add_own(f"switch to {fault}", switch)
        peer_index = len(self.runs)
        self._add_own("peer", peer)
        self._add_own(f"switch to {fault}", switch)
        first = len(self.runs)
        for run in self._plan(names, number).runs:
            steps = run.scenario.steps_on("cpu")
            self._add(run, steps, f"{run.name} {number}")
        self.rounds.append((fault, peer_index, range(first, len(self.runs))))

    @property
    def job(self) -> Job:
        return dataclasses.replace(self.template, runs=tuple(self.runs))


def peer_stops(run: Run, seen: Observed) -> bool:
    texts = [seen.answers[r.id].text if r.id in seen.answers else "" for r in run.requests]
    return not all(map(str.strip, texts)) or len(set(texts)) > 1


def reference_differences(results: list[RunResult]) -> list[str]:
    scored = [result.details["reference"] for result in results if result.details.get("reference")]
    names = ("largest_gap", "largest_difference", "mean_difference")
    return [f"{max(score[name] for score in scored):.4f}" if scored else "-" for name in names]


def run_bench(
    workspace: Workspace,
    subject: ImageUnderTest,
    name: str,
    args: argparse.Namespace,
    progress: Progress,
) -> bool:
    bench = BENCHES[name]
    builder = JobBuilder(workspace, bench, args.timeout)
    *others, last = bench.faults
    for fault, healthy in itertools.zip_longest(others, range(args.passes)):
        if healthy is not None:
            builder.add_round(HEALTHY, bench.scenarios)
        if fault:
            builder.add_round(fault, [bench.faults[fault]])
    builder.add_round(last, [bench.faults[last]])
    job = builder.job
    seen = serve_and_score(workspace, subject, job, progress)
    results, rows, as_wanted = judge_job(job, seen), [], True
    for fault, peer_index, indexes in builder.rounds:
        own = [results[index] for index in indexes]
        bad = next((result for result in own if result.status != "passed"), None)
        as_wanted &= not bad if fault == HEALTHY else bool(bad and bad.status == "failed")
        gate = f"{bad.status}: {bad.name}" if bad else "passed"
        peer = "failed" if peer_stops(job.runs[peer_index], seen) else "passed"
        why = next(iter(bad.problems), bad.untested) if bad else ""
        rows.append([fault, gate, peer, *reference_differences(own), why[:220]])
    print(f"\n{name}")
    print_table(["fault", "gate", "peer", "gap", "difference", "mean", "first problem"], rows)
    sys.stdout.flush()
    return as_wanted


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--server", action="append", choices=BENCHES, help="default: all")
    parser.add_argument("--passes", type=int, default=10, help="healthy passes on each server")
    parser.add_argument("--timeout", type=float, default=120, help="for each request")
    args = parser.parse_args()
    with opened(args, "smoke-faults") as (workspace, healthy, progress):
        hooks, module = FAULTS_DIR / "hooks.patch", FAULTS_DIR / "injected_faults.py"
        with with_faults(workspace, healthy, hooks, module) as subject:
            names = args.server or BENCHES
            outcomes = [run_bench(workspace, subject, name, args, progress) for name in names]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
