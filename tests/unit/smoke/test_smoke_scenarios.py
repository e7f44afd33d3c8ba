"""Scenario files, the servers planned for them, and triage's choice of switches."""

import pytest

from rocm_images.common.errors import InputError
from rocm_images.plan.planner import make_plan
from rocm_images.plan.project_files import load_project
from rocm_images.smoke.job import Overrides
from rocm_images.smoke.plan import offers_of, plan_jobs, why_not_offered
from rocm_images.smoke.scenarios import runners
from rocm_images.smoke.scenarios.files import load_defaults, load_scenarios, read_scenario
from rocm_images.smoke.scenarios.model import Scenario, Server
from rocm_images.smoke.switches import Failure, switches_for
from support.projects import CHECKOUT

PROJECT = load_project(CHECKOUT)
SHIPPED = load_scenarios(PROJECT)


def plan(*names, platform="gpu", ranks=1, scenarios=SHIPPED, vllm="0.36.0", **overrides):
    chosen = {name: scenarios[name].for_release(vllm) for name in names}
    jobs = plan_jobs(chosen, load_defaults(PROJECT), platform, Overrides(**overrides))
    return [job for job in jobs if job.setup.parallel <= ranks]


def names(jobs):
    return [[run.name for run in job.runs if not run.has_common_forms] for job in jobs]


def _is_of_miniatures(name):
    return all(server.miniature for server in SHIPPED[name].servers)


def test_one_card_can_run_all_that_the_matrix_requires_of_it():
    for image in make_plan(PROJECT).images:
        for target, required in image.required.items():
            facts, ranks = PROJECT.matrix.targets.get(target), 1 if image.gfx else 2
            for name in [*required, *image.capabilities[target]]:
                scenario = SHIPPED[name].for_release(image.vllm)
                if name not in required and image.vllm != "0.36.0" and _is_of_miniatures(name):
                    scenario = SHIPPED[name]  # An older release lacks some of their servers.
                least = min(min(server.parallel) for server in scenario.servers)
                assert (least == 2) if name == "parallel-layouts" else (least <= ranks), name
                assert not why_not_offered(scenario, target, offers_of(target, facts))


def test_each_release_has_a_cpu_image_with_all_that_its_back_end_can_run():
    matrix = PROJECT.matrix
    images = {image.vllm: image for image in make_plan(PROJECT).images if not image.gfx}
    assert set(images) == set(matrix.vllm)
    for vllm, image in images.items():
        fitted = {name: SHIPPED[name].for_release(vllm) for name in matrix.scenarios}
        runnable = {name for name in fitted if not why_not_offered(fitted[name], "cpu", ())}
        assert set(image.required["cpu"]) == runnable
        assert set(image.capabilities["cpu"]) == set(matrix.capabilities)
        assert (image.lock_state, len(runnable) >= len(fitted) - 1) == ("locked", True)


@pytest.mark.parametrize(
    ("vllm", "platform", "forced"),
    [("0.23.0", "gpu", ["0", "1"]), ("0.30.0", "cpu", [None]), ("0.35.0", "gpu", [None])],
)
def test_each_model_runner_that_a_release_offers_is_served_and_must_show_it(vllm, platform, forced):
    jobs = plan("crowded", "reasoning", "templates", platform=platform, vllm=vllm)
    proofs = {job.setup.environment.get(runners.VARIABLE): job.runs[0].reaches for job in jobs}
    wanted = {None: (), "0": (runners.PROOFS["v1"],), "1": (runners.PROOFS["v2"],)}
    assert (len(jobs), proofs) == (len(forced), {each: wanted[each] for each in forced})


def test_servers_that_a_model_makes_equal_get_the_traffic_once():
    assert names(plan("repeat")) == [["repeat"], ["repeat"]]
    assert names(plan("repeat", model="org/model")) == [["repeat"]]


def test_a_spare_has_new_prompts_and_stretches_only_answers_that_end_at_their_limit():
    traffic = [
        {
            "completion": "{marker}",
            "stream": True,
            "stretch": 4,
            "parameters": {"ignore_eos": True},
        },
        {"completion": "{marker}", "after_tokens": 2, "forms": "plain"},
    ]
    (job,) = plan("it", scenarios={"it": Scenario(format=1, traffic=traffic)})
    first, plain = job.runs[0].waves
    limits = [
        [(r.body["max_tokens"], r.after_tokens) for r in w] for w in (first.requests, *first.spares)
    ]
    assert limits == [[(24, 0), (24, 2)], [(96, 0), (24, 2)]]
    assert len({request.marker for request in [*first.requests, *first.spares[0]]}) == 4
    assert [request.after_tokens for request in plain.requests] == [0]


@pytest.mark.parametrize(
    ("traffic", "problem"),
    [
        ("[{chat: A, after_tokens: 2, stream: true}]", "no stream to follow"),
        ("[{chat: A}, {chat: B, after_tokens: 2}]", "no stream to follow"),
        ("[{chat: A, overlap: 2}]", "only streams show"),
    ],
)
def test_a_situation_that_cannot_be_seen_is_refused(traffic, problem, tmp_path):
    (tmp_path / "own.yaml").write_text(f"format: 1\ntraffic: {traffic}\n")
    with pytest.raises(InputError, match=problem):
        read_scenario(tmp_path / "own.yaml")


def test_a_need_that_the_target_lacks_is_named():
    facts = PROJECT.matrix.targets["gfx1100"]
    offers = offers_of("gfx1100", facts)
    assert "needs aiter" in why_not_offered(SHIPPED["aiter-moe"], "gfx1100", offers)
    assert "needs fp8" in why_not_offered(SHIPPED["fp8-kv-cache"], "cpu", ())


def test_equal_servers_are_shared_and_the_burst_comes_first():
    jobs = plan("streaming", "speculative-structured", "burst", "parallel")
    assert names(jobs) == [["burst", "streaming", "parallel"], ["speculative-structured"]]
    assert len(jobs[0].runs[0].waves[0].requests) == 14


def test_two_scenarios_that_must_be_first_get_a_server_each():
    twins = {"a": SHIPPED["burst"], "b": SHIPPED["burst"]}
    assert names(plan("a", "b", scenarios=twins)) == [["a"], ["b"]]


@pytest.mark.parametrize(("ranks", "sizes"), [(1, [1]), (3, [1, 2]), (64, [1, 2, 4, 8])])
def test_parallel_takes_each_size_that_the_host_offers(ranks, sizes):
    jobs = plan("parallel", ranks=ranks)
    assert [job.setup.parallel for job in jobs] == sizes
    assert ("--tensor-parallel-size=2" in jobs[-1].setup.flags()) == (ranks == 3)


def test_the_seed_decides_the_requests_and_no_marker_comes_twice():
    def requests(seed):
        return plan("burst", seed=seed)[0].runs[0].requests

    markers = [request.marker for request in requests(1) if request.marker]
    assert requests(1) == requests(1) != requests(2)
    assert len(set(markers)) == len(markers) > 14


def test_a_shared_prefix_is_the_same_in_every_request():
    prompts = [request.prompt for request in plan("prefix-cache")[0].runs[0].requests]
    prompts = [prompt for prompt in prompts if prompt.startswith("Remember that the password")]
    assert len({prompt[:1500] for prompt in prompts}) == 1 < len(set(prompts))


def test_a_models_folder_is_relative_to_the_file(tmp_path):
    path = tmp_path / "own.yaml"
    path.write_text("format: 1\nservers: [{model: ./weights}]\ntraffic: [{chat: Hello}]\n")
    assert read_scenario(path).servers[0].model == str(tmp_path / "weights")


@pytest.mark.parametrize(
    ("lines", "message", "hint"),
    [
        ("    expct: {}", ":4: traffic[0].expct: unknown key", "Did you mean 'expect'?"),
        ("    completion: Hi", ":3: traffic[0]: needs one prompt", "either"),
        ("    times: 0", ":4: traffic[0].times", "greater than or equal to 1"),
        ("    only: gpus", ":4: traffic[0].only: unknown platform", "Did you mean 'gpu'?"),
        ("    parameters: {max_tokens: many}", "max_tokens: is not a number", "16"),
        ("    parameters: {stream: true}", "stream: is set by the test", "Remove"),
        ("    expect: {json_schema: {type: thing}}", "not a JSON Schema", "thing"),
        ("    expect: {json_schema: {$ref: other.json}}", "another document", "$defs"),
        ("    expect: {contains: '{marker}'}", "marker that is never sent", "Add {marker}"),
        ("  - chat: '{filler:lots}'", ":4: traffic[1].chat", "{filler:200}"),
        ("servers: [{arguments: {--dtype: half}}]", "not an argument", "without leading dashes"),
        ("servers: []", ":4: servers", "at least 1"),
    ],
)
def test_a_bad_file_gets_line_key_and_fix(tmp_path, lines, message, hint):
    path = tmp_path / "bad.yaml"
    path.write_text(f"format: 1\ntraffic:\n  - chat: Hello\n{lines}\n")
    with pytest.raises(InputError) as raised:
        read_scenario(path)
    assert raised.value.message.startswith(str(path))
    assert message in raised.value.message
    assert hint in raised.value.hint


def test_triage_tries_only_switches_that_could_matter():
    def tried(target, family, parallel=1, arguments=(), **environment):
        failure = Failure(
            target=target,
            family=family,
            arguments=dict(arguments),
            environment=environment,
            parallel=parallel,
        )
        return " ".join(switch.name for switch in switches_for(failure))

    radeon = tried("gfx1100", "rdna")
    assert all(word in radeon for word in ("AMD_SERIALIZE_COPY=3", "SKINNY", "--enforce-eager"))
    assert not any(word in radeon for word in ("AITER", "NCCL", "cache-dtype", "HSA_OVERRIDE"))
    with_aiter = tried("gfx1201", "rdna", VLLM_ROCM_USE_AITER="1")
    assert ("AITER_RMSNORM=0" in with_aiter, "AITER_MOE" in with_aiter) == (True, False)
    instinct = tried("gfx942", "instinct", 8, VLLM_ROCM_USE_AITER="1", NCCL_PROTO="Simple")
    assert all(word in instinct for word in ("AITER_MOE=0", "NCCL_P2P_DISABLE=1"))
    assert "NCCL_PROTO" not in instinct
    cpu = tried("cpu", "", arguments={"enforce-eager": True})
    assert cpu == "--max-num-batched-tokens=512 --no-enable-prefix-caching"


def test_a_switch_may_be_written_in_any_letter_case():
    server = Server(arguments={"enforce-eager": "True", "config": {"on": "FALSE", "name": "x"}})
    assert server.arguments == {"enforce-eager": True, "config": {"on": False, "name": "x"}}


def test_servers_and_steps_vary_by_release(tmp_path):
    (tmp_path / "ours.yaml").write_text("""
format: 1
servers: [{vllm: "<0.30", arguments: {old: true}}, {vllm: ">=0.30,<0.35", arguments: {new: true}}]
traffic: [{chat: Always}, {chat: Later, vllm: ">=0.30"}]
""")
    scenario = read_scenario(tmp_path / "ours.yaml")

    def chosen(release):
        narrowed = scenario.for_release(release)
        return [*(name for s in narrowed.servers for name in s.arguments), len(narrowed.traffic)]

    assert chosen("0.23.0") == ["old", 1]
    assert chosen("0.30.0") == ["new", 2]
    assert chosen(None) == ["old", "new", 2]
    assert "this vLLM release" in why_not_offered(scenario.for_release("0.35.0"), "cpu", ())


def test_a_range_of_releases_must_be_one(tmp_path):
    (tmp_path / "ours.yaml").write_text("format: 1\ntraffic: [{chat: Hi, vllm: 0.30.0}]\n")
    with pytest.raises(InputError, match=r"ours.yaml:2.*'0.30.0' is not a version range"):
        read_scenario(tmp_path / "ours.yaml")


def test_triage_leaves_out_the_switches_that_a_release_or_a_server_refuses():
    def tried(vllm, arguments=(), **facts):
        server = {"arguments": dict(arguments), "environment": {"VLLM_ROCM_USE_AITER": "1"}}
        failure = Failure(target="gfx942", family="", parallel=1, vllm=vllm, **server, **facts)
        return " ".join(switch.name for switch in switches_for(failure))

    old, middle, new = map(tried, ("0.23.0", "0.30.0", "0.35.0"))
    assert ["CUSTOM_AR" in names for names in (old, middle, new)] == [False, True, True]
    assert ["MODEL_RUNNER" in names for names in (old, middle, new)] == [True, True, False]
    assert ["extensible" in names for names in (old, middle, new)] == [False, False, True]
    assert "RUNNER=1" not in tried("0.30.0", {"speculative-config": {"method": "ngram_gpu"}})
    assert "TRITON_ATTN" not in tried("0.30.0", latent_attention=True)


def test_parameters_as_people_type_them_mean_what_vllm_reads(tmp_path):
    path = tmp_path / "typed.yaml"
    typed = "{n: '2', ignore_eos: False, logit_bias: {7: '-100'}, stop: 42, user: 'True'}"
    path.write_text(f"format: 1\ntraffic: [{{chat: Hi, parameters: {typed}}}]\n")
    meant = {"n": 2, "ignore_eos": False, "logit_bias": {"7": -100}, "stop": "42", "user": "True"}
    assert read_scenario(path).traffic[0].parameters == meant


@pytest.mark.parametrize(
    ("parameters", "problem"),
    [
        ("{logit_bias: {Paris: 5}}", "logit_bias: is not a bias for each token id"),
        ("{tools: [{function: {parameters: {additionalProperties: No}}}]}", "not a JSON Schema"),
    ],
)
def test_a_parameter_that_cannot_be_judged_is_refused(tmp_path, parameters, problem):
    path = tmp_path / "typed.yaml"
    path.write_text(f"format: 1\ntraffic: [{{chat: Hi, parameters: {parameters}}}]\n")
    with pytest.raises(InputError, match=problem):
        read_scenario(path)
