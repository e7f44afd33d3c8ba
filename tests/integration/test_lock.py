"""`lock` with the real resolver and registry. AMD's index and vLLM's source are stand-ins."""

import json

import pytest

from rocm_images.adapters.registry.client import Client
from support import staging, tiny
from support.amd_index import AmdRelease, write_amd_index
from support.services import free_port, serve_folder

RELEASE = AmdRelease(gfx=("gfx90a", "gfx942", "gfx1100"))
IMAGE = "v0.23.0-rocm10.1.0-gfx1100"


@pytest.fixture(scope="module")
def index_url(tmp_path_factory):
    with serve_folder(write_amd_index(tmp_path_factory.mktemp("amd"), RELEASE).root) as url:
        yield url


@pytest.fixture
def project(tmp_path, index_url, registry, monkeypatch):
    monkeypatch.delenv("ROCM_IMAGES_BASE_IMAGE", raising=False)
    staging.push_image(Client().repository(registry), "base", {})
    source = tiny.SOURCE | {"requirements/common.txt": "six==1.16.0\ntorch\n"}
    project = tiny.tiny_project(tmp_path / "project", tmp_path / "cache", source)
    names = ("rocm", "torch", "torchvision", "torchaudio")
    pins = "".join(f"    {name}: {getattr(RELEASE, name)}\n" for name in names)
    project.edit("    recipe: tiny\n", f"    recipe: rocm\n    index: {index_url}\n{pins}")
    project.edit("debian:trixie-slim", f"{registry}:base")
    targets = (
        "{gfx1100: {family: amd}, gfx942: {family: amd}, gfx90a: {family: amd, enabled: false}}"
    )
    project.edit("stacks:", f"families: {{amd: {{}}}}\ntargets: {targets}\nstacks:")
    monkeypatch.chdir(project.root)
    return project


def read_lock(project):
    return json.loads((project.root / "images/locks/v0.23.0-tiny.json").read_text())


def test_a_lock_pins_the_base_and_every_target_and_feeds_the_key(cli, project, registry):
    unlocked = project.images()[IMAGE].key
    assert cli("lock", "--dry-run", "--json").json["locks"][0]["status"] == "would-change"
    assert project.images()[IMAGE].key == unlocked
    assert cli("lock", "--only", IMAGE).code == 0
    lock, locked = read_lock(project), project.images()[IMAGE].key
    assert lock["base_digest"] == Client().resolve(f"{registry}:base")
    assert lock["stack"]["torch"]["version"] == f"{RELEASE.torch}+rocm{RELEASE.rocm}"
    devices = [name for name in lock["stack"] if name.startswith("rocm-sdk-device")]
    assert devices == ["rocm-sdk-device-gfx1100", "rocm-sdk-device-gfx942"]
    assert list(lock["python"]) == ["six"]
    wheel = "8abb2f1d86890a2dfb989f9a77cfcfd3e47c2a354b01111771326f8aa26e0254"
    assert wheel in lock["python"]["six"]["sha256"]
    assert cli("lock", "--json").json["locks"][0]["status"] == "unchanged"
    staging.push_image(Client().repository(registry), "base", {}, "a security update")
    assert cli("lock").code == 0
    assert len({unlocked, locked, project.images()[IMAGE].key}) == 3


def test_a_new_target_needs_a_refresh_and_a_failed_one_keeps_the_lock(cli, project):
    assert cli("lock").code == 0
    before = read_lock(project)
    project.edit(", enabled: false", "")
    stale = cli("build", "--only", "*gfx90a")
    assert (stale.code, "rocm-images lock --only" in stale.err) == (2, True)
    assert cli("lock", "--rocm-index", f"http://127.0.0.1:{free_port()}").code == 3
    assert read_lock(project) == before
    assert cli("lock").code == 0
    assert not any(image.lock_is_stale for image in project.images().values())
