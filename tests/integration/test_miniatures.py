"""Miniatures in the real cpu image. `make test-release` has served the bundled ones by now."""

import json
from typing import get_args

import pytest

from rocm_images.common.progress import Silent
from rocm_images.plan.project_files import read_folder
from rocm_images.smoke.scenarios.miniatures import Miniature, Quantisation
from support.staging import shipped_project

pytestmark = pytest.mark.release

NARROW = {
    "num_hidden_layers": 1,
    "hidden_size": 256,
    "intermediate_size": 384,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
}
LLAMA = NARROW | {"architectures": ["LlamaForCausalLM"], "model_type": "llama"}
GPT_OSS = NARROW | {
    "architectures": ["GptOssForCausalLM"],
    "model_type": "gpt_oss",
    "num_local_experts": 4,
    "num_experts_per_tok": 2,
}
CONFIGS = dict.fromkeys(get_args(Quantisation), LLAMA) | {"mxfp4": GPT_OSS}
WITH_EXPERTS = NARROW | {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "num_experts": 4,
    "num_experts_per_tok": 2,
}

# The image's own vLLM and transformers read what the runner wrote.
READ_BACK = """
import hashlib, json, pathlib, sys, torch, transformers
sys.path.insert(0, "/test")
from runner import miniatures
from safetensors.torch import load_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors
from vllm.model_executor.layers.quantization.utils import quant_utils as vllm
from vllm.scalar_type import scalar_types

def nibbles(words, dimension):
    return vllm.unpack_quantized_values_into_int32(words, scalar_types.uint4, dimension)

def from_awq(words):
    codes = nibbles(words, 1).unflatten(1, (-1, 8))[..., [0, 4, 1, 5, 2, 6, 3, 7]].flatten(1)
    assert torch.equal(vllm.awq_pack(codes, 4, *codes.shape), words)
    return codes

def decoded(kind, stored):
    def part(name):
        return stored[f"model.layers.0.mlp.{name}"]

    if kind == "mxfp4":
        blocks, scales = part("experts.down_proj_blocks"), part("experts.down_proj_scales")
        return convert_moe_packed_tensors(blocks, scales)
    if kind == "compressed-int4":
        codes = nibbles(part("down_proj.weight_packed"), 1) - 8
        return codes * part("down_proj.weight_scale").repeat_interleave(128, 1)
    if kind in ("fp8", "quark-fp8", "compressed-fp8", "compressed-int8"):
        return part("down_proj.weight").float() * part("down_proj.weight_scale")
    if kind == "fp8-block":
        return vllm.scaled_dequantize(
            part("down_proj.weight"), part("down_proj.weight_scale_inv"), (128, 128)
        )
    words, zeros, scales = (part(f"down_proj.{n}") for n in ("qweight", "qzeros", "scales"))
    if kind == "awq":
        codes, zeros = from_awq(words), from_awq(zeros)
    else:
        codes, zeros = nibbles(words, 0), nibbles(zeros, 1) + 1
    return ((codes - zeros.repeat_interleave(128, 0)) * scales.repeat_interleave(128, 0)).T

found = {}
for lent in pathlib.Path("/test/lent").iterdir():
    served, plain = (pathlib.Path("/tmp", lent.name, name) for name in ("served", "plain"))
    miniatures.write(lent, served)
    miniatures.write(lent, plain, dequantised=True)
    stored, wanted = (load_file(folder / "model.safetensors") for folder in (served, plain))
    name = "experts.down_proj" if lent.name == "mxfp4" else "down_proj.weight"
    weight = wanted[f"model.layers.0.mlp.{name}"].float()
    found[lent.name] = {
        "exact": torch.equal(decoded(lent.name, stored).float(), weight),
        "gain": weight.std().item() * 384**0.5,
        "head": hashlib.sha256(stored["lm_head.weight"].float().numpy()).hexdigest()[:12],
    }
experts = pathlib.Path("/tmp/experts")
miniatures.write(pathlib.Path("/test/experts"), experts)
found["declared"] = json.loads((experts / "config.json").read_text())["quantization_config"]
tokenizer = transformers.AutoTokenizer.from_pretrained(plain)
found["letters"] = len(tokenizer.encode("theQuickbrownfox"))
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def found(engine, site_variables):
    image = engine.fetch(f"{site_variables['ROCM_IMAGES_REGISTRY']}:v0.36.0-cpu", Silent())
    runner = read_folder(shipped_project().runner_dir)
    files = {f"/test/runner/{name}": content for name, content in runner.items()}
    for kind, config in CONFIGS.items():
        miniature = Miniature(of="narrow", config=config, quantisation=kind)
        files[f"/test/lent/{kind}/config.json"] = miniature.config_file
    miniature = Miniature(of="narrow", config=WITH_EXPERTS, quantisation="fp8-block")
    files["/test/experts/config.json"] = miniature.config_file
    done = engine.run(image, ["python", "-c", READ_BACK], files, timeout=900)
    assert done.stdout, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("kind", CONFIGS)
def test_the_reference_gets_exactly_the_weights_that_the_server_decodes(found, kind):
    assert found[kind]["exact"]
    assert 0.9 < found[kind]["gain"] < 1.3


def test_the_weights_are_the_same_on_every_machine(found):
    assert {found[kind]["head"] for kind in CONFIGS} == {"f53e08917ee5"}


def test_a_router_is_named_as_unquantised(found):
    named = ["lm_head", "model.embed_tokens", "model.layers.0.mlp.gate"]
    assert found["declared"]["modules_to_not_convert"] == named


def test_a_letter_is_one_token(found):
    assert found["letters"] == len("theQuickbrownfox")


# The second server stands in for a faulty path: it alone sends each token to too few experts.
NOT_IN_TRANSFORMERS = """
format: 1
servers:
  - &healthy
    miniature:
      of: stepfun-ai/step3
      in_transformers: false
      config: {architectures: [Step3TextForCausalLM], model_type: step3_text, num_hidden_layers: 2,
               moe_layers_enum: "1", moe_num_experts: 8, hidden_size: 256, intermediate_size: 384,
               moe_intermediate_size: 384, share_expert_dim: 384, num_attention_heads: 4,
               share_q_dim: 256}
  - {<<: *healthy, common_forms: false, arguments: {hf-overrides: {moe_top_k: 2}}}
traffic:
  - {completion: "{letters:1-24}", concurrent: 5, parameters: {max_tokens: 8, ignore_eos: true},
     expect: {noise: true}}
"""


def test_the_plainest_path_passes_a_healthy_server_and_stops_a_wrong_one(
    cli, site_variables, tmp_path
):
    (scenario := tmp_path / "step3.yaml").write_text(NOT_IN_TRANSFORMERS)
    image = f"{site_variables['ROCM_IMAGES_REGISTRY']}:v0.36.0-cpu"
    ran = cli("smoke", image, "--scenario", str(scenario), "--json")
    (result,) = ran.json["scenarios"]
    servers = result["details"]["servers"]
    assert (ran.code, [each["status"] for each in servers]) == (1, ["passed", "passed", "failed"])
    assert all(each["reference"]["answers"] for each in servers)
    assert all("the reference" in problem for problem in result["problems"])
    assert "on its plainest path" in result["notes"][0]
