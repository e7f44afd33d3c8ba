"""Which servers share a card, and in which order they start."""

import pytest
from pydantic import ValidationError

from rocm_images.plan.planner import make_plan
from rocm_images.smoke.job import CACHE_SIZE, Overrides
from rocm_images.smoke.plan import plan_test
from rocm_images.smoke.scenarios.files import choose_scenarios
from rocm_images.smoke.scenarios.model import Server
from rocm_images.smoke.turns import in_turn
from support.staging import shipped_project


def plan_of(required, tried=(), known_issues=(), target="gfx1100", **overrides):
    project = shipped_project()
    required, tried = (choose_scenarios(project, names) for names in (required, tried))
    overrides = Overrides(**overrides)
    return plan_test(project, target, "0.36.0", required, overrides, tried, known_issues)


@pytest.fixture(scope="module")
def gate():
    images = make_plan(shipped_project()).images
    image = next(each for each in images if (each.vllm, each.target) == ("0.36.0", "gfx1201"))
    return plan_of(image.required["gfx1201"], image.capabilities["gfx1201"], target="gfx1201")


def on_one_card(plan):
    return [job for job in map(plan.jobs.__getitem__, in_turn(plan)) if job.setup.parallel == 1]


def test_only_a_server_with_a_cache_of_a_given_size_whose_failure_blocks_shares_its_card():
    tried = ["miniature-phi4", "miniature-lfm2", "miniature-qwen3-moe", "lora", "mtp"]
    plan = plan_of(["burst", "soak", "pairs"], tried, ["miniature-lfm2"])
    seated = {(job.runs[0].name, job.setup.parallel) for job in plan.jobs if plan.seat_of(job)}
    assert seated == {("pairs", 1), ("lora", 1), ("miniature-phi4", 1), ("miniature-qwen3-moe", 1)}


def test_vllm_still_sizes_each_kind_of_cache_itself_in_some_server(gate):
    unsized = (job for job in on_one_card(gate) if CACHE_SIZE not in job.setup.arguments)
    names = {run.name for job in unsized for run in job.runs}
    assert names >= {"burst", "soak", "mtp", "latent-attention", "fp8-kv-cache"}
    assert CACHE_SIZE not in on_one_card(gate)[0].setup.arguments


@pytest.mark.parametrize(
    ("change", "size"),
    [
        ({}, 2**30),
        ({"arguments": {"enforce-eager": True}}, 2**30),
        ({"arguments": {"max-model-len": 32768}}, None),
        ({"model": "Qwen/Qwen3-30B-A3B"}, None),
    ],
)
def test_a_cache_holds_only_for_its_own_model_and_length(change, size):
    (job,) = plan_of(["moe"], **change).jobs
    assert job.setup.arguments.get(CACHE_SIZE) == size


def test_a_cache_says_nothing_to_the_cpu():
    (job,) = plan_of(["vision"], target="cpu").jobs
    assert CACHE_SIZE not in job.setup.arguments


@pytest.mark.parametrize("server", [{"memory": 6}, {"model": "a/b"}, {"model": "a/b", "memory": 1}])
def test_a_cache_needs_a_model_and_room_for_it(server):
    with pytest.raises(ValidationError, match="needs a 'model' and a larger 'memory'"):
        Server(cache=1, **server)


def test_the_sharers_come_in_one_row_between_the_required_and_the_other_servers(gate):
    jobs = on_one_card(gate)
    kinds = [(job.optional, bool(gate.seat_of(job))) for job in jobs]
    changes = [kind for kind, before in zip(kinds, [None, *kinds], strict=False) if kind != before]
    assert changes == [(False, False), (False, True), (True, True), (True, False)]
    assert (jobs[0], jobs[-1].runs[0].name) == (gate.jobs[0], "speed")


def test_each_recurrent_shape_is_tuned_at_the_beginning_and_used_again_at_the_end(gate):
    sharers = [job.setup for job in on_one_card(gate) if job.optional and gate.seat_of(job)]
    shapes = [setup.miniature and setup.miniature.recurrent_shape for setup in sharers]
    recurrent = [shape for shape in shapes if shape]
    first = len({*recurrent})
    assert 3 <= first < len(recurrent)
    assert {*shapes[:first]} == {*recurrent}
    assert all(shapes[first - len(recurrent) :])


def test_one_pause_leaves_the_card_idle_and_a_guest_is_required_fits_and_cannot_share():
    required = ["repeat", "speculative-structured", "parallel", "soak", "pairs"]
    plan = plan_of(required, ["embeddings"], ["soak"])
    guests = [
        [plan.jobs[guest].runs[0].name for guest in plan.guests_of(number)]
        for number, job in enumerate(plan.jobs)
        if job.has_a_long_pause
    ]
    assert guests == [[], ["speculative-structured"]]
