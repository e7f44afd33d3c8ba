"""Whether the image's Python can load and compile what a server will need."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from rocm_images.common.errors import CheckFailedError
from rocm_images.engine.docker_engine import Engine, LocalImage
from rocm_images.evidence.records import Check
from rocm_images.inspection.device_checks import code_problems
from rocm_images.inspection.device_code import targets
from rocm_images.inspection.installation import Installation
from rocm_images.inspection.probe.client import RUN_SECONDS, ending
from rocm_images.inspection.results import judged, not_applicable

ARBITRARY_USER = "54321:54321"

_CPU_VARIANTS = ("_C_AVX2", "_C_AVX512")
_CUDA_WHEEL = re.compile(
    r"nvidia-.+-cu\d+|nvidia-(cublas|cudnn|cufft|curand|cusolver|cusparse|nccl|nvjitlink|cuda-.+)"
    r"|cuda-toolkit|cupy-cuda\d+x"
)
_TORCH_FAMILY = ("torch", "torchvision", "torchaudio", "triton")

_C_MODULE = """
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "tiny"};
PyMODINIT_FUNC PyInit_tiny(void) { return PyModule_Create(&module); }
"""
_COMPILE_C = """
printf %s "$1" >tiny.c && "$2" tiny.c -shared -fPIC -I"$3" -o tiny.so &&
    "$4" -c 'import sys; sys.path.insert(0, "."); import tiny'
"""
_AS_ANY_USER = """
import os, sys
sys.path = [entry for entry in sys.path if entry]
import vllm
for parent, folders, files in os.walk(vllm.__path__[0]):
    for path in (os.path.join(parent, name) for name in folders + files):
        if os.path.exists(path) and not os.access(path, os.R_OK) and "__pycache__" not in path:
            print("error: it cannot read", path, file=sys.stderr, flush=True)
            os._exit(1)
os._exit(0)
"""
_HIP_KERNEL = """
#include <hip/hip_runtime.h>
__global__ void tiny(float* values) { values[threadIdx.x] *= 2; }
"""
_COMPILE_HIP = """
printf %s "$1" >tiny.hip && "$2" --offload-arch="$3" -I"${2%/*}/../include" -fPIC -c tiny.hip
"""


def _needed_extensions(installation: Installation, on_gpu: bool) -> set[str]:
    present = installation.extensions
    if not on_gpu:
        return set() if any(name in present for name in _CPU_VARIANTS) else {"_C"}
    # The list differs between releases, and vLLM only warns of one that it cannot import.
    platforms = f"{installation.vllm.package_dir}/platforms"
    source = "\n".join(
        installation.probe.text(f"{platforms}/{n}.py") for n in ("rocm", "interface")
    )
    needed = {"_C", "_rocm_C", *re.findall(r"^\s*import vllm\.(_\w*C\w*)\b", source, re.MULTILINE)}
    return (
        needed
        if any(name.startswith("_moe_C") for name in [*needed, *present])
        else {*needed, "_moe_C"}
    )


def check_extensions(installation: Installation, on_gpu: bool, chosen: Sequence[str]) -> Check:
    present, errors = installation.extensions, installation.imports.errors
    # With one CPU variant, Python files under the other variants' names lead to it.
    forwarded = {name for name in _CPU_VARIANTS if f"{name}.py" in installation.vllm_files}
    needed = _needed_extensions(installation, on_gpu) | {*chosen} - {"triton_kernels"}
    problems = []
    if missing := sorted(needed - {*present} - (forwarded if "_C" in present else set())):
        problems.append(f"vLLM needs {', '.join(missing)}, which the image lacks")
    if broken := next((module for module in ("torch", "vllm") if errors[module]), None):
        return judged("extensions", [*problems, f"{broken} does not import: {errors[broken]}"], "")
    for name in present:
        error = errors[f"vllm.{name}"]
        # Upstream's variants all export the module _C. They have loaded by then, and vLLM goes on.
        if error and not (name in _CPU_VARIANTS and "module export function" in error):
            problems.append(f"vllm.{name} does not import: {error}")
    return judged("extensions", problems, f"imported {', '.join(present)}")


def check_amdsmi(installation: Installation) -> Check:
    error = installation.imports.errors["amdsmi"]
    problem = f"vLLM finds GPUs through amdsmi, which does not import: {error}"
    return judged("amdsmi", [problem] if error else [], "imported amdsmi")


def _swapped_packages(installation: Installation) -> Iterator[str]:
    """AMD's builds carry a local version such as +rocm7.14.1, and the generic ones do not."""
    family = {n: d for n, d in installation.distributions.items() if n in _TORCH_FAMILY}
    for name, distribution in family.items():
        if re.search(r"\+cu\d", distribution.version):
            yield f"{name} {distribution.version} is a CUDA build"
        for text in distribution.requires:
            with suppress(InvalidRequirement):
                wanted = Requirement(text)
                found = family.get(canonicalize_name(wanted.name))
                if not found or "+" in found.version or "extra" in str(wanted.marker):
                    continue
                if not wanted.specifier.contains(found.version, prereleases=True):
                    yield f"{name} needs {wanted.name}{wanted.specifier}, not {found.version}"


def check_rocm_torch(installation: Installation, on_gpu: bool) -> Check:
    build, problems = installation.torch_build, []
    if not installation.torch_folder:
        problems.append("torch is not installed")
    elif cuda := build.get("cuda"):
        problems.append(f"torch {build.get('__version__', '')} is built for CUDA {cuda}")
    elif on_gpu and "hip" not in build:
        problems.append("torch is not a ROCm build: torch.version.hip is not set")
    if wheels := sorted(filter(_CUDA_WHEEL.fullmatch, installation.distributions)):
        problems.append(f"CUDA wheels came along: {', '.join(wheels)}")
    if not on_gpu and not problems:
        return not_applicable("rocm-torch", "a cpu image, with no CUDA wheels")
    problems += _swapped_packages(installation)
    detail = f"torch {build.get('__version__')} with HIP {build.get('hip')}, and no CUDA wheels"
    return judged("rocm-torch", problems, detail)


def _first_program(installation: Installation, candidates: Sequence[str]) -> str | None:
    return next(filter(None, (installation.probe.call("which", name) for name in candidates)), None)


def check_compiler(installation: Installation) -> Check:
    """Picks the compiler as Triton does."""
    probe = installation.probe
    compiler = installation.environment.get("CC") or _first_program(installation, ["gcc", "clang"])
    if not compiler:
        return judged("compiler", ["Triton compiles at run time, and finds no gcc or clang"], "")
    arguments = [_C_MODULE, compiler, installation.python["include"], probe.python]
    error = probe.run(["/bin/sh", "-c", _COMPILE_C, "sh", *arguments])
    problem = f"{shlex.quote(compiler)} cannot build a module that includes Python.h: {error}"
    return judged("compiler", [problem] if error else [], f"{compiler} built a Python module")


def check_hip_compiler(installation: Installation, claims: Sequence[str]) -> Check:
    if not claims or not installation.folder_of("aiter"):
        return not_applicable("hip-compiler", "only AITER compiles HIP at run time")
    places = [*(f"{root}/bin/hipcc" for root in installation.rocm_roots), "hipcc"]
    if not (hipcc := _first_program(installation, places)):
        return judged("hip-compiler", ["AITER compiles at run time, and finds no hipcc"], "")
    command = ["/bin/sh", "-c", _COMPILE_HIP, "sh", _HIP_KERNEL, hipcc, claims[0]]
    error = installation.probe.run(command)
    problem = f"{hipcc} cannot compile a kernel for {claims[0]}: {error}"
    return judged("hip-compiler", [problem] if error else [], f"{hipcc} compiled for {claims[0]}")


def _triton_problems(installation: Installation, gfx: str) -> Iterator[str]:
    kernel = installation.probe.compile_triton(gfx)
    if kernel.error:
        yield f"Triton cannot compile a kernel for {gfx}: {kernel.error}"
    else:
        code = installation.device_code.read_library(kernel.path)
        yield from code_problems("Triton's kernel", code, [gfx])


def check_triton(installation: Installation, claims: Sequence[str]) -> Check:
    if not (gfx := targets.gfx_names(claims)):
        return judged("triton", ["no target to compile for: name one with --gfx"], "")
    problems = [problem for name in gfx for problem in _triton_problems(installation, name)]
    return judged("triton", problems, f"compiled a kernel for {', '.join(gfx)}")


def check_any_user(engine: Engine, image: LocalImage, python: str) -> Check:
    """Kubernetes and OpenShift run images under user ids that have no account."""
    command = ["/bin/sh", "-c", '"$@"', "sh", python, "-B", "-c", _AS_ANY_USER]
    try:
        finished = engine.run(image, command, timeout=RUN_SECONDS, user=ARBITRARY_USER)
        error = ending(finished.exit_code, finished.stderr) if finished.exit_code else ""
    except CheckFailedError:
        error = ending(None, "")
    problem = f"vllm cannot be used as the user {ARBITRARY_USER}: {error}"
    return judged("any-user", [problem] if error else [], f"imported vllm as {ARBITRARY_USER}")
