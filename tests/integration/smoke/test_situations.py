"""The real runner brings each scenario's situation about, however long a step takes.

support/paced_server.py stands in for vLLM, since no one machine is both that quick and that slow.
"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from rocm_images.smoke.job import Overrides
from rocm_images.smoke.job_file import NO_PLACE, job_content
from rocm_images.smoke.observed import Observed, parse_event
from rocm_images.smoke.plan import plan_jobs
from rocm_images.smoke.scenarios.files import load_defaults, load_scenarios
from rocm_images.smoke.scenarios.model import Scenario
from rocm_images.smoke.starting import RUNNER_COMMAND
from support.paced_server import paced_server
from support.staging import shipped_project

PROJECT = shipped_project()
WITH_SITUATIONS = ("burst", "sampling", "structured", "hang-ups", "mixed", "crowded")


def has_a_situation(wave):
    waits = any(request.after_tokens or request.hang_up for request in wave.requests)
    return bool(wave.overlap or wave.counters or waits)


def job_of(name, scenario):
    scenarios = {name: scenario.for_release("0.36.0")}
    (job,) = plan_jobs(scenarios, load_defaults(PROJECT), "gpu", Overrides())
    waves = tuple(filter(has_a_situation, job.runs[0].waves))
    return replace(job, runs=(replace(job.runs[0], waves=waves),))


def served(job, step_seconds, folder):
    path, seen = folder / f"{job.runs[0].name}.json", Observed()
    with paced_server(step_seconds, job.setup.arguments) as url:
        place = NO_PLACE | {"url": url, "serve": None, "weights": ""}
        path.write_text(json.dumps(job_content(job) | place))
        command = [sys.executable, *RUNNER_COMMAND, PROJECT.runner_dir.parent, path]
        for line in subprocess.check_output(command, text=True).splitlines():
            seen.add(parse_event(line))
    assert not [answer.error for answer in seen.answers.values() if answer.error]
    return seen


def test_no_other_scenario_has_a_situation_and_none_joins_by_the_clock():
    for name, scenario in load_scenarios(PROJECT).items():
        steps = scenario.traffic
        assert not any(step.pause and step.joins for step in steps), name
        has_one = any(s.after_tokens or s.overlap or s.counters or s.hang_up for s in steps)
        # In `pairs`, the choices of one request crowd each other out at any speed.
        # In `kv-offloading`, each step waits for the one before it.
        assert has_one == (name in (*WITH_SITUATIONS, "pairs", "kv-offloading")), name


@pytest.mark.parametrize(("step_seconds", "at_once"), [(0.001, 1), (0.2, 6)])
def test_every_situation_arises(step_seconds, at_once, tmp_path):
    scenarios = load_scenarios(PROJECT)

    def shortfalls(name):
        return served(job_of(name, scenarios[name]), step_seconds, tmp_path).endings[0].shortfalls

    with ThreadPoolExecutor(at_once) as threads:
        found = dict(zip(WITH_SITUATIONS, threads.map(shortfalls, WITH_SITUATIONS), strict=True))
    assert found == {name: [] for name in WITH_SITUATIONS}


LEAD = {"completion": "a", "stream": True, "parameters": {"max_tokens": 2, "ignore_eos": True}}
JOINER = {"completion": "b", "after_tokens": 2, "parameters": {"max_tokens": 2}}


@pytest.mark.parametrize(
    ("steps", "shortfall"),
    [
        ([LEAD, JOINER], "the first answer had ended before 1 of the requests could join it"),
        ([LEAD | {"concurrent": 300, "overlap": 300}], "were under way at once, not 300"),
        ([LEAD | {"counters": {"vllm:num_preemptions_total": 1}}], "total did not rise by 1"),
    ],
)
def test_a_situation_that_does_not_arise_is_reported(steps, shortfall, tmp_path):
    seen = served(job_of("it", Scenario(format=1, traffic=steps)), 0.005, tmp_path)
    (reported,) = seen.endings[0].shortfalls
    assert reported.endswith(shortfall)


def test_spares_go_out_only_until_the_situation_has_arisen(tmp_path):
    steps = [LEAD | {"stretch": [100, 200]}, JOINER]
    seen = served(job_of("it", Scenario(format=1, traffic=steps)), 0.005, tmp_path)
    assert (sorted(seen.answers), seen.endings[0].shortfalls) == ([0, 1, 2, 3], [])
