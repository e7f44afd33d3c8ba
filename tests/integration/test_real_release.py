"""Real vLLM, after `make release` has published the cpu image to the workbench's registry."""

import pytest

from rocm_images.registry.client import Client

pytestmark = pytest.mark.release

CPU = "v0.23.0-cpu"


@pytest.fixture
def site(site_variables):
    return site_variables["ROCM_IMAGES_REGISTRY"]


def test_the_tested_digest_holds_the_tags_and_a_rerun_does_nothing(cli, project, site):
    planned = project.images()[CPU]
    ran = cli("release", "--json", "--only", CPU, "--registry", site)
    (image,) = ran.json["images"]
    assert (ran.code, image["status"], image["ran"]) == (0, "published", [])
    assert Client().resolve(f"{site}:{planned.tag}") == image["digest"]


def test_without_the_speculative_decoding_backport_the_image_is_refused(cli, project, site):
    (project.root / "images/patches/backports/0002-cpu-speculative-decoding.patch").unlink()
    # The other scenarios pass with or without it, and take minutes.
    project.edit("    stack: cpu\n", "    stack: cpu\n    scenarios: [speculative-structured]\n")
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
