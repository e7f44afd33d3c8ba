"""vLLM itself judges what `pick --model` prints, as far as the rehearsal takes it.

The images that `pick` chooses from, and their results, are stand-ins in which all passed.
"""

import shlex
from itertools import pairwise

import pytest

from rocm_images.gpu.names import card_count, memory_gib, resolve_gpu
from support.all_passed import release_as_passed
from support.popular_models import POPULAR, QUANTISATIONS, write_model
from support.rehearsal import PROJECT, RELEASES, run_line, shipped_image
from support.staging import workspace_for

pytestmark = pytest.mark.rehearsal

GIB = 2**30
HOSTS = ("8x MI300X", "MI355X", "2x MI210", "2x 7900 XTX", "R9700", "9070 XT", "Strix Halo 96GB")
QUANTISED = {
    f"{name} in {kind}": {
        "bytes": GIB,
        "config": POPULAR[name]["config"]
        | {"num_hidden_layers": 1, "quantization_config": scheme, "torch_dtype": "float16"},
    }
    for name in ("Qwen/Qwen3-8B", "Qwen/Qwen3-30B-A3B")
    for kind, scheme in QUANTISATIONS.items()
}


def settings_of(line, folder):
    words = shlex.split(line)
    variables = (value.split("=", 1) for flag, value in pairwise(words) if flag == "-e")
    return words[words.index(str(folder)) + 1 :], dict(e for e in variables if len(e) == 2)


@pytest.fixture
def judged(cli, registry, rehearse, tmp_path):
    """By model and host, what `pick` said and what vLLM made of it.

    A model that `pick` refused is tried with a plain line, if its weights alone would fit.
    """

    def run(vllm, models):
        picks, starts = {}, {}
        targets = {host: resolve_gpu(host, PROJECT.matrix)[0] for host in HOSTS}
        for gfx in set(targets.values()):
            release_as_passed(workspace_for(registry, tmp_path), shipped_image(vllm, gfx))
        for host, gfx in targets.items():
            image, card = shipped_image(vllm, gfx), memory_gib(host, PROJECT.matrix) * GIB
            for name, model in models.items():
                folder = write_model(tmp_path / name, model["config"], model["bytes"])
                asked = ("--gpu", host, "--model", folder, "--registry", registry, "--json")
                picked = picks[name, host] = cli("pick", *asked).json
                if "run" in picked:
                    flags, variables = settings_of(picked["run"], folder)
                elif model["bytes"] < card * card_count(host):
                    flags, variables = ["--max-model-len=8192", f"-tp={card_count(host)}"], {}
                    # From 0.35.0, vLLM would leave the host next to nothing.
                    flags += ["--gpu-memory-utilization=0.92"] * PROJECT.matrix.targets[
                        gfx
                    ].integrated
                else:
                    continue
                starts[name, host] = run_line(
                    image, gfx, model["config"], flags, card_bytes=card, environment=variables
                )
        results = rehearse(vllm, image.patches, starts)
        return {case: (picks[case], result) for case, result in results.items()}

    return run


def faults(judged, vllm):
    for case, (picked, result) in judged.items():
        if "run" not in picked:
            # 0.23.0 constructs such a model, and torch refuses its first step.
            fails_later = vllm == "0.23.0" and "scale for each tensor" in picked["error"]
            if "error" not in result and not fails_later:
                yield f"{case} would start, and was refused: {picked['error']}"
        elif "error" in result:
            yield f"{case} does not start: {result['error']}"


@pytest.mark.parametrize("vllm", RELEASES)
def test_popular_models_get_lines_that_start(judged, vllm):
    found = judged(vllm, POPULAR)
    assert not list(faults(found, vllm))
    lines = [(picked, result) for picked, result in found.values() if "run" in picked]
    assert len(lines) >= 100
    shares = [
        result["context"] / picked["model"]["estimate"]["context"] for picked, result in lines
    ]
    print(f"{len(lines)} lines started, and {len(found) - len(lines)} refusals were right")
    print(f"vLLM's context was {min(shares):.2f} to {max(shares):.2f} of the estimate")
    assert min(shares) >= 0.5


@pytest.mark.parametrize("vllm", RELEASES)
def test_a_quantisation_is_refused_just_where_vllm_refuses_it(judged, vllm):
    found = judged(vllm, QUANTISED)
    assert not list(faults(found, vllm))
    assert len(found) == len(QUANTISED) * len(HOSTS)
