"""Every GPU server and triage switch of the shipped matrix, as far as vLLM gets without a GPU.

vLLM, its dependencies and flash-attention's Python are real. tests/rehearsal/inside has what
stands in for the extensions, amdsmi, the GPU and the libraries of kernels.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache

import pytest

from rocm_images.smoke.job import ServerSetup
from rocm_images.smoke.scenarios.files import load_defaults
from rocm_images.smoke.switches import Failure, switches_for
from support.all_passed import planned_setups
from support.rehearsal import IMAGES, MODELS, PROJECT, RELEASES, run_line, shipped_image, start_of

pytestmark = pytest.mark.rehearsal

DEFAULTS = load_defaults(PROJECT)
DEEPSEEK, SHORT = "deepseek-ai/DeepSeek-V2-Lite-Chat", {"max-model-len": 4096}
GIB = 2**30


def servers(image, gfx, names):
    """Each server of these scenarios, with a name that says where it comes from."""
    for name in names:
        for number, setup in enumerate(planned_setups(image, gfx, name), 1):
            yield f"{image.id} on {gfx}: {name}, server {number}", setup


def switched(image, gfx, setup):
    """The server again with each switch that triage would try on it."""
    failure = Failure(
        target=gfx,
        family=PROJECT.matrix.targets[gfx].family,
        arguments=setup.arguments,
        environment={**image.environment, **setup.environment},
        parallel=setup.parallel,
        vllm=image.vllm,
        latent_attention="kv_lora_rank"
        in (setup.miniature.config if setup.miniature else MODELS[setup.model]),
    )
    for switch in switches_for(failure):
        arguments = {**setup.arguments, **switch.arguments}
        environment = {**setup.environment, **switch.environment}
        yield switch.name, replace(setup, arguments=arguments, environment=environment)


def starts_of(image):
    """By purpose and name."""
    for gfx, required in image.required.items():
        for name, setup in servers(image, gfx, required):
            yield ("required", name), start_of(image, gfx, setup)
            # Larger sizes get the same switches as size 2.
            if setup.parallel <= 2:
                for switch, changed in switched(image, gfx, setup):
                    yield ("triage", f"{name}, {switch}"), start_of(image, gfx, changed)
        miniatures = [
            name
            for name in image.capabilities[gfx]
            if any(setup.miniature for setup in planned_setups(image, gfx, name))
        ]
        for name, setup in servers(image, gfx, miniatures):
            yield ("miniature", name), start_of(image, gfx, setup)
        # The others run for real on the cpu image.
        elsewhere = {*miniatures, *PROJECT.matrix.capabilities}
        for_gpus = [name for name in image.capabilities[gfx] if name not in elsewhere]
        for name, setup in servers(image, gfx, for_gpus):
            yield ("capability", name), start_of(image, gfx, setup)
        yield ("latent", f"{image.id} on {gfx}"), start_of(image, gfx, ServerSetup(DEEPSEEK, SHORT))


@pytest.fixture(scope="session")
def shipped(rehearse):
    """The results for one purpose. A release's starts run together, since they share imports.

    The miniatures have many imports of their own, and so run apart.
    """

    @cache
    def of_release(vllm, miniatures):
        by_patches = defaultdict(list)
        for image in IMAGES:
            if image.vllm == vllm:
                by_patches[tuple(patch.name for patch in image.patches)].append(image)
        results = {}
        for images in by_patches.values():
            starts = dict(start for image in images for start in starts_of(image))
            starts = {key: s for key, s in starts.items() if (key[0] == "miniature") == miniatures}
            results |= rehearse(vllm, images[0].patches, starts)
        return results

    def run(vllm, wanted):
        results = of_release(vllm, wanted == "miniature").items()
        return {name: result for (purpose, name), result in results if purpose == wanted}

    return run


def assert_all_start(results):
    errors = {name: result for name, result in results.items() if "error" in result}
    report = [f"{name}: {result['error']}" for name, result in errors.items()]
    assert not errors, "\n".join([*report, next(iter(errors.values()))["trace"]])
    assert results
    assert all(result["back_ends"] for result in results.values())
    for chosen, count in Counter(", ".join(r["back_ends"]) for r in results.values()).items():
        print(f"{count:5} starts chose {chosen}")


@pytest.mark.parametrize("vllm", RELEASES)
def test_every_required_server_starts(shipped, vllm):
    results = shipped(vllm, "required")
    assert_all_start(results)
    for name, result in results.items():
        uses_aiter = "experts AITER" in result["back_ends"]
        assert uses_aiter == name.endswith("aiter-moe, server 1"), name


@pytest.mark.parametrize("vllm", RELEASES)
def test_every_capability_for_gpus_starts(shipped, vllm):
    assert_all_start(shipped(vllm, "capability"))


@pytest.mark.parametrize("vllm", RELEASES)
def test_every_miniature_starts(shipped, vllm):
    assert_all_start(shipped(vllm, "miniature"))


@pytest.mark.parametrize("vllm", RELEASES)
def test_every_triage_switch_is_accepted(shipped, vllm):
    assert_all_start(shipped(vllm, "triage"))


@pytest.mark.parametrize("vllm", RELEASES)
def test_latent_attention_starts_on_every_image(shipped, vllm):
    results = shipped(vllm, "latent")
    assert_all_start(results)
    assert all("prefill FLASH_ATTN" in result["back_ends"] for result in results.values())


@pytest.mark.parametrize("vllm", RELEASES)
def test_without_flash_attention_the_mixture_of_experts_does_not_start(rehearse, vllm):
    image = shipped_image(vllm, "gfx942")
    image = replace(image, carried_components={"aiter": image.carried_components["aiter"]})
    starts = {n: start_of(image, "gfx942", s) for n, s in servers(image, "gfx942", ["aiter-moe"])}
    aiter_on, aiter_off = rehearse(vllm, image.patches, starts).values()
    assert "No valid MLA prefill backend found" in aiter_off["error"]
    # Later releases can prefill with AITER.
    assert ("error" in aiter_on) == (vllm == "0.23.0")


def test_a_draft_model_needs_the_backport_where_there_is_no_aiter(rehearse):
    image, model = shipped_image("0.30.0", "gfx1100"), DEFAULTS.gpu.model
    drafts = {"method": "draft_model", "model": f"/rehearsal/models/{model}"}
    arguments = SHORT | {"speculative-config": drafts | {"num_speculative_tokens": 3}}
    starts = {"draft": start_of(image, "gfx1100", ServerSetup(model, arguments))}
    assert "No module named 'aiter'" in rehearse(image.vllm, (), starts)["draft"]["error"]
    assert_all_start(rehearse(image.vllm, image.patches, starts))


def miniature_config(image, name):
    _, setup = next(servers(image, image.target, [f"miniature-{name}"]))
    return {key: value for key, value in setup.miniature.config.items() if key != "miniature"}


@pytest.mark.parametrize("vllm", RELEASES)
def test_a_run_line_is_sized_or_refused_by_vllm(rehearse, vllm):
    image = shipped_image(vllm, "gfx942")
    hybrid, sparse = miniature_config(image, "qwen3-5"), miniature_config(image, "glm5")
    llama = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "torch_dtype": "bfloat16",
        "hidden_size": 4096,
        "intermediate_size": 14336,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "vocab_size": 128256,
        "max_position_embeddings": 131072,
    }
    remote = llama | {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    lines = {
        "fitted": (llama, "--max-model-len auto"),
        "split": (llama, "--tensor-parallel-size 2"),
        "larger than the available KV cache": (llama, ""),
        "Tool parser 'odd'": (llama, "--enable-auto-tool-choice --tool-call-parser odd"),
        "Reasoning parser 'odd'": (llama, "--reasoning-parser odd"),
        "trust_remote_code": (remote, ""),
        "Mamba cache blocks": (hybrid, "--max-model-len 64 --num-gpu-blocks-override 99"),
        "Sparse attention indexer": (sparse, "--max-model-len 4096"),
    }
    starts = {
        name: run_line(image, "gfx942", config, flags.split(), card_bytes=24 * GIB)
        for name, (config, flags) in lines.items()
    }
    refused = rehearse(vllm, image.patches, starts)
    fitted, split = refused.pop("fitted"), refused.pop("split")
    assert_all_start({"fitted": fitted, "split": split})
    for message, result in refused.items():
        assert message in result.get("error", ""), result
    # Llama 3.1 8B has this many parameters, and a token takes 128 KiB of its cache.
    assert fitted["weight_bytes"] == 2 * 8_030_261_248
    assert fitted["context"] == pytest.approx(fitted["cache_bytes"] / 2**17, rel=0.01)
    assert 0 < fitted["spare_bytes"] < 4 * GIB
    assert split["weight_bytes"] == pytest.approx(fitted["weight_bytes"] / 2, rel=0.001)
    assert split["context"] == 131072


@pytest.mark.parametrize(("edited", "order"), [(False, "by token"), (True, "by head")])
def test_the_recipe_gives_flash_attentions_lse_the_order_that_vllm_reads(
    without_kernels, engine, rehearsal_files, edited, order
):
    recipes = {f"/common/{path}": content for path, content in PROJECT.recipes["common"].items()}
    recipes |= {f"/{path}": content for path, content in PROJECT.recipes["stacks/rocm"].items()}
    # The second run finds the order right already.
    edit = "sh /components/order-lse-by-head $PYTHONPATH; " * 2
    script = f"{edit if edited else ''} python /rehearsal/triton_prefill.py"
    image = without_kernels("0.30.0").image
    environment = {"PYTHONPATH": "/rehearsal/flash-attention"}
    files = rehearsal_files | recipes
    done = engine.run(image, ["sh", "-ec", script], files, timeout=600, environment=environment)
    assert done.stdout.splitlines()[-1:] == [order], done.stderr
