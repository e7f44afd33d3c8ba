"""Every GPU server and triage switch of the shipped matrix, as far as vLLM gets without a GPU.

vLLM, its dependencies, the host side of its extensions and flash-attention's Python are real.
tests/rehearsal/inside/stand_ins.py has what stands in for amdsmi, the GPU, AITER and
flash-attention's compiled kernels.
"""

import json
from collections import Counter
from dataclasses import replace

import pytest
import yaml
from pypi_simple import PyPISimple

from rocm_images.adapters.patch_changes import changes_of
from rocm_images.adapters.project_files import load_project, read_folder
from rocm_images.adapters.sources import unpack_sdist
from rocm_images.core.plan import make_plan
from rocm_images.core.smoke.job import Overrides, plan_jobs
from rocm_images.core.smoke.triage import Failure, switches_for
from rocm_images.stages.smoke.container import OFFLINE
from rocm_images.stages.smoke.scenarios import load_defaults, load_scenarios
from support.hip_project import SITE_PACKAGES
from support.projects import CHECKOUT

pytestmark = pytest.mark.rehearsal

FOLDER = CHECKOUT / "tests" / "rehearsal"
PROJECT = load_project(CHECKOUT)
IMAGES = [image for image in make_plan(PROJECT).images if image.gfx]
RELEASES = sorted({image.vllm for image in IMAGES})
GPUS = 8
# With no device visible, vLLM keeps the real Triton although it has no driver.
NO_DEVICE = {"HIP_VISIBLE_DEVICES": "", "CUDA_VISIBLE_DEVICES": ""}


def setups(image, gfx, scenario, overrides):
    scenarios = {"only": scenario.for_release(image.vllm)}
    return [
        job.setup for job in plan_jobs(scenarios, load_defaults(PROJECT), "gpu", GPUS, overrides)
    ]


def start_of(image, gfx, setup):
    return {
        "gfx": gfx,
        "components": {n: {"compiled": c.compiled} for n, c in image.carried_components.items()},
        "environment": {**image.environment, **setup.environment},
        "model": setup.model,
        "flags": setup.flags(),
    }


def starts_of(image, *, triage):
    """Each start by a name that says where it comes from."""
    scenarios = load_scenarios(PROJECT)
    for gfx, required in image.required.items():
        for name in required:
            for number, setup in enumerate(setups(image, gfx, scenarios[name], Overrides())):
                label = f"{image.id} on {gfx}: {name}, server {number + 1}"
                if not triage:
                    yield label, start_of(image, gfx, setup)
                    continue
                failure = Failure(
                    target=gfx,
                    family=PROJECT.matrix.targets[gfx].family,
                    arguments=setup.arguments,
                    environment={**image.environment, **setup.environment},
                    parallel=setup.parallel,
                    vllm=image.vllm,
                )
                for switch in switches_for(failure):
                    changed = replace(
                        setup,
                        arguments={**setup.arguments, **switch.arguments},
                        environment={**setup.environment, **switch.environment},
                    )
                    yield f"{label}, {switch.name}", start_of(image, gfx, changed)


def as_vllm_sees(start):
    """Variables of the driver and the libraries cannot change what vLLM chooses here."""
    read = ("VLLM_", "FLASH_ATTENTION_")
    environment = {n: v for n, v in start["environment"].items() if n.startswith(read)}
    return json.dumps(start | {"environment": environment}, sort_keys=True)


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """The rehearsal's programs, the models' shapes, and the flash-attention that PyPI has."""
    folder = tmp_path_factory.mktemp("flash-attention")
    with PyPISimple() as index:
        packages = index.get_project_page("flash-attn").packages
        (sdist,) = (each for each in packages if each.filename == "flash_attn-2.8.3.tar.gz")
        index.download_package(sdist, folder / "sdist")
    unpack_sdist(folder / "sdist", folder / "tree", lambda path: path.startswith("flash_attn/"))
    found = dict(read_folder(FOLDER / "inside"))
    for path, content in read_folder(folder / "tree").items():
        found[f"flash-attention/{path}"] = content
    for name, shape in yaml.safe_load((FOLDER / "models.yaml").read_text()).items():
        found[f"models/{name}/config.json"] = json.dumps(shape).encode()
    return {f"/rehearsal/{path}": content for path, content in found.items()}


@pytest.fixture
def rehearse(build, engine, source_of, files):
    """Takes images of one release, and gives each start's result by its name."""

    def with_patches(vllm, patches, starts):
        built, tree = build(vllm, "gfx1100", host_only=True), source_of(vllm)
        # The test image has patches of its own, which give way to those of the shipped image.
        (own,) = built.project.images().values()
        python = {path: (tree / path).read_bytes() for p in own.patches for path in p.paths}
        python |= {path: file.content for path, file in changes_of(tree, patches).files.items()}
        given = files | {f"{SITE_PACKAGES}/{path}": content for path, content in python.items()}
        distinct = {as_vllm_sees(start): start for start in starts.values()}
        given["/rehearsal/starts.json"] = json.dumps(list(distinct.values())).encode()
        command = ["python", "/rehearsal/rehearse.py", "/rehearsal/starts.json"]
        done = engine.run(
            built.image, command, given, timeout=7200, environment=OFFLINE | NO_DEVICE
        )
        lines = (line.partition("rehearsed: ")[2] for line in done.stdout.splitlines())
        told = dict(json.loads(line) for line in lines if line)
        assert len(told) == len(distinct), done.stderr[-4000:]
        results = {key: told[number] for number, key in enumerate(distinct)}
        print(f"vLLM {vllm}: {len(starts)} starts, of which {len(distinct)} differ")
        return {name: results[as_vllm_sees(start)] for name, start in starts.items()}

    def run(images, *, triage=False, only=""):
        results = {}
        for names in {tuple(patch.name for patch in image.patches) for image in images}:
            alike = [image for image in images if tuple(p.name for p in image.patches) == names]
            starts = dict(start for image in alike for start in starts_of(image, triage=triage))
            wanted = {name: start for name, start in starts.items() if only in name}
            results |= with_patches(alike[0].vllm, alike[0].patches, wanted)
        return results

    return run


def assert_all_start(results):
    errors = {name: result for name, result in results.items() if "error" in result}
    report = [f"{name}: {result['error']}" for name, result in errors.items()]
    assert not errors, "\n".join([*report, next(iter(errors.values()))["trace"]])
    assert all(result["back_ends"] for result in results.values())
    for chosen, count in Counter(", ".join(r["back_ends"]) for r in results.values()).items():
        print(f"{count:5} chose {chosen}")


@pytest.mark.parametrize("vllm", RELEASES)
def test_every_required_server_starts(rehearse, vllm):
    results = rehearse([image for image in IMAGES if image.vllm == vllm])
    assert_all_start(results)
    for name, result in results.items():
        uses_aiter = "experts AITER" in result["back_ends"]
        assert uses_aiter == name.endswith("aiter-moe, server 1"), name


@pytest.mark.parametrize("vllm", RELEASES)
def test_every_triage_switch_is_accepted(rehearse, vllm):
    assert_all_start(rehearse([image for image in IMAGES if image.vllm == vllm], triage=True))


@pytest.mark.parametrize("vllm", RELEASES)
def test_latent_attention_starts_on_every_image(rehearse, vllm):
    """With AITER off, since only two targets have it."""
    images = [
        replace(image, required={gfx: ["aiter-moe"] for gfx in image.gfx})
        for image in IMAGES
        if image.vllm == vllm
    ]
    results = rehearse(images, only="server 2")
    assert_all_start(results)
    assert all("prefill FLASH_ATTN" in result["back_ends"] for result in results.values())


@pytest.mark.parametrize("vllm", RELEASES)
def test_without_flash_attention_the_mixture_of_experts_does_not_start(rehearse, vllm):
    (image,) = (each for each in IMAGES if (each.vllm, each.target) == (vllm, "gfx942"))
    only_aiter = replace(image, carried_components={"aiter": image.carried_components["aiter"]})
    results = rehearse([only_aiter], only="aiter-moe")
    aiter_off = results[f"{image.id} on gfx942: aiter-moe, server 2"]
    assert "No valid MLA prefill backend found" in aiter_off["error"]
