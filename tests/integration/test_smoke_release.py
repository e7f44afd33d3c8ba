"""The gate on the real cpu image, with real vLLM and a real model."""

import pytest

from rocm_images.cli.main import command_parser
from rocm_images.cli.options import settings_from
from rocm_images.plan.project_files import load_project
from rocm_images.store.workspace import Workspace

pytestmark = pytest.mark.release


@pytest.fixture
def workspace(site_variables, monkeypatch):
    monkeypatch.setenv("ROCM_IMAGES_REGISTRY", site_variables["ROCM_IMAGES_REGISTRY"])
    return Workspace(load_project(), settings_from(command_parser("smoke")[0].parse_args([])))


def test_the_published_image_matched_the_reference_and_reached_its_patch(workspace):
    record = workspace.load_record(workspace.store.released("cpu"), "smoke-cpu")
    assert record.verdict == "passed"
    for result in record.scenarios:
        assert result.details["servers"][0]["reference"]["answers"] == result.answers > 0
    states = {patch.name.partition("-")[2]: patch.state for patch in record.patches}
    assert states["pinned-host-to-device-copy"] == "not-exercised"
    assert states["cpu-speculative-decoding"] == "exercised"
