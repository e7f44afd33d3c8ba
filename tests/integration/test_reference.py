"""The reference gives what transformers gives for one sequence, and the same in each release."""

import json
from statistics import fmean

import pytest

from rocm_images.common.progress import Silent
from rocm_images.plan.project_files import read_folder
from rocm_images.smoke.scenarios.files import choose_scenarios
from rocm_images.smoke.scenarios.miniatures import Miniature
from support.projects import CHECKOUT, ProjectDir
from support.staging import shipped_project

NEWEST = "v0.36.0-cpu"
OLDER = [n for n, i in ProjectDir(CHECKOUT).images().items() if not i.gfx and n != NEWEST]

# Plain experts, those of `@` with eager attention in chunks, those of `bmm`, and two recurrences.
FAMILIES = ["llama", "qwen3-moe", "gpt-oss", "llama4", "granite4", "qwen3-next"]

COMPARE = """
import json, pathlib, random, sys, torch, transformers
sys.path.insert(0, "/test")
from runner import forward, last_layer, miniatures
from runner.adapter import Adapter, write_adapter
from runner.reference import Reference

forward.LARGE_MATRIX = 1
chance, found = random.Random(0), {}

def answer(length, count, **body):
    prompt, tokens = (chance.choices(range(40, 92), k=k) for k in (length, count))
    body = {"model": "smoke", "temperature": 0, "prompt": prompt, **body}
    request = {"body": body, "extras": {}, "margin": 0.02, "exact_prompt": False}
    return {"request": request, "choices": [{"prompt_token_ids": prompt, "token_ids": tokens}]}

for lent in pathlib.Path("/test/lent").iterdir():
    folder = pathlib.Path("/tmp", lent.name)
    miniatures.write(lent, folder, dequantised=True)
    write_adapter(folder, folder / "tuned")
    answers = [answer(1, 1), answer(30, 2), answer(3, 20), answer(1300, 4)]
    answers += [answer(9, 3, model="tuned"), answer(12, 5, prompt_logprobs=0)]
    beyond = answer(5, 1)
    beyond["choices"][0]["token_ids"] = [1024]
    reference = Reference(str(folder), {"tuned": folder / "tuned"})
    impossible, *scores = reference.scores([beyond, *answers])
    assert impossible == [{"impossible": True}]
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    adapter, differences = Adapter(model, folder / "tuned"), []
    for asked, (score,) in zip(answers, scores, strict=True):
        body, tokens = asked["request"]["body"], asked["choices"][0]["token_ids"]
        whole, adapter.active = body["prompt"] + tokens, body["model"] == "tuned"
        with torch.no_grad():
            logprobs = model(torch.tensor([whole[:-1]]), use_cache=False).logits[0].log_softmax(-1)
        wanted = logprobs[range(len(whole) - 1), whole[1:]].tolist()
        wanted = wanted if "prompt_logprobs" in body else wanted[-len(tokens) :]
        given = score["prompt_logprobs"] + score["logprobs"]
        differences += (abs(a - b) for a, b in zip(given, wanted, strict=True))
    found[lent.name] = max(differences)
    assert any(getattr(each, last_layer._MARK, False) for each in reference._model.modules())
print(json.dumps(found))
"""

REUSED = """
import json, pathlib, sys
sys.path.insert(0, "/test")
from runner import last_layer, miniatures
from runner.weights import load_model

folder, found = pathlib.Path("/tmp/miniature"), []
miniatures.write(pathlib.Path("/test/lent/llama"), folder)
for order in ([0, 1], [1, 0, 1]):
    model = load_model(folder, by_layer=False)
    model.model.layers = type(model.model.layers)(model.model.layers[n] for n in order)
    model.config.num_hidden_layers = len(order)
    last_layer.find(model)
    found.append(getattr(model.model.layers[-1].mlp, last_layer._MARK))
print(json.dumps(found))
"""

# The prompt passes each window and chunk of the model.
SCORE = """
import json, pathlib, random, shutil, sys
sys.path.insert(0, "/test")
from runner import miniatures
from runner.reference import Reference

found, folder = {}, pathlib.Path("/tmp/miniature")
for lent in pathlib.Path("/test/lent").iterdir():
    chunk = json.loads((lent / "config.json").read_text()).get("attention_chunk_size", 2048)
    prompt = random.Random(0).choices(range(40, 92), k=chunk + 150)
    body = {"model": "smoke", "temperature": 0, "prompt": prompt, "prompt_logprobs": 0}
    request = {"body": body, "extras": {}, "margin": 0.02, "exact_prompt": False}
    answer = {"request": request, "choices": [{"prompt_token_ids": prompt, "token_ids": [40]}]}
    miniatures.write(lent, folder, dequantised=True)
    ((score,),) = Reference(str(folder), {}).scores([answer])
    found[lent.name] = score["prompt_logprobs"]
    shutil.rmtree(folder)
print(json.dumps(found))
"""
# The newest transformers rotates an indexer's keys by halves only under this name.
BY_HALVES = {"architectures": ["DeepseekV32ForCausalLM"], "model_type": "deepseek_v32"}
# No bundled shape has both Mamba-2 and rotary positions.
BAMBA = {
    "architectures": ["BambaForCausalLM"],
    "model_type": "bamba",
    "num_hidden_layers": 2,
    "attn_layer_indices": [1],
    "hidden_size": 256,
    "intermediate_size": 384,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "mamba_n_heads": 8,
    # transformers 5.12 rotates the whole head, whatever this says.
    "rope_parameters": {"rope_type": "default", "rope_theta": 10000.0, "partial_rotary_factor": 1},
}


@pytest.fixture(scope="module")
def run(engine, site_variables):
    """Runs a program on the narrow forms of some miniatures, in a published cpu image."""

    def run(tag, program, miniatures):
        image = engine.fetch(f"{site_variables['ROCM_IMAGES_REGISTRY']}:{tag}", Silent())
        runner = read_folder(shipped_project().runner_dir)
        files = {f"/test/runner/{name}": content for name, content in runner.items()}
        for name, miniature in miniatures.items():
            narrow = miniature.model_copy(update={"narrow": True, "quantisation": None})
            files[f"/test/lent/{name}/config.json"] = narrow.config_file
        done = engine.run(image, ["python", "-c", program], files, timeout=1800)
        assert done.stdout, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run


def shapes_of(tag):
    """Those that the release serves on a GPU, by the real model's name."""
    project, release = shipped_project(), tag.removeprefix("v").removesuffix("-cpu")
    names = [name for name in project.scenario_files if name.startswith("miniature-")]
    scenarios = (each.for_release(release) for each in choose_scenarios(project, names).values())
    servers = (server for each in scenarios for server in each.servers if "gpu" in server.only)
    return {server.miniature.of.partition("/")[2]: server.miniature for server in servers}


@pytest.mark.release
def test_answers_are_scored_in_batches_and_chunks_as_they_would_be_alone_and_whole(run):
    scenarios = choose_scenarios(shipped_project(), [f"miniature-{name}" for name in FAMILIES])
    miniatures = {name: each.servers[-1].miniature for name, each in scenarios.items()}
    differences = run(NEWEST, COMPARE, miniatures)
    assert differences == dict.fromkeys(miniatures, pytest.approx(0, abs=0.001))


@pytest.mark.release
def test_a_last_layer_that_also_runs_earlier_is_spared_nothing(run):
    (scenario,) = choose_scenarios(shipped_project(), ["miniature-llama"]).values()
    assert run(NEWEST, REUSED, {"llama": scenario.servers[0].miniature}) == [True, False]


def for_the_newest(miniature):
    if miniature.config.get("indexer_rope_interleave", True):
        return miniature
    return miniature.model_copy(update={"config": miniature.config | BY_HALVES})


@pytest.mark.older
@pytest.mark.parametrize("tag", OLDER)
def test_an_older_transformers_scores_each_shape_as_the_newest_does(run, tag):
    """A cpu image cannot serve them all, so a fault here would first refuse a healthy GPU."""
    shapes = shapes_of(tag) | {"bamba": Miniature(of="bamba", config=BAMBA)}
    older = run(tag, SCORE, shapes)
    newest = run(NEWEST, SCORE, {name: for_the_newest(each) for name, each in shapes.items()})
    # Sparse attention may pick another key at a near tie, so one token says little.
    differences = {
        name: fmean(abs(a - b) for a, b in zip(older[name], newest[name], strict=True))
        for name in shapes
    }
    assert differences == dict.fromkeys(shapes, pytest.approx(0, abs=0.005))
