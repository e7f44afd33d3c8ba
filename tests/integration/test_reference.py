"""The reference's quick ways give what transformers gives for one sequence at a time."""

import json

import pytest

from rocm_images.common.progress import Silent
from rocm_images.plan.project_files import read_folder
from rocm_images.smoke.scenarios.files import choose_scenarios
from support.staging import shipped_project

pytestmark = pytest.mark.release

# Plain experts, those of `@` with eager attention in chunks, those of `bmm`, and two recurrences.
FAMILIES = ["llama", "qwen3-moe", "gpt-oss", "llama4", "granite4", "qwen3-next"]

COMPARE = """
import json, pathlib, random, sys, torch, transformers
sys.path.insert(0, "/test")
from runner import forward, miniatures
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
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def differences(engine, site_variables):
    image = engine.fetch(f"{site_variables['ROCM_IMAGES_REGISTRY']}:v0.36.0-cpu", Silent())
    project = shipped_project()
    files = {f"/test/runner/{n}": content for n, content in read_folder(project.runner_dir).items()}
    for family in FAMILIES:
        (scenario,) = choose_scenarios(project, [f"miniature-{family}"]).values()
        narrow = scenario.servers[-1].miniature.model_copy(update={"narrow": True})
        files[f"/test/lent/{family}/config.json"] = narrow.config_file
    done = engine.run(image, ["python", "-c", COMPARE], files, timeout=900)
    assert done.stdout, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("family", FAMILIES)
def test_answers_are_scored_in_batches_and_chunks_as_they_would_be_alone_and_whole(
    differences, family
):
    assert differences[family] < 0.001
