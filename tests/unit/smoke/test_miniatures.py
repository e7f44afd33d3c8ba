"""How miniatures are planned. tests/integration/test_miniatures.py writes and serves them."""

import json
from types import SimpleNamespace
from typing import get_args

import pytest

from rocm_images.choose.miniatures import by_status, closest, miniature_results
from rocm_images.common.errors import InputError
from rocm_images.evidence.records import ScenarioResult, ServerReport
from rocm_images.plan.planner import make_plan
from rocm_images.smoke.job import Overrides
from rocm_images.smoke.job_file import job_content, mark_of_test
from rocm_images.smoke.plan import plan_test
from rocm_images.smoke.scenarios.files import load_scenarios, read_scenario
from rocm_images.smoke.scenarios.miniatures import Quantisation
from rocm_images.smoke.staged import StagedTest, ticket_for
from runner.miniatures.formats import FORMATS
from support.staging import shipped_project

PROJECT = shipped_project()
MINIATURES = {n: s for n, s in load_scenarios(PROJECT).items() if n.startswith("miniature-")}
SMALL = """
format: 1
servers:
  - miniature:
      of: ours/model
      config: {architectures: [MistralForCausalLM], model_type: mistral, sliding_window: 64}
"""
UNKNOWN = SMALL + "      in_transformers: false\n"


def scenario_of(tmp_path, text):
    path = tmp_path / "ours.yaml"
    path.write_text(text)
    return read_scenario(path)


def jobs_of(target, scenarios, overrides=None, **more):
    return plan_test(PROJECT, target, "0.36.0", scenarios, overrides or Overrides(), **more).jobs


def test_lengths_lie_on_both_sides_of_a_window(tmp_path):
    (job,) = jobs_of("cpu", {"ours": scenario_of(tmp_path, SMALL)})
    spans = [(len(r.prompt), len(r.prompt) + r.body["max_tokens"]) for r in job.runs[0].requests]
    assert any(end < 64 for _, end in spans)
    assert any(start < 64 < end for start, end in spans)
    assert any(start > 96 for start, _ in spans)


def test_a_gpu_prefills_a_whole_chunk_beyond_what_a_sparse_model_attends_to():
    job, *_ = jobs_of("gfx942", {"it": MINIATURES["miniature-glm5"]})
    longest = max(len(request.prompt) for request in job.runs[0].requests)
    chunk = job.setup.arguments["max-num-batched-tokens"]
    assert longest > job.setup.miniature.config["index_topk"] + chunk


@pytest.mark.parametrize("target", ["cpu", "gfx942"])
def test_every_request_fits_its_server(target):
    for job in jobs_of(target, MINIATURES):
        longest = max(len(r.prompt) + r.body["max_tokens"] for r in job.runs[0].requests)
        assert longest < job.setup.arguments["max-model-len"], job.setup.label


def served(target, **more):
    return {
        (job.setup.miniature.quantisation, "VLLM_ROCM_USE_AITER" in job.setup.environment)
        for job in jobs_of(target, MINIATURES, **more)
    }


def test_a_target_gets_the_quantisations_and_kernels_that_it_offers():
    formats = (None, "awq", "gptq", "mxfp4", "compressed-int4", "compressed-int8")
    everywhere = {(each, False) for each in formats}
    in_fp8 = {(each, False) for each in ("fp8", "fp8-block", "compressed-fp8", "quark-fp8")}
    assert served("gfx1100") == everywhere
    assert served("gfx1201") == everywhere | in_fp8
    assert {("fp8", True), ("fp8-block", True), ("mxfp4", True)} < served("gfx942")
    assert served("gfx942", lacks=["aiter"]) == served("gfx1201")


def with_aiter(image, target):
    """The miniatures that the gate serves with AITER on, on one card."""
    ticket = ticket_for(image, "sha256:" + "a" * 64, target, MINIATURES)
    jobs = StagedTest(SimpleNamespace(project=PROJECT), image, ticket, None)._plan.jobs
    return sorted(
        job.runs[0].name.removeprefix("miniature-")
        for job in jobs
        if job.setup.environment.get("VLLM_ROCM_USE_AITER") == "1" and job.setup.parallel == 1
    )


ON_RDNA3 = ["gpt-oss", "qwen3-5"]
ON_RDNA4 = [*ON_RDNA3, "llama", "qwen2", "qwen3", "qwen3-moe", "qwen3-vl"]
ON_INSTINCT = [*ON_RDNA4, "deepseek-v3", "glm5", "minimax-m2"]


@pytest.mark.parametrize(
    ("name", "target", "families"),
    [
        ("v0.23.0-rocm7.14.1-gfx942", "gfx942", ON_INSTINCT),
        ("v0.23.0-rocm7.14.1-gfx1201", "gfx1201", []),
        ("v0.30.0-rocm10.0.0-gfx1100", "gfx1100", []),
        ("v0.30.0-rocm10.0.0-gfx1201", "gfx1201", ON_RDNA4),
        ("v0.36.0-rocm10.1.0-rdna", "gfx1151", ON_RDNA3),
        ("v0.36.0-rocm10.1.0-rdna", "gfx1200", ON_RDNA4),
        ("v0.36.0-rocm10.1.0-instinct", "gfx90a", []),
        ("v0.36.0-rocm10.1.0-instinct", "gfx950", ON_INSTINCT),
    ],
)
def test_each_family_has_one_server_with_aiter_where_that_serves_it(name, target, families):
    (image,) = (each for each in make_plan(PROJECT).images if each.id == name)
    assert with_aiter(image, target) == sorted(families)


def test_each_image_tries_every_miniature_that_its_target_offers():
    for image in make_plan(PROJECT).images:
        for target, capabilities in image.capabilities.items():
            plan = plan_test(PROJECT, target, image.vllm, MINIATURES, Overrides())
            offered = {name for name, refusal in plan.scenarios.items() if not refusal}
            assert offered <= {*capabilities}, (image.id, target)
            assert len(offered) >= (5 if target == "cpu" else 12)


def test_a_miniature_fits_a_16_gb_card():
    assert all(job.memory <= 12 for job in jobs_of("gfx942", MINIATURES))


def test_a_quantised_one_says_so_as_published_checkpoints_do():
    server = MINIATURES["miniature-qwen2"].servers[0]
    config = json.loads(server.miniature.config_file)
    declared = FORMATS[config["miniature"]["quantisation"]].config
    assert (declared["quant_method"], config["dtype"]) == ("awq", "float16")
    assert server.miniature.report.architecture == "Qwen2ForCausalLM"


def test_a_scenario_can_name_each_format_that_the_runner_writes():
    assert set(get_args(Quantisation)) == set(FORMATS)


def test_a_bundled_shape_takes_changes_at_any_depth(tmp_path):
    named = "{miniature: {of: google/gemma-3-4b-it, config: {text_config: {sliding_window: 64}}}}"
    (server,) = scenario_of(tmp_path, f"format: 1\nservers: [{named}]\n").servers
    text = server.miniature.config["text_config"]
    assert (text["sliding_window"], text["head_dim"], server.memory) == (64, 256, 5)


def test_a_whole_configuration_takes_nothing_from_a_bundled_shape(tmp_path):
    (server,) = scenario_of(tmp_path, SMALL.replace("ours/model", "google/gemma-3-4b-it")).servers
    assert (len(server.miniature.config), server.memory, server.arguments) == (3, None, {})


@pytest.mark.parametrize(("more", "width"), [("", 4096), (", head_dim: 128", 256)])
def test_a_narrow_one_keeps_the_size_of_its_heads(tmp_path, more, width):
    text = SMALL.replace("64}", f"64, hidden_size: 4096, intermediate_size: 14336{more}}}")
    (server,) = scenario_of(tmp_path, f"{text}      narrow: true\n").servers
    config = json.loads(server.miniature.config_file)
    assert (config["hidden_size"], config["intermediate_size"]) == (width, 384)


def test_gpt_oss_gets_no_chat():
    """vLLM writes its chats with the real tokenizer, whose ids the miniature lacks."""
    jobs = jobs_of("gfx942", {"it": MINIATURES["miniature-gpt-oss"]})
    forms = [r for job in jobs for run in job.runs if run.has_common_forms for r in run.requests]
    assert forms
    assert not any("messages" in request.body for request in forms)


@pytest.mark.parametrize("written", ["1e-05", "1.0e-5", "0.00001"])
def test_a_small_number_stays_a_number(tmp_path, written):
    (server,) = scenario_of(tmp_path, SMALL.replace("64}", f"64, eps: {written}}}")).servers
    assert json.loads(server.miniature.config_file)["eps"] == 1e-5


def test_another_shape_is_another_test(tmp_path):
    marks = {
        mark_of_test(PROJECT, jobs_of("cpu", {"ours": scenario_of(tmp_path, text)}))
        for text in (SMALL, SMALL.replace("64}", "64, hidden_size: 256}"))
    }
    assert len(marks) == 2


def test_a_model_from_the_command_line_replaces_it(tmp_path):
    (job,) = jobs_of("cpu", {"ours": scenario_of(tmp_path, SMALL)}, Overrides(model="a/b"))
    assert (job.setup.model, job.setup.miniature) == ("a/b", None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SMALL + "    model: a/b\n", "both a model and a miniature"),
        (SMALL + "    reference: false\n", "only the reference can judge"),
        (SMALL + "  - model: a/b\n", "has no traffic"),
        (SMALL + "      quantisation: int4\n", "quantisation"),
        (SMALL.replace("model_type", "type"), "has no shape"),
        (SMALL.replace("architectures", "names"), "architectures"),
        (SMALL.replace("sliding_window", "quantization_config"), "is set by the test"),
        (SMALL.replace("sliding_window", "text_config"), "is not a mapping"),
        (UNKNOWN + "      quantisation: awq\n", "'quantisation' needs a checkpoint"),
        (UNKNOWN + "      picture: <image>\n", "'picture' needs a checkpoint"),
        (UNKNOWN + "    adapter: ours\n", "'adapter' needs a checkpoint"),
        (UNKNOWN + "    parallel: 2\n", "'parallel' needs a checkpoint"),
    ],
)
def test_a_broken_one_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        scenario_of(tmp_path, text)


def test_only_what_transformers_lacks_is_scored_within_its_job(tmp_path):
    known, unknown = (
        jobs_of("gfx1100", {"ours": scenario_of(tmp_path, t)})[0] for t in (SMALL, UNKNOWN)
    )
    assert [job_content(job)["seeded_by_vllm"] for job in (known, unknown)] == [False, True]
    assert job_content(known)["for_the_plainest_path"] == []
    asked = [each["id"] for each in job_content(unknown)["for_the_plainest_path"]]
    assert asked == [each.id for run in unknown.runs for each in run.requests if each.is_scored]
    assert len(asked) > 100


def test_a_pass_against_the_plainest_path_says_so(tmp_path):
    miniature = scenario_of(tmp_path, UNKNOWN).servers[0].miniature.report
    server = ServerReport(miniature=miniature, status="passed").stored()
    result = ScenarioResult(name="miniature-ours", status="passed", details={"servers": [server]})
    results = miniature_results(SimpleNamespace(results={result.name: result}))
    how = "16-bit against the image's plainest path"
    assert by_status(results) == {"passed": [f"ours ({how})"]}
    assert closest(results, ["MistralForCausalLM"], "16-bit")[1].endswith(how)
    assert closest(results, ["MistralForCausalLM"], "awq")[1].endswith(f"(passed in {how})")


def test_only_experts_and_eight_bits_widen_the_margins():
    names = ("miniature-llama", "miniature-qwen3-5")
    jobs = jobs_of("gfx1201", {name: MINIATURES[name] for name in names})
    assert {job.setup.label: job.runs[0].margins.token for job in jobs} == {
        "meta-llama/Llama-3.1-8B-Instruct (miniature)": 0.8,
        "meta-llama/Llama-3.2-1B-Instruct (miniature)": 0.8,
        "meta-llama/Llama-3.1-8B-Instruct (miniature, fp8)": 4,
        "meta-llama/Llama-3.1-8B-Instruct (miniature, quark-fp8)": 4,
        "meta-llama/Llama-3.1-8B-Instruct (miniature, compressed-int8)": 4,
        "Qwen/Qwen3.5-27B (miniature)": 0.8,
        "Qwen/Qwen3.5-27B (miniature, compressed-int4)": 0.8,
        "Qwen/Qwen3.5-27B (miniature, fp8-block)": 4,
        "Qwen/Qwen3.5-35B-A3B (miniature)": 2,
        "Qwen/Qwen3.5-35B-A3B (miniature, gptq)": 2,
        "Qwen/Qwen3.5-35B-A3B (miniature, fp8-block)": 4,
    }


def test_a_split_chooses_the_kind_of_parallelism():
    jobs = jobs_of("gfx942", {"it": load_scenarios(PROJECT)["parallel-layouts"]})
    sizes = [flag for job in jobs for flag in job.setup.flags() if "parallel-size" in flag]
    assert sizes == ["--pipeline-parallel-size=2", *["--data-parallel-size=2"] * 2]
