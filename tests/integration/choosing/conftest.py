"""One real repository that these tests only read. Its images and test results are stand-ins."""

from dataclasses import dataclass

import pytest

from support.showcase import publish_showcase
from support.staging import workspace_for


@dataclass(frozen=True)
class Showcase:
    registry: str
    images: dict

    def tag(self, name):
        return self.images[name][0]

    def digest(self, name):
        return self.images[name][1]


@pytest.fixture(scope="session")
def showcase(registry_host, tmp_path_factory):
    registry = f"{registry_host}/showcase/vllm"
    workspace = workspace_for(registry, tmp_path_factory.mktemp("showcase"))
    return Showcase(registry, publish_showcase(workspace))


@pytest.fixture
def ask(cli, showcase):
    return lambda *arguments: cli(*arguments, "--registry", showcase.registry)
