"""Counts how many of a set of faults the gate stops in real vLLM.

    python tests/faults/fresh_faults.py IMAGE SET [--fault NAME]

IMAGE is the cpu image, and SET a folder of tests/faults/sets/. A fault meets first the scenario
that its `stopped_by` names. All that are left then meet the whole required set together, and
count as missed. The set `fields` is made here: each of its faults ignores one field of one API.
"""

import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import yaml
from command_line import opened, parser_for
from smoke_faults import FAULTS_DIR, serve_and_score, with_faults

from rocm_images.cli.output import print_table, print_text
from rocm_images.common.progress import Progress
from rocm_images.smoke.any_image import default_scenarios
from rocm_images.smoke.job import SERVED_NAME, Job, Overrides, Run
from rocm_images.smoke.judge.results import RunResult, judge_job
from rocm_images.smoke.plan import plan_jobs
from rocm_images.smoke.scenarios.files import load_defaults
from rocm_images.smoke.scenarios.model import Scenario
from rocm_images.smoke.scenarios.steps import Step
from rocm_images.smoke.scenarios.traffic import RequestKind, make_waves
from rocm_images.smoke.subject import ImageUnderTest
from rocm_images.store.workspace import Workspace

FIELDS = "fields"
_SWITCH = "switch"
_REQUEST_CLASSES = {
    RequestKind.CHAT: "ChatCompletionRequest",
    RequestKind.COMPLETION: "CompletionRequest",
}
_STEPS_FOR_A_FIELD = 3


@dataclass(frozen=True)
class Trial:
    """Faults that are switched on, and the scenario that then runs."""

    faults: tuple[str, ...]
    name: str
    scenario: Scenario
    fatal: bool = False


def _switch(faults: Sequence[str]) -> Scenario:
    script = 'printf "%s\\n" "$@" >/tmp/injected-fault && echo "[$#]"'
    step = {
        "command": ["sh", "-c", script, "sh", *faults],
        "expect": {"figures": {"on": {"path": 0}}},
    }
    return Scenario.model_validate({"format": 1, "traffic": [step]})


@dataclass(frozen=True)
class Bench:
    workspace: Workspace
    subject: ImageUnderTest
    progress: Progress

    def _jobs(self, trials: Sequence[Trial]) -> Iterator[tuple[Job, list[Trial]]]:
        """Puts the trials on their scenarios' servers. A fatal one is the last on its server."""
        defaults, numbers = load_defaults(self.workspace.project), itertools.count()
        groups: list[tuple[Job, list[Run], list[Trial]]] = []
        for number, trial in enumerate(sorted(trials, key=lambda trial: trial.fatal)):
            job, *_ = plan_jobs({trial.name: trial.scenario}, defaults, "cpu", Overrides())
            usable = [g for g in groups if g[0].setup == job.setup and not g[2][-1].fatal]
            if not usable:
                groups.append((job, [], []))
            _, runs, own = (usable or groups)[-1]
            own.append(trial)
            for name, scenario in ((_SWITCH, _switch(trial.faults)), (trial.name, trial.scenario)):
                waves = make_waves(
                    scenario.steps_on("cpu"), SERVED_NAME, f"{name} {number}", numbers
                )
                runs.append(replace(job.runs[0], name=name, scenario=scenario, waves=waves))
        for job, runs, own in groups:
            yield replace(job, runs=tuple(runs), request_seconds=120), own

    def run(self, trials: Sequence[Trial]) -> Iterator[tuple[Trial, RunResult]]:
        for job, own in self._jobs(trials):
            seen = serve_and_score(self.workspace, self.subject, job, self.progress)
            results = judge_job(job, seen)
            if not seen.start or any(switch.problems for switch in results[::2]):
                sys.exit(f"the faults could not be switched: {results[0].problems}")
            yield from zip(own, results[1::2], strict=True)


def _field_trials(scenarios: Mapping[str, Scenario]) -> list[Trial]:
    """For each field of each API, the first steps that send it, with that field ignored."""
    senders: dict[str, tuple[str, list[Step]]] = {}
    for name, scenario in sorted(scenarios.items(), key=lambda item: item[0] != "sampling"):
        if scenario.counters or any(step.counters for step in scenario.traffic):
            continue
        for step in scenario.steps_on("cpu"):
            request = make_waves([step], SERVED_NAME, "", itertools.count())[0].requests[0]
            if step.expect.refused or step.hang_up:
                continue
            for field in step.parameters.keys() & request.body.keys():
                owner, steps = senders.setdefault(
                    f"{_REQUEST_CLASSES[request.kind]}.{field}", (name, [])
                )
                if owner == name and len(steps) < _STEPS_FOR_A_FIELD:
                    steps.append(step.model_copy(update={"together": True, "after_tokens": 0}))
    return [
        Trial((fault,), name, scenarios[name].model_copy(update={"traffic": tuple(steps)}))
        for fault, (name, steps) in sorted(senders.items())
    ]


def _set_trials(name: str, scenarios: Mapping[str, Scenario]) -> list[Trial]:
    trials = []
    for fault, facts in yaml.safe_load((FAULTS_DIR / name / "faults.yaml").read_text()).items():
        first = facts.get("stopped_by", "streaming")
        trials.append(Trial((fault,), first, scenarios[first], facts.get("fatal", False)))
    return trials


def _print(outcomes: Sequence[tuple[Trial, RunResult]]) -> None:
    def row(trial: Trial, result: RunResult) -> list[str]:
        said = next(iter(result.problems), result.untested)
        return [", ".join(trial.faults)[:60], trial.name, result.status, said[:200]]

    print_table(["fault", "scenario", "gate", "first problem"], itertools.starmap(row, outcomes))
    sys.stdout.flush()


def measure(bench: Bench, name: str, only: Sequence[str], *, whole: bool) -> bool:
    required = default_scenarios(bench.workspace, "cpu", bench.subject.release)
    scenarios = {n: each.for_release(bench.subject.release) for n, each in required.items()}
    trials = _field_trials(scenarios) if name == FIELDS else _set_trials(name, scenarios)
    outcomes = list(bench.run([t for t in trials if not only or t.faults[0] in only]))
    _print(outcomes)
    left = tuple(trial.faults[0] for trial, result in outcomes if not result.problems)
    print_text(f"{len(outcomes) - len(left)} of {len(outcomes)} faults were stopped.")
    if left and whole:
        _print(list(bench.run([Trial(left, n, scenario) for n, scenario in scenarios.items()])))
    return not left


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("set", choices=["first", "second", "moves", FIELDS])
    parser.add_argument("--fault", action="append", default=[], help="only this one; repeatable")
    parser.add_argument("--quick", action="store_true", help="leave out the whole required set")
    args = parser.parse_args()
    with opened(args, "fresh-faults") as (workspace, healthy, progress):
        hooks, switch = FAULTS_DIR / args.set / "hooks.patch", FAULTS_DIR / "fault_switch.py"
        with with_faults(workspace, healthy, hooks, switch) as subject:
            bench = Bench(workspace, subject, progress)
            return 0 if measure(bench, args.set, args.fault, whole=not args.quick) else 1


if __name__ == "__main__":
    sys.exit(main())
