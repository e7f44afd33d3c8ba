"""Runs `rocm-images build` on a shipped stack, with stand-ins for vLLM and its git sources."""

import io
import json
import os
import subprocess
import sys
import tarfile
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import requests
import yaml
import zstandard
from docker.errors import NotFound

from rocm_images.engine.docker_engine import Engine
from support import components, tiny
from support.projects import ProjectDir

SITE_PACKAGES = "opt/vllm/lib/python3.13/site-packages"

# vLLM's CMake needs ROCM_PATH and a HIP compiler, and torch's needs the variable as well.
_NEEDS_ROCM = """
foreach(needed "${ROCM_PATH}/lib/cmake/hip" "$ENV{ROCM_PATH}/lib/cmake/hip" "${CMAKE_HIP_COMPILER}")
  if(NOT EXISTS "${needed}")
    message(FATAL_ERROR "the toolchain lacks '${needed}'")
  endif()
endforeach()
"""
KERNEL_TARGETS = """
import ctypes, pathlib, vllm
targets = ctypes.CDLL(pathlib.Path(vllm.__file__).with_name("_C.abi3.so")).targets
targets.restype = ctypes.c_char_p
print(targets().decode())
"""


@dataclass
class Build:
    code: int
    output: str
    """All that was printed and logged."""
    digests: dict
    """By target."""


@dataclass
class StackSite:
    folder: Path
    host: str
    repository: str
    variables: dict
    engine: Engine

    def __post_init__(self):
        sources = {
            "triton_kernels": (components.TRITON, "v3.8.0"),
            "aiter": (components.AITER, "v0.1.30.post2"),
            "flash_attention": (components.FLASH_ATTENTION, "v2.8.4"),
        }
        self.git = {
            name: components.git_source(self.folder / name, *source)
            for name, source in sources.items()
        }

    def project(self, stack, images, requirements=""):
        root = self.folder / f"project-{uuid.uuid4().hex[:8]}"
        (root / "images").mkdir(parents=True)
        files = tiny.SOURCE | {
            "CMakeLists.txt": tiny.SOURCE["CMakeLists.txt"] + _NEEDS_ROCM,
            "requirements/common.txt": requirements,
        }
        sha256 = tiny.seed_source(self.folder / "cache", files)
        matrix = {
            "format": 1,
            "scenarios": ["repeat"],
            "images": [{"vllm": tiny.VERSION, "stack": "tested", **image} for image in images],
            "vllm": {tiny.VERSION: {"sha256": sha256, **self.git}},
            "stacks": {"tested": {"python": "3.13", **stack}},
            "families": {"instinct": {"environment": {"FAMILY": "instinct"}}, "rdna": {}},
            "targets": {
                "gfx90a": {"family": "instinct"},
                "gfx942": {"family": "instinct", "aiter": True},
                "gfx1100": {"family": "rdna", "environment": {"ONLY_ON": "gfx1100"}},
                "gfx1201": {"family": "rdna"},
            },
        }
        (root / "matrix.yaml").write_text(yaml.safe_dump(matrix))
        return ProjectDir(root)

    def build(self, project, only="*", **settings):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("ROCM_IMAGES_")}
        settings = {
            "cache": self.folder / "cache",
            "state": project.root / "state",
            "registry": f"{self.host}/{self.repository}",
            **settings,
        }
        environment |= self.variables
        environment |= {f"ROCM_IMAGES_{k.upper()}": str(v) for k, v in settings.items()}
        command = [sys.executable, "-m", "rocm_images", "build", "--json", "--only", only]
        done = subprocess.run(
            command, cwd=project.root, env=environment, capture_output=True, text=True, check=False
        )
        assert done.stdout, done.stderr
        images = json.loads(done.stdout)["images"]
        logs = [Path(image["log"]).read_text() for image in images if image["log"]]
        digests = {image["id"].rpartition("-")[2]: image["digest"] for image in images}
        return Build(done.returncode, "\n".join([done.stdout, *logs, done.stderr]), digests)

    def _get(self, path, **options):
        url = f"http://{self.host}/v2/{self.repository}-staging/{path}"
        accept = {"Accept": "application/vnd.oci.image.manifest.v1+json"}
        response = requests.get(url, headers=accept, timeout=120, **options)
        response.raise_for_status()
        return response

    def staged_tags(self):
        return self._get("tags/list").json()["tags"]

    def layers(self, reference):
        return [layer["digest"] for layer in self._get(f"manifests/{reference}").json()["layers"]]

    def config(self, reference):
        return self.text(self._get(f"manifests/{reference}").json()["config"]["digest"])

    def text(self, blob):
        return self._get(f"blobs/{blob}").text

    def files(self, layer):
        """Yields the path and content of all but the folders. A link has no content."""
        with self._get(f"blobs/{layer}", stream=True) as response:
            stream = io.BufferedReader(response.raw)
            response.raw.auto_close = False
            if stream.peek(4).startswith(zstandard.FRAME_HEADER):
                stream = zstandard.ZstdDecompressor().stream_reader(stream)
            with tarfile.open(fileobj=stream, mode="r|*") as archive:
                for member in archive:
                    if not member.isdir():
                        content = archive.extractfile(member).read() if member.isfile() else b""
                        yield member.name.removeprefix("./"), content

    def image(self, digest):
        name = f"{self.host}/{self.repository}-staging"
        self.engine.client.images.pull(name, tag=digest)
        return self.engine.find(f"{name}@{digest}")

    def python(self, digest, code):
        """What the code prints in the image, run by a user that the image does not know."""
        command = ["python", "-c", code]
        done = self.engine.run(self.image(digest), command, timeout=120, user="4711:4711")
        assert done.exit_code == 0, done.stderr
        return done.stdout.strip()


@contextmanager
def stack_site(folder, host, variables, engine):
    site = StackSite(folder, host, f"stack-{uuid.uuid4().hex[:8]}/vllm", dict(variables), engine)
    try:
        yield site
    finally:
        own = f"{host}/{site.repository}"
        for image in engine.client.api.images():
            for name in [*(image["RepoTags"] or ()), *(image["RepoDigests"] or ())]:
                if name.startswith(own):
                    with suppress(NotFound):
                        engine.client.api.remove_image(name)
