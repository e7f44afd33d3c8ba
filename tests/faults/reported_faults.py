"""Counts how many faults from public reports the gate stops in real vLLM.

    python tests/faults/reported_faults.py IMAGE [--fault NAME]

IMAGE is the cpu image of 0.36.0. The whole gate runs first with every fault off. It has to pass,
and it shows on which servers each fault would have struck. Up to three of those then run again
with it on.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import yaml
from command_line import opened, parser_for
from smoke_faults import FAULTS_DIR, with_faults

from rocm_images.cli.output import print_table, print_text
from rocm_images.plan.planner import make_plan
from rocm_images.smoke.job import Job, Overrides, SmokePlan
from rocm_images.smoke.judge.results import RunResult, judge_job
from rocm_images.smoke.observed import Served
from rocm_images.smoke.pipeline import ImageTest
from rocm_images.smoke.plan import plan_test
from rocm_images.smoke.scenarios.files import choose_scenarios

REPORTS = FAULTS_DIR / "reports"
# A name that begins so lets the servers share their imports.
_SWITCH = "VLLM_INJECTED_FAULT"
_MOST_SERVERS = 3


def _whole_gate(test: ImageTest) -> SmokePlan:
    project = test.workspace.project
    planned = make_plan(project).images
    image = next(i for i in planned if (i.vllm, i.target) == (test.subject.release, "cpu"))
    required = choose_scenarios(project, image.required["cpu"])
    tried = choose_scenarios(project, image.capabilities["cpu"])
    return plan_test(project, "cpu", image.vllm, required, test.overrides, tried)


def _alarms_of(served: Served) -> list[RunResult]:
    return [result for result in judge_job(*served) if result.status != "passed"]


def _struck_by(fault: str, control: Sequence[Served]) -> list[Job]:
    """The servers that reached it: the soak's, which sees most, and then the quickest."""

    def rank(each: Served) -> tuple[bool, float]:
        return not any(run.scenario.soak for run in each.job.runs), each.seen.held_seconds

    line = f"reached the fault {fault}"
    struck = (each for each in control if any(text.endswith(line) for text in each.seen.log))
    return [each.job for each in sorted(struck, key=rank)][:_MOST_SERVERS]


def _with_fault(job: Job, fault: str) -> Job:
    environment = {**job.setup.environment, _SWITCH: fault}
    runs = tuple(run for run in job.runs if not run.seed)  # The gate has only that seed.
    return replace(job, runs=runs, setup=replace(job.setup, environment=environment))


def _next_round(waiting: Mapping[str, list[Job]]) -> Iterator[tuple[str, Job]]:
    """One server for each fault, and none twice, since a request's number names it in a test."""
    taken: list[Job] = []
    for fault, jobs in waiting.items():
        if job := next((each for each in jobs if not any(each is t for t in taken)), None):
            taken.append(job)
            jobs[:] = [each for each in jobs if each is not job]
            yield fault, _with_fault(job, fault)


def _strike(
    test: ImageTest, plan: SmokePlan, healthy: Sequence[Served], only: Sequence[str]
) -> None:
    """Turns each fault on where the healthy run reached it, and prints what came of that."""
    faults = yaml.safe_load((REPORTS / "faults.yaml").read_text())
    waiting = {fault: _struck_by(fault, healthy) for fault in only or faults}
    rows = {name: ["missed" if jobs else "not reached", "", ""] for name, jobs in waiting.items()}
    while trials := dict(_next_round(waiting)):
        # With capabilities, one fault's failure would call off the others' servers.
        jobs = [*trials.values()]
        served = test.serve_and_score(replace(plan, jobs=jobs, capabilities={})).served
        for fault, each in zip(trials, served, strict=True):
            if failed := next((alarm for alarm in _alarms_of(each) if alarm.problems), None):
                rows[fault], waiting[fault] = ["stopped", failed.name, failed.problems[0][:200]], []
            print_text(f"{fault} on {each.job.setup.label}: {rows[fault][0]}")
    table = ([fault, faults[fault]["set"], *row] for fault, row in rows.items())
    print_table(["fault", "set", "gate", "scenario", "first problem"], table)
    for name in dict.fromkeys(faults[fault]["set"] for fault in rows):
        own = [row[0] for fault, row in rows.items() if faults[fault]["set"] == name]
        print_text(f"{own.count('stopped')} of the {len(own)} {name} faults were stopped.")


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--fault", action="append", help="only this one; repeatable")
    args = parser.parse_args()
    with opened(args, "reported-faults") as (workspace, healthy, progress):
        hooks, switch = REPORTS / "hooks.patch", FAULTS_DIR / "fault_switch.py"
        with with_faults(workspace, healthy, hooks, switch) as subject:
            test = ImageTest(workspace, subject, "cpu", Overrides(), progress)
            plan = _whole_gate(test)
            control = test.serve_and_score(plan).served
            judged = [(each, _alarms_of(each)) for each in control]
            alarms = [alarm for _, own in judged for alarm in own]
            for alarm in alarms:
                print_text(f"With no fault, {alarm.name}: {alarm.problems or alarm.untested}")
            quiet = [each for each, own in judged if not own]
            _strike(test, plan, quiet, args.fault or ())
    return 1 if alarms else 0


if __name__ == "__main__":
    sys.exit(main())
