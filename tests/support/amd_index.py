"""A stand-in for AMD's package index, which tests cannot reach.

The packages are tiny, but have the names, extras, dependencies and directory layout that TheRock's
packaging gives the real ones. As there, `rocm` is a source distribution, the run-time wheels hold
libraries under their sonames only, and `devel` is an archive that `rocm-sdk init` unpacks.
"""

import base64
import gzip
import hashlib
import io
import re
import secrets
import ssl
import subprocess
import sys
import tarfile
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote

from support.services import QuietFiles, http_server

# Some targets need a further wheel that they share with their relatives.
SHARED_TORCH_DEVICE = {"gfx1100": "gfx110x", "gfx1101": "gfx110x", "gfx1201": "gfx12-0"}

_ROCM_SDK = """
import ctypes, pathlib
SITE = pathlib.Path(__file__).parents[1]

def initialize_process(preload, rtld_global: bool = True):
    for name in preload:
        path = sorted(SITE.glob(f"_rocm_sdk_[cl]*/lib/lib{name}.so*"))[0]
        ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL if rtld_global else ctypes.RTLD_LOCAL)
"""
_ROCM_SDK_MAIN = """
import os, sys, tarfile
from rocm_sdk import SITE

archive = SITE / "rocm_sdk_devel/_devel.tar"
if archive.exists():
    with tarfile.open(archive) as tar:
        for member in tar:
            path = SITE / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            if member.issym():
                os.link(path.parent / member.linkname, path)
            else:
                tar.extract(member, SITE, filter="data")
    archive.unlink()
if sys.argv[1] == "path":
    print(SITE / "_rocm_sdk_devel")
"""
_AMDSMI = """
import ctypes, pathlib
library = ctypes.CDLL(str(pathlib.Path(__file__).parents[3] / "lib/libamd_smi.so.26"))
"""
# Compiles for the host, but finds headers and libraries as the real one does.
_HIPCC = """#!/bin/bash
exec g++ -x c++ -D__global__= "${@/--offload-arch=*/-O0}"
"""


def _normal(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


def _tar(files, links=()):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(_bytes(content))
            tar.addfile(member, io.BytesIO(_bytes(content)))
        for name, target in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            tar.addfile(member)
    return buffer.getvalue()


def shared_library(soname, scratch):
    """A real library that exports `<name>_probe`."""
    source = f"int {soname.partition('.')[0].removeprefix('lib')}_probe(void) {{ return 1; }}"
    command = ["cc", "-shared", "-nostdlib", f"-Wl,-soname,{soname}", "-x", "c", "-", "-o"]
    subprocess.run([*command, scratch / soname], input=source.encode(), check=True)
    return (scratch / soname).read_bytes()


@dataclass
class Index:
    """A folder to serve as a simple index."""

    root: Path
    gives_hashes: bool = True

    def _link(self, file):
        fragment = f"#sha256={_sha256(file)}" if self.gives_hashes else ""
        return f'<a href="{quote(file.name)}{fragment}">{file.name}</a>\n'

    def add_file(self, name, filename, content):
        folder = self.root / _normal(name)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / filename).write_bytes(content)
        (folder / "index.html").write_text("".join(map(self._link, sorted(folder.glob("*-*")))))
        return folder / filename

    def add_wheel(self, name, version, files, requires=(), extras=None):
        stem = f"{name.replace('-', '_')}-{version}"
        fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        fields += [f"Requires-Dist: {requirement}" for requirement in requires]
        for extra, requirements in (extras or {}).items():
            fields.append(f"Provides-Extra: {extra}")
            fields += [f'Requires-Dist: {r}; extra == "{extra}"' for r in requirements]
        files = {path: _bytes(content) for path, content in files.items()}
        files[f"{stem}.dist-info/METADATA"] = "\n".join([*fields, ""]).encode()
        files[f"{stem}.dist-info/WHEEL"] = (
            b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n"
        )
        record = [f"{path},sha256={_b64_sha256(data)},{len(data)}" for path, data in files.items()]
        record.append(f"{stem}.dist-info/RECORD,,\n")
        files[f"{stem}.dist-info/RECORD"] = "\n".join(record).encode()
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for path, data in files.items():
                member = zipfile.ZipInfo(path)
                member.external_attr = (0o100755 if "/bin/" in path else 0o100644) << 16
                archive.writestr(member, data)
        return self.add_file(name, f"{stem}-py3-none-linux_x86_64.whl", buffer.getvalue())

    def locked(self, rocm):
        """One release's packages, as a lock records them."""
        versions = {
            f: f.name.removesuffix(".tar.gz").split("-")[1] for f in self.root.glob("*/*-*")
        }
        return {
            file.parent.name: {"version": version, "sha256": [_sha256(file)]}
            for file, version in sorted(versions.items())
            if version.endswith(rocm) or file.parent.name == "setuptools"
        }


def _sha256(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _b64_sha256(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


@dataclass(frozen=True)
class AmdRelease:
    """One ROCm release. The field names are those of a stack in matrix.yaml."""

    rocm: str = "10.1.0"
    torch: str = "2.13.0"
    torchvision: str = "0.28.0"
    torchaudio: str = "2.11.0.3"
    loader: str = _ROCM_SDK
    gfx: tuple = ("gfx90a", "gfx942", "gfx1100", "gfx1101", "gfx1201")
    hip: str | None = "7.16.0"
    """torch.version.hip; None makes a torch that only claims to be for ROCm."""

    @property
    def triton(self):
        return f"3.8.0+git669b31ac.rocm{self.rocm}"

    def built(self, version):
        return f"{version}+rocm{self.rocm}"


def _add_rocm_sdist(index, release):
    parts = ["libraries", "devel", *(f"device-{gfx}" for gfx in release.gfx)]
    extras = {part: [f"rocm-sdk-{part}=={release.rocm}"] for part in parts}
    setup = (
        f"import setuptools\nsetuptools.setup(name='rocm', version='{release.rocm}', "
        f"packages=['rocm_sdk'], extras_require={extras}, "
        f"install_requires=['rocm=={release.rocm}', 'rocm-sdk-core=={release.rocm}'])\n"
    )
    files = {
        "setup.py": setup,
        "rocm_sdk/__init__.py": release.loader,
        "rocm_sdk/__main__.py": _ROCM_SDK_MAIN,
    }
    archive = _tar({f"rocm-{release.rocm}/{path}": text for path, text in files.items()})
    index.add_file("rocm", f"rocm-{release.rocm}.tar.gz", gzip.compress(archive, mtime=0))


def _add_sdk(index, release, scratch):
    def libraries(*sonames):
        return {f"lib/{soname}": shared_library(soname, scratch) for soname in sonames}

    trees = {
        "core": {
            ".info/version": release.rocm,
            "bin/hipcc": _HIPCC,
            "lib/llvm/bin/clang++": _HIPCC,
            "lib/llvm/amdgcn/bitcode/ocml.bc": "bitcode",
            "include/hip/hip_runtime.h": "",
            "share/amd_smi/amdsmi/__init__.py": _AMDSMI,
            "share/amd_smi/amdsmi/_version.py": '__version__ = "26.5.0+0123abc"\n',
            **libraries("libamdhip64.so.7", "libamd_smi.so.26", "librocm_smi64.so.1"),
        },
        "libraries": libraries("libhipblaslt.so.1", "librocblas.so.5", "librccl.so.1"),
    }
    links = []
    for part, tree in trees.items():
        files = {f"_rocm_sdk_{part}/{path}": content for path, content in tree.items()}
        files[f"_rocm_sdk_{part}/__init__.py"] = ""
        index.add_wheel(f"rocm-sdk-{part}", release.rocm, files)
        links += [
            (f"_rocm_sdk_devel/{path}", f"{'../' * (path.count('/') + 1)}_rocm_sdk_{part}/{path}")
            for path in tree
        ]
    own = ["__init__.py", "lib/cmake/hip/hip-config.cmake"]
    own += ["include/hipblaslt/hipblaslt.h", "include/rocwmma/rocwmma.hpp"]
    archive = _tar({f"_rocm_sdk_devel/{path}": "" for path in own}, links)
    files = {"rocm_sdk_devel/__init__.py": "", "rocm_sdk_devel/_devel.tar": archive}
    index.add_wheel("rocm-sdk-devel", release.rocm, files)
    for gfx in release.gfx:
        overlay = (
            f".kpack/blas_lib_{gfx}.kpack",
            f".devel_links/{gfx}.json",
            f"lib/rocblas/library/TensileLibrary_lazy_{gfx}.dat",
            f"lib/hipblaslt/library/TensileLibrary_lazy_{gfx}.dat",
        )
        files = {f"_rocm_sdk_libraries/{path}": gfx for path in overlay}
        files["_rocm_sdk_libraries/__init__.py"] = ""
        requires = [f"rocm-sdk-libraries=={release.rocm}"]
        index.add_wheel(f"rocm-sdk-device-{gfx}", release.rocm, files, requires)


def _add_torch(index, release):
    torch, vision = release.built(release.torch), release.built(release.torchvision)
    torch_extras, vision_extras = {}, {}
    for gfx in release.gfx:
        variants = ("", ":xnack+", ":xnack-") if gfx == "gfx90a" else ("",)
        files = {f"torch/.kpack/torch_{gfx}{variant}.kpack": gfx for variant in variants}
        requires = [f"rocm-sdk-device-{gfx}=={release.rocm}"]
        index.add_wheel(f"amd-torch-device-{gfx}", torch, files, requires)
        torch_extras[f"device-{gfx}"] = [f"amd-torch-device-{gfx}=={torch}"]
        if family := SHARED_TORCH_DEVICE.get(gfx):
            files = {f"torch/lib/aotriton.images/amd-{family}/attn_fwd.aks2": family}
            index.add_wheel(f"amd-torch-device-{family}", torch, files)
            torch_extras[f"device-{gfx}"].append(f"amd-torch-device-{family}=={torch}")
        files = {f"torchvision/.kpack/torchvision_{gfx}.kpack": gfx}
        index.add_wheel(f"amd-torchvision-device-{gfx}", vision, files)
        vision_extras[f"device-{gfx}"] = [f"amd-torchvision-device-{gfx}=={vision}"]

    files = {
        "torch/__init__.py": "import rocm_sdk\nfrom . import version\n"
        "rocm_sdk.initialize_process(['amdhip64', 'rocm_smi64', 'hipblaslt'])\n"
        f"__version__ = {torch!r}\n",
        "torch/version.py": f"hip = {release.hip!r}\ncuda = None\n",
    }
    requires = [f"rocm[libraries]=={release.rocm}", f"triton=={release.triton}", "setuptools"]
    index.add_wheel("torch", torch, files, requires, torch_extras)
    index.add_wheel("triton", release.triton, {"triton/__init__.py": ""})
    files = {"torchvision/__init__.py": ""}
    index.add_wheel("torchvision", vision, files, ["torch"], vision_extras)
    audio = release.built(release.torchaudio)
    index.add_wheel("torchaudio", audio, {"torchaudio/__init__.py": ""}, ["torch"])


def write_amd_index(folder, *releases, gives_hashes=True):
    """Writes the index to `folder`/index. Like AMD's, it mirrors setuptools from PyPI."""
    index, scratch = Index(folder / "index", gives_hashes), folder / "scratch"
    scratch.mkdir(parents=True)
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", scratch]
    subprocess.run([*download, "setuptools==81.0.0"], check=True, capture_output=True)
    (setuptools,) = scratch.glob("setuptools-*.whl")
    index.add_file("setuptools", setuptools.name, setuptools.read_bytes())
    for release in releases or [AmdRelease()]:
        _add_rocm_sdist(index, release)
        _add_sdk(index, release, scratch)
        _add_torch(index, release)
    return index


@dataclass
class Mirror:
    """A company's copy of an index: HTTPS under a private CA, and a password."""

    url: str
    certificate: Path
    password: str

    @property
    def url_with_credentials(self):
        return self.url.replace("://", f"://builder:{self.password}@")


@contextmanager
def private_mirror(index):
    certificate, key = index.root.parent / "ca.pem", index.root.parent / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=mirror"
    command += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    subprocess.run(
        [*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    password = secrets.token_hex(12)
    authorization = f"Basic {base64.b64encode(f'builder:{password}'.encode()).decode()}"

    class Protected(QuietFiles):
        def setup(self):
            self.request = tls.wrap_socket(self.request, server_side=True)
            super().setup()

        def send_head(self):
            if self.headers["Authorization"] == authorization:
                return super().send_head()
            return self.send_error(401)

        def finish(self):
            super().finish()
            self.request.close()

    with http_server(partial(Protected, directory=index.root)) as url:
        yield Mirror(url.replace("http:", "https:") + "/", certificate, password)
