"""Small shared libraries with real device code, made by Debian's HIP compiler in a container.

libraries = compile_libraries(engine, build_variables, tmp_path, {
    "plain": [HipObject("gfx1100 gfx942")],
    "mixed": [HipObject("gfx90a:xnack-"), HipObject("gfx11-generic", COMPRESSED)],
})
"""

import io
import json
import shlex
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from rocm_images.common import process
from support.projects import CHECKOUT

HIP_STACK = CHECKOUT / "tests" / "hip_stack"
COMPRESSED = "--offload-compress"

# It declares the little that a kernel needs itself: parsing HIP's headers takes seconds a target.
SMALL_KERNEL = """
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
extern "C" __attribute__((global)) void KERNEL(float* values) { values[0] *= 2; }
"""

_DOCKERFILE = """
FROM base
RUN --mount=from=common,target=/common --mount=type=secret,id=ca \\
    --mount=source=debian-hip,target=/debian-hip \\
    HIP_SUITE=sid sh /common/with-site sh -euc '. /debian-hip; switch_suites; install_compiler; \\
        unpack_packages libamdhip64-dev; clean_up'
"""
_CLANG = "/opt/llvm/bin/clang++"


@dataclass(frozen=True)
class HipObject:
    """One translation unit, which becomes one offload bundle in its library."""

    targets: str
    """Space-separated, as --offload-arch takes them: `gfx942:xnack+ gfx11-generic`."""
    flags: str = ""
    source: str = SMALL_KERNEL
    """KERNEL stands for a name that no other object has. It may include <hip/hip_runtime.h>."""


def compiler_image(engine, build_variables):
    """Builds the image, or finds it in BuildKit's cache. It gets no tag."""
    site = {name.removeprefix("ROCM_IMAGES_"): value for name, value in build_variables.items()}
    base = site.get("BASE_IMAGE", "debian:trixie-slim")
    command = ["docker", "buildx", "build", "--load", "--provenance=false", "--file=-", HIP_STACK]
    command += [f"--build-context=base=docker-image://{base}"]
    command += [f"--build-context=common={CHECKOUT / 'images' / 'common'}"]
    if network := site.get("BUILD_NETWORK"):
        command += [f"--network={network}"]
    if bundle := site.get("CA_BUNDLE"):
        command += [f"--secret=id=ca,src={bundle}"]
    with tempfile.NamedTemporaryFile() as metadata:
        built = process.run([*command, f"--metadata-file={metadata.name}"], stdin=_DOCKERFILE)
        assert built.returncode == 0, built.stderr
        ids = json.loads(Path(metadata.name).read_text())
    # The containerd image store knows it by the first, the classic store by the second.
    manifest, config = ids["containerimage.digest"], ids["containerimage.config.digest"]
    return engine.find(manifest) or engine.find(config)


def _compile_command(unit, number):
    command = [_CLANG, "-c", "-O1", "-fPIC", f"-DKERNEL=kernel_{number}", f"/in/{number}.hip"]
    command += [f"--offload-arch={target}" for target in unit.targets.split()]
    if "#include" not in unit.source:
        command += ["-nogpuinc", "-nogpulib"]
    return [*command, *shlex.split(unit.flags), "-o", f"/in/{number}.o"]


def compile_libraries(engine, build_variables, folder, libraries):
    """Links each list of HipObject into `folder/NAME.so`, and returns the paths by name.

    The HIP runtime is not linked in, so its symbols stay undefined. An object that several
    libraries share is compiled once.
    """
    units = list(dict.fromkeys(unit for members in libraries.values() for unit in members))
    commands = [["mkdir", "/out"], *(_compile_command(u, n) for n, u in enumerate(units))]
    for name, members in libraries.items():
        objects = [f"/in/{units.index(unit)}.o" for unit in members]
        commands.append([_CLANG, "-shared", *objects, "-o", f"/out/{name}.so"])
    script = " && ".join(map(shlex.join, commands))
    sources = {f"/in/{number}.hip": unit.source.encode() for number, unit in enumerate(units)}

    image = compiler_image(engine, build_variables)
    with engine.container(image, ["sh", "-c", script], sources) as container:
        assert container.wait()["StatusCode"] == 0, container.logs().decode()
        chunks, _ = container.get_archive("/out/.")
        with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
            archive.extractall(folder, filter="data")
    return {name: folder / f"{name}.so" for name in libraries}
