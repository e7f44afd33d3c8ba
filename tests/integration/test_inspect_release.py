"""`inspect` on the real cpu image, as `make release` published it."""

import pytest

pytestmark = pytest.mark.release


def test_the_published_cpu_image(cli, site_variables):
    repository = site_variables.get("ROCM_IMAGES_REGISTRY", "vllm-rocm")
    ran = cli("inspect", f"{repository}:cpu", "--json")
    assert ran.code == 0, ran.err
    passed = {c["name"]: c["detail"] for c in ran.json["checks"] if c["status"] == "passed"}
    assert set(passed) == {"extensions", "versions", "patches", "compiler", "any-user", "layers"}
    assert "pinned" in passed["patches"]
    packages = {(package["ecosystem"], package["name"]) for package in ran.json["packages"]}
    assert packages >= {("pypi", "vllm"), ("conda", "pytorch"), ("deb", "g++")}
