"""Whether vLLM, and the libraries under it, hold code for each claimed GPU."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

from rocm_images.adapters.device_code import Binary
from rocm_images.core.claims import GfxClaims
from rocm_images.core.device_code import targets
from rocm_images.core.records import Check
from rocm_images.stages.inspect.installation import Installation
from rocm_images.stages.inspect.results import judged, not_applicable

DEVICE_EXTENSIONS = ("_C", "_C_stable_libtorch", "_moe_C", "_moe_C_stable_libtorch", "_rocm_C")

_TENSILE_INDEX = re.compile(r"TensileLibrary(_lazy)?(_gfx[^_.]+)?\.(dat|yaml)(\.\w+)?")
_TENSILE_CODE = re.compile(r".+\.(co|hsaco)(\.\w+)?")
_WITHOUT_HIPBLASLT = re.compile(r"gfx90[0-69c]|gfx10..")
# Upstream's images claim more targets than these components can be built for.
_AITER_GFX = ("gfx942", "gfx950")
_FLASH_ATTENTION_GFX = ("gfx90a", *_AITER_GFX)


def code_problems(name: str, binary: Binary, claims: Sequence[str]) -> Iterator[str]:
    if binary.error:
        yield f"{name} is damaged: {binary.error}"
    elif missing := targets.unserved(claims, binary.targets):
        held = f"it has {', '.join(binary.targets)}" if binary.targets else "it has none at all"
        yield f"{name} has no device code for {', '.join(missing)} ({held})"


def common_gfx(binaries: Mapping[str, Binary]) -> tuple[str, ...]:
    each = [set(targets.gfx_names(binary.targets)) for binary in binaries.values()]
    return targets.in_order(set.intersection(*each)) if each else ()


def describe_code(binaries: Mapping[str, Binary], claims: Sequence[str]) -> str:
    """Says so where a GPU is served only in one mode, or only by generic code."""
    codes = {code for binary in binaries.values() for code in binary.targets}
    serving = [code for code in codes if any(targets.serves(code, claim) for claim in claims)]
    names = ", ".join(binaries) if len(binaries) <= 6 else f"{len(binaries)} files"
    return f"{', '.join(targets.in_order(serving if claims else codes))} in {names}"


def device_extensions(installation: Installation) -> dict[str, Binary]:
    """Those that should hold device code, and any other that does."""
    read = installation.device_code.read_library
    every = {name: read(path) for name, path in installation.extensions.items()}
    return {n: b for n, b in every.items() if n in DEVICE_EXTENSIONS or b.formats or b.error}


def check_device_code(binaries: Mapping[str, Binary], claims: GfxClaims) -> Check:
    problems = [p for name, b in binaries.items() for p in code_problems(name, b, claims.gfx)]
    if not binaries:
        problems.append("vLLM has no extension with device code")
    elif not claims.gfx:
        held = (f"{name}: {', '.join(b.targets) or 'none'}" for name, b in binaries.items())
        wanted = "GPU" if claims.prefix == "gfx" else "GPU of the tag's family"
        problems.append(f"no {wanted} has code in every extension ({'; '.join(held)})")
    return judged("device-code", problems, describe_code(binaries, claims.gfx))


def _torch_problems(installation: Installation, claims: Sequence[str]) -> Iterator[str]:
    path = f"{installation.torch_folder}/lib/libtorch_hip.so"
    if not installation.torch_folder or installation.probe.size(path) is None:
        yield "torch has no lib/libtorch_hip.so"
        return
    binary = installation.device_code.read_library(path)
    yield from code_problems("torch's libtorch_hip.so", binary, claims)
    for target in binary.shadowed:
        if any(targets.serves(target, claim) for claim in claims):
            yield (
                f"torch's archive for {target} lacks libtorch_hip.so's kernels, and the loader "
                f"prefers it to the one for {targets.processor(target)}: delete it"
            )


def _find_library(installation: Installation, name: str) -> str | None:
    """The copy that torch loads, else the first in the usual places."""
    prefix = f"lib{name}.so"
    for path in installation.imports.blas_libraries:
        if posixpath.basename(path).startswith(prefix):
            return path
    probe, torch = installation.probe, installation.torch_folder or installation.vllm.package_dir
    site = posixpath.dirname(torch)
    wheels = [f"{site}/{n}" for n in probe.names(site) if n.startswith("_rocm_sdk_libraries")]
    for root in (torch, *wheels, *installation.rocm_roots):
        for file in probe.names(f"{root}/lib"):
            if file.startswith(prefix):
                return probe.resolve(f"{root}/lib/{file}")
    return None


def _tensile_problems(
    installation: Installation, title: str, library: str, claims: Sequence[str]
) -> Iterator[str]:
    """It reads an index for the GPU, which names the code objects to load."""
    override = installation.environment.get(f"{title.upper()}_TENSILE_LIBPATH")
    folder = override or f"{posixpath.dirname(library)}/{title.lower()}"
    files = [path for path, size in installation.probe.walk(folder).items() if size]
    for what, pattern in (("TensileLibrary index", _TENSILE_INDEX), ("kernels", _TENSILE_CODE)):
        named = {targets.target_in(p) for p in files if pattern.fullmatch(posixpath.basename(p))}
        one_index_for_all = pattern is _TENSILE_INDEX and None in named
        if not one_index_for_all and (missing := targets.unserved(claims, filter(None, named))):
            yield f"{title} has no {what} for {', '.join(missing)} in {folder}"


def _blas_problems(installation: Installation, title: str, claims: Sequence[str]) -> Iterator[str]:
    if not (library := _find_library(installation, title.lower())):
        yield f"{title} is not installed"
        return
    yield from _tensile_problems(installation, title, library, claims)
    if title == "rocBLAS":
        binary = installation.device_code.read_library(library)
        if binary.formats or binary.error:
            yield from code_problems(posixpath.basename(library), binary, claims)


def check_device_libraries(installation: Installation, claims: Sequence[str]) -> Check:
    if not claims:
        return judged("device-libraries", ["no target to look for: name one with --gfx"], "")
    problems = [*_torch_problems(installation, claims)]
    problems += _blas_problems(installation, "rocBLAS", claims)
    exempt = [c for c in claims if _WITHOUT_HIPBLASLT.fullmatch(targets.processor(c))]
    if needed := [claim for claim in claims if claim not in exempt]:
        problems += _blas_problems(installation, "hipBLASLt", needed)
    detail = f"torch, rocBLAS and hipBLASLt have files for {', '.join(claims)}"
    detail += f", except that hipBLASLt does not support {', '.join(exempt)}" if exempt else ""
    return judged("device-libraries", problems, detail)


def _prebuilt_components(
    installation: Installation,
) -> Iterator[tuple[str, list[str], Sequence[str]]]:
    probe = installation.probe
    if aiter := installation.folder_of("aiter"):
        modules = [name for name in probe.names(f"{aiter}/jit") if name.endswith(".so")]
        yield "AITER", [f"{aiter}/jit/{name}" for name in modules], _AITER_GFX
    if site := installation.folder_of("flash_attn_2_cuda"):
        modules = [n for n in probe.names(site) if re.fullmatch(r"flash_attn_2_cuda\..*so", n)]
        yield "flash-attention", [f"{site}/{name}" for name in modules], _FLASH_ATTENTION_GFX


def check_components(installation: Installation, claims: Sequence[str]) -> Check:
    """Some of AITER's modules are for one GPU only, so a component is judged as a whole."""
    problems: list[str] = []
    checked = []
    for title, paths, supported in _prebuilt_components(installation):
        if not (wanted := [claim for claim in claims if targets.processor(claim) in supported]):
            continue
        binaries = [installation.device_code.read_library(path) for path in paths]
        for binary in binaries:
            problems += code_problems(posixpath.basename(binary.path), binary, ())
        if codes := targets.in_order(code for binary in binaries for code in binary.targets):
            problems += code_problems(title, Binary(title, codes), wanted)
            checked.append(f"{title} has code for {', '.join(wanted)}")
    if not problems and not checked:
        return not_applicable("components", "no prebuilt AITER or flash-attention for these GPUs")
    return judged("components", problems, "; ".join(checked))
