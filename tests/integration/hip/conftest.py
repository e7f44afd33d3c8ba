"""Real vLLM releases, built by the shipped recipe on the HIP test stack."""

import json
import os
import subprocess
import sys
import uuid
from dataclasses import dataclass
from functools import cache

import pytest

from rocm_images.common.progress import Silent
from rocm_images.common.settings import Settings
from rocm_images.engine.docker_engine import LocalImage
from rocm_images.sources.sdist import source_tree
from support.hip_project import hip_project
from support.projects import CHECKOUT, ProjectDir


@dataclass(frozen=True)
class Built:
    project: ProjectDir
    registry: str
    digest: str
    image: LocalImage

    @property
    def flags(self):
        return ("--matrix", self.project.matrix, "--registry", self.registry)


@pytest.fixture(scope="session")
def settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hip")
    return Settings(cache=folder / "cache", state=folder / "state")


@pytest.fixture(scope="session")
def source_of(settings):
    """The unpacked source of a release in the shipped matrix."""
    releases = {image.vllm: image.release for image in ProjectDir(CHECKOUT).images().values()}
    return lambda vllm: source_tree(settings, vllm, releases[vllm].sha256, Silent())


@pytest.fixture(scope="session")
def build(settings, tmp_path_factory, registry_host, site_variables, engine):
    """Takes the arguments of `hip_project`, and builds each image once."""
    repository = f"{registry_host}/hip-{uuid.uuid4().hex[:8]}/vllm"
    environment = os.environ | site_variables
    environment["ROCM_IMAGES_CACHE"] = str(settings.cache)
    environment["ROCM_IMAGES_STATE"] = str(settings.state)
    pulled = []

    @cache
    def run(vllm, gfx, **options):
        root = tmp_path_factory.mktemp("project")
        project = hip_project(root, settings, vllm, gfx, **options)
        command = [sys.executable, "-m", "rocm_images", "build", "--json", "--registry", repository]
        done = subprocess.run(command, cwd=root, env=environment, stdout=subprocess.PIPE)
        assert done.returncode == 0, done.stdout
        digest = json.loads(done.stdout)["images"][0]["digest"]
        pulled.append(f"{repository}-staging@{digest}")
        return Built(project, repository, digest, engine.fetch(pulled[-1], Silent()))

    yield run
    for reference in pulled:
        engine.client.api.remove_image(reference)
