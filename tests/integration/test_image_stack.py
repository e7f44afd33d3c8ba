"""The shipped image stack on the real engine, on bases that are built here.

ROCm and torch in those bases are stand-ins, and so is vLLM's source.
"""

import json
import shutil
import subprocess

import pytest

from support.amd_index import AmdRelease, Index, write_amd_index
from support.projects import CHECKOUT
from support.services import serve_folder
from support.stack_site import KERNEL_TARGETS, stack_site

RELEASE = AmdRelease(gfx=("gfx1100",))
GFX1100 = [{"targets": ["gfx1100"]}]

# The rocm stack's first stage serves as any Linux with Python, and is in the cache already.
_OS = (CHECKOUT / "images/stacks/rocm/Dockerfile").read_text().partition("\nFROM os AS")[0]
_BASES = """
FROM os AS wheels
ENV PATH=/usr/sbin:/usr/bin
RUN --mount=target=/files rm -r /opt/vllm && python3 -m venv /opt/conda/envs/ml \\
 && /opt/conda/envs/ml/bin/pip install --quiet --index-url file:///files/index \\
    'rocm[devel]' 'torch[device-gfx1100]' vllm

FROM wheels AS pip-sdk
USER 1234
WORKDIR /tmp
ENV PYTORCH_ROCM_ARCH=gfx90a;gfx942 SITE_PACKAGES=/elsewhere TRITON_VERSION=0.1
HEALTHCHECK CMD false
ENTRYPOINT ["/bin/false"]
CMD ["--from-the-base"]

FROM os AS no-torch
ENV PATH=/usr/sbin:/usr/bin
RUN rm -r /opt/vllm

FROM no-torch AS classic
ARG SITE=/usr/local/lib/python3.13/dist-packages
COPY --from=wheels /opt/conda/envs/ml/lib/python3.13/site-packages/_rocm_sdk_core /opt/rocm-7.2.3
RUN --mount=target=/files ln -s rocm-7.2.3 /opt/rocm \\
 && mkdir -p /opt/rocm/lib/cmake/hip /app/vllm \\
 && echo 7.2.3-90 >/opt/rocm/.info/version && touch /app/vllm/__init__.py \\
 && python3 -m zipfile -e /files/classic/torch/*.whl $SITE
ENV PYTHONPATH=/app

FROM classic AS cuda
RUN echo 'hip = None' >$SITE/torch/version.py

FROM classic AS no-compiler
RUN rm /opt/rocm/lib/llvm/bin/clang++
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, registry_host, build_variables, engine):
    folder = tmp_path_factory.mktemp("site")
    with stack_site(folder, registry_host, build_variables, engine) as running:
        yield running


@pytest.fixture(scope="module")
def stack_on(tmp_path_factory, site, base_image):
    """Builds one of the bases, and returns a stack that names it."""
    folder = tmp_path_factory.mktemp("bases")
    write_amd_index(folder, RELEASE).add_wheel("vllm", "0.1", {"vllm/__init__.py": ""})
    torch = {
        "torch/__init__.py": "from . import version\n__version__ = '2.10.0+git8514f05'\n",
        "torch/version.py": "hip = '7.2.53211'\n",
    }
    Index(folder / "classic").add_wheel("torch", "2.10.0+git8514f05", torch)
    (folder / "Dockerfile").write_text(_OS + _BASES)
    shutil.copytree(CHECKOUT / "images/common", folder / "common", copy_function=shutil.copyfile)

    def build(stage, **versions):
        name = f"{site.host}/{site.repository}-base:{stage}"
        command = ["docker", "buildx", "build", "--target", stage, "--provenance=false"]
        command += ["--output", f"type=image,name={name},compression=zstd,unpack=false,push=true"]
        command += ["--build-context", f"base=docker-image://{base_image}"]
        command += ["--build-context", f"common={folder / 'common'}"]
        if site.variables.get("ROCM_IMAGES_BUILD_NETWORK") == "host":
            command += ["--network=host", "--allow=network.host"]
        if bundle := site.variables.get("ROCM_IMAGES_CA_BUNDLE"):
            command += ["--secret", f"id=ca,src={bundle}"]
        done = subprocess.run([*command, folder], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return {"recipe": "image", "base": name, "rocm": "7.2.3", **versions}

    return build


@pytest.fixture(scope="module")
def needs_torch(tmp_path_factory):
    wheels = Index(tmp_path_factory.mktemp("dependencies"))
    wheel = wheels.add_wheel("modest", "1.0", {"modest.py": ""}, ["torch>=2"])
    with serve_folder(wheels.root) as url:
        yield f"modest @ {url}/{wheel.relative_to(wheels.root)}\n"


_INSTALLED = """
import json, sys, amdsmi, modest, torch, vllm.greeting, importlib.metadata as metadata
print(json.dumps([sys.prefix, torch.__version__, metadata.version("vllm")]))
"""


def test_a_pip_sdk_in_an_inactive_environment_of_a_base_with_its_own_habits(
    site, stack_on, needs_torch
):
    stack = stack_on("pip-sdk", rocm=RELEASE.rocm, torch=RELEASE.torch)
    build = site.build(site.project(stack, GFX1100, needs_torch))
    assert build.code == 0, build.output
    digest = build.digests["gfx1100"]
    found = json.loads(site.python(digest, _INSTALLED))
    assert found == ["/opt/vllm", "2.13.0+rocm10.1.0", "0.23.0+rocm10.1.0"]
    assert site.python(digest, KERNEL_TARGETS) == "gfx1100"
    config = json.loads(site.config(digest))["config"]
    assert (config["Entrypoint"], config.get("Cmd")) == (["vllm", "serve"], None)
    assert (config["User"], config["Healthcheck"]["Test"]) == ("root", ["NONE"])


def test_opt_rocm_with_the_system_python_and_an_older_vllm_on_its_path(site, stack_on, needs_torch):
    build = site.build(site.project(stack_on("classic", torch="2.10.0"), GFX1100, needs_torch))
    assert build.code == 0, build.output
    found = json.loads(site.python(build.digests["gfx1100"], _INSTALLED))
    assert found == ["/opt/vllm", "2.10.0+git8514f05", "0.23.0+rocm7.2.3"]


def test_versions_that_differ_from_the_matrix_are_all_named(site, stack_on):
    stack = stack_on("classic", python="3.12", rocm="7.2.30", torch="2.1", torchvision="0.25.0")
    build = site.build(site.project(stack, GFX1100))
    assert build.code == 1
    for problem in (
        "says python 3.12, but the base image has 3.13",
        "says rocm 7.2.30, but the base image has 7.2.3-90",
        "says torch 2.1, but the base image has 2.10.0+git8514f05",
        "says torchvision 0.25.0, but the base image has none",
    ):
        assert problem in build.output


@pytest.mark.parametrize(
    ("base", "settings", "message"),
    [
        ("no-torch", {}, "the base image has no Python with torch."),
        ("classic", {"args": {"BASE_PYTHON": "/srv/python"}}, "with torch at /srv/python"),
        ("cuda", {}, "torch 2.10.0+git8514f05 is not a ROCm build"),
        ("no-compiler", {}, "the base image has no HIP compiler in /opt/rocm"),
    ],
)
def test_a_base_that_lacks_something_is_refused(site, stack_on, base, settings, message):
    build = site.build(site.project(stack_on(base, **settings), GFX1100))
    assert build.code == 1
    assert message in build.output


def test_components_are_refused(site, stack_on):
    images = [{"targets": ["gfx942"], "components": ["aiter"]}]
    build = site.build(site.project(stack_on("classic", torch="2.10.0"), images))
    assert build.code == 1
    assert "the image stack builds no components" in build.output
