"""What `pick --model` adds to a line by its rules, and what it refuses."""

import json
import re
import shlex

import pytest

from rocm_images.choose.model.rules import all_rules
from support.popular_models import POPULAR, write_model, write_popular

LLAMA = POPULAR["meta-llama/Llama-3.1-8B"]["config"]


def words(cli, folder, *more, gpu="8x MI325X"):
    return shlex.split(cli("pick", "--gpu", gpu, "--model", folder, *more, "--json").json["run"])


def parsers(line):
    flags = ("--tool-call-parser", "--reasoning-parser")
    assert ("--enable-auto-tool-choice" in line) == (flags[0] in line)
    return tuple(line[line.index(flag) + 1] if flag in line else None for flag in flags)


def test_each_rule_has_a_source_and_does_something():
    for rule in all_rules():
        assert rule.source
        assert rule.flags or rule.variables or rule.warning or (rule.refusal and rule.instead)
        re.compile(rule.template)


# The marks by which such templates differ, without the rest of them.
CALLS = "<tool_call>{json}</tool_call>"
XML_CALLS = "<tool_call>\\n<function=name>\\n<parameter=name>"
R1_TURN = "<\uff5cAssistant\uff5c><think>"


@pytest.mark.parametrize(
    ("name", "template", "expected"),
    [
        ("Qwen/Qwen3-8B", f"{CALLS} if enable_thinking", ("hermes", "qwen3")),
        ("Qwen/Qwen3-30B-A3B", f"{CALLS} + '\\n<think>\\n' + earlier", ("hermes", None)),
        ("Qwen/Qwen3-30B-A3B", f"{CALLS} <|im_start|>assistant\\n<think>", ("hermes", "qwen3")),
        ("Qwen/Qwen3-30B-A3B", XML_CALLS, ("qwen3_coder", None)),
        ("Qwen/Qwen3.5-27B", None, ("qwen3_coder", "qwen3")),
        ("Qwen/Qwen2.5-7B-Instruct", CALLS, ("hermes", None)),
        ("Qwen/Qwen2.5-7B-Instruct", R1_TURN, (None, "deepseek_r1")),
        ("deepseek-ai/DeepSeek-R1", R1_TURN, (None, "deepseek_r1")),
        ("deepseek-ai/DeepSeek-R1", f"if thinking {R1_TURN}", (None, "deepseek_v3")),
        ("meta-llama/Llama-3.1-8B", 'Environment: ipython "parameters": ', ("llama3_json", None)),
        ("meta-llama/Llama-3.1-8B", "<|im_start|>", (None, None)),
        ("meta-llama/Llama-3.1-8B", None, (None, None)),
        ("openai/gpt-oss-20b", None, ("openai", None)),
        ("zai-org/GLM-4.7-Flash", None, ("glm47", "glm45")),
        ("zai-org/GLM-4.7-Flash", "<think><arg_key>", ("glm47", "glm45")),
        ("zai-org/GLM-4.7-Flash", "a fine-tune's own", (None, None)),
        ("Qwen/Qwen3.5-27B", "a fine-tune's own", (None, None)),
    ],
)
@pytest.mark.parametrize("file", ["chat_template.jinja", "tokenizer_config.json"])
def test_a_model_gets_the_parsers_that_its_template_calls_for(
    cli, tmp_path, name, template, expected, file
):
    text = template if file.endswith("jinja") else json.dumps({"chat_template": template})
    folder = write_popular(tmp_path, name, **{file: text} if template else {})
    assert parsers(words(cli, folder)) == expected


def test_an_embedder_gets_no_parser(cli, tmp_path):
    folder = write_popular(tmp_path, "Qwen/Qwen3-8B", **{"modules.json": "[]"})
    assert parsers(words(cli, folder)) == (None, None)


def test_sparse_attention_gets_aiter_or_no_line(cli, tmp_path):
    folder = write_model(tmp_path / "m", POPULAR["deepseek-ai/DeepSeek-V3.2"]["config"], 2**35)
    assert "VLLM_ROCM_USE_AITER=1" in words(cli, folder)
    ran = cli("pick", "--gpu", "8x MI210", "--model", folder)
    assert (ran.code, ran.out, "needs AITER" in ran.err) == (1, "", True)


@pytest.mark.parametrize(
    ("gpu", "scheme"),
    [
        ("MI300X", {"quant_method": "bitsandbytes"}),
        ("MI300X", {"quant_method": "exl3"}),
        ("MI300X", {"bits": 4, "group_size": 64}),
        ("7900 XTX", {"quant_method": "fp8"}),
        ("MI210", {"quant_method": "modelopt", "quant_algo": "FP8"}),
        ("cpu", {"quant_method": "awq", "bits": 4}),
        ("cpu", {"quant_method": "fp8", "weight_block_size": [128, 128]}),
    ],
)
def test_a_quantisation_that_cannot_load_gets_no_line(cli, tmp_path, gpu, scheme):
    folder = write_model(tmp_path / "m", LLAMA | {"quantization_config": scheme}, 2**30)
    ran = cli("pick", "--gpu", gpu, "--model", folder)
    assert (ran.code, ran.out, "Take the same model's" in ran.err) == (1, "", True)


def test_the_cpu_image_serves_fp8_by_tensor_but_not_in_experts(cli, tmp_path):
    def code(name, config):
        quantised = config | {"quantization_config": {"quant_method": "fp8"}}
        folder = write_model(tmp_path / name, quantised, 2**20)
        return cli("pick", "--gpu", "cpu", "--model", folder).code

    experts = {"architectures": ["MixtralForCausalLM"], "model_type": "mixtral"}
    assert code("dense", LLAMA) == 0
    assert code("experts", LLAMA | experts | {"num_local_experts": 8}) == 1


def test_a_layer_that_vllm_fuses_must_be_quantised_as_a_whole(cli, tmp_path):
    def code(*kept):
        scheme = {"quant_method": "awq", "bits": 4, "modules_to_not_convert": kept}
        config = POPULAR["deepseek-ai/DeepSeek-R1"]["config"] | {"quantization_config": scheme}
        return cli(
            "pick", "--gpu=MI300X", "--model", write_model(tmp_path / "m", config, 2**30)
        ).code

    assert code("self_attn.kv_a_proj_with_mqa") == 1
    assert code("self_attn.kv_a_proj_with_mqa", "self_attn.q_a_proj") == code() == 0


def test_gguf_is_known_as_a_folder_a_file_and_a_name(cli, tmp_path):
    file = tmp_path / "model-Q4_K_M.gguf"
    file.write_bytes(b"GGUF")
    for model in (tmp_path, file, "org/model-GGUF:Q4_K_M"):
        ran = cli("pick", "--gpu", "7900 XTX", "--model", model)
        assert (ran.code, ran.out, "vllm-gguf-plugin" in ran.err) == (1, "", True)
    assert "Name the file" in cli("pick", "--gpu=MI300X", "--vllm=0.23", "--model", tmp_path).err
    assert f"{file}:{file}:ro" in words(cli, file, "--vllm=0.23")


def test_a_checkpoints_own_code_runs_only_if_that_was_asked_for(cli, tmp_path):
    tokenizer = {"tokenizer_config.json": json.dumps({"auto_map": {"AutoTokenizer": ["own.Own"]}})}
    folder = write_model(tmp_path / "m", LLAMA, 2**30, **tokenizer)
    ran = cli("pick", "--gpu", "MI300X", "--model", folder)
    assert (ran.code, ran.out, "--trust-remote-code" in ran.err) == (1, "", True)
    assert "--trust-remote-code" in words(cli, folder, "--trust-remote-code")
    (folder / "tokenizer.json").write_text("{}")
    assert "--trust-remote-code" not in words(cli, folder)
