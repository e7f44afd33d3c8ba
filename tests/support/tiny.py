"""A tiny project that the shipped vllm recipe builds in seconds.

Its source distribution and its stack are stand-ins: a few files named vllm, and Debian's Python
with no torch. The engine, CMake, the compiler and the registry are real. Real vLLM is built by
`make release`.
"""

import hashlib
import io
import re
import tarfile
from contextlib import contextmanager

import yaml

from support.projects import CHECKOUT, ProjectDir
from support.services import serve_folder

VERSION = "0.23.0"
IMAGE_ID = f"v{VERSION}-cpu"

_CMAKE = """\
cmake_minimum_required(VERSION 3.26)
project(tiny CXX)
set(HIP_SUPPORTED_ARCHS "gfx90a;gfx942;gfx1100;gfx1201")
add_library(_C MODULE csrc/module.cpp csrc/answer.cpp)
target_compile_definitions(_C PRIVATE "TARGETS=\\"$ENV{PYTORCH_ROCM_ARCH}\\"")
set_target_properties(_C PROPERTIES PREFIX "" SUFFIX ".abi3.so")
install(TARGETS _C LIBRARY DESTINATION vllm COMPONENT _C)
"""

SOURCE = {
    "CMakeLists.txt": _CMAKE,
    "csrc/answer.cpp": 'extern "C" int answer() { return 1; }\n',
    "csrc/module.cpp": 'extern "C" const char *targets() { return TARGETS; }\n',
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "setuptools.build_meta"\n',
    "setup.py": (
        "import os, setuptools\n"
        'setuptools.setup(name="vllm", version=os.environ["VLLM_VERSION_OVERRIDE"],\n'
        "    include_package_data=True,\n"
        '    packages=["vllm"], entry_points={"console_scripts": ["vllm = vllm.cli:main"]})\n'
    ),
    "requirements/common.txt": "",
    "requirements/rocm.txt": "-r common.txt\n",
    # As in vLLM: only the egg-info tells of the data file, and .dockerignore would hide that.
    ".dockerignore": "*.egg-info/\n",
    "vllm.egg-info/SOURCES.txt": "vllm/chat.jinja\n",
    "vllm/chat.jinja": "{{ messages }}\n",
    "vllm/__init__.py": "",
    "vllm/cli.py": "def main():\n    print('serving')\n",
    "vllm/greeting.py": "TEXT = 'old'\n",
    "vllm/obsolete.py": "UNUSED = True\n",
}

_MOUNTS = "--mount=from=common,target=/common --mount=type=secret,id=site --mount=type=secret,id=ca"
_UV = re.search(r"uv==[\d.]+", (CHECKOUT / "images/stacks/cpu/Dockerfile").read_text())[0]
_STACK = f"""\
FROM base AS runtime
RUN {_MOUNTS} sh /common/with-site sh /common/apt-install ca-certificates python3-venv
RUN python3 -m venv --without-pip /opt/vllm
ENV PATH=/opt/vllm/bin:$PATH

FROM runtime AS toolchain
RUN {_MOUNTS} sh /common/with-site sh /common/apt-install ccache cmake g++ ninja-build \\
 && /usr/bin/python3 -m venv /tmp/uv && sh /common/with-site /tmp/uv/bin/pip install -q {_UV} \\
 && install -D /tmp/uv/bin/uv /opt/toolchain/uv && rm -r /tmp/uv
ENV VLLM_TARGET_DEVICE=cpu

FROM scratch AS device
WORKDIR /opt/vllm
"""


def write_sdist(path, files):
    """Returns its SHA-256, which depends on the files alone."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"vllm-{VERSION}/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(buffer.getvalue())
    return hashlib.sha256(buffer.getvalue()).hexdigest()


def seed_source(cache, files=SOURCE):
    """Puts the stand-in where a download would, so that builds can still use the real index."""
    sha256 = write_sdist(cache / "sources" / "new", files)
    (cache / "sources" / "new").rename(cache / "sources" / f"vllm-{VERSION}-{sha256[:16]}.tar.gz")
    return sha256


@contextmanager
def source_index(folder, files=SOURCE):
    """Yields the URL of an index that serves only the stand-in, and its SHA-256."""
    name = f"vllm-{VERSION}.tar.gz"
    sha256 = write_sdist(folder / "vllm" / name, files)
    (folder / "vllm" / "index.html").write_text(f'<a href="{name}#sha256={sha256}">{name}</a>')
    with serve_folder(folder) as url:
        yield url, sha256


def tiny_project(root, cache, files=SOURCE):
    """A project with one cpu image and no patch. `cache` is what ROCM_IMAGES_CACHE names."""
    (root / "images" / "stacks" / "tiny").mkdir(parents=True)
    (root / "images" / "stacks" / "tiny" / "Dockerfile").write_text(_STACK)
    (root / "images" / "patches" / "backports").mkdir(parents=True)
    stack = {"recipe": "tiny", "base": "debian:trixie-slim", "python": "3.13"}
    matrix = {
        "format": 1,
        "images": [{"vllm": VERSION, "stack": "tiny"}],
        "patch_sets": ["backports"],
        "scenarios": ["repeat"],
        "vllm": {VERSION: {"sha256": seed_source(cache, files)}},
        "stacks": {"tiny": {**stack, "requirements": "common.txt"}},
    }
    (root / "matrix.yaml").write_text(yaml.safe_dump(matrix, sort_keys=False))
    return ProjectDir(root)
