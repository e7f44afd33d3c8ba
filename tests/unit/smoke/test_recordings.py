"""The judge on real runs of an NVIDIA card. docs/nvidia-host.md says how to renew them."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from rocm_images.smoke.calibration import WIDEST
from rocm_images.smoke.job import Overrides
from rocm_images.smoke.judge.results import has_failed, judge_job
from rocm_images.smoke.observed import Ending, Observed, Score
from rocm_images.smoke.plan import plan_jobs
from rocm_images.smoke.scenarios.files import load_defaults
from rocm_images.smoke.scenarios.model import Scenario
from support import recordings
from support.answers import vllm_answer
from support.staging import shipped_project

FOLDER = Path(recordings.__file__).parents[1] / "recordings"


def replayed(name):
    entries = recordings.load((FOLDER / f"{name}.json.xz").read_bytes())
    return [recordings.replay(entry) for entry in entries]


@pytest.mark.parametrize(
    "name", [path.name.split(".json")[0] for path in sorted(FOLDER.glob("healthy-*"))]
)
def test_a_healthy_server_passes(name):
    results = [result for run in replayed(name) for result in judge_job(*run)]
    assert results
    assert [(r.name, r.problems, r.untested) for r in results if r.status != "passed"] == []
    assert not any(result.report.reference_missed for result in results)


def test_a_model_that_rambles_in_a_tool_call_is_not_the_images_fault():
    ((result,),) = (judge_job(*run) for run in replayed("rambling-tool-call"))
    assert (result.status, result.problems) == ("not-tested", [])


@pytest.mark.parametrize(
    "name", ["stale-copy", "sampler-bugs", "min-tokens-late", "scaled-queries", "zeroed-values"]
)
def test_a_fault_fails_beyond_excuse_also_with_the_widest_margins_that_are_proposed(name):
    runs = replayed(name)
    assert runs
    assert all(has_failed(job, 0, seen) for job, seen in runs)
    widened = ((replace(j, runs=(replace(j.runs[0], margins=WIDEST),)), seen) for j, seen in runs)
    assert any(has_failed(job, 0, seen) for job, seen in widened)


def test_a_wide_batch_does_not_hide_a_miniature_that_misreads_its_pictures():
    ((job, seen),) = replayed("pictures-read-backward")
    (result,) = judge_job(job, seen)
    assert result.report.reference.mean_difference < job.runs[0].margins.mean / 4
    assert [problem.partition(",")[0] for problem in result.problems] == ["in step 7", "in step 9"]


def test_a_window_that_is_one_token_short_fails_a_dense_miniature():
    ((result,),) = (judge_job(*run) for run in replayed("window-one-short"))
    assert "differs from the reference" in result.problems[0]


def test_drafts_in_the_state_of_a_one_token_prompt_fail_a_hybrid_miniature():
    ((job, seen),) = replayed("drafts-in-a-first-state")
    (result,) = judge_job(job, seen)
    numbers = {int(n) - 1 for text in result.problems for n in re.findall(r"^answer (\d+) ", text)}
    assert numbers
    assert {seen.answers[job.runs[0].requests[n].id].prompt_length for n in numbers} == {1}


def test_a_replayed_run_gets_the_same_prompts_and_verdict():
    step = {"chat": "Say {marker}", "expect": {"contains": "{marker}"}, "times": 2}
    scenarios = dict.fromkeys("ab", Scenario(format=1, traffic=[step]))
    (job,) = plan_jobs(scenarios, load_defaults(shipped_project()), "gpu", Overrides(seed=3))
    seen = Observed(start=Ending(seconds=1), endings={1: Ending(seconds=1)}, done=True)
    for request, reference in zip(job.runs[1].requests, (-0.1, -4.0), strict=True):
        seen.answers[request.id] = vllm_answer(f"It is {request.marker}.")
        seen.scores[request.id] = Score(logprobs=[reference], text=f"It is {request.marker}.")
    entry = recordings.load(recordings.dump([(job, seen)]))[1]
    (problem,) = judge_job(*recordings.replay(entry))[0].problems
    assert problem.startswith("answer 2 of 2 at token 1 differs")
    assert [problem] == judge_job(job, seen)[1].problems
