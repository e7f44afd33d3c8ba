"""Whether vLLM's extensions hold code for each claimed GPU."""

from collections.abc import Iterator, Mapping, Sequence

from rocm_images.evidence.records import Check
from rocm_images.inspection.device_code import targets
from rocm_images.inspection.device_code.reader import Binary
from rocm_images.inspection.gfx_claims import GfxClaims
from rocm_images.inspection.installation import Installation
from rocm_images.inspection.results import judged

DEVICE_EXTENSIONS = ("_C", "_C_stable_libtorch", "_moe_C", "_moe_C_stable_libtorch", "_rocm_C")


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


def check_device_libraries(installation: Installation, claims: Sequence[str]) -> Check:
    """The name under which earlier programs know `library_checks.check_device_libraries`."""
    from rocm_images.inspection import library_checks

    return library_checks.check_device_libraries(installation, claims)


def check_components(installation: Installation, claims: Sequence[str]) -> Check:
    """The name under which earlier programs know `component_checks.check_components`."""
    from rocm_images.inspection import component_checks

    return component_checks.check_components(installation, claims)
