"""The structure of matrix.yaml. Its docstrings become the editor schema."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator

from rocm_images.core.models import (
    TEXT_OR_NUMBER,
    Environment,
    Gfx,
    Name,
    Release,
    Sha256,
    StrictModel,
    invalid,
    text_matching,
)

CPU = "cpu"

Pin = Annotated[
    str, text_matching(r"[0-9][0-9A-Za-z.+]{0,63}", "a version", "2.11.0"), TEXT_OR_NUMBER
]
PythonVersion = Annotated[
    str, text_matching(r"3\.[0-9]{2}", "a Python version", "3.13"), TEXT_OR_NUMBER
]
Url = Annotated[
    str,
    text_matching(
        r"(https?|file)://[A-Za-z0-9._~:/%+-]+", "a URL without credentials", "https://host/path"
    ),
]
ImageName = Annotated[
    str,
    text_matching(r"[A-Za-z0-9][A-Za-z0-9._:/@-]{0,400}", "an image name", "debian:trixie-slim"),
]
Revision = Annotated[
    str, text_matching(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", "a git tag or commit", "v1.2.3")
]
Extension = Annotated[str, text_matching(r"[A-Za-z_][A-Za-z0-9_]*", "an extension", "_moe_C")]
Requirement = Annotated[
    str,
    text_matching(r"[A-Za-z0-9][A-Za-z0-9._*+=<>!~,\[\] -]*", "a package", "numba==0.65.0"),
]
RequirementsFile = Annotated[
    str, text_matching(r"[a-z0-9_-]+\.txt", "a file in vLLM's requirements/", "rocm.txt")
]
PciId = Annotated[
    str, text_matching(r"[0-9a-f]{4}", "a PCI device id", "744c", str.lower), TEXT_OR_NUMBER
]
FamilyName = Annotated[
    str, text_matching(r"(?!gfx|cpu$)[a-z][a-z0-9]{0,31}", "a family name", "rdna", str.lower)
]


def _refuse_equal_keys(data: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    """Keys such as GFX1100 and gfx1100 differ in YAML, and would silently replace each other."""
    validated = handler(data)
    if len(validated) < len(data):
        seen: set[str] = set()
        for key, value in data.items():
            (folded,) = handler({key: value})
            if folded in seen:
                raise invalid(
                    "duplicate key", f"It means '{folded}' too; keep one of the two.", key
                )
            seen.add(folded)
    return validated


_DISTINCT = WrapValidator(_refuse_equal_keys)


class GitSource(StrictModel):
    """One revision of a git repository."""

    repository: Url
    revision: Revision
    """A commit or a tag."""


class VllmRelease(StrictModel):
    """A vLLM source distribution."""

    sha256: Sha256
    gfx: tuple[Gfx, ...] | None = None
    """HIP_SUPPORTED_ARCHS from its CMakeLists.txt. Without it, only `build` checks targets."""
    triton_kernels: GitSource | None = None
    """The Triton revision that its CMake would download. ROCm images need it."""
    aiter: GitSource | None = None
    """Built where an image lists the `aiter` component and a target supports it."""
    flash_attention: GitSource | None = None
    """Built where an image lists the `flash-attention` component."""


class Stack(StrictModel):
    """Python, torch and a compiler for vLLM to build on."""

    recipe: Name
    """A folder in images/stacks/."""
    base: ImageName
    python: PythonVersion
    rocm: Release | None = None
    """The ROCm release. A stack without one builds the cpu image."""
    gfx: tuple[Gfx, ...] | None = None
    """The targets that this ROCm release has device packages for."""
    index: Url | None = None
    """AMD's package index."""
    torch: Pin | None = None
    """Without its +rocm part, as are torchvision and torchaudio."""
    torchvision: Pin | None = None
    torchaudio: Pin | None = None
    triton: Pin | None = None
    """In full. Without it, torch's own pin decides."""
    conda: tuple[Requirement, ...] = ()
    """conda-forge packages, for the cpu recipe."""
    requirements: RequirementsFile | None = "rocm.txt"
    """The file in vLLM's requirements/ to install."""
    packages: tuple[Requirement, ...] = ()
    """Further Python packages."""
    args: Environment = Field(default_factory=dict)
    """Further build arguments for the recipe."""
    environment: Environment = Field(default_factory=dict)


class Family(StrictModel):
    """What a group of targets shares. Its name can stand for them all in one image."""

    environment: Environment = Field(default_factory=dict)
    scenarios: tuple[Name, ...] = ()
    """Required on its targets, beside the common ones."""


class Target(StrictModel):
    """Facts about one gfx target."""

    family: FamilyName
    products: tuple[str, ...] = ()
    pci_ids: tuple[PciId, ...] = ()
    enabled: bool = True
    """Whether `all` and its family include it."""
    integrated: bool = False
    least_rocm: Release | None = None
    fp8: bool = False
    """Whether the hardware has FP8."""
    aiter: bool = False
    environment: Environment = Field(default_factory=dict)
    scenarios: tuple[Name, ...] = ()
    """Required on this target, beside the common ones and its family's."""
    runner: tuple[str, ...] = ()
    """The labels of the CI runners that have this GPU. The default is self-hosted and the gfx."""


class ImageGroup(StrictModel):
    """One vLLM release on one stack: an image per target."""

    vllm: Release
    stack: Name
    targets: tuple[Name, ...] | None = None
    """gfx names, family names, and `all` for each enabled gfx (the default)."""
    patch_sets: tuple[Name, ...] | None = None
    """Replaces the top-level list."""
    scenarios: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    """Replaces all other lists of required scenarios."""
    extensions: tuple[Extension, ...] = ()
    """CMake targets to compile. The default is all of them."""
    components: tuple[Literal["aiter", "flash-attention"], ...] = ()


class Matrix(StrictModel):
    """The images that rocm-images builds."""

    format: Literal[1]
    vllm: Annotated[dict[Release, VllmRelease], _DISTINCT]
    stacks: Annotated[dict[Name, Stack], _DISTINCT]
    families: Annotated[dict[FamilyName, Family], _DISTINCT] = Field(default_factory=dict)
    targets: Annotated[dict[Gfx, Target], _DISTINCT] = Field(default_factory=dict)
    patch_sets: tuple[Name, ...] = ()
    """Folders in images/patches/, applied in this order."""
    scenarios: Annotated[tuple[Name, ...], Field(min_length=1)]
    """Required on every target."""
    images: Annotated[tuple[ImageGroup, ...], Field(min_length=1)]

    def members(self, family: str) -> tuple[str, ...]:
        return tuple(
            sorted(gfx for gfx, t in self.targets.items() if t.family == family and t.enabled)
        )


def editor_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Matrix.model_json_schema()}
