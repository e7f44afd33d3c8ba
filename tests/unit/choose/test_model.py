"""`pick --model` on folders whose weights are sparse files, with stand-in sysfs trees."""

import json
import shlex

import pytest
import yaml

from rocm_images.choose.model.config import ModelConfig
from rocm_images.choose.model.shape import ModelShape
from runner.miniatures.formats import FORMATS
from support import sysfs
from support.popular_models import POPULAR, write_model, write_popular

GIB = 1024**3
DENSE = {
    "architectures": ["LlamaForCausalLM"],
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "hidden_size": 4096,
    "max_position_embeddings": 131072,
}


@pytest.fixture
def model(tmp_path):
    def write(gib, encoding="utf-8", **config):
        folder = tmp_path / "my model"
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(DENSE | config), encoding=encoding)
        for name in ("model.safetensors", "consolidated.safetensors", "pytorch_model.bin"):
            with (folder / name).open("wb") as stream:
                stream.truncate(gib * GIB)
        return folder

    return write


def flag(result, name):
    words = shlex.split(result["run"])
    value = words[words.index(name) + 1] if name in words else None
    return int(value) if value and value.isdecimal() else value


def context(result):
    return result["model"]["estimate"]["context"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_context_is_left_to_vllm(cli, model, encoding):
    folder = model(15, encoding)
    result = cli("pick", "--gpu", "7900 XTX", "--model", folder, "--json").json
    assert shlex.split(result["run"])[-3:] == [str(folder), "--max-model-len", "auto"]
    # 128 KiB a token, in the 4 GiB that are left of 24.
    assert (context(result), result["model"]["weight_bytes"]) == (32768, 15 * GIB)
    assert result["model"]["fits"] is True
    assert f"{folder}:{folder}:ro" in shlex.split(result["run"])
    assert "estimate" in cli("pick", "--gpu", "7900 XTX", "--model", folder).out


@pytest.mark.parametrize(("vllm", "tokens"), [("0.30", 30474), ("0.35", 16384), ("0.36", 24576)])
def test_the_memory_that_a_release_keeps_free_holds_no_context(cli, model, vllm, tokens):
    result = cli("pick", "--gpu", "9070 XT", "--vllm", vllm, "--model", model(8), "--json").json
    assert context(result) == tokens


def quantised(name):
    return POPULAR[name]["config"] | {"quantization_config": {"quant_method": "awq", "bits": 4}}


def test_a_hybrid_model_gets_no_more_sequences_than_its_cache_has_blocks(cli, tmp_path):
    folder = write_model(tmp_path / "m", quantised("Qwen/Qwen3.5-27B"), 19 * GIB)
    result = cli("pick", "--gpu", "R9700", "--model", folder, "--json").json
    # vLLM has about 150 blocks here, and a request's state takes three.
    assert 16 <= flag(result, "--max-num-seqs") <= 50


def test_weights_that_barely_fit_get_a_lean_line_and_a_warning(cli, tmp_path):
    folder = write_model(tmp_path / "m", quantised("Qwen/Qwen3.5-27B"), 19 * GIB)
    result = cli("pick", "--gpu", "7900 XTX", "--model", folder, "--json").json
    assert (flag(result, "--max-num-seqs"), "--language-model-only" in result["run"]) == (6, True)
    assert "--gpu-memory-utilization 0.96 " in result["run"]
    assert "--no-enable-extensible-kv-cache" in result["run"]
    assert "serves text only" in result["warnings"][-2]
    assert "barely fit" in result["warnings"][-1]


def test_mxfp4_counts_as_vllm_pads_it(cli, tmp_path):
    folder = write_popular(tmp_path, "openai/gpt-oss-120b")
    result = cli("pick", "--gpu", "Strix Halo 96GB", "--model", folder, "--json").json
    assert result["model"]["weight_bytes"] == pytest.approx(68.6 * GIB, rel=0.01)


def test_a_sliding_layer_holds_only_its_window(cli, tmp_path):
    folder = write_model(tmp_path / "m", quantised("nvidia/Gemma-4-31B-IT-NVFP4"), 20 * GIB)
    assert context(cli("pick", "--gpu", "R9700", "--model", folder, "--json").json) > 25_000


def test_layers_without_attention_hold_nothing(cli, model):
    blocks = [{"attention": {"n_heads_in_group": 8}}, {"attention": {"no_op": True}}] * 16
    folder = model(15, num_key_value_heads=None, block_configs=blocks)
    result = cli("pick", "--gpu", "7900 XTX", "--model", folder, "--json").json
    assert result["model"]["estimate"]["cache_tokens"] // 4 == 32768


def test_an_integrated_gpu_is_not_given_most_of_the_hosts_memory(cli, model, tmp_path):
    def share(*arguments):
        return shlex.split(cli("pick", *arguments, "--json").json["run"])[-2:]

    host = ("--sysfs", sysfs.write_sysfs(tmp_path / "sys", sysfs.STRIX_HALO))
    assert share(*host) == ["--gpu-memory-utilization", "0.11"]
    assert share(*host, "--model", model(15)) == ["--gpu-memory-utilization", "0.39"]
    assert share("--gpu", "Strix Halo 96GB", "--model", model(15))[-1] == "0.39"
    assert share("--gpu", "gfx1151") == ["--gpu-memory-utilization", "0.8"]
    assert "--gpu-memory-utilization" not in share("--gpu", "7900 XTX")


def test_a_large_model_takes_as_few_of_the_hosts_cards_as_it_needs(cli, model, tmp_path):
    host = ("--sysfs", sysfs.write_sysfs(tmp_path / "sys", *[sysfs.MI210] * 8))
    result = cli("pick", *host, "--model", model(132), "--json").json
    assert (flag(result, "--tensor-parallel-size"), context(result)) == (4, 131072)
    deployment, *_ = yaml.safe_load_all(
        cli("pick", *host, "--model", model(132), "--format=kubernetes").out
    )
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    assert container["resources"] == {"limits": {"amd.com/gpu": 4}}


def refusal(cli, *arguments):
    ran = cli("pick", *arguments)
    assert (ran.code, ran.out) == (1, "")
    return ran.err


def test_a_model_that_does_not_fit_gets_no_line_but_what_it_would_take(cli, model):
    assert "It would take 2 such cards" in refusal(cli, "--gpu", "9070 XT", "--model", model(15))
    both = cli("pick", "--gpu", "9070 XT", "--gpu", "9070 XT", "--model", model(15), "--json").json
    assert flag(both, "--tensor-parallel-size") == 2


def test_a_total_that_is_given_for_several_cards_is_not_taken_for_each(cli, model):
    assert "2 x 24 GiB" in refusal(cli, "--gpu", "2x 7900 XTX 48GB", "--model", model(60))


def test_more_cards_are_used_before_the_context_is_cut(cli, model):
    result = cli("pick", "--gpu", "2x 7900 XTX", "--model", model(15), "--json").json
    assert (flag(result, "--tensor-parallel-size"), context(result)) == (2, 131072)


def test_the_weights_count_on_the_cpu_too(cli, model):
    small = cli("pick", "--gpu", "cpu", "--model", model(1), "--json").json
    assert (small["model"]["fits"], context(small)) == (True, 16384)
    assert "it takes 13,042 GiB" in refusal(cli, "--gpu", "cpu", "--model", model(13_038))


def test_no_parallel_size_parts_a_quantised_block(cli, model):
    def line(**config):
        blocks = {"quant_method": "fp8", "weight_block_size": [128, 128]}
        folder = model(220, quantization_config=blocks, **config)
        return cli("pick", "--gpu", "8x W7900", "--model", folder, "--json").json.get("run", "")

    assert line(intermediate_size=2048).endswith("--tensor-parallel-size 8")
    assert not line(intermediate_size=1536)
    assert line(moe_intermediate_size=1536, num_experts=256).endswith("8 --enable-expert-parallel")


def test_pointers_are_no_weights(cli, model):
    folder = model(1)
    (folder / "model.safetensors").write_text("version 1\noid sha256:0\nsize 9\n")
    assert "git lfs pull" in refusal(cli, "--gpu", "MI300X", "--model", folder)


def test_a_folder_that_cannot_be_mounted_is_refused(cli, model, tmp_path):
    assert cli("pick", "--gpu", "MI300X", "--model", model(1).rename(tmp_path / "a:b")).code == 2


def test_a_gfx_alone_gives_no_estimate(cli, model):
    result = cli("pick", "--gpu", "gfx1100", "--model", model(15), "--json").json
    assert (result["model"]["fits"], "not known" in result["warnings"][-1]) == (None, True)


@pytest.mark.parametrize("text", ["", "[]", "[" * 100_000], ids=["empty", "list", "nested"])
def test_a_damaged_configuration_gets_no_line(cli, model, text):
    folder = model(1)
    (folder / "config.json").write_text(text)
    assert "config.json is damaged" in refusal(cli, "--gpu", "MI300X", "--model", folder)


def test_a_shape_that_is_not_understood_is_named_and_the_line_is_still_printed(cli, model):
    folder = model(1, num_attention_heads=[32, 16])
    result = cli("pick", "--gpu", "MI300X", "--model", folder, "--json").json
    assert "config.json: num_attention_heads" in result["warnings"][-1]
    assert shlex.split(result["run"])[-3:] == [str(folder), "--max-model-len", "auto"]


INT4 = {"config_groups": {"a": {"weights": {"type": "int", "num_bits": 4}}}}


@pytest.mark.parametrize(
    ("config", "kinds"),
    [
        ({}, []),
        ({"architectures": ["BertModel"]}, ["embeddings"]),
        (
            {"vision_config": {"depth": 2}, "text_config": DENSE | {"num_experts": 8}},
            ["vision", "moe"],
        ),
        ({"full_attention_interval": 4}, ["hybrid"]),
        ({"layer_types": ["sliding_attention", "full_attention"] * 16}, []),
        ({"hybrid_override_pattern": "M-M*" * 8}, ["hybrid"]),
        ({"kv_lora_rank": 512}, ["latent-attention"]),
        ({"quantization_config": {"quant_method": "awq", "bits": 4}}, ["int4"]),
        ({"quantization_config": {"quant_method": "compressed-tensors", **INT4}}, ["int4"]),
        ({"num_experts": 8, "quantization_config": {"quant_method": "fp8"}}, ["moe", "fp8-moe"]),
        ({"quantization_config": {"quant_method": "mxfp4"}}, ["mxfp4"]),
    ],
)
def test_a_model_calls_for_its_capabilities(config, kinds):
    assert ModelShape(ModelConfig.model_validate(DENSE | config), 1).kinds == kinds


@pytest.mark.parametrize("name", FORMATS)
def test_a_checkpoints_format_has_the_name_that_its_miniature_has(name):
    config = DENSE | {"quantization_config": FORMATS[name].config}
    assert ModelShape(ModelConfig.model_validate(config), 1).weight_format == name


def test_compressed_fp8_by_block_is_not_taken_for_that_by_channel():
    weights = {"type": "float", "num_bits": 8, "block_structure": [128, 128]}
    declared = {"quant_method": "compressed-tensors", "config_groups": {"0": {"weights": weights}}}
    config = ModelConfig.model_validate(DENSE | {"quantization_config": declared})
    assert ModelShape(config, 1).weight_format == "compressed-fp8-block"
