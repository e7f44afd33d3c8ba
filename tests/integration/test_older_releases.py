"""The cpu image of each release, and the backports of 0.23.0 before and after, in real vLLM."""

import pytest

from rocm_images.cli.main import command_parser
from rocm_images.cli.options import settings_from
from rocm_images.common.progress import Silent
from rocm_images.plan.project_files import load_project
from rocm_images.registry.client import Client
from rocm_images.sources.sdist import source_tree
from rocm_images.store.workspace import Workspace
from support import schema_masks
from support.projects import CHECKOUT, ProjectDir
from support.staging import results_that_count, smoke_of

pytestmark = pytest.mark.older

IMAGES = {name: i for name, i in ProjectDir(CHECKOUT).images().items() if not i.gfx}
CPU = "v0.23.0-cpu"
# The families that a release's CPU back end cannot serve. Each scenario says why.
BEYOND = {
    "0.23.0": [
        *("deepseek-v3", "gemma4-e", "glm-flash", "granite4"),
        *("kimi-k2", "lfm2", "nemotron-h"),
    ],
    "0.30.0": ["nemotron-h"],
    "0.35.0": ["nemotron-h"],
}


@pytest.fixture
def site(site_variables):
    return site_variables["ROCM_IMAGES_REGISTRY"]


@pytest.fixture
def workspace(site, monkeypatch):
    monkeypatch.setenv("ROCM_IMAGES_REGISTRY", site)
    return Workspace(load_project(), settings_from(command_parser("smoke")[0].parse_args([])))


@pytest.fixture
def published(engine, site):
    return engine.fetch(f"{site}:{IMAGES[CPU].tag}", Silent())


@pytest.fixture
def source(workspace):
    return source_tree(workspace.settings, IMAGES[CPU].vllm, IMAGES[CPU].release.sha256, Silent())


@pytest.fixture
def before_and_after(engine, published, source):
    """The last line that a program prints with the release's own file put back, and without."""

    def run(program, path):
        original = {f"{IMAGES[CPU].site_packages}/{path}": (source / path).read_bytes()}
        command = ["python", "-c", program]
        runs = (engine.run(published, command, files, timeout=600) for files in (original, {}))
        return [(done.stdout or done.stderr).splitlines()[-1] for done in runs]

    return run


@pytest.mark.parametrize("name", IMAGES)
def test_each_release_has_every_capability_that_its_back_end_can_run(workspace, name):
    record = results_that_count(workspace, IMAGES[name].tag)
    found = {result.name: (result.status, result.problems) for result in record.capabilities}
    lacking = {f"miniature-{family}" for family in BEYOND.get(IMAGES[name].vllm, ())}
    assert {r.name for r in record.capabilities if r.details.get("unsupported")} == lacking
    runnable = {*workspace.project.matrix.capabilities} - lacking
    assert {each: found[each] for each in runnable} == dict.fromkeys(runnable, ("passed", ()))


def test_a_backport_is_exercised_only_where_it_runs(workspace):
    record = smoke_of(workspace, workspace.store.released(IMAGES[CPU].tag))
    states = {patch.name[:4]: patch.state for patch in record.patches}
    assert (states["0001"], states["0018"]) == ("not-exercised", "not-measurable")
    assert {states[number] for number in ("0002", "0003", "0020")} == {"exercised"}


def test_each_request_keeps_its_schema_mask(engine, published, source):
    schema_masks.assert_cured(engine, published, source, IMAGES[CPU].site_packages)


LOST_WAKE_UP = """
import os, threading, time
from vllm.distributed.device_communicators.shm_broadcast import MessageQueue

writer = MessageQueue(1, 1)
reader = MessageQueue.create_from_handle(writer.export_handle(), 0)
threading.Thread(target=writer.wait_until_ready).start()
reader.wait_until_ready()
writer._spin_condition.notify = lambda: None  # The socket drops it.
got = []
worker = threading.Thread(target=lambda: got.append(reader.dequeue(indefinite=True)))
worker.start()
time.sleep(5)  # A reader goes to sleep after an idle second.
writer.enqueue("an order")
worker.join(20)
print(got, flush=True)
os._exit(0)
"""


def test_a_worker_finds_an_order_whose_notification_was_lost(before_and_after):
    path = "vllm/distributed/device_communicators/shm_broadcast.py"
    assert before_and_after(LOST_WAKE_UP, path) == ["[]", "['an order']"]


PLACEHOLDER = """
import torch
from unittest.mock import MagicMock
from vllm.v1.worker import gpu_model_runner

gpu_model_runner.get_pp_group = MagicMock()
runner = MagicMock(supports_mm_inputs=False, enable_prompt_embeds=False, uses_xdrope_dim=0)
runner.model_config.is_encoder_decoder = False
runner.input_ids.gpu = torch.tensor([5, 7, -1, -1])
ids = gpu_model_runner.GPUModelRunner._preprocess(runner, MagicMock(), 4)[0]
try:
    print(len(torch.nn.Embedding(10, 2)(ids)))
except IndexError as error:
    print(error)
"""


def test_a_dropped_drafts_placeholder_does_not_reach_the_embeddings(before_and_after):
    """The runner's real method, with stand-ins for its state: the CPU has no async scheduling."""
    path = "vllm/v1/worker/gpu_model_runner.py"
    assert before_and_after(PLACEHOLDER, path) == ["index out of range in self", "4"]


def test_without_the_speculative_decoding_backport_the_image_is_refused(cli, project, site):
    (project.root / "images/patches/backports/0002-cpu-speculative-decoding.patch").unlink()
    # The other scenarios pass with or without it, and take minutes.
    keys = "scenarios: [speculative-structured]", "without: {'*': Only a patch matters here.}"
    project.edit("    stack: cpu\n", "    stack: cpu\n" + "".join(f"    {key}\n" for key in keys))
    releases = Client().repository(site)
    before = {tag: releases.resolve(tag) for tag in releases.tags()}
    release = ["release", "--json", "--only", CPU, "--matrix", project.matrix, "--registry", site]
    ran = cli(*release, "--retry-failed", "--allow-untested")
    (image,) = ran.json["images"]
    assert (ran.code, image["status"], image["ran"][-1]) == (1, "failed", "smoke")
    assert "USE_FP64_GUMBEL" in ran.err
    again = cli(*release)
    assert (again.code, again.json["images"][0]["ran"]) == (1, [])
    assert {tag: releases.resolve(tag) for tag in releases.tags()} == before
