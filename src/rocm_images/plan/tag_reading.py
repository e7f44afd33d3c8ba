"""What a tag claims about its image: this project's tags, AMD's and upstream's."""

import re
from dataclasses import dataclass, replace

from rocm_images.plan.tags import HOTFIX

_NUMBER = r"\d{1,9}(?:\.\d{1,9}){1,3}"
_RELEASE = rf"{_NUMBER}(?:(?:a|b|rc)\d{{1,9}})?(?:\.post\d{{1,9}})?"
_GFX = r"gfx\d{1,2}[0-9a-f]{2}"

_OWN = re.compile(
    rf"v(?P<vllm>{_RELEASE})-(?:rocm(?P<rocm>{_RELEASE})-)?"
    rf"(?!rocm\d|base$)(?P<target>[a-z][a-z0-9]*(?:(?:-{_GFX})+(?=-{HOTFIX}))?)"
    rf"(?:-{HOTFIX})?"
    r"(?:-(?P<key>[0-9a-f]{8})(?P<untested>-untested)?)?"
)
_UPSTREAM = re.compile(
    rf"(?:v(?P<vllm>{_RELEASE})|(?:base-)?(?:latest|nightly))"
    r"(?:-rocm(?P<rocm>\d{2,3}))?(?:-(?P<commit>[0-9a-f]{40}))?(?:-base)?"
)
_AMD_PARTS = {
    "rocm": rf"^rocm({_NUMBER})",
    "vllm": rf"(?:vllm[_-]|(?:^|_)v)({_RELEASE})",
    "target": r"(?:^|_)(gfx[0-9a-fX]{3,4}(?:-[a-z]+)?|rdna|cdna|navi|mi300|instinct)_",
    "system": r"_(ubuntu\d\d\.\d\d)",
    "python": r"_py(3\.\d{1,2})",
    "torch": rf"pytorch_({_NUMBER})",
    "date": r"_(20\d{6})$",
}
_AMD_FAMILIES = {
    "mi300": ("gfx942",),
    "gfx94X": ("gfx942",),
    "gfx103X": tuple(f"gfx103{n}" for n in range(7)),
    "gfx110X": tuple(f"gfx110{n}" for n in range(4)),
    "gfx115X": tuple(f"gfx115{n}" for n in range(4)),
    "gfx120X": ("gfx1200", "gfx1201"),
}
_UPSTREAM_REPOSITORIES = ("vllm/vllm-openai-rocm", "vllm/vllm-rocm", "vllm/vllm")
_AMD_REPOSITORIES = ("rocm/vllm", "rocm/vllm-dev")


@dataclass(frozen=True, kw_only=True)
class TagClaims:
    scheme: str = "unknown"
    """`rocm-images`, `amd`, `upstream` or `unknown`."""
    vllm: str | None = None
    rocm: str | None = None
    target: str | None = None
    gfx: tuple[str, ...] = ()
    """Only where the target's name settles them."""
    python: str | None = None
    torch: str | None = None
    system: str | None = None
    date: str | None = None
    commit: str | None = None
    key: str | None = None
    untested: bool = False
    base_only: bool = False
    """The image holds ROCm and torch, but no vLLM."""

    @property
    def moves(self) -> bool:
        if self.scheme == "rocm-images":
            return not self.key
        return not (self.vllm or self.date or self.commit)


def _gfx_of(target: str | None) -> tuple[str, ...]:
    names = (target or "").split("-")
    return tuple(filter(re.compile(_GFX).fullmatch, names)) or _AMD_FAMILIES.get(names[0], ())


def read_own_tag(tag: str) -> TagClaims | None:
    if re.fullmatch(rf"{_GFX}|cpu|rdna|instinct", tag):
        return TagClaims(scheme="rocm-images", target=tag, gfx=_gfx_of(tag))
    if not (match := _OWN.fullmatch(tag)):
        return None
    return TagClaims(
        scheme="rocm-images",
        vllm=match["vllm"],
        rocm=match["rocm"],
        target=match["target"],
        gfx=_gfx_of(match["target"]),
        key=match["key"],
        untested=bool(match["untested"]),
    )


def _dotted(digits: str) -> str:
    """Upstream joins major and minor: 72 is 7.2, 714 is 7.14 and 101 is 10.1."""
    major = 2 if len(digits) == 3 and digits[0] < "5" else 1
    return f"{digits[:major]}.{digits[major:]}"


def _read_upstream_tag(tag: str) -> TagClaims | None:
    if not (match := _UPSTREAM.fullmatch(tag)):
        return None
    rocm = _dotted(match["rocm"]) if match["rocm"] else None
    return TagClaims(scheme="upstream", vllm=match["vllm"], rocm=rocm, commit=match["commit"])


def _read_amd_tag(tag: str) -> TagClaims | None:
    parts = {name: m[1] for name, pattern in _AMD_PARTS.items() if (m := re.search(pattern, tag))}
    if not parts:
        return None
    date = parts.get("date")
    return TagClaims(
        scheme="amd",
        vllm=parts.get("vllm"),
        rocm=parts.get("rocm"),
        target=parts.get("target"),
        gfx=_gfx_of(parts.get("target")),
        python=parts.get("python"),
        torch=parts.get("torch"),
        system=parts.get("system"),
        date=f"{date[:4]}-{date[4:6]}-{date[6:]}" if date else None,
    )


def read_tag(repository: str, tag: str) -> TagClaims:
    """`repository` is the path without the host, so that a mirror reads like its origin."""
    name = "/".join(repository.split("/")[-2:])
    claims = read_own_tag(tag) or _read_upstream_tag(tag) or _read_amd_tag(tag) or TagClaims()
    if claims.scheme != "rocm-images" and name in _AMD_REPOSITORIES + _UPSTREAM_REPOSITORIES:
        claims = replace(claims, scheme="amd" if name in _AMD_REPOSITORIES else "upstream")
    return replace(claims, base_only="base" in re.split(r"[_-]", tag))
