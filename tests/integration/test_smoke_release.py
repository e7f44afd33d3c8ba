"""The gate on the real cpu image, with real vLLM and a real model."""

import json
from dataclasses import replace

import pytest

from rocm_images.cli.main import command_parser
from rocm_images.cli.options import settings_from
from rocm_images.common.progress import Silent
from rocm_images.evidence.functions import RanFunctions
from rocm_images.plan.project_files import load_project, read_folder
from rocm_images.smoke.job import Overrides, SmokePlan
from rocm_images.smoke.observed import Answer, Answers, Observed, Served
from rocm_images.smoke.plan import plan_jobs
from rocm_images.smoke.scenarios.files import load_defaults
from rocm_images.smoke.scenarios.model import Scenario
from rocm_images.smoke.scoring.scorer import Scorer
from rocm_images.smoke.subject import ImageUnderTest
from rocm_images.store.workspace import Workspace
from support.staging import results_that_count, smoke_of

pytestmark = pytest.mark.release


@pytest.fixture
def workspace(site_variables, monkeypatch):
    monkeypatch.setenv("ROCM_IMAGES_REGISTRY", site_variables["ROCM_IMAGES_REGISTRY"])
    return Workspace(load_project(), settings_from(command_parser("smoke")[0].parse_args([])))


def test_the_published_image_matched_the_reference_and_reached_its_patch(workspace):
    record = results_that_count(workspace)
    assert record.verdict == "passed"
    for server in (server for result in record.scenarios for server in result.servers):
        assert server.reference.answers > 0
        assert not server.reference_missed
    states = {patch.name[:4]: patch.state for patch in record.patches}
    assert states.pop("0071") == "not-exercised"  # The CPU has no speculation.
    reached = ["0017", "0023", "0040", "0055", "0069", "0070", "0078", "0079", "0080"]
    assert states == dict.fromkeys(reached, "exercised")


def test_the_record_has_the_functions_that_ran_in_little_space(workspace):
    record = smoke_of(workspace, workspace.store.released("cpu"))
    ran = RanFunctions()
    ran.add(record.functions)
    assert ran.scenario_of("vllm/v1/core/sched/scheduler.py:Scheduler.schedule")
    assert not ran.scenario_of("vllm/v1/worker/xpu_worker.py")
    assert sum(map(len, record.functions.values())) < 32 * 1024


def test_the_published_image_has_every_capability_of_the_matrix(workspace):
    record = results_that_count(workspace)
    found = {result.name: (result.status, result.problems) for result in record.capabilities}
    assert found == dict.fromkeys(workspace.project.matrix.capabilities, ("passed", ()))
    assert record.results["speed"].metrics[0].value > 0
    assert {"tools", "stop", "logit_bias"} <= set(record.coverage.request_fields)


BOTH_WAYS = """
import pathlib, sys, torch, transformers
sys.path.insert(0, "/test")
from runner.weights import load_model
sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 3, "vocab_size": 50}
config = transformers.LlamaConfig(num_attention_heads=4, **sizes)
transformers.LlamaForCausalLM(config).bfloat16().save_pretrained("/tmp/model")
whole, by_layer = (load_model(pathlib.Path("/tmp/model"), by_layer=way) for way in (False, True))
tokens = torch.arange(40)[None]
print(torch.equal(whole(tokens).logits, by_layer(tokens).logits), end=" ")
print(by_layer.model.layers[0].mlp.up_proj.weight.dtype)
"""


def test_upcasting_one_layer_at_a_time_gives_the_same_logits(workspace, engine):
    store = workspace.store
    image = engine.fetch(f"{store.releases}@{store.released('cpu')}", Silent())
    runner = read_folder(workspace.project.runner_dir)
    files = {f"/test/runner/{name}": content for name, content in runner.items()}
    done = engine.run(image, ["python", "-c", BOTH_WAYS], files, timeout=600)
    assert done.stdout.strip() == "True torch.bfloat16", done.stderr


def test_the_record_says_where_the_time_went(workspace):
    times = smoke_of(workspace, workspace.store.released("cpu")).times
    assert times.held > times.starts + times.traffic > 0
    assert times.reference > 0 or times.reused_scores > 0


def test_a_kept_score_is_the_references_own_and_holds_only_for_its_tokens(
    workspace, engine, tmp_path
):
    store, project = workspace.store, workspace.project
    image = engine.fetch(f"{store.releases}@{store.released('cpu')}", Silent())
    subject = ImageUnderTest.of(workspace, image)
    scenario = Scenario(format=1, traffic=[{"completion": "One", "times": 2}])
    (job,) = plan_jobs({"a": scenario}, load_defaults(project), "cpu", Overrides())
    models = workspace.settings.model_cache or workspace.settings.cache / "models"
    settings = replace(workspace.settings, cache=tmp_path, model_cache=models)
    with_empty_cache = Workspace(project, settings)

    def score(*tokens):
        answers = [Answer(prompt_token_ids=[2705], token_ids=[token]) for token in tokens]
        seen = Observed(answers=dict(enumerate(answers)), done=True)
        served = Answers([Served(job, seen)])
        with Scorer(with_empty_cache, subject, SmokePlan("cpu", [job], {}), Silent()) as scorer:
            scorer.finish(served)
        return served.reused_scores, seen.scores

    (reused_at_first, first), (reused, second) = score(28), score(28, 29)
    assert (reused_at_first, reused, second[0]) == (0, 1, first[0])
    assert second[1].logprobs != first[0].logprobs


EXCLUDED = """
import json, sys, torch
from sampling import draws
body = json.loads(sys.argv[1])
scores = torch.tensor([[0, -1, -6.07, -7]] * 4)
print([at for at, _ in draws(scores, [0, 1, 2, 3], body, margin=0.8)["below_filters"]])
"""


@pytest.mark.parametrize(
    ("field", "excluded"), [({"min_p": 0.05}, [3]), ({"min_p": 0.5}, [2, 3]), ({"top_k": 3}, [3])]
)
def test_a_draw_is_excluded_only_beyond_the_margin(workspace, field, excluded):
    """Here a min_p of 0.05 cuts at -5.99, far below the last score that it keeps."""
    image = workspace.engine.fetch(f"{workspace.store.releases}:cpu", Silent())
    files = {"/tmp/sampling.py": (workspace.project.runner_dir / "sampling.py").read_bytes()}
    body = json.dumps({"temperature": 2, **field})
    command = ["env", "PYTHONPATH=/tmp", "python", "-c", EXCLUDED, body]
    ran = workspace.engine.run(image, command, files, timeout=300)
    assert ran.stdout.strip() == str(excluded), ran.stderr
