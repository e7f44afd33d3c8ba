"""`lock` with the real resolver and registry. AMD's index and vLLM's source are stand-ins."""

import json

import pytest

from rocm_images.registry.client import Client
from support import components, staging, tiny
from support.amd_index import AmdRelease, write_amd_index
from support.services import free_port, serve_folder

RELEASE = AmdRelease(gfx=("gfx90a", "gfx942", "gfx1100"))
IMAGE = "v0.23.0-rocm10.1.0-gfx1100"


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """As AMD's own generator does by default, it gives no hashes."""
    return write_amd_index(tmp_path_factory.mktemp("amd"), RELEASE, gives_hashes=False)


@pytest.fixture(scope="module")
def index_url(index):
    with serve_folder(index.root) as url:
        yield url


@pytest.fixture
def project(tmp_path, index_url, registry, monkeypatch):
    monkeypatch.delenv("ROCM_IMAGES_BASE_IMAGE", raising=False)
    staging.push_image(Client().repository(registry), "base", {})
    source = tiny.SOURCE | {
        "requirements/common.txt": "six\ntorch\n",
        "requirements/test/rocm.txt": "six==1.16.0\nunrelated==1.0\n",
    }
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


def test_a_base_that_is_not_pinned_is_put_down_to_its_real_cause(cli, project, registry):
    def detail(*flags):
        return cli("lock", "--json", *flags).json["locks"][0]["detail"]

    assert "--base-image stands in" in detail("--base-image", f"{registry}:base")
    assert "a plain 'rocm-images lock' pins it" in detail("--keep-packages")
    assert detail().endswith(read_lock(project)["base_digest"])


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


def test_an_index_without_hashes_is_hashed_once_and_visibly(cli, project, index):
    first = cli("lock")
    assert first.code == 0, first.err
    stack, served = read_lock(project)["stack"], index.locked(RELEASE.rocm)
    assert stack == {name: served[name] for name in stack}
    assert f"hashing torch=={stack['torch']['version']} (" in first.err
    assert f"({len(stack)} of {len(stack)})" in first.err

    project.edit(stack["torch"]["sha256"][0], "0" * 64, "images/locks/v0.23.0-tiny.json")
    project.edit(", enabled: false", "")
    hashed = [line for line in cli("lock").err.splitlines() if "hashing" in line]
    assert len(hashed) == 3
    assert all("gfx90a" in line for line in hashed)
    assert read_lock(project)["stack"]["torch"]["sha256"] == ["0" * 64]

    # Another Python needs other files of the same versions.
    project.edit("python: '3.13'", "python: '3.12'")
    assert cli("lock").code == 0
    assert read_lock(project)["stack"]["torch"] == served["torch"]


def test_an_exception_replaces_the_tested_version(cli, project):
    project.edit("    sha256:", "    dependencies: [six==1.15.0]\n    sha256:")
    assert cli("lock").code == 0
    assert read_lock(project)["python"]["six"]["version"] == "1.15.0"
    project.edit("six==1.15.0", "six==0.0.1")
    assert project.images()[IMAGE].lock_is_stale
    failed = cli("lock")
    assert (failed.code, "vllm.0.23.0.dependencies" in failed.err) == (1, True)


def test_a_component_that_cannot_be_installed_fails_the_lock_until_it_is_overridden(
    cli, project, tmp_path
):
    """The requirement is that of AITER v0.1.13.post1, and FlyDSL's files are PyPI's own."""
    files = {"requirements.txt": "flydsl>0.1.4,<0.1.5\npybind11>=3.0.1\ntriton==3.2.0\n"}
    source = json.dumps(components.git_source(tmp_path / "aiter", files, "v0.1.13.post1"))
    project.edit("    sha256:", f"    aiter: {source}\n    sha256:")
    project.edit("  stack: tiny", "  stack: tiny\n  components: [aiter]")
    project.edit("gfx942: {family: amd}", "gfx942: {family: amd, aiter: true}")
    failed = cli("lock")
    assert failed.code == 1
    assert "aiter v0.1.13.post1 cannot be installed on Python 3.13" in failed.err
    assert "flydsl" in failed.err

    project.edit('"revision"', '"overrides": ["flydsl==0.1.4"], "revision"')
    assert cli("lock").code == 0
    packages = read_lock(project)["components"]["aiter"]["packages"]
    assert [packages[name]["version"] for name in ("flydsl", "pybind11")] == ["0.1.4", "3.0.4"]
    assert "setuptools-scm" in packages
    assert "triton" not in packages

    project.edit("flydsl==0.1.4", "flydsl==0.1.3")
    stale = {image.target for image in project.images().values() if image.lock_is_stale}
    assert stale == {"gfx942"}
