"""`pick` and `show` on the real cpu image, as `make release` published it."""

import pytest


@pytest.mark.release
def test_pick_finds_the_released_cpu_image_with_its_evidence(cli, site_variables):
    registry = site_variables["ROCM_IMAGES_REGISTRY"]
    picked = cli("pick", "--gpu", "cpu", "--registry", registry, "--json").json
    shown = cli("show", picked["reference"], "--json").json
    assert (shown["status"], shown["digest"]) == ("passed", picked["digest"])
    assert shown["size"] > 10**8
    assert "torch" in {package["name"] for package in shown["packages"]}
    assert any(patch["evidence"] == "exercised on cpu" for patch in shown["patches"])
