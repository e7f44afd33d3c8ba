"""The shipped patches against the real releases, which come from the package index."""

import pytest

from support.projects import CHECKOUT


@pytest.mark.release
def test_every_patch_applies_to_each_matrix_release_in_its_range(cli, monkeypatch, site_variables):
    # `make release` has filled the usual cache.
    monkeypatch.delenv("ROCM_IMAGES_CACHE")
    if cache := site_variables.get("ROCM_IMAGES_CACHE"):
        monkeypatch.setenv("ROCM_IMAGES_CACHE", cache)
    flags = ("--matrix", CHECKOUT, "--json")
    applied = set()
    for vllm in {image["vllm"] for image in cli("plan", *flags).json["images"]}:
        ran = cli("patches", "check", "--vllm", vllm, *flags)
        assert ran.code == 0, ran.out
        applied |= {row["name"] for row in ran.json["patches"] if row["state"] == "applies"}
    assert applied == {path.stem for path in CHECKOUT.glob("images/patches/*/*.patch")}
